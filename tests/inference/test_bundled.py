import csv

import pytest

from keras_seld import Predictor, load_model, model_info
from keras_seld.synthesis.sample import write_sample
from tests.support import ROOT

BUNDLED = ROOT / "keras_seld/bundled"


@pytest.mark.parametrize("name", ["everyday", "office"])
def test_both_files_are_small_and_are_one_model(name):
    assert all(path.stat().st_size < 5e6 for path in BUNDLED.glob(f"{name}.*"))
    exported, stored = model_info(name), model_info(load_model(name))
    for field in ("classes", "thresholds", "tracker", "parameters"):
        assert getattr(exported, field) == getattr(stored, field)


def test_every_sound_has_a_licence_that_allows_any_use():
    with (BUNDLED / "credits.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 1860
    assert all(row["licence"] and "NC" not in row["licence"] and row["source"] for row in rows)


def test_everyday_finds_the_sounds_of_the_sample(tmp_path):
    write_sample(tmp_path / "sample.wav")
    events = Predictor("everyday").whole_events(tmp_path / "sample.wav")
    # The first voice drowns the second from 3.6 to 3.9 s, which is longer than the tracker's gap.
    assert [event.class_name for event in events] == ["speech"] * 3 + ["knock", "bird"]
    assert [event.first_frame for event in events] == pytest.approx([5, 30, 39, 90, 110], abs=2)
    azimuths = [event.azimuth_degrees for event in events]
    assert azimuths == pytest.approx([-7, 157, 123, -53, 78], abs=10)
