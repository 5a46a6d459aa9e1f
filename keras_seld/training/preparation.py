"""The data and the model with which a run or a trial starts."""

from pathlib import Path

import keras

from keras_seld.bundled.lookup import model_path
from keras_seld.config import MODEL_DEFAULTS, Config
from keras_seld.datasets.checks import NO_DISTANCES, load_checked
from keras_seld.datasets.loading import Corpus
from keras_seld.model_spec import ModelInfo
from keras_seld.models import (
    build_from_settings,
    describe,
    load_model,
    output_layer,
    with_classes,
    with_distance,
    with_output,
    with_precision,
)
from keras_seld.training.fitting import compile_model, dtype_policy
from keras_seld.training.logs import log_split
from keras_seld.utils.errors import SELDError


def starting_point(
    config: Config, model: keras.Model | None = None
) -> tuple[Config, keras.Model | None, list[Path]]:
    """The model to start from, if any, with the config that suits it and the file it came from."""
    inputs = []
    if config.training.start_from:
        if model is not None:
            raise SELDError("give a model or training.start_from, not both")
        inputs.append(model_path(config.training.start_from, ".keras"))
        model = load_model(inputs[0])
    if model is not None and output_layer(model) is not None:
        config = _for_trained(config, describe(model))
    if model is not None and model.name in MODEL_DEFAULTS and model.name != config.model.name:
        config = config.with_architecture(model.name)
    return config, model, inputs


def _for_trained(config: Config, info: ModelInfo) -> Config:
    """A model keeps its kind of features and its distances, and may move to another array."""
    if config.array and not info.array:
        raise SELDError(
            "the model to start from takes ambisonics, not an array's signals; a tetrahedral "
            "array's can be converted with --channels tetrahedral"
        )
    if info.array:
        if config.data.channels or ("array" in config.model_fields_set and not config.array):
            raise SELDError("the model to start from takes an array's signals, not ambisonics")
        array = config.array or info.array
        if "features" in array.model_fields_set and array.features != info.array.features:
            raise SELDError(f"the model to start from takes {info.array.features} features")
        config = config.updated(array=array.model_dump() | {"features": info.array.features})
    return config.updated(model={"distance": True}) if info.distance else config


def load_training_corpus(config: Config, start: keras.Model | None) -> Corpus:
    corpus = load_checked(config.data.datasets, config)
    if not corpus.split("train") and corpus.unread:
        raise SELDError(
            'all recordings are test recordings; to train on them, set split.test = "none"'
        )
    if not any(len(example.events) for example in corpus.split("train")):
        raise SELDError("there is nothing to train on: no training recording has any events")
    knows_distance = start is not None and getattr(output_layer(start), "distance", False)
    if config.model.distance and not (corpus.teaches_distance or knows_distance):
        raise SELDError(NO_DISTANCES)
    log_split(corpus)
    return corpus


def initial_model(
    config: Config, classes: tuple[str, ...], start: keras.Model | None
) -> keras.Model:
    """A seeded model for these classes, compiled, and in the precision that it will train in."""
    keras.utils.set_random_seed(config.seed)
    frames = config.data.clip_label_frames
    if start is None:
        model = build_from_settings(config.model, classes, config.array, window_label_frames=frames)
    else:
        model = with_output(start, classes, array=config.array, distance=config.model.distance)
        model = with_classes(model, classes, frames, config.array)
        model = with_distance(model) if config.model.distance else model
    policy = dtype_policy(config.training)
    if start is not None or policy != "float32":
        model = with_precision(model, policy)
    compile_model(model, config.training)
    return model
