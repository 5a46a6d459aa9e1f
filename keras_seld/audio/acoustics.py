"""How a microphone picks up plane waves and diffuse sound."""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Protocol, TypeAlias

import numpy as np

from keras_seld.audio.filters import ChannelFilter, convolve_time_varying, taps_of
from keras_seld.audio.microphones import MicArray, Microphone
from keras_seld.utils.constants import SAMPLE_RATE, SOUND_SPEED
from keras_seld.utils.geometry import fibonacci_sphere, normalize, plane_wave_gains

_DIFFUSE_GAINS = np.array([[1], [3**-0.5], [3**-0.5], [3**-0.5]], np.float32)
_ANGLES = 361
_SELF_NOISE = 1e-3  # of a capsule, as a fraction of the power of diffuse sound
_KNOT_SAMPLES = 1200

Trajectory: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""Gives a source's directions (n, 3) at any sample numbers (n,)."""


class MicrophoneResponse(Protocol):
    """A microphone's channels at 24 kHz. Directions are unit vectors towards the source."""

    @property
    def reach(self) -> int:
        """How many samples before the centre a capsule's response may begin."""
        ...

    def responses(self, directions: np.ndarray) -> np.ndarray:
        """(n, channels, 2 * reach + 1) for plane waves from directions (n, 3)."""
        ...

    def render(self, signal: np.ndarray, trajectory: Trajectory) -> np.ndarray:
        """(channels, samples) for a plane wave that moves along a trajectory."""
        ...

    def diffuse(self, noises: np.ndarray) -> np.ndarray:
        """(channels, samples): sound from all around, made of a noise for each channel."""
        ...


@lru_cache(maxsize=16)
def microphone_response(array: MicArray | None) -> MicrophoneResponse:
    """The response of an array's capsules, or for None that of ideal ambisonics."""
    return _Ambisonic() if array is None else _Capsules(array)


def static_trajectory(direction: np.ndarray) -> Trajectory:
    """The trajectory of a source that stands still."""
    return lambda times: np.tile(direction, (len(times), 1))


class _Ambisonic:
    reach = 0

    def responses(self, directions: np.ndarray) -> np.ndarray:
        return plane_wave_gains(directions)[..., None]

    def render(self, signal: np.ndarray, trajectory: Trajectory) -> np.ndarray:
        knots, times = np.linspace(0, len(signal), 2 + len(signal) // 240), np.arange(len(signal))
        return signal * np.array(
            [np.interp(times, knots, g) for g in plane_wave_gains(trajectory(knots)).T]
        )

    def diffuse(self, noises: np.ndarray) -> np.ndarray:
        return noises * _DIFFUSE_GAINS


class _Capsules:
    """A capsule's response depends on one angle alone, so it is looked up in a table."""

    def __init__(self, array: MicArray) -> None:
        self._array, self._outwards = array, normalize(array.offsets)
        self._radii = np.linalg.norm(array.offsets, axis=1)
        self.reach = 32 + math.ceil(2 * self._radii.max() / SOUND_SPEED * SAMPLE_RATE)

    def responses(self, directions: np.ndarray) -> np.ndarray:
        angles = np.arccos(np.clip(directions @ self._outwards.T, -1, 1))
        rows = np.rint(angles / np.pi * (_ANGLES - 1)).astype(int)
        table = self._table[np.arange(len(self._radii)), rows]
        return table * _patterns(self._array, directions)[..., None].astype(np.float32)

    def render(self, signal: np.ndarray, trajectory: Trajectory) -> np.ndarray:
        times = np.arange(len(signal) // _KNOT_SAMPLES + 2) * _KNOT_SAMPLES
        rendered = convolve_time_varying(signal, self.responses(trajectory(times)), times)
        return rendered[:, self.reach :][:, : len(signal)]

    def diffuse(self, noises: np.ndarray) -> np.ndarray:
        return self._diffuser(noises)

    @cached_property
    def _table(self) -> np.ndarray:
        """(capsules, angles, taps)"""
        hertz = np.fft.rfftfreq(512, 1 / SAMPLE_RATE)
        cosines = np.cos(np.linspace(0, np.pi, _ANGLES))
        spectra = [capsule_spectra(_body(self._array), r, hertz, cosines) for r in self._radii]
        return taps_of(np.array(spectra), self.reach)

    @cached_property
    def _diffuser(self) -> ChannelFilter:
        """The square root of the channels' covariance, at each frequency."""
        spectra = np.fft.rfft(self.responses(fibonacci_sphere(600)), 1024)
        covariance = (spectra.T @ spectra.conj().transpose(2, 0, 1)).real / len(spectra)
        powers, modes = np.linalg.eigh(covariance + _SELF_NOISE * np.eye(len(self._radii)))
        root = np.einsum("fam,fm,fbm->abf", modes, np.sqrt(powers), modes)
        return ChannelFilter(taps_of(root, 250))


def array_spectra(array: MicArray, hertz: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(directions, capsules, hertz): each capsule's response to plane waves."""
    spectra = [
        capsule_spectra(_body(array), np.linalg.norm(offset), hertz, directions @ normalize(offset))
        for offset in array.offsets
    ]
    return np.stack(spectra, axis=1) * _patterns(array, directions)[..., None]


def channel_spectra(
    microphone: Microphone, hertz: np.ndarray, directions: np.ndarray
) -> np.ndarray:
    """The same for any microphone. Ambisonics is AmbiX, and alike at all frequencies."""
    if microphone.array:
        return array_spectra(microphone.array, hertz, directions)
    return plane_wave_gains(directions)[..., None] * np.ones(len(hertz), complex)


def _body(array: MicArray) -> str:
    """What the capsules are, apart from their directivity."""
    return "omni" if array.capsules == "cardioid" else array.capsules


def _patterns(array: MicArray, directions: np.ndarray) -> np.ndarray:
    """(directions, capsules): the gains of cardioids, and else ones."""
    gains = (1 + directions @ array.facing.T) / 2
    return gains if array.capsules == "cardioid" else np.ones_like(gains)


def capsule_spectra(
    capsules: str, radius: float | np.floating, hertz: np.ndarray, cosines: np.ndarray
) -> np.ndarray:
    """(cosines, hertz): a capsule over the pressure at the centre, by the angle off its axis."""
    kr = np.maximum(2 * np.pi * hertz * radius / SOUND_SPEED, 1e-3)
    if capsules != "rigid_sphere":
        pattern = (1 + cosines[:, None]) / 2 if capsules == "cardioid" else 1
        return pattern * np.exp(1j * np.outer(cosines, kr))
    # Rayleigh's series. Ratios of spherical Hankel functions recur upwards and never overflow.
    orders = int(kr.max()) + 20
    reciprocal, ratio, terms = -1j * kr * np.exp(1j * kr), 1 / kr + 1j, []
    for order in range(orders):
        terms.append((2 * order + 1) * 1j ** (order - 1) * reciprocal / (order / kr - ratio))
        reciprocal, ratio = reciprocal / ratio, (2 * order + 3) / kr - 1 / ratio
    return np.polynomial.legendre.legvander(cosines, orders - 1) @ np.array(terms) / kr**2
