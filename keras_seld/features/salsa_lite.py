"""SALSA-Lite (Nguyen and others, 2022): linear spectrograms, and path differences in metres."""

from functools import cached_property

import numpy as np

from keras_seld.audio.microphones import Swap
from keras_seld.features.base import ArrayFeatureSet
from keras_seld.features.spectra import BIN_HERTZ, decibels
from keras_seld.utils.constants import SOUND_SPEED
from keras_seld.utils.tensors import Ops, Tensor

_BINS = slice(2, 384)
_SPATIAL_BANDS = 85
_SPATIAL_BINS = slice(_BINS.start, _BINS.start + _SPATIAL_BANDS)
_PAIRS = np.array([(0, 1), (0, 2), (0, 3)])


class SalsaLite(ArrayFeatureSet):
    bands = _BINS.stop - _BINS.start

    def compute(self, real: Tensor, imaginary: Tensor, ops: Ops = np) -> Tensor:
        power = ops.multiply(real * real + imaginary * imaginary, self._recorded)[..., _BINS]
        x, y = real[..., _SPATIAL_BINS], imaginary[..., _SPATIAL_BINS]
        phases = ops.arctan2(
            x[:, :1] * y[:, 1:] - y[:, :1] * x[:, 1:],
            x[:, :1] * x[:, 1:] + y[:, :1] * y[:, 1:] + 1e-30,  # silence has the phase 0
        )
        metres = ops.multiply(phases, self.spatial_range[:_SPATIAL_BANDS] / np.float32(np.pi))
        padding = [(0, 0), (0, 0), (0, 0), (0, self.bands - _SPATIAL_BANDS)]
        return ops.concatenate([decibels(power, ops), ops.pad(metres, padding)], axis=1)

    def swapped(self, planes: np.ndarray, swap: Swap) -> np.ndarray:
        order = swap.channels.argmax(axis=1)
        half_turns = np.pad(planes[:, 4:, :_SPATIAL_BANDS], [(0, 0), (1, 0), (0, 0)])[:, order]
        half_turns = half_turns[:, 1:] - half_turns[:, :1]
        planes = planes.take([*order, 4, 5, 6], axis=1)
        planes[:, 4:, :_SPATIAL_BANDS] = half_turns - 2 * np.rint(half_turns / 2)
        return planes

    def warped(self, planes: np.ndarray, bands: np.ndarray) -> np.ndarray:
        planes = super().warped(planes, bands)
        planes[:, 4:] *= self.spatial_range[bands] / self.spatial_range
        planes[:, 4:, _SPATIAL_BANDS:] = 0
        return planes

    def blend(self, spatial: np.ndarray, other: np.ndarray, powers: np.ndarray) -> None:
        """A single FFT bin mostly has the phases of the louder sound."""
        ours, theirs = powers[:, :, :1]
        np.copyto(spatial, other, where=theirs > ours)

    def heard_from(self, planes: np.ndarray) -> np.ndarray:
        """From the louder half of the bins in which no phase can have wrapped around."""
        ranges = self.spatial_range[:_SPATIAL_BANDS]
        bands = np.count_nonzero(ranges > 3 * np.linalg.norm(self.array.offsets, axis=1).max())
        low = planes[..., 4 : max(bands, 8)]
        metres = low[:, :, 4:] * ranges[4 : max(bands, 8)]
        louder = low[:, :, :1] >= np.median(low[:, :, :1], axis=(1, 3), keepdims=True)
        return self._from_leads(_PAIRS, np.nanmedian(np.where(louder, metres, np.nan), (1, 3)))

    @cached_property
    def spatial_range(self) -> np.ndarray:
        """Half a wavelength."""
        return (SOUND_SPEED / 2 / BIN_HERTZ[_BINS]).astype(np.float32)

    @property
    def spatial_unit(self) -> np.ndarray:
        """The array's radius; more in the bass, where a little noise is a long way."""
        radius = np.linalg.norm(self.array.offsets, axis=1).max()
        return np.maximum(radius, self.spatial_range / 8).astype(np.float32)
