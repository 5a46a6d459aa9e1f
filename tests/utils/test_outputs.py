import os
import shutil

import pytest

from keras_seld import SELDError
from keras_seld.utils import outputs
from keras_seld.utils.errors import as_flags
from keras_seld.utils.outputs import OutputFolder, written_by


def contents(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and ".keras-seld" not in p.parts)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def write_tree(path, files, meanwhile=lambda: None):
    folder = OutputFolder(path, "make")
    with folder.locked(), folder.write_tree() as draft:
        for name, text in files.items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(text)
        meanwhile()


def test_a_file_is_the_packages_until_someone_changes_it(tmp_path):
    OutputFolder(tmp_path / "a", "make").write_text(tmp_path / "a/sub/x.csv", "ours")
    path = shutil.copytree(tmp_path / "a", tmp_path / "b") / "sub/x.csv"
    assert (written_by("make", [path]), written_by("other", [path])) == ({path}, set())
    with pytest.raises(SELDError, match="already there"):
        OutputFolder(tmp_path / "b", "make").require_free([path], overwrite=False)
    path.write_text("mine")
    folder = OutputFolder(tmp_path / "b", "make")
    folder.remove([path])
    with pytest.raises(SELDError, match="never replaced"):
        folder.write_text(path, "ours again")
    assert (path.read_text(), written_by("make", [path])) == ("mine", set())


def test_a_tree_replaces_the_last_one_and_nothing_else(tmp_path):
    write_tree(tmp_path, {"a": "1", "old/b": "1", "both/c": "1"})
    (tmp_path / "both/mine").write_text("mine")
    write_tree(tmp_path, {"a": "2"}, lambda: (tmp_path / ".late").write_text("mine"))
    assert contents(tmp_path) == {"a": "2", "both/mine": "mine", ".late": "mine"}
    assert not (tmp_path / "old").exists()
    with pytest.raises(SELDError, match="never replaced"):
        write_tree(tmp_path, {"a": "3", "z": "3"}, lambda: (tmp_path / "z").write_text("mine"))
    assert contents(tmp_path) == {"a": "2", "both/mine": "mine", ".late": "mine", "z": "mine"}


def test_a_move_that_is_interrupted_is_completed_by_the_next_run(tmp_path, monkeypatch):
    def move_only_the_first(draft, path):
        if path.name != "a":
            raise KeyboardInterrupt
        os.replace(draft, path)  # noqa: PTH105

    write_tree(tmp_path, {"a": "1", "b": "1"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(outputs, "_move", move_only_the_first)
        write_tree(tmp_path, {"a": "2", "b": "2"})
    (tmp_path / ".keras-seld/draft-make-killed").mkdir()
    with OutputFolder(tmp_path, "make").locked():
        assert contents(tmp_path) == {"a": "2", "b": "2"}
    assert not list(tmp_path.glob(".keras-seld/draft-*"))


def test_a_file_that_is_open_for_hours_is_not_taken_for_abandoned(tmp_path):
    folder = OutputFolder(tmp_path, "make")
    with folder.write(tmp_path / "slow") as draft:
        draft.write_text("1")
        os.utime(draft.parent, (0, 0))
        folder.write_text(tmp_path / "quick", "2")
    assert contents(tmp_path) == {"slow": "1", "quick": "2"}


def test_a_record_cannot_name_files_outside_its_folder(tmp_path):
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "out/.keras-seld").mkdir(parents=True)
    (tmp_path / "out/.keras-seld/files.jsonl").write_text('["make", "../mine", "any"]\n["cut')
    write_tree(tmp_path / "out", {"a": "1"})
    assert contents(tmp_path) == {"mine": "mine", "out/a": "1"}


def test_options_in_messages_become_flags():
    message = 'pass `overwrite=True`, `data.channels="fuma"` or `label_format`'
    assert as_flags(message) == "pass --overwrite, --channels fuma or --label-format"
