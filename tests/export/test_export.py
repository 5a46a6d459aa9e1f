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
    Predictor,
    SELDError,
    build_model,
    export_model,
    load_model,
    model_info,
    predict,
    score,
)
from keras_seld.export.filtering import resample
from keras_seld.export.fourier import ExportedFeatures
from keras_seld.inference.runners import KerasRunner
from keras_seld.models.copies import with_precision
from tests.support import CLASSES, RATE, ROOT, assert_same_events, events_of, python, scene

STORED = Path(__file__).parent.parent / "models/stored"
AUDIO, ROWS = scene(20.35, seed=78)


def seld_score(model):
    return score(events_of(ROWS), predict(model, AUDIO, RATE), classes=2).seld_score


def test_the_tensor_contract(tflite):
    call = Interpreter(str(tflite)).get_signature_runner()
    outputs = call(waveform=AUDIO[None, :RATE])
    shapes = {name: value.shape for name, value in outputs.items()}
    assert shapes == {
        "directions": (1, 10, 2, 3, 3),
        "confidences": (1, 10, 2, 3),
        "accdoa": (1, 10, 18),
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
def test_int8_has_integer_convolutions_behind_a_float_front_end(dataset, tmp_path, name):
    model = build_model(
        name, classes=2, filters=[32, 16, 16], hidden_dim=32, num_blocks=1, dense_dim=32
    )
    export_model(
        model, tmp_path / "a.tflite", quantize="int8", calibration=dataset, window_seconds=1
    )
    interpreter = Interpreter(str(tmp_path / "a.tflite"))
    types = {tensor["index"]: tensor["dtype"] for tensor in interpreter.get_tensor_details()}
    operators = [(op["op_name"], types[op["outputs"][0]]) for op in interpreter._get_ops_details()]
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


@pytest.mark.parametrize("rate", [16_000, 22_050, 44_100, 48_000])
def test_the_graph_resamples_as_soxr_does(rate):
    audio = np.random.default_rng(0).standard_normal((rate // 2, 4), np.float32)
    ours = keras.ops.convert_to_numpy(resample(audio[None], rate))[0]
    np.testing.assert_allclose(ours[9:], soxr.resample(audio, rate, RATE)[9:], atol=2e-3)


def test_a_file_that_disagrees_is_not_left(tmp_path, monkeypatch):
    run = KerasRunner.run
    monkeypatch.setattr(KerasRunner, "run", lambda *arguments: run(*arguments) + 0.02)
    with pytest.raises(SELDError, match="disagrees"):
        export_model(STORED / "crnn.keras", tmp_path / "a.tflite")
    assert not list(tmp_path.iterdir())


def test_nothing_but_an_earlier_export_is_replaced(trained, tflite, dataset):
    for path, options, cause in (
        (tflite, {}, "--overwrite"),
        (trained, {"overwrite": True}, "replace an input"),
        (dataset, {"overwrite": True}, "more than a SavedModel"),
        (tflite.with_suffix(".onnx"), {}, "must end in"),
    ):
        with pytest.raises(SELDError, match=cause):
            export_model(trained / "model.keras", path, **options)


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


def test_the_graphs_matrix_products_are_an_fft():
    frames = np.random.default_rng(0).standard_normal((1, 4, 3, 960), np.float32)
    real, imaginary = map(keras.ops.convert_to_numpy, ExportedFeatures(None).spectrum(frames))
    np.testing.assert_allclose(real + 1j * imaginary, np.fft.rfft(frames, 1024), atol=1e-4)


def test_an_export_of_format_1_still_runs():
    ours, theirs = (
        Predictor(STORED / name, threshold=0.05) for name in ("crnn.tflite", "crnn.keras")
    )
    events = ours(AUDIO[:RATE], RATE)
    assert len(events) > 10
    assert_same_events(events, theirs(AUDIO[:RATE], RATE), atol=1e-3)
