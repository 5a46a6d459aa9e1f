import json
import os
import shutil

import numpy as np
import pytest
import soundfile

from keras_seld import (
    MicArray,
    SceneSettings,
    SELDError,
    SELDWarning,
    check_dataset,
    read_labels,
    synthesize,
)
from keras_seld.audio.microphones import AMBIX
from keras_seld.synthesis import scenes, synthesizer
from keras_seld.synthesis.backgrounds import render_background
from keras_seld.synthesis.generated import write_built_in_sounds
from keras_seld.synthesis.library import read_library
from keras_seld.synthesis.sounds import scan_clips
from tests.support import RATE, delayed_wave, gains, python
from tests.synthesis.test_rooms import write_sofa

SMALL = {"duration_minutes": 1.5, "scene_seconds": 10}
TINY = {"duration_minutes": 0.02, "rt60_seconds": (0.1, 0.1)}


@pytest.fixture(scope="module")
def sounds(tmp_path_factory):
    write_built_in_sounds(folder := tmp_path_factory.mktemp("sounds"), clips_per_class=4)
    return folder


def noise(seconds, rate=RATE, channels=1, seed=0):
    return 0.1 * np.random.default_rng(seed).standard_normal((round(seconds * rate), channels))


def test_a_dataset_passes_its_check_and_its_splits_share_nothing(sounds, tmp_path):
    summary = synthesize(sounds, tmp_path / "a", duration_minutes=5, scene_seconds=15)
    report = check_dataset(tmp_path / "a")
    assert (report.errors, report.warnings) == ([], [])
    assert [60 * part.hours for part in report.splits.values()] == pytest.approx([4, 0.5, 0.5])
    assert (
        report.splits["train"].overlap_share > report.splits["train"].same_class_overlap_share > 0
    )
    for by_split in (summary.clips, summary.rooms):
        used = [item for items in by_split.values() for item in items]
        assert len(set(used)) == len(used) == 20


def test_the_seed_decides_everything(sounds, tmp_path):
    contents = []
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        synthesize(sounds, tmp_path / name, seed=seed, duration_minutes=0.5, scene_seconds=5)
        contents.append([path.read_bytes() for path in sorted((tmp_path / name).rglob("fold*"))])
    assert contents[0] == contents[1] != contents[2]


@pytest.mark.parametrize("floor", [0, 1e-3])
@pytest.mark.parametrize(("name", "rate", "channels"), [("a.wav", 11_025, 1), ("a.MP3", 44_100, 2)])
def test_silence_is_trimmed_and_long_pauses_are_not_labelled(tmp_path, name, rate, channels, floor):
    clip = floor / 0.1 * noise(5, rate, channels, seed=1)
    for start, seconds in ((1, 0.5), (1.7, 0.3), (3, 0.5)):
        burst = noise(seconds, rate, channels)
        clip[round(start * rate) :][: len(burst)] += burst
    soundfile.write(tmp_path / name, clip, rate)
    sound = scan_clips([tmp_path / name])[0][tmp_path / name].draw(np.random.default_rng(0))
    assert len(sound.samples) / RATE == pytest.approx(2.5, abs=0.08)
    assert sound.active[:25].tolist() == [True] * 10 + [False] * 10 + [True] * 5


def test_skipped_files_and_small_classes_are_named(sounds, tmp_path):
    own = shutil.copytree(sounds, tmp_path / "sounds")
    (own / "rare").mkdir()
    soundfile.write(own / "rare/only.flac", noise(30), RATE)
    soundfile.write(own / "bird/silent.wav", np.zeros(RATE), RATE)
    shutil.copy(own / "bird/bird00.wav", own / "bird/twin.wav")
    (own / "bird/voice.m4a").write_text("?")
    (own / "bird/._bird00.wav").write_text("?")
    with pytest.warns(SELDWarning) as caught:
        summary = synthesize(own, tmp_path / "data", **SMALL)
    messages = [str(warning.message) for warning in caught]
    expected = [
        "silent.wav: silent",
        "twin.wav: a copy of",
        "voice.m4a: not readable",
        "too few to split",
    ]
    assert all(part in message for part, message in zip(expected, messages, strict=True))
    assert json.loads((tmp_path / "data/synthesis.json").read_text())["skipped"] == summary.skipped


def test_measured_rooms_with_own_noise_and_interferers(sounds, tmp_path):
    for folder in ("noise", "others", "rooms"):
        (tmp_path / folder).mkdir()
    write_sofa(tmp_path / "rooms")
    soundfile.write(tmp_path / "noise/fan.wav", noise(3, 16_000), 16_000)
    soundfile.write(tmp_path / "noise/street.wav", noise(30, channels=4), RATE)
    soundfile.write(tmp_path / "others/beep.wav", np.sin(np.arange(RATE) * 3.0), RATE)
    folders = {
        "rooms": tmp_path / "rooms",
        "noise": tmp_path / "noise",
        "interferers": tmp_path / "others",
    }
    synthesize(
        sounds,
        tmp_path / "data",
        validation_share=0,
        test_share=0,
        interferers_per_minute=30,
        **folders,
        **SMALL,
    )
    assert check_dataset(tmp_path / "data").ok
    elevations = np.concatenate(
        [read_labels(path).elevation_degrees for path in (tmp_path / "data").rglob("*.csv")]
    )
    np.testing.assert_allclose(elevations, 25)
    audio = np.concatenate(
        [soundfile.read(path)[0][:, 0] for path in (tmp_path / "data").rglob("*.wav")]
    )
    assert np.abs(np.fft.rfft(audio.reshape(-1, 2400))).mean(axis=0)[800:].argmax() + 800 == 1146


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if ".keras-seld" not in path.parts}


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return {folder / name: name.encode() for name in names}


def test_only_the_files_of_an_earlier_synthesis_are_replaced(sounds, tmp_path):
    foreign = plant(tmp_path, ".git/HEAD", "README")
    synthesize(sounds, tmp_path, **TINY)
    foreign |= plant(tmp_path, "foa_dev/dev-train/mine.wav", "metadata_dev/dev-test/.keep")
    before = contents(tmp_path)
    with pytest.raises(SELDError, match="overwrite=True"):
        synthesize(sounds, tmp_path, **TINY)
    assert contents(tmp_path) == before
    synthesize(sounds, tmp_path, test_share=0, overwrite=True, **TINY)
    assert not (tmp_path / "foa_dev/dev-test").exists()
    assert foreign.items() <= contents(tmp_path).items()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("classes.txt", "not written by synthesize"),
        ("metadata_dev/dev-val/fold5_room2_mix001.csv", "not written by synthesize"),
        ("foa_dev/dev-test", "is not a folder"),
        ("metadata_dev/dev-train-tau/fold3_room4_mix001.csv", "numbered by the classes female"),
    ],
)
def test_a_clash_is_found_before_any_scene_is_rendered(sounds, tmp_path, monkeypatch, name, cause):
    monkeypatch.delattr(synthesizer, "render_scene")
    foreign = plant(tmp_path, name)
    with pytest.raises(SELDError, match=cause):
        synthesize(sounds, tmp_path, overwrite=True, **TINY)
    assert contents(tmp_path) == foreign


def test_inputs_and_output_must_lie_apart(sounds):
    for out, cause in ((sounds / "new", "within the input"), (sounds.parent, "holds the input")):
        with pytest.raises(SELDError, match=cause):
            synthesize(sounds, out, overwrite=True)


def test_a_run_keeps_another_out_and_loses_no_file_that_appears(sounds, tmp_path, monkeypatch):
    write_classes, foreign = synthesizer.write_classes, {}

    def meanwhile(*arguments):
        foreign.update(plant(tmp_path, "notes.txt", "foa_dev/dev-train/mine.wav"))
        with pytest.raises(SELDError, match="in use"):
            synthesize(sounds, tmp_path, overwrite=True, **TINY)
        write_classes(*arguments)

    monkeypatch.setattr(synthesizer, "write_classes", meanwhile)
    synthesize(sounds, tmp_path, **TINY)
    assert len(foreign) == 2
    assert foreign.items() < contents(tmp_path).items()


def test_what_a_killed_run_leaves_is_removed_by_the_next(sounds, tmp_path):
    killed = python(
        "-c",
        "import os, sys; from keras_seld.synthesis import synthesizer as s\n"
        "s.write_classes = lambda *_: os._exit(9)\n"
        f"s.synthesize(*sys.argv[1:], **{TINY})",
        sounds,
        tmp_path,
    )
    assert (killed.returncode, contents(tmp_path)) == (9, {})
    assert len(list(tmp_path.rglob("*.wav"))) == 3
    synthesize(sounds, tmp_path, **TINY)
    assert len(list(tmp_path.rglob("*.wav"))) == len(list(tmp_path.glob("foa_dev/*/*.wav"))) == 3


def write_clips(folder, names):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / name, noise(0.1, seed=seed), RATE)


def test_clips_of_one_recording_stay_in_one_split(tmp_path):
    patterns = ["sounds/dog/r{}__{}", "sounds/cat/r{}__{}", "sounds/cow/r{}/{}", "others/o{}__{}"]
    patterns += ["noise/n{}/{}"]
    groups = {
        f"{pattern.format(number, part)}.wav": (pattern.replace("cat", "dog"), number)
        for pattern in patterns
        for number in range(4)
        for part in "abc"[: number + 1]
    }
    write_clips(tmp_path, groups)
    for seed in range(10):
        folders = [tmp_path / name for name in ("others", "noise")]
        library = read_library(SceneSettings(seed=seed), tmp_path / "sounds", None, *folders)
        found = [
            {groups[path.relative_to(tmp_path).as_posix()] for path in clips.paths}
            for clips in library.clips.values()
        ]
        assert sum(map(len, found)) == len(set().union(*found)) == 16
        assert all(len({pattern for pattern, _ in some}) == 4 for some in found)


def test_a_class_keeps_its_only_recording_for_training(tmp_path):
    write_clips(tmp_path, ["cat/a__1.wav", "cat/b.wav", "cat/c.wav", "dog/a__2.wav", "dog/a.wav"])
    for seed in range(5):
        with pytest.warns(SELDWarning, match="dog: too few .*clips: 2, separate recordings: 1"):
            library = read_library(SceneSettings(seed=seed), tmp_path, None, None, None)
        assert [clip.path.stem for clip in library.clips["train"].classes[0]] == ["a__1"]
        assert len(library.clips["train"].classes[1]) == 2


def test_a_speech_class_with_one_clip_gets_generated_speech_in_every_split(tmp_path, monkeypatch):
    monkeypatch.setattr(scenes, "_SAME_CLASS_CHANCE", 1)
    write_clips(tmp_path / "sounds", ["speech/a.wav", "tap/a.wav", "tap/b.wav"])
    options = {"speech_share": 0.5, "test_share": 0.9, "validation_share": 0, "scene_seconds": 6}
    with pytest.warns(SELDWarning, match="too few to split"):
        synthesize(
            tmp_path / "sounds",
            tmp_path / "data",
            speech_class="Speech",
            duration_minutes=0.3,
            **options,
        )
    tables = map(read_labels, (tmp_path / "data/metadata_dev/dev-test").iterdir())
    assert set(np.concatenate([table.class_index for table in tables])) == {0, 1}
    with pytest.raises(SELDError, match="only these have a folder of clips: speech, tap"):
        synthesize(tmp_path / "sounds", tmp_path / "other", speech_class="voice")


@pytest.mark.parametrize(
    ("hertz", "rate", "scene_rate"),
    [(15_000, 48_000, RATE), (40_000, 192_000, RATE), (9000, RATE, 16_000)],
)
def test_sound_above_the_band_of_the_scenes_gets_no_label(tmp_path, hertz, rate, scene_rate):
    high, low = (0.3 * np.sin(2 * np.pi * f * np.arange(rate) / rate) for f in (hertz, 1000))
    paths = [tmp_path / "high.wav", tmp_path / "both.wav"]
    soundfile.write(paths[0], np.pad(high, rate // 7), rate)
    soundfile.write(paths[1], np.concatenate([low, high, low, high]), rate)
    clips, (reason,) = scan_clips(paths, scene_rate)
    assert f"high.wav: its sound lies near or above {scene_rate // 2000} kHz" in reason
    active = clips[paths[1]].draw(np.random.default_rng(0)).active
    assert active.tolist() == [True] * 10 + [False] * 10 + [True] * 10


def test_noise_of_another_format_is_skipped_and_fuma_is_converted(tmp_path):
    write_clips(tmp_path, ["sounds/a/a.wav"])
    (tmp_path / "noise").mkdir()
    angles = np.random.default_rng(0).uniform([-180, -60], [180, 60], (20, 2))
    sources = noise(2, channels=20) / 5
    foa = sources @ np.array([gains(*pair) for pair in angles])
    mic = sum(
        delayed_wave(source, MicArray().positions_metres, gains(*pair)[[3, 1, 2]])
        for source, pair in zip(sources.T, angles, strict=True)
    )
    left_in_fuma = noise(2) * [0.5**0.5, 0, 1, 0]
    for name, audio in (("foa.wav", foa), ("mic.wav", mic), ("left.amb", left_in_fuma)):
        soundfile.write(tmp_path / "noise" / name, audio, RATE, format="WAV")

    def noises(array):
        settings = SceneSettings(array=array, validation_share=0, test_share=0)
        with pytest.warns(SELDWarning, match="does not hold"):
            library = read_library(settings, tmp_path / "sounds", None, None, tmp_path / "noise")
        return {noise.clip.path.stem: noise for noise in library.clips["train"].noises}

    assert set(noises("mic")) == {"mic"}
    ambisonic = noises("foa")
    assert set(ambisonic) == {"foa", "left"}
    field = render_background([ambisonic["left"]], AMBIX, RATE, np.random.default_rng(0))
    np.testing.assert_allclose(field, np.outer(gains(90, 0), field[0]), atol=2e-3)


def test_names_that_are_not_utf8_serve_for_all_but_classes(tmp_path):
    write_clips(tmp_path, ["sounds/a/a.wav"])
    name = os.fsdecode("tür".encode("latin-1"))
    sounds = (tmp_path / "sounds").rename(tmp_path / name)
    clip = (sounds / "a/a.wav").rename(sounds / f"a/{name}.wav")
    out = tmp_path / f"{name}-data"
    synthesize(sounds, out, validation_share=0, test_share=0, **TINY)
    assert json.loads((out / "synthesis.json").read_bytes())["clips"] == {"train": [str(clip)]}
    (sounds / "a").rename(sounds / name)
    with pytest.raises(SELDError, match="must be UTF-8; rename the folder"):
        synthesize(sounds, tmp_path / "other")
