"""What researchers bring: networks, losses, optimizers, callbacks, features and architectures."""

import csv
import shutil

import keras
import numpy as np
import pytest
import soundfile
import soxr

import keras_seld
from keras_seld import Config, SELDError, SELDWarning, architectures, layers, model_info, train
from keras_seld.utils.geometry import TO_AMBIX, angle_degrees, to_cartesian
from tests.support import CLASSES, RATE, delayed_wave, events_of, scene, tiny_config, write_dataset

QUICK = Config(
    data={"clip_seconds": 1},
    training={"epochs": 2, "batch_size": 4, "tensorboard": False},
)
LEARNING = QUICK.updated(training={"epochs": 4, "learning_rate": 0.02, "optimizer": "adamw"})


def network(activation="relu", seed=0):
    keras.utils.set_random_seed(seed)
    features = keras.Input((None, 64, 7))
    x = keras.layers.Conv2D(4, (5, 64), (5, 64), activation=activation)(
        layers.FeatureScaling()(features)
    )
    return keras.Model(features, keras.layers.Dense(6)(keras.layers.Reshape((-1, 4))(x)))


def gated(features, width):
    """Levels choose the class and the intensity gives the direction, which is quickly learnt."""
    pool = keras.layers.AveragePooling2D((5, features.shape[2] // 8))(features)
    x = keras.layers.Reshape((-1, 8 * features.shape[3]))(pool)
    x = keras.layers.BatchNormalization(momentum=0.8)(x)
    gate, direction = (keras.layers.Dense(width, name)(x) for name in ("sigmoid", "tanh"))
    return keras.layers.Multiply(name="accdoa")([gate, direction])


def log_of(run):
    return list(csv.DictReader((run / "log.csv").read_text().splitlines()))


@pytest.fixture(scope="module")
def longer(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("longer"), 8, 0, seconds=20)


def assert_detects(events, rows, fraction=0.7):
    truth = events_of(rows)
    same = (truth.frame[:, None] == events.frame) & (
        truth.class_index[:, None] == events.class_index
    )
    near = angle_degrees(truth.direction[:, None], events.direction) < 25
    assert (same & near).any(axis=1).mean() > fraction


def assert_exports_and_streams(run, rate):
    audio, rows = scene(6, seed=50)
    assert_detects(keras_seld.predict(run, audio, RATE), rows)
    report = keras_seld.export_model(run, run / "model.tflite")
    assert report.largest_deviation < 0.01
    detector = keras_seld.StreamingDetector(run / "model.tflite")
    assert detector.info.sample_rate == rate
    found = [detector.push(block) for block in np.array_split(soxr.resample(audio, RATE, rate), 7)]
    assert_detects(keras_seld.Events.concatenate([*found, detector.finish()]), rows)


def test_a_run_knows_its_network(dataset, tmp_path):
    trained = train(dataset, tmp_path, QUICK, model=network())
    assert (model_info(trained).classes, model_info(trained).tracks) == (tuple(CLASSES), 1)
    assert Config.load(tmp_path / "config.toml").model.name == "custom"
    with pytest.raises(SELDError, match="the network changed"):
        train(dataset, tmp_path, QUICK, model=network("tanh"))
    pretrained = network()
    pretrained.set_weights(trained.get_weights()[:-2])
    with pytest.raises(SELDError, match="the weights to start from changed"):
        train(dataset, tmp_path, QUICK, model=pretrained)
    with pytest.raises(SELDError, match="its optimizer was None, not sgd"):
        train(dataset, tmp_path, QUICK, model=network(), optimizer="sgd")
    with pytest.warns(SELDWarning, match="goes on from its own weights"):
        train(dataset, tmp_path, QUICK, model=network(seed=1))


def test_a_network_with_another_frame_rate_is_explained(dataset, tmp_path):
    features = keras.Input((None, 64, 7))
    output = keras.layers.Reshape((-1, 6))(keras.layers.Conv2D(6, (1, 64))(features))
    with pytest.raises(SELDError, match=r"gives 50 frames .* which makes 10"):
        train(dataset, tmp_path, QUICK, model=keras.Model(features, output))


@pytest.mark.backends
def test_a_users_parts_are_used_and_the_run_still_resumes_exactly(dataset, tmp_path):
    def louder(features, targets, rng):
        return features + rng.normal(), targets

    def interrupt(epoch, logs):
        if epoch == 1:
            raise KeyboardInterrupt

    def run(name, *callbacks, augment=louder):
        model = network()
        model.compile(keras.optimizers.RMSprop(0.003), keras_seld.ADPITLoss(0.5))
        return train(
            dataset, tmp_path / name, QUICK, model=model, augment=augment, callbacks=callbacks
        )

    best = keras.callbacks.ModelCheckpoint(
        tmp_path / "best.keras", monitor="val_seld_score", save_best_only=True
    )
    unbroken = run("unbroken", best)
    with pytest.raises(KeyboardInterrupt):
        run("broken", keras.callbacks.LambdaCallback(on_epoch_end=interrupt))
    np.testing.assert_equal(run("broken").get_weights(), unbroken.get_weights())
    rows = log_of(tmp_path / "unbroken")
    assert [float(row["learning_rate"]) for row in rows] == [0.003, 0.003]
    assert best.best == pytest.approx(min(float(row["val_seld_score"]) for row in rows), abs=1e-5)
    assert keras.saving.load_model(tmp_path / "best.keras").loss.activity_weight == 0.5
    assert not np.array_equal(
        run("plain", augment=None).get_weights()[0], unbroken.get_weights()[0]
    )


def test_an_architecture_is_added_by_one_entry(longer, tmp_path, monkeypatch):
    class GatedSettings(keras_seld.ModelSettings):
        noise: float = 0.0

    def build(features, settings, layout):
        return gated(keras.layers.GaussianNoise(settings.noise)(features), layout.width)

    monkeypatch.setattr(architectures, "_registered", {})
    entry = keras_seld.Architecture(
        settings=GatedSettings,
        build=build,
        defaults={"model": {"tracks": 1}},
        search_space={"model.noise": [0.01, 0.02]},
        float_layers=["accdoa"],
    )
    keras_seld.register_architecture("gated", entry)
    config = LEARNING.updated(model={"name": "gated"}, search={"trials": 1})
    best = keras_seld.tune(longer, tmp_path / "search", config).best_config
    assert (best.model.noise in (0.01, 0.02), best.model.tracks) == (True, 1)
    train(longer, tmp_path / "run", Config.load(tmp_path / "search/best.toml"))
    keras_seld.export_model(
        tmp_path / "run", tmp_path / "a.tflite", quantize="int8", calibration=longer
    )
    audio, rows = scene(6, seed=50)
    assert_detects(keras_seld.predict(tmp_path / "a.tflite", audio, RATE), rows)


def test_a_model_at_32_khz_with_128_bands(longer, tmp_path):
    config = tiny_config(
        "equivariant",
        features={"sample_rate": 32000, "mel_bands": 128},
        training={"epochs": 4, "learning_rate": 0.01},
        augment={"mix": 0, "frequency_warp": 0, "noise": 0.05},
    )
    assert train(longer, tmp_path, config).input_shape == (None, None, 128, 7)
    assert_exports_and_streams(tmp_path, 32000)


def test_a_model_that_takes_the_waveform(longer, tmp_path):
    waveform, settings = keras.Input((None, 4)), {"sample_rate": 16000}
    features = layers.FoaFeatures(features=settings)(waveform)
    model = keras.Model(waveform, gated(layers.FeatureScaling(features=settings)(features), 6))
    train(longer, tmp_path, LEARNING, model=model)
    assert model_info(tmp_path).inputs == "waveform"
    assert_exports_and_streams(tmp_path, 16000)


def test_a_model_remembers_the_channel_order_that_it_was_trained_for(longer, tmp_path):
    data = shutil.copytree(longer, tmp_path / "data")
    for path in data.rglob("*.wav"):
        soundfile.write(path, soundfile.read(path)[0] @ np.linalg.inv(TO_AMBIX["fuma"]), RATE)
    features = keras.Input((None, 64, 7))
    model = keras.Model(features, gated(layers.FeatureScaling()(features), 6))
    train(data, tmp_path / "run", LEARNING.updated(data={"channels": "fuma"}), model=model)
    audio, rows = scene(6, seed=50)
    fuma = (audio[:, [0, 3, 1, 2]] * [0.5**0.5, 1, 1, 1]).astype("f")
    assert_detects(keras_seld.predict(tmp_path / "run", fuma, RATE), rows)
    assert_detects(keras_seld.predict(tmp_path / "run", audio, RATE, channels="ambix"), rows)


def test_a_model_learns_directions_and_distances_from_an_array(tmp_path):
    array = keras_seld.MicArray(features="salsa_lite")

    def recording(seed):
        """Bursts of noise, of which the louder ones are at 1 m and the others at 4 m."""
        rng, parts, rows = np.random.default_rng(seed), [], []
        for start in range(0, 200, 5):
            angles, metres = (rng.integers(-179, 180), rng.integers(-60, 61)), rng.choice([1, 4])
            burst = np.pad(rng.normal(0, 0.1 / metres, 9600), (0, 2400))
            parts.append(delayed_wave(burst, array.positions_metres, to_cartesian(*angles)))
            rows += [(start + k, 0, 0, *angles, 100 * metres) for k in range(4)]
        return np.concatenate(parts) + rng.normal(0, 1e-4, (20 * RATE, 4)), np.array(rows)

    for seed in range(8):
        audio, rows = recording(seed)
        soundfile.write(tmp_path / f"{seed}.wav", audio, RATE)
        np.savetxt(tmp_path / f"{seed}.csv", rows, fmt="%d", delimiter=",")
    features = keras.Input((None, 382, 7))
    x = keras.layers.AveragePooling2D((5, 80))(layers.FeatureScaling(array)(features))
    x = keras.layers.BatchNormalization(momentum=0.8)(keras.layers.Reshape((-1, 28))(x))
    hidden = keras.layers.Dense(32, "relu")(x)
    output = layers.DistanceHead(tracks=1)(keras.layers.Dense(3)(hidden), hidden)
    config = LEARNING.updated(
        classes=1, array=array, model={"distance": True}, split={"validation": "none"}
    )
    model = train(tmp_path, tmp_path / "run", config, model=keras.Model(features, output))
    audio, rows = recording(50)
    events = keras_seld.predict(model, audio, RATE)
    assert_detects(events, rows[:, :5])
    found = np.interp(rows[:, 0], events.frame, events.distance_metres)
    # The best constant is 37 % off.
    assert np.mean(np.abs(100 * found / rows[:, 5] - 1)) < 0.2
