import json
import os

import numpy as np
import pytest

from keras_seld import Events, SELDError, evaluate, score, write_labels
from keras_seld.utils.outputs import OutputFolder
from tests.support import events_of

KEYS = ("error_rate", "f_score", "localization_error", "localization_recall", "seld_score")
TRUTH = events_of([(frame, frame // 10 % 2, 0, 7 * frame, 0) for frame in range(40)])


def five(scores):
    return [getattr(scores, key) for key in KEYS]


def test_perfect_empty_and_turned_predictions():
    assert five(score(TRUTH, TRUTH, classes=2)) == pytest.approx([0, 1, 0, 1, 0], abs=1e-6)
    assert five(score(TRUTH, Events(), classes=2)) == [1, 0, 180, 0, 1]
    assert five(score(Events(), Events(), classes=2)) == [0, 0, 180, 0, 0.75]
    turned = Events.from_polar(TRUTH.frame, TRUTH.class_index, 0, TRUTH.azimuth_degrees + 40, 0)
    assert five(score(TRUTH, turned, classes=2))[:4] == pytest.approx([1, 0, 40, 1])


@pytest.mark.parametrize("metric", ["whole", "dcase2022", "dcase2024", "dcase2025", "detection"])
def test_a_long_recording_scores_the_same_in_blocks(monkeypatch, metric):
    rng = np.random.default_rng(0)
    frame, class_index, azimuth, elevation = rng.integers(0, [900, 4, 180, 60], (600, 4)).T
    raised = elevation + rng.choice([5, 20, 30], 600)  # 20° is where rounding decides
    truth, guess = (
        Events.from_polar(frame, class_index, 0, azimuth, angles).replace(distance_metres=2)
        for angles in (elevation, raised)
    )
    sides = truth[(truth.frame < 800) & (rng.random(600) < 0.8)], guess[rng.random(600) < 0.8]
    at_once = score(*sides, classes=4, metric=metric)
    monkeypatch.setattr("keras_seld.metrics.scores.BLOCK_ROWS", 17)
    in_blocks = score(*sides, classes=4, metric=metric)
    assert five(in_blocks) == pytest.approx(five(at_once), abs=1e-9)
    assert in_blocks.unscored_predictions == at_once.unscored_predictions


def test_source_numbers_play_no_part_but_elevations_do():
    assert score(TRUTH, TRUTH.replace(source=77), classes=2).localization_error < 1e-5
    raised = Events.from_polar(TRUTH.frame, TRUTH.class_index, 0, TRUTH.azimuth_degrees, 10)
    assert score(TRUTH, raised, classes=2).localization_error == pytest.approx(10)


@pytest.mark.parametrize("count", [2, 3, 4, 8])
def test_all_sources_of_one_class_are_scored(count):
    rows = [(5, 0, 0, 40 * n, 0) for n in range(count)]
    scores = score(events_of(rows), events_of(rows[:0:-1]), classes=1)
    assert scores.localization_recall == pytest.approx((count - 1) / count)
    assert scores.localization_error < 1e-5


def test_late_predictions_count_unless_an_official_rule_is_named():
    guess = Events.concatenate([TRUTH, events_of([(55, 0, 0, 0, 0)])])
    whole = score(TRUTH, guess, classes=2)
    assert (whole.error_rate, whole.unscored_predictions) == (1 / 4, 0)
    official = score(TRUTH, guess, classes=3, metric="dcase2022")
    assert (official.error_rate, official.unscored_predictions) == (0, 1)
    assert official.absent_classes == ["2"]
    assert official.f_score == pytest.approx(2 / 3)
    first = score(TRUTH, guess, classes=2, label_frames=600).per_class["0"]
    assert (first.precision, first.recall, first.false_alarms_per_hour) == pytest.approx(
        (2 / 3, 1, 60)
    )


@pytest.fixture
def folders(tmp_path):
    write_labels(tmp_path / "truth/deep/a.csv", TRUTH)
    (tmp_path / "truth/classes.txt").write_text("dog\ndoor\n")
    return tmp_path / "truth", tmp_path / "guess"


@pytest.mark.parametrize("form", ["polar", "submission", "cartesian", "cartesian-distance"])
def test_every_form_scores_alike_and_classes_are_matched_by_name(folders, form):
    swapped = TRUTH.replace(class_index=1 - TRUTH.class_index)
    write_labels(folders[1] / "a.csv", swapped, label_format=form)
    (folders[1] / "classes.txt").write_text("Door\nDog\n")
    assert evaluate(*folders).seld_score == pytest.approx(0, abs=1e-6)
    with pytest.raises(SELDError, match="2 classes, not 3"):
        evaluate(*folders, classes=3)


def test_false_detections_in_a_recording_without_events_count(folders):
    write_labels(folders[1] / "a.csv", TRUTH)
    write_labels(folders[0] / "silent.csv", Events())
    write_labels(folders[1] / "silent.csv", Events(range(600)))
    scores = evaluate(*folders)
    assert scores.error_rate == 60 / 4
    assert scores.per_class["dog"].precision == pytest.approx(2 / 62)
    assert evaluate(*folders, metric="dcase2022").error_rate == 0


def test_the_last_reference_frame_counts():
    assert score(Events([10]), Events(), classes=1).error_rate == 1


@pytest.mark.parametrize("classes", [None, 2, ["dog", "door"], ["door", "dog"]])
def test_score_matches_classes_by_name(classes):
    truth = TRUTH.replace(classes=["dog", "door"])
    guess = TRUTH.replace(class_index=1 - TRUTH.class_index, classes=["Door", "Dog"])
    assert score(truth, guess, classes=classes).f_score == 1


def test_score_refuses_classes_that_it_cannot_match():
    named = TRUTH.replace(classes=["dog", "door"])
    assert list(score(TRUTH, named).per_class) == ["dog", "door"]
    with pytest.raises(SELDError, match="pass `classes`"):
        score(TRUTH, TRUTH)
    with pytest.raises(SELDError, match="a prediction has the classes cat"):
        score(named, TRUTH.replace(classes=["dog", "cat"]))
    with pytest.raises(SELDError, match="no class names"):
        score([named, TRUTH], [named.with_classes(["door", "dog"])] * 2)


def test_intervals_stay_within_the_range_of_each_score():
    guesses = [TRUTH, TRUTH, TRUTH[TRUTH.frame > 9]]
    intervals = score([TRUTH] * 3, guesses, classes=2, intervals=True).intervals
    assert 0 < intervals["f_score"][0] < intervals["f_score"][1] == 1
    assert intervals["localization_recall"][1] == 1
    assert intervals["error_rate"][0] == intervals["seld_score"][0] == 0


def test_each_folder_of_predictions_is_read_by_its_own_classes(folders):
    write_labels(folders[0] / "b.csv", TRUTH)
    for name, names in (("a", ["dog", "door"]), ("b", ["door", "dog"])):
        output = OutputFolder(folders[1] / name, "predict")
        output.write_text(output.path / "classes.txt", "\n".join(names))
        write_labels(output.path / f"{name}.csv", TRUTH.replace(classes=["dog", "door"]))
    assert (folders[1] / "b/b.csv").read_text().startswith("0,1,")
    assert evaluate(*folders).f_score == 1


def test_file_names_need_not_be_utf_8(folders):
    write_labels(folders[1] / "a.csv", TRUTH)
    for folder in folders:
        write_labels(folder / os.fsdecode(b"caf\xe9.csv"), TRUTH)
    scores = evaluate(*folders)
    assert (scores.recordings, scores.f_score) == (2, 1)


def test_a_reference_without_distances_is_named(folders):
    write_labels(folders[1] / "a.csv", TRUTH.replace(distance_metres=2))
    with pytest.raises(SELDError, match=r"deep/a\.csv lacks"):
        evaluate(*folders, metric="dcase2024")


def test_files_that_cannot_be_paired_are_listed(folders):
    write_labels(folders[1] / "b.csv", TRUTH)
    with pytest.raises(SELDError, match=r"no prediction .*a\.csv"):
        evaluate(*folders)
    for twin in ("x/a.csv", "y/a.csv"):
        write_labels(folders[1] / twin, TRUTH)
    with pytest.raises(SELDError, match=r"x/a\.csv, .*y/a\.csv"):
        evaluate(*folders)


def test_classes_are_never_counted_from_the_labels(folders):
    (folders[0] / "classes.txt").unlink()
    write_labels(folders[0] / "inside/a.csv", TRUTH)
    with pytest.raises(SELDError, match="`classes`"):
        evaluate(folders[0], folders[0] / "inside")
    assert np.isclose(evaluate(folders[0], folders[0] / "inside", classes=4).f_score, 0.5)


def test_in_2024_a_hit_needs_the_distance_and_a_class_without_pairs_has_no_errors():
    truth = TRUTH.replace(distance_metres=2)
    guess = truth.replace(distance_metres=np.where(truth.frame < 10, 5, 3))[truth.class_index == 0]
    scores = score(truth, guess, classes=2, metric="dcase2024")
    assert (scores.f_score, scores.relative_distance_error) == pytest.approx((0.25, 1))
    assert scores.localization_error < 1e-5
    assert "NaN" not in json.dumps(scores.to_dict())
    assert score(truth, Events(), classes=2, metric="dcase2024").relative_distance_error is None
    with pytest.raises(SELDError, match="the predictions lack"):
        score(truth, TRUTH, classes=2, metric="dcase2024")


@pytest.mark.parametrize("form", ["polar-distance", "submission-distance", "cartesian-distance"])
def test_every_form_with_distances_scores_alike_and_a_doubtful_unit_is_asked_for(tmp_path, form):
    truth, paths = TRUTH.replace(distance_metres=2), (tmp_path / "a.csv", tmp_path / "b.csv")
    options = {"classes": 2, "metric": "dcase2024", "label_format": form}
    write_labels(paths[0], truth, label_format="polar-distance")
    write_labels(paths[1], truth.replace(distance_metres=3), label_format=form)
    assert evaluate(*paths, **options).relative_distance_error == pytest.approx(0.5)
    unit, metres = ("cm", 300) if form == "cartesian-distance" else ("m", 0.03)
    write_labels(paths[1], truth.replace(distance_metres=metres), label_format=form, overwrite=True)
    with pytest.raises(SELDError, match=r"b\.csv.*`distance_unit"):
        evaluate(*paths, **options)
    scores = evaluate(*paths, distance_unit=unit, **options)
    assert scores.relative_distance_error == pytest.approx(0.5)


def test_a_folder_has_one_unit_and_a_predicted_distance_of_zero_is_scored(tmp_path):
    for name, stored in (("near", 15), ("far", 30)):
        write_labels(
            tmp_path / f"truth/{name}.csv",
            TRUTH.replace(distance_metres=stored / 100),
            label_format="polar-distance",
        )
        metres = np.where(TRUTH.frame == 0, 0, stored)
        write_labels(
            tmp_path / f"guess/{name}.csv",
            TRUTH.replace(distance_metres=metres),
            label_format="cartesian-distance",
        )
    options = {"classes": 2, "metric": "dcase2024", "distance_unit": "m", "average": "micro"}
    scores = evaluate(tmp_path / "truth", tmp_path / "guess", **options)
    assert scores.relative_distance_error == pytest.approx(1 / 39)
