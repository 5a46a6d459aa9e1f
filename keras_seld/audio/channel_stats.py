"""What the channels of a recording say about the microphone that made it.

The test of first-order ambisonics is that its three dipoles together carry as much power as W,
for any mix of independent sources and at any time. Cardioid A-format passes it once it is
converted. Omnidirectional capsules that are close together all pick up nearly the same bass.
"""

from functools import cache, lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from keras_seld.audio.formats import option_for
from keras_seld.audio.microphones import AMBIX, Microphone, Tetrahedral
from keras_seld.utils.geometry import FOA_CHANNEL_COUNT
from keras_seld.utils.parallel import single_threaded_blas

_FRAME_SECONDS = 0.04
_FRAMES_OF_A_CELL = 5
_LEAST_CELLS_OF_A_BLOCK = 2
_MOST_CELLS_OF_A_BLOCK = 12
_BANDS_HZ = np.arange(150, 1050, 50).reshape(3, -1)
_LEVEL_STEP = 7
_FULL_SCALE = 0.999

_DEAD_POWER_RATIO = 1e-3
_FLAT_POWER_RATIO = 0.1
_EQUAL_POWER_RATIO = 2.0
_MOST_DIPOLE_RATIO = 1.5
_PLAUSIBLE_DIPOLE_RATIOS = (0.35, 1.9)
_NEAR_SOURCE_RATIO = 0.15
_ALIKE_CORRELATION = 0.5
_OMNI_CORRELATION = 0.8
_DELAY_OVER_LEVEL = 1.5

# A misfit is the magnitude of the logarithm of the dipoles' power over W's.
_EXACT_MISFIT = 0.02
_ROOM_MISFIT = 0.9
_LARGEST_MISFIT = np.log(10)

_Pickup: TypeAlias = Literal["ambisonics", "cardioid", "omni"]

_ANY_ORDER = '`channels="ambix"`, `channels="fuma"` or `channels="n3d"`'
_OWN_NAME = "is named with `channels`: as a device, or as a TOML file of its positions"


class _Fit(NamedTuple):
    """Means over cells: the misfits of two readings, and logarithms of `_dipole_ratios`."""

    ambisonic_misfit: float
    cardioid_misfit: float
    log_ratio: float
    log_in_phase_ratio: float

    @classmethod
    def from_sums(cls, sums: np.ndarray) -> "_Fit":
        """From the total weight, followed by the weighted sums."""
        return cls(*sums[1:] / max(sums[0], 1e-30))


class ChannelStats:
    """Sums over one recording from a microphone. Ambisonics is added in the order of AmbiX.

    A cell is a fifth of a second in one of three bands from 150 to 1000 Hz. Cells count by their
    amplitude, so that neither self-noise nor one loud knock decides. With `routine_mask`, the
    audio is taken for surround sound unless it looks like what the microphone gives.

    Attributes:
        peak: The largest magnitude among float samples, as their converter notes it.
    """

    def __init__(
        self, sample_rate: int, microphone: Microphone = AMBIX, *, routine_mask: bool = False
    ) -> None:
        self._microphone, self._routine_mask = microphone, routine_mask
        self._basis, self._count = _fourier_basis(sample_rate), microphone.channel_count
        self._to_ambix = _a_format_matrix(microphone)
        self.peak = 0.0
        self._expected: _Pickup = "ambisonics"
        if array := microphone.array:
            self._expected = "cardioid" if array.capsules == "cardioid" else "omni"
        self._waiting: list[np.ndarray] = []
        self._covariances = np.zeros((len(_BANDS_HZ), self._count, self._count), complex)
        self._pair_sums = np.zeros(3)
        self._sums = np.zeros(1 + len(_Fit._fields))
        self.forget_levels()

    def forget_levels(self) -> None:
        """Judge silence, clipping and dead channels only on what is added from now on."""
        self._power, self._band_power = np.zeros((2, self._count))
        self._recent_sums = np.zeros_like(self._sums)
        self._clipped = self._samples = 0

    def add(self, block: np.ndarray, *, last: bool = False) -> None:
        """Count (samples, channels) in. Short blocks wait until they add up to some cells."""
        size = _FRAMES_OF_A_CELL * self._basis.shape[1]
        self._waiting.append(block)
        if sum(map(len, self._waiting)) < _LEAST_CELLS_OF_A_BLOCK * size and not last:
            return
        block = np.concatenate(self._waiting) if len(self._waiting) > 1 else block
        self._waiting = []
        self._power += np.diag(block[::_LEVEL_STEP].T @ block[::_LEVEL_STEP])
        if len(block) and max(block.max(), -block.min()) >= _FULL_SCALE:
            level = np.abs(block)
            self._clipped += int(np.count_nonzero((level >= _FULL_SCALE) & (level <= 1)))
        self._samples += block.size
        if cells := len(block) // size:
            frames = block[: cells * size].reshape(cells, _FRAMES_OF_A_CELL, -1, self._count)
            self._add_cells(frames[:: -(-cells // _MOST_CELLS_OF_A_BLOCK)])

    def _add_cells(self, frames: np.ndarray) -> None:
        with single_threaded_blas():  # its other threads would spin for longer than this takes
            parts = np.tensordot(frames, self._basis, (2, 1)).astype(float).swapaxes(2, 3)
        real, imaginary = np.split(parts, 2, axis=2)
        spectra = (real + 1j * imaginary).reshape(*frames.shape[:2], *_BANDS_HZ.shape, -1)
        spectra = spectra.swapaxes(1, 2).reshape(len(frames), len(_BANDS_HZ), -1, self._count)
        covariances = spectra.swapaxes(2, 3) @ spectra.conj()
        powers = np.diagonal(covariances.real, axis1=2, axis2=3)
        weights = np.sqrt(powers.sum(axis=2))
        self._band_power += np.tensordot(weights, powers)
        self._covariances += np.einsum("cb,cbij->bij", 1 / (weights + 1e-30), covariances)
        if self._count == 2:
            level_difference = np.abs(powers[..., 0] - powers[..., 1]) / 2
            pair = (powers.mean(axis=2), level_difference, np.abs(covariances[..., 0, 1].imag))
            self._pair_sums += np.tensordot(pair, 1 / (weights + 1e-30))
        if self._count != FOA_CHANNEL_COUNT:
            return
        converted = self._to_ambix @ covariances @ self._to_ambix.T
        (ratio, in_phase), (converted_ratio, _) = map(_dipole_ratios, (covariances, converted))
        values = (np.ones_like(ratio), np.abs(ratio), np.abs(converted_ratio), ratio, in_phase)
        sums = np.tensordot(values, weights)
        self._sums += sums
        self._recent_sums += sums

    @property
    def clipped_share(self) -> float:
        """The fraction of the samples that lie at full scale."""
        return self._clipped / max(self._samples, 1)

    @property
    def silent(self) -> bool:
        return not self._power.any()

    @property
    def dead_channels(self) -> list[str]:
        """The channels that are 30 dB under the loudest, unless the sources lie in their null."""
        fit = _Fit.from_sums(self._recent_sums)
        misfits = {"ambisonics": fit.ambisonic_misfit, "cardioid": fit.cardioid_misfit}
        if self._count == FOA_CHANNEL_COUNT and misfits.get(self._expected, 1) < _EXACT_MISFIT:
            return []
        powers = np.array([self._power, self._band_power])
        dead = (powers < _DEAD_POWER_RATIO * powers.max(axis=1, keepdims=True)).any(axis=0)
        picks = self._microphone.array and self._microphone.pick_channels
        return np.compress(dead, list(map(str, picks or self._microphone.channel_names))).tolist()

    @property
    def other_format(self) -> str | None:
        """Why this is plainly not what it is taken for, and what to do about it; or None."""
        if self._count == 2:
            return self._other_pair()
        if not self._sums[0]:
            return None
        pickup, own = self._pickup(), option_for(self._microphone)
        if self._expected == "ambisonics" and pickup in ("cardioid", "omni"):
            return _not_ambisonics(pickup)
        if self._routine_mask and pickup is None:
            return (
                "is surround sound by its header, which names four loudspeakers, and its audio "
                f"does not say otherwise; if it is not, say what it holds, as in {own}"
            )
        exact = _Fit.from_sums(self._sums).ambisonic_misfit < _EXACT_MISFIT
        if self._expected == "ambisonics" or (self.dead_channels and not exact):
            return None
        unlike = exact or self._bass_correlation < _ALIKE_CORRELATION
        if pickup == "ambisonics" and unlike and not self._equal_bass:
            return (
                "looks like ambisonics, not like a microphone array: its last three channels "
                f"together have the power of the first. If it is, pass {_ANY_ORDER} with a model "
                f"that takes ambisonics; if it is not, pass {own}"
            )
        return self._other_device(own) if isinstance(self._microphone, Tetrahedral) else None

    @property
    def format_warning(self) -> str | None:
        """`other_format`, or else the weaker sign that ambisonics has another channel order."""
        if (cause := self.other_format) or self._expected != "ambisonics":
            return cause
        ratio = np.exp(_Fit.from_sums(self._sums).log_in_phase_ratio)
        if ratio < _MOST_DIPOLE_RATIO or "W" in self.dead_channels:
            return None
        return (
            f"its dipoles have {ratio:.1f} times the power that {option_for(self._microphone)} "
            f"allows; check its channel order, which is one of {_ANY_ORDER}"
        )

    @property
    def _bass_correlation(self) -> float:
        """The least correlation of two channels in the lowest band."""
        bass = self._covariances[0].real
        amplitudes = np.sqrt(np.diag(bass) + 1e-30)
        return float((bass / np.outer(amplitudes, amplitudes)).min())

    @property
    def _equal_bass(self) -> bool:
        power = np.diag(self._covariances[0].real)
        return bool(power.max() < _EQUAL_POWER_RATIO * power.min())

    def _pickup(self) -> _Pickup | None:
        """What the channels are, where that is plain."""
        fit, bass = _Fit.from_sums(self._sums), self._covariances[0]
        gains = bass[0, 1:] / (bass[0, 0].real + 1e-30)
        correlation, equal = self._bass_correlation, self._equal_bass
        bass_ratio = np.exp(_dipole_ratios(bass)[0])
        if correlation > _ALIKE_CORRELATION and bass_ratio > _MOST_DIPOLE_RATIO:
            return "omni" if equal and correlation > _OMNI_CORRELATION else "cardioid"
        near_source = np.square(gains.imag).sum() > _NEAR_SOURCE_RATIO * np.square(abs(gains)).sum()
        if _fits_better(fit.cardioid_misfit, fit.ambisonic_misfit) and not near_source:
            return "cardioid"
        lowest, highest = np.log(_PLAUSIBLE_DIPOLE_RATIOS)
        plausible = lowest < fit.log_ratio < highest and (near_source or not equal)
        return "ambisonics" if plausible and fit.ambisonic_misfit < _ROOM_MISFIT else None

    def _other_pair(self) -> str | None:
        """Why two channels are not those of the coincident pair that they are said to be."""
        array = self._microphone.array
        power, level_difference, delayed = self._pair_sums
        if array is None or array.offsets.any():
            return None
        if delayed <= _DELAY_OVER_LEVEL * level_difference + _EXACT_MISFIT * power:
            return None
        return (
            "looks like two spaced microphones, not like coincident stereo: its channels differ "
            f"in time and hardly in level. Such a pair {_OWN_NAME}"
        )

    def _other_device(self, own: str) -> str | None:
        """Why this is not from the tetrahedral microphone that it is said to be from."""
        fit = _Fit.from_sums(self._sums)
        if self._expected == "omni" and _fits_better(2 * fit.cardioid_misfit, fit.ambisonic_misfit):
            return (
                "looks like cardioids, not like omnidirectional capsules on a sphere; pass "
                f'{own} with `capsules="cardioid"` and its `radius_metres`'
            )
        if self._flat():
            return (
                "looks like a flat array, not like a tetrahedron: its capsules tell only two "
                f"axes. A flat array {_OWN_NAME}, and {own} is only for a tetrahedron"
            )
        return None

    def _flat(self) -> bool:
        """Whether the capsules' differences span a plane that lacks the X or the Y dipole.

        Those of any flat rectangle do, unless its channels are in the order that lacks Z.
        """
        converted = self._to_ambix @ self._covariances[:2].real.sum(axis=0) @ self._to_ambix.T
        # Unequal gains leak W into the dipoles.
        dipoles = converted[1:, 1:] - np.outer(converted[0, 1:], converted[0, 1:]) / converted[0, 0]
        y, _, x = np.diag(dipoles)
        _, middle, largest = np.linalg.eigvalsh(dipoles)
        return bool(middle > _FLAT_POWER_RATIO * largest and min(x, y) < _FLAT_POWER_RATIO * middle)


def _fits_better(misfit: float, rival_misfit: float) -> bool:
    return misfit < min(_ROOM_MISFIT, rival_misfit - _EXACT_MISFIT)


def _not_ambisonics(pickup: _Pickup) -> str:
    if pickup == "cardioid":
        found = "the cardioids of A-format"
        remedy = (
            'For those, pass `channels="tetrahedral"` with `capsules="cardioid"` and their '
            "`radius_metres`"
        )
    else:
        found = "a microphone array, whose capsules pick up the same bass"
        remedy = (
            f"A flat board or any other array {_OWN_NAME}; only for capsules at the corners of a "
            'tetrahedron, pass `channels="tetrahedral"` with `capsules` and `radius_metres`'
        )
    return (
        f"does not look like first-order ambisonics (FOA), but like {found}. {remedy}. If it is "
        f"ambisonics, name its order: {_ANY_ORDER}"
    )


@lru_cache(maxsize=16)
def _a_format_matrix(microphone: Microphone) -> np.ndarray:
    """What would convert the channels to AmbiX, if they were a tetrahedron's capsules."""
    device = microphone if isinstance(microphone, Tetrahedral) else Tetrahedral()
    return np.linalg.inv(device.gains)


@cache
def _fourier_basis(sample_rate: int) -> np.ndarray:
    """Windowed cosines and then sines, (2 * frequencies, samples of a frame)."""
    size = round(_FRAME_SECONDS * sample_rate)
    phase = np.outer(_BANDS_HZ, np.arange(size)) * (2 * np.pi / sample_rate)
    return (np.concatenate([np.cos(phase), np.sin(phase)]) * np.hanning(size)).astype(np.float32)


def _dipole_ratios(covariances: np.ndarray) -> np.ndarray:
    """Logarithms of the dipoles' power over W's: of all of it, and of the part in phase with W.

    A near source lifts the dipoles' bass, a quarter of a period behind W. That part is left out.
    """
    powers = np.diagonal(covariances.real, axis1=-2, axis2=-1)
    w = powers[..., :1] + 1e-30
    gains = covariances[..., 0, 1:] / w
    ratios = np.sum([powers[..., 1:] / w - gains.imag**2, gains.real**2], axis=-1)
    return np.log(np.maximum(ratios, 1e-30)).clip(-_LARGEST_MISFIT, _LARGEST_MISFIT)
