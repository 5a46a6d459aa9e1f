import os

import keras
import numpy as np
import pytest
import soundfile

from keras_seld import (
    AccdoaLayout,
    ADPITLoss,
    Config,
    SELDError,
    SELDScoreCallback,
    build_model,
    make_dataset,
    make_py_dataset,
)
from keras_seld.datasets.loading import load_corpus
from keras_seld.training.pipeline.batches import Batches
from keras_seld.utils.geometry import angle_degrees, normalize
from tests.support import CLASSES, RATE, TINY, plane_wave, tiny_config, write_recording

pytestmark = pytest.mark.backends

EVERYTHING = {
    "frequency_masks": 1,
    "time_masks": 1,
    "grid_mask": 0.5,
    "mix": 0.5,
    "gain_db": 3,
    "equalizer_db": 3,
    "frequency_warp": 0.1,
    "time_stretch": 0.2,
    "channel_error_db": 1,
    "noise": 0.5,
}


@pytest.fixture(scope="module")
def model():
    return build_model("crnn", classes=CLASSES, **TINY["crnn"])


def batches_of(folder, config):
    return Batches(load_corpus(folder, config).examples, config, AccdoaLayout(2))


def test_both_pipelines_give_the_same_batches_and_each_pass_is_new(dataset, model):
    config = tiny_config(augment=EVERYTHING)
    flowing, plain = (
        make(dataset, model, config=config) for make in (make_dataset, make_py_dataset)
    )
    assert len(flowing) == len(plain) == 3
    firsts = []
    for _ in range(2):
        for index, batch in enumerate(flowing.as_numpy_iterator()):
            assert [part.shape for part in batch] == [(4, 50, 64, 7), (4, 10, 2, 3, 3), (4, 10)]
            for ours, theirs in zip(batch, plain[index], strict=True):
                np.testing.assert_array_equal(ours, theirs)
        firsts.append(plain[0][0])
        plain.on_epoch_end()
    assert not np.array_equal(*firsts)
    np.testing.assert_array_equal(
        make_py_dataset(dataset, model, config=config, epoch=1)[0][0], firsts[1]
    )
    assert not np.array_equal(
        make_py_dataset(dataset, model, config=config.updated(seed=1))[0][0], firsts[0]
    )


@pytest.mark.parametrize("name", EVERYTHING)
def test_each_augmentation_has_its_own_switch(dataset, name):
    still = tiny_config(
        augment={"random_crops": False, "channel_swaps": False}, training={"batch_size": 12}
    )
    changed = still.updated(augment={name: EVERYTHING[name]})
    assert not np.array_equal(
        *(batches_of(dataset, config).batch(0)[0] for config in (still, changed))
    )


def test_all_swaps_are_drawn_evenly_and_the_audio_points_at_the_label(tmp_path):
    soundfile.write(tmp_path / "a.wav", plane_wave(20, 10, 0.1), RATE)
    (tmp_path / "a.csv").write_text("0,0,0,20,10")
    config = Config(
        model={"name": "crnn"}, classes=2, data={"clip_seconds": 0.1}, training={"batch_size": 1000}
    )
    features, targets, _ = batches_of(tmp_path, config).batch(0)
    heard = normalize(features[..., [6, 4, 5]].sum(axis=(1, 2)))
    assert angle_degrees(heard, targets[:, 0, 0, 0]).max() < 0.1
    counts = np.unique(targets[:, 0, 0, 0].round(3), axis=0, return_counts=True)[1]
    assert len(counts) == 16
    assert 35 < counts.min() <= counts.max() < 90


def test_labels_stay_with_the_sound_when_time_is_stretched(dataset):
    config = tiny_config(augment={"time_stretch": 0.3}, training={"batch_size": 64})
    features, targets, _ = batches_of(dataset, config).batch(0)
    loud = features[:, 2::5, :, 0].max(axis=-1) > -20
    assert np.mean(loud == targets.any(axis=(2, 3, 4))) > 0.92


def test_short_audio_is_padded_with_silence_of_no_weight(tmp_path):
    write_recording(tmp_path / "a.wav", seconds=0.45)
    features, targets, weights = batches_of(tmp_path, tiny_config(classes=2)).batch(0)
    assert weights.tolist() == [[1] * 5 + [0] * 5] * 4
    assert (features[:, 25:] == [-100] * 4 + [0] * 3).all()
    assert not targets[:, 5:].any()


def test_validation_batches_hold_each_frame_once(dataset, model):
    config = tiny_config(training={"batch_size": 3})
    assert (
        sum(
            batch[2].sum() for batch in make_py_dataset(dataset, model, split="test", config=config)
        )
        == 80
    )


def test_other_classes_are_refused(dataset):
    for classes in (["cat", "dog"], 3):
        with pytest.raises(SELDError, match="classes"):
            make_py_dataset(dataset, build_model("crnn", classes=classes, **TINY["crnn"]))


@pytest.mark.parametrize("name", ["conv_conformer", "equivariant"])
def test_plain_compile_and_fit_learn(dataset, name, tmp_path):
    keras.utils.set_random_seed(0)
    model, config = build_model(name, classes=CLASSES, **TINY[name]), tiny_config()
    model.compile(keras.optimizers.Adam(0.01), ADPITLoss())
    checkpoint = keras.callbacks.ModelCheckpoint(
        tmp_path / "best.keras", monitor="val_seld_score", mode="min", save_best_only=True
    )
    history = model.fit(
        make_dataset(dataset, model, config=config),
        epochs=12,
        verbose=0,
        shuffle=False,
        callbacks=[SELDScoreCallback(dataset, split="train", config=config), checkpoint],
    ).history
    assert history["loss"][-1] < 0.9 * history["loss"][0]
    assert history["val_loss"][-1] < history["val_loss"][0]
    assert len(history["val_seld_score"]) == 12
    assert checkpoint.best == min(history["val_seld_score"])
    assert keras.saving.load_model(tmp_path / "best.keras").name == name


def test_tensorflow_ios_masks(dataset, model):
    pytest.importorskip("tensorflow_io")
    config = tiny_config(augment={"masks": "tfio", "frequency_masks": 3, "time_masks": 3})
    features = next(make_dataset(dataset, model, config=config).as_numpy_iterator())[0]
    masked = (features == [-50] * 4 + [0] * 3).all(axis=-1)
    assert masked.all(axis=1).any()
    assert masked.all(axis=2).any()
    plain = make_py_dataset(dataset, model, config=tiny_config())[0][0]
    np.testing.assert_array_equal(features[~masked], plain[~masked])


def test_worker_processes_make_the_same_batches_with_the_users_augmentation(dataset, model):
    def tag(features, targets, rng):
        features[0, 0, :2] = rng.random(), os.getpid()
        return features, targets

    here, there = (
        make_py_dataset(dataset, model, config=config, augment=tag)[2]
        for config in (tiny_config(augment=EVERYTHING, data={"workers": n}) for n in (0, 1))
    )
    assert here[0][0, 0, 0, 1] == os.getpid() != there[0][0, 0, 0, 1]
    there[0][:, 0, 0, 1] = os.getpid()
    np.testing.assert_equal(there, here)


@pytest.mark.parametrize(("seconds", "starts"), [(0.3, False), (1.0, True)])
def test_workers_start_only_when_threads_are_busy_side_by_side(dataset, model, seconds, starts):
    batches = make_py_dataset(dataset, model, config=tiny_config(augment=EVERYTHING))
    source, expected = batches._source, batches[1]
    stop = source._trial_start + 1
    source._busy_seconds = 0
    source._note_work(stop - seconds, stop - 0.01)
    source._note_work(stop - seconds, stop + 0.01)
    assert (source._pool is not None) == starts
    np.testing.assert_equal(batches[1], expected)


def test_an_augmentation_that_returns_something_else_is_explained(dataset, model):
    with pytest.raises(SELDError, match="must return inputs"):
        make_dataset(dataset, model, augment=lambda features, targets, rng: features)


def test_waveform_batches_hold_the_samples_of_the_files(dataset, model):
    config = tiny_config()
    waveforms, targets, _ = make_py_dataset(
        dataset, model, split="test", config=config, inputs="waveform"
    )[0]
    audio = soundfile.read(min(dataset.rglob("fold4*.wav")), dtype="float32")[0]
    np.testing.assert_array_equal(waveforms, audio.reshape(4, RATE, 4))
    features = make_py_dataset(dataset, model, split="test", config=config)[0]
    np.testing.assert_array_equal(targets, features[1])
    with pytest.raises(SELDError, match="grid_mask, which works on spectrograms"):
        make_py_dataset(
            dataset, model, config=tiny_config(augment={"grid_mask": 1}), inputs="waveform"
        )


def test_augmented_waveforms_still_point_at_their_labels(dataset, model):
    augment = {"gain_db": 3, "equalizer_db": 3, "noise": 1, "frequency_masks": 1}
    config = tiny_config(augment=augment, training={"batch_size": 24})
    waveforms, targets, _ = make_py_dataset(dataset, model, config=config, inputs="waveform")[0]
    frames, directions = waveforms.reshape(24, 10, -1, 4), targets.sum(axis=(2, 3))
    intensity = normalize((frames[..., :1] * frames[..., [3, 1, 2]]).sum(axis=2))
    assert np.median(angle_degrees(intensity, directions)[directions.any(axis=-1)]) < 3
