"""Log-mel power of four capsules, and the whitened cross-correlation of their six pairs."""

import itertools
from functools import cached_property

import numpy as np

from keras_seld.audio.microphones import Swap
from keras_seld.features.base import ArrayFeatureSet
from keras_seld.features.spectra import FFT_SAMPLES, MEL_BANDS, decibels, mel
from keras_seld.utils.constants import SAMPLE_RATE, SOUND_SPEED
from keras_seld.utils.tensors import Ops, Tensor

_PAIRS = list(itertools.combinations(range(4), 2))
_LONGEST_LAG = MEL_BANDS // 2
_NUDGE = 1e-15  # gives silence the phase 0
_TYPICAL_PEAK = 0.125


class GccPhat(ArrayFeatureSet):
    planes = 10
    spatial_is_by_band = False

    def compute(self, real: Tensor, imaginary: Tensor, ops: Ops = np) -> Tensor:
        real = real + _NUDGE
        power = real * real + imaginary * imaginary
        scale = 1 / ops.sqrt(ops.maximum(power, _NUDGE**2))
        cos, sin = real * scale, imaginary * scale
        cosines, sines, even_to_lags, odd_to_lags = self._inverse_transform
        even, odd = [], []
        for first in range(3):
            own, later = slice(first, first + 1), slice(first + 1, None)
            even.append(
                ops.matmul(cos[:, own] * cos[:, later] + sin[:, own] * sin[:, later], cosines)
            )
            odd.append(ops.matmul(cos[:, own] * sin[:, later] - sin[:, own] * cos[:, later], sines))
        correlation = ops.matmul(ops.concatenate(even, axis=1), even_to_lags)
        correlation += ops.matmul(ops.concatenate(odd, axis=1), odd_to_lags)
        levels = decibels(mel(ops.multiply(power, self._recorded), ops), ops)
        return ops.concatenate([levels, correlation], axis=1)

    def swapped(self, planes: np.ndarray, swap: Swap) -> np.ndarray:
        order = swap.channels.argmax(axis=1).tolist()
        pairs = [(order[first], order[second]) for first, second in _PAIRS]
        planes = planes.take(order + [4 + _PAIRS.index((min(p), max(p))) for p in pairs], axis=1)
        for plane, (first, second) in enumerate(pairs, 4):
            if first > second:  # lag -32 has no mirror image, and no sound takes that long
                planes[:, plane, 1:] = planes[:, plane, :0:-1]
        return planes

    def warped(self, planes: np.ndarray, bands: np.ndarray) -> np.ndarray:
        return np.concatenate([super().warped(planes[:, :4], bands), planes[:, 4:]], axis=1)

    def blend(self, spatial: np.ndarray, other: np.ndarray, powers: np.ndarray) -> None:
        """Whitening gives every FFT bin one vote, which goes to the louder sound."""
        ours, theirs = powers[:, :, 0]
        spatial += (other - spatial) * (theirs / (ours + theirs) @ self._votes)[:, None, None]

    def heard_from(self, planes: np.ndarray) -> np.ndarray:
        lags = np.arange(-_LONGEST_LAG, _LONGEST_LAG)
        fine = np.arange(-_LONGEST_LAG, _LONGEST_LAG, 0.2)
        correlation = planes[:, :, 4:].mean(axis=1) @ np.sinc(lags[:, None] - fine)
        metres = -fine[correlation.argmax(axis=2)] / SAMPLE_RATE * SOUND_SPEED
        return self._from_leads(np.array(_PAIRS), metres)

    @property
    def spatial_unit(self) -> np.ndarray:
        return _TYPICAL_PEAK * self.spatial_range

    @cached_property
    def _inverse_transform(self) -> list[np.ndarray]:
        """Lags -32 to 31 of an inverse real FFT, from its even and its odd half at lags 0 to 32.

        They are matrix products, since TFLite has no inverse FFT.
        """
        bins, halves = np.arange(len(self._recorded)), np.arange(_LONGEST_LAG + 1)
        weights = self._recorded * np.r_[1, np.full(len(bins) - 2, 2), 1] / FFT_SAMPLES
        turns = weights[:, None] * np.exp(-2j * np.pi * np.outer(bins, halves) / FFT_SAMPLES)
        lags = np.arange(-_LONGEST_LAG, _LONGEST_LAG)
        spread = halves[:, None] == np.abs(lags)
        parts = turns.real, turns.imag, spread, spread * np.sign(lags)
        return [part.astype(np.float32) for part in parts]

    @cached_property
    def _votes(self) -> np.ndarray:
        """(bands,): each one's share of the recorded FFT bins."""
        filters = mel(np.diag(self._recorded))
        widths = (filters / np.maximum(filters.max(axis=0), 1e-9)).sum(axis=0)
        return widths / widths.sum()
