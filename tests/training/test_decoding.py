from types import SimpleNamespace

import keras
import numpy as np
import pytest

from keras_seld.labels.accdoa import encode_targets
from keras_seld.layers.muon import Muon
from keras_seld.training.decoding import fit_decoding
from tests.support import events_of


def validation_of(events, tracks):
    info = SimpleNamespace(classes=range(tracks.shape[1]))
    return SimpleNamespace(info=info, examples=[SimpleNamespace(events=events)], tracks=[tracks])


def test_thresholds_follow_the_evidence_of_each_class():
    events = events_of([(f, c, 0, 0, 0) for f in range(30_000) for c in (0, 1) if f % 20 < 10])
    tracks = encode_targets(events, label_frames=30_000, classes=3)
    tracks[:, 0] *= 0.38  # timid
    tracks[:, 1, 0, 0] = np.maximum(tracks[:, 1, 0, 0], 0.58)  # restless
    thresholds, _ = fit_decoding(validation_of(events, tracks))
    assert thresholds[0] < 0.38
    assert thresholds[1] > 0.58
    assert thresholds[2] == 0.5


def test_smoothing_is_chosen_against_blips_in_a_silent_tail():
    events = events_of([(frame, 0, 0, 0, 0) for frame in range(100)])
    tracks = encode_targets(events, label_frames=400, classes=1)
    assert fit_decoding(validation_of(events, tracks))[1] == 0
    tracks[120::15, 0, 0, 1] = 0.9
    assert fit_decoding(validation_of(events, tracks))[1] > 0


@pytest.mark.backends
def test_muon_evens_out_the_singular_values_of_a_step():
    rng = np.random.default_rng(0)
    gradient = (rng.normal(size=(36, 16)) * np.geomspace(1, 10, 16)).astype("f")
    kernel = keras.Variable(np.zeros((3, 3, 4, 16), "f"))
    Muon(1.0, weight_decay=0).apply([keras.ops.reshape(gradient, kernel.shape)], [kernel])
    step = kernel.numpy().reshape(36, 16)
    assert np.linalg.cond(step) < 2 < 10 < np.linalg.cond(gradient)
    assert np.sum(step * gradient) < 0
    assert np.sqrt(np.mean(step**2)) == pytest.approx(0.2, rel=0.2)
