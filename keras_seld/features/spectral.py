"""Features that are computed from a short-time Fourier transform."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from keras_seld.audio.microphones import MicArray
from keras_seld.features.extractor import FeatureExtractor
from keras_seld.features.spectra import SILENCE_DB, hann_window, recorded_bins
from keras_seld.utils.constants import FRAMES_PER_LABEL
from keras_seld.utils.parallel import keep_freed_memory
from keras_seld.utils.tensors import Ops, Shape, Tensor

_FRAMES_PER_CHUNK = 100  # few enough for the spectra to stay in the processor's cache


class SpectralExtractor(FeatureExtractor):
    """A plane of levels in dB for each channel, and then spatial planes, which tell directions.

    Features are (frames, bands, planes). In *planes*, the spatial ones are divided by their range.

    Attributes:
        spatial_is_by_band: Whether the last axis is frequency in the spatial planes too.
    """

    inputs = "features"
    spatial_is_by_band = True

    @abstractmethod
    def compute(self, real: Tensor, imaginary: Tensor, ops: Ops = np) -> Tensor:
        """(batch, planes, frames, bands) from a spectrum (batch, channels, frames, bins)."""

    @abstractmethod
    def blend(self, spatial: np.ndarray, other: np.ndarray, powers: np.ndarray) -> None:
        """Change spatial planes to about those of the sum with another sound.

        `powers` is (2, frames, channels, bands), of this sound and of the other.
        """

    def warp(self, planes: np.ndarray, bands: np.ndarray) -> np.ndarray:
        """The planes with each band taken from another, and the directions as they were."""
        return planes.take(bands, axis=2, mode="clip")

    @cached_property
    def level_planes(self) -> int:
        """How many of the planes hold levels."""
        return self.microphone.channel_count

    @property
    def planes(self) -> int:
        return 2 * self.level_planes - 1

    @property
    def bands(self) -> int:
        return self.settings.mel_bands

    @property
    def spatial_range(self) -> np.ndarray:
        """(bands,): the spatial features lie within ± these."""
        return np.ones(self.bands, np.float32)

    @property
    def spatial_unit(self) -> np.ndarray:
        """(bands,): the spatial features that a network's first layer scales to 1."""
        return self.spatial_range

    def feature_shape(self, label_frames: int | None) -> Shape:
        return (label_frames and label_frames * FRAMES_PER_LABEL, self.bands, self.planes)

    def extract(self, waveform: np.ndarray, *, history: np.ndarray | None = None) -> np.ndarray:
        keep_freed_memory()
        hop, window, before = (
            self.settings.hop_samples,
            # NumPy stays in float32 only if it scales the FFT, so the window undoes that.
            hann_window(self.settings) * self.settings.fft_samples,
            self.history_samples,
        )
        frames = len(waveform) // hop
        features = np.empty((frames, self.planes, self.bands), np.float32)
        signal = np.empty((waveform.shape[1], before + max(frames, 1) * hop), np.float32)
        signal[:, :before] = 0 if history is None else history.T
        signal[:, before:][:, : frames * hop] = waveform[: frames * hop].T
        framed = sliding_window_view(signal, len(window), axis=1)[:, ::hop]
        # Where the window sits in the FFT shifts the phase of all channels alike, which cancels.
        windowed = np.zeros((len(signal), _FRAMES_PER_CHUNK, self.settings.fft_samples), np.float32)
        for start in range(0, frames, _FRAMES_PER_CHUNK):
            some = slice(start, start + _FRAMES_PER_CHUNK)
            chunk = windowed[:, : frames - start]
            np.multiply(framed[:, some], window, chunk[..., : len(window)])
            spectrum = np.fft.rfft(chunk, norm="forward")[None]
            planes = self.compute(spectrum.real.copy(), spectrum.imag.copy())[0]
            features[some] = planes.swapaxes(0, 1)
        return features.swapaxes(1, 2)

    def to_features(self, planes: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty((len(planes), self.bands, self.planes), np.float32) if out is None else out
        np.multiply(planes, self._ranges, out.swapaxes(1, 2))
        return out

    def to_planes(self, features: np.ndarray) -> np.ndarray:
        return np.divide(features.swapaxes(1, 2), self._ranges, order="C")

    def silence(self, feature_frames: int) -> np.ndarray:
        planes = np.zeros((feature_frames, self.planes, self.bands), np.float32)
        planes[:, : self.level_planes] = SILENCE_DB
        return planes

    @cached_property
    def _ranges(self) -> np.ndarray:
        ranges = np.ones((self.planes, self.bands), np.float32)
        ranges[self.level_planes :] = self.spatial_range
        return ranges


class ArrayExtractor(SpectralExtractor):
    """Features of spaced capsules, which tell directions by the time that sound takes."""

    microphone: MicArray

    @cached_property
    def _recorded(self) -> np.ndarray:
        return recorded_bins(self.settings, self.microphone.sample_rate)

    def _directions_from_leads(self, pairs: np.ndarray, metres: np.ndarray) -> np.ndarray:
        """Directions (n, 3), from how much nearer (n, pairs) the second capsule of each is."""
        offsets = self.microphone.offsets * self.microphone.told_axes
        return metres @ np.linalg.pinv(offsets[pairs[:, 1]] - offsets[pairs[:, 0]]).T
