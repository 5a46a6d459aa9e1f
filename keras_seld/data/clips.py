"""A piece of a recording with its targets: the unit that is augmented and batched."""

from dataclasses import dataclass

import numpy as np

from keras_seld.accdoa import encode_targets
from keras_seld.corpus.loading import Example
from keras_seld.features import FRAMES_PER_LABEL, MEL_BANDS, PLANES, SILENCE_DB


@dataclass
class Clip:
    """Augmentations change a clip in place.

    Attributes:
        planes: (feature frames, 7, bands): four of dB, three of intensity within ±1.
        targets: (label frames, classes, tracks, 3).
        weights: (label frames,): 0 where the recording had ended, else 1.
    """

    planes: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    @property
    def levels(self) -> np.ndarray:
        return self.planes[:, :4]

    @property
    def intensity(self) -> np.ndarray:
        return self.planes[:, 4:]


def silent_planes(feature_frames: int) -> np.ndarray:
    planes = np.zeros((feature_frames, PLANES, MEL_BANDS), np.float32)
    planes[:, :4] = SILENCE_DB
    return planes


def cut_clip(
    example: Example,
    start: float,
    *,
    label_frames: int,
    classes: int,
    tracks: int,
    speed: float = 1.0,
) -> Clip:
    """The clip that begins at a label frame, padded with silence after the recording's end.

    At another speed than 1, frames are dropped or repeated, so the pitch stays as it is.
    """
    length = example.audio.label_frames

    def source_frames(count: int, first: float, available: int) -> np.ndarray:
        frames = (first + (np.arange(count) + 0.5) * speed).astype(int)
        return frames[frames < available]

    labels = source_frames(label_frames, start, length)
    frames = source_frames(
        len(labels) * FRAMES_PER_LABEL, start * FRAMES_PER_LABEL, length * FRAMES_PER_LABEL
    )
    planes = example.audio.planes(frames)
    if missing := label_frames * FRAMES_PER_LABEL - len(planes):
        planes = np.concatenate([planes, silent_planes(missing)])
    first = int(start)
    span = encode_targets(
        example.events,
        first_frame=first,
        label_frames=labels.max(initial=first) - first + 1,
        classes=classes,
        tracks=tracks,
    )
    targets = np.zeros((label_frames, *span.shape[1:]), np.float32)
    targets[: len(labels)] = span[labels - first]
    return Clip(planes, targets, (np.arange(label_frames) < len(labels)).astype(np.float32))
