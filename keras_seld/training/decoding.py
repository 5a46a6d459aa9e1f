"""Fitting the smoothing and the thresholds on validation data."""

from collections.abc import Mapping
from typing import TypeVar

import keras
import numpy as np

from keras_seld.labels.accdoa import DEFAULT_THRESHOLD
from keras_seld.labels.events import Events
from keras_seld.labels.tracks import smooth_tracks
from keras_seld.metrics.counts import SEGMENT_FRAMES, Count, Tally, tally
from keras_seld.metrics.scores import averaged_scores
from keras_seld.models.building import output_layer
from keras_seld.training.validation import Validation

Choice = TypeVar("Choice")

# The mildest come first.
_RADII = (0, 1, 2, 3)
_THRESHOLDS = (DEFAULT_THRESHOLD, 0.45, 0.55, 0.4, 0.6, 0.35, 0.65, 0.3, 0.7)
_EVIDENCE_FOR_HALF_WAY = 100
_LEAST_GAIN = 1e-3


def store_decoding(model: keras.Model, validation: Validation) -> None:
    """Fit the thresholds and the smoothing, and put them into the model."""
    output = output_layer(model)
    assert output is not None
    thresholds, radius = fit_decoding(validation)
    output.thresholds.assign(thresholds)
    output.smoothing_frames.assign(float(radius))


def fit_decoding(validation: Validation) -> tuple[np.ndarray, int]:
    """The threshold for each class and the smoothing radius that give the best SELD score.

    One threshold is fitted for all classes first. A class then moves from there towards its own
    best, the further the more events it has. One with no events keeps the default.
    """
    classes = len(validation.info.classes)
    segment = SEGMENT_FRAMES["dcase2022"]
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


def _mildest(scores: Mapping[Choice, float], tolerance: float) -> Choice:
    """The first choice that scores about as well as the best.

    The score counts whole seconds, and so does not see the ends that events lose to a harsh choice.
    """
    best = min(scores.values())
    return next(choice for choice, value in scores.items() if value <= best + tolerance)
