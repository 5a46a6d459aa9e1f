"""Cutting overlapping stretches out of audio that is read only once."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np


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
