"""Arrays of four microphones, their symmetries, and what the channels of a recording can hold."""

import itertools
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
_TOLERANCE = 0.02  # of the array's radius

_Point = tuple[float, float, float]
_Angles = tuple[float, Annotated[float, Field(ge=-90, le=90)]]


def _on_sphere(directions_degrees: Any, radius_metres: float) -> Any:
    points = radius_metres * to_cartesian(*np.transpose(directions_degrees))
    return tuple(map(tuple, points.round(6).tolist()))


class MicArray(Settings):
    """Four microphones whose signals a model takes as they are. By default, DCASE's MIC format.

    Attributes:
        positions_metres: x (front), y (left) and z (up) of each channel's capsule.
        capsules: "omni" in free air, which is the default once positions are given; "cardioid",
            facing outwards; or omnidirectional on a "rigid_sphere".
        sample_rate: Of the device, in Hz. Features leave out what it cannot record.
        features: What stands for directions beside the four spectrograms.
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
    def offsets(self) -> np.ndarray:
        """(4, 3): the positions, from their centre."""
        return np.array(self.positions_metres) - np.mean(self.positions_metres, axis=0)

    @property
    def flat(self) -> bool:
        """Whether all capsules are at one height, so that only the azimuth can be told."""
        return bool(np.ptp(self.offsets[:, 2]) <= _TOLERANCE * np.abs(self.offsets).max())

    def rate_too_low(self, sample_rate: int) -> str | None:
        """Why a recording at this rate lacks what the features are made of, or None."""
        if sample_rate >= min(self.sample_rate, 24_000):
            return None
        return f"is at {sample_rate} Hz, but the array is set up for {self.sample_rate} Hz"

    def same_device(self, other: "MicArray") -> bool:
        """Whether the capsules are the same, to a millimetre."""
        near = np.allclose(self.offsets, other.offsets, atol=1e-3)
        return near and self.capsules == other.capsules


class Tetrahedral(Settings):
    """The microphone of an A-format recording, which is converted to ambisonics.

    Attributes:
        directions_degrees: The azimuth and elevation of each channel's capsule.
        radius_metres: From the centre to a capsule.
        capsules: Omnidirectional on a "rigid_sphere", or "cardioid" in free air.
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
        """(capsules, 4): the AmbiX gains of each capsule's direction."""
        return plane_wave_gains(to_cartesian(*np.transpose(self.directions_degrees)))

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
    return value if value is None else as_channels(value)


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


def as_channels(channels: Channels) -> Channels:
    """Checked, and with "tetrahedral" spelt out as DCASE's microphone."""
    if not isinstance(channels, Tetrahedral) and channels not in (*TO_AMBIX, "mic", "tetrahedral"):
        raise SELDError(
            f"channels must be one of {', '.join(TO_AMBIX)}, tetrahedral or mic, not {channels!r}"
        )
    return Tetrahedral() if channels == "tetrahedral" else channels


def holds_capsules(channels: Channels | None) -> bool:
    """Whether each channel is one capsule's signal, as in the `mic_dev` tree of a dataset."""
    return channels is not None and channels not in TO_AMBIX


class Swap(NamedTuple):
    """`waveform @ channels.T` is the scene with each direction turned by `rotation`."""

    rotation: np.ndarray
    channels: np.ndarray


@cache
def channel_swaps(array: MicArray | None) -> list[Swap]:
    """The turns and mirrorings that keep the vertical, and only reorder or negate channels.

    Ambisonics has 16, and DCASE's tetrahedron and a flat square have 8. The identity comes first.
    """
    if array is None:
        return [Swap(rotation, channel_matrix(rotation)) for rotation in SYMMETRIES]
    offsets, swaps = array.offsets, []
    for order in map(list, itertools.permutations(range(4))):
        left, _, right = np.linalg.svd(offsets[:, :2].T @ offsets[order, :2])
        for up in (1,) if array.flat else (1, -1):
            rotation = np.diag([0, 0, up]).astype(np.float32)
            rotation[:2, :2] = left @ right
            misfit = np.abs(offsets[order] @ rotation.T - offsets).max()
            if misfit <= _TOLERANCE * np.abs(offsets).max():
                swaps.append(Swap(rotation, np.eye(4, dtype=np.float32)[order]))
    return swaps
