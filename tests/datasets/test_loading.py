import shutil

import numpy as np
import pytest
import soundfile

from keras_seld import Config, SELDError, make_stereo, read_labels
from keras_seld.datasets.checks import load_checked
from keras_seld.datasets.layouts import Recording
from keras_seld.datasets.loading import load_corpus
from keras_seld.datasets.splits import hold_out
from keras_seld.utils.outputs import OutputFolder
from tests.support import RATE, write_dataset, write_recording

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


def test_the_first_dataset_gives_validation_data_though_a_later_one_has_its_own(tmp_path):
    real = write_dataset(tmp_path / "real", seconds=2)
    synthetic = tmp_path / "synthetic"
    for seed, name in enumerate(("train/a", "val/b")):
        write_recording(synthetic / f"{name}.wav", seconds=2, seed=20 + seed)

    def validating(datasets, config=TWO):
        corpus = load_corpus(datasets, config)
        return sorted(example.recording.dataset.name for example in corpus.split("validation"))

    assert validating([real, synthetic]) == ["real", "synthetic"]
    assert validating([synthetic, real]) == ["synthetic"]
    assert validating([real / "foa_dev/dev-test", real / "foa_dev/dev-train"]) == ["dev-train"]
    chosen = TWO.updated(split={"validation": {"files": ["val/b.wav"]}})
    assert validating([real, synthetic], chosen) == ["synthetic"]


def test_a_small_first_dataset_validates_if_it_can_and_is_warned_of_if_not(tmp_path):
    real, synthetic = tmp_path / "real", tmp_path / "synthetic"
    for seed, name in enumerate(("train/a", "val/b")):
        write_recording(synthetic / f"{name}.wav", seed=20 + seed)
    write_recording(real / "only_low.wav", seconds=0.5, seed=0)
    (problem,) = load_corpus([real, synthetic], TWO).problems
    assert "only the other datasets validate" in problem.message
    write_recording(real / "only_high.wav", seconds=0.5, seed=1)
    splits = splits_of(load_corpus([real, synthetic], TWO))
    assert {splits["only_low"], splits["only_high"]} == {"train", "validation"}


@pytest.mark.parametrize("name", ["fold{part}_room{group}_mix001", "take{group}__{part}"])
@pytest.mark.parametrize("groups", range(3, 9))
def test_a_room_or_a_cut_recording_is_held_out_whole(tmp_path, name, groups):
    pairs = [(group, part) for part in (1, 2, 3) for group in range(groups)]
    paths = [tmp_path / (name.format(group=group, part=part) + ".wav") for group, part in pairs]
    recordings = [Recording(tmp_path, path, None) for path in paths]
    held = hold_out(recordings, np.ones(len(paths)), np.ones((len(paths), 2)), 0.12)
    assert sorted(pairs[recordings.index(recording)][1] for recording in held) == [1, 2, 3]
    assert len({pairs[recordings.index(recording)][0] for recording in held}) == 1


@pytest.mark.parametrize(
    ("name", "subtype"), [("a.wav", "PCM_16"), ("a.flac", "PCM_24"), ("a.wav", "FLOAT")]
)
def test_a_copy_of_a_test_file_stops_training(tmp_path, name, subtype):
    data, config = write_dataset(tmp_path / "data", 2, 3, seconds=1), Config()
    config = config.updated(data={"cache_dir": str(tmp_path / "cache")})
    first, _, last = sorted(data.glob("foa_dev/dev-test/*.wav"))
    last.write_text("not audio")
    assert len(load_checked(data, config).examples) == 2
    assert len(list(tmp_path.rglob("*.planes"))) == 2  # none of a test file

    write_recording(copy := data / name, seconds=1, seed=2)
    soundfile.write(copy, soundfile.read(first)[0], RATE, subtype)
    with pytest.raises(SELDError, match=rf"two splits: \S+/{name} .*{first.name} \(test\)"):
        load_checked(data, config)


@pytest.mark.parametrize("inner", ["", "target_noisy", "target_noisy/foa"])
def test_of_the_dcase_generators_output_the_finished_scenes_are_read(tmp_path, inner):
    for number, tree in enumerate(("target_noisy/foa", "target_noisy/mic", "target_noiseless/foa")):
        for fold in (1, 2):
            name = f"fold{fold}_room1_mix001"
            paths = tmp_path / tree / f"{name}.wav", tmp_path / f"metadata/{name}.csv"
            write_recording(*paths, seconds=1, seed=10 * number + fold)
    (tmp_path / "metadata/classes.txt").write_text("dog\ndoor")
    corpus = load_corpus(tmp_path / inner, Config())
    assert (corpus.classes, len(splits_of(corpus))) == (("dog", "door"), 2)
    assert {e.recording.audio.parent for e in corpus.examples} == {tmp_path / "target_noisy/foa"}


@pytest.mark.parametrize("place", ["audio", "labels", "out"])
def test_predictions_are_never_taken_for_labels(tmp_path, place):
    write_recording(tmp_path / "audio/a.wav", tmp_path / "labels/a.csv", seconds=1)
    write_recording(tmp_path / "audio/b.wav", tmp_path / "labels/b.csv", seconds=1, seed=1)
    (tmp_path / "labels/b.csv").unlink()
    (tmp_path / "labels/classes.txt").write_text("dog\ndoor")
    output = OutputFolder(tmp_path / place, "predict")
    for name in ["b.csv"] if place == "labels" else ["a.csv", "b.csv"]:
        output.write_text(output.path / name, "9,1,0,0,0\n")
    corpus = load_corpus(tmp_path, Config())
    (example,), (problem,) = corpus.examples, corpus.problems
    assert (corpus.classes, example.events.frame.tolist()) == (
        ("dog", "door"),
        [0, 1, 2, 3, 6, 7, 8, 9],
    )
    assert f"b.wav: no labels; {output.path / 'b.csv'} was written by predict" in problem.message


def test_a_dataset_without_classes_is_numbered_as_the_others_before_renaming(tmp_path):
    roots = [write_dataset(tmp_path / str(n), 2, 0, 2, first_seed=9 * n) for n in range(2)]
    (roots[0] / "classes.txt").write_text("female\nmale\ndoor")
    (roots[1] / "classes.txt").unlink()
    config = Config(data={"rename_classes": {"female": "speech", "male": "speech"}})
    corpus = load_corpus(roots, config)
    assert corpus.classes == ("speech", "door") and len(corpus.examples) == 4
    assert not any(example.events.class_index.any() for example in corpus.examples)


def test_parts_and_copies_of_a_held_out_recording_are_held_out_too(tmp_path):
    real = write_dataset(tmp_path / "real", 4, 0, 2)
    make_stereo(real, tmp_path / "stereo", rotations=1)
    shutil.copytree(real, tmp_path / "copy")
    corpus = load_corpus([real, tmp_path / "stereo", tmp_path / "copy"], Config())
    rooms = [[e.recording.room for e in corpus.split(name)] for name in ("train", "validation")]
    assert len(rooms[1]) == 3 and set(rooms[0]).isdisjoint(rooms[1])
    assert {problem.severity for problem in corpus.problems} == {"warning"}


@pytest.mark.parametrize(("name", "split"), [("test", "test"), ("val", "validation")])
def test_stereo_clips_keep_the_split_that_the_dataset_is_named_for(tmp_path, name, split):
    write_recording(tmp_path / name / "site/a.wav", seconds=1)
    make_stereo(tmp_path / name, tmp_path / "stereo", rotations=1, classes=2)
    assert [e.split for e in load_corpus(tmp_path / "stereo", Config()).examples] == [split]


def test_stereo_clips_of_the_2020_layout_need_their_folds_named(tmp_path):
    real = write_tree(tmp_path / "real", ["fold1_room1_mix001", "fold2_room1_mix001"])
    write_recording(real / "foa_eval/mix001.wav", tmp_path / "unused.csv", 1)
    assert make_stereo(real, tmp_path / "stereo", rotations=1, classes=2) == 2
    with pytest.raises(SELDError, match=r"split\.test"):
        load_corpus(tmp_path / "stereo", Config())


def test_test_labels_add_no_class_to_training(tmp_path):
    for seed, name in enumerate(["train", "test"]):
        write_recording(tmp_path / name / "a.wav", seconds=1, seed=seed)
        (tmp_path / name / "a.csv").write_text(f"class,onset,offset\nonly {name},0,0.4\n")
    assert load_corpus(tmp_path, Config(), ["train"]).classes == ("only train",)
    assert load_corpus(tmp_path, Config()).classes == ("only test", "only train")


def test_an_absolute_path_selects_one_of_two_namesakes(tmp_path):
    for seed, name in enumerate(["p", "q"]):
        write_recording(tmp_path / name / "a.wav", seconds=1, seed=seed)
    config = TWO.updated(split={"validation": {"files": [str(tmp_path.resolve() / "q/a.wav")]}})
    corpus = load_corpus([tmp_path / "p", tmp_path / "q"], config)
    assert [example.split for example in corpus.examples] == ["train", "validation"]
