import shutil

import numpy as np
import pytest
import soundfile

from keras_seld import Config, check_dataset
from tests.support import RATE, scene, write_dataset, write_recording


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
        rows = np.loadtxt(path, delimiter=",")
        rows[:, 3], rows[:, 4] = change(rows[:, 3].copy(), rows[:, 4].copy())
        np.savetxt(path, rows, fmt="%g", delimiter=",")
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
