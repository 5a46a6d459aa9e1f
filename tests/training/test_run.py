import csv
import json
import random
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import filelock
import keras
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from keras_seld import Config, SELDError, load_model, model_info, train
from keras_seld.training import fitting
from keras_seld.training.pipeline.loaders import load_split
from tests.support import CLASSES, python, tiny_config, write_dataset, write_recording


def log_of(run):
    return list(csv.DictReader((run / "log.csv").read_text().splitlines()))


def assert_same_weights(first, second):
    for ours, theirs in zip(
        *(load_model(run).get_weights() for run in (first, second)), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def test_what_a_run_leaves(trained):
    rows = log_of(trained)
    assert [row["epoch"] for row in rows] == list("123456")
    assert float(rows[-1]["val_seld_score"]) < float(rows[0]["val_seld_score"])
    assert Config.load(trained / "config.toml").training.optimizer == "muon"
    split = json.loads((trained / "run.json").read_text())["split"]
    assert [len(split[name]) for name in ("train", "validation", "test")] == [7, 1, 1]
    assert (
        "val_seld_score"
        in EventAccumulator(str(trained / "tensorboard")).Reload().Tags()["tensors"]
    )
    assert (trained / "curves.png").stat().st_size > 10_000
    assert model_info(trained).classes == tuple(CLASSES)


@pytest.mark.backends
def test_a_run_that_is_killed_at_random_ends_as_an_unbroken_one(dataset, tmp_path):
    config = tiny_config("conv_conformer", training={"epochs": 25}, augment={"mix": 0.5})
    (tmp_path / "tiny.toml").write_text(config.to_toml())
    train(dataset, tmp_path / "unbroken", config)
    run, delays = tmp_path / "broken", random.Random(0)
    command = [
        sys.executable,
        "-m",
        "keras_seld",
        "train",
        dataset,
        "--config",
        tmp_path / "tiny.toml",
        "--out",
        run,
    ]
    for stop, status in ((signal.SIGKILL, -9), (signal.SIGTERM, 130)):
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            epochs = (line for line in process.stderr if "validation: loss" in line)
            assert next(epochs) and next(epochs)
            time.sleep(delays.uniform(0, 0.1))
            process.send_signal(stop)
            assert "Traceback" not in process.stderr.read()
            assert process.wait() == status
    assert 1 < len(log_of(run)) < 25
    train(dataset, run, config)
    assert_same_weights(run, tmp_path / "unbroken")
    assert [row["loss"] for row in log_of(run)] == [
        row["loss"] for row in log_of(tmp_path / "unbroken")
    ]


@pytest.mark.backends
@pytest.mark.skipif(keras.backend.backend() == "tensorflow", reason="needs another backend")
def test_training_needs_no_tensorflow_and_sees_the_same_batches(dataset, tmp_path):
    config = tiny_config(training={"epochs": 3})
    (tmp_path / "tiny.toml").write_text(config.to_toml())
    train(dataset, tmp_path / "with", config)
    arguments = "train", dataset, "--config", tmp_path / "tiny.toml", "--out", tmp_path / "without"
    result = python("-m", "keras_seld", *arguments, without=["tensorflow"])
    assert result.returncode == 0, result.stderr
    assert_same_weights(tmp_path / "with", tmp_path / "without")


def test_a_run_is_complete_then_extended_and_never_taken_over(tmp_path):
    data, run = write_dataset(tmp_path / "data"), tmp_path / "run"
    for path in data.rglob("fold4*"):
        path.write_text("the test fold is never read")
    train(data, run, tiny_config())
    model = (run / "model.keras").read_bytes()
    train(data, run, tiny_config())
    with pytest.raises(SELDError, match=r"training\.batch_size was 4, not 5"):
        train(data, run, tiny_config(training={"batch_size": 5}))
    with (
        filelock.FileLock(run / ".keras-seld/lock"),
        pytest.raises(SELDError, match="another process"),
    ):
        train(data, run, tiny_config())
    with pytest.raises(SELDError, match="replace an input"):
        train(data, run, tiny_config(training={"start_from": str(run)}), overwrite=True)
    changed = shutil.copytree(data, tmp_path / "changed")
    next(changed.rglob("fold3*.csv")).write_text("")
    with pytest.raises(SELDError, match="the data changed"):
        train(changed, run, tiny_config(training={"epochs": 3}))
    assert (run / "model.keras").read_bytes() == model

    first = log_of(run)
    train(data.rename(tmp_path / "moved"), run, tiny_config(training={"epochs": 3}))
    assert log_of(run)[:2] == first
    assert len(log_of(run)) == 3


def test_a_strangers_files_and_bad_data_stop_a_run_before_it_starts(tmp_path):
    data = write_dataset(tmp_path / "data")
    (tmp_path / "model.keras").write_text("mine")
    with pytest.raises(SELDError, match="never replaced"):
        train(data, tmp_path, tiny_config())
    next(data.rglob("fold3*.csv")).write_text("0,9,0,0,0")
    with pytest.raises(SELDError, match="never replaced"):
        train(data, tmp_path, tiny_config(), overwrite=True)
    with pytest.raises(SELDError, match="line 1: class 9"):
        train(data, tmp_path / "run", tiny_config())
    assert (tmp_path / "model.keras").read_text() == "mine"


def test_a_non_finite_loss_keeps_the_last_good_model(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(
        fitting, "learning_rate", lambda _, progress: 1e-3 if progress < 0.5 else np.inf
    )
    with pytest.raises(SELDError, match=r"non-finite .* epoch 2"):
        train(dataset, tmp_path, tiny_config())
    assert all(np.isfinite(weight).all() for weight in load_model(tmp_path).get_weights())


def test_early_stopping_keeps_the_best_epoch(dataset, tmp_path, monkeypatch):
    scores, outputs = iter([0.9, 0.5, 0.6, 0.7]), []

    def logs(validation):
        outputs.append(validation.tracks[0])
        return {
            "val_loss": 1,
            "val_seld_score": next(scores),
            "val_f_score": 0,
            "val_localization_error": 0,
        }

    monkeypatch.setattr(fitting.Validation, "logs", logs)
    config = tiny_config(training={"epochs": 9, "patience": 2, "weight_averaging": 0})
    model = train(dataset, tmp_path, config)
    assert len(log_of(tmp_path)) == 4
    examples = load_split(dataset, model, "validation", config)[0]
    np.testing.assert_allclose(
        fitting.Validation(model, examples, overlap=False).tracks[0], outputs[1], atol=1e-6
    )


def test_the_schedule_warms_up_and_decays():
    settings = Config(
        training={"learning_rate": 1, "warmup_share": 0.1, "final_rate_share": 0}
    ).training
    rates = [fitting.learning_rate(settings, progress) for progress in (0.05, 0.1, 0.55, 1, 1.2)]
    assert rates == pytest.approx([0.5, 1, 0.5, 0, 0])


def test_a_plain_folder_with_one_class_odd_lengths_and_less_than_a_batch(tmp_path):
    folder = tmp_path / "my sounds"
    for seed, (name, seconds) in enumerate((("kitchen", 0.5), ("hall way", 3), ("yard", 70))):
        write_recording(folder / f"{name}.wav", seconds=seconds, seed=seed)
        rows = np.loadtxt(folder / f"{name}.csv", delimiter=",") * [1, 0, 1, 1, 1]
        np.savetxt(folder / f"{name}.csv", rows, fmt="%d", delimiter=",")
    config = tiny_config(
        classes=["thud"], data={"clip_seconds": 5}, training={"batch_size": 32, "epochs": 3}
    )
    assert train(folder, tmp_path / "run", config).output_shape[-1] == 9
    assert len(log_of(tmp_path / "run")) == 3


@pytest.mark.backends
@pytest.mark.parametrize("precision", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision_by_the_clock_and_without_validation(dataset, tmp_path, precision):
    config = tiny_config(
        "conv_conformer",
        model={"hidden_dim": 16},  # wide enough for Muon
        split={"validation": "none"},
        training={"minutes": 0.001, "precision": precision},
    )
    train(dataset, tmp_path, config)
    assert len(log_of(tmp_path)) == 1
    assert {layer.dtype_policy.name for layer in load_model(tmp_path)._flatten_layers()} == {
        "float32"
    }


def test_fine_tuning_with_other_classes_starts_from_the_model(trained, tmp_path):
    data = write_dataset(tmp_path / "data")
    (data / "classes.txt").write_text("low\nhiss\nunheard")
    training = {"start_from": str(trained / "model.keras"), "epochs": 1, "learning_rate": 1e-5}
    with pytest.warns(UserWarning, match="no training events of unheard"):
        model = train(data, tmp_path / "run", tiny_config("crnn", training=training))
    assert Config.load(tmp_path / "run/config.toml").model.name == "equivariant"
    assert model_info(model).thresholds[2] == 0.5
    ours, theirs = (one.get_layer("stem").get_weights()[0] for one in (model, load_model(trained)))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_a_run_by_the_clock_follows_the_schedule_to_its_end(dataset, tmp_path, monkeypatch):
    clock, rates = SimpleNamespace(now=0), []
    monkeypatch.setattr(fitting, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def tick(batch, logs):
        rates.append(float(callback.model.optimizer.learning_rate))
        clock.now += 3

    callback = keras.callbacks.LambdaCallback(on_train_batch_begin=tick)
    training = {"minutes": 1.05, "learning_rate": 0.01, "warmup_share": 0.2, "final_rate_share": 0}
    train(dataset, tmp_path, tiny_config(training=training), callbacks=[callback])
    # The first step compiles the model. Twenty more fill the minute.
    assert len(rates) == 21
    assert [rates[step] for step in (3, 5, 13)] == pytest.approx([0.005, 0.01, 0.005])
    assert rates[-1] < 2e-4
