"""The data and the model with which a run or a trial starts."""

from pathlib import Path

import keras

from keras_seld.architectures import CUSTOM_ARCHITECTURE, DEFAULT_ARCHITECTURE, architecture_names
from keras_seld.audio.microphones import AMBIX, Microphone
from keras_seld.bundled.lookup import start_path
from keras_seld.config import Config
from keras_seld.datasets.checks import NO_DISTANCES, load_checked
from keras_seld.datasets.loading import Corpus
from keras_seld.model_spec import ModelInfo
from keras_seld.models.building import (
    build_from_config,
    model_inputs,
    output_layer,
    require_label_frames,
    with_model_features,
    with_output,
)
from keras_seld.models.copies import with_classes, with_distance, with_precision
from keras_seld.models.storage import describe, load_model
from keras_seld.training.compiling import UserParts, compile_model, dtype_policy
from keras_seld.training.logs import log_split
from keras_seld.training.pipeline.batches import ONLY_FOR_FEATURES
from keras_seld.utils.errors import SELDError
from keras_seld.utils.settings import merged


def starting_point(
    config: Config, model: keras.Model | None = None
) -> tuple[Config, keras.Model | None, list[Path]]:
    """The model to start from, if any, with the config that suits it and the file it came from."""
    inputs = []
    if config.training.start_from:
        if model is not None:
            raise SELDError("give a model or training.start_from, not both")
        inputs.append(start_path(config.training.start_from, config.format_version))
        model = load_model(inputs[0])
    if model is None:
        return config, None, inputs
    config = with_model_features(config, model)
    if output_layer(model) is not None:
        config = config_for_model(config, describe(model))
    if model.name in architecture_names() and model.name != config.model.name:
        config = config.with_architecture(model.name)
    # Runs of format 1 are recorded under an architecture's name, whatever their network.
    if not inputs and config.format_version > 1:
        config = _as_custom(config, model)
    return config, model, inputs


def config_for_model(config: Config, info: ModelInfo) -> Config:
    """A model keeps its type of features and its distances, and may move to another array."""
    if config.array and not info.array:
        board, values = config.microphone, config.given()
        del values["array"]
        config = Config.parse(values).with_channels(AMBIX.adapt(board))
    if info.array:
        declined = "array" in config.model_fields_set and not config.array
        if declined or (config.data.channels != "mic" and isinstance(config.setup, Microphone)):
            raise SELDError("the model takes an array's own signals, not ambisonics")
        array = config.array or info.array
        if "features" in array.model_fields_set and array.features != info.array.features:
            raise SELDError(f"the model takes {info.array.features} features")
        config = config.updated(array=array.model_dump() | {"features": info.array.features})
    return config.updated(model={"distance": True}) if info.distance else config


def _as_custom(config: Config, model: keras.Model) -> Config:
    """Settings that describe no network. Those for training stay, if an architecture was chosen."""
    custom = config.with_architecture(CUSTOM_ARCHITECTURE)
    if config.model.name == DEFAULT_ARCHITECTURE != model.name:
        return custom
    defaults = {key: table for key, table in config.architecture.defaults.items() if key != "model"}
    if model_inputs(model) == "waveform":
        defaults = merged(defaults, {"augment": ONLY_FOR_FEATURES})
    return Config.parse(merged(defaults, custom.given()))


def load_training_corpus(config: Config, start: keras.Model | None) -> Corpus:
    """The training and validation recordings, once it is clear that they can teach the model."""
    inputs = "features" if start is None else model_inputs(start)
    corpus = load_checked(config.data.datasets, config, inputs=inputs)
    if not corpus.split("train") and corpus.unread:
        raise SELDError(
            'all recordings are test recordings; to train on them, set split.test = "none"'
        )
    if not any(len(example.events) for example in corpus.split("train")):
        raise SELDError("there is nothing to train on: no training recording has any events")
    output = start and output_layer(start)
    knows_distance = output is not None and output.layout.distance
    if config.model.distance and not (corpus.teaches_distance or knows_distance):
        raise SELDError(NO_DISTANCES)
    log_split(corpus)
    return corpus


def initial_model(
    config: Config, classes: tuple[str, ...], start: keras.Model | None, parts: UserParts
) -> keras.Model:
    """A seeded model for these classes, compiled, and in the precision that it will train in."""
    keras.utils.set_random_seed(config.seed)
    if start is None:
        model = build_from_config(config, classes)
    else:
        model = with_output(start, classes, config)
        model = with_classes(model, classes, config.data.clip_label_frames, config.microphone)
        model = with_distance(model) if config.model.distance else model
        require_label_frames(model, describe(model).extractor, config.data.clip_label_frames)
    policy = dtype_policy(config.training)
    if start is not None or policy != "float32":
        model = with_precision(model, policy)
    compile_model(model, config.training, parts)
    return model
