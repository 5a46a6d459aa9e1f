import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from keras_seld import AccdoaLayout, SELDError, read_labels
from keras_seld.labels.tracks import align_tracks, smooth_tracks
from keras_seld.utils.geometry import angle_degrees, normalize, to_cartesian, to_polar
from tests.support import events_of


def test_the_output_is_ordered_track_axis_class():
    tracks = AccdoaLayout(13).split(np.arange(117)[None])
    assert tracks[0, 5, 2].tolist() == [39 * 2 + 13 * axis + 5 for axis in range(3)]


def test_targets_keep_the_first_three_sources_of_a_class():
    rows = [(1, 1, 9 - n, azimuth, 0) for n, azimuth in enumerate((90, 0, -90, 180))]
    targets = AccdoaLayout(2).encode(events_of([*rows, (7, 0, 0, 0, 0)]), label_frames=3)
    np.testing.assert_allclose(targets[1, 1], [[0, 1, 0], [1, 0, 0], [0, -1, 0]], atol=1e-7)
    assert np.count_nonzero(np.abs(targets) > 1e-6) == 3


def test_a_layout_matches_classes_by_name_and_refuses_what_does_not_fit():
    layout = AccdoaLayout(["dog", "door"])
    events = events_of([(0, 0, 0, 90, 0)]).with_classes(["door", "dog"])
    targets = layout.encode(events, label_frames=1)
    assert targets[0].any(axis=(1, 2)).tolist() == [False, True]
    decoded = layout.decode(layout.to_output(targets))
    assert (decoded.classes, decoded.class_index.tolist()) == (("dog", "door"), [1])
    with pytest.raises(SELDError, match=r"\(label frames, 18\)"):
        layout.decode(np.zeros((5, 24)))


@given(st.integers(1, 6), st.integers(0, 2**32))
def test_merging_takes_the_mean_of_each_connected_group(count, seed):
    rng = np.random.default_rng(seed)
    tracks = to_cartesian(rng.uniform(0, 60, count), 0) * rng.uniform(0.4, 1, (count, 1))
    active = tracks[np.linalg.norm(tracks, axis=1) > 0.5]
    unit = normalize(active)
    groups, group = connected_components(angle_degrees(unit[:, None], unit) < 15)
    events = AccdoaLayout(1, count).to_events(tracks[None, None])
    expected = np.reshape([active[group == n].mean(axis=0) for n in range(groups)], (-1, 3))
    np.testing.assert_allclose(events.direction * events.confidence[:, None], expected, atol=1e-6)


def test_all_starss22_labels_survive_targets_and_decoding(reference):
    paths = sorted(reference.glob("starss22/metadata_dev/*/*.csv"))
    assert len(paths) == 121
    for path in paths:
        events = read_labels(path)
        layout = AccdoaLayout(events.classes)
        decoded = layout.to_events(layout.encode(events, label_frames=events.frame[-1] + 1))
        before, after = (table.frame * 13 + table.class_index for table in (events, decoded))
        cells, counts = np.unique(before, return_counts=True)
        np.testing.assert_array_equal(np.unique(after), cells)
        crowded = []
        for cell in cells[counts > 1]:
            sources = events.direction[before == cell]
            angles = angle_degrees(sources[:, None], sources)[np.triu_indices(len(sources), 1)]
            crowded += [cell] * int(len(sources) > 3 or angles.min() < 15.001)
        expected = events.direction[np.argsort(before, kind="stable")][
            ~np.isin(np.sort(before), crowded)
        ]
        np.testing.assert_allclose(decoded.direction[~np.isin(after, crowded)], expected, atol=1e-6)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_alignment_undoes_any_order(order):
    tracks = to_cartesian([0, 100, -100], 0)[None]
    np.testing.assert_allclose(align_tracks(0.9 * tracks[:, order], tracks), 0.9 * tracks)


def test_smoothing_fills_a_gap_drops_a_blip_and_keeps_swapping_tracks_apart():
    tracks = np.zeros((9, 2, 2, 3))
    tracks[::2, 0], tracks[1::2, 0] = np.eye(3)[:2], np.eye(3)[1::-1]
    tracks[4, 0] *= 0.3
    tracks[4, 1, 0] = [0, 0, 1]
    events = AccdoaLayout(2, 2).to_events(smooth_tracks(tracks, 2))
    assert events.frame.tolist() == sorted([*range(9)] * 2)
    assert set(events.azimuth_degrees.round()) == {0, 90}


def test_smoothing_at_the_back_takes_the_short_way():
    tracks = to_cartesian([179, 179, -179, -179], 0).reshape(4, 1, 1, 3)
    assert np.abs(to_polar(smooth_tracks(tracks, 1))[0]).min() >= 178.999


def test_a_silent_track_has_no_say_in_a_smoothed_or_merged_distance():
    frames = np.zeros((3, 3, 4))
    frames[..., 3] = 50
    frames[1:, 0], frames[1:, 1] = [0.9, 0, 0, 2], [0.9, 0, 0, 3]
    events = AccdoaLayout(1, distance=True).decode(frames.reshape(3, 12), smoothing_frames=1)
    assert events.frame.tolist() == [1, 2]
    np.testing.assert_allclose(events.distance_metres, 2.5, atol=1e-5)
