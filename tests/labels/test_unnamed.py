"""A source whose class is in doubt is `other`, on the host and in an exported graph."""

import numpy as np
import pytest

import keras_seld
from keras_seld import AccdoaLayout
from keras_seld.inference.runners import open_runner
from keras_seld.labels.unnamed import unnamed_to_other

CLASSES = ["dog", "other", "door"]
FRONT, LEFT = np.eye(3)[:2]


def decoded(sources, distance=False):
    """The events for sources, each of which is (frames, slot, direction, probabilities)."""
    layout = AccdoaLayout(CLASSES, 2, distance)
    tracks = np.zeros(layout.target_shape(50), np.float32)
    tracks[..., 3:] = 2.5
    for frames, slot, direction, probabilities in sources:
        tracks[frames, :, slot, :3] = np.outer(probabilities, direction)
    return layout.decode(unnamed_to_other(layout.to_output(tracks), layout, [0.5] * 3))


def test_a_doubtful_source_is_other_beside_a_named_one():
    events = decoded(
        [(slice(5), 0, FRONT, [0.9, 0, 0]), (slice(5), 1, LEFT, [0.4, 0.1, 0.4])], distance=True
    )
    assert events.class_index.tolist() == [0, 1] * 5
    np.testing.assert_allclose(events.direction, [FRONT, LEFT] * 5, atol=1e-6)
    np.testing.assert_allclose(events.confidence, 0.9, atol=1e-6)
    np.testing.assert_allclose(events.distance_metres, 2.5, atol=1e-5)


def test_doubt_near_a_named_part_of_the_same_source_adds_no_event():
    events = decoded([(slice(5), 0, FRONT, [0.9, 0, 0]), (slice(5, 20), 1, FRONT, [0.4, 0, 0.4])])
    assert events.frame[events.class_index == 1].tolist() == list(range(15, 20))


def test_a_faint_source_and_silence_stay_unreported():
    assert len(decoded([(slice(5), 0, FRONT, [0.25, 0, 0.25])])) == 0


@pytest.mark.parametrize(
    ("name", "settings", "classes"),
    [("crnn", {}, CLASSES), ("equivariant", {"head": "classes"}, CLASSES), ("equivariant", {}, 3)],
)
def test_it_needs_the_class_and_tracks_that_are_sources(name, settings, classes):
    model = keras_seld.build_model(name, classes=classes, hidden_dim=8, num_blocks=1, **settings)
    assert not keras_seld.model_info(model).unnamed_as_other


def test_prediction_and_the_exported_graph_give_other(tmp_path):
    model = keras_seld.build_model("equivariant", classes=CLASSES, hidden_dim=8, num_blocks=1)
    classify = model.get_layer("accdoa").classify
    classify.kernel.assign(np.zeros(classify.kernel.shape))
    classify.bias.assign([3, 0, 3])  # which gives 0.38, 0.03 and 0.38
    audio = np.outer(np.random.default_rng(0).normal(0, 0.1, 24000), [1, 1, 0, 0]).astype("f")
    keras_seld.export_model(model, tmp_path / "m.tflite", window_seconds=1)
    for form in (model, tmp_path / "m.tflite"):
        events = keras_seld.predict(form, audio, 24000)
        assert set(events.class_index) == {1} and set(events.frame) == set(range(10))
        assert len(keras_seld.predict(form, audio, 24000, only=["dog"])) == 0
    confidences = open_runner(tmp_path / "m.tflite").outputs(audio[None])["confidences"][0]
    assert (confidences.max(axis=-1) > 0).tolist() == [[False, True, False]] * 10
