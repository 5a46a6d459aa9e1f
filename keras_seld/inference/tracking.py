"""Source numbers that follow a source through time."""

import itertools
import math
from collections import defaultdict

from keras_seld.labels.events import Events

_NEAREST_COSINE = math.cos(math.radians(30))
_LONGEST_GAP_FRAMES = 5


class SourceTracker:
    """Numbers the sources of each class, in events that come frame by frame or all at once.

    A detection takes the number of the nearest source that was detected within 30 degrees in the
    last half second; failing that, the lowest number that is not in such use.
    """

    def __init__(self) -> None:
        self._recent: dict[int, dict[int, tuple[int, list[float]]]] = defaultdict(dict)

    def number(self, events: Events) -> Events:
        """The events with source numbers. Their rows must be in order of frame and class."""
        keys = zip(events.frame.tolist(), events.class_index.tolist(), strict=True)
        rows = zip(keys, events.direction.tolist(), strict=True)
        sources: list[int] = []
        for (frame, class_index), group in itertools.groupby(rows, key=lambda row: row[0]):
            sources += self._match(frame, class_index, [direction for _, direction in group])
        return events.replace(source=sources)

    def _match(self, frame: int, class_index: int, directions: list[list[float]]) -> list[int]:
        recent = self._recent[class_index] = {
            source: latest
            for source, latest in self._recent[class_index].items()
            if frame - latest[0] <= _LONGEST_GAP_FRAMES + 1
        }
        candidates = [
            (x * a + y * b + z * c, row, source)
            for row, (x, y, z) in enumerate(directions)
            for source, (_, (a, b, c)) in recent.items()
        ]
        matched: dict[int, int] = {}
        for cosine, row, source in sorted(candidates, reverse=True):
            if cosine > _NEAREST_COSINE and row not in matched and source not in matched.values():
                matched[row] = source
        for row, direction in enumerate(directions):
            if row not in matched:
                matched[row] = next(n for n in itertools.count() if n not in recent)
            recent[matched[row]] = (frame, direction)
        return [matched[row] for row in range(len(directions))]
