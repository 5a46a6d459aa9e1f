import librosa
import numpy as np
import pytest

from keras_seld import FeatureSettings, MicArray, microphone
from keras_seld.features import spectral_extractor
from keras_seld.features.spectra import mel_bank
from keras_seld.utils.geometry import angle_degrees, normalize, to_cartesian
from tests.support import RATE, delayed_wave, extract_features

NOISE = 0.05 * np.random.default_rng(0).standard_normal(RATE // 5)


def doa(audio, array):
    extractor = spectral_extractor(array.steered)
    return extractor.estimate_doa(extractor.to_planes(extractor.extract(audio))[None, 1:])[0]


@pytest.mark.parametrize("seed", range(12))
def test_a_random_array_finds_a_plane_wave(seed):
    rng = np.random.default_rng(seed)
    points = normalize(rng.standard_normal((3 + seed + seed // 6, 3)) * [1, 1, seed % 2])
    try:
        array = MicArray(positions_metres=(points * rng.uniform(0.02, 0.1)).tolist())
    except ValueError:  # two capsules fell together, so it is a ring instead
        ring = to_cartesian(np.linspace(0, 360, len(points), endpoint=False), 0)
        array = MicArray(positions_metres=(0.07 * ring).tolist())
    direction = to_cartesian(rng.uniform(-180, 180), rng.uniform(-30, 30))
    found = doa(delayed_wave(NOISE, array.positions_metres, direction), array)
    # With three or four capsules, aliases bend the plain mean over the bands.
    limit = 8 if array.channel_count > 4 else 15
    assert angle_degrees(normalize(found), array.ambiguity.fold(direction)) < limit


@pytest.mark.parametrize("azimuth", [-60, -20, 0, 45, 150])
def test_a_pair_and_stereo_find_the_folded_azimuth(azimuth):
    pair, y = microphone("respeaker-2mic"), np.sin(np.radians(azimuth))
    heard = {
        pair: delayed_wave(NOISE, pair.positions_metres, to_cartesian(azimuth, 0)),
        microphone("stereo"): NOISE[:, None] * [1 + y, 1 - y],
    }
    for array, audio in heard.items():
        assert angle_degrees(normalize(doa(audio, array)), [(1 - y * y) ** 0.5, y, 0]) < 10


def test_silence_and_the_band_above_a_device_have_no_direction():
    board = microphone("respeaker-usb")
    silent = extract_features(np.zeros((960, 4)), board)
    assert np.abs(silent[..., 4:]).max() < 1e-3 and silent[..., :4].max() < -99
    heard = extract_features(delayed_wave(NOISE, board.positions_metres, [1, 0, 0]), board)
    assert not heard[:, 57:, 4:].any() and heard[1:, 5:50, 6].min() > 0


@pytest.mark.parametrize("values", [{}, {"sample_rate": 32_000, "mel_bands": 128}])
def test_the_mel_filters_are_librosas(values):
    settings = FeatureSettings(**values)
    sizes = {"n_fft": settings.fft_samples, "n_mels": settings.mel_bands}
    expected = librosa.filters.mel(sr=settings.sample_rate, **sizes)
    np.testing.assert_array_equal(mel_bank(settings), expected.T)
