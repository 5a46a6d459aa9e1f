import gc
import json
import socket
import subprocess
import sys
from pathlib import Path

import keras
import keras_tuner
import numpy as np
import pytest

from keras_seld import Config, SELDError, SELDHyperModel, model_info, tune
from keras_seld.training import fitting
from keras_seld.training.compiling import UserParts
from keras_seld.tuning.space import draw, search_space, with_values
from tests.support import CLASSES, TINY, tiny_config


def small(dataset, **search):
    config = tiny_config(data={"datasets": [str(dataset)]}, training={"epochs": 1})
    return config.updated(search={"space": {"model": {"num_blocks": [1]}}, **search})


def random_hyperparameters(space, seed):
    hp = keras_tuner.HyperParameters()
    draw(space, hp)
    hp.values = {
        one.name: one.random_sample(100 * seed + index + 1) for index, one in enumerate(hp.space)
    }
    return hp


@pytest.mark.parametrize("name", TINY)
def test_the_default_space_yields_valid_and_varied_settings(name):
    config = Config.for_model(name)
    space = search_space(config, UserParts())
    configs = [
        with_values(config, draw(space, random_hyperparameters(space, seed))) for seed in range(40)
    ]
    assert {key for other in configs for key in config.differences(other)} == space.keys()


def test_a_table_overrides_the_space_and_a_chosen_value_is_not_searched():
    table = {
        "model": {"hidden_dim": {"min": 6, "max": 18, "step": 6}},
        "augment": {"channel_swaps": [True, False]},
    }
    config = Config(model={"dropout": 0.3}, search={"space": table})
    space = search_space(config, UserParts())
    configs = [
        with_values(config, draw(space, random_hyperparameters(space, seed))) for seed in range(20)
    ]
    assert {(c.model.hidden_dim, c.model.dropout) for c in configs} == {
        (6, 0.3),
        (12, 0.3),
        (18, 0.3),
    }
    assert {c.augment.channel_swaps for c in configs} == {True, False}
    with pytest.raises(SELDError, match=r"model\.width: unknown key"):
        search_space(Config(search={"space": {"model": {"width": [1]}}}), UserParts())


def test_models_are_shrunk_to_the_parameter_limit(dataset):
    config = Config(model={"name": "crnn"}, search={"max_parameters": 40_000})
    hypermodel = SELDHyperModel(config, dataset)
    for seed in range(3):
        assert (
            hypermodel.build(random_hyperparameters(hypermodel.space, seed)).count_params()
            <= 40_000
        )
    with pytest.raises(SELDError, match="smallest model"):
        SELDHyperModel(config.updated(search={"max_parameters": 100}), dataset)


@pytest.mark.backends
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (keras_tuner.RandomSearch, {"max_trials": 1}),
        (keras_tuner.BayesianOptimization, {"max_trials": 2, "num_initial_points": 1}),
        (keras_tuner.Hyperband, {"max_epochs": 2, "factor": 2}),
    ],
)
def test_the_users_own_tuner(dataset, tmp_path, kind, options):
    tuner = kind(
        SELDHyperModel(small(dataset)),
        objective=SELDHyperModel.objective,
        directory=tmp_path,
        seed=1,
        **options,
    )
    if kind is keras_tuner.Hyperband:
        tuner.oracle.max_trials = 3  # two first rounds and a continuation
    tuner.search(verbose=0)
    trials = list(tuner.oracle.trials.values())
    assert {trial.status for trial in trials} == {"COMPLETED"}
    assert ("tuner/trial_id" in trials[-1].hyperparameters.values) == (
        kind is keras_tuner.Hyperband
    )
    assert model_info(tuner.get_best_models()[0]).classes == tuple(CLASSES)


def test_a_killed_search_resumes_and_leaves_a_model_and_settings(dataset, tmp_path):
    config, run = small(dataset, trials=3), tmp_path / "run"
    (tmp_path / "search.toml").write_text(config.to_toml())
    command = [
        sys.executable,
        "-m",
        "keras_seld",
        "tune",
        dataset,
        "--config",
        tmp_path / "search.toml",
        "--out",
        run,
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        trials = (line for line in process.stderr if line.startswith("trial "))
        assert next(trials) and next(trials)
        process.kill()
    first = (run / "trials/trial_0/checkpoint.weights.h5").stat().st_mtime_ns
    result = tune(dataset, run, config)
    assert (run / "trials/trial_0/checkpoint.weights.h5").stat().st_mtime_ns == first
    assert (len(result.trials), result.failures) == (3, {})
    assert str(result).split()[:2] == ["rank", "trial"]
    best = Config.load(run / "best.toml")
    assert best.training.learning_rate == result.trials[0].values["training.learning_rate"]
    assert model_info(run).parameters == result.trials[0].parameters


@pytest.mark.parametrize("interrupted", ["trial.json", "oracle.json"])
def test_a_search_that_stops_while_it_saves_resumes(dataset, tmp_path, monkeypatch, interrupted):
    def write_text(path, text, **options):
        if path.name == interrupted and (tmp_path / "trials/trial_1").exists():
            path.write_bytes(b"")
            raise KeyboardInterrupt
        path.write_bytes(text.encode())

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "write_text", write_text)
        tune(dataset, tmp_path, small(dataset, trials=2))
    result = tune(dataset, tmp_path, small(dataset, trials=2))
    assert (len(result.trials), result.failures) == (2, {})


def test_two_workers_share_a_search_whatever_proxy_is_set(dataset, tmp_path, monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    proxy = socket.create_server(("127.0.0.1", 0))  # which never answers
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
    with proxy:
        result = tune(dataset, tmp_path, small(dataset, trials=4), workers=2)
    assert (len(result.trials), result.failures) == (4, {})
    assert all(
        "validation SELD" in (tmp_path / f"trials/worker{n}.log").read_text() for n in (0, 1)
    )
    assert json.loads((tmp_path / "run.json").read_text())["command"] == "tune"


def test_a_search_in_which_every_trial_fails_says_why(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "learning_rate", lambda *_: np.inf)
    with pytest.raises(SELDError, match=r"every trial failed\ntrial 0: the loss became non-finite"):
        tune(dataset, tmp_path, small(dataset, trials=1))
    assert not (tmp_path / "model.keras").exists()


def test_a_trial_leaves_no_graph_behind(dataset, tmp_path):
    def graphs():
        keras.backend.clear_session()
        return sum(type(thing).__name__ == "FuncGraph" for thing in gc.get_objects())

    before = graphs()
    tune(
        dataset, tmp_path, tiny_config("equivariant", training={"epochs": 1}, search={"trials": 1})
    )
    assert graphs() <= before


def test_trials_take_the_users_loss_optimizer_callbacks_and_augmentation(dataset, tmp_path):
    seen = set()

    def augment(features, targets, rng):
        seen.add("augment")
        return features, targets

    def note(epoch, logs):
        seen.add((round(logs["learning_rate"], 4), logs["loss"] > 7, logs["val_loss"] > 7))

    hypermodel = SELDHyperModel(
        small(dataset),
        loss=lambda targets, output: 7 + keras.ops.mean(output**2, axis=-1),
        optimizer=keras.optimizers.SGD(0.0123),
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=note)],
        augment=augment,
    )
    tuner = keras_tuner.RandomSearch(hypermodel, hypermodel.objective, 1, directory=tmp_path)
    tuner.search(verbose=0)
    assert seen == {"augment", (0.0123, True, True)}
    assert "training.learning_rate" not in hypermodel.space
    assert model_info(hypermodel.fitted_model(tuner.get_best_models()[0])).classes == tuple(CLASSES)


def test_a_search_of_format_1_keeps_the_space_that_it_began_with():
    space = search_space(Config(format_version=1, model={"name": "equivariant"}), UserParts())
    assert space["model.filters"] == [[16, 24, 32, 32], [32, 48, 64, 64]]
    assert space["model.kernel_size"] == [7, 15, 31] and len(space) == 10
