import numpy as np
import pytest

from keras_seld import Events, SELDError
from keras_seld.utils.geometry import SYMMETRIES, TO_AMBIX, channel_matrix, to_cartesian, to_polar
from tests.support import gains


def test_x_is_front_y_is_left_and_z_is_up():
    np.testing.assert_allclose(to_cartesian([0, 90, 0], [0, 0, 90]), np.eye(3), atol=1e-12)
    np.testing.assert_allclose(to_polar(to_cartesian(-135, 20)), (-135, 20))


def test_the_symmetries_are_the_sixteen_of_the_paper():
    expected = {
        ((sign * 20 + offset + 180) % 360 - 180, up * 10)
        for sign in (1, -1)
        for offset in (0, 90, 180, 270)
        for up in (1, -1)
    }
    found = np.rint(to_polar(SYMMETRIES @ to_cartesian(20, 10))).T
    assert len(found) == 16
    assert set(map(tuple, found)) == expected


def test_swapped_channels_are_a_plane_wave_from_the_swapped_direction():
    for symmetry in SYMMETRIES:
        rotated = gains(*to_polar(symmetry @ to_cartesian(20, 10)))
        np.testing.assert_allclose(channel_matrix(symmetry) @ gains(20, 10), rotated, atol=1e-6)


def test_fuma_and_n3d_become_ambix():
    w, y, z, x = gains(30, 40)
    np.testing.assert_allclose([w / 2**0.5, x, y, z] @ TO_AMBIX["fuma"], [w, y, z, x], rtol=1e-6)
    n3d = [w, *(3**0.5 * dipole for dipole in (y, z, x))]
    np.testing.assert_allclose(n3d @ TO_AMBIX["n3d"], [w, y, z, x], rtol=1e-6)


def test_events_are_sorted_by_frame_and_keep_their_order_within_one():
    events = Events.from_polar([5, 2, 5], [1, 0, 0], 0, [10, 20, 30], 0)
    assert events.frame.tolist() == [2, 5, 5]
    np.testing.assert_allclose(events.azimuth_degrees, [20, 10, 30])
    assert len(events[events.class_index == 0]) == 2
    assert len(Events.concatenate([events, Events(), events])) == 6
    with pytest.raises(SELDError, match="class_index has shape"):
        Events([1, 2, 3], [0, 1])
