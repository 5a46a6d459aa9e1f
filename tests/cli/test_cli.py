import json
import shutil
import typing

import numpy as np
import pytest
import soundfile

import keras_seld
from keras_seld.audio.pcm_stream import SAMPLE_TYPES
from keras_seld.cli import arguments, main
from keras_seld.config import MODEL_DEFAULTS
from keras_seld.labels.formats import FORMS
from keras_seld.synthesis.generated import write_built_in_sounds
from keras_seld.utils.geometry import ChannelOrder
from tests.support import RATE, python, write_dataset, write_recording


@pytest.fixture
def run(capsys):
    def call(*words):
        status = main(list(map(str, words)))
        return status, *capsys.readouterr()

    return call


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_choices_are_the_packages_own_and_every_public_name_exists():
    assert set(arguments.MODELS) == set(MODEL_DEFAULTS)
    assert set(arguments.LABEL_FORMATS) == set(FORMS)
    assert set(arguments.CHANNELS) == {*typing.get_args(ChannelOrder), "tetrahedral"}
    assert set(arguments.SAMPLE_TYPES) == set(SAMPLE_TYPES)
    assert all(getattr(keras_seld, name) for name in keras_seld.__all__)


def test_light_commands_need_no_framework(dataset, tmp_path):
    write_built_in_sounds(tmp_path / "sounds", clips_per_class=3)
    for words in (
        ["--help"],
        ["check", dataset],
        ["evaluate", dataset, dataset, "--intervals"],
        ["synthesize", tmp_path / "sounds", "--out", tmp_path / "data", "--duration-minutes", 0.2],
        ["predict", "office", dataset, "--out", tmp_path / "out", "--plot"],
    ):
        result = python("-m", "keras_seld", *words, without=["keras", "tensorflow"])
        assert result.returncode == 0, result.stderr


def test_predict_then_evaluate(run, tflite, dataset, tmp_path):
    extras = "--plot", "--events", "--audacity"
    assert run("predict", tflite, dataset / "foa_dev", "--out", tmp_path, *extras)[0] == 0
    endings = {path.name.split(".", 1)[1] for path in (tmp_path / "dev-test").iterdir()}
    assert endings == {"csv", "png", "events.csv", "audacity.txt"}
    status, out, err = run("evaluate", dataset, tmp_path, "--folds", 4, "--json")
    assert (status, err) == (0, "")
    assert json.loads(out)["seld_score"] < 0.15
    assert "false alarms/h" in run("evaluate", dataset, tmp_path)[1]


def test_one_bad_file_does_not_cost_the_others_their_results(run, tflite, tmp_path):
    write_recording(tmp_path / "in/good.wav", tmp_path / "unused.csv")
    soundfile.write(tmp_path / "in/silent.WAV", np.zeros((RATE, 4)), RATE)
    soundfile.write(tmp_path / "in/bad.wav", np.zeros((RATE, 2)), RATE)
    status, _, err = run(
        "predict", tflite, tmp_path / "in", tmp_path / "gone.wav", "--out", tmp_path / "out"
    )
    assert status == 1
    assert "bad.wav: has 2 channels" in err
    assert "gone.wav: No such file" in err
    sizes = {path.name: path.stat().st_size > 0 for path in (tmp_path / "out").iterdir()}
    assert sizes == {"good.csv": True, "silent.csv": False, "classes.txt": True}


def test_results_are_replaced_only_when_asked_and_clashes_come_first(run, tflite, tmp_path):
    write_recording(audio := tmp_path / "in/a.wav")
    command = "predict", tflite, tmp_path / "in", "--out", tmp_path / "out"
    assert [run(*command)[0], run(*command)[0], run(*command, "--overwrite")[0]] == [0, 1, 0]
    shutil.copy(audio, tmp_path / "in/a.flac")
    assert "would all be written to" in run(*command, "--overwrite")[2]


@pytest.mark.parametrize(
    ("audio", "out"),
    [
        ("plain", "plain"),
        ("plain/a.wav", "plain"),
        ("copy.d/a.wav", "plain"),
        ("dcase/foa_dev", "dcase/metadata_dev"),
        ("dcase/foa_dev/dev-test", "dcase/metadata_dev/dev-test"),
        ("copy.d", "dcase"),
        ("apart", "apart"),
        ("apart/audio", "apart/labels"),
    ],
)
def test_a_datasets_labels_and_classes_are_never_replaced(run, tflite, tmp_path, audio, out):
    write_recording(tmp_path / "plain/a.wav")
    write_recording(tmp_path / "copy.d/a.wav")
    write_recording(tmp_path / "apart/audio/a.wav", tmp_path / "apart/labels/a.csv")
    (write_dataset(tmp_path / "dcase") / "classes.txt").write_text("other\nnames")
    before = contents(tmp_path)
    status, _, err = run(
        "predict", tflite, tmp_path / audio, "--out", tmp_path / out, "--overwrite"
    )
    assert (status, contents(tmp_path)) == (1, before)
    assert "never replaced" in err


def test_a_mistake_ends_in_one_line_without_chatter(dataset, tmp_path):
    (tmp_path / "model.keras").write_text("?")
    result = python(
        "-m", "keras_seld", "export", tmp_path / "model.keras", "--out", tmp_path / "a.tflite"
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == f"error: {tmp_path / 'model.keras'}: is cut off, or not a Keras model\n"


def test_a_light_install_names_what_it_lacks(dataset, tmp_path):
    words = "predict", "office", dataset, "--out", tmp_path, "--plot"
    result = python("-m", "keras_seld", *words, without=["matplotlib"])
    assert result.stderr == "error: this needs matplotlib, which is not installed\n"


def test_check_fails_on_errors(run, dataset, tmp_path):
    assert run("check", dataset)[0] == 0
    status, out, _ = run("check", dataset, "--channels", "fuma", "--cache-dir", tmp_path)
    assert status == 1
    assert "AmbiX order" in out
    assert list(tmp_path.rglob("*.int16"))


def test_the_demo(run, tmp_path):
    status, out, _ = run("demo", tmp_path, "--minutes", 0.05)
    assert status == 0
    assert "SELD score" in out
    assert list((tmp_path / "predictions").glob("*.png"))
    assert "--overwrite" in run("demo", tmp_path)[2]
