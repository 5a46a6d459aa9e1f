import librosa
import numpy as np
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from keras_seld.features import extract_features, stream_features
from tests.support import RATE, scene


def test_features_agree_with_librosa():
    audio = scene(2.5)[0][:-100]
    spectrum = librosa.stft(audio.T, n_fft=1024, hop_length=480, win_length=960)[..., :124]
    bank = librosa.filters.mel(sr=RATE, n_fft=1024, n_mels=64)
    power = np.abs(spectrum) ** 2
    intensity = (spectrum[0].conj() * spectrum[1:]).real / (1e-8 + power[0] + power[1:].sum(0) / 3)
    features = extract_features(audio)
    np.testing.assert_allclose(features[..., :4], 10 * np.log10(bank @ power).T, atol=0.01)
    np.testing.assert_allclose(features[..., 4:], (bank @ intensity).T, atol=1e-4)


def test_features_agree_with_the_official_baseline(reference):
    features = extract_features(soundfile.read(reference / "starss22/excerpt.wav")[0])
    expected = np.load(reference / "features/foa.npy")
    np.testing.assert_allclose(features[..., :4], expected[..., :4], atol=0.01)
    np.testing.assert_allclose(features[..., 4:], expected[..., 4:], atol=1e-4)


def test_silence_lies_on_the_floor():
    features = extract_features(np.zeros((960, 4)))
    np.testing.assert_allclose(
        features, np.broadcast_to([-100] * 4 + [0] * 3, (2, 64, 7)), atol=1e-4
    )


@given(st.lists(st.integers(0, 13_000), max_size=5))
def test_features_do_not_depend_on_how_the_audio_is_cut(cuts):
    audio = scene(1)[0][:13_000]
    streamed = np.concatenate(list(stream_features(np.split(audio, sorted(cuts)))))
    whole = extract_features(np.pad(audio, [(0, 14_400 - 13_000), (0, 0)]))
    np.testing.assert_allclose(streamed, whole, atol=1e-3)
