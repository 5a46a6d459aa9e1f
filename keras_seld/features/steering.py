"""The features of ambisonics, computed from any array by comparing it with plane waves.

In each mel band, the capsules' cross-spectra are compared with those that each candidate direction
would cause, and with those of diffuse sound. A softmax over the candidates gives a distribution.
Its mean stands in for the intensity vector, and is short where the array cannot tell.
"""

import itertools
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from keras_seld.audio.acoustics import array_spectra
from keras_seld.audio.microphones import AMBIX, ChannelSwap, MicArray
from keras_seld.features.foa import IntensityExtractor
from keras_seld.features.settings import FeatureSettings
from keras_seld.features.spectra import (
    bin_frequencies,
    mel_bank,
    recorded_bins,
    to_decibels,
    to_mel,
)
from keras_seld.utils.constants import SOUND_SPEED
from keras_seld.utils.geometry import DIPOLE_AXES, fibonacci_sphere
from keras_seld.utils.tensors import Ops, Tensor

_MOST_PAIRS = 24
_CANDIDATES = 240  # on the whole sphere, about 13 degrees apart
_FREQUENCIES_OF_A_BAND = np.array([0.17, 0.5, 0.83])  # as quantiles of its filter
_PLANE_WAVE_LENGTH = 0.75  # of the normalised intensity vector in ambisonics
_SHARPNESS = {"none": 3.0, "plane": 3.0, "line": 25.0}  # for a band of one FFT bin
_DIFFUSE_ADVANTAGE = -0.4
# On a line, a weak source at the end sounds like one nearer the middle, unless both are candidates.
_DIRECT_FRACTIONS = {"none": (1.0,), "plane": (1.0,), "line": (1.0, 0.75, 0.5)}
_CAPSULE_ERROR = 0.1  # the standard deviation of a cross-spectrum, from gain and phase errors
_LONGEST_PAIR_RADIANS = 20.0  # a longer pair would tell directions more finely than the candidates


class _Templates(NamedTuple):
    """`softmax(cross_spectra @ weights + biases) @ moments`, for each band."""

    weights: np.ndarray
    biases: np.ndarray
    moments: np.ndarray


class SteeringExtractor(IntensityExtractor):
    """Gives an ambisonic model its seven planes, from the signals of 2 to 16 capsules."""

    microphone: MicArray

    @cached_property
    def level_planes(self) -> int:
        return AMBIX.channel_count

    @cached_property
    def channel_swaps(self) -> list[ChannelSwap]:
        """Those swaps of ambisonics that turn the directions which it reports into each other."""
        fold = self.microphone.ambiguity.fold
        told = fold(fibonacci_sphere(20))
        swaps = AMBIX.channel_swaps[: 8 if self.microphone.flat else None]
        turned = [told @ swap.rotation.T for swap in swaps]
        return [s for s, t in zip(swaps, turned, strict=True) if np.allclose(fold(t), t, atol=1e-3)]

    def compute(self, real: Tensor, imaginary: Tensor, ops: Ops = np) -> Tensor:
        settings, frames = self.settings, real.shape[2]
        weights, biases, moments = _templates(self.microphone, settings)
        power = ops.mean(real * real + imaginary * imaginary, axis=1, keepdims=True)
        recorded = recorded_bins(settings, self.microphone.sample_rate)
        scale = ops.divide(recorded, ops.sqrt(power + 1e-8))
        x, y = real * scale, imaginary * scale

        def by_band(values: Tensor) -> Tensor:
            return to_mel(values, settings, ops)

        parts = []
        for step, count in _pair_runs(self.microphone):
            a, b = slice(0, count), slice(step, step + count)
            parts.append(by_band(x[:, a] * x[:, b] + y[:, a] * y[:, b]))
            if step:
                parts.append(by_band(y[:, a] * x[:, b] - x[:, a] * y[:, b]))
        cross = ops.transpose(ops.concatenate(parts, axis=1), (3, 0, 2, 1))
        logits = ops.matmul(ops.reshape(cross, (self.bands, -1, weights.shape[1])), weights)
        logits = ops.add(logits, biases)
        odds = ops.exp(logits - ops.max(logits, axis=-1, keepdims=True))
        # A narrow band cannot tell a direction from its aliases, so the frame's other bands vote.
        votes = ops.sqrt(
            ops.mean(odds / ops.sum(odds, -1, keepdims=True), 0, keepdims=True)[..., 1:]
        )
        prior = votes / (ops.mean(votes, axis=-1, keepdims=True) + 1e-12) + 1e-6
        prior = ops.pad(prior, [(0, 0), (0, 0), (1, 0)], constant_values=1)
        sums = ops.matmul(odds * prior, moments)
        sums = ops.transpose(ops.reshape(sums, (self.bands, -1, frames, 7)), (1, 3, 2, 0))
        means = sums / sums[:, :1]
        levels = to_decibels(by_band(ops.multiply(power, recorded)) * means[:, :4], ops)
        return ops.concatenate([levels, ops.multiply(means[:, 4:], self.spatial_range)], axis=1)


def _pair_runs(array: MicArray) -> list[tuple[int, int]]:
    """The pairs that are compared: each of the first `count` capsules with that `step` later.

    A large array has more pairs than it needs, so steps are left out evenly. Directional capsules
    are paired with themselves too, since their levels tell directions.
    """
    capsules = array.channel_count
    for stride in itertools.count(1):
        runs = [(step, capsules - step) for step in range(1, capsules, stride)]
        if sum(count for _, count in runs) <= max(_MOST_PAIRS, 2.5 * capsules):
            break
    return runs if array.capsules == "omni" else [(0, capsules), *runs]


@lru_cache(maxsize=8)
def _templates(array: MicArray, settings: FeatureSettings) -> _Templates:
    bank, hertz = mel_bank(settings), bin_frequencies(settings)
    totals = bank.sum(axis=0)
    quantiles = (bank.cumsum(axis=0) - bank / 2) / totals
    frequencies = np.array([np.interp(_FREQUENCIES_OF_A_BAND, q, hertz) for q in quantiles.T])
    first, second, imaginary = np.transpose(
        [
            (capsule, capsule + step, part)
            for step, count in _pair_runs(array)
            for part in range(2 if step else 1)
            for capsule in range(count)
        ]
    )

    def cross_spectra(directions: np.ndarray) -> np.ndarray:
        """(bands, values, directions), as `compute` finds them for plane waves."""
        spectra = array_spectra(array, frequencies.ravel(), directions).astype(np.complex64)
        spectra /= np.sqrt(np.mean(np.abs(spectra) ** 2, axis=1, keepdims=True)) + 1e-9
        products = spectra[:, first] * spectra[:, second].conj()
        values = np.where(imaginary[:, None], products.imag, products.real)
        return values.reshape(*values.shape[:2], *frequencies.shape).mean(axis=-1).T

    ambiguity = array.ambiguity
    directions = ambiguity.candidates(_CANDIDATES)
    fractions = np.repeat([0, *_DIRECT_FRACTIONS[ambiguity.shape]], len(directions))
    fractions = fractions[len(directions) - 1 :]  # the first candidate is diffuse sound
    chosen = (np.arange(len(fractions)) - 1) % len(directions)
    diffuse = cross_spectra(fibonacci_sphere(_CANDIDATES)).mean(axis=2, keepdims=True)
    direct = cross_spectra(directions) - diffuse

    # A logit is the negative squared distance from a candidate, less what all have in common.
    spans = np.linalg.norm(array.offsets[first] - array.offsets[second], axis=1)
    radians = 2 * np.pi / SOUND_SPEED * np.outer(frequencies.mean(axis=1), spans)[..., None]
    trust = 1 / (1 + (radians / _LONGEST_PAIR_RADIANS) ** 2)
    spread = np.sum(trust * direct**2, axis=1, keepdims=True).mean(axis=2, keepdims=True)
    bins = (totals**2 / np.sum(bank**2, axis=0))[:, None, None]
    sharpness = _SHARPNESS[ambiguity.shape] * np.sqrt(bins)
    direct = direct[..., chosen] * fractions
    weights = sharpness * trust * direct / (spread + _CAPSULE_ERROR**2 * len(first))
    biases = -np.sum(weights * (diffuse + direct / 2), axis=1, keepdims=True)
    biases[..., :1] = np.log(len(directions)) + sharpness * _DIFFUSE_ADVANTAGE * fractions[1:].min()

    # Above the device's band there are no cross-spectra, and no direction may come of that.
    recorded = (recorded_bins(settings, array.sample_rate) @ bank)[:, None, None]
    biases[..., 1:] = np.where(recorded > 0, biases[..., 1:], -1000)
    directions, fractions = directions[chosen], fractions[:, None]
    told = ambiguity.fold(directions) * fractions * _PLANE_WAVE_LENGTH
    if array.flat:  # the azimuth of a sound from high above is the less sure
        told *= (1 - directions[:, 2:] ** 2) ** 0.25
    powers = fractions * directions**2 + (1 - fractions) / 3
    moments = np.column_stack([np.ones(len(told)), powers[:, DIPOLE_AXES], told[:, DIPOLE_AXES]])
    parts = weights / np.maximum(recorded, 1e-9), biases, moments
    return _Templates(*(part.astype(np.float32) for part in parts))
