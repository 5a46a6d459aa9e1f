import pytest

from keras_seld import SELDError
from keras_seld.labels.class_files import find_classes
from keras_seld.labels.classes import STARSS_CLASSES
from keras_seld.utils.outputs import OutputFolder

OWN = ("dog", "door")


def plant(root, *names, text="dog\ndoor\n"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text if name.endswith(".txt") else "")


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        ("classes.txt", "a.csv"),
        ("classes.txt", "train/a.csv"),
        ("classes.txt", "labels/kitchen/a.csv"),
        ("classes.txt", "metadata_dev/dev-test/a.csv"),
        ("classes.txt", "metadata_dev/any/name/a.csv"),
        ("labels/classes.txt", "labels/a.csv"),
        ("metadata/classes.txt", "metadata/a.csv"),
        ("metadata_dev/classes.txt", "metadata_dev/dev-test-tau/a.csv"),
        ("tables/Classes.txt", "tables/a.csv"),
    ],
)
def test_a_dataset_and_its_labels_have_its_own_list_and_none_from_above(tmp_path, classes, labels):
    root = tmp_path / "data"
    plant(tmp_path, "classes.txt", text="of\nsomething\nelse")
    plant(root, classes, labels, "audio/a.wav")
    places = root, root / labels, (root / labels).parent
    assert [find_classes(place) for place in places] == [OWN] * 3
    (root / classes).unlink()
    expected = STARSS_CLASSES if "tau" in labels else None
    assert [find_classes(place) for place in places] == [expected] * 3


def test_a_whole_dataset_may_have_the_name_of_a_split(tmp_path):
    plant(tmp_path, "classes.txt", "test/metadata_dev/a.csv")
    assert find_classes(tmp_path / "test") is None


def test_two_lists_in_one_dataset_must_agree(tmp_path):
    plant(tmp_path, "classes.txt", "labels/classes.txt")
    assert find_classes(tmp_path) == OWN
    plant(tmp_path, "labels/classes.txt", text="door\ndog")
    with pytest.raises(SELDError, match="list different classes"):
        find_classes(tmp_path)


def test_the_list_that_predict_wrote_is_only_that_of_its_predictions(tmp_path):
    plant(tmp_path, "mine.csv", "labels/mine.csv")
    output = OutputFolder(tmp_path, "predict")
    output.write_text(tmp_path / "classes.txt", "dog\ndoor\n")
    output.write_text(tmp_path / "any/depth/a.csv", "")
    assert find_classes(tmp_path / "any/depth/a.csv") == OWN
    for name in (".", "mine.csv", "labels", "labels/mine.csv"):
        assert find_classes(tmp_path / name) is None


def test_a_submission_does_not_take_the_list_of_the_dataset_around_it(tmp_path):
    plant(tmp_path, "classes.txt")
    output = OutputFolder(tmp_path / "eval", "predict", record_beside=True)
    output.write_text(output.path / "a.csv", "")
    assert find_classes(output.path / "a.csv") is None
