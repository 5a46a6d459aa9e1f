"""The values of the options `channels` and `array`, and the microphones that they stand for."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, ConfigDict, PlainSerializer, PlainValidator

from keras_seld.audio.devices import DEVICES
from keras_seld.audio.mic_setup import MicSetup
from keras_seld.audio.microphones import AMBIX, Ambisonics, MicArray, Microphone, Tetrahedral
from keras_seld.utils.errors import SELDError
from keras_seld.utils.geometry import TO_AMBIX
from keras_seld.utils.settings import Settings

Channels: TypeAlias = str | os.PathLike[str] | MicSetup | Mapping[str, Any]
"""What a recording holds: a name, a TOML file, a `Microphone`, a `MicSetup`, or their keys."""

ArrayLike: TypeAlias = MicArray | Mapping[str, Any] | str | None
"""An `Array`, its name, or the keys of a `MicArray`."""

_BY_NAME: dict[str, Microphone] = {
    **{order: Ambisonics.parse({"order": order}) for order in TO_AMBIX},
    "tetrahedral": Tetrahedral(),
    **{name: device.microphone for name, device in DEVICES.items()},
}


def _array_by_name(value: Any) -> Any:
    if isinstance(value, str) and value not in ("foa", "mic"):
        raise ValueError(f'must be "foa", "mic" or a table, not {value!r}')
    return {"foa": None, "mic": {}}[value] if isinstance(value, str) else value


Array: TypeAlias = Annotated[MicArray | None, BeforeValidator(_array_by_name)]
"""What a model listens with: None ("foa") for ambisonics, or an array ("mic" for DCASE's)."""


class ArraySetting(Settings):
    """A file with an `[array]` table, such as a config or a dataset's `array.toml`."""

    model_config = Settings.model_config | ConfigDict(extra="ignore")

    array: Array


def as_array(array: ArrayLike) -> MicArray | None:
    """The array that a value of `array` names."""
    return ArraySetting.parse({"array": array}).array


def as_setup(channels: Channels, array: MicArray | None = None) -> MicSetup:
    """What a value of `channels` declares: a `Microphone`, or only how one is set up.

    "mic" is `array`, or else DCASE's.
    """
    if isinstance(channels, MicSetup):
        return channels
    if isinstance(channels, Mapping):
        return _from_keys(channels, array)
    if not isinstance(channels, str | os.PathLike):
        raise SELDError(f"`channels` must be a name, a file or a Microphone, not {channels!r}")
    name = os.fspath(channels).strip().lower().replace("_", "-")
    if name == "mic":
        return array or MicArray()
    if name in _BY_NAME:
        return _BY_NAME[name]
    if not name.endswith(".toml"):
        raise SELDError(
            f"`channels` must be one of {', '.join(_BY_NAME)} or mic, or a .toml file with an "
            f"[array] table, not {channels!r}"
        )
    stated = ArraySetting.load(Path(channels)).array
    return stated.steered if stated else AMBIX


def as_microphone(channels: Channels, array: MicArray | None = None) -> Microphone:
    """The microphone that a value of `channels` names. A bare setup is of `array`, or AmbiX."""
    setup = as_setup(channels, array)
    return setup if isinstance(setup, Microphone) else (array or AMBIX).with_setup(setup)


def microphone(
    channels: Channels,
    *,
    mount: str | None = None,
    rotate_degrees: float | None = None,
    pick_channels: Sequence[int] | None = None,
    stream_channels: int | None = None,
) -> Microphone:
    """Look a microphone up, and say how it is mounted and wired.

    Args:
        channels: `"ambix"`, `"fuma"`, `"n3d"`, `"tetrahedral"`, `"stereo"`, a name that
            `keras-seld devices` lists, a TOML file with an `[array]` table, or a `Microphone`.
        mount: `"upright"`, `"upside-down"` or `"end-fire"`. `MicSetup` explains these four.
        rotate_degrees: The azimuth in the room to which the microphone's front points.
        pick_channels: The microphone's channels in a recording, counted from 1.
        stream_channels: How many channels the device delivers.

    Returns:
        A `Microphone`, which every `channels` argument takes.

    Raises:
        SELDError: If the name is unknown, the file is not valid, or the values do not fit.

    Example:
        >>> board = keras_seld.microphone("respeaker-usb", rotate_degrees=45)
        >>> board.channel_count, board.pick_channels, board.flat
        (4, (2, 3, 4, 5), True)
    """
    values = {
        "mount": mount,
        "rotate_degrees": rotate_degrees,
        "pick_channels": pick_channels,
        "stream_channels": stream_channels,
    }
    given = {key: value for key, value in values.items() if value is not None}
    return as_microphone(channels).with_setup(MicSetup.parse(given, origin="microphone"))


def _from_keys(keys: Mapping[str, Any], array: MicArray | None) -> MicSetup:
    """A table of a config or a model file. Which keys it has says which type it describes."""
    if "name" in keys:
        others = {key: value for key, value in keys.items() if key != "name"}
        return as_setup(keys["name"], array).updated(**others)
    own_keys = keys.keys() - MicSetup.model_fields.keys()
    if not own_keys and keys:
        return MicSetup.parse(keys, origin="channels")
    if "order" in own_keys:
        return Ambisonics.parse(keys, origin="channels")
    if own_keys & {"positions_metres", "features", "sample_rate"}:
        return MicArray.parse(keys, origin="array")
    return Tetrahedral.parse(keys, origin="tetrahedral")


def _validated(value: Any) -> Any:
    setup = as_setup(value)
    if isinstance(setup, Microphone):
        return setup.setting if isinstance(value, str) or setup.array is None else setup
    return setup


ChannelsSetting: TypeAlias = Annotated[
    Any,
    PlainValidator(_validated),
    PlainSerializer(lambda value: value if isinstance(value, str) else value.to_dict()),
]
"""A value of `channels` in a group of settings: the name of an order, "mic", or an object."""


def from_format_1(channels: Any) -> Any:
    """A stored value of `channels`. In format 1, A-format always went through the matrix."""
    if isinstance(channels, Mapping) or channels == "tetrahedral":
        setup = as_setup(channels)
        if isinstance(setup, Tetrahedral) and "conversion" not in setup.model_fields_set:
            return setup.updated(conversion="matrix")
    return channels
