"""The waveform itself, for networks that bring their own front end."""

from dataclasses import dataclass

import numpy as np

from keras_seld.audio.microphones import ChannelSwap
from keras_seld.features.extractor import FeatureExtractor
from keras_seld.features.spectral import SpectralExtractor
from keras_seld.utils.constants import FRAMES_PER_LABEL
from keras_seld.utils.tensors import Shape


@dataclass(frozen=True)
class WaveformExtractor(FeatureExtractor):
    """Features are the samples, (samples, channels). Planes are (frames, channels, hop).

    Attributes:
        spectral: The features of the same audio, from which training estimates directions.
    """

    inputs = "waveform"
    spectral: SpectralExtractor | None = None

    @property
    def planes(self) -> int:
        return self.microphone.channel_count

    @property
    def bands(self) -> int:
        return self.settings.hop_samples

    def feature_shape(self, label_frames: int | None) -> Shape:
        return (label_frames and label_frames * FRAMES_PER_LABEL * self.bands, self.planes)

    def extract(self, waveform: np.ndarray, *, history: np.ndarray | None = None) -> np.ndarray:
        return waveform[: len(waveform) // self.bands * self.bands]

    def to_features(self, planes: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty((len(planes) * self.bands, self.planes), np.float32) if out is None else out
        out.reshape(-1, self.bands, self.planes)[:] = planes.swapaxes(1, 2)
        return out

    def to_planes(self, features: np.ndarray) -> np.ndarray:
        return features.reshape(-1, self.bands, self.planes).swapaxes(1, 2).copy()

    def silence(self, feature_frames: int) -> np.ndarray:
        return np.zeros((feature_frames, self.planes, self.bands), np.float32)

    def swap_channels(self, planes: np.ndarray, swap: ChannelSwap) -> np.ndarray:
        return swap.matrix @ planes

    def estimate_doa(self, planes: np.ndarray) -> np.ndarray:
        assert self.spectral is not None
        spectra = (self.spectral.extract(self.to_features(some)) for some in planes)
        return self.spectral.estimate_doa(np.stack(list(map(self.spectral.to_planes, spectra))))
