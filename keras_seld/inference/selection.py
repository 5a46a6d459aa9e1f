"""Reporting only some of a model's classes, or any sound without a class."""

import zlib
from collections.abc import Sequence

import numpy as np

from keras_seld.labels.accdoa import AccdoaLayout
from keras_seld.labels.classes import ANY_SOUND, class_positions
from keras_seld.labels.tracks import SAME_SOURCE_COSINE, track_lengths
from keras_seld.utils.errors import SELDError


class ClassSelection:
    """Which classes are reported.

    Attributes:
        layout: That of the tracks which `select` returns.
        thresholds: One for each of its classes.
    """

    def __init__(
        self,
        layout: AccdoaLayout,
        thresholds: np.ndarray,
        only: Sequence[str] | None,
        *,
        any_sound: bool,
    ) -> None:
        self._kept, self._any_sound = np.ones(len(layout.classes), bool), any_sound
        if only is not None:
            names = [only] if isinstance(only, str) else only
            if not names:
                raise SELDError("`only` names no class")
            kept = class_positions(names, layout.classes, owner="`only`")
            self._kept = np.isin(range(len(layout.classes)), kept)
        self.layout, self.thresholds = layout, thresholds
        if any_sound:
            self.layout = AccdoaLayout([ANY_SOUND], layout.tracks, layout.distance)
            self.thresholds = thresholds[self._kept].mean(keepdims=True)

    @property
    def identity(self) -> int:
        """A checksum that tells this selection from others."""
        return zlib.crc32(
            self._kept.tobytes() + self.thresholds.round(6).tobytes(), self._any_sound
        )

    def select(self, tracks: np.ndarray) -> np.ndarray:
        """Silence the classes that are not kept, so that the others keep their numbers."""
        if self._any_sound:
            return _pool_classes(tracks[..., self._kept, :, :])
        return tracks if self._kept.all() else tracks * self._kept[:, None, None]


def _pool_classes(tracks: np.ndarray) -> np.ndarray:
    """The tracks of one class that stands for all.

    A source whose class is in doubt has a short track in each of several classes. So the longest
    track is added up with all that point its way, and then the longest of the rest, and so on.
    """
    *leading, _, count, axes = tracks.shape
    rest = tracks.reshape(int(np.prod(leading)), -1, axes)
    sources = []
    for _ in range(count):
        lengths = track_lengths(rest)
        units = rest[..., :3] / np.maximum(lengths, 1e-12)
        longest = np.take_along_axis(units, lengths.argmax(axis=1)[:, None], axis=1)
        same = units @ longest.swapaxes(1, 2) > SAME_SOURCE_COSINE
        total = (rest * same).sum(axis=1)
        sources.append(total / np.maximum(track_lengths(total), 1))
        rest = rest * ~same
    return np.stack(sources, axis=1).reshape(*leading, 1, count, axes)
