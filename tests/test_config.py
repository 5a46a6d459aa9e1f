import pytest

from keras_seld import Config, SELDError
from keras_seld.architectures import architecture_names
from tests.support import ROOT, python, tiny_config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[training]\nepoch = 3", r"run.toml: training.epoch: unknown key"),
        ("[model]\nname = 'crnn'\nnum_heads = 2", r"model.num_heads: unknown key"),
        ("[model]\nname = 'resnet'", r"no model named .resnet.; choose from conv_conformer"),
        ("[model]\nhidden_dim = 30", r"num_heads 8 must divide hidden_dim 30"),
        ("[training]\nepochs = 3\nminutes = 2", r"epochs or minutes"),
        ("[training]\nlearning_rate = nan", r"training.learning_rate"),
        ("classes = ['dog', 'Dog']", r"dog is named twice"),
        ("seed = 1\nseed = = 2", r"run.toml: .*line 2"),
        ("training = 3", r"training: "),
    ],
)
def test_a_bad_file_is_named_with_its_key(tmp_path, text, message):
    (tmp_path / "run.toml").write_text(text)
    with pytest.raises(SELDError, match=message):
        Config.load(tmp_path / "run.toml", training={}, model={})


@pytest.mark.parametrize("name", architecture_names())
def test_toml_round_trip(tmp_path, name):
    config = Config(
        model={"name": name},
        classes=['say "hi"', "åska"],
        split={"validation": {"rooms": [4]}, "test": "none"},
        search={"space": {"model": {"dropout": {"min": 0.0, "max": 0.2}, "tracks": [1, 3]}}},
    )
    (tmp_path / "run.toml").write_text(config.to_toml(), "utf-8-sig")
    assert Config.load(tmp_path / "run.toml").differences(config) == {}


def test_another_model_brings_its_own_defaults_but_keeps_what_was_chosen():
    config = Config(training={"weight_decay": 0.2}).updated(model={"name": "equivariant"})
    assert config.differences(Config.for_model("equivariant")).keys() == {"training.weight_decay"}


def test_a_new_limit_replaces_the_old_one():
    training = Config(training={"epochs": 5}).updated(training={"minutes": 2}).training
    assert (training.epoch_limit, training.minutes) == (None, 2)


def test_a_stored_config_of_format_1_keeps_its_meaning():
    config = Config.load(ROOT / "tests/training/stored/run_0.2.0/config.toml")
    assert (config.model.spatial_gain, config.model.conformer_dropout) == (1, None)
    assert config.differences(tiny_config("conv_conformer", format_version=1)).keys() == {
        "data.datasets",
        "training.tensorboard",
    }


def test_settings_import_no_framework_and_an_import_changes_nothing():
    script = """
import logging, os, sys
before = dict(os.environ)
import keras_seld, keras_seld.architectures as table
for name in table.architecture_names():
    keras_seld.Config.for_model(name)
keras_seld.check_dataset, keras_seld.synthesize, keras_seld.evaluate, keras_seld.predict
assert not {"keras", "tensorflow"} & sys.modules.keys()
assert not logging.getLogger("keras_seld").handlers and os.environ == before
"""
    result = python("-c", script)
    assert result.returncode == 0, result.stderr
