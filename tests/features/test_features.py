import librosa
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from keras_seld import Config, FeatureSettings, MicArray, SELDError
from keras_seld.features import spectral_extractor
from tests.support import RATE, extract_features, scene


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


@given(st.lists(st.integers(0, 13_000), max_size=5), st.sampled_from([480, 960, 2000]))
def test_features_do_not_depend_on_how_the_audio_is_cut(cuts, window):
    settings = FeatureSettings(fft_samples=2048, window_samples=window)
    audio = scene(1)[0][:13_000]
    streamed = np.concatenate(
        list(spectral_extractor(settings=settings).stream(np.split(audio, sorted(cuts))))
    )
    whole = extract_features(np.pad(audio, [(0, 14_400 - 13_000), (0, 0)]), settings=settings)
    np.testing.assert_allclose(streamed, whole, atol=1e-3)


@pytest.mark.parametrize(
    ("rate", "fft", "window", "bands"), [(32000, 2048, 1280, 128), (16000, 512, 400, 40)]
)
def test_other_settings_agree_with_librosa(rate, fft, window, bands):
    audio, hop = scene(1)[0][:rate], rate // 50
    settings = FeatureSettings(
        sample_rate=rate, fft_samples=fft, window_samples=window, mel_bands=bands
    )
    # Each window ends with its own frame, and librosa centres it in the FFT.
    padded = np.pad(audio.T, [(0, 0), ((fft + window) // 2 - hop, fft)])
    power = librosa.feature.melspectrogram(
        y=padded, sr=rate, n_fft=fft, hop_length=hop, win_length=window, center=False, n_mels=bands
    )[..., : len(audio) // hop]
    features = extract_features(audio, settings=settings)
    np.testing.assert_allclose(features[..., :4], 10 * np.log10(power.clip(1e-10)).T, atol=0.02)


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        ({"fft_samples": 1000}, "power of two"),
        ({"window_samples": 2000}, "at most fft_samples"),
        ({"sample_rate": 48000, "fft_samples": 512}, "at least the hop of 960"),
        ({"mel_bands": 400, "fft_samples": 512}, "no FFT bin"),
        ({"sample_rate": 22222}, r"features.sample_rate: [^;]*$"),
    ],
)
def test_settings_that_cannot_work_are_explained(features, cause):
    with pytest.raises(SELDError, match=cause):
        Config.parse({"features": features})


def test_gcc_phat_needs_lags_for_the_whole_array():
    wide = MicArray(positions_metres=[(0.2, 0, 0), (-0.2, 0, 0), (0, 0.2, 0), (0, -0.2, 0)])
    with pytest.raises(SELDError, match="lags of GCC-PHAT"):
        spectral_extractor(wide, FeatureSettings(sample_rate=48000))
