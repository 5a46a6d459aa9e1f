"""Covering a recording with overlapping windows."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from keras_seld.features import FeatureExtractor
from keras_seld.utils.constants import FRAMES_PER_LABEL


class Window(NamedTuple):
    """Where a window starts, and the label frames to which its centre is the nearest."""

    start: int
    first: int
    stop: int

    def own(self, values: np.ndarray) -> np.ndarray:
        """Of values for each of the window's frames, those of the frames that it is nearest to."""
        return values[self.first - self.start : self.stop - self.start]


def plan_windows(label_frames: int, window: int, hop: int) -> list[Window]:
    """Windows every `hop` frames. The last ends with the recording."""
    last = max(label_frames - window, 0)
    starts = [*range(0, last, hop), last]
    borders = [(a + b + window + 1) // 2 for a, b in pairwise(starts)]
    return list(map(Window, starts, [0, *borders], [*borders, label_frames]))


class SlidingFeatures:
    """The features of the last window of a stream. Each frame of them is computed only once."""

    def __init__(self, extractor: FeatureExtractor, label_frames: int) -> None:
        self._extractor, self._size = extractor, label_frames * extractor.steps_per_label
        self._silence = extractor.to_features(extractor.silence(label_frames * FRAMES_PER_LABEL))
        self._features, self._end = self._silence[:0], 0
        history = (extractor.history_samples, extractor.microphone.channel_count)
        self._samples = [np.zeros(history, np.float32)]

    def add(self, samples: np.ndarray) -> None:
        """Take the stream's next samples."""
        self._samples.append(samples)

    def ending_at(self, end: int) -> np.ndarray:
        """The window that ends with a label frame; early on, the first one, ending in silence."""
        extractor, before = self._extractor, self._extractor.history_samples
        count = (end - self._end) * FRAMES_PER_LABEL * extractor.settings.hop_samples
        samples = np.concatenate(self._samples)
        if (missing := before + count - len(samples)) > 0:
            samples = np.pad(samples, [(0, missing), (0, 0)])
        new = extractor.extract(samples[before:][:count], history=samples[:before])
        self._samples, self._end = [samples[count:]], end
        self._features = np.concatenate([self._features, new])[-self._size :]
        if len(self._features) < self._size:
            return np.concatenate([self._features, self._silence[len(self._features) :]])
        return self._features
