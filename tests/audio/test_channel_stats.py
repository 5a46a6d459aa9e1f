import itertools

import numpy as np
import pytest
import soundfile
from scipy.spatial.transform import Rotation

from keras_seld import Ambisonics, MicArray, SELDError, SELDWarning, Tetrahedral
from keras_seld.audio.channel_stats import ChannelStats
from keras_seld.audio.reader import AudioReader
from keras_seld.utils.geometry import SYMMETRIES, channel_matrix, to_cartesian
from tests.support import RATE, SQUARE, delayed_wave, gains, plane_wave, scene

CORNERS = to_cartesian([45, -45, 135, -135], [35, -35, -35, 35])
CARDIOIDS = Tetrahedral(capsules="cardioid", radius_metres=0.015)
DIRECTIONS = [(20, 10), (100, -30), (-140, 40), (-60, 0)]


def stats_of(audio, microphone=None):
    stats = ChannelStats(RATE, microphone or Ambisonics())
    stats.add(audio.astype(np.float32), last=True)
    return stats


def omnis(positions, *angles):
    return delayed_wave(plane_wave(0, 0)[:, 0], positions, to_cartesian(*angles))


def cardioids(*angles):
    return omnis(0.015 * CORNERS, *angles) * (1 + CORNERS @ to_cartesian(*angles)) / 2


def from_all_sides(record, *arguments):
    return np.concatenate([record(*arguments, *angles) for angles in DIRECTIONS])


@pytest.mark.parametrize("elevation", [0, 35])
@pytest.mark.parametrize("azimuth", [0, 15, 30, 45, 60, 75, 90, 135, 180, -45, -135])
def test_cardioid_a_format_is_told_from_ambisonics_in_any_direction(azimuth, elevation):
    assert '`capsules="cardioid"`' in stats_of(cardioids(azimuth, elevation)).other_format
    own, true = stats_of(cardioids(azimuth, elevation), CARDIOIDS), plane_wave(azimuth, elevation)
    assert (own.format_warning, own.dead_channels) == (None, [])
    assert (stats_of(true).format_warning, stats_of(true).dead_channels) == (None, [])
    assert "looks like ambisonics" in stats_of(true, MicArray()).other_format


@pytest.mark.parametrize("metres", [0.1, 0.3, 1])
@pytest.mark.parametrize("angles", [(45, 35), (20, 10), (70, 50)])
def test_a_near_talker_is_ambisonics(metres, angles):
    hertz = np.maximum(np.fft.rfftfreq(RATE, 1 / RATE), 60)
    voice = np.fft.rfft(plane_wave(0, 0)[:, 0]) * 100 / hertz
    velocity = voice * (1 + 343 / (2j * np.pi * hertz * metres))
    audio = np.fft.irfft([voice, velocity, velocity, velocity]).T * gains(*angles)
    assert stats_of(audio).format_warning is None


def test_a_flat_board_is_asked_for_its_name_and_noticed_as_a_tetrahedron():
    board = from_all_sides(omnis, SQUARE) * [1, 1.1, 0.9, 1]
    assert "like a microphone array" in stats_of(board).other_format
    assert "looks like a flat array" in stats_of(board, Tetrahedral()).other_format
    assert stats_of(board, MicArray(positions_metres=SQUARE)).other_format is None
    assert stats_of(from_all_sides(omnis, 0.042 * CORNERS), Tetrahedral()).other_format is None
    horizon = np.concatenate([omnis(0.042 * CORNERS, azimuth, 0) for azimuth in (0, 80, 200)])
    assert stats_of(horizon, Tetrahedral()).other_format is None


def test_cardioids_are_noticed_as_the_default_tetrahedron():
    assert "like cardioids" in stats_of(from_all_sides(cardioids), Tetrahedral()).other_format


def test_fuma_and_n3d_get_a_warning_that_names_them():
    audio = scene()[0]
    for other in (audio[:, [0, 3, 1, 2]] * [0.5**0.5, 1, 1, 1], audio * [1, 1.73, 1.73, 1.73]):
        with pytest.warns(SELDWarning, match='`channels="fuma"` or `channels="n3d"`'):
            AudioReader(other, sample_rate=RATE).check_format()


def test_only_the_default_format_is_refused():
    audio = omnis(SQUARE, 30, 0)
    with pytest.raises(SELDError, match='`channels="fuma"`'):
        AudioReader(audio, sample_rate=RATE).check_format()
    with pytest.warns(SELDWarning, match="does not look like"):
        AudioReader(audio, sample_rate=RATE, declared=Ambisonics()).check_format()


def unplugged(audio, channel):
    audio = audio.copy()
    audio[:, channel] = 1e-4 * np.random.default_rng(0).standard_normal(len(audio))
    return audio


@pytest.mark.parametrize("channel", range(4))
@pytest.mark.parametrize("gain", [1, 0.2])
def test_an_unplugged_channel_with_hiss_is_dead(channel, gain):
    stats = stats_of(unplugged(gain * scene()[0], channel))
    assert (stats.dead_channels, stats.format_warning) == (["WYZX"[channel]], None)
    stats = stats_of(unplugged(gain * from_all_sides(omnis, SQUARE), channel), MicArray())
    assert (stats.dead_channels, stats.format_warning) == ([str(channel + 1)], None)


def test_a_real_room_through_cardioids_is_noticed_from_any_side(reference):
    audio = soundfile.read(reference / "starss22/excerpt.wav")[0]
    for azimuth, elevation in itertools.product(range(0, 360, 15), (-35, 0, 35)):
        rotation = Rotation.from_euler("yz", [-elevation, azimuth], degrees=True)
        capsules = audio[:, :1] + rotation.apply(audio[:, [3, 1, 2]]) @ CORNERS.T
        with pytest.raises(SELDError, match="A-format"):
            AudioReader(capsules / 2, sample_rate=RATE).check_format()


def test_a_real_recording_raises_no_alarm_from_any_side(reference):
    audio = soundfile.read(reference / "starss22/excerpt.wav")[0]
    for symmetry in SYMMETRIES:
        stats = stats_of(audio @ channel_matrix(symmetry).T)
        assert (stats.format_warning, stats.dead_channels) == (None, [])
    for channel, name in enumerate("WYZX"):
        assert stats_of(unplugged(audio, channel)).dead_channels == [name]
