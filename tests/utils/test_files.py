import pytest

from keras_seld import SELDError
from keras_seld.labels.class_files import find_classes
from keras_seld.labels.classes import STARSS_CLASSES
from keras_seld.utils.files import atomic_output, find_files, refuse_to_replace


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(OSError, match="full"), atomic_output(tmp_path / "a.txt") as draft:
        draft.write_text("half")
        raise OSError("the disk is full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_input_is_not_replaced_even_with_overwrite(tmp_path):
    (tmp_path / "a.wav").touch()
    (tmp_path / "link.wav").symlink_to(tmp_path / "a.wav")
    for output in (tmp_path, tmp_path / "link.wav"):
        with pytest.raises(SELDError, match="replace an input"):
            refuse_to_replace([output], overwrite=True, inputs=[tmp_path / "a.wav"])


def test_hidden_files_and_loops_of_links_are_passed_over(tmp_path):
    for name in ("b/B.WAV", "b/._B.wav", ".git/c.wav", "__MACOSX/d.wav", "a.wav", "a.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b/loop").symlink_to(tmp_path)
    assert find_files(tmp_path, {".wav"}) == [tmp_path / "a.wav", tmp_path / "b/B.WAV"]


def test_classes_come_from_a_file_above_or_from_the_starss_layout(tmp_path):
    folder = tmp_path / "STARSS22/metadata_dev/dev-test-tau"
    folder.mkdir(parents=True)
    (tmp_path / "classes.txt").write_text("of\nsome\npredictions")
    assert find_classes(tmp_path / "STARSS22") == find_classes(folder) == STARSS_CLASSES
    (tmp_path / "STARSS22/classes.txt").write_bytes(b"\xef\xbb\xbfdog \r\n\r\ndoor bell\r\n")
    assert find_classes(folder) == ("dog", "door bell")
