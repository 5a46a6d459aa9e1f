"""A piece of a recording with its targets: the unit that is augmented and batched."""

from dataclasses import dataclass

import numpy as np

from keras_seld.datasets.loading import Example
from keras_seld.features import FOA, SILENCE_DB, FeatureSet
from keras_seld.labels.accdoa import encode_targets
from keras_seld.utils.constants import FRAMES_PER_LABEL


@dataclass
class Clip:
    """Augmentations change a clip in place.

    Attributes:
        planes: (feature frames, planes, bands): four of dB, then spatial ones within ±1.
        targets: (label frames, classes, tracks, axes).
        weights: (label frames,): 0 where the recording had ended, else 1.
        kind: Of the features.
    """

    planes: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    kind: FeatureSet = FOA

    @property
    def levels(self) -> np.ndarray:
        return self.planes[:, :4]

    @property
    def spatial(self) -> np.ndarray:
        return self.planes[:, 4:]

    @property
    def by_band(self) -> np.ndarray:
        """The planes whose last axis is frequency."""
        return self.planes if self.kind.spatial_is_by_band else self.levels


def silent_planes(feature_frames: int, kind: FeatureSet = FOA) -> np.ndarray:
    planes = np.zeros((feature_frames, kind.planes, kind.bands), np.float32)
    planes[:, :4] = SILENCE_DB
    return planes


def cut_clip(
    example: Example,
    start: float,
    *,
    label_frames: int,
    classes: int,
    tracks: int,
    distance: bool = False,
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
        planes = np.concatenate([planes, silent_planes(missing, example.audio.kind)])
    first = int(start)
    span = encode_targets(
        example.events,
        first_frame=first,
        label_frames=labels.max(initial=first) - first + 1,
        classes=classes,
        tracks=tracks,
        distance=distance,
    )
    targets = np.zeros((label_frames, *span.shape[1:]), np.float32)
    targets[: len(labels)] = span[labels - first]
    weights = (np.arange(label_frames) < len(labels)).astype(np.float32)
    return Clip(planes, targets, weights, example.audio.kind)
