import errno
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import soxr

from keras_seld import Ambisonics, FeatureSettings, SELDError
from keras_seld.datasets.cache import FeatureCache
from keras_seld.features import feature_extractor
from tests.support import RATE, extract_features, python, scene, write_recording


def test_the_cache_is_accurate_reused_and_renewed(tmp_path):
    cache, path = FeatureCache(tmp_path / "cache"), tmp_path / "a.wav"
    soundfile.write(path, scene(12)[0], RATE, "FLOAT")
    entry = cache.load(path)
    features, expected = entry.extractor.to_features(entry.planes()), extract_features(scene(12)[0])
    np.testing.assert_allclose(features[..., :4], expected[..., :4], atol=0.005)
    np.testing.assert_allclose(features[..., 4:], expected[..., 4:], atol=2e-6)

    (stored,) = cache.folder.rglob("*.planes")
    written = stored.stat().st_ino
    assert cache.load(path) == entry
    assert stored.stat().st_ino == written
    stored.write_bytes(b"cut off")
    assert cache.load(path).planes().shape == (600, 7, 64)

    soundfile.write(path, scene(12, seed=1)[0], RATE, "FLOAT")
    renewed = cache.load(path)
    assert renewed.digest != entry.digest
    assert not stored.exists()
    assert cache.load(path, Ambisonics(order="fuma")).digest != renewed.digest


def test_two_runs_build_one_cache_at_the_same_time(dataset, tmp_path):
    command = "-m", "keras_seld", "check", dataset, "--cache-dir", tmp_path
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: python(*command), range(2))
    assert (first.returncode, second.returncode, first.stdout) == (0, 0, second.stdout)
    assert len(list(tmp_path.rglob("*.planes"))) == 6


def test_a_full_disk_or_a_kill_leaves_nothing_half_written_in_use(tmp_path, monkeypatch):
    write_recording(path := tmp_path / "a.wav")
    cache = FeatureCache(tmp_path / "cache")

    def no_space(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", no_space)
        cache.load(path)
    (unfinished,) = cache.folder.rglob("*.planes")
    unfinished.write_bytes(bytes(unfinished.stat().st_size))
    entry = cache.load(path)
    planes = entry.planes()
    assert planes.any()
    entry.path.write_bytes(entry.path.read_bytes()[:1000])
    (leftover := entry.path.parent / ".keras-seld/draft-cache-killed").mkdir()
    np.testing.assert_array_equal(cache.load(path).planes(), planes)
    assert not leftover.exists()


def test_renewing_an_entry_leaves_other_files_alone(tmp_path):
    write_recording(path := tmp_path / "a.wav", seconds=1)
    cache = FeatureCache(tmp_path)
    old = cache.load(path)
    names = ["notes.json", "0123456789abcdef0123.planes", ".hidden", ".partial-1/a", "sub/a"]
    foreign = [folder / name for folder in (tmp_path, old.path.parent) for name in names]
    for file in foreign:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    write_recording(path, seconds=1, seed=1)
    assert cache.load(path).digest != old.digest
    assert not old.path.exists()
    assert {file.read_text() for file in foreign} == {"mine"}


def test_each_kind_of_input_has_its_own_entry(tmp_path):
    audio, cache = scene(1)[0], FeatureCache(tmp_path / "cache")
    soundfile.write(path := tmp_path / "a.wav", audio, RATE, "FLOAT")
    settings, resampled = (
        FeatureSettings(sample_rate=32_000, mel_bands=128),
        soxr.resample(audio, RATE, 32_000),
    )
    default = cache.load(path)
    wide, waveform = (
        cache.load(path, None, feature_extractor(settings=settings, inputs=inputs))
        for inputs in ("features", "waveform")
    )
    assert (default.planes().shape, wide.planes().shape) == ((50, 7, 64), (50, 7, 128))
    np.testing.assert_allclose(
        waveform.extractor.to_features(waveform.planes()), resampled, atol=1e-6
    )
    expected = extract_features(resampled, settings=settings)
    np.testing.assert_allclose(
        wide.extractor.to_features(wide.planes())[:, :100], expected[:, :100], atol=0.01
    )


def test_floats_on_the_scale_of_integers_are_refused(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.rint(scene(1)[0] * 2**15), RATE, "FLOAT")
    with pytest.raises(SELDError, match="integer samples"):
        FeatureCache(tmp_path / "cache").load(tmp_path / "a.wav")
