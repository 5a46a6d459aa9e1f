"""Log-mel power of each capsule, and the whitened cross-correlation of each pair."""

import itertools
from functools import cached_property

import numpy as np

from keras_seld.audio.microphones import ChannelSwap, MicArray
from keras_seld.features.settings import FeatureSettings
from keras_seld.features.spectra import to_decibels, to_mel
from keras_seld.features.spectral import ArrayExtractor
from keras_seld.utils.constants import SOUND_SPEED
from keras_seld.utils.errors import SELDError
from keras_seld.utils.tensors import Ops, Tensor

_NUDGE = 1e-15  # gives silence the phase 0
_TYPICAL_PEAK = 0.125


class GccPhatExtractor(ArrayExtractor):
    """GCC-PHAT as in the DCASE baseline, with as many lags as there are mel bands."""

    spatial_is_by_band = False

    def __init__(self, microphone: MicArray, settings: FeatureSettings) -> None:
        super().__init__(microphone, settings)
        widest = max(np.linalg.norm(np.subtract(*microphone.offsets[list(p)])) for p in self._pairs)
        if widest / SOUND_SPEED * settings.sample_rate > self._lags[-1]:
            raise SELDError(
                f"sound crosses this array in more than the {self._lags[-1]} lags of GCC-PHAT; "
                "take more features.mel_bands, or a lower features.sample_rate"
            )

    @property
    def planes(self) -> int:
        return self.level_planes + len(self._pairs)

    def compute(self, real: Tensor, imaginary: Tensor, ops: Ops = np) -> Tensor:
        real = real + _NUDGE
        power = real * real + imaginary * imaginary
        scale = 1 / ops.sqrt(ops.maximum(power, _NUDGE**2))
        cos, sin = real * scale, imaginary * scale
        cosines, sines, even_to_lags, odd_to_lags = self._inverse_transform
        even, odd = [], []
        for first in range(self.level_planes - 1):
            own, later = slice(first, first + 1), slice(first + 1, None)
            even.append(
                ops.matmul(cos[:, own] * cos[:, later] + sin[:, own] * sin[:, later], cosines)
            )
            odd.append(ops.matmul(cos[:, own] * sin[:, later] - sin[:, own] * cos[:, later], sines))
        correlation = ops.matmul(ops.concatenate(even, axis=1), even_to_lags)
        correlation += ops.matmul(ops.concatenate(odd, axis=1), odd_to_lags)
        levels = to_decibels(to_mel(ops.multiply(power, self._recorded), self.settings, ops), ops)
        return ops.concatenate([levels, correlation], axis=1)

    def swap_channels(self, planes: np.ndarray, swap: ChannelSwap) -> np.ndarray:
        order = swap.matrix.argmax(axis=1).tolist()
        pairs = [(order[first], order[second]) for first, second in self._pairs]
        spatial = [len(order) + self._pairs.index((min(pair), max(pair))) for pair in pairs]
        planes = planes.take(order + spatial, axis=1)
        for plane, (first, second) in enumerate(pairs, len(order)):
            if first > second:  # the lowest lag has no mirror image, and no sound takes that long
                planes[:, plane, 1:] = planes[:, plane, :0:-1]
        return planes

    def warp(self, planes: np.ndarray, bands: np.ndarray) -> np.ndarray:
        levels, spatial = np.split(planes, [self.level_planes], axis=1)
        return np.concatenate([super().warp(levels, bands), spatial], axis=1)

    def blend(self, spatial: np.ndarray, other: np.ndarray, powers: np.ndarray) -> None:
        """Whitening gives every FFT bin one vote, which goes to the louder sound."""
        ours, theirs = powers[:, :, 0]
        spatial += (other - spatial) * (theirs / (ours + theirs) @ self._votes)[:, None, None]

    def estimate_doa(self, planes: np.ndarray) -> np.ndarray:
        lags = self._lags
        fine = np.arange(lags[0], lags[-1] + 1, 0.2)
        correlation = planes[:, :, self.level_planes :].mean(axis=1) @ np.sinc(lags[:, None] - fine)
        metres = -fine[correlation.argmax(axis=2)] / self.settings.sample_rate * SOUND_SPEED
        return self._directions_from_leads(np.array(self._pairs), metres)

    @property
    def spatial_unit(self) -> np.ndarray:
        return _TYPICAL_PEAK * self.spatial_range

    @cached_property
    def _pairs(self) -> list[tuple[int, int]]:
        return list(itertools.combinations(range(self.level_planes), 2))

    @property
    def _lags(self) -> np.ndarray:
        return np.arange(self.bands) - self.bands // 2

    @cached_property
    def _inverse_transform(self) -> list[np.ndarray]:
        """The lags of an inverse real FFT, from its even and its odd half at the lags from 0 up.

        They are matrix products, since TFLite has no inverse FFT.
        """
        size, lags = self.settings.fft_samples, self._lags
        bins, halves = np.arange(len(self._recorded)), np.arange(1 - lags[0])
        weights = self._recorded * np.r_[1, np.full(len(bins) - 2, 2), 1] / size
        phasors = weights[:, None] * np.exp(-2j * np.pi * np.outer(bins, halves) / size)
        spread = halves[:, None] == np.abs(lags)
        parts = phasors.real, phasors.imag, spread, spread * np.sign(lags)
        return [part.astype(np.float32) for part in parts]

    @cached_property
    def _votes(self) -> np.ndarray:
        """(bands,): each one's fraction of the recorded FFT bins."""
        filters = to_mel(np.diag(self._recorded), self.settings)
        widths = (filters / np.maximum(filters.max(axis=0), 1e-9)).sum(axis=0)
        return widths / widths.sum()
