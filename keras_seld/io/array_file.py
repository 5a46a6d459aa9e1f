"""`array.toml`, in which a dataset states the microphone array that recorded it."""

from pathlib import Path

import tomli_w

from keras_seld.arrays import ArraySetting, MicArray
from keras_seld.io.files import write_text

ARRAY_FILE = "array.toml"


def find_array(dataset: Path) -> MicArray | None:
    path = dataset / ARRAY_FILE
    return ArraySetting.load(path).array if path.is_file() else None


def write_array(dataset: Path, array: MicArray) -> None:
    """The kind of features is left out, since that is for each model to choose."""
    values = array.model_dump(mode="json", exclude={"features"})
    write_text(dataset / ARRAY_FILE, tomli_w.dumps({"array": values}))
