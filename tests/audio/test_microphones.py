import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_seld import Config, Events, MicArray, MicSetup, SELDError, Tetrahedral, microphone
from keras_seld.audio.devices import DEVICES
from keras_seld.audio.reader import AudioReader
from keras_seld.utils.geometry import to_cartesian
from tests.support import RATE, SQUARE, plane_wave

ANGLES = st.tuples(st.floats(-180, 180), st.floats(-85, 85))


def reported(channels, azimuth, elevation, **setup):
    events = Events.from_polar([0], 0, 0, azimuth, elevation)
    events = events.folded(microphone(channels, **setup).ambiguity)
    return round(events.azimuth_degrees[0]), round(events.elevation_degrees[0])


def test_a_microphone_reports_only_what_it_can_tell():
    assert reported("ambeo", 150, 20) == (150, 20)
    assert reported("respeaker-usb", 150, 20) == (150, 0)
    assert reported("stereo", 150, 20) == reported("playstation-eye", 30, -5) == (30, 0)
    assert reported("stereo", -100, 0) == (-80, 0)
    assert reported("respeaker-usb", 150, 20, mount="end-fire") == (30, 20)
    assert reported("respeaker-2mic", -30, 0, rotate_degrees=90) == (30, 0)


@given(ANGLES, st.sampled_from(list(DEVICES)), st.sampled_from(["upright", "end-fire"]), ANGLES)
def test_folding_keeps_lengths_and_twice_is_once(angles, name, mount, turn):
    fold = microphone(name, mount=mount, rotate_degrees=turn[0]).ambiguity.fold
    once = fold(0.7 * to_cartesian(*angles))
    assert np.linalg.norm(once) == pytest.approx(0.7, abs=1e-3)
    np.testing.assert_allclose(fold(once), once, atol=2e-3)


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ({"rotate_degrees": 90}, (120, 20)),
        ({"mount": "upside-down"}, (-30, -20)),
        ({"mount": "upside-down", "rotate_degrees": -40}, (-70, -20)),
    ],
)
def test_ambisonics_is_read_in_the_rooms_axes(setup, expected):
    reader = AudioReader(plane_wave(30, 20), sample_rate=RATE, declared=MicSetup(**setup))
    np.testing.assert_allclose(next(reader.blocks()), plane_wave(*expected), atol=1e-6)


def test_in_end_fire_the_top_is_the_front():
    reader = AudioReader(plane_wave(0, 90), sample_rate=RATE, declared=MicSetup(mount="end-fire"))
    np.testing.assert_allclose(next(reader.blocks()), plane_wave(0, 0), atol=1e-6)


def test_channels_are_picked_by_a_preset_or_by_hand():
    def first_samples(count, channels):
        audio = np.tile(np.arange(1, count + 1) / 100, (100, 1))
        return (
            100 * next(AudioReader(audio, sample_rate=RATE, declared=channels).blocks())[0]
        ).round()

    board = microphone("respeaker-usb")
    assert first_samples(6, board).tolist() == [2, 3, 4, 5]
    assert first_samples(4, board).tolist() == [1, 2, 3, 4]
    assert first_samples(8, microphone(board, pick_channels=[8, 1, 2, 3])).tolist() == [8, 1, 2, 3]
    assert first_samples(6, MicSetup(pick_channels=[3, 4, 5, 6])).tolist() == [3, 4, 5, 6]
    with pytest.raises(SELDError, match=r"has 8 channels, but the device gives 6.*pick_channels"):
        first_samples(8, board)
    with pytest.raises(SELDError, match="cannot name channel 7"):
        first_samples(6, MicSetup(pick_channels=[4, 5, 6, 7]))
    with pytest.raises(SELDError, match=r"has 2 channels.*stereo or respeaker-2mic"):
        first_samples(2, None)


@pytest.mark.parametrize(
    ("channels", "setup", "cause"),
    [
        ("respeaker", {}, "must be one of .*respeaker-usb"),
        ("stereo", {"pick_channels": [1, 2, 3]}, "names 3 channels, but the microphone has 2"),
        ("stereo", {"pick_channels": [1, 1]}, "twice"),
        ("stereo", {"pick_channels": [0, 1]}, "greater than or equal to 1"),
        ({"positions_metres": [(0, 0, 0)]}, {}, "at least 2"),
        ({"positions_metres": [(n / 100, 0, 0) for n in range(17)]}, {}, "at most 16"),
        ({"positions_metres": [(0, 32, 0), (0, -32, 0)]}, {}, "in metres"),
        ("missing.toml", {}, "missing.toml: No such file"),
    ],
)
def test_a_wrong_microphone_is_named(channels, setup, cause):
    with pytest.raises(SELDError, match=cause):
        microphone(channels, **setup)


@pytest.mark.parametrize(
    "channels",
    [
        "ReSpeaker_USB",
        "stereo",
        microphone("ambix", mount="end-fire"),
        Tetrahedral(rotate_degrees=10),
        MicArray(positions_metres=SQUARE[:3]),
        MicSetup(pick_channels=[2, 3, 4, 5]),
        {"name": "uma-8", "mount": "upside-down"},
    ],
)
def test_a_config_stores_any_microphone(channels, tmp_path):
    config = Config(data={"channels": channels})
    (tmp_path / "config.toml").write_text(config.to_toml())
    stored = Config.load(tmp_path / "config.toml").updated(seed=1)
    assert stored.microphone == config.microphone
    assert stored.microphone.gives_ambisonic_features
    assert bool(stored.declared_microphone) == (type(channels) is not MicSetup)


def test_a_config_of_format_1_keeps_the_matrix_for_a_format():
    old, new = (Config(format_version=v, data={"channels": "tetrahedral"}) for v in (1, 2))
    assert (old.microphone.conversion, new.microphone.conversion) == ("matrix", "steering")


@pytest.mark.parametrize(("name", "count"), [("respeaker-6mic", 12), ("uma-8", 12), ("stereo", 2)])
def test_a_device_has_the_swaps_of_its_shape(name, count):
    array = microphone(name)
    assert len(array.channel_swaps) == count
    places = array.facing if name == "stereo" else array.offsets
    for rotation, matrix in array.channel_swaps:
        np.testing.assert_allclose(matrix @ places @ rotation.T, places, atol=1e-4)
