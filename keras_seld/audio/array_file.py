"""`array.toml`, in which a dataset states the microphone array that recorded it."""

import os
from pathlib import Path

import numpy as np

from keras_seld.audio.microphones import ArraySetting, MicArray, Microphone, Tetrahedral
from keras_seld.utils.constants import CLASSES_FILE
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import up_through_layout, write_text

ARRAY_FILE = "array.toml"


def find_array(path: Path) -> MicArray | None:
    """The array that a recording's or a folder's own dataset states, if it states one."""
    path = Path(os.path.abspath(path))  # noqa: PTH100, keeps links
    for folder in up_through_layout(path if path.is_dir() else path.parent):
        if (folder / ARRAY_FILE).is_file():
            return ArraySetting.load(folder / ARRAY_FILE).array
        if (folder / CLASSES_FILE).is_file():
            break
    return None


def require_array(path: Path, microphone: Microphone) -> None:
    """Raise if a dataset states another array than a model's, or than that to convert from."""
    stated, expected = find_array(path), microphone.array
    if stated is None or (expected and expected.same_device(stated)):
        return
    if expected and not isinstance(microphone, Tetrahedral):
        raise SELDError(
            f"{path}: its {ARRAY_FILE} states another array than that of the model or the config"
        )
    remedy = "needs a model that was trained for it"
    if not stated.flat and stated.capsules != "omni":
        radius = np.linalg.norm(stated.offsets, axis=1).mean()
        remedy += (
            ', unless it is a tetrahedron: then pass `channels="tetrahedral"` with '
            f'`capsules="{stated.capsules}"`, `radius_metres={radius:.3f}` and its '
            "`directions_degrees`"
        )
    wanted = "this tetrahedral microphone" if expected else "ambisonics"
    raise SELDError(
        f"{path}: by its {ARRAY_FILE} it is from a microphone array, not from {wanted}; that "
        f"array {remedy}"
    )


def write_array(dataset: Path, array: MicArray) -> None:
    """State a dataset's array. The type of features is left out: each model chooses it."""
    import tomli_w  # which an install for an edge device goes without

    values = array.model_dump(mode="json", exclude={"features"})
    write_text(dataset / ARRAY_FILE, tomli_w.dumps({"array": values}))
