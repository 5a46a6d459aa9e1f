"""Fitting the smoothing, the thresholds and the tracker on validation data."""

from collections.abc import Mapping
from functools import cache
from typing import TypeVar

import keras
import numpy as np

from keras_seld.labels.accdoa import DEFAULT_THRESHOLD
from keras_seld.labels.events import Events
from keras_seld.labels.tracker import EventTracker, TrackerSettings
from keras_seld.labels.tracks import smooth_tracks
from keras_seld.labels.whole_events import whole_events
from keras_seld.metrics.counts import RULES, Count, Tally, tally
from keras_seld.metrics.event_scores import event_f_score
from keras_seld.metrics.scores import averaged_scores
from keras_seld.models.building import output_layer
from keras_seld.training.validation import Validation

Choice = TypeVar("Choice")

# The mildest come first.
_RADII = (0, 1, 2, 3)
_THRESHOLDS = (DEFAULT_THRESHOLD, 0.45, 0.55, 0.4, 0.6, 0.35, 0.65, 0.3, 0.7)
_EVIDENCE_FOR_HALF_WAY = 100
_LEAST_GAIN = 1e-3
_TRACKER_CHOICES = {
    "start_factor": (1.2, 1.4, 1.6),
    "release_factor": (1.0, 0.85, 0.55, 0.4, 0.25),
    "gap_frames": (1, 2, 5, 8),
    "least_frames": (1, 3, 4, 6),
}
_MOST_TRACKED_FRAMES = 24_000


def store_decoding(model: keras.Model, validation: Validation) -> None:
    """Fit the thresholds, the smoothing and the tracker, and put them into the model."""
    output = output_layer(model)
    assert output is not None
    thresholds, radius = fit_decoding(validation)
    output.thresholds.assign(thresholds)
    output.smoothing_frames.assign(float(radius))
    output.tracker = fit_tracker(validation, thresholds, radius)


def fit_decoding(validation: Validation) -> tuple[np.ndarray, int]:
    """The threshold for each class and the smoothing radius that give the best SELD score.

    One threshold is fitted for all classes first. A class then moves from there towards its own
    best, the further the more events it has. One with no events keeps the default.
    """
    classes = len(validation.info.classes)
    segment = RULES["whole"].segment_frames
    lengths = [-(-len(tracks) // segment) * segment for tracks in validation.tracks]
    starts = np.cumsum([0, *lengths[:-1]])
    reference = Events.concatenate(
        example.events.replace(frame=example.events.frame + start)
        for example, start in zip(validation.examples, starts, strict=True)
    )

    def seld_score(counted: Tally) -> float:
        return float(averaged_scores(counted.by_class(classes), counted.errors())["seld_score"])

    tallies = {}
    for radius in _RADII:
        joined = np.zeros((sum(lengths), *validation.tracks[0].shape[1:]), np.float32)
        for start, tracks in zip(starts, validation.tracks, strict=True):
            joined[start : start + len(tracks)] = smooth_tracks(tracks, radius)
        for threshold in _THRESHOLDS:
            tallies[radius, threshold] = tally(
                reference, validation.info.layout.to_events(joined, threshold), classes
            )
    overall = {key: seld_score(counted) for key, counted in tallies.items()}
    radius, common = _mildest(overall, _LEAST_GAIN)

    base = tallies[radius, common]
    evidence = base.by_class(classes)[:, Count.REFERENCES]
    thresholds = np.full(classes, DEFAULT_THRESHOLD)
    for index in np.flatnonzero(evidence).tolist():
        scores = {
            threshold: seld_score(base.with_class(index, tallies[radius, threshold]))
            for threshold in (common, *_THRESHOLDS)
        }
        trust = evidence[index] / (evidence[index] + _EVIDENCE_FOR_HALF_WAY)
        thresholds[index] = common + trust * (_mildest(scores, _LEAST_GAIN / classes) - common)
    return thresholds.round(3), radius


def fit_tracker(validation: Validation, thresholds: np.ndarray, radius: int) -> TrackerSettings:
    """The settings with the best F-score of whole events, found one setting at a time."""
    layout, lengths = validation.info.layout, np.cumsum(list(map(len, validation.tracks)))
    count = int(np.searchsorted(lengths, _MOST_TRACKED_FRAMES)) + 1
    references = [
        whole_events(e.events.with_classes(layout.classes)) for e in validation.examples[:count]
    ]
    smoothed = [smooth_tracks(tracks, radius) for tracks in validation.tracks[:count]]

    @cache
    def detections(factor: float) -> list[Events]:
        return [layout.to_events(tracks, thresholds * factor) for tracks in smoothed]

    @cache
    def error(settings: TrackerSettings) -> float:
        parts = detections(settings.release_factor)
        found = [EventTracker(layout.classes, thresholds, settings)(part) for part in parts]
        return 1 - event_f_score(references, found)

    best = TrackerSettings()
    for key, values in _TRACKER_CHOICES.items():
        choices = (best, *(best.updated(**{key: value}) for value in values))
        best = _mildest({choice: error(choice) for choice in choices}, _LEAST_GAIN)
    return best


def _mildest(scores: Mapping[Choice, float], tolerance: float) -> Choice:
    """The first choice that scores about as well as the best.

    The score counts whole seconds, and so does not see the ends that events lose to a harsh choice.
    """
    best = min(scores.values())
    return next(choice for choice, value in scores.items() if value <= best + tolerance)
