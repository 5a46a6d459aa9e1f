"""Hits, false alarms and misses for each class and segment."""

import itertools
import math
from dataclasses import astuple, dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np

from keras_seld.labels.events import Events
from keras_seld.utils.ambiguity import LEFT_RIGHT, Ambiguity
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND
from keras_seld.utils.geometry import angle_degrees

Metric = Literal["whole", "dcase2022", "dcase2024", "dcase2025", "detection"]


class Rule(NamedTuple):
    """How a metric counts.

    Attributes:
        segment_frames: The length of the segments in which sources are counted.
        whole: Whether it counts to the end of a recording, and not only of its references.
        distances: Whether a hit needs the right distance too.
        directions: Whether a hit needs the right direction.
        ambiguity: Which directions count as the same.
    """

    segment_frames: int = LABEL_FRAMES_PER_SECOND
    whole: bool = False
    distances: bool = False
    directions: bool = True
    ambiguity: Ambiguity = Ambiguity()


RULES: dict[Metric, Rule] = {
    "whole": Rule(whole=True),
    "dcase2022": Rule(),
    "dcase2024": Rule(1, distances=True),
    "dcase2025": Rule(1, distances=True, ambiguity=LEFT_RIGHT),
    "detection": Rule(whole=True, directions=False),
}
HIT_DEGREES = 20.0
HIT_RELATIVE_DISTANCE = 1.0

_MOST_PAIRINGS_TO_TRY = 200_000


class Count(IntEnum):
    """The columns of a tally."""

    REFERENCES = 0
    HITS = 1
    MISPLACED = 2  # paired, but too far off: the official "spatial false positives"
    FALSE_ALARMS = 3
    MISSES = 4
    DEGREES = 5  # the summed error of the pairs
    RANGED = 6  # the pairs in which both have a distance
    RELATIVE_DISTANCE = 7  # their summed error


@dataclass(frozen=True)
class Tally:
    """A row of counts for each segment and class in which something is or was found."""

    segment: np.ndarray
    class_index: np.ndarray
    counts: np.ndarray

    def where(self, rows: np.ndarray) -> "Tally":
        """The rows that a mask selects."""
        return Tally(self.segment[rows], self.class_index[rows], self.counts[rows])

    def with_class(self, index: int, other: "Tally") -> "Tally":
        """This tally, with the rows of one class taken from another."""
        ours, theirs = (
            self.where(self.class_index != index),
            other.where(other.class_index == index),
        )
        return Tally(*map(np.concatenate, zip(astuple(ours), astuple(theirs), strict=True)))

    def by_class(self, classes: int) -> np.ndarray:
        """(classes, counts): the sums over segments."""
        sums = [np.bincount(self.class_index, column, classes) for column in self.counts.T]
        return np.stack(sums, axis=-1)

    def errors(self) -> float:
        """The numerator of the error rate, in which a wrong class counts once, not twice."""
        _, segment = np.unique(self.segment, return_inverse=True)
        extra = self.counts[:, Count.MISPLACED] + self.counts[:, Count.FALSE_ALARMS]
        missed = self.counts[:, Count.MISSES]
        return float(np.maximum(np.bincount(segment, extra), np.bincount(segment, missed)).sum())


def tally(reference: Events, predicted: Events, classes: int, metric: Metric = "whole") -> Tally:
    """Compare the events of one recording."""
    truth, guess = (
        _Cells(e, classes, RULES[metric].segment_frames) for e in (reference, predicted)
    )
    keys = np.union1d(truth.segment_key, guess.segment_key)
    expected, found = truth.largest_counts(keys), guess.largest_counts(keys)

    # Errors are averaged over a segment for each row position in the reference's frames.
    segment_key, position, degrees, relative = _pair_sources(truth, guess)
    positions = position.max(initial=0) + 1
    pair_keys, pair = np.unique(
        np.searchsorted(keys, segment_key) * positions + position, return_inverse=True
    )
    mean_degrees = np.bincount(pair, degrees) / np.bincount(pair)
    ranged = np.bincount(pair, ~np.isnan(relative))
    mean_relative = np.bincount(pair, np.nan_to_num(relative)) / np.maximum(ranged, 1)
    hit = mean_degrees <= HIT_DEGREES
    if RULES[metric].distances:
        hit &= mean_relative <= HIT_RELATIVE_DISTANCE
    row = pair_keys // positions
    pairs = np.bincount(row, minlength=len(keys))

    # In both, but never in the same frame: officially, the *predicted* count is missed.
    disjoint = (pairs == 0) & (expected > 0) & (found > 0)
    counts = np.zeros((len(keys), len(Count)))
    counts[:, Count.REFERENCES] = expected
    counts[:, Count.HITS] = np.bincount(row, hit, len(keys))
    counts[:, Count.MISPLACED] = pairs - counts[:, Count.HITS]
    counts[:, Count.FALSE_ALARMS] = np.where(disjoint, 0, np.maximum(found - expected, 0))
    counts[:, Count.MISSES] = np.where(disjoint, found, np.maximum(expected - found, 0))
    counts[:, Count.DEGREES] = np.bincount(row, mean_degrees, len(keys))
    counts[:, Count.RANGED] = np.bincount(row, ranged > 0, len(keys))
    counts[:, Count.RELATIVE_DISTANCE] = np.bincount(row, mean_relative, len(keys))
    return Tally(keys // classes, keys % classes, counts)


class _Cells:
    """Events grouped by frame and class, with the rows of a group in their given order."""

    def __init__(self, events: Events, classes: int, segment_frames: int) -> None:
        row_keys = events.frame * classes + events.class_index
        order = np.argsort(row_keys, kind="stable")
        self.direction, self.metres = events.direction[order], events.distance_metres[order]
        self.key, self.start, self.size = np.unique(
            row_keys[order], return_index=True, return_counts=True
        )
        self.segment_key = self.key // classes // segment_frames * classes + self.key % classes

    def largest_counts(self, segment_keys: np.ndarray) -> np.ndarray:
        counts = np.zeros(len(segment_keys), np.int64)
        np.maximum.at(counts, np.searchsorted(segment_keys, self.segment_key), self.size)
        return counts

    def directions(self, cells: np.ndarray, size: int) -> np.ndarray:
        """(cells, size, 3) for cells that all have that many rows."""
        return self.direction[self.start[cells, None] + np.arange(size)]


def _pair_sources(truth: _Cells, guess: _Cells) -> tuple[np.ndarray, ...]:
    """For each pair of least total angle: its segment key, reference position and two errors."""
    _, ours, theirs = np.intersect1d(truth.key, guess.key, assume_unique=True, return_indices=True)
    base = guess.size.max(initial=0) + 1
    shapes = truth.size[ours] * base + guess.size[theirs]
    parts = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0))]
    for shape in np.unique(shapes):
        rows, columns = divmod(shape, base)
        alike = shapes == shape
        costs = angle_degrees(
            truth.directions(ours[alike], rows)[:, :, None],
            guess.directions(theirs[alike], columns)[:, None],
        )
        row, column = _cheapest_pairs(costs)
        degrees = costs[np.arange(len(costs))[:, None], row, column]
        keys = np.repeat(truth.segment_key[ours[alike]], row.shape[1])
        metres = truth.metres[truth.start[ours[alike], None] + row]
        relative = np.abs(guess.metres[guess.start[theirs[alike], None] + column] - metres) / metres
        parts.append((keys, row.ravel(), degrees.ravel(), relative.ravel()))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _cheapest_pairs(costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns (cells, pairs) with the least sum in costs (cells, rows, columns)."""
    _, rows, columns = costs.shape
    if rows > columns:
        return _cheapest_pairs(costs.swapaxes(1, 2))[::-1]
    if len(costs) * math.perm(columns, rows) > _MOST_PAIRINGS_TO_TRY:
        from scipy.optimize import linear_sum_assignment  # takes longer to import than scoring does

        column = np.array([linear_sum_assignment(cost)[1] for cost in costs])
    else:
        pairings = np.array(list(itertools.permutations(range(columns), rows)))
        column = pairings[costs[:, range(rows), pairings].sum(axis=2).argmin(axis=1)]
    return np.broadcast_to(np.arange(rows), column.shape), column
