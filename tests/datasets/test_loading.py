import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from keras_seld import Config, SELDError, read_labels
from keras_seld.datasets.cache import FeatureCache
from keras_seld.datasets.layouts import Recording
from keras_seld.datasets.loading import load_corpus
from keras_seld.datasets.splits import hold_out
from keras_seld.features import extract_features
from tests.support import RATE, python, scene, write_dataset, write_recording

TWO = Config(classes=2)


def splits_of(corpus):
    assert not corpus.problems
    return {example.recording.audio.stem: example.split for example in corpus.examples}


def write_tree(root, names):
    for seed, name in enumerate(names):
        write_recording(root / f"foa_dev/{name}.wav", root / f"metadata_dev/{name}.csv", 1, seed)
    return root


def test_the_2020_layout_needs_its_folds_named(tmp_path):
    write_tree(tmp_path, [f"fold{fold}_room1_mix001_ov1" for fold in (1, 2, 3)])
    for split in ({}, {"validation": {"folds": [2]}}):
        with pytest.raises(SELDError, match=r"split\.test"):
            load_corpus(tmp_path, TWO.updated(split=split))
    config = TWO.updated(split={"test": {"folds": [1]}, "validation": {"folds": [2]}})
    assert list(splits_of(load_corpus(tmp_path, config)).values()) == [
        "test",
        "validation",
        "train",
    ]


def test_the_2021_layout_is_split_by_its_folders(tmp_path):
    write_tree(tmp_path, ["dev-train/fold1_a", "dev-val/fold5_a", "dev-test/fold6_a"])
    expected = {"fold1_a": "train", "fold5_a": "validation", "fold6_a": "test"}
    assert splits_of(load_corpus(tmp_path, TWO)) == expected
    everything = TWO.updated(split={"validation": "none", "test": "none"})
    assert set(splits_of(load_corpus(tmp_path, everything)).values()) == {"train"}
    assert (
        splits_of(load_corpus(tmp_path, TWO.updated(split={"train": {"files": ["*"]}})))["fold6_a"]
        == "test"
    )


def test_starss_with_microphone_and_evaluation_files_and_a_synthetic_set(tmp_path):
    real = write_dataset(tmp_path / "real", site="-tau")
    shutil.copytree(real / "foa_dev", real / "mic_dev")
    write_recording(real / "foa_eval/mix001.wav", tmp_path / "unused.csv", seed=50)
    synthetic = tmp_path / "synthetic"
    for fold in (1, 2):
        name = f"fold{fold}_room9_mix001"
        write_recording(
            synthetic / f"foa/{name}.wav", synthetic / f"metadata/{name}.csv", seed=20 + fold
        )
    corpus = load_corpus([real, synthetic], Config())
    assert len(corpus.classes) == 13
    assert len(splits_of(corpus)) == 8
    assert [example.recording.dataset for example in corpus.split("validation")] == [real]


def test_a_test_folder_that_is_named_as_a_dataset_stays_a_test_folder(tmp_path):
    for seed, name in enumerate(("train", "test")):
        write_recording(tmp_path / name / f"{name}.wav", seed=seed)
    corpus = load_corpus([tmp_path / "train", tmp_path / "test"], TWO)
    assert splits_of(corpus) == {"train": "train", "test": "test"}


def test_classes_are_matched_by_name_across_datasets(tmp_path):
    for name, classes in (("a", "dog\ndoor"), ("b", "cat\nDog")):
        write_recording(tmp_path / name / "x.wav")
        (tmp_path / name / "classes.txt").write_text(classes)
    corpus = load_corpus([tmp_path / "a", tmp_path / "b"], Config())
    assert corpus.classes == ("dog", "door", "cat")
    first, second = (example.events.class_index for example in corpus.examples)
    np.testing.assert_array_equal(second, np.array([2, 0])[first])


def test_the_default_split_of_starss22_keeps_most_of_every_class_in_training(reference):
    paths = sorted(reference.glob("starss22/metadata_dev/dev-train-*/*.csv"))
    tables = [read_labels(path) for path in paths]
    recordings = [Recording(reference, path, path) for path in paths]
    lengths = np.array([events.frame[-1] for events in tables])
    frames = np.array([np.bincount(events.class_index, minlength=13) for events in tables])
    held = hold_out(recordings, lengths, frames, 0.12)
    kept = np.array([recording not in held for recording in recordings])
    assert (frames[kept].sum(axis=0) >= frames.sum(axis=0) / 2).all()
    assert 0.06 < lengths[~kept].sum() / lengths.sum() < 0.25
    assert not {r.room for r in held} & {r.room for r in recordings if r not in held}


def test_the_cache_is_accurate_reused_and_renewed(tmp_path):
    cache, path = FeatureCache(tmp_path / "cache"), tmp_path / "a.wav"
    soundfile.write(path, scene(12)[0], RATE, "FLOAT")
    entry = cache.load(path)
    features, expected = entry.kind.to_features(entry.planes()), extract_features(scene(12)[0])
    np.testing.assert_allclose(features[..., :4], expected[..., :4], atol=0.005)
    np.testing.assert_allclose(features[..., 4:], expected[..., 4:], atol=2e-6)

    (stored,) = cache.folder.rglob("*.int16")
    written = stored.stat().st_mtime_ns
    assert cache.load(path) == entry
    assert stored.stat().st_mtime_ns == written
    stored.write_bytes(b"cut off")
    assert cache.load(path).planes().shape == (600, 7, 64)

    soundfile.write(path, scene(12, seed=1)[0], RATE, "FLOAT")
    renewed = cache.load(path)
    assert renewed.digest != entry.digest
    assert not stored.exists()
    assert cache.load(path, "fuma").digest != renewed.digest


def test_two_runs_build_one_cache_at_the_same_time(dataset, tmp_path):
    command = "-m", "keras_seld", "check", dataset, "--cache-dir", tmp_path
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: python(*command), range(2))
    assert (first.returncode, second.returncode, first.stdout) == (0, 0, second.stdout)
    assert len(list(tmp_path.rglob("*.int16"))) == 6


def test_a_full_disk_or_a_kill_leaves_nothing_half_written_in_use(tmp_path, monkeypatch):
    write_recording(path := tmp_path / "a.wav")
    cache = FeatureCache(tmp_path / "cache")

    def no_space(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", no_space)
        cache.load(path)
    assert not list(cache.folder.rglob("*.int16"))
    entry = cache.load(path)
    planes = entry.planes()
    entry.path.write_bytes(entry.path.read_bytes()[:1000])
    (leftover := entry.path.parent / ".partial-killed").mkdir()
    np.testing.assert_array_equal(cache.load(path).planes(), planes)
    assert not leftover.exists()
