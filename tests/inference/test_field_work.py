import csv
import os
import shutil
import struct

import numpy as np
import pytest
import soundfile

import keras_seld
from keras_seld import Config, Predictor, SELDError
from keras_seld.audio.array_file import write_array
from keras_seld.cli import main
from keras_seld.datasets.loading import load_corpus
from keras_seld.inference.folders import predict_files
from keras_seld.metrics.event_scores import event_f_score
from tests.support import CLASSES, RATE, events_of, scene

AUDIO, ROWS = scene(6, seed=9)


def record(path, start=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, AUDIO, RATE)
    if start:
        content = (
            path.read_bytes()
            + b"bext"
            + struct.pack("<I", 602)
            + (bytes(320) + start).ljust(602, b"\0")
        )
        path.write_bytes(content[:4] + struct.pack("<I", len(content) - 8) + content[8:])


def predict(model, audio, out, *options):
    return main(list(map(str, ["predict", model, audio, "--out", out, *options])))


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_whole_events_match_the_scene_and_the_stream(tflite):
    found = Predictor(tflite).whole_events(AUDIO, RATE)
    truth = keras_seld.whole_events(events_of(ROWS).with_classes(CLASSES))
    assert event_f_score([truth], [found]) > 0.8
    changes = []
    detector = keras_seld.StreamingDetector(tflite, on_change=changes.append)
    detector.push(AUDIO), detector.finish()
    assert event_f_score([found], [[c.event for c in changes if c.type == "end"]]) > 0.8


def test_some_classes_or_any_sound(tflite):
    every, only = (keras_seld.predict(tflite, AUDIO, RATE, only=o) for o in (None, ["HIGH"]))
    assert only.classes == every.classes and len(only) == (every.class_index == 1).sum() > 0
    sounds = keras_seld.predict(tflite, AUDIO, RATE, any_sound=True)
    assert sounds.classes == ("sound",)
    assert keras_seld.score(events_of(ROWS).replace(class_index=0), sounds).f_score > 0.8
    with pytest.raises(SELDError, match="has the classes cat, which are not among"):
        Predictor(tflite, only=["cat"])


def test_a_folder_gets_clips_bearings_clock_times_and_one_table(tflite, tmp_path):
    record(tmp_path / "in/day 1/a.wav", b"2026-05-0123:59:58")
    out = tmp_path / "out"
    assert (
        predict(tflite, tmp_path / "in", out, "--review", "--raven", "--heading-degrees", 30) == 0
    )
    rows = rows_of(out / "_all.events.csv")
    assert len(rows) == len(rows_of(out / "day 1/a.events.csv")) > 7
    for row in rows:
        assert row["file"] == "day 1/a.wav"
        assert int(row["bearing"]) == (30 - int(row["azimuth"])) % 360
        seconds = float(row["offset"]) + 0.2 - max(float(row["onset"]) - 0.2, 0)
        assert soundfile.info(out / row["clip"]).duration == pytest.approx(seconds, abs=0.21)
    assert rows[-1]["clock_time"] == f"2026-05-02 00:00:{float(rows[-1]['onset']) - 2:04.1f}"
    assert len(keras_seld.read_labels(out / "day 1/a.Table.1.selections.txt")) > 20


def test_a_growing_folder_is_continued(tflite, tmp_path, capsys):
    record(tmp_path / "a.wav")
    out = tmp_path / "out"
    assert predict(tflite, tmp_path, out, "--clips") == 0
    written = (out / "a.csv").stat().st_mtime_ns
    record(tmp_path / "b.wav")
    assert predict(tflite, tmp_path, out, "--review") == 0
    assert "1 of 2 recordings" in capsys.readouterr().out
    assert (out / "a.csv").stat().st_mtime_ns == written
    assert {row["file"] for row in rows_of(out / "_all.events.csv")} == {"a.wav", "b.wav"}

    assert predict(tflite, tmp_path, out, "--review", "--threshold", 0.9) == 1
    os.utime(tmp_path / "a.wav", (0, 0))  # as in a copy
    assert predict(tflite, tmp_path, out, "--review") == 0
    with (tmp_path / "a.wav").open("r+b") as file:
        file.seek(5000)
        file.write(b"edited")
    assert predict(tflite, tmp_path, out, "--review") == 1
    assert "has changed since" in capsys.readouterr().err
    (out / "a.clips/notes.txt").write_text("mine")
    assert predict(tflite, tmp_path, out, "--overwrite") == 0
    assert [path.name for path in out.glob("*.clips/*")] == ["notes.txt"]
    assert rows_of(out / "_all.events.csv") == []


def test_lost_results_are_made_again_and_others_are_never_taken_for_them(tflite, tmp_path, capsys):
    out, first, second = tmp_path / "out", tmp_path / "north/a.wav", tmp_path / "south/a.wav"
    record(first)
    assert predict(tflite, first, out, "--clips") == 0
    rows = rows_of(out / "_all.events.csv")
    shutil.rmtree(out / "a.clips")
    assert predict(tflite, first, out, "--clips") == 0
    assert rows_of(out / "_all.events.csv") == rows and (out / rows[0]["clip"]).exists()

    second.parent.mkdir()
    soundfile.write(second, AUDIO[::-1], RATE)
    shutil.copystat(first, second)
    assert predict(tflite, second, out, "--clips") == 1
    assert f"holds the results of {first}" in capsys.readouterr().err
    write_array(first.with_suffix(".array.toml"), keras_seld.MicArray())
    assert predict(tflite, first, out, "--clips") == 1
    assert "its array file has changed" in capsys.readouterr().err


def test_the_table_has_the_events_of_all_that_share_a_folder(tflite, tmp_path):
    for name in "ab":
        record(tmp_path / f"{name}.wav")
    slow = predict_files(
        Predictor(tflite), [tmp_path / "a.wav"], tmp_path / "out", extras=["events"]
    )
    next(slow)
    assert predict(tflite, tmp_path / "b.wav", tmp_path / "out", "--events") == 0
    assert not list(slow)
    assert {row["file"] for row in rows_of(tmp_path / "out/_all.events.csv")} == {"a.wav", "b.wav"}


def test_clips_of_floats_over_full_scale_are_not_clipped(tflite, tmp_path):
    soundfile.write(tmp_path / "a.wav", 4 * AUDIO / np.abs(AUDIO).max(), RATE, "FLOAT")
    assert predict(tflite, tmp_path / "a.wav", tmp_path / "out", "--clips") == 0
    clips = np.concatenate([soundfile.read(path)[0] for path in tmp_path.glob("out/a.clips/*")])
    assert np.abs(clips).max() > 0.3 and np.mean(np.abs(clips) > 0.999) < 1e-4


def test_sounds_without_classes_are_scored_and_compared_on_named_labels(tflite, tmp_path):
    for name in "ab":
        record(tmp_path / f"in/{name}.wav")
        keras_seld.write_event_list(tmp_path / f"truth/{name}.csv", events_of(ROWS), CLASSES)
    assert predict(tflite, tmp_path / "in", tmp_path / "out", "--any-sound") == 0
    scores = keras_seld.evaluate(tmp_path / "truth", tmp_path / "out", against=tmp_path / "out")
    assert scores.f_score > 0.8


def test_corrections_in_audacity_can_be_trained_on(tflite, tmp_path):
    record(tmp_path / "a.wav")
    assert predict(tflite, tmp_path, tmp_path, "--audacity", "--clips") == 0
    with pytest.raises(SELDError):
        load_corpus(tmp_path, Config())
    track = tmp_path / "a.audacity.txt"
    kept = track.read_text().splitlines(keepends=True)[1:]
    track.write_text("".join(kept) + "0.000000\t0.400000\tbark\n")
    (example,) = load_corpus(tmp_path, Config()).examples
    events = keras_seld.whole_events(example.events)
    assert len(events) == len(kept) + 1 and events[0].class_name == "bark"
    np.testing.assert_allclose(events[0].direction, events_of(ROWS[0]).direction[0], atol=0.1)
