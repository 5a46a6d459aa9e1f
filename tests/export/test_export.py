import json
import re
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import soundfile
import soxr
from ai_edge_litert.interpreter import Interpreter

from keras_seld import (
    Ambisonics,
    Architecture,
    Config,
    FeatureSettings,
    Predictor,
    SELDError,
    Tetrahedral,
    architectures,
    build_model,
    export_model,
    layers,
    load_model,
    model_info,
    predict,
    register_architecture,
    score,
)
from keras_seld.audio.conversion import convert
from keras_seld.export.filtering import from_a_format, resample
from keras_seld.export.fourier import ExportedFeatures
from keras_seld.export.sample_audio import recorded_windows
from keras_seld.export.verification import _deviations
from keras_seld.inference.runners import KerasRunner
from keras_seld.labels.accdoa import AccdoaLayout
from keras_seld.models.building import build_from_config
from keras_seld.models.copies import with_precision
from tests.support import CLASSES, RATE, ROOT, TINY, assert_same_events, events_of, python, scene

STORED = Path(__file__).parent.parent / "models/stored"
AUDIO, ROWS = scene(20.35, seed=78)


def seld_score(model):
    return score(events_of(ROWS), predict(model, AUDIO, RATE), classes=2).seld_score


def operators_of(path):
    """The name of each operator, and the type of its output."""
    interpreter = Interpreter(str(path))
    types = {tensor["index"]: tensor["dtype"] for tensor in interpreter.get_tensor_details()}
    return [(op["op_name"], types[op["outputs"][0]]) for op in interpreter._get_ops_details()]


def test_the_tensor_contract(tflite):
    call = Interpreter(str(tflite)).get_signature_runner()
    outputs = call(waveform=AUDIO[None, :RATE])
    shapes = {name: value.shape for name, value in outputs.items()}
    assert shapes == {
        "directions": (1, 10, 2, 4, 3),
        "confidences": (1, 10, 2, 4),
        "accdoa": (1, 10, 24),
    }
    active = outputs["confidences"] > 0
    assert active.any()
    np.testing.assert_allclose(np.linalg.norm(outputs["directions"], axis=-1), active, atol=1e-5)
    info = json.loads(zipfile.ZipFile(tflite).read("seld.json"))
    assert (info["classes"], info["sample_rate"], info["channels"]) == (CLASSES, RATE, "ambix")


@pytest.mark.parametrize(
    ("name", "quantize", "tolerance"),
    [("saved", None, 0.003), ("a.tflite", "float16", 0.003), ("a.tflite", "int8", 0.02)],
)
def test_every_format_scores_as_keras_does(trained, tmp_path, name, quantize, tolerance):
    report = export_model(
        trained, tmp_path / name, quantize=quantize, calibration=trained.parent / "data"
    )
    assert model_info(tmp_path / name).precision == report.precision == (quantize or "float32")
    assert seld_score(tmp_path / name) == pytest.approx(seld_score(trained), abs=tolerance)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["conv_conformer", "crnn"])
def test_int8_has_integer_convolutions_behind_a_float_front_end(
    dataset, tmp_path, monkeypatch, name
):
    # Where Keras sees a GPU, it takes cuDNN's operator for a GRU, which TFLite lacks.
    monkeypatch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: True)
    model = build_model(
        name, classes=2, filters=[32, 16, 16], hidden_dim=32, num_blocks=1, dense_dim=32
    )
    export_model(
        model, tmp_path / "a.tflite", quantize="int8", calibration=dataset, window_seconds=1
    )
    operators = operators_of(tmp_path / "a.tflite")
    assert {("FULLY_CONNECTED", np.int8), ("LOG", np.float32)} <= set(operators)
    convolutions = [dtype for name, dtype in operators if name == "CONV_2D"]
    assert convolutions == [np.float32, np.int8, np.int8]
    assert not any(name.startswith("Flex") for name, _ in operators)


@pytest.mark.backends
def test_a_mixed_precision_model_of_any_backend_exports(tmp_path):
    model = with_precision(load_model(STORED / "conv_conformer.keras"), "mixed_bfloat16")
    report = export_model(
        model, tmp_path / "a.tflite", quantize="int8", sample_rate=16_000, channels="fuma"
    )
    assert "weights only" in str(report)
    assert model_info(tmp_path / "a.tflite").window_samples == 80_000


@pytest.mark.backends
def test_an_architecture_says_which_layers_stay_in_float(dataset, tmp_path, monkeypatch):
    def build(x, settings, layout):
        x = layers.ConvolutionBlock(32, pool_size=(5, 64))(x)
        x = keras.layers.Dense(40)(keras.layers.Reshape((-1, 32))(x))
        gate = keras.Sequential([keras.layers.Activation("sigmoid", name="fragile_gate")])
        return keras.layers.Dense(layout.width)(keras.layers.Dense(40, "tanh")(gate(x)))

    monkeypatch.setattr(architectures, "_registered", {})
    register_architecture("gated", Architecture(build=build, float_layers=["fragile_*"]))
    model = build_model("gated", classes=2)
    names = [layer.name for layer in model.layers]
    export_model(
        model, tmp_path / "a.tflite", quantize="int8", calibration=dataset, window_seconds=1
    )
    assert {("LOGISTIC", np.float32), ("TANH", np.int8)} <= set(operators_of(tmp_path / "a.tflite"))
    assert [layer.name for layer in model.layers] == names


def test_the_front_ends_of_a_waveform_model_stay_in_float(dataset, tmp_path):
    waveform = keras.Input((RATE, 4))
    learned = keras.layers.Conv1D(8, 120, strides=120)(waveform)
    learned = keras.ops.log(keras.ops.square(keras.layers.Conv1D(40, 4, strides=4)(learned)) + 1e-6)
    spectral = layers.FeatureScaling()(layers.FoaFeatures()(waveform))
    x = keras.layers.Concatenate()([learned / 9, keras.layers.Reshape((50, -1))(spectral)])
    x = keras.layers.AveragePooling1D(5)(keras.layers.Dense(64)(x))
    small = keras.initializers.VarianceScaling(0.05)
    model = keras.Model(waveform, keras.layers.Dense(18, "tanh", kernel_initializer=small)(x))
    path = tmp_path / "a.tflite"
    export_model(model, path, quantize="int8", calibration=dataset, sample_rate=48_000)
    operators = operators_of(path)
    front_end = {"CONV_2D", "SQUARE", "LOG", "RFFT2D"}
    assert {dtype for name, dtype in operators if name in front_end} == {np.float32, np.complex64}
    products = [dtype for name, dtype in operators if name == "FULLY_CONNECTED"]
    assert products.count(np.int8) == 1 and products[-1] == np.int8
    assert (model_info(path).inputs, model_info(path).window_samples) == ("waveform", 48_000)


def test_an_export_takes_the_models_format_and_features_by_default(tmp_path):
    features = {"sample_rate": 22_050, "mel_bands": 96, "window_samples": 1000}
    values = {"model": {"name": "crnn", **TINY["crnn"]}, "features": features}
    model = build_from_config(Config(**values, data={"channels": "fuma", "clip_seconds": 1}), 2)
    fuma = soxr.resample(AUDIO[:RATE, [0, 3, 1, 2]] * [0.5**0.5, 1, 1, 1], RATE, 22_050)
    fuma = fuma.astype(np.float32)[None]
    soundfile.write(tmp_path / "fuma.wav", fuma[0], 22_050, "FLOAT")
    export_model(model, tmp_path / "a.tflite", calibration=tmp_path / "fuma.wav")
    assert model_info(tmp_path / "a.tflite").channels == "fuma"
    found = Interpreter(str(tmp_path / "a.tflite")).get_signature_runner()(waveform=fuma)
    ambix = (fuma[..., [0, 2, 3, 1]] * [2**0.5, 1, 1, 1]).astype(np.float32)
    expected = model(layers.FoaFeatures(features=features)(ambix))
    np.testing.assert_allclose(found["accdoa"], keras.ops.convert_to_numpy(expected), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "declared", "own", "stored"),
    [
        ("a.wav", None, "fuma", "fuma"),
        ("a.amb", None, "ambix", "fuma"),
        ("a.amb", "ambix", "ambix", "ambix"),
    ],
)
def test_calibration_audio_is_read_like_any_other(tmp_path, name, declared, own, stored):
    orders = {"ambix": AUDIO[:RATE], "fuma": AUDIO[:RATE, [0, 3, 1, 2]] * [0.5**0.5, 1, 1, 1]}
    soundfile.write(tmp_path / name, orders[stored], RATE, "FLOAT", format="WAV")
    info = model_info("office").updated(channels=own, window_label_frames=10)
    (window,) = recorded_windows(
        [tmp_path / name], info, declared=declared and Ambisonics(order=declared)
    )
    np.testing.assert_allclose(window[0], orders[own], atol=1e-6)


def test_only_distances_deviate_relatively():
    layout, expected = AccdoaLayout(1, 1, distance=True), np.full((1, 1, 4), 4.0)
    np.testing.assert_allclose(_deviations(expected + 1, expected, layout), [[[1, 1, 1, 0.25]]])


@pytest.mark.parametrize(
    ("from_rate", "to_rate"),
    [(16_000, RATE), (22_050, RATE), (44_100, RATE), (48_000, RATE), (44_100, 32_000)],
)
def test_the_graph_resamples_as_soxr_does(from_rate, to_rate):
    audio = np.random.default_rng(0).standard_normal((from_rate // 2, 4), np.float32)
    ours = keras.ops.convert_to_numpy(resample(audio[None], from_rate, to_rate))[0]
    np.testing.assert_allclose(ours[9:], soxr.resample(audio, from_rate, to_rate)[9:], atol=2e-3)


@pytest.mark.parametrize("rate", [22_050, 32_000])
def test_the_graph_converts_a_format_as_the_host_does(rate):
    audio = np.random.default_rng(0).standard_normal((rate // 10, 4), np.float32)
    ours = keras.ops.convert_to_numpy(from_a_format(audio[None], Tetrahedral(), rate))[0]
    np.testing.assert_allclose(ours, convert(audio, Tetrahedral(), rate, rate), atol=1e-4)


def test_a_file_that_disagrees_is_not_left(tmp_path, monkeypatch):
    run = KerasRunner.run
    monkeypatch.setattr(KerasRunner, "run", lambda *arguments: run(*arguments) + 0.02)
    with pytest.raises(SELDError, match="disagrees"):
        export_model(STORED / "crnn.keras", tmp_path / "a.tflite")
    assert not list(tmp_path.iterdir())


def test_the_edge_example_and_predict_agree_without_keras_or_tensorflow(
    trained, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    model = load_model(trained)
    model.get_layer("output").smoothing_frames.assign(1.0)
    export_model(model, "model.tflite", sample_rate=48_000)
    soundfile.write("recording.wav", soxr.resample(AUDIO, RATE, 48_000), 48_000, "FLOAT")
    example = re.search(
        r"## On a device.*?```python\n(.*?)```", (ROOT / "docs/export.md").read_text("utf-8"), re.S
    )[1]
    heavy = ["keras", "tensorflow", "librosa", "scipy", "matplotlib", "filelock", "platformdirs"]
    printed = python("-c", example, without=[*heavy, "keras_seld"])
    result = python(
        "-m",
        "keras_seld",
        "predict",
        "model.tflite",
        "recording.wav",
        "--out",
        "out",
        without=heavy,
    )
    assert (printed.returncode, result.returncode) == (0, 0), printed.stderr + result.stderr

    lines = [line.split() for line in printed.stdout.splitlines()]
    rows = [
        (round(10 * float(time)), CLASSES.index(name), 0, float(az), float(el))
        for time, name, az, el in lines
    ]
    assert len(rows) > 100
    assert_same_events(
        events_of(rows), events_of(np.loadtxt("out/recording.csv", delimiter=",")), atol=0.01
    )


@pytest.mark.parametrize(
    ("rate", "size", "window"),
    [
        (RATE, 1024, 960),
        (8000, 256, 161),
        (16_000, 512, 512),
        (32_000, 2048, 1280),
        (96_000, 8192, 5001),
    ],
)
def test_the_graphs_matrix_products_are_an_fft(rate, size, window):
    settings = FeatureSettings(
        sample_rate=rate, fft_samples=size, window_samples=window, mel_bands=32
    )
    frames = np.random.default_rng(0).standard_normal((1, 4, 3, window), np.float32)
    parts = ExportedFeatures(None, features=settings).spectrum(frames)
    real, imaginary = map(keras.ops.convert_to_numpy, parts)
    rounding = 3e-6 * window**0.5  # a bin's typical size is the root of the window's length
    np.testing.assert_allclose(real + 1j * imaginary, np.fft.rfft(frames, size), atol=rounding)


def test_an_export_of_format_1_still_runs():
    ours, theirs = (
        Predictor(STORED / name, threshold=0.05) for name in ("crnn.tflite", "crnn.keras")
    )
    events = ours(AUDIO[:RATE], RATE)
    assert len(events) > 10
    assert_same_events(events, theirs(AUDIO[:RATE], RATE), atol=1e-3)
