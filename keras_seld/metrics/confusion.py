"""What became of each true source in each frame: found, taken for another class, or missed."""

from typing import NamedTuple

import numpy as np

from keras_seld.labels.events import Events
from keras_seld.metrics.counts import HIT_DEGREES
from keras_seld.utils.geometry import angle_degrees

NOTHING = -1


class Matches(NamedTuple):
    """The frame-by-frame comparison of one recording.

    Attributes:
        found_as: For each reference row, the class that was predicted there, or `NOTHING`.
        degrees: For each reference row, the angle to that prediction, or NaN.
        spare: The class of each predicted row that stands for no reference.
    """

    found_as: np.ndarray
    degrees: np.ndarray
    spare: np.ndarray


def match_sources(reference: Events, predicted: Events) -> Matches:
    """Pair rows of one frame within 20 degrees: those of one class first, and the nearest first."""
    first, stop = (np.searchsorted(predicted.frame, reference.frame, s) for s in ("left", "right"))
    ours = np.repeat(np.arange(len(reference)), stop - first)
    theirs = np.arange(len(ours)) - np.searchsorted(ours, ours) + first[ours]
    angles = angle_degrees(reference.direction[ours], predicted.direction[theirs])
    other_class = reference.class_index[ours] != predicted.class_index[theirs]
    order = np.lexsort([angles, other_class])
    pairs = order[angles[order] <= HIT_DEGREES]
    found_as, degrees = np.full(len(reference), NOTHING), np.full(len(reference), np.nan)
    used = np.zeros(len(predicted), bool)
    while len(pairs):  # each round takes the pairs that are the best of both their rows
        our_best, their_best = (
            np.unique(side[pairs], return_index=True)[1] for side in (ours, theirs)
        )
        best = pairs[np.intersect1d(our_best, their_best)]
        found_as[ours[best]], degrees[ours[best]] = (
            predicted.class_index[theirs[best]],
            angles[best],
        )
        used[theirs[best]] = True
        pairs = pairs[(found_as[ours[pairs]] == NOTHING) & ~used[theirs[pairs]]]
    return Matches(found_as, degrees, predicted.class_index[~used])
