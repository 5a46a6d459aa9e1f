import numpy as np
import pytest
import soundfile

from keras_seld import (
    Config,
    Events,
    SELDError,
    check_dataset,
    evaluate,
    read_labels,
    whole_events,
    write_event_list,
    write_labels,
)
from keras_seld.datasets.loading import load_corpus
from keras_seld.labels.files import find_label_files
from keras_seld.utils.geometry import angle_degrees
from tests.support import CLASSES, RATE, events_of, plane_wave, scene

RAVEN_HEADER = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tSpecies\n"
SAME_EVENTS = {
    "a.txt": "0.100000\t0.400000\tdog\n\\\t200.0\t900.0\n1,0\t1,2\tFront door\n",
    "a.Table.1.selections.txt": RAVEN_HEADER
    + "1\tWaveform 1\t1\t0.1\t0.4\t0\tdog\n1\tSpectrogram 1\t1\t0.1\t0.4\t0\tdog\n"
    + "2\tWaveform 1\t1\t1.0\t1.2\t0\tFront door\n",
    "a.csv": "Label;Start;End\ndog;0,1;0,4\nFront door;1;1,2\n",
}
SAME_EVENTS["a.txt"] = SAME_EVENTS["a.txt"].replace(",", ".")


def summary(events):
    return [(e.class_name, e.onset_seconds, e.offset_seconds) for e in whole_events(events)]


@pytest.mark.parametrize("name", SAME_EVENTS)
def test_labels_without_directions_are_read(name, tmp_path):
    (tmp_path / name).write_text(SAME_EVENTS[name])
    events = read_labels(tmp_path / name)
    assert summary(events) == [("dog", 0.1, 0.4), ("Front door", 1.0, 1.2)]
    assert np.isnan(events.direction).all()
    with pytest.raises(SELDError, match="needs directions"):
        write_labels(tmp_path / "out.csv", events)


@pytest.mark.parametrize(
    "text",
    [
        '"0.1"\t"0.4"\t"dog"\n',
        "1e-01\t4e-01\tdog\n",
        " Selection \t View \t Begin Time (s) \t End Time (s) \t Species\n1\tW\t0.1\t0.4\tdog\n",
        '"Selection";"View";"Begin Time (s)";"End Time (s)";"Species"\n1;W;0,1;0,4;dog\n',
    ],
)
def test_a_table_that_a_spreadsheet_saved_again_is_found_and_read(text, tmp_path):
    (tmp_path / "a.txt").write_text(text)
    (tmp_path / "notes.txt").write_text("Selection, as agreed, is by date.\n")
    (path,) = find_label_files(tmp_path)
    assert summary(read_labels(path)) == [("dog", 0.1, 0.4)]


@pytest.mark.parametrize("name", ["a.audacity.txt", "a.Table.1.selections.txt", "a.events.csv"])
def test_the_packages_own_lists_are_read(name, tmp_path):
    events = Events.from_polar([3, 4, 4], [0, 0, 1], 0, [70, 70, -5], 3, classes=["=a (b)", "c, d"])
    write_event_list(tmp_path / name, events)
    again = read_labels(tmp_path / name)
    assert summary(again) == summary(events)
    np.testing.assert_allclose(again.direction, events.direction, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.1\t0.4\tdog\n0.5\t0.9\t\n", "line 2: expected a start, an end and a class"),
        ("class,onset,offset,azimuth,elevaton\ndog,0,1,10,5\n", "no column for elevation"),
        ("class,onset,offset,azimuth,elevation\ndog,0,1,10,\n", "both azimuth and elevation"),
        (
            "class,onset,offset\ndog,0,1\ndog,2,3\nTOTAL:,2,4\n",
            "line 4: .* looks like a total",
        ),
        ("frame,class,azimuth\n0,1,10\n1,1,400\n", "line 3: azimuth 400 is outside"),
    ],
)
def test_a_doubtful_row_is_an_error(text, cause, tmp_path):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(SELDError, match=cause):
        read_labels(tmp_path / "a.txt")


def test_directions_are_filled_in_for_training_and_marked(tmp_path):
    audio, rows = scene(6, seed=3)
    audio[:96_000] += 0.7 * plane_wave(100, -20, seconds=4)
    soundfile.write(tmp_path / "take.wav", audio, RATE)
    labels = [f"{f / 10}\t{f / 10 + 0.4}\t{CLASSES[c]}\n" for f, c, *_ in rows[::4]]
    (tmp_path / "take.txt").write_text("".join(labels) + "0\t4\thiss\n5.9\t6\tlow (10°, 0°)\n")
    (tmp_path / "notes.txt").write_text("Recorded on a Monday.")
    (example,) = load_corpus(tmp_path, Config()).examples
    events = example.events
    assert example.model_labelled and events.classes == ("high", "hiss", "low")
    hiss = events.class_index == 1
    assert (
        angle_degrees(events[hiss].direction, events_of([0, 0, 0, 100, -20]).direction).max() < 10
    )
    assert np.median(angle_degrees(events[~hiss].direction[:-1], events_of(rows).direction)) < 10
    assert events.azimuth_degrees[-1] == pytest.approx(10)
    (warning,) = check_dataset(tmp_path).warnings
    assert "model-labelled" in warning


def test_directions_that_were_kept_from_a_prediction_are_marked(tmp_path):
    soundfile.write(tmp_path / "take.wav", plane_wave(100, -20, seconds=1), RATE)
    (tmp_path / "take.txt").write_text("0\t1\thiss (100°, -20°)\n")
    assert load_corpus(tmp_path, Config()).examples[0].model_labelled


def test_class_names_of_digits_keep_their_spelling_under_a_header(tmp_path):
    (tmp_path / "a.csv").write_text("frame,class,azimuth\n0,007,10\n1,1.50,20\n")
    assert read_labels(tmp_path / "a.csv", classes=["1.50", "007"]).class_index.tolist() == [1, 0]


def test_without_directions_detection_alone_is_scored(tmp_path):
    for folder in ("truth", "found"):
        (tmp_path / folder).mkdir()
    (tmp_path / "truth/a.txt").write_text("0\t1\tdog\n2\t3\tdog\n")
    (tmp_path / "found/classes.txt").write_text("dog\n")
    write_labels(tmp_path / "found/a.csv", Events.from_polar(range(10), 0, 0, 135, 0))
    scores = evaluate(tmp_path / "truth", tmp_path / "found")
    assert (scores.metric, scores.localization_error) == ("detection", None)
    assert (scores.f_score, scores.error_rate) == pytest.approx((2 / 3, 0.5))
    assert "detection alone" in str(scores)
    with pytest.raises(SELDError, match="dcase2022 needs directions"):
        evaluate(tmp_path / "truth", tmp_path / "found", metric="dcase2022")
