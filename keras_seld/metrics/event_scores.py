"""Scoring whole events by their class, onset and direction."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from keras_seld.labels.whole_events import WholeEvent
from keras_seld.metrics.counts import HIT_DEGREES
from keras_seld.utils.geometry import angle_degrees

_ONSET_FRAMES = 2


def count_event_hits(reference: Sequence[WholeEvent], found: Sequence[WholeEvent]) -> int:
    """How many true events have a found one of their class, within 0.2 s of onset and 20 degrees.

    Both lists are in order of their onsets. A found event counts for one true event at most.
    """
    onsets, taken = [event.first_frame for event in found], set()
    for truth in reference:
        first = bisect_left(onsets, truth.first_frame - _ONSET_FRAMES)
        angles = {
            index: float(angle_degrees(truth.direction, found[index].direction))
            for index in range(first, bisect_right(onsets, truth.first_frame + _ONSET_FRAMES))
            if index not in taken and found[index].class_name == truth.class_name
        }
        near = [index for index, angle in angles.items() if not angle > HIT_DEGREES]
        if near:
            taken.add(min(near, key=angles.__getitem__))
    return len(taken)


def event_f_score(
    references: Sequence[Sequence[WholeEvent]], found: Sequence[Sequence[WholeEvent]]
) -> float:
    """The F-score of whole events, pooled over the classes and over some recordings."""
    hits = sum(map(count_event_hits, references, found))
    return 2 * hits / max(sum(map(len, [*references, *found])), 1)
