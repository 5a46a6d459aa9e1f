"""Array geometry and acoustics, against delays and gains that are written out here."""

import numpy as np
import pytest
from scipy.special import eval_legendre, spherical_jn, spherical_yn

from keras_seld import Ambisonics, Config, MicArray, SELDError, Tetrahedral
from keras_seld.audio.acoustics import microphone_response, static_trajectory
from keras_seld.audio.conversion import AudioConverter, convert
from keras_seld.features import spectral_extractor
from keras_seld.synthesis import SceneSettings
from keras_seld.synthesis.shoebox import Shoebox
from keras_seld.synthesis.sounds import Sound
from keras_seld.training.pipeline import augment
from keras_seld.training.pipeline.clips import SpectralClip
from keras_seld.utils.geometry import angle_degrees, normalize, to_cartesian
from tests.support import RATE, SQUARE, delayed_wave, extract_features

FOA = spectral_extractor()
NOISE = np.random.default_rng(0).standard_normal(RATE, np.float32)
SKEWED = [(0.03, 0, 0), (0, 0.05, 0), (-0.02, -0.01, 0.01), (0, 0, 0.06)]
RECTANGLE = [(2 * x, y, 1) for x, y, _ in SQUARE]


@pytest.mark.parametrize(
    ("array", "count"),
    [
        ({}, 8),
        *(({"positions_metres": p}, n) for p, n in ((SQUARE, 8), (RECTANGLE, 4), (SKEWED, 1))),
    ],
)
def test_an_array_has_its_own_symmetries(array, count):
    swaps = MicArray(**array).channel_swaps
    assert len({swap.rotation.round(3).tobytes() for swap in swaps}) == len(swaps) == count
    np.testing.assert_allclose(swaps[0].rotation, np.eye(3), atol=1e-6)


@pytest.mark.parametrize("features", ["gcc_phat", "salsa_lite"])
@pytest.mark.parametrize("positions", [MicArray().positions_metres, SQUARE], ids=["dcase", "flat"])
def test_after_each_swap_a_source_is_where_its_label_says(positions, features):
    array = MicArray(positions_metres=positions, features=features)
    extractor, label = spectral_extractor(array), to_cartesian(25, 0 if array.flat else 20)

    def planes(direction):
        return extractor.to_planes(
            extract_features(delayed_wave(NOISE, positions, direction), array)
        )

    for swap in array.channel_swaps:
        clip = SpectralClip(
            planes(label), label.reshape(1, 1, 1, 3).astype("f"), np.ones(1), extractor
        )
        augment.swap_channels(clip, swap)
        moved = clip.targets.ravel()
        assert np.abs(clip.planes - planes(moved))[2:, :, 1:].mean() < 1e-3
        assert angle_degrees(normalize(extractor.estimate_doa(clip.planes[None])[0]), moved) < 3


@pytest.mark.parametrize("array", [MicArray(), MicArray(positions_metres=SKEWED)])
def test_a_moving_source_in_a_room_is_heard_where_its_label_says(array):
    room = Shoebox((1,), SceneSettings(array=array, rt60_seconds=(0.1, 0.1)))
    audio, labelled, _ = room.render(Sound.of(np.tile(NOISE, 2)), np.random.default_rng(0), 40)
    extractor = spectral_extractor(array)
    planes = extractor.to_planes(extract_features(audio.T[: 2 * RATE], array)).reshape(
        20, 5, 10, 64
    )
    assert angle_degrees(normalize(extractor.estimate_doa(planes)), labelled).max() < 10


def test_capsules_in_free_air_hear_pure_delays():
    direction = to_cartesian(-110, 30)
    heard = microphone_response(MicArray(positions_metres=SKEWED)).render(
        NOISE, static_trajectory(direction)
    )
    ours, true = (
        np.fft.rfft(x, axis=0)[:9000] for x in (heard.T, delayed_wave(NOISE, SKEWED, direction))
    )
    assert np.linalg.norm(ours - true) < 0.05 * np.linalg.norm(true)


def test_the_rigid_sphere_follows_the_textbook_series():
    array, direction = MicArray(), to_cartesian(10, 50)
    taps = microphone_response(array).responses(direction[None])[0]
    order, cosines = np.arange(30)[:, None], normalize(array.offsets) @ direction
    for hertz in (500, 3000, 8000):
        kr = 2 * np.pi * hertz * 0.042 / 343
        slope = spherical_jn(order, kr, True) - 1j * spherical_yn(order, kr, True)
        terms = (
            (2 * order + 1) * 1j ** (order - 1) / (kr**2 * slope) * eval_legendre(order, cosines)
        )
        lags = np.arange(taps.shape[1]) - taps.shape[1] // 2
        ours = taps @ np.exp(-2j * np.pi * hertz * lags / RATE)
        np.testing.assert_allclose(ours, terms.sum(axis=0), atol=0.05)


def test_diffuse_sound_has_the_coherence_of_a_sinc():
    noises = np.random.default_rng(0).standard_normal((4, 480 * 2000), np.float32)
    field = microphone_response(MicArray(positions_metres=SQUARE)).diffuse(noises)
    first, second = np.fft.rfft(field[:2].reshape(2, -1, 480))
    coherence = (first * second.conj()).real.mean(0) / np.mean(np.abs(first) ** 2, axis=0)
    expected = np.sinc(2 * np.fft.rfftfreq(480, 1 / RATE) * 0.06 / 343)
    np.testing.assert_allclose(coherence[:200], expected[:200], atol=0.08)


@pytest.mark.parametrize(
    "device",
    [
        Tetrahedral(),
        Tetrahedral(
            capsules="cardioid",
            radius_metres=0.015,
            directions_degrees=[(0, 90), (0, -19.5), (120, -19.5), (-120, -19.5)],
        ),
    ],
)
def test_a_format_becomes_ambisonics(device):
    treble_errors = []
    for direction in normalize(np.random.default_rng(1).normal(size=(12, 3))):
        capsules = microphone_response(device.array).render(NOISE, static_trajectory(direction)).T
        planes = FOA.to_planes(extract_features(convert(capsules, device, RATE, RATE)))[None]
        true_db = extract_features(np.tile(NOISE[:, None], 4))[:, 3:25, 0].mean()
        assert planes[:, :, 0, 3:25].mean() == pytest.approx(true_db, abs=0.5)
        bass, treble = (
            FOA.estimate_doa(planes[..., bands])[0] for bands in (slice(3, 25), slice(45, 64))
        )
        assert angle_degrees(normalize(bass), direction) < 3
        assert np.linalg.norm(bass) == pytest.approx(0.75, abs=0.05)
        treble_errors.append(angle_degrees(normalize(treble), direction))
    assert np.median(treble_errors) < 25


def test_conversion_does_not_depend_on_the_blocks():
    audio = np.random.default_rng(0).standard_normal((9000, 4), np.float32)
    blocks = AudioConverter(Tetrahedral(), Ambisonics(), 48_000, RATE, name="").run(
        np.split(audio, [0, 1, 70, 4000])
    )
    whole = convert(audio, Tetrahedral(), 48_000, RATE)
    assert whole.shape == (4500, 4)
    np.testing.assert_allclose(np.concatenate(list(blocks)), whole, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"array": {"positions_metres": (100 * np.array(SQUARE)).tolist()}}, "in metres"),
        ({"array": {"positions_metres": [(n / 20, 0, 0) for n in range(4)]}}, "as `data.channels`"),
        ({"array": {"positions_metres": [(0, y, x) for x, y, _ in SQUARE]}}, "as `data.channels`"),
        ({"array": "microphone"}, '"foa", "mic" or a table'),
        ({"array": "mic", "data": {"channels": "fuma"}}, "or else `data.channels`"),
        ({"data": {"channels": {"directions_degrees": [(0, 0)] * 4}}}, "tetrahedron"),
    ],
)
def test_an_unusable_microphone_is_explained(settings, cause):
    with pytest.raises(SELDError, match=cause):
        Config.parse(settings)


def test_microphones_survive_a_config_file(tmp_path):
    for settings in ({"array": "mic"}, {"data": {"channels": {"radius_metres": 0.02}}}):
        (tmp_path / "a.toml").write_text(Config(**settings).to_toml())
        assert Config.load(tmp_path / "a.toml").differences(Config(**settings)) == {}
