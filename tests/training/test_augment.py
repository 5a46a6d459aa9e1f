import numpy as np
import pytest

from keras_seld.audio.microphones import AMBIX, MicArray
from keras_seld.features import feature_extractor, spectral_extractor
from keras_seld.training.pipeline import augment
from keras_seld.training.pipeline.clips import SpectralClip, WaveformClip
from keras_seld.training.pipeline.noise import add_noise
from keras_seld.utils.geometry import SYMMETRIES, channel_matrix, to_cartesian, to_polar
from tests.support import delayed_wave, extract_features, gains, plane_wave, scene

FOA = spectral_extractor()


def clip_of(audio, *ways):
    targets = np.zeros((len(audio) // 2400, 1, 3, 3), np.float32)
    for track, way in enumerate(ways):
        targets[:, 0, track] = to_cartesian(*way)
    return SpectralClip(FOA.to_planes(extract_features(audio)), targets, np.ones(len(targets)), FOA)


@pytest.mark.parametrize("symmetry", range(16))
def test_swapping_features_equals_swapping_the_audio_and_labels_follow(symmetry):
    matrix = channel_matrix(SYMMETRIES[symmetry])
    clip = clip_of(scene(1)[0], (20, 10))
    augment.swap_channels(clip, AMBIX.channel_swaps[symmetry])
    expected = extract_features(scene(1)[0] @ matrix.T)
    np.testing.assert_allclose(FOA.to_features(clip.planes), expected, atol=1e-6, rtol=1e-6)
    np.testing.assert_allclose(
        gains(*to_polar(clip.targets[0, 0, 0])), matrix @ gains(20, 10), atol=1e-6
    )


def test_gain_equals_louder_audio_and_leaves_silence_alone():
    audio = np.concatenate([plane_wave(20, 10), np.zeros((4800, 4))])
    clip = clip_of(audio)
    clip.amplify(20)
    np.testing.assert_allclose(clip.levels, clip_of(10 * audio).levels, atol=1e-3)


def test_mixing_features_resembles_mixing_audio_and_merges_labels():
    first, second = plane_wave(90, 10, 2), 0.5 * plane_wave(0, -30, 2, seed=1)
    clip = clip_of(first, (90, 10))
    augment.mix(clip, clip_of(second, (0, -30), (10, 0), (20, 0)))
    true = clip_of(first + second, (90, 10), (0, -30), (10, 0))
    np.testing.assert_allclose(
        clip.levels.mean(axis=(0, 2)), true.levels.mean(axis=(0, 2)), atol=0.6
    )
    np.testing.assert_allclose(
        clip.spatial.mean(axis=(0, 2)), true.spatial.mean(axis=(0, 2)), atol=0.07
    )
    np.testing.assert_array_equal(clip.targets, true.targets)


@pytest.mark.parametrize(
    ("mask", "largest_share"),
    [
        (lambda clip, rng: augment.mask_frequencies(clip, rng, 8), 8 / 64),
        (lambda clip, rng: augment.mask_time(clip, rng, 10), 10 / 50),
        (lambda clip, rng: augment.mask_grid(clip, rng, (8, 12), 0.5), 0.36),
    ],
)
def test_masks_fill_all_planes_with_what_the_model_scales_to_zero(mask, largest_share):
    shares = []
    for seed in range(30):
        clip = SpectralClip(np.ones((50, 7, 64), np.float32), np.zeros(0), np.zeros(0), FOA)
        mask(clip, np.random.default_rng(seed))
        cells = clip.planes.swapaxes(1, 2).reshape(-1, 7)
        masked = (cells != 1).any(axis=1)
        assert (cells[masked] == [-50] * 4 + [0] * 3).all()
        shares.append(masked.mean())
    assert largest_share / 2 < max(shares) <= largest_share


def test_the_warp_moves_a_tone_by_a_few_bands_in_all_planes_alike():
    places = set()
    for seed in range(20):
        clip = SpectralClip(FOA.silence(5), np.zeros(0), np.zeros(0), FOA)
        clip.planes[:, :, 30:32] = 1
        augment.warp_frequencies(clip, np.random.default_rng(seed), 0.08)
        (place,) = np.unique(clip.planes.argmax(axis=2))
        places.add(place)
    assert len(places) > 3
    assert 24 <= min(places) < 30 < max(places) <= 36


def test_microphone_errors_leave_w_alone_and_bend_directions_a_little():
    clip, clean = clip_of(plane_wave(40, 30)), clip_of(plane_wave(40, 30))
    augment.miscalibrate(clip, np.random.default_rng(0), 1.0)
    np.testing.assert_array_equal(clip.levels[:, 0], clean.levels[:, 0])
    assert 0.001 < np.abs(clip.spatial - clean.spatial).mean() < 0.1


def test_noise_keeps_the_labels_unless_it_is_all_that_is_left():
    alone = []
    for seed in range(40):
        clip, clean = clip_of(plane_wave(40, 30), (40, 30)), clip_of(plane_wave(40, 30))
        add_noise(clip, np.random.default_rng(seed))
        alone.append(not clip.targets.any())
        assert (clip.levels >= clean.levels - 1e-3).all() != alone[-1]
    assert 0 < sum(alone) < 12


@pytest.mark.parametrize("features", ["gcc_phat", "salsa_lite"])
def test_no_augmentation_moves_the_source_that_an_array_hears(features):
    array, rng = MicArray(features=features), np.random.default_rng(0)
    extractor, direction = spectral_extractor(array), to_cartesian(40, 30)
    audio = delayed_wave(plane_wave(0, 0)[:, 0], array.positions_metres, direction)
    clip = SpectralClip(
        extractor.to_planes(extract_features(audio, array)), np.zeros(0), np.zeros(0), extractor
    )
    augment.warp_frequencies(clip, rng, 0.2)
    augment.miscalibrate(clip, rng, 1.0)
    augment.mask_frequencies(clip, rng, 2)
    add_noise(clip, rng)
    np.testing.assert_allclose(extractor.estimate_doa(clip.planes[None])[0], direction, atol=0.1)


@pytest.mark.parametrize(
    "change",
    [
        lambda clip, rng: augment.swap_channels(clip, AMBIX.channel_swaps[13]),
        lambda clip, rng: clip.amplify(6.0),
        lambda clip, rng: clip.amplify(augment.smooth_curves(rng, 3, 1, 64)),
        lambda clip, rng: augment.miscalibrate(clip, rng, 1.0),
    ],
)
def test_a_waveform_is_augmented_as_its_features_are(change):
    audio, extractor = plane_wave(40, 30), feature_extractor(inputs="waveform")
    spectral = clip_of(audio, (40, 30))
    waveform = WaveformClip(extractor.to_planes(audio), spectral.targets, np.ones(10), extractor)
    for clip in (spectral, waveform):
        change(clip, np.random.default_rng(0))
    found = clip_of(extractor.to_features(waveform.planes))
    assert np.abs(found.levels - spectral.levels).mean() < 0.2
    assert np.abs(found.spatial - spectral.spatial).mean() < 0.02
    np.testing.assert_array_equal(waveform.targets, spectral.targets)
