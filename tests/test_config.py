import pytest

from keras_seld import Config, SELDError
from keras_seld.config import MODEL_DEFAULTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[training]\nepoch = 3", r"run.toml: training.epoch: unknown key"),
        ("[model]\nname = 'crnn'\nnum_heads = 2", r"model.num_heads: unknown key"),
        ("[model]\nname = 'resnet'", r"model: .*conv_conformer"),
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


@pytest.mark.parametrize("name", MODEL_DEFAULTS)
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
