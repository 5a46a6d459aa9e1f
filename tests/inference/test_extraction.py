import numpy as np
import pytest

from keras_seld import SELDError, WholeEvent, extract, microphone
from keras_seld.inference.separation import _inverse_and_log_determinant
from keras_seld.utils.geometry import plane_wave_gains, to_cartesian
from tests.support import RATE, delayed_wave


def talker(seed, seconds=3):
    """Noise whose bands come and go, as those of speech do."""
    rng = np.random.default_rng(seed)
    spectra = np.fft.rfft(rng.standard_normal((seconds * 10, 2400)))
    spectra *= np.repeat(rng.random((len(spectra), 13)) ** 3, 100, axis=1)[:, :1201]
    return 0.1 * np.fft.irfft(spectra).ravel()


def ratio_db(clip, wanted, other):
    (a, b), *_ = np.linalg.lstsq(np.column_stack([wanted, other]), clip)
    return 20 * np.log10(abs(a) * wanted.std() / (abs(b) * other.std()))


def event(number, azimuths, first_frame=0):
    return WholeEvent(number, "talk", first_frame, to_cartesian(azimuths, 0))


@pytest.mark.parametrize("name", ["ambix", "respeaker-6mic", "stereo"])
def test_each_clip_holds_its_own_source(name):
    device, sounds, audio = microphone(name), [talker(0), talker(1)], 0
    parts = []
    for sound, direction in zip(sounds, to_cartesian([40, -30], 0), strict=True):
        if name == "respeaker-6mic":
            parts.append(delayed_wave(sound, device.offsets, direction))
        else:
            stereo = 1 + direction[1] * np.array([1, -1])
            parts.append(
                sound[:, None] * (plane_wave_gains(direction) if name == "ambix" else stereo)
            )
        audio = audio + parts[-1]
    clips = extract(audio, [event(1, [44] * 30), event(2, [-27] * 30)], RATE, channels=device)
    first, second = (part[:, 0] for part in parts)
    assert ratio_db(clips[0], first, second) > 20 + 20 * np.log10(first.std() / second.std())
    assert ratio_db(clips[1], second, first) > 20 + 20 * np.log10(second.std() / first.std())
    assert np.corrcoef(clips[0], first)[0, 1] > 0.9


@pytest.mark.parametrize("size", [2, 4, 8])
def test_many_small_matrices_are_inverted_as_lapack_does_it(size):
    roots = np.random.default_rng(size).normal(size=(5, 3, size, 2 * size, 2)) @ [1, 1j]
    matrices = roots @ roots.conj().mT
    inverses, logarithms = _inverse_and_log_determinant(matrices)
    np.testing.assert_allclose(inverses, np.linalg.inv(matrices), atol=1e-5)
    np.testing.assert_allclose(logarithms, np.linalg.slogdet(matrices)[1], atol=1e-4)


@pytest.mark.parametrize("azimuth", [90, -90])
def test_a_source_behind_one_cardioid_is_heard_through_the_other(azimuth):
    sound = talker(0)
    audio = sound[:, None] * (1 + np.sign(azimuth) * np.array([1, -1])) / 2
    (clip,) = extract(audio, [event(1, [azimuth] * 30)], RATE, channels="stereo")
    assert np.std(clip - sound) < 0.3 * sound.std()


def test_a_clip_follows_its_source_without_a_seam():
    moving, still = talker(0, 10), talker(1, 10)
    azimuths = np.linspace(-100, 100, len(moving))
    audio = moving[:, None] * plane_wave_gains(to_cartesian(azimuths, 0))
    audio += still[:, None] * plane_wave_gains(to_cartesian(180, 0))
    clip, _ = extract(audio, [event(1, azimuths[1200::2400]), event(2, [180] * 100)], RATE)
    assert len(clip) == len(moving) and ratio_db(clip, moving, still) > 20
    parts = zip(np.split(clip, 50), np.split(moving, 50), strict=True)
    assert min(np.corrcoef(*pair)[0, 1] for pair in parts) > 0.75


def test_silence_and_no_events_and_a_late_one():
    silence = np.zeros((RATE, 4))
    assert extract(silence, [], RATE) == []
    (clip,) = extract(silence, [event(1, [0] * 3, first_frame=6)], RATE)
    assert clip.shape == (14_400,) and not clip.any()
    with pytest.raises(SELDError, match="event 7"):
        extract(silence, [event(7, [0], first_frame=10)], RATE)
