"""What a recording holds: ambisonics, A-format, or the signals of an array."""

import itertools
from abc import abstractmethod
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from keras_seld.utils.errors import SELDError
from keras_seld.utils.geometry import (
    SYMMETRIES,
    TO_AMBIX,
    ChannelOrder,
    channel_matrix,
    plane_wave_gains,
    to_cartesian,
)
from keras_seld.utils.settings import Settings

_DCASE_DIRECTIONS_DEGREES = ((45, 35), (-45, -35), (135, -35), (-135, 35))
_DCASE_RADIUS_METRES = 0.042
_WIDEST_METRES = 0.44  # sound crosses this within the 31 lags of GCC-PHAT
_NARROWEST_METRES = 0.005
_ENOUGH_BANDWIDTH = 0.6  # of that of the features
_TOLERANCE = 0.02  # of the array's radius

_Point = tuple[float, float, float]
_Angles = tuple[float, Annotated[float, Field(ge=-90, le=90)]]


def _on_sphere(directions_degrees: Any, radius_metres: float) -> Any:
    points = radius_metres * to_cartesian(*np.transpose(directions_degrees))
    return tuple(map(tuple, points.round(6).tolist()))


class ChannelSwap(NamedTuple):
    """`waveform @ matrix.T` is the scene with each direction rotated by `rotation`."""

    rotation: np.ndarray
    matrix: np.ndarray


class Microphone(Settings):
    """The format of some audio. It is one of `Ambisonics`, `Tetrahedral` and `MicArray`.

    Every question about a format is put to this type: how many channels it has, which directions
    it can tell, which channel swaps it allows, and which other formats convert to it.

    Example:
        >>> microphone = keras_seld.model_info("office").microphone
        >>> microphone.channel_names, len(microphone.channel_swaps)
        (('W', 'Y', 'Z', 'X'), 16)
    """

    @property
    @abstractmethod
    def setting(self) -> "Channels":
        """How the option `channels` names this format, and how files store it."""

    @property
    @abstractmethod
    def array(self) -> "MicArray | None":
        """The capsules whose signals the channels are, or None for ambisonics."""

    @property
    def network_input(self) -> "Microphone":
        """The format that features are computed from: AmbiX, or an array's own signals."""
        return AMBIX

    @property
    def channel_names(self) -> tuple[str, ...]:
        """A name for each channel, once it is in AmbiX order. Capsules count from 1."""
        if self.array is None:
            return tuple("WYZX")
        return tuple(str(number + 1) for number in range(len(self.array.positions_metres)))

    @property
    def channel_count(self) -> int:
        """The number of channels."""
        return len(self.channel_names)

    @property
    def flat(self) -> bool:
        """Whether all capsules are at one height, so that only the azimuth can be told."""
        return False

    @property
    def channel_swaps(self) -> list[ChannelSwap]:
        """The rotations and mirrorings that keep the vertical and only reorder or negate channels.

        AmbiX has 16, and DCASE's tetrahedron and a flat square have 8. The identity comes first.
        """
        return _channel_swaps(self.array)

    @property
    def told_axes(self) -> np.ndarray:
        """For x, y and z: 1 if the microphone can tell that part of a direction, and else 0."""
        return np.array([1, 1, not self.flat], np.float32)

    def rate_too_low(self, sample_rate: int, feature_rate: int) -> str | None:
        """Why a recording at this rate lacks what features at `feature_rate` need, or None."""
        if sample_rate >= _ENOUGH_BANDWIDTH * feature_rate:
            return None
        return (
            f"is at {sample_rate} Hz, so it lacks the sound from {sample_rate / 2000:g} to "
            f"{feature_rate / 2000:g} kHz that the model listens to"
        )

    def require_convertible(self, source: "Microphone") -> None:
        """Check that a model which takes this format can be given audio from `source`.

        Raises:
            SELDError: If it cannot. The message says what to do instead.
        """
        if self.array is None:
            if isinstance(source, MicArray):
                raise SELDError(
                    "the model takes ambisonics, not the signals of a microphone array. A flat "
                    "board or any other array needs a model that was trained for it; only for "
                    'capsules at the corners of a tetrahedron, pass `channels="tetrahedral"`'
                )
        elif source.array is None:
            raise SELDError(
                "the model takes the signals of the microphone array that it was made for, "
                "not ambisonics"
            )
        elif not self.array.same_device(source.array):
            raise SELDError("the model was made for another microphone array")


class Ambisonics(Microphone):
    """First-order ambisonics (FOA, or B-format) in one of the usual channel orders.

    Args:
        order: `"ambix"` (W, Y, Z, X with SN3D scaling), `"fuma"` or `"n3d"`. Defaults to
            `"ambix"`. Wherever `channels=` is an option, the name alone will do.

    Example:
        >>> keras_seld.Ambisonics(order="fuma").channel_count
        4
    """

    order: ChannelOrder = "ambix"

    @property
    def setting(self) -> ChannelOrder:
        return self.order

    @property
    def array(self) -> None:
        return None


AMBIX = Ambisonics()


class MicArray(Microphone):
    """Four microphones whose signals a model takes as they are. By default, DCASE's MIC format.

    Args:
        positions_metres: The x (front), y (left) and z (up) of each channel's capsule. Defaults
            to DCASE's tetrahedron.
        capsules: `"omni"` in free air, which is the default once positions are given;
            `"cardioid"`, facing outwards; or omnidirectional on a `"rigid_sphere"`.
        sample_rate: The device's rate in Hz. Features leave out what it cannot record. Defaults
            to 24000.
        features: What stands for directions beside the spectrograms: `"gcc_phat"`, which is the
            default, or `"salsa_lite"`.

    Raises:
        ValueError: If the capsules cannot tell directions, or lie too far apart.

    Example:
        >>> corners = [(0.03, 0.03, 0), (-0.03, 0.03, 0), (-0.03, -0.03, 0), (0.03, -0.03, 0)]
        >>> keras_seld.MicArray(positions_metres=corners, sample_rate=16000).flat
        True
    """

    positions_metres: tuple[_Point, _Point, _Point, _Point] = _on_sphere(
        _DCASE_DIRECTIONS_DEGREES, _DCASE_RADIUS_METRES
    )
    capsules: Literal["omni", "cardioid", "rigid_sphere"] = "rigid_sphere"
    sample_rate: Annotated[int, Field(ge=8000, le=192_000, multiple_of=50)] = 24_000
    features: Literal["gcc_phat", "salsa_lite"] = "gcc_phat"

    @model_validator(mode="before")
    @classmethod
    def _omni_unless_dcase(cls, values: Any) -> Any:
        own = isinstance(values, Mapping) and "positions_metres" in values
        return {"capsules": "omni", **values} if own else values

    @model_validator(mode="after")
    def _can_tell_directions(self) -> Self:
        gaps = [np.linalg.norm(a - b) for a, b in itertools.combinations(self.offsets, 2)]
        if min(gaps) < _NARROWEST_METRES or max(gaps) > _WIDEST_METRES:
            raise ValueError(
                f"the capsules lie {min(gaps):.3g} to {max(gaps):.3g} m apart, which must be "
                f"within {_NARROWEST_METRES} and {_WIDEST_METRES}; are the positions in metres?"
            )
        extents = np.linalg.svd(self.offsets, compute_uv=False)
        if extents[1 if self.flat else 2] < _TOLERANCE * extents[0]:
            raise ValueError(
                "capsules on a line, or in a plane that is not horizontal, cannot tell a "
                "direction from its mirror image"
            )
        radii = np.linalg.norm(self.offsets, axis=1)
        if self.capsules != "omni" and radii.min() < radii.max() / 2:
            raise ValueError(f"{self.capsules} capsules must lie around their common centre")
        return self

    @property
    def setting(self) -> Literal["mic"]:
        return "mic"

    @property
    def array(self) -> "MicArray":
        return self

    @property
    def network_input(self) -> "MicArray":
        return self

    @property
    def offsets(self) -> np.ndarray:
        """The positions (capsules, 3), in metres from their centre."""
        return np.array(self.positions_metres) - np.mean(self.positions_metres, axis=0)

    @property
    def flat(self) -> bool:
        return bool(np.ptp(self.offsets[:, 2]) <= _TOLERANCE * np.abs(self.offsets).max())

    def rate_too_low(self, sample_rate: int, feature_rate: int) -> str | None:
        if sample_rate >= min(self.sample_rate, feature_rate):
            return None
        return f"is at {sample_rate} Hz, but the array is set up for {self.sample_rate} Hz"

    def same_device(self, other: "MicArray") -> bool:
        """Whether the capsules are the same, to a millimetre."""
        near = np.allclose(self.offsets, other.offsets, atol=1e-3)
        return near and self.capsules == other.capsules


class Tetrahedral(Microphone):
    """The microphone of an A-format recording, which is converted to ambisonics.

    Args:
        directions_degrees: The azimuth and elevation of each channel's capsule. Defaults to front
            left up, front right down, back left down and back right up.
        radius_metres: The distance from the centre to a capsule. Defaults to DCASE's 0.042.
        capsules: Omnidirectional on a `"rigid_sphere"`, which is the default, or `"cardioid"` in
            free air, as most A-format microphones are.

    Raises:
        ValueError: If the directions are not near the corners of a tetrahedron.

    Example:
        >>> microphone = keras_seld.Tetrahedral(capsules="cardioid", radius_metres=0.015)
        >>> microphone.network_input
        Ambisonics(order='ambix')
    """

    directions_degrees: tuple[_Angles, _Angles, _Angles, _Angles] = _DCASE_DIRECTIONS_DEGREES
    radius_metres: Annotated[float, Field(ge=0.005, le=0.1)] = _DCASE_RADIUS_METRES
    capsules: Literal["rigid_sphere", "cardioid"] = "rigid_sphere"

    @model_validator(mode="after")
    def _surround_the_centre(self) -> Self:
        if np.linalg.cond(self.gains) > 4:
            raise ValueError("directions_degrees must be near the corners of a tetrahedron")
        return self

    @property
    def gains(self) -> np.ndarray:
        """(capsules, AmbiX channels): the AmbiX gains of each capsule's direction."""
        return plane_wave_gains(to_cartesian(*np.transpose(self.directions_degrees)))

    @property
    def setting(self) -> "Tetrahedral":
        return self

    @property
    def array(self) -> MicArray:
        positions = _on_sphere(self.directions_degrees, self.radius_metres)
        return MicArray(positions_metres=positions, capsules=self.capsules)


def _array_by_name(value: Any) -> Any:
    if isinstance(value, str) and value not in ("foa", "mic"):
        raise ValueError(f'must be "foa", "mic" or a table, not {value!r}')
    return {"foa": None, "mic": {}}[value] if isinstance(value, str) else value


def _tetrahedral_by_name(value: Any) -> Any:
    if isinstance(value, Mapping):
        return Tetrahedral.parse(value, origin="tetrahedral")
    return value if value is None else as_microphone(value).setting


Array: TypeAlias = Annotated[MicArray | None, BeforeValidator(_array_by_name)]
"""What a model listens with: None ("foa") for ambisonics, or an array ("mic" for DCASE's)."""

ArrayLike: TypeAlias = MicArray | Mapping[str, Any] | str | None
"""An `Array`, its name, or the keys of a `MicArray`."""

Channels: TypeAlias = ChannelOrder | Literal["mic", "tetrahedral"] | Tetrahedral
"""What a recording holds: ambisonics in some order, an array's own signals, or A-format."""

ChannelsSetting: TypeAlias = Annotated[Channels, BeforeValidator(_tetrahedral_by_name)]


class ArraySetting(Settings):
    array: Array


def as_array(array: ArrayLike) -> MicArray | None:
    return ArraySetting.parse({"array": array}).array


def as_microphone(channels: Channels | Microphone, array: MicArray | None = None) -> Microphone:
    """The microphone that a value of `channels` names. "mic" is `array`, or else DCASE's."""
    if isinstance(channels, Microphone):
        return channels
    if channels == "mic":
        return array or MicArray()
    if channels == "tetrahedral":
        return Tetrahedral()
    if not isinstance(channels, str) or channels not in TO_AMBIX:
        raise SELDError(
            f"channels must be one of {', '.join(TO_AMBIX)}, tetrahedral or mic, not {channels!r}"
        )
    return Ambisonics(order=channels)


@cache
def _channel_swaps(array: MicArray | None) -> list[ChannelSwap]:
    if array is None:
        return [ChannelSwap(rotation, channel_matrix(rotation)) for rotation in SYMMETRIES]
    offsets, swaps = array.offsets, []
    for order in map(list, itertools.permutations(range(len(offsets)))):
        left, _, right = np.linalg.svd(offsets[:, :2].T @ offsets[order, :2])
        for up in (1,) if array.flat else (1, -1):
            rotation = np.diag([0, 0, up]).astype(np.float32)
            rotation[:2, :2] = left @ right
            misfit = np.abs(offsets[order] @ rotation.T - offsets).max()
            if misfit <= _TOLERANCE * np.abs(offsets).max():
                swaps.append(ChannelSwap(rotation, np.eye(len(offsets), dtype=np.float32)[order]))
    return swaps
