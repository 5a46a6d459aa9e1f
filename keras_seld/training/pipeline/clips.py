"""A piece of a recording with its targets: the unit that is augmented and batched."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from keras_seld.datasets.loading import Example
from keras_seld.features import FeatureExtractor, SpectralExtractor, WaveformExtractor
from keras_seld.features.spectra import NEUTRAL_DB, SILENCE_DB, bin_frequencies, mel_bank
from keras_seld.labels.accdoa import AccdoaLayout
from keras_seld.utils.constants import FRAMES_PER_LABEL

NEPERS_PER_DB = np.float32(np.log(10) / 10)


@dataclass
class Clip(ABC):
    """Audio with targets. The methods are what augmentations are made of, and work in place.

    Attributes:
        planes: (feature frames, planes, bands), as the extractor defines them.
        targets: (label frames, classes, tracks, axes).
        weights: (label frames,): 0 where the recording had ended, else 1.
    """

    planes: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    extractor: FeatureExtractor

    @property
    @abstractmethod
    def frequency_bands(self) -> int:
        """How many bands `amplify` and `mask_bands` count."""

    @abstractmethod
    def first_channel_db(self, frames: slice) -> np.ndarray:
        """The first channel's level (frames, bands) in some feature frames."""

    @abstractmethod
    def amplify(self, gain_db: np.ndarray | float) -> None:
        """Add a gain, by band or by channel and band, to all but digital silence."""

    @abstractmethod
    def add(self, other: Self) -> None:
        """Mix in another clip's audio."""

    @abstractmethod
    def mask_bands(self, bands: slice) -> None:
        """Blank some frequency bands."""

    @abstractmethod
    def mask_frames(self, frames: slice) -> None:
        """Blank some feature frames."""


class SpectralClip(Clip):
    """Planes of levels in dB, and then spatial planes within ±1."""

    extractor: SpectralExtractor

    @property
    def levels(self) -> np.ndarray:
        return self.planes[:, : self.extractor.level_planes]

    @property
    def spatial(self) -> np.ndarray:
        return self.planes[:, self.extractor.level_planes :]

    @property
    def frequency_bands(self) -> int:
        return self.extractor.bands

    def first_channel_db(self, frames: slice) -> np.ndarray:
        return self.planes[frames, 0]

    def amplify(self, gain_db: np.ndarray | float) -> None:
        gains = np.zeros(self.planes.shape[1:], np.float32)  # whole frames are the faster to add to
        gains[: self.extractor.level_planes] = gain_db
        floor = SILENCE_DB + 1e-3
        if self.planes.min() > floor - gains.min():
            self.planes += gains
        else:
            np.maximum(self.planes + gains * (self.planes > floor), SILENCE_DB, out=self.planes)

    def add(self, other: Self) -> None:
        """Powers add, and the spatial planes blend."""
        powers = np.empty((2, *self.levels.shape), np.float32)
        for power, levels in zip(powers, (self.levels, other.levels), strict=True):
            np.exp(np.multiply(levels, NEPERS_PER_DB, out=power), out=power)
        self.extractor.blend(self.spatial, other.spatial, powers)
        total = np.add(powers[0], powers[1], out=powers[0])
        np.multiply(np.log(total, out=total), 1 / NEPERS_PER_DB, out=self.levels)

    def mask_bands(self, bands: slice) -> None:
        self.mask_cells(slice(None), bands)

    def mask_frames(self, frames: slice) -> None:
        self.levels[frames], self.spatial[frames] = NEUTRAL_DB, 0

    def mask_cells(self, frames: Any, bands: Any) -> None:
        """Fill cells with what a model scales to zero. Planes of lags are left alone."""
        self.levels[frames, :, bands] = NEUTRAL_DB
        if self.extractor.spatial_is_by_band:
            self.spatial[frames, :, bands] = 0


class WaveformClip(Clip):
    """The samples themselves. Its frequency bands are the mel bands of the feature settings."""

    extractor: WaveformExtractor

    @property
    def frequency_bands(self) -> int:
        return self.extractor.settings.mel_bands

    def first_channel_db(self, frames: slice) -> np.ndarray:
        power = np.square(self.planes[frames, 0]).mean(axis=1, keepdims=True)
        return 10 * np.log10(power + 1e-12)

    def amplify(self, gain_db: np.ndarray | float) -> None:
        from scipy.fft import irfft, rfft, rfftfreq

        gains = np.exp(np.atleast_2d(gain_db) * (NEPERS_PER_DB / 2), dtype=np.float32)
        if gains.shape[1] == 1:
            self.planes *= gains
            return
        settings, samples = self.extractor.settings, self.extractor.to_features(self.planes)
        centres = bin_frequencies(settings)[mel_bank(settings).argmax(axis=0)]
        frequencies = rfftfreq(len(samples), 1 / settings.sample_rate)
        response = np.array([np.interp(frequencies, centres, row) for row in gains], np.float32)
        filtered = irfft(rfft(samples, axis=0) * response.T, len(samples), axis=0)
        self.planes = self.extractor.to_planes(filtered)

    def add(self, other: Self) -> None:
        self.planes += other.planes

    def mask_bands(self, bands: slice) -> None:
        gain_db = np.zeros(self.frequency_bands)
        gain_db[bands] = SILENCE_DB
        self.amplify(gain_db)

    def mask_frames(self, frames: slice) -> None:
        self.planes[frames] = 0


def cut_clip(
    example: Example, start: float, label_frames: int, layout: AccdoaLayout, *, speed: float = 1.0
) -> Clip:
    """The clip that begins at a label frame, padded with silence after the recording's end.

    At another speed than 1, frames are dropped or repeated, so the pitch stays as it is.
    """
    length, extractor = example.audio.label_frames, example.audio.extractor

    def source_frames(count: int, first: float, available: int) -> np.ndarray:
        frames = (first + (np.arange(count) + 0.5) * speed).astype(int)
        return frames[frames < available]

    labels = source_frames(label_frames, start, length)
    frames = source_frames(
        len(labels) * FRAMES_PER_LABEL, start * FRAMES_PER_LABEL, length * FRAMES_PER_LABEL
    )
    planes = example.audio.planes(frames)
    if missing := label_frames * FRAMES_PER_LABEL - len(planes):
        planes = np.concatenate([planes, extractor.silence(missing)])
    first = int(start)
    span = layout.encode(
        example.events, first_frame=first, label_frames=labels.max(initial=first) - first + 1
    )
    targets = np.zeros(layout.target_shape(label_frames), np.float32)
    targets[: len(labels)] = span[labels - first]
    weights = (np.arange(label_frames) < len(labels)).astype(np.float32)
    if isinstance(extractor, SpectralExtractor):
        return SpectralClip(planes, targets, weights, extractor)
    return WaveformClip(planes, targets, weights, extractor)
