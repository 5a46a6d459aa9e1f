"""Run folders that earlier releases left, byte for byte but for the path of their dataset."""

import json
import shutil

import pytest
import soundfile

from keras_seld import model_info, train, tune
from tests.support import CLASSES, RATE, ROOT, scene, tiny_config, write_dataset

STORED = ROOT / "tests/training/stored"


@pytest.fixture(scope="module")
def faint(tmp_path_factory):
    """Its features all lie on the floor, so its digest is the same on every processor."""
    folder = write_dataset(tmp_path_factory.mktemp("faint"), 4, 0)
    for number, path in enumerate(sorted(folder.rglob("*.wav"))):
        soundfile.write(path, 1e-12 * scene(4 + number / 10, number)[0], RATE, "FLOAT")
    return folder


@pytest.mark.parametrize(("run", "name"), [("run_0.1.0", "crnn"), ("run_0.2.0", "conv_conformer")])
def test_the_same_call_extends_a_run_under_its_own_defaults(faint, tmp_path, run, name):
    run = shutil.copytree(STORED / run, tmp_path / "run")
    before = (run / "log.csv").read_text().splitlines()
    for epochs in (3, 3):
        model = train(faint, run, tiny_config(name, training={"epochs": epochs}))
    *earlier, last = (run / "log.csv").read_text().splitlines()
    assert earlier == before
    losses = [float(row.split(",")[1]) for row in (before[-1], last)]
    assert losses[1] == pytest.approx(losses[0], rel=0.3)
    assert model.get_layer("scaling").spatial_gain == 1


def test_overwriting_an_old_run_removes_only_its_files(faint, tmp_path):
    run = shutil.copytree(STORED / "search_0.2.0", tmp_path / "run")
    (run / "trials/notes.txt").write_text("mine")
    model = train(faint, run, tiny_config(training={"epochs": 1}), overwrite=True)
    assert [path.name for path in (run / "trials").iterdir()] == ["notes.txt"]
    assert model.get_layer("scaling").spatial_gain == 5


def test_the_same_call_extends_a_search(faint, tmp_path):
    run = shutil.copytree(STORED / "search_0.2.0", tmp_path / "run")
    first = (run / "trials/trial_0/checkpoint.weights.h5").read_bytes()
    search = {"trials": 2, "space": {"model": {"num_blocks": [1]}}}
    result = tune(faint, run, tiny_config(training={"epochs": 1}, search=search))
    assert (len(result.trials), result.failures) == (2, {})
    assert (run / "trials/trial_0/checkpoint.weights.h5").read_bytes() == first
    assert model_info(run).classes == tuple(CLASSES)


def test_a_run_from_an_earlier_bundled_model_goes_on_with_its_own_network(faint, tmp_path):
    run = shutil.copytree(STORED / "run_0.1.0", tmp_path / "run")
    record = json.loads((run / "run.json").read_text())
    record["config"]["training"]["start_from"] = "office"
    (run / "run.json").write_text(json.dumps(record))
    config = tiny_config("crnn", training={"epochs": 3, "start_from": "office"})
    assert model_info(train(faint, run, config)).architecture == "crnn"
    assert len((run / "log.csv").read_text().splitlines()) == 4
