import os
import shutil

import numpy as np
import pytest
import soundfile
import soxr

from keras_seld import Config, SELDError, check_dataset
from keras_seld.datasets.checks import load_checked
from tests.support import RATE, gains, scene, write_dataset, write_recording


def relabel(path, change):
    rows = np.loadtxt(path, delimiter=",")
    rows[:, 3], rows[:, 4] = change(rows[:, 3].copy(), rows[:, 4].copy())
    np.savetxt(path, rows, fmt="%g", delimiter=",")


def test_a_good_dataset_is_summarised(dataset):
    report = check_dataset(dataset)
    assert (report.errors, report.warnings) == ([], [])
    assert report.direction_error_degrees < 2
    assert report.splits["test"].hours == pytest.approx(8 / 3600)
    assert report.splits["test"].class_seconds == pytest.approx({"low": 2.8, "high": 2.8})
    assert "0 errors" in str(report)


def test_the_starss22_excerpt_passes(reference, tmp_path):
    for suffix in (".wav", ".csv"):
        shutil.copy(reference / f"starss22/excerpt{suffix}", tmp_path)
    report = check_dataset(tmp_path, Config(classes=13))
    assert report.ok
    assert report.direction_error_degrees < 15


def test_every_problem_is_reported_at_once(tmp_path):
    names = ["broken", "unlabelled", "malformed", "long", "clipped", "dead", "omni", "cut", "twice"]
    for seed, name in enumerate(names):
        write_recording(tmp_path / f"train/{name}.wav", seed=seed)
    write_recording(tmp_path / "test/again.wav", seed=names.index("twice"))
    folder = tmp_path / "train"
    (folder / "broken.wav").write_text("?")
    (folder / "unlabelled.csv").rename(folder / "orphan.csv")
    (folder / "malformed.csv").write_text("1,0,0,0,0\n2,7,0,0,0")
    (folder / "long.csv").write_text("900,0,0,0,0")
    (folder / "cut.wav").write_bytes((folder / "cut.wav").read_bytes()[:-999])
    (folder / "._hidden.wav").write_text("?")
    soundfile.write(folder / "clipped.wav", (scene(seed=4)[0] * 10).clip(-1, 1), RATE)
    soundfile.write(folder / "dead.wav", scene(seed=5)[0] * [1, 1, 0, 1], RATE)
    soundfile.write(folder / "omni.wav", scene(seed=6)[0][:, [0, 0, 0, 0]], RATE)
    report = check_dataset(tmp_path, Config(classes=2))
    errors = [
        "broken.wav: is cut off, damaged or not audio",
        "unlabelled.wav: no labels",
        "malformed.csv, line 2: class 7",
        "long.csv: labels run past the end",
        "omni.wav: does not look like",
        "cut.wav: is cut off",
        "the same recording is in two splits",
    ]
    warnings = ["orphan.csv: labels with no recording", "are clipped", "dead.wav: dead channel Z"]
    for expected, found in ((errors, report.errors), (warnings, report.warnings)):
        assert len(found) == len(expected)
        assert all(part in "\n".join(found) for part in expected)


@pytest.mark.parametrize(
    ("cause", "change"),
    [
        ("azimuth is mirrored", lambda az, el: (-az, el)),
        ("elevation is mirrored", lambda az, el: (az, -el)),
        ("radians", lambda az, el: np.radians([az, el])),
        ("swapped", lambda az, el: (el, az)),
        ("turned by 90° to the left", lambda az, el: (az + 90, el)),
        ("check the channel order", lambda az, el: (az + 135, el)),
    ],
)
def test_wrong_directions_are_explained(tmp_path, cause, change):
    for path in write_dataset(tmp_path).rglob("*.csv"):
        relabel(path, change)
    errors = check_dataset(tmp_path).errors
    assert errors
    assert all(cause in error for error in errors)


def test_fuma_is_named_and_passes_once_declared(tmp_path):
    for path in write_dataset(tmp_path).rglob("*.wav"):
        soundfile.write(path, soundfile.read(path)[0][:, [0, 3, 1, 2]] * [0.707, 1, 1, 1], RATE)
    assert "FuMa order" in check_dataset(tmp_path).errors[-1]
    assert check_dataset(tmp_path, Config(data={"channels": "fuma"})).ok


def test_one_room_with_wrong_axes_is_found_among_good_ones(tmp_path):
    path = next(write_dataset(tmp_path, seconds=12).rglob("*room2_*.csv"))
    np.savetxt(path, np.loadtxt(path, delimiter=",") * [1, 1, 1, -1, 1], fmt="%d", delimiter=",")
    (error,) = check_dataset(tmp_path).errors
    assert "room 2: " in error
    assert "azimuth is mirrored" in error


def test_labels_that_all_say_front_are_warned_of(tmp_path):
    azimuths = np.repeat([-60, -39, -20, 20, 39, 60], 5)
    noise = 0.05 * np.random.default_rng(0).standard_normal((len(azimuths), RATE // 10, 1))
    audio = noise * np.array([gains(azimuth, 0) for azimuth in azimuths])[:, None]
    soundfile.write(tmp_path / "a.wav", audio.reshape(-1, 4), RATE)
    (tmp_path / "a.csv").write_text("".join(f"{frame},0,0,0,0\n" for frame in range(30)))
    report = check_dataset(tmp_path, Config(classes=1))
    assert report.direction_error_degrees == pytest.approx(39, abs=2)
    (warning,) = report.warnings
    assert report.ok
    assert "all labels have one direction" in warning


def test_labels_that_fit_poorly_for_no_known_cause_are_warned_of(tmp_path):
    for path in write_dataset(tmp_path, 2, 0).rglob("*.csv"):
        relabel(path, lambda az, el: (az, el - 35 * np.copysign(1, el)))
    report = check_dataset(tmp_path)
    (warning,) = report.warnings
    assert report.ok
    assert "lie 35° from" in warning


def test_one_room_with_placeholder_labels_is_found_among_good_ones(tmp_path):
    path = next(write_dataset(tmp_path, 3, 0, seconds=12).rglob("*room1_*.csv"))
    relabel(path, lambda az, el: (0, 0))
    (warning,) = check_dataset(tmp_path).warnings
    assert "room 1: " in warning
    assert "all labels have one direction" in warning


@pytest.mark.parametrize("inputs", ["features", "waveform"])
def test_directions_are_checked_for_any_features(tmp_path, inputs):
    config = Config(features={"sample_rate": 16_000, "mel_bands": 40})
    write_dataset(tmp_path, 2, 0)
    assert len(load_checked(tmp_path, config, inputs=inputs).examples) == 2
    for path in tmp_path.rglob("*.csv"):
        relabel(path, lambda az, el: (-az, el))
    with pytest.raises(SELDError, match="azimuth is mirrored"):
        load_checked(tmp_path, config, inputs=inputs)


def test_a_format_that_a_file_states_must_fit_the_config(tmp_path):
    write_recording(tmp_path / "a.wav")
    fuma = scene()[0][:, [0, 3, 1, 2]] * [0.5**0.5, 1, 1, 1]
    soundfile.write(tmp_path / "a.wav", fuma, RATE)
    (tmp_path / "a.wav").rename(tmp_path / "a.amb")
    report = check_dataset(tmp_path, Config(classes=2))
    assert (report.errors, report.warnings) == ([], [])
    assert report.direction_error_degrees < 2
    (error,) = check_dataset(tmp_path, Config(classes=2, array="mic")).errors
    assert "not ambisonics" in error


def test_a_format_is_converted_where_the_header_names_its_capsules(tmp_path):
    write_recording(path := tmp_path / "a.wav")
    capsules = np.array([gains(*a) for a in ((45, 35), (-45, -35), (135, -35), (-135, 35))])
    soundfile.write(path, scene()[0] @ capsules.T / 2, RATE)
    tags = bytes(602) + b"zTRK1=FLU\r\nzTRK2=FRD\r\nzTRK3=BLD\r\nzTRK4=BRU\r\n"
    body = b"WAVEbext" + len(tags).to_bytes(4, "little") + tags + path.read_bytes()[12:]
    path.write_bytes(b"RIFF" + len(body).to_bytes(4, "little") + body)
    report = check_dataset(tmp_path, Config(classes=2))
    assert report.ok
    assert report.direction_error_degrees < 15


def test_a_low_sample_rate_is_an_error_only_for_an_array(tmp_path):
    write_recording(path := tmp_path / "a.wav")
    soundfile.write(path, soxr.resample(scene()[0], RATE, 8000), 8000)
    report = check_dataset(tmp_path, Config(classes=2))
    assert report.ok
    assert "8000 Hz" in report.warnings[0]
    errors = check_dataset(tmp_path, Config(classes=2, array="mic")).errors
    assert any("set array.sample_rate" in error for error in errors)


def test_names_that_are_not_utf8_are_read_and_printed(tmp_path):
    write_dataset(tmp_path / "data", 2, 0, seconds=1)
    name = os.fsdecode("café".encode("latin-1"))
    data = (tmp_path / "data").rename(tmp_path / name)
    for path in list(data.rglob("*room0*")):
        path.rename(path.with_stem(name))
    (data / f"{name}2.csv").touch()
    report = check_dataset(data, Config(data={"cache_dir": str(tmp_path / "cache")}))
    assert report.ok
    assert sum(split.recordings for split in report.splits.values()) == 2
    assert b"2.csv: labels with no recording" in str(report).encode()


def test_undeclared_n3d_is_warned_of_once(tmp_path):
    for path in write_dataset(tmp_path, 3, 0).rglob("*.wav"):
        soundfile.write(path, soundfile.read(path)[0] * np.sqrt([1, 3, 3, 3]), RATE)
    (warning,) = check_dataset(tmp_path).warnings
    assert "and 2 more: its dipoles have" in warning
    assert "check its channel order" in warning
    assert not check_dataset(tmp_path, Config(data={"channels": "n3d"})).warnings
