"""What the rest of the package needs to know of a type of features."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from keras_seld.audio.microphones import ChannelSwap, Microphone
from keras_seld.features.settings import FeatureSettings, Inputs
from keras_seld.utils.constants import FRAMES_PER_LABEL
from keras_seld.utils.tensors import Shape


@dataclass(frozen=True)
class FeatureExtractor(ABC):
    """Turns one microphone's waveform into what a network takes.

    Networks take *features*, whose first axis is time. The cache and the augmentations work on
    *planes*, (feature frames, planes, bands), which hold the same values in a handier order.

    Attributes:
        microphone: The format of the waveform: AmbiX, or an array's own signals.
        settings: The waveform's rate, and how it is cut into frames and bands.
    """

    inputs: ClassVar[Inputs]
    microphone: Microphone
    settings: FeatureSettings

    @property
    @abstractmethod
    def planes(self) -> int:
        """The number of planes."""

    @property
    @abstractmethod
    def bands(self) -> int:
        """The number of values that a plane has in each feature frame."""

    @abstractmethod
    def feature_shape(self, label_frames: int | None) -> Shape:
        """The shape of the features of so many label frames, or of any number for None."""

    @abstractmethod
    def extract(self, waveform: np.ndarray, *, history: np.ndarray | None = None) -> np.ndarray:
        """The features of the whole feature frames in a waveform (samples, channels).

        `history` is the `history_samples` before the waveform. By default they are silence.
        """

    @abstractmethod
    def to_features(self, planes: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Features from planes."""

    @abstractmethod
    def to_planes(self, features: np.ndarray) -> np.ndarray:
        """Planes from features."""

    @abstractmethod
    def silence(self, feature_frames: int) -> np.ndarray:
        """The planes of digital silence."""

    @abstractmethod
    def swap_channels(self, planes: np.ndarray, swap: ChannelSwap) -> np.ndarray:
        """The planes that the audio would have after a channel swap."""

    @abstractmethod
    def estimate_doa(self, planes: np.ndarray) -> np.ndarray:
        """Vectors (n, 3) towards one source each, from planes (n, frames, planes, bands).

        They are up to about 1 long, and short where there is no clear direction of arrival.
        """

    @property
    def channel_swaps(self) -> list[ChannelSwap]:
        """The swaps that `swap_channels` takes. The identity comes first."""
        return self.microphone.channel_swaps

    @property
    def steps_per_label(self) -> int:
        """How many steps along the features' first axis make a label frame."""
        return self.feature_shape(1)[0]

    @property
    def history_samples(self) -> int:
        """How far a feature frame's window reaches back before the frame's own 20 ms."""
        return self.settings.window_samples - self.settings.hop_samples

    def stream(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The features of audio that comes in blocks of any size, block by block.

        Silence completes the last label frame.
        """
        before, step = self.history_samples, FRAMES_PER_LABEL * self.settings.hop_samples
        pending = np.zeros((before, self.microphone.channel_count), np.float32)
        for block in blocks:
            pending = np.concatenate([pending, block])
            if usable := (len(pending) - before) // step * step:
                yield self.extract(pending[before:][:usable], history=pending[:before])
                pending = pending[usable:]
        if len(pending) > before:
            tail = np.pad(pending, [(0, before + step - len(pending)), (0, 0)])
            yield self.extract(tail[before:], history=tail[:before])
