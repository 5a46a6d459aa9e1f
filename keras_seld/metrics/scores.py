"""From counts to scores: macro, micro, per class, and with jackknife intervals."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from keras_seld.labels.classes import (
    Classes,
    are_numbered,
    chosen_classes,
    class_names,
    merge_classes,
)
from keras_seld.labels.events import BLOCK_ROWS, Events, require_one_numbering
from keras_seld.metrics.counts import RULES, Count, Metric, tally
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND
from keras_seld.utils.errors import SELDError, listed

Average = Literal["macro", "micro"]

Recordings: TypeAlias = Mapping[str, tuple[Events, Events]]
"""References and predictions. The keys say in errors which reference is meant."""


_FRAMES_PER_HOUR = 3600 * LABEL_FRAMES_PER_SECOND


class _Measure(NamedTuple):
    title: str
    style: str
    highest: float

    def span(self, bounds: Sequence[float]) -> str:
        """An interval as text."""
        return " to ".join(map(self.style.format, bounds))

    def change(self, difference: Sequence[float] | None) -> str:
        """A difference and its interval as text."""
        if not difference:
            return ""
        return "{} (95 %: {} to {})".format(*map(self.style.replace(":", ":+").format, difference))


MEASURES = {
    "error_rate": _Measure("error rate", "{:.3f}", math.inf),
    "f_score": _Measure("F-score", "{:.1%}", 1),
    "localization_error": _Measure("localization error", "{:.1f}°", 180),
    "localization_recall": _Measure("localization recall", "{:.1%}", 1),
    "relative_distance_error": _Measure("rel. distance error", "{:.3f}", math.inf),
    "seld_score": _Measure("SELD score", "{:.3f}", math.inf),
}


@dataclass(frozen=True)
class ClassScores:
    """The scores of one class, as `Scores.per_class` holds them.

    What is counted is sources in one-second segments or, for `"dcase2024"`, in label frames.

    Attributes:
        references: How many sources the references have.
        f_score: The location-dependent F-score, from 0 to 1.
        precision: The fraction of the predicted sources that are hits.
        recall: The fraction of the reference sources that are hits.
        localization_error: The mean angle between paired sources, in degrees; 180 without pairs,
            and `None` if directions were not scored.
        localization_recall: The fraction of the reference sources that are paired, at any angle.
        relative_distance_error: The mean of |predicted - true| / true over the pairs, or `None`
            if no pair has two distances.
        seld_score: The SELD score of this class, with the error rate of all classes.
        false_alarms_per_hour: The predicted sources beyond those of the references, for each hour
            that was scored.

    Example:
        >>> events = keras_seld.read_labels("recording.csv")
        >>> keras_seld.score(events, events[:0]).per_class["low"].recall
        0.0
    """

    references: int
    f_score: float
    precision: float
    recall: float
    localization_error: float | None
    localization_recall: float
    relative_distance_error: float | None
    seld_score: float
    false_alarms_per_hour: float


@dataclass(frozen=True)
class Scores:
    """The result of `score` and `evaluate`. Printing it shows a table.

    Attributes:
        error_rate: The errors for each reference source, from 0 upwards. Lower is better.
        f_score: The location-dependent F-score, from 0 to 1.
        localization_error: The mean angle between paired sources, in degrees; or `None` if
            directions were not scored.
        localization_recall: The fraction of the reference sources that are paired, at any angle.
        relative_distance_error: The mean of |predicted - true| / true over the pairs, or `None`
            if no pair has two distances.
        seld_score: The mean of the metric's errors; 0 is perfect.
        metric: The rule that was followed, as `score` names it.
        average: `"macro"` or `"micro"`.
        recordings: How many recordings were scored.
        per_class: The `ClassScores` of each class, by its name.
        intervals: The 95 % jackknife interval of each score by its name, if that was asked for.
        unscored_predictions: How many predicted rows lie after the last scored segment of their
            recording. By default there are none.
        absent_classes: The classes with no reference. They count as failed in a macro mean.
        differences: If another system was given, each score less that system's, followed by the
            two ends of the 95 % interval of that difference.

    Example:
        >>> events = keras_seld.read_labels("recording.csv")
        >>> scores = keras_seld.score(events, events)
        >>> scores.f_score, scores.error_rate
        (1.0, 0.0)
    """

    error_rate: float
    f_score: float
    localization_error: float | None
    localization_recall: float
    relative_distance_error: float | None
    seld_score: float
    metric: Metric
    average: Average
    recordings: int
    per_class: dict[str, ClassScores]
    intervals: dict[str, tuple[float, float]] | None
    unscored_predictions: int
    absent_classes: list[str]
    differences: dict[str, tuple[float, float, float]] | None = None

    @property
    def heading(self) -> str:
        """What was scored, and by which rule."""
        rules = {"whole": "every prediction counted", "detection": "detection alone"}
        rule = rules.get(self.metric, self.metric)
        return f"{self.average.capitalize()} average, {self.recordings} recording(s), {rule}"

    def to_dict(self) -> dict[str, Any]:
        """Convert the scores to plain values, which JSON can hold.

        Returns:
            The attributes by name, with a dict for each class.

        Example:
            >>> events = keras_seld.read_labels("recording.csv")
            >>> keras_seld.score(events, events).to_dict()["per_class"]["low"]["f_score"]
            1.0
        """
        return asdict(self)

    def __str__(self) -> str:
        width = max(map(len, [*self.per_class, "class"]))
        lines = [
            f"{'class':{width}}  references  F-score  precision  recall  loc. error  "
            "loc. recall  false alarms/h"
        ]
        lines += [
            f"{name:{width}}  {s.references:10d}  {s.f_score:7.1%}  {s.precision:9.1%}  "
            f"{s.recall:6.1%}  {_degrees(s.localization_error):>10}  "
            f"{s.localization_recall:11.1%}  "
            f"{s.false_alarms_per_hour:14.0f}"
            for name, s in self.per_class.items()
        ]
        lines += ["", f"{self.heading}:"]
        for key, measure in MEASURES.items():
            if getattr(self, key) is None:
                continue
            lines.append(f"  {measure.title:20}{measure.style.format(getattr(self, key)):>7}")
            if self.intervals and key in self.intervals:
                lines[-1] += f"   95 %: {measure.span(self.intervals[key])}"
            if self.differences and key in self.differences:
                lines[-1] += f"   less the other's: {measure.change(self.differences[key])}"
        if self.absent_classes:
            lines.append(f"Not in the references: {listed(self.absent_classes)}.")
        if self.unscored_predictions:
            lines.append(
                f"{self.unscored_predictions} predicted rows lie after the last scored "
                "segment of their recording, and cost nothing."
            )
        return "\n".join(lines)


def _degrees(error: float | None) -> str:
    return "" if error is None else f"{error:.1f}°"


def score(
    reference: Events | Sequence[Events],
    predicted: Events | Sequence[Events],
    *,
    classes: Classes | None = None,
    metric: Metric = "whole",
    average: Average = "macro",
    intervals: bool = False,
    label_frames: int | Sequence[int] | None = None,
) -> Scores:
    """Score predicted events against the true ones, matching their classes by name.

    Args:
        reference: The true `Events` of one recording, or a list with those of several.
        predicted: The predicted `Events` of the same recordings, in the same order.
        classes: The names or the count of all classes, including those that do not occur.
            Defaults to the names of the references, or else those of the predictions.
        metric: The default, `"whole"`, has the metrics of DCASE 2022 and counts every prediction.
            `"dcase2022"` is the official rule of 2022 and 2023, which stops with a recording's
            last reference. `"dcase2024"` is that of 2024, by frames and with distances, and
            `"dcase2025"` is the same on folded azimuths. `"detection"` ignores directions, and is
            taken by default if a reference has none.
        average: The default, `"macro"`, weighs classes alike; `"micro"` weighs events alike.
        intervals: Whether to add 95 % intervals, by leaving out one recording at a time. Defaults
            to `False`.
        label_frames: The length of each recording in frames of 100 ms, or one for all. Exactly
            that much is then scored, under any metric. By default, the metric decides.

    Returns:
        The `Scores`.

    Raises:
        SELDError: If the classes are not known or do not match, if the lists differ in length,
            or if `"dcase2024"` lacks distances.

    Example:
        >>> truth = keras_seld.Events.from_polar([0, 1], 0, 0, 90, 0, classes=["dog", "door"])
        >>> found = keras_seld.Events.from_polar([0, 1], 1, 0, 80, 0, classes=["door", "dog"])
        >>> dog = keras_seld.score(truth, found).per_class["dog"]
        >>> dog.f_score, round(dog.localization_error)
        (1.0, 10)
    """
    references = [reference] if isinstance(reference, Events) else list(reference)
    predictions = [predicted] if isinstance(predicted, Events) else list(predicted)
    if not references or len(references) != len(predictions):
        raise SELDError(f"{len(references)} references, but {len(predictions)} predictions")
    names = _common_classes(references, predictions, classes)
    return score_recordings(
        {
            f"reference {number}": (
                truth.with_classes(names, owner="a reference"),
                guess.with_classes(names, owner="a prediction"),
            )
            for number, (truth, guess) in enumerate(zip(references, predictions, strict=True), 1)
        },
        names if classes is None else class_names(classes),
        metric=metric,
        average=average,
        intervals=intervals,
        label_frames=label_frames,
    )


def _common_classes(
    references: Sequence[Events], predictions: Sequence[Events], classes: Classes | None
) -> tuple[str, ...]:
    """The list by which both sides are numbered."""
    if classes is not None and not are_numbered(given := class_names(classes)):
        return given
    everything = [*references, *predictions]
    stated = merge_classes(events.classes for events in references)
    if stated is None or are_numbered(stated):
        stated = merge_classes(events.classes for events in everything)
    if classes is None and stated is None:
        raise SELDError("the events have no class names; pass `classes`")
    names = chosen_classes(classes, stated, owner="the table of events")
    require_one_numbering(everything, names)
    return names


class _Counted(NamedTuple):
    """For each recording: its counts (classes, counts), its errors, and its number of segments."""

    counts: np.ndarray
    errors: np.ndarray
    segments: np.ndarray
    unscored: int


def score_recordings(
    recordings: Recordings,
    names: Sequence[str],
    *,
    metric: Metric,
    average: Average,
    intervals: bool = False,
    label_frames: int | Sequence[int] | None = None,
    against: Recordings | None = None,
) -> Scores:
    """Score pairs of references and predictions that number their classes as `names` does."""
    if average not in ("macro", "micro"):
        raise SELDError(f"`average` must be macro or micro, not {average!r}")
    metric = usable_metric(recordings, metric)
    counted = _count(recordings, len(names), metric, label_frames)
    total, errors = counted.counts.sum(axis=0), counted.errors.sum()
    frames = counted.segments.sum() * RULES[metric].segment_frames
    bounds = differences = None
    if intervals:
        bounds = {
            key: (max(low, 0.0), min(high, MEASURES[key].highest))
            for key, (_, low, high) in _jackknife(_subsets(counted, average, metric)).items()
        }
    if against is not None:
        ours = _subsets(counted, average, metric)
        theirs = _subsets(_count(against, len(names), metric, label_frames), average, metric)
        differences = _jackknife({key: ours[key] - theirs[key] for key in ours})
    return Scores(
        **_plain(averaged_scores(total, errors, average, metric), metric),
        metric=metric,
        average=average,
        recordings=len(recordings),
        per_class=_class_scores(names, total, errors, metric, hours=frames / _FRAMES_PER_HOUR),
        intervals=bounds,
        unscored_predictions=counted.unscored,
        absent_classes=[name for name, row in zip(names, total, strict=True) if not row[0]],
        differences=differences,
    )


def usable_metric(recordings: Recordings, metric: Metric) -> Metric:
    """The metric, or "detection" in place of the default if some events have no direction."""
    if metric not in RULES:
        raise SELDError(f"`metric` must be one of {listed(RULES)}, not {metric!r}")
    for name, pair in recordings.items():
        if metric != "detection" and any(np.isnan(events.direction).any() for events in pair):
            if metric != "whole":
                raise SELDError(f"{metric} needs directions, which the events of {name} lack")
            return "detection"
    return metric


def _count(
    recordings: Recordings, classes: int, metric: Metric, label_frames: int | Sequence[int] | None
) -> _Counted:
    rule = RULES[metric]
    if rule.distances:
        _require_distances(recordings, metric)
    if label_frames is None:
        label_frames = [_scored_frames(*pair, whole=rule.whole) for pair in recordings.values()]
    elif np.size(label_frames) not in (1, len(recordings)):
        raise SELDError(f"{np.size(label_frames)} lengths, but {len(recordings)} recordings")
    segments = -(-np.broadcast_to(label_frames, len(recordings)) // rule.segment_frames)
    counts = np.zeros((len(recordings), classes, len(Count)))
    errors, unscored = np.zeros(len(recordings)), 0
    for index, (pair, end) in enumerate(zip(recordings.values(), segments, strict=True)):
        for block in _blocks(*pair, rule.segment_frames):
            truth, guess = (events.folded(rule.ambiguity) for events in block)
            if rule.distances:  # the official baseline predicts 0 m now and then, which is scored
                guess = guess.replace(distance_metres=np.nan_to_num(guess.distance_metres))
            if not rule.directions:
                truth, guess = (events.replace(direction=(1, 0, 0)) for events in (truth, guess))
            whole = tally(truth, guess, classes, metric)
            scored = whole.where(whole.segment < end)
            counts[index] += scored.by_class(classes)
            errors[index] += scored.errors()
            unscored += int(np.count_nonzero(guess.frame >= end * rule.segment_frames))
    return _Counted(counts, errors, segments, unscored)


def _blocks(truth: Events, guess: Events, segment_frames: int) -> Iterator[tuple[Events, Events]]:
    """A recording in stretches of whole segments, whose counts add up to those of all of it."""
    frames = np.concatenate([events.frame[BLOCK_ROWS::BLOCK_ROWS] for events in (truth, guess)])
    if not len(frames):
        yield truth, guess
        return
    cuts = np.unique(frames // segment_frames) * segment_frames
    ours, theirs = (pairwise([0, *np.searchsorted(e.frame, cuts), len(e)]) for e in (truth, guess))
    for true_rows, guessed_rows in zip(ours, theirs, strict=True):
        yield truth[slice(*true_rows)], guess[slice(*guessed_rows)]


def _scored_frames(truth: Events, guess: Events, *, whole: bool) -> int:
    """The official rules take the last reference frame's index for the length."""
    if whole:
        return int(max(truth.frame.max(initial=-1), guess.frame.max(initial=-1))) + 1
    return int(truth.frame.max(initial=0))


def _require_distances(recordings: Recordings, metric: Metric) -> None:
    for name, (truth, _) in recordings.items():
        if np.isnan(truth.distance_metres).any():
            raise SELDError(f"{metric} needs a distance in every row, which {name} lacks")
    guesses = [guess for _, guess in recordings.values() if len(guess)]
    if guesses and all(np.isnan(guess.distance_metres).all() for guess in guesses):
        raise SELDError(f"{metric} needs distances, which the predictions lack")


def averaged_scores(
    counts: np.ndarray,
    errors: np.ndarray | float,
    average: Average = "macro",
    metric: Metric = "whole",
) -> dict[str, np.ndarray]:
    """The scores (...) from counts (..., classes, counts) and error numerators (...)."""
    pooled = counts if average == "macro" else counts.sum(axis=-2, keepdims=True)
    return {key: _known_mean(values) for key, values in _scores(pooled, errors, metric).items()}


def _scores(
    counts: np.ndarray, errors: np.ndarray | float, metric: Metric
) -> dict[str, np.ndarray]:
    """For each class; NaN where a class is left out of the mean."""
    references, hits, misplaced, false_alarms, misses, degrees, ranged, relative = np.moveaxis(
        counts, -1, 0
    )
    pairs, rule = hits + misplaced, RULES[metric]
    error_rate = (errors / np.maximum(references.sum(axis=-1), 1))[..., None]
    f_score = _ratio(hits, pairs + (false_alarms + misses) / 2)
    error = np.where(pairs > 0, _ratio(degrees, pairs), np.nan if rule.distances else 180.0)
    recall = _ratio(pairs, pairs + misses)
    distance = np.where(ranged > 0, _ratio(relative, ranged), np.nan)
    if not rule.directions:
        error, seld_score = error * np.nan, (error_rate + (1 - f_score)) / 2
    elif rule.distances:
        seld_score = _known_mean(np.stack([1 - f_score, error / 180, distance], axis=-1))
    else:
        seld_score = (error_rate + (1 - f_score) + error / 180 + (1 - recall)) / 4
    values = (error_rate, f_score, error, recall, distance, seld_score)
    return dict(zip(MEASURES, values, strict=True))


def _known_mean(values: np.ndarray) -> np.ndarray:
    known = np.count_nonzero(~np.isnan(values), axis=-1)
    return np.nansum(values, axis=-1) / np.where(known > 0, known, np.nan)


def _plain(scores: dict[str, Any], metric: Metric) -> dict[str, Any]:
    """As JSON can hold them. Without a pair, the localization error is the worst there is."""
    missing = {"localization_error": 180.0} if RULES[metric].directions else {}
    return {key: missing.get(key) if np.isnan(v) else float(v) for key, v in scores.items()}


def _class_scores(
    names: Sequence[str], counts: np.ndarray, errors: float, metric: Metric, *, hours: float
) -> dict[str, ClassScores]:
    hits, false_alarms = counts[:, Count.HITS], counts[:, Count.FALSE_ALARMS]
    columns = _scores(counts, errors, metric) | {
        "precision": _ratio(hits, hits + counts[:, Count.MISPLACED] + false_alarms),
        "recall": _ratio(hits, counts[:, Count.REFERENCES]),
        "false_alarms_per_hour": _ratio(false_alarms, hours),
    }
    del columns["error_rate"]
    return {
        name: ClassScores(
            references=int(counts[index, Count.REFERENCES]),
            **_plain({key: column[index] for key, column in columns.items()}, metric),
        )
        for index, name in enumerate(names)
    }


def _subsets(counted: _Counted, average: Average, metric: Metric) -> dict[str, np.ndarray]:
    """Each score of all recordings, followed by those with one recording left out."""
    if len(counted.counts) < 2:
        raise SELDError("intervals need two recordings or more")
    counts, errors = (
        part.sum(axis=0) - np.concatenate([0 * part[:1], part])
        for part in (counted.counts, counted.errors)
    )
    return averaged_scores(counts, errors, average, metric)


def _jackknife(subsets: Mapping[str, np.ndarray]) -> dict[str, tuple[float, float, float]]:
    """Each value of the whole, and the ends of its 95 % interval."""
    from scipy.special import stdtrit  # slow to import

    intervals = {}
    for key, (whole, *values) in subsets.items():
        n = len(values)
        centre = float(n * whole - (n - 1) * np.mean(values))
        reach = float(stdtrit(n - 1, 0.975)) * math.sqrt((n - 1) * np.var(values))
        if math.isfinite(centre):
            intervals[key] = (float(whole), centre - reach, centre + reach)
    return intervals


def _ratio(numerator: np.ndarray, denominator: np.ndarray | float) -> np.ndarray:
    return np.divide(numerator, denominator, np.zeros(numerator.shape), where=denominator > 0)
