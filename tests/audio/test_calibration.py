import numpy as np
import pytest

from keras_seld import MicSetup, SELDError, calibrate, microphone
from keras_seld.audio.microphones import AMBIX
from keras_seld.synthesis.settings import SceneSettings
from keras_seld.synthesis.shoebox import Shoebox
from keras_seld.utils.geometry import TO_AMBIX, to_cartesian
from tests.support import RATE, delayed_wave, gains


def claps(name, scale=1.0, azimuths=(0, 0, 0, 90, 90), **setup):
    """Claps from 10° above the horizon, each followed by a room's reverberation."""
    device, rng = microphone(name, **setup), np.random.default_rng(0)
    room = Shoebox((1,), SceneSettings(channels=device if device.array else AMBIX))
    parts = []
    for azimuth in azimuths:
        clap = np.zeros(RATE // 2)
        clap[4000:4400] = rng.standard_normal(400) * np.exp(-np.arange(400) / 60)
        direction = to_cartesian(azimuth + rng.normal(0, 3), 10)
        if name == "ambix":
            x, y, z = direction @ device.rotation
            direct = clap[:, None] * [1, y, z, x]
        elif name == "stereo":
            direct = clap[:, None] * (1 + np.array([1, -1]) * (direction @ device.rotation)[1])
        else:
            direct = delayed_wave(clap, scale * device.offsets, direction)
        tail = np.pad(room._tails[0].T, [(4000, RATE), (0, 0)])[: len(clap)]
        parts.append(0.1 * (direct + 3 * tail) + 1e-4 * rng.standard_normal(direct.shape))
    return np.concatenate(parts)


@pytest.mark.parametrize(
    ("name", "mount", "degrees"),
    [
        ("respeaker-usb", "upright", 0),
        ("respeaker-6mic", "upright", 125),
        ("respeaker-4mic", "upside-down", -40),
        ("uma-8", "end-fire", 0),
        ("ambix", "upright", -70),
        ("ambix", "end-fire", 20),
        ("respeaker-2mic", "upright", 0),
        ("stereo", "upright", 0),
    ],
)
def test_the_mount_and_the_rotation_are_found(name, mount, degrees):
    found = calibrate(claps(name, mount=mount, rotate_degrees=degrees), RATE, channels=name)
    assert (found.claps, found.problems, found.setup.mount) == ((3, 2), [], mount)
    assert found.setup.rotate_degrees == pytest.approx(degrees, abs=7)


def test_swapped_capsules_are_named_and_the_advice_mends_them():
    audio = np.pad(claps("respeaker-usb", rotate_degrees=30)[:, [1, 0, 2, 3]], [(0, 0), (1, 1)])
    (problem,) = calibrate(audio, RATE, channels="respeaker-usb").problems
    picks = problem.split("pick_channels=")[1].split("`")[0].split(",")
    assert "swapped" in problem
    mended = microphone("respeaker-usb", pick_channels=list(map(int, picks)))
    assert calibrate(audio, RATE, channels=mended).problems == []

    six = claps("respeaker-6mic")[:, [0, 4, 2, 3, 1, 5]]
    assert "2 and 5 are swapped" in str(calibrate(six, RATE, channels="respeaker-6mic"))


def test_a_dead_capsule_a_wrong_size_and_a_wrong_order_are_named():
    dead = np.pad(claps("respeaker-usb") * [1, 1, 0, 1], [(0, 0), (1, 1)])
    assert calibrate(dead, RATE, channels="respeaker-usb").problems == ["Channel 4 is dead."]
    larger = claps("respeaker-6mic", scale=2)
    assert "2 times as far" in str(calibrate(larger, RATE, channels="respeaker-6mic"))
    fuma = claps("ambix") @ np.linalg.inv(TO_AMBIX["fuma"])
    assert 'channels="fuma"' in str(calibrate(fuma, RATE, channels="ambix"))


def test_claps_from_one_place_or_none_give_no_rotation():
    found = calibrate(claps("respeaker-6mic", azimuths=[20] * 4), RATE, channels="respeaker-6mic")
    assert found.problems and found.setup is None
    with pytest.raises(SELDError, match="has 0 claps"):
        calibrate(np.tile(0.1 * gains(0, 0), (RATE, 1)), RATE, channels=MicSetup())


def test_a_file_of_the_capsules_alone_is_counted_from_its_own_channels():
    audio = claps("respeaker-usb")
    audio[:, 1] = 0
    assert calibrate(audio, RATE, channels="respeaker-usb").problems[0] == "Channel 2 is dead."
