import os
from pathlib import Path

import pytest
from hypothesis import settings

import keras_seld
from keras_seld.cli import prefer_onednn
from tests.support import tiny_config, write_dataset

prefer_onednn()  # so that the API here and the commands in other processes round alike
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERAS_SELD_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def reference():
    """STARSS22 labels, an excerpt, and what the official baseline computes from them."""
    folder = os.environ.get("KERAS_SELD_REFERENCE_DATA")
    if not folder:
        pytest.skip("KERAS_SELD_REFERENCE_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Shared by all tests, so none may change it."""
    return write_dataset(tmp_path_factory.mktemp("dataset"))


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The run folder of a small model that has really learnt the scenes of `support.scene`."""
    folder = tmp_path_factory.mktemp("trained")
    config = tiny_config(
        "equivariant",
        training={"epochs": 6, "learning_rate": 0.01},
        augment={"mix": 0, "frequency_warp": 0, "noise": 0},
    )
    keras_seld.train(write_dataset(folder / "data", 8, 1, seconds=20), folder / "run", config)
    return folder / "run"


@pytest.fixture(scope="session")
def tflite(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("tflite") / "model.tflite"
    keras_seld.export_model(trained / "model.keras", path)
    return path
