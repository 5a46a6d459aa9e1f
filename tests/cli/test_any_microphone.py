import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr

import keras_seld
from keras_seld import Config, SELDError, SELDWarning, microphone
from keras_seld.audio.array_file import write_array
from keras_seld.cli import main
from keras_seld.datasets.splits import uncut_names
from keras_seld.inference.runners import open_runner
from keras_seld.synthesis.generated import write_built_in_sounds
from keras_seld.utils.geometry import angle_degrees, to_cartesian
from tests.support import CLASSES, RATE, delayed_wave, events_of, scene, tiny_config

AMBIX, ROWS = scene(6, seed=5)
TRUTH = events_of(ROWS).with_classes(CLASSES)


def cli(*arguments):
    return main(list(map(str, arguments)))


def board_audio(board):
    """The scene as the board's stream has it at 16 kHz, with noise in the two other channels."""
    audio = 3e-4 * np.random.default_rng(0).standard_normal((len(AMBIX), 6))
    audio[:, [0, 5]] *= 300
    for frame, _, _, *angles in ROWS[::4]:
        part = slice(frame * 2400, (frame + 4) * 2400)
        audio[part, 1:5] += delayed_wave(AMBIX[part, 0], board.offsets, to_cartesian(*angles))
    return soxr.resample(audio, RATE, 16_000).astype(np.float32)


def median_error(events, ambiguity):
    truth = TRUTH.folded(ambiguity)
    _, ours, theirs = np.intersect1d(events.frame, truth.frame, return_indices=True)
    assert len(ours) > 0.6 * len(truth)
    return np.median(angle_degrees(events.direction[ours], truth.direction[theirs]))


def test_an_ambisonic_model_takes_a_mounted_board_in_every_format(trained, tflite, tmp_path):
    board = microphone("respeaker-usb", mount="upside-down", rotate_degrees=40)
    audio = board_audio(board)
    events = keras_seld.predict(trained, audio, 16_000, channels=board)
    assert median_error(events, board.ambiguity) < 8 and not events.elevation_degrees.any()

    keras_seld.export_model(trained, tmp_path / "board.tflite", channels=board)
    exported = open_runner(tmp_path / "board.tflite")
    assert (exported.info.sample_rate, exported.info.microphone) == (16_000, board)
    outputs = exported.outputs(audio[None, : exported.info.window_samples])
    frame, *slot = np.nonzero(outputs["confidences"][0])
    in_graph = keras_seld.Events(frame, direction=outputs["directions"][0][frame, *slot])
    assert len(frame) and angle_degrees(in_graph.direction[0], events.direction[0]) < 1

    detector = keras_seld.StreamingDetector(tflite, channels=board)
    live = keras_seld.Events.concatenate([detector.push(audio), detector.finish()])
    for found in (live, keras_seld.predict(exported, audio, 16_000)):
        assert median_error(found, board.ambiguity) < 8


def test_a_raw_stream_from_a_board_gives_whole_events_and_heartbeats(tflite):
    audio = np.pad(board_audio(microphone("respeaker-usb")), [(0, 48_000), (0, 0)])
    options = "--channels respeaker-usb --sample-rate 16000 --sample-type float32 --events"
    command = [sys.executable, "-m", "keras_seld", "stream", tflite, *options.split()]
    done = subprocess.run(command, input=audio.tobytes(), capture_output=True, check=True)
    lines = list(map(json.loads, done.stdout.splitlines()))
    starts, ends = ([line for line in lines if line["type"] == kind] for kind in ("start", "end"))
    assert 7 <= len(starts) <= 12 and sorted(e["id"] for e in ends) == [s["id"] for s in starts]
    assert {"class", "onset", "offset", "azimuth", "confidence"} <= ends[0].keys()
    assert lines[-1]["type"] == "heartbeat" and lines[-1]["time"] > 7


def test_scoring_folds_the_references_as_the_predictions_are(tflite, tmp_path, capsys):
    soundfile.write(tmp_path / "a.wav", AMBIX[:, :1] + AMBIX[:, 1:2] * [1, -1], RATE)
    (tmp_path / "truth").mkdir()
    level = TRUTH.replace(direction=microphone("stereo").ambiguity.fold(TRUTH.direction))
    keras_seld.write_labels(
        tmp_path / "truth/a.csv", level.replace(direction=level.direction * [-1, 1, 1])
    )
    assert cli("predict", tflite, tmp_path / "a.wav", "--out", tmp_path / "out") == 1
    assert "--channels: stereo" in capsys.readouterr().err
    assert (
        cli(
            "predict", tflite, tmp_path / "a.wav", "--out", tmp_path / "out", "--channels", "stereo"
        )
        == 0
    )
    folded = keras_seld.evaluate(tmp_path / "truth", tmp_path / "out")
    plain = keras_seld.evaluate(tmp_path / "truth", tmp_path / "out", channels="ambix")
    assert folded.localization_error < 20 < 60 < plain.localization_error


def test_a_spaced_pair_is_not_taken_for_stereo_in_silence(tflite):
    pair = delayed_wave(AMBIX[:, 0], [(0, 0.1, 0), (0, -0.1, 0)], to_cartesian(40, 0))
    with pytest.warns(SELDWarning, match="two spaced microphones"):
        keras_seld.predict(tflite, pair, RATE, channels="stereo")


def test_an_older_export_says_how_to_take_an_array():
    with pytest.raises(SELDError, match="export it again"):
        keras_seld.predict("tests/models/stored/crnn.tflite", AMBIX[:, :2], RATE, channels="stereo")


def test_the_array_file_of_a_recording_comes_before_the_option(trained, tmp_path, capsys):
    board = microphone("respeaker-usb")
    soundfile.write(tmp_path / "a.wav", board_audio(board)[:, 1:5], 16_000)
    write_array(tmp_path / "a.array.toml", board.updated(pick_channels=None, stream_channels=None))
    for number, audio in enumerate([tmp_path, tmp_path / "a.wav"]):
        out = tmp_path / f"out{number}"
        assert cli("predict", trained, audio, "--out", out, "--channels", "respeaker-6mic") == 0
        assert "as a.array.toml says" in capsys.readouterr().err
        assert median_error(keras_seld.read_labels(out / "a.csv"), board.ambiguity) < 8
    keras_seld.write_labels(tmp_path / "a.csv", TRUTH)
    config = Config(classes=CLASSES).with_channels(microphone("respeaker-6mic"))
    assert keras_seld.check_dataset(tmp_path, config).direction_error_degrees < 8


def test_a_preset_of_the_same_device_keeps_the_mount_that_a_file_states(trained, tmp_path):
    board = microphone("respeaker-usb", rotate_degrees=90)
    soundfile.write(tmp_path / "a.wav", board_audio(board), 16_000)
    write_array(tmp_path / "a.array.toml", board.capsules_alone)
    events = keras_seld.predict(trained, tmp_path / "a.wav", channels="respeaker-usb")
    assert median_error(events, board.ambiguity) < 8


def test_an_option_that_contradicts_a_subfolder_is_refused(tflite, tmp_path, capsys):
    (tmp_path / "in/day").mkdir(parents=True)
    soundfile.write(tmp_path / "in/day/a.wav", AMBIX, RATE)
    write_array(tmp_path / "in/day/array.toml", microphone("respeaker-4mic"))
    options = ["--out", tmp_path / "out", "--channels", "respeaker-usb"]
    assert cli("predict", tflite, tmp_path / "in", *options) == 1
    assert "states another array" in capsys.readouterr().err


def test_scenes_of_random_arrays_state_each_one_and_train_one_model(tmp_path):
    write_built_in_sounds(tmp_path / "sounds", clips_per_class=3)
    (tmp_path / "scenes.toml").write_text(
        "scene_seconds = 4\nrandom_array_share = 0.7\nimperfect_share = 0.5\nlong_share = 0.3\n"
        "narrow_band_share = 0.5\ndirectional_noise_share = 0.5\nsnr_db = [25, 30]\n"
        "most_overlap = 1\nclass_weights = {Knock = 3}\nrt60_seconds = [0.1, 0.2]\n"
    )
    options = ["--config", tmp_path / "scenes.toml", "--duration-minutes", 0.6, "--test-share", 0]
    assert cli("synthesize", tmp_path / "sounds", "--out", tmp_path / "data", *options) == 0
    arrays = sorted((tmp_path / "data").rglob("*.array.toml"))
    assert len({path.read_text() for path in arrays}) == len(arrays) > 3
    report = keras_seld.check_dataset(tmp_path / "data")
    assert report.ok and report.direction_error_degrees < 12
    assert sum(part.recordings for part in report.splits.values()) == 9
    model = keras_seld.build_model(
        "equivariant", classes=list(report.splits["train"].class_seconds)
    )
    config = Config.for_model("equivariant").updated(data={"clip_seconds": 1})
    features, targets, _ = keras_seld.make_py_dataset(tmp_path / "data", model, config=config)[0]
    assert features.shape == (8, 50, 64, 7) and np.isfinite(features).all() and targets.any()


def test_stereo_is_made_as_for_dcase_2025_and_trains_the_default_model(dataset, tmp_path):
    data, run = tmp_path / "stereo", tmp_path / "run"
    assert cli("make-stereo", dataset, "--out", data, "--clip-seconds", 2, "--rotations", 1) == 0
    path = sorted(data.glob("stereo_dev/dev-test/*start0000.wav"))[0]
    assert len(set(uncut_names(list(path.parent.iterdir())).values())) == 2  # for `hold_out`
    degrees = int(path.stem.split("_deg")[1][:3])
    _, _, _, azimuth, elevation = scene(4, seed=4)[1][0]
    left, right = soundfile.read(path)[0][:9600].T
    y = np.sin(np.radians(azimuth - degrees)) * np.cos(np.radians(elevation))
    assert (left - right) @ (left + right) / np.square(left + right).sum() == pytest.approx(
        y, abs=0.01
    )
    header, row, *_ = (data / f"metadata_dev/dev-test/{path.stem}.csv").read_text().splitlines()
    assert header == "frame,class,source,azimuth,distance,onscreen"
    folded = np.degrees(np.arcsin(np.sin(np.radians(azimuth - degrees))))
    assert row == f"0,0,0,{folded:.0f},0,0"

    config = tiny_config("equivariant", training={"epochs": 1, "optimizer": "adamw"})
    assert keras_seld.model_info(keras_seld.train(data, run, config)).microphone == microphone(
        "stereo"
    )
    out = ["--out", tmp_path / "out", "--label-format", "dcase2025"]
    assert cli("predict", run, data / "stereo_dev/dev-test", *out) == 0
    assert (tmp_path / f"out/{path.stem}.csv").read_text().startswith(header)


def test_the_devices_are_listed_with_their_sources(capsys):
    assert cli("devices") == 0
    listing = capsys.readouterr().out
    assert "respeaker-usb" in listing and "2 to 5 of 6" in listing and "odas" in listing
