"""`array.toml`, in which a dataset states the microphone array that recorded it."""

from pathlib import Path

from keras_seld.audio.microphones import ArraySetting, MicArray, Microphone
from keras_seld.utils.constants import CLASSES_FILE
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import write_text

ARRAY_FILE = "array.toml"


def find_array(path: Path) -> MicArray | None:
    """The array of a recording or folder: from the nearest file, up to the dataset's own folder."""
    for folder in (path.absolute(), *path.absolute().parents):
        if (folder / ARRAY_FILE).is_file():
            return ArraySetting.load(folder / ARRAY_FILE).array
        if (folder / CLASSES_FILE).is_file():
            break
    return None


def require_array(path: Path, microphone: Microphone) -> None:
    """Raise if a dataset states another array than a model's, or than that to convert from."""
    stated = find_array(path)
    expected = microphone.array
    if stated and not expected:
        raise SELDError(
            f"{path}: is from a microphone array, but the model takes ambisonics; convert a "
            "tetrahedral one with --channels tetrahedral"
        )
    if stated and expected and not expected.same_device(stated):
        raise SELDError(
            f"{path}: its {ARRAY_FILE} states another array than that of the model, the config "
            "or --channels tetrahedral with its options"
        )


def write_array(dataset: Path, array: MicArray) -> None:
    """The kind of features is left out, since that is for each model to choose."""
    import tomli_w  # which an install for an edge device goes without

    values = array.model_dump(mode="json", exclude={"features"})
    write_text(dataset / ARRAY_FILE, tomli_w.dumps({"array": values}))
