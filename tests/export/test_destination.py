"""Where an export goes, tried with stand-ins for the drafts, which need no conversion."""

import errno
import shutil
import tempfile
from pathlib import Path

import pytest

from keras_seld import SELDError, build_model, export_model
from keras_seld.export import exporting
from tests.support import ROOT, TINY

STORED = ROOT / "tests/models/stored"
SAVED_MODEL = {
    "saved_model.pb": "graph",
    "fingerprint.pb": "fingerprint",
    "variables/variables.index": "index",
    "variables/variables.data-00000-of-00001": "weights",
    "assets.extra/seld.json": '{"format_version": 2, "thresholds": [0.5]}',
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    names = {path.relative_to(folder).as_posix(): path for path in files}
    return {
        name: path.read_text("latin-1") for name, path in names.items() if ".keras-seld" not in name
    }


@pytest.fixture(scope="module")
def model():
    return build_model("conv_conformer", classes=1, **TINY["conv_conformer"])


@pytest.fixture
def export(model, monkeypatch):
    def convert(_, job):
        if job.draft.suffix:
            shutil.copyfile(STORED / "crnn_fuma.tflite", job.draft)
        else:
            write(job.draft, SAVED_MODEL | {"saved_model.pb": "new graph"})

    monkeypatch.setattr(exporting, "convert_model", convert)
    monkeypatch.setattr(exporting, "with_precision", lambda model, _: model)
    return lambda path, **options: export_model(model, path, window_seconds=0.1, **options)


def test_a_saved_model_with_no_record_is_replaced_and_the_users_files_stay(export, tmp_path):
    own = {"assets/logo.txt": "mine", "variables/notes.txt": "mine", "assets.extra/warmup": "mine"}
    write(tmp_path, SAVED_MODEL | own)
    with pytest.raises(SELDError, match="overwrite=True"):
        export(tmp_path)
    export(tmp_path, overwrite=True)
    assert contents(tmp_path) == SAVED_MODEL | own | {"saved_model.pb": "new graph"}

    write(tmp_path, {"saved_model.pb": "edited"})
    with pytest.raises(SELDError, match="never replaced"):
        export(tmp_path, overwrite=True)
    assert (tmp_path / "saved_model.pb").read_text() == "edited"


@pytest.mark.parametrize(
    ("files", "name", "cause"),
    [
        ({"app/saved_model.pb": "another program's"}, "app", "never replaced"),
        ({"app/variables": "a file"}, "app", "is not a folder"),
        ({"app": "a file"}, "app", "is not a folder"),
        ({"a.tflite": "another program's"}, "a.tflite", "not an earlier export"),
        ({"a.tflite/b": "in a folder"}, "a.tflite", "not an earlier export"),
        ({}, "a.onnx", "must end in"),
    ],
)
def test_nothing_but_an_earlier_export_is_replaced(export, tmp_path, files, name, cause):
    write(tmp_path, files)
    with pytest.raises(SELDError, match=cause):
        export(tmp_path / name, overwrite=True)
    assert contents(tmp_path) == files


def test_an_earlier_tflite_file_is_replaced_only_when_asked(export, tmp_path):
    path = Path(shutil.copy(STORED / "crnn.tflite", tmp_path))
    with pytest.raises(SELDError, match="overwrite=True"):
        export(path)
    export(path, overwrite=True)
    assert path.read_bytes() == (STORED / "crnn_fuma.tflite").read_bytes()


@pytest.mark.parametrize("name", ["a.tflite", "app/saved_model.pb"])
def test_a_file_that_appears_during_the_export_stays(export, tmp_path, monkeypatch, name):
    convert = exporting.convert_model
    monkeypatch.setattr(
        exporting, "convert_model", lambda *job: (convert(*job), write(tmp_path, {name: "mine"}))
    )
    with pytest.raises(SELDError, match="never replaced"):
        export(tmp_path / Path(name).parts[0], overwrite=True)
    assert contents(tmp_path) == {name: "mine"}


@pytest.mark.parametrize("name", ["a.tflite", "app"])
def test_a_full_disk_loses_nothing(export, tmp_path, monkeypatch, name):
    export(tmp_path / name)
    before, copy = contents(tmp_path), shutil.copyfile

    def copy_until_full(source, target):
        if not target.is_relative_to(tmp_path):
            return copy(source, target)
        target.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", copy_until_full)
    with pytest.raises(SELDError, match=f"{name}: cannot be written: No space left"):
        export(tmp_path / name, overwrite=True)
    assert contents(tmp_path) == before


def test_tensorflow_failing_to_write_is_a_plain_error(model, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(SELDError, match="File too large") as caught:
            export_model(model, tmp_path / "app", window_seconds=0.1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert tempfile.gettempdir() in str(caught.value)
    assert not list(tmp_path.iterdir())
