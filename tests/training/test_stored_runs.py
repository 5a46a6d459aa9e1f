"""Run folders that earlier releases left, byte for byte but for the path of their dataset."""

import shutil

import pytest
import soundfile

from keras_seld import Config, model_info, train, tune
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


def test_runs_and_searches_that_began_with_the_earlier_office_go_on_with_it(faint, tmp_path):
    def config(epochs=1, trials=1, **more):
        training = {"epochs": epochs, "start_from": "office", "batch_size": 4}
        search = {"trials": trials, "space": {"training": {"learning_rate": [1e-3, 2e-3]}}}
        return Config(training=training, search=search, data={"clip_seconds": 1}, **more)

    train(faint, tmp_path / "run", config(format_version=1))
    tune(faint, tmp_path / "search", config(format_version=1))
    assert model_info(train(faint, tmp_path / "run", config(epochs=2))).tracks == 3
    assert len(tune(faint, tmp_path / "search", config(trials=2)).trials) == 2
    assert (model_info(tmp_path / "search").tracks, model_info("office").tracks) == (3, 4)
