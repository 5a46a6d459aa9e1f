import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import keras_seld
from keras_seld.audio.pcm_stream import SAMPLE_TYPES
from keras_seld.cli import arguments, main
from keras_seld.labels.formats import FORMAT_COLUMNS
from keras_seld.synthesis.generated import write_built_in_sounds
from tests.support import (
    RATE,
    ROOT,
    assert_same_events,
    python,
    scene,
    write_dataset,
    write_recording,
)


@pytest.fixture
def run(capsys):
    def call(*words):
        status = main(list(map(str, words)))
        return status, *capsys.readouterr()

    return call


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_choices_are_the_packages_own_and_every_public_name_exists():
    assert set(arguments.LABEL_FORMATS) == set(FORMAT_COLUMNS)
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
    sizes = {path.name: path.stat().st_size > 0 for path in (tmp_path / "out").glob("[!.]*")}
    assert sizes == {"good.csv": True, "silent.csv": False, "classes.txt": True}


def test_results_are_replaced_only_when_asked_and_clashes_come_first(run, tflite, tmp_path):
    write_recording(audio := tmp_path / "in/a.wav")
    command = "predict", tflite, tmp_path / "in", "--out", tmp_path / "out"
    other = *command, "--threshold", 0.9
    assert [run(*command)[0], run(*command)[0]] == [0, 0]  # a finished recording is skipped
    assert [run(*other)[0], run(*other, "--overwrite")[0]] == [1, 0]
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


@pytest.mark.parametrize("out", [".", "audio"])
def test_predictions_in_a_dataset_change_neither_labels_nor_classes(run, tmp_path, out):
    write_recording(tmp_path / "audio/a.wav", tmp_path / "labels/a.csv")
    (tmp_path / "labels/classes.txt").write_text("low\nhigh")
    before = keras_seld.check_dataset(tmp_path)
    assert run("predict", "office", tmp_path / out, "--out", tmp_path / out)[0] == 0
    assert (tmp_path / "audio/a.csv").exists()
    assert keras_seld.check_dataset(tmp_path) == before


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
    assert list(tmp_path.rglob("*.planes"))


def test_wildcards_are_expanded_unless_the_path_exists(tmp_path, capsys):
    root = tmp_path / "takes [2022]"
    for name in ("dev-test-a", "dev-test-b", "dev-train", "x[1]", "x1", ".hidden"):
        (root / name).mkdir(parents=True)
    given = [str(root / name) for name in ("dev-test-*", "x[1]", "*den", "x?")]
    parsed = arguments.parse_arguments(["predict", "office", *given, "--out", given[-1]])
    assert [path.name for path in parsed.audio] == [
        "dev-test-a",
        "dev-test-b",
        "x[1]",
        "*den",
        "x1",
    ]
    assert (parsed.model, parsed.out.name) == ("office", "x?")
    assert arguments.parse_arguments(["evaluate", given[-1], "b"]).references == root / "x1"
    with pytest.raises(SystemExit):
        arguments.parse_arguments(["evaluate", given[0], "b"])
    assert "and 1 more; name only one" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_names_that_are_not_utf_8(run, tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    write_recording(tmp_path / "a.wav")
    status, out, err = run(
        "predict", "office", tmp_path / "a.wav", folder / "gone.wav", "--out", folder
    )
    assert (status, (folder / "a.csv").exists()) == (1, True)
    assert out.endswith("caf\\xe9\n")
    assert "caf\\xe9/gone.wav: No such file" in err


def test_array_foa_leaves_the_order_to_the_file_and_the_model(run, tmp_path):
    ambix = scene(2)[0]
    fuma = ambix[:, [0, 3, 1, 2]] * [0.5**0.5, 1, 1, 1]
    for name, audio in (("ambix.wav", ambix), ("suffix.amb", fuma), ("plain.wav", fuma)):
        soundfile.write(tmp_path / name, audio, RATE, "FLOAT", format="WAV")

    def directions(model, name, *options):
        out = tmp_path / Path(model).stem
        options = "--out", out, "--threshold", 0.02, *options
        assert run("predict", model, tmp_path / name, *options)[0] == 0
        return keras_seld.read_labels((out / name).with_suffix(".csv"))

    fuma_model = ROOT / "tests/models/stored/crnn_fuma.tflite"
    for model, name in (("office", "suffix.amb"), (fuma_model, "plain.wav")):
        expected = directions(model, "ambix.wav", "--channels", "ambix")
        assert len(expected)
        assert_same_events(directions(model, name, "--array", "foa"), expected, atol=0.01)


def test_an_unknown_architecture_is_named_with_the_choices(run, dataset, tmp_path):
    status, _, err = run("train", dataset, "--out", tmp_path, "--model", "crn")
    assert status == 1
    assert "'crn'; choose from conv_conformer, crnn" in err


def test_the_hint_for_a_stream_shows_raw_audio(run, monkeypatch):
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    assert re.search(
        r"arecord -t raw .* --sample-rate 48000 --sample-type int16", run("stream", "office")[2]
    )
