import json
import shutil

import numpy as np
import pytest
import soundfile

from keras_seld import SELDError, SELDWarning, check_dataset, read_labels, synthesize
from keras_seld.synthesis.clips import scan_clips
from keras_seld.synthesis.generated import write_built_in_sounds
from tests.support import RATE
from tests.synthesis.test_rooms import write_sofa

SMALL = {"duration_minutes": 1.5, "scene_seconds": 10}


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


def test_only_an_earlier_synthesis_is_replaced(sounds, dataset, tmp_path):
    synthesize(sounds, tmp_path, duration_minutes=0.1)
    with pytest.raises(SELDError, match="--overwrite"):
        synthesize(sounds, tmp_path, duration_minutes=0.1)
    synthesize(sounds, tmp_path, duration_minutes=0.1, test_share=0, overwrite=True)
    assert not (tmp_path / "foa_dev/dev-test").exists()
    (tmp_path / "foa_dev/dev-train/mine.wav").touch()
    for out, cause in (
        (tmp_path, "mine.wav"),
        (dataset, "did not write"),
        (sounds / "new", "within the input"),
    ):
        with pytest.raises(SELDError, match=cause):
            synthesize(sounds, out, overwrite=True)
