"""From counts to scores: macro, micro, per class, and with jackknife intervals."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from keras_seld.labels.classes import Classes, chosen_classes, merge_classes
from keras_seld.labels.events import Events
from keras_seld.metrics.counts import SEGMENT_FRAMES, Count, Metric, tally
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND
from keras_seld.utils.errors import SELDError, listed

Average = Literal["macro", "micro"]

_TITLES = {
    "error_rate": ("error rate", "{:.3f}"),
    "f_score": ("F-score", "{:.1%}"),
    "localization_error": ("localization error", "{:.1f}°"),
    "localization_recall": ("localization recall", "{:.1%}"),
    "relative_distance_error": ("rel. distance error", "{:.3f}"),
    "seld_score": ("SELD score", "{:.3f}"),
}


@dataclass(frozen=True)
class ClassScores:
    """The scores of one class. What is counted is sources in segments, or in 2024 in frames."""

    references: int
    f_score: float
    precision: float
    recall: float
    localization_error: float
    localization_recall: float
    relative_distance_error: float | None
    seld_score: float
    false_alarms_per_hour: float


@dataclass(frozen=True)
class Scores:
    """Fractions, but for the localization error in degrees. `print` shows them as a table.

    Attributes:
        relative_distance_error: None if no pair of sources has two distances.
        intervals: If asked for, the 95 % jackknife interval of each score.
        unscored_predictions: Predicted rows after the last scored segment of their recording.
        absent_classes: Classes with no reference. They count as failed in a macro mean.
    """

    error_rate: float
    f_score: float
    localization_error: float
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

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        width = max(map(len, [*self.per_class, "class"]))
        lines = [
            f"{'class':{width}}  references  F-score  precision  recall  loc. error  "
            "loc. recall  false alarms/h"
        ]
        lines += [
            f"{name:{width}}  {s.references:10d}  {s.f_score:7.1%}  {s.precision:9.1%}  "
            f"{s.recall:6.1%}  {s.localization_error:9.1f}°  {s.localization_recall:11.1%}  "
            f"{s.false_alarms_per_hour:14.0f}"
            for name, s in self.per_class.items()
        ]
        lines += [
            "",
            f"{self.average.capitalize()} average, {self.recordings} recording(s), {self.metric}:",
        ]
        for key, (title, style) in _TITLES.items():
            if getattr(self, key) is None:
                continue
            lines.append(f"  {title:20}{style.format(getattr(self, key)):>7}")
            if self.intervals and key in self.intervals:
                lines[-1] += "   95 %: " + " to ".join(map(style.format, self.intervals[key]))
        if self.absent_classes:
            lines.append(f"Not in the references: {listed(self.absent_classes)}.")
        if self.unscored_predictions:
            lines.append(
                f"{self.unscored_predictions} predicted rows lie after the last reference "
                "segment of their recording; the official rules do not score them."
            )
        return "\n".join(lines)


def score(
    reference: Events | Sequence[Events],
    predicted: Events | Sequence[Events],
    *,
    classes: Classes | None = None,
    metric: Metric = "dcase2022",
    average: Average = "macro",
    intervals: bool = False,
    label_frames: int | Sequence[int] | None = None,
) -> Scores:
    """Score predictions by the official rules of a DCASE challenge.

    Args:
        reference: The true events of one recording, or of each of several.
        predicted: Likewise, in the same order.
        classes: The names or the count of all classes, including those that do not occur.
        metric: "dcase2022", which 2023 kept; or "dcase2024", by frames and with distances.
        average: "macro" weighs classes alike; "micro" weighs events alike.
        intervals: Whether to add 95 % intervals, by leaving out one recording at a time.
        label_frames: The length of each recording, to score all of it. By default scoring
            stops with the last reference, as the official scorer does.
    """
    references = [reference] if isinstance(reference, Events) else list(reference)
    predictions = [predicted] if isinstance(predicted, Events) else list(predicted)
    if not references or len(references) != len(predictions):
        raise SELDError(f"{len(references)} references, but {len(predictions)} predictions")
    if average not in ("macro", "micro"):
        raise SELDError(f"average must be macro or micro, not {average!r}")
    if metric not in SEGMENT_FRAMES:
        raise SELDError(f"metric must be one of {listed(SEGMENT_FRAMES)}, not {metric!r}")
    if metric == "dcase2024":
        predictions = _with_distances(references, predictions)
    stated = merge_classes(e.classes for e in references) or merge_classes(
        e.classes for e in predictions
    )
    if classes is None and stated is None:
        raise SELDError("the events have no class names; pass `classes`")
    names = chosen_classes(classes, stated, owner="the table of events")
    references = [events.with_classes(names) for events in references]
    predictions = [events.with_classes(names) for events in predictions]

    ends = [truth.frame.max(initial=0) for truth in references]
    lengths = np.broadcast_to(ends if label_frames is None else label_frames, len(references))
    segments = -(-lengths // SEGMENT_FRAMES[metric])
    counts, errors, unscored = [], [], 0
    for truth, guess, end in zip(references, predictions, segments, strict=True):
        whole = tally(truth, guess, len(names), metric)
        scored = whole.where(whole.segment < end)
        counts.append(scored.by_class(len(names)))
        errors.append(scored.errors())
        unscored += int(np.count_nonzero(guess.frame >= end * SEGMENT_FRAMES[metric]))

    total = np.sum(counts, axis=0)
    overall = averaged_scores(total, sum(errors), average, metric)
    hours = segments.sum() * SEGMENT_FRAMES[metric] / LABEL_FRAMES_PER_SECOND / 3600
    return Scores(
        **_plain(overall),
        metric=metric,
        average=average,
        recordings=len(references),
        per_class=_class_scores(names, total, sum(errors), metric, hours=hours),
        intervals=_jackknife(np.array(counts), np.array(errors), average, metric)
        if intervals
        else None,
        unscored_predictions=unscored,
        absent_classes=[name for name, row in zip(names, total, strict=True) if not row[0]],
    )


def _with_distances(references: list[Events], predictions: list[Events]) -> list[Events]:
    """The official baseline predicts 0 m now and then, which reads as unknown, and is scored."""
    for number, truth in enumerate(references, 1):
        if np.isnan(truth.distance_metres).any():
            raise SELDError(
                f"dcase2024 needs a distance in every row, which reference {number} lacks"
            )
    metres = np.concatenate([guess.distance_metres for guess in predictions])
    if len(metres) and np.isnan(metres).all():
        raise SELDError("dcase2024 needs distances, which the predictions lack")
    return [
        guess.replace(distance_metres=np.nan_to_num(guess.distance_metres)) for guess in predictions
    ]


def averaged_scores(
    counts: np.ndarray,
    errors: np.ndarray | float,
    average: Average = "macro",
    metric: Metric = "dcase2022",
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
    pairs = hits + misplaced
    error_rate = (errors / np.maximum(references.sum(axis=-1), 1))[..., None]
    f_score = _ratio(hits, pairs + (false_alarms + misses) / 2)
    error = np.where(pairs > 0, _ratio(degrees, pairs), 180.0 if metric == "dcase2022" else np.nan)
    recall = _ratio(pairs, pairs + misses)
    distance = np.where(ranged > 0, _ratio(relative, ranged), np.nan)
    if metric == "dcase2022":
        seld_score = (error_rate + (1 - f_score) + error / 180 + (1 - recall)) / 4
    else:
        seld_score = _known_mean(np.stack([1 - f_score, error / 180, distance], axis=-1))
    values = (error_rate, f_score, error, recall, distance, seld_score)
    return dict(zip(_TITLES, values, strict=True))


def _known_mean(values: np.ndarray) -> np.ndarray:
    known = np.count_nonzero(~np.isnan(values), axis=-1)
    return np.nansum(values, axis=-1) / np.where(known > 0, known, np.nan)


def _plain(scores: dict[str, Any]) -> dict[str, Any]:
    """As JSON can hold them. Without a pair, the localization error is the worst there is."""
    missing = {"localization_error": 180.0}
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
            **_plain({key: column[index] for key, column in columns.items()}),
        )
        for index, name in enumerate(names)
    }


def _jackknife(
    counts: np.ndarray, errors: np.ndarray, average: Average, metric: Metric
) -> dict[str, tuple[float, float]]:
    from scipy.special import stdtrit  # slow to import

    n = len(counts)
    if n < 2:
        raise SELDError("intervals need two recordings or more")
    whole = averaged_scores(counts.sum(axis=0), errors.sum(), average, metric)
    subsets = averaged_scores(counts.sum(axis=0) - counts, errors.sum() - errors, average, metric)
    intervals = {}
    for key, values in subsets.items():
        centre = n * whole[key] - (n - 1) * values.mean()
        reach = stdtrit(n - 1, 0.975) * math.sqrt((n - 1) * values.var())
        if np.isfinite(centre):
            intervals[key] = (float(centre - reach), float(centre + reach))
    return intervals


def _ratio(numerator: np.ndarray, denominator: np.ndarray | float) -> np.ndarray:
    return np.divide(numerator, denominator, np.zeros(numerator.shape), where=denominator > 0)
