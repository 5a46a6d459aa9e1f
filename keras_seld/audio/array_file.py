"""The TOML files in which a dataset, or one recording, states the array that recorded it."""

import os
from pathlib import Path

from keras_seld.audio.channels import ArraySetting
from keras_seld.audio.mic_setup import MicSetup
from keras_seld.audio.microphones import MicArray, Microphone
from keras_seld.utils.constants import CLASSES_FILE
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import FOA_FOLDER, up_through_layout, write_text

ARRAY_FILE = "array.toml"


def own_array_file(recording: Path) -> Path:
    """Where one recording states its own array, as in `take.array.toml` for `take.wav`."""
    return recording.with_suffix(f".{ARRAY_FILE}")


def own_array(recording: Path) -> MicArray | None:
    """The array that a recording states for itself, if it does."""
    path = own_array_file(recording)
    return ArraySetting.load(path).array if path.is_file() else None


def is_device(microphone: Microphone, array: MicArray) -> bool:
    """Whether a microphone has the capsules of an array."""
    return bool(microphone.array and microphone.array.same_device(array))


def beside_own_array(declared: MicSetup, own: MicArray) -> MicSetup:
    """What still counts of the options, for a recording that states its own array.

    A named microphone gives way to the file. Its wiring holds if it is the same device, and the
    file says nothing of that.
    """
    if not isinstance(declared, Microphone):
        return declared
    return (
        declared.setup if is_device(declared, own) and not own.pick_channels else declared.placement
    )


def find_array(path: Path) -> MicArray | None:
    """The array that a recording or its dataset states, or that a folder's dataset does.

    In a dataset that has ambisonics too, the array is not that of the ambisonic tree.
    """
    path = Path(os.path.abspath(path))  # noqa: PTH100, keeps links
    if not path.is_dir() and (own := own_array(path)):
        return own
    for folder in up_through_layout(path if path.is_dir() else path.parent):
        if (folder / ARRAY_FILE).is_file():
            return ArraySetting.load(folder / ARRAY_FILE).array
        if (folder / CLASSES_FILE).is_file() or FOA_FOLDER.fullmatch(folder.name):
            break
    return None


def require_array(path: Path, microphone: Microphone) -> None:
    """Raise if a dataset states an array, and the microphone is another."""
    stated = find_array(path)
    if stated and not is_device(microphone, stated):
        wanted = "that of the model or the settings" if microphone.array else "ambisonics"
        raise SELDError(
            f"{path}: its {ARRAY_FILE} states another array than {wanted}; give that file as "
            "`channels`, or correct it"
        )


def write_array(path: Path, array: MicArray) -> None:
    """State an array. The type of features is left out: each model chooses it."""
    import tomli_w  # which an install for an edge device goes without

    values = {key: value for key, value in array.to_dict().items() if key != "features"}
    write_text(path, tomli_w.dumps({"array": values}))
