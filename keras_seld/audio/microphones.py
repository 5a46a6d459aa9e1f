"""What a recording holds: ambisonics, A-format, or the signals of an array."""

import itertools
from abc import abstractmethod
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from keras_seld.audio.mic_setup import MicSetup
from keras_seld.utils.ambiguity import Ambiguity
from keras_seld.utils.constants import MAX_CAPSULES
from keras_seld.utils.errors import SELDError
from keras_seld.utils.geometry import (
    SYMMETRIES,
    TO_AMBIX,
    ChannelOrder,
    channel_matrix,
    normalize,
    plane_wave_gains,
    rotation_about_vertical,
    to_cartesian,
    to_polar,
)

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


class Microphone(MicSetup):
    """The format of some audio. It is one of `Ambisonics`, `Tetrahedral` and `MicArray`.

    Every question about a format is put to this type: how many channels it has, which directions
    it can tell, which channel swaps it allows, and which other formats convert to it.

    Example:
        >>> microphone = keras_seld.model_info("office").microphone
        >>> microphone.channel_names, len(microphone.channel_swaps)
        (('W', 'Y', 'Z', 'X'), 16)
    """

    @model_validator(mode="after")
    def _a_pick_for_each_channel(self) -> Self:
        if self.pick_channels is not None and len(self.pick_channels) != self.channel_count:
            raise ValueError(
                f"`pick_channels` names {len(self.pick_channels)} channels, but the microphone "
                f"has {self.channel_count}"
            )
        return self

    @property
    def setting(self) -> Any:
        """How the option `channels` names this format, and how files store it."""
        return self

    @property
    @abstractmethod
    def array(self) -> "MicArray | None":
        """The capsules whose signals the channels are, or None for ambisonics."""

    @property
    def network_input(self) -> "Microphone":
        """The format that features are computed from: AmbiX, or an array's own signals."""
        return AMBIX

    @property
    def gives_ambisonic_features(self) -> bool:
        """Whether an ambisonic model takes its features. Else it needs a model of its own."""
        return True

    @property
    def channel_names(self) -> tuple[str, ...]:
        """A name for each channel, once it is in AmbiX order. Capsules go by their channel."""
        if self.array is None:
            return tuple("WYZX")
        return tuple(map(str, range(1, len(self.array.positions_metres) + 1)))

    @property
    def channel_count(self) -> int:
        """The number of channels."""
        return len(self.channel_names)

    @property
    def ambiguity(self) -> Ambiguity:
        """Which directions it cannot tell apart, as it is mounted."""
        return Ambiguity()

    @property
    def flat(self) -> bool:
        """Whether all capsules are at one height, so that no elevation can be told."""
        return self.ambiguity.horizontal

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

    def mixing_matrix(self, delivered_channels: int) -> np.ndarray:
        """The matrix that takes samples (samples, delivered channels) to the microphone's own.

        Ambisonics comes out as AmbiX, turned into the room's axes.
        """
        picks = np.arange(self.channel_count)
        if self.pick_channels and delivered_channels >= max(self.pick_channels):
            picks = np.array(self.pick_channels) - 1
        return np.eye(delivered_channels, dtype=np.float32)[:, picks]

    def delivered_channels(self, name: object) -> int:
        """How many channels the device delivers, where no header says."""
        if self.pick_channels and not self.stream_channels:
            raise SELDError(
                f"{name}: nothing tells how many channels there are to pick from; give "
                "`stream_channels`"
            )
        return self.stream_channels or self.channel_count

    def rate_too_low(self, sample_rate: int, feature_rate: int) -> str | None:
        """Why a recording at this rate lacks what features at `feature_rate` need, or None."""
        if sample_rate >= _ENOUGH_BANDWIDTH * feature_rate:
            return None
        return (
            f"is at {sample_rate} Hz, so it lacks the sound from {sample_rate / 2000:g} to "
            f"{feature_rate / 2000:g} kHz that the model listens to"
        )

    def adapt(self, source: "Microphone") -> "Microphone":
        """Tell how a model that takes this format listens to audio from another.

        Returns:
            `source`; or for an array, a copy that gives the features which the model takes.

        Raises:
            SELDError: If the model cannot take that audio.
        """
        if self.gives_ambisonic_features:
            return source.steered if isinstance(source, MicArray) else source
        assert isinstance(self, MicArray)
        if source.array is None:
            raise SELDError(
                "the model takes the signals of the microphone array that it was made for, "
                "not ambisonics"
            )
        if not self.same_device(source.array):
            raise SELDError("the model was made for another microphone array")
        return self.with_setup(source)


class Ambisonics(Microphone):
    """First-order ambisonics (FOA, or B-format) in one of the usual channel orders.

    Args:
        order: `"ambix"` (W, Y, Z, X with SN3D scaling), `"fuma"` or `"n3d"`. Defaults to
            `"ambix"`. Wherever `channels=` is an option, the name alone will do.

    Example:
        >>> keras_seld.Ambisonics(order="fuma").channel_count
        4
    """

    identifying_keys = ("order",)

    order: ChannelOrder = "ambix"

    @property
    def setting(self) -> Any:
        return self if self.setup.to_dict() else self.order

    @property
    def array(self) -> None:
        return None

    def mixing_matrix(self, delivered_channels: int) -> np.ndarray:
        picked = super().mixing_matrix(delivered_channels)
        return picked @ TO_AMBIX[self.order] @ channel_matrix(self.rotation).T


AMBIX = Ambisonics()


class MicArray(Microphone):
    """From 2 to 16 capsules at known places. By default, they are DCASE's MIC format.

    Passed as `channels`, it works with any ambisonic model. Passed as `array`, it must have four
    capsules, and gives a model of its own the features that `features` names.

    Args:
        positions_metres: The x (front), y (left) and z (up) of each channel's capsule. Defaults
            to DCASE's tetrahedron.
        capsules: `"omni"` in free air, which is the default once positions are given;
            `"cardioid"`; or omnidirectional on a `"rigid_sphere"`.
        directions_degrees: The azimuth and elevation that each cardioid faces. By default they
            face outwards. With this, capsules may share one place.
        sample_rate: The device's rate in Hz. Features leave out what it cannot record. Defaults
            to 24000.
        features: What stands for directions beside the spectrograms: `"gcc_phat"`, which is the
            default, or `"salsa_lite"`. For an ambisonic model it becomes `"steering"`.

    Raises:
        ValueError: If the capsules cannot tell directions, or lie too far apart.

    Example:
        >>> corners = [(0.03, 0.03, 0), (-0.03, 0.03, 0), (-0.03, -0.03, 0), (0.03, -0.03, 0)]
        >>> keras_seld.MicArray(positions_metres=corners, sample_rate=16000).flat
        True
    """

    positions_metres: Annotated[
        tuple[_Point, ...], Field(min_length=2, max_length=MAX_CAPSULES)
    ] = _on_sphere(_DCASE_DIRECTIONS_DEGREES, _DCASE_RADIUS_METRES)
    capsules: Literal["omni", "cardioid", "rigid_sphere"] = "rigid_sphere"
    directions_degrees: tuple[_Angles, ...] | None = None
    sample_rate: Annotated[int, Field(ge=8000, le=192_000, multiple_of=50)] = 24_000
    features: Literal["gcc_phat", "salsa_lite", "steering"] = "gcc_phat"

    @model_validator(mode="before")
    @classmethod
    def _omni_unless_dcase(cls, values: Any) -> Any:
        if not isinstance(values, Mapping) or "positions_metres" not in values:
            return values
        return {"capsules": "cardioid" if values.get("directions_degrees") else "omni", **values}

    @model_validator(mode="after")
    def _can_tell_directions(self) -> Self:
        facing = self.directions_degrees
        if facing and (self.capsules != "cardioid" or len(facing) != self.channel_count):
            raise ValueError("directions_degrees needs cardioids, and one direction for each")
        gaps = [np.linalg.norm(a - b) for a, b in itertools.combinations(self._points, 2)]
        if min(gaps) < _NARROWEST_METRES or max(gaps) > _WIDEST_METRES:
            raise ValueError(
                f"the capsules lie {min(gaps):.3g} to {max(gaps):.3g} m apart, which must be "
                f"within {_NARROWEST_METRES} and {_WIDEST_METRES}; are the positions in metres?"
            )
        radii = np.linalg.norm(self.offsets, axis=1)
        if self.capsules != "omni" and not facing and radii.min() < radii.max() / 2:
            raise ValueError(f"{self.capsules} capsules must lie around their common centre")
        return self

    @property
    def setting(self) -> Any:
        return self if self.gives_ambisonic_features or self.setup.to_dict() else "mic"

    @property
    def array(self) -> "MicArray":
        return self

    @property
    def network_input(self) -> "MicArray":
        return self

    @property
    def gives_ambisonic_features(self) -> bool:
        return self.features == "steering"

    @property
    def steered(self) -> "MicArray":
        """The same array, as an ambisonic model listens to it."""
        return self if self.gives_ambisonic_features else self.updated(features="steering")

    @property
    def capsules_alone(self) -> "MicArray":
        """The same array, in a recording that has no other channels."""
        return (
            self.updated(pick_channels=None, stream_channels=None) if self.pick_channels else self
        )

    @property
    def suits_own_model(self) -> bool:
        """Whether GCC-PHAT and SALSA-Lite are made for it: four capsules, level or in space."""
        shape = self.ambiguity.shape
        return self.channel_count == 4 and (shape == "none" or (shape == "plane" and self.flat))

    @property
    def offsets(self) -> np.ndarray:
        """The positions (capsules, 3), in metres from their centre and in the room's axes."""
        centred = np.array(self.positions_metres) - np.mean(self.positions_metres, axis=0)
        return centred @ self.rotation.T

    @property
    def facing(self) -> np.ndarray:
        """The unit vectors (capsules, 3) to which the capsules point, in the room's axes."""
        if self.directions_degrees is None:
            return normalize(self.offsets)
        return to_cartesian(*np.transpose(self.directions_degrees)) @ self.rotation.T

    @property
    def ambiguity(self) -> Ambiguity:
        return _ambiguity(self)

    def rate_too_low(self, sample_rate: int, feature_rate: int) -> str | None:
        if sample_rate >= min(self.sample_rate, feature_rate):
            return None
        if self.gives_ambisonic_features:
            return super().rate_too_low(sample_rate, feature_rate)
        return f"is at {sample_rate} Hz, but the array is set up for {self.sample_rate} Hz"

    def same_device(self, other: "MicArray") -> bool:
        """Whether the capsules are the same to a millimetre, however they are mounted."""
        ours, theirs = (array._points @ array.rotation for array in (self, other))
        alike = self.capsules == other.capsules and ours.shape == theirs.shape
        return alike and np.allclose(ours, theirs, atol=1e-3)

    @property
    def _points(self) -> np.ndarray:
        """The offsets. Where a cardioid faces counts like a small step in that direction."""
        return self.offsets + (
            2 * _NARROWEST_METRES * self.facing if self.directions_degrees else 0
        )


class Tetrahedral(Microphone):
    """The microphone of an A-format recording, for use with an ambisonic model.

    Args:
        directions_degrees: The azimuth and elevation of each channel's capsule. Defaults to front
            left up, front right down, back left down and back right up.
        radius_metres: The distance from the centre to a capsule. Defaults to DCASE's 0.042.
        capsules: Omnidirectional on a `"rigid_sphere"`, which is the default, or `"cardioid"` in
            free air, as most A-format microphones are.
        conversion: `"steering"`, which is the default, gives features as for any other array.
            `"matrix"` gives an AmbiX waveform first, which a model that takes waveforms needs.

    Raises:
        ValueError: If the directions are not near the corners of a tetrahedron.

    Example:
        >>> microphone = keras_seld.Tetrahedral(capsules="cardioid", radius_metres=0.015)
        >>> microphone.array.positions_metres[0]
        (0.008688, 0.008688, 0.008604)
    """

    identifying_keys = ("capsules",)

    directions_degrees: tuple[_Angles, _Angles, _Angles, _Angles] = _DCASE_DIRECTIONS_DEGREES
    radius_metres: Annotated[float, Field(ge=0.005, le=0.1)] = _DCASE_RADIUS_METRES
    capsules: Literal["rigid_sphere", "cardioid"] = "rigid_sphere"
    conversion: Literal["steering", "matrix"] = "steering"

    @model_validator(mode="after")
    def _surround_the_centre(self) -> Self:
        if np.linalg.cond(self.gains) > 4:
            raise ValueError("directions_degrees must be near the corners of a tetrahedron")
        return self

    @property
    def gains(self) -> np.ndarray:
        """(capsules, AmbiX channels): the AmbiX gains of each capsule's direction in the room."""
        directions = to_cartesian(*np.transpose(self.directions_degrees))
        return plane_wave_gains(directions @ self.rotation.T)

    @property
    def channel_names(self) -> tuple[str, ...]:
        return tuple("1234")

    @property
    def network_input(self) -> Microphone:
        return self.array.steered if self.conversion == "steering" else AMBIX

    @property
    def array(self) -> MicArray:
        positions = _on_sphere(self.directions_degrees, self.radius_metres)
        return MicArray(positions_metres=positions, capsules=self.capsules, **self.setup.given())


@lru_cache(maxsize=4096)
def _ambiguity(array: MicArray) -> Ambiguity:
    return Ambiguity.of_points(array._points)


@lru_cache(maxsize=64)
def _channel_swaps(array: MicArray | None) -> list[ChannelSwap]:
    if array is None:
        return [ChannelSwap(rotation, channel_matrix(rotation)) for rotation in SYMMETRIES]
    points = array._points - array._points.mean(axis=0)
    reach = np.hypot(*points.T[:2])
    azimuths, tolerance = to_polar(points)[0], _TOLERANCE * np.abs(points).max()
    swaps = {}
    # A symmetry takes the outermost capsule to some capsule, with or without a mirroring.
    for up, left, target in itertools.product((1, -1), (1, -1), azimuths):
        turn = rotation_about_vertical(target - left * azimuths[reach.argmax()])
        rotation = (turn * [1, left, up]).astype(np.float32)
        misfits = np.abs(points[:, None] - points @ rotation.T).max(axis=-1)
        order = tuple(misfits.argmin(axis=1).tolist())
        if misfits.min(axis=1).max() <= tolerance and order not in swaps:
            swaps[order] = ChannelSwap(rotation, np.eye(len(points), dtype=np.float32)[list(order)])
    return [swaps[order] for order in sorted(swaps)]
