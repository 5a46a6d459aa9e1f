"""SALSA-Lite (Nguyen and others, 2022): linear spectrograms, and path differences in metres."""

from functools import cached_property

import numpy as np

from keras_seld.audio.microphones import ChannelSwap
from keras_seld.features.spectra import bin_frequencies, to_decibels
from keras_seld.features.spectral import ArrayExtractor
from keras_seld.utils.constants import SOUND_SPEED
from keras_seld.utils.tensors import Ops, Tensor

_LOWEST_HZ, _HIGHEST_SPATIAL_HZ, _HIGHEST_HZ = 50, 2000, 9000
_NOISY_BASS_BANDS = 4


class SalsaLiteExtractor(ArrayExtractor):
    """SALSA-Lite as in the DCASE baseline. Its bands are FFT bins, so `mel_bands` has no effect."""

    @property
    def bands(self) -> int:
        return self._bins.stop - self._bins.start

    def compute(self, real: Tensor, imaginary: Tensor, ops: Ops = np) -> Tensor:
        power = ops.multiply(real * real + imaginary * imaginary, self._recorded)[..., self._bins]
        count = self._spatial_bands
        bins = slice(self._bins.start, self._bins.start + count)
        x, y = real[..., bins], imaginary[..., bins]
        phases = ops.arctan2(
            x[:, :1] * y[:, 1:] - y[:, :1] * x[:, 1:],
            x[:, :1] * x[:, 1:] + y[:, :1] * y[:, 1:] + 1e-30,  # silence has the phase 0
        )
        metres = ops.multiply(phases, self.spatial_range[:count] / np.float32(np.pi))
        padding = [(0, 0), (0, 0), (0, 0), (0, self.bands - count)]
        return ops.concatenate([to_decibels(power, ops), ops.pad(metres, padding)], axis=1)

    def swap_channels(self, planes: np.ndarray, swap: ChannelSwap) -> np.ndarray:
        order = swap.matrix.argmax(axis=1)
        spatial = np.s_[:, self.level_planes :, : self._spatial_bands]
        half_cycles = np.pad(planes[spatial], [(0, 0), (1, 0), (0, 0)])[:, order]
        half_cycles = half_cycles[:, 1:] - half_cycles[:, :1]
        planes = planes.take([*order, *range(self.level_planes, self.planes)], axis=1)
        planes[spatial] = half_cycles - 2 * np.rint(half_cycles / 2)
        return planes

    def warp(self, planes: np.ndarray, bands: np.ndarray) -> np.ndarray:
        planes = super().warp(planes, bands)
        planes[:, self.level_planes :] *= self.spatial_range[bands] / self.spatial_range
        planes[:, self.level_planes :, self._spatial_bands :] = 0
        return planes

    def blend(self, spatial: np.ndarray, other: np.ndarray, powers: np.ndarray) -> None:
        """A single FFT bin mostly has the phases of the louder sound."""
        ours, theirs = powers[:, :, :1]
        np.copyto(spatial, other, where=theirs > ours)

    def estimate_doa(self, planes: np.ndarray) -> np.ndarray:
        """From the louder half of the bins in which no phase can have wrapped around."""
        ranges = self.spatial_range[: self._spatial_bands]
        unwrapped = np.count_nonzero(ranges > 3 * self._radius)
        bands = slice(_NOISY_BASS_BANDS, max(int(unwrapped), 2 * _NOISY_BASS_BANDS))
        levels, metres = planes[:, :, :1, bands], planes[:, :, self.level_planes :, bands]
        louder = levels >= np.median(levels, axis=(1, 3), keepdims=True)
        leads = np.nanmedian(np.where(louder, metres * ranges[bands], np.nan), (1, 3))
        pairs = np.array([(0, capsule) for capsule in range(1, self.level_planes)])
        return self._directions_from_leads(pairs, leads)

    @cached_property
    def spatial_range(self) -> np.ndarray:
        """Half a wavelength."""
        return (SOUND_SPEED / 2 / bin_frequencies(self.settings)[self._bins]).astype(np.float32)

    @property
    def spatial_unit(self) -> np.ndarray:
        """The array's radius; more in the bass, where a little noise is a long way."""
        return np.maximum(self._radius, self.spatial_range / 8).astype(np.float32)

    @property
    def _radius(self) -> float:
        return np.linalg.norm(self.microphone.offsets, axis=1).max()

    @property
    def _bins(self) -> slice:
        return slice(max(self._bin_at(_LOWEST_HZ), 1), self._bin_at(_HIGHEST_HZ))

    @property
    def _spatial_bands(self) -> int:
        return self._bin_at(_HIGHEST_SPATIAL_HZ)

    def _bin_at(self, hertz: int) -> int:
        size = self.settings.fft_samples
        return min(hertz * size // self.settings.sample_rate, size // 2)
