"""Covering a recording with overlapping windows."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    """Where a window starts, and the label frames to which its centre is the nearest."""

    start: int
    first: int
    stop: int

    def own(self, values: np.ndarray) -> np.ndarray:
        """Of values for each of the window's frames, those of the frames that it is nearest to."""
        return values[self.first - self.start : self.stop - self.start]


def plan_windows(label_frames: int, window: int, hop: int | None = None) -> list[Window]:
    """Windows every `hop` frames, by default half a window. The last ends with the recording."""
    last = max(label_frames - window, 0)
    starts = [*range(0, last, hop or max(window // 2, 1)), last]
    borders = [(a + b + window + 1) // 2 for a, b in pairwise(starts)]
    return list(map(Window, starts, [0, *borders], [*borders, label_frames]))


def read_spans(
    blocks: Iterable[np.ndarray], spans: Sequence[tuple[int, int]]
) -> Iterator[np.ndarray]:
    """The samples from each start to its stop, of audio that comes in blocks (samples, channels).

    Spans may overlap but must move forward. Past the end of the audio there is silence. All
    blocks are read, and there must be one at least.
    """
    source = iter(blocks)
    held, position = next(source), 0
    for start, stop in spans:
        parts, end = [held[start - position :]], position + len(held)
        while end < stop:
            block = next(source, None)
            if block is None:
                block = np.zeros((stop - end, held.shape[1]), np.float32)
            parts.append(block[max(start - end, 0) :])
            end += len(block)
        held, position = np.concatenate(parts), start
        yield held[: stop - start]
    for _ in source:
        pass
