from types import SimpleNamespace

import numpy as np
import pytest

from keras_seld import AccdoaLayout
from keras_seld.training.decoding import fit_decoding
from keras_seld.training.logs import report_axes
from keras_seld.training.validation import Validation
from tests.support import events_of


def validation_of(events, tracks):
    info = SimpleNamespace(classes=range(tracks.shape[1]), layout=AccdoaLayout(tracks.shape[1]))
    return SimpleNamespace(info=info, examples=[SimpleNamespace(events=events)], tracks=[tracks])


def test_thresholds_follow_the_evidence_of_each_class():
    events = events_of([(f, c, 0, 0, 0) for f in range(30_000) for c in (0, 1) if f % 20 < 10])
    tracks = AccdoaLayout(3).encode(events, label_frames=30_000)
    tracks[:, 0] *= 0.38  # timid
    tracks[:, 1, 0, 0] = np.maximum(tracks[:, 1, 0, 0], 0.58)  # restless
    thresholds, _ = fit_decoding(validation_of(events, tracks))
    assert thresholds[0] < 0.38
    assert thresholds[1] > 0.58
    assert thresholds[2] == 0.5


def test_a_slight_gain_in_direction_does_not_cost_events_their_ends():
    events = events_of([(frame, 0, 0, 0, 0) for frame in range(300) if 3 <= frame % 10 < 7])
    tracks = AccdoaLayout(1).encode(events, label_frames=300)
    tracks[events.frame, 0, 0, 1] = np.random.default_rng(0).normal(0, 0.005, len(events))
    thresholds, radius = fit_decoding(validation_of(events, tracks))
    assert (thresholds[0], radius) == (0.5, 0)


def test_smoothing_is_chosen_against_blips_in_a_silent_tail():
    events = events_of([(frame, 0, 0, 0, 0) for frame in range(100)])
    tracks = AccdoaLayout(1).encode(events, label_frames=400)
    assert fit_decoding(validation_of(events, tracks))[1] == 0
    tracks[120::15, 0, 0, 1] = 0.9
    assert fit_decoding(validation_of(events, tracks))[1] > 0


@pytest.mark.parametrize("height", [0.0, 1.0])
def test_an_axis_that_was_not_learnt_is_named(height, recwarn):
    rng = np.random.default_rng(0)
    rows = [(frame, 0, 0, rng.uniform(-180, 180), rng.uniform(-40, 40)) for frame in range(200)]
    tracks = AccdoaLayout(1).encode(events_of(rows), label_frames=200) * [1, 1, height]
    validation = validation_of(events_of(rows), tracks + rng.normal(0, 0.02, tracks.shape))
    validation.info.thresholds = [0.5]
    report_axes(Validation.axis_correlations(validation))
    assert ["the elevation" in str(found.message) for found in recwarn] == (
        [] if height else [True]
    )
