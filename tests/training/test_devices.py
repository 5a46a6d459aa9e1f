"""Several virtual CPU devices, and two processes on loopback, against one device."""

import csv
import os
import socket
import subprocess
import sys

import keras
import pytest

from keras_seld import model_info, train
from tests.support import CLASSES, python, tiny_config

BACKEND = keras.backend.backend()
CONFIG = tiny_config("conv_conformer", model={"dropout": 0}, training={"learning_rate": 0.01})
TWO_ON_TENSORFLOW = """
import sys, keras_seld.cli, tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
sys.exit(keras_seld.cli.main(sys.argv[1:]))
"""
pytestmark = [pytest.mark.backends, pytest.mark.skipif(BACKEND == "torch", reason="one device")]


def losses(run):
    rows = csv.DictReader((run / "log.csv").read_text().splitlines())
    return [float(row[key]) for row in rows for key in ("loss", "val_loss")]


@pytest.fixture(scope="module")
def alone(dataset, tmp_path_factory):
    train(dataset, run := tmp_path_factory.mktemp("alone"), CONFIG)
    return run


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.01), ("mixed_float16", 0.03)])
def test_two_devices_train_as_one_does(dataset, alone, tmp_path, precision, tolerance):
    (config := tmp_path / "settings.toml").write_text(
        CONFIG.updated(training={"precision": precision}).to_toml()
    )
    words = "train", dataset, "--config", config, "--out", tmp_path
    if BACKEND == "jax":
        result = python("-m", "keras_seld", *words, JAX_NUM_CPU_DEVICES="2")
    else:
        result = python("-c", TWO_ON_TENSORFLOW, *words)
    assert (result.returncode, "2 CPUs" in result.stderr) == (0, True), result.stderr
    assert losses(tmp_path) == pytest.approx(losses(alone), rel=tolerance)
    assert model_info(tmp_path).classes == tuple(CLASSES)


@pytest.mark.skipif(BACKEND != "jax", reason="needs jax.distributed")
def test_two_processes_train_as_one_does_and_only_the_first_writes(dataset, alone, tmp_path):
    def run_both(*seeds):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            hosts = "--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--processes", "2"
        command = [sys.executable, "-m", "keras_seld", "train", dataset, *hosts]
        command += ["--config", alone / "config.toml"]
        processes = [
            subprocess.Popen(
                [*command, "--out", tmp_path / str(n), "--process-id", str(n), "--seed", seed],
                env=os.environ | {"NO_PROXY": "*", "no_proxy": "*"},
                stderr=subprocess.PIPE,
                text=True,
            )
            for n, seed in enumerate(seeds)
        ]
        return [(process.communicate(timeout=300)[1], process.returncode) for process in processes]

    for message, status in run_both("0", "1"):
        assert (status, "differ in their settings" in message) == (1, True), message
    results = run_both("0", "0")
    assert [status for _, status in results] == [0, 0], results
    assert losses(tmp_path / "0") == pytest.approx(losses(alone), rel=0.01)
    assert not (tmp_path / "1").exists()
