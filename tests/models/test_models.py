import json
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from keras_seld import Ambisonics, SELDError, build_model, load_model, model_info
from keras_seld.inference.runners import open_runner
from keras_seld.models.copies import with_classes, with_distance, with_precision
from keras_seld.utils.geometry import channel_matrix
from tests.support import CLASSES, TINY, extract_features, plane_wave, scene

pytestmark = pytest.mark.backends

STORED = Path(__file__).parent / "stored"
WITH_DISTANCE = ["crnn_mic_distance", "equivariant_distance"]
AUDIO = scene(1)[0] + 0.3 * plane_wave(50, 20)


def run(model, audio=AUDIO):
    info = model_info(model)
    output = model.predict_on_batch(extract_features(audio, info.microphone)[None])[0]
    return info.layout.split(output)


def trainable(model):
    return sum(np.prod(weight.shape) for weight in model.trainable_weights)


def test_the_default_is_the_papers_model():
    model = build_model()
    assert (model.input_shape, model.output_shape) == ((None, None, 64, 7), (None, None, 117))
    assert trainable(model) == pytest.approx(12.8e6, rel=0.01)
    blocks = [model.get_layer(f"convolution_{n}").output.shape[2:] for n in range(3)]
    assert blocks == [(16, 64), (4, 128), (2, 256)]


def test_the_crnn_has_the_baselines_weights_but_for_biases_that_batch_norm_removes():
    assert trainable(build_model("crnn")) == 604_533 - 3 * 64


def test_the_equivariant_model_is_small():
    assert build_model("equivariant").count_params() < 1e6


@pytest.mark.parametrize(("name", "tracks"), [*((name, 1) for name in TINY), ("equivariant", 4)])
def test_any_length_in_whole_label_frames(name, tracks):
    model = build_model(name, classes=5, tracks=tracks, **TINY[name])
    for frames in (1, 7):
        assert run(model, AUDIO[: frames * 2400]).shape == (frames, 5, tracks, 3)


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("source", ["random", "office"])
def test_the_equivariant_output_turns_with_the_audio(source, mirror):
    keras.utils.set_random_seed(0)
    model = build_model("equivariant") if source == "random" else load_model(source)
    rotation = Rotation.from_euler("zyx", [37, 20, -50], degrees=True).as_matrix()
    rotation = rotation @ np.diag([1, mirror, 1])
    plain = run(model)
    assert np.abs(plain).max() > 0.01
    np.testing.assert_allclose(
        run(model, AUDIO @ channel_matrix(rotation).T), plain @ rotation.T, atol=1e-3
    )


@pytest.mark.parametrize("name", [*TINY, *WITH_DISTANCE])
def test_models_of_format_1_open_and_give_their_recorded_output(name):
    model = keras.saving.load_model(STORED / f"{name}.keras")
    info = model_info(model)
    assert (info.classes, info.thresholds, info.smoothing_frames) == (tuple(CLASSES), (0.4, 0.6), 1)
    np.testing.assert_allclose(run(model), np.load(STORED / "outputs_0.1.0.npz")[name], atol=1e-4)


def test_a_later_format_and_a_cut_off_file_are_refused(tmp_path):
    with (
        zipfile.ZipFile(STORED / "crnn.keras") as old,
        zipfile.ZipFile(tmp_path / "new.keras", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(
                name, old.read(name).replace(b'"format_version": 1', b'"format_version": 99')
            )
        assert "format_version" in json.dumps(json.loads(old.read("config.json")))
    with pytest.raises(SELDError, match=r"new\.keras.*upgrade"):
        load_model(tmp_path / "new.keras")
    (tmp_path / "cut.keras").write_bytes((STORED / "crnn.keras").read_bytes()[:5000])
    with pytest.raises(SELDError, match=r"cut\.keras: is cut off"):
        load_model(tmp_path / "cut.keras")


@pytest.mark.parametrize("name", [*TINY, *WITH_DISTANCE])
def test_known_classes_keep_their_output_when_the_classes_change(name):
    model = load_model(STORED / f"{name}.keras")
    changed = with_classes(model, ["new", "High", "other", "low"], 20)
    assert model_info(changed).window_label_frames == 20
    np.testing.assert_allclose(run(changed)[:, [3, 1]], run(model), atol=1e-5)


@pytest.mark.parametrize("name", ["conv_conformer", "equivariant"])
def test_mixed_precision_keeps_the_ends_in_float32(name):
    model = load_model(STORED / f"{name}.keras")
    mixed = with_precision(model, "mixed_bfloat16")
    dtypes = [
        mixed.get_layer(layer).compute_dtype for layer in ("scaling", "conformer_0", "accdoa")
    ]
    assert dtypes == ["float32", "bfloat16", "float32"]
    np.testing.assert_allclose(run(mixed), run(model), atol=0.1)
    np.testing.assert_array_equal(run(with_precision(mixed, "float32")), run(model))


def test_a_wrong_option_is_named():
    with pytest.raises(SELDError, match="width: unknown key"):
        build_model("crnn", width=3)


@pytest.mark.parametrize("name", ["crnn", "equivariant"])
def test_adding_distances_leaves_the_directions_as_they_were(name):
    model = load_model(STORED / f"{name}.keras")
    tracks = run(with_distance(model))
    np.testing.assert_allclose(tracks[..., :3], run(model), atol=1e-6)
    np.testing.assert_allclose(tracks[..., 3], 1.5 * tracks[..., 4], atol=1e-6)


def test_equivariant_distances_stay_when_the_audio_turns():
    model = load_model(STORED / "equivariant_distance.keras")
    rotation = Rotation.from_euler("z", 37, degrees=True).as_matrix() @ np.diag([1, -1, 1])
    turned = run(model, AUDIO @ channel_matrix(rotation).T)
    np.testing.assert_allclose(turned[..., 3:], run(model)[..., 3:], atol=1e-3)


def test_a_compiled_model_and_an_export_of_release_0_2_0_give_their_recorded_output():
    recorded = np.load(STORED / "outputs_0.2.0.npz")
    model = keras.saving.load_model(STORED / "conv_conformer_salsa.keras")
    expected = model_info(model).layout.split(recorded["conv_conformer_salsa"])
    np.testing.assert_allclose(run(model), expected, atol=1e-3)
    export = open_runner(STORED / "crnn_fuma.tflite")
    assert export.info.microphone == Ambisonics(order="fuma")
    output = export.outputs(np.repeat(AUDIO, 2, axis=0)[None])["accdoa"][0]
    np.testing.assert_allclose(output, recorded["crnn_fuma"], atol=1e-4)


@pytest.mark.parametrize("name", TINY)
def test_feature_settings_are_stored_in_the_model(name, tmp_path):
    features = {"sample_rate": 32000, "mel_bands": 100}
    build_model(name, classes=2, features=features, **TINY[name]).save(tmp_path / "a.keras")
    model = load_model(tmp_path / "a.keras")
    assert model_info(model).feature_settings.given().items() >= features.items()
    assert tuple(model(np.zeros((2, 10, 100, 7), "f")).shape) == (
        2,
        2,
        model_info(model).tracks * 3 * 2,
    )


def test_a_network_with_two_outputs_or_other_features_is_explained():
    features = keras.Input((None, 64, 7))
    with pytest.raises(SELDError, match="2 outputs"):
        model_info(keras.Model(features, [features * 2, features * 3]))
    features = keras.Input((None, 128, 7))
    with pytest.raises(SELDError, match="set features and array"):
        model_info(keras.Model(features, features * 2))


def test_the_source_head_keeps_what_it_knows_when_classes_and_distances_are_added():
    keras.utils.set_random_seed(0)
    model = build_model("equivariant", classes=CLASSES, **TINY["equivariant"])
    changed = with_distance(with_classes(model, ["new", "High", "low"], 20))
    tracks = run(with_precision(changed, "mixed_bfloat16"))
    np.testing.assert_allclose(run(changed)[:, [2, 1], :, :3], run(model), atol=1e-6)
    np.testing.assert_allclose(tracks[..., 3], 1.5 * tracks[..., 4], atol=1e-6)


@pytest.mark.parametrize("loudness", [0, 1])
def test_two_sources_get_a_slot_each_and_silence_none(loudness):
    sounds = [plane_wave(azimuth, 0, seed=azimuth) for azimuth in (30, 150)]
    spectra = np.fft.rfft(sounds, axis=1)
    spectra[0, 1500:] = spectra[1, :1500] = 0
    keras.utils.set_random_seed(0)
    model = build_model("equivariant", classes=1, **TINY["equivariant"])
    vectors = run(model, loudness * np.fft.irfft(spectra.sum(axis=0), axis=0))[5, 0, :2]
    if loudness:
        azimuths = np.degrees(np.arctan2(vectors[:, 1], vectors[:, 0]))
        np.testing.assert_allclose(sorted(azimuths), [30, 150], atol=4)
    else:
        assert not vectors.any()
