import json
import math

import pytest

from keras_seld import evaluate

HIGHEST = {"f_score": 1, "localization_error": 180, "localization_recall": 1}
YEARS = pytest.mark.parametrize("year", [2022, 2024])


def ours_and_theirs(fixtures, year, **options):
    folder = fixtures / f"scoring_{year}"
    scores = evaluate(
        folder / "references", folder / "predictions", classes=13, metric=f"dcase{year}", **options
    )
    return scores, json.loads((folder / "expected.json").read_text())


@YEARS
@pytest.mark.parametrize("average", ["macro", "micro"])
def test_scores_and_their_intervals(fixtures, year, average):
    scores, expected = ours_and_theirs(fixtures, year, average=average, intervals=True)
    assert scores.unscored_predictions > 0
    for key, value in expected[average]["scores"].items():
        assert getattr(scores, key) == pytest.approx(value, abs=1e-6), key
        low, high = expected[average]["intervals"][key]
        within_range = max(low, 0), min(high, HIGHEST.get(key, math.inf))
        assert scores.intervals[key] == pytest.approx(within_range, abs=1e-6), key


@pytest.mark.parametrize("average", ["macro", "micro"])
def test_stereo_scores_of_2025(fixtures, average):
    folder = fixtures / "scoring_2025"
    sides = folder / "metadata_dev", folder / "predictions"
    scores = evaluate(*sides, classes=13, metric="dcase2025", average=average)
    expected = json.loads((folder / "expected.json").read_text())[average]
    assert scores.recordings == 12
    for key in ("f_score", "localization_error", "relative_distance_error"):
        assert getattr(scores, key) == pytest.approx(expected[key], abs=1e-6), key


@YEARS
def test_scores_of_each_class(fixtures, year):
    scores, expected = ours_and_theirs(fixtures, year)
    for key, values in expected["per_class"].items():
        if key == "localization_error":  # which 2024 leaves undefined for a class without pairs
            values = [180 if value is None else value for value in values]
        ours = [getattr(of_class, key) for of_class in scores.per_class.values()]
        assert ours == pytest.approx(values, abs=1e-6), key
