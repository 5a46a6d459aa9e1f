import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_seld import Events, EventTracker, SELDError, TrackerSettings, whole_events
from keras_seld.labels.tracker import ended_events
from keras_seld.metrics.event_scores import event_f_score


def detections(frames, azimuth=0, confidence=0.9, class_index=0):
    events = Events.from_polar(frames, class_index, 0, azimuth, 0, classes=["dog", "door"])
    return events.replace(confidence=confidence)


def spans(events, **settings):
    found = EventTracker(["dog", "door"], 0.5, TrackerSettings(**settings))(events)
    return [(event.first_frame, event.stop_frame) for event in found]


def test_a_gap_is_bridged_up_to_its_limit():
    assert spans(detections([0, 1, 5, 6, 11, 12]), gap_frames=3) == [(0, 7), (11, 13)]


def test_faint_frames_extend_an_event_but_start_none():
    confidences = [0.4, 0.4, 0.6, 0.4, 0.3, 0.4, 0.4, 0.4]
    assert spans(detections([0, 1, 2, 3, 4, 20, 21, 22], confidence=confidences)) == [(0, 4)]


def test_a_short_event_is_dropped_and_takes_no_id():
    found = EventTracker(["dog", "door"])(detections([0, 10, 11]))
    assert [(event.id, event.first_frame) for event in found] == [(1, 10)]


def test_two_moving_sources_keep_their_paths():
    frames = np.r_[0:10, 12:30]
    both = Events.concatenate([detections(frames, 150 + 4 * frames), detections(frames, 0)])
    moving, still = EventTracker(["dog", "door"])(both)
    azimuths = np.degrees(np.arctan2(moving.path[:, 1], moving.path[:, 0])) % 360
    np.testing.assert_allclose(azimuths, 150 + 4 * np.arange(30), atol=0.1)
    assert (still.id, still.azimuth_degrees, still.offset_seconds) == (2, 0, 3.0)


@given(st.integers(0, 999), st.lists(st.integers(0, 80), max_size=8))
def test_the_events_do_not_depend_on_how_the_detections_are_cut(seed, cuts):
    rng = np.random.default_rng(seed)
    events = detections(
        rng.integers(80, size=90),
        rng.choice([0, 10, 120], 90),
        rng.random(90),
        rng.integers(2, size=90),
    )
    tracker, changes, borders = EventTracker(events.classes), [], [0, *sorted(cuts), 80]
    for first, stop in zip(borders, borders[1:], strict=False):  # noqa: RUF007
        changes += tracker.push(events[(events.frame >= first) & (events.frame < stop)], stop)
    changes += tracker.finish()
    whole = EventTracker(events.classes)(events)
    assert [e.to_dict() for e in ended_events(changes)] == [e.to_dict() for e in whole]
    assert sorted(event.id for event in whole) == list(range(1, len(whole) + 1))
    for event in whole:
        types = [change.type for change in changes if change.event.id == event.id]
        assert types == ["start", *["update"] * (len(types) - 2), "end"]


def test_a_frame_that_is_past_is_refused():
    tracker = EventTracker(["dog", "door"])
    tracker.push(detections([5]))
    with pytest.raises(SELDError, match="past frame 3"):
        tracker.push(detections([3]))


def test_an_event_is_a_hit_by_its_class_onset_and_direction():
    def f_score(*arguments, **options):
        found = whole_events(detections(*arguments, **options))
        return event_f_score([whole_events(detections(range(10, 20)))], [found])

    assert f_score(range(12, 14), 19) == 1
    assert f_score(range(13, 20)) == f_score(range(10, 20), 21) == f_score([10], class_index=1) == 0
    assert f_score([9, 11]) == pytest.approx(2 / 3)
