"""Putting an architecture, or a user's own network, between the package's first and last layer."""

from collections.abc import Iterator
from typing import Any

import keras

from keras_seld.architectures import DEFAULT_ARCHITECTURE
from keras_seld.audio.channels import ArrayLike
from keras_seld.config import Config
from keras_seld.features import FeatureExtractor, feature_extractor, spectral_extractor
from keras_seld.features.settings import FeaturesLike, Inputs, as_feature_settings
from keras_seld.labels.accdoa import DEFAULT_TRACKS, AccdoaLayout
from keras_seld.labels.classes import STARSS_CLASSES, Classes, class_names
from keras_seld.layers import AccdoaOutput, FeatureScaling
from keras_seld.layers.features import MicrophoneLayer
from keras_seld.utils.errors import SELDError


def build_model(
    name: str = DEFAULT_ARCHITECTURE,
    *,
    classes: Classes = STARSS_CLASSES,
    array: ArrayLike = "foa",
    features: FeaturesLike = None,
    **options: Any,
) -> keras.Model:
    """Build a network with fresh weights, on the active Keras backend.

    Args:
        name: `"conv_conformer"`, which is the paper's model and the default; `"crnn"`, which is
            the DCASE 2022 baseline; `"equivariant"`; or a name from `register_architecture`.
        classes: The class names, or their count. Defaults to the 13 classes of STARSS.
        array: `"foa"` for ambisonics, which is the default; `"mic"` for DCASE's tetrahedron; or a
            `MicArray`.
        features: `FeatureSettings` or a dict of them. Defaults to 64 mel bands at 24 kHz.
        **options: Any key of the `[model]` table in docs/config.md, such as `tracks` or
            `hidden_dim`. With `distance=True`, each track has a fourth value, the distance in
            metres.

    Returns:
        An uncompiled functional `keras.Model`. It takes features (batch, 5n, bands, planes) and
        gives multi-ACCDOA (batch, n, tracks * 3 * classes) for n label frames. By default, the
        bands and planes are (64, 7) for ambisonics, (64, 10) for GCC-PHAT, and (382, 7) for
        SALSA-Lite.

    Raises:
        SELDError: If the name or an option is unknown, or a value is out of its range.

    Example:
        >>> model = keras_seld.build_model("crnn", classes=["dog", "door"], hidden_dim=32)
        >>> model.input_shape, model.output_shape
        ((None, None, 64, 7), (None, None, 18))
    """
    values = {"array": array, "features": as_feature_settings(features)}
    config = Config.parse(values | {"model": {"name": name, **options}}, origin="build_model")
    return build_from_config(config, classes)


def build_from_config(config: Config, classes: Classes) -> keras.Model:
    """The network that a config describes."""
    settings = config.model
    layout = AccdoaLayout(classes, settings.tracks, settings.distance)
    shape = spectral_extractor(config.microphone, config.features).feature_shape(None)
    features = keras.Input(shape, dtype="float32", name="features")
    scaling = FeatureScaling(
        config.array, features=config.features, spatial_gain=settings.spatial_gain, name="scaling"
    )
    accdoa = config.architecture.build(scaling(features), settings, layout)
    output = _output_for(config, layout, config.data.clip_label_frames, name="output")
    return keras.Model(features, output(accdoa), name=settings.name)


def output_layer(model: keras.Model) -> AccdoaOutput | None:
    """The layer that describes the model, if it has one."""
    return next((layer for layer in model.layers[::-1] if isinstance(layer, AccdoaOutput)), None)


def model_inputs(model: keras.Model) -> Inputs:
    """What a model takes: a waveform has the axes batch, samples and channels."""
    return "waveform" if len(getattr(model, "input_shape", ())) == 3 else "features"


def with_model_features(config: Config, model: keras.Model) -> Config:
    """The config with the feature settings of the model's own layers, if it has any such."""
    layer = next((part for part in nested_layers(model) if isinstance(part, MicrophoneLayer)), None)
    if layer is None:
        return config
    needed = layer.features.to_dict()
    for key, value in config.features.given().items():
        if value != needed[key]:
            raise SELDError(
                f"the layer {layer.name} needs features.{key} = {needed[key]}, not {value}"
            )
    return config.updated(features=needed)


def nested_layers(model: keras.Model) -> Iterator[keras.Layer]:
    """The model's layers in order, with those of each inner model in its place."""
    for layer in model.layers:
        yield from nested_layers(layer) if isinstance(layer, keras.Model) else [layer]


def require_label_frames(model: keras.Model, extractor: FeatureExtractor, window: int) -> None:
    """Check that a model gives one frame for each label frame of a window."""
    shape = extractor.feature_shape(window)
    if model.input_shape[1] not in (None, shape[0]):
        raise SELDError(
            f"the model takes {model.input_shape[1]} steps, but clips of data.clip_seconds have "
            f"{shape[0]}"
        )
    frames = model.compute_output_spec(keras.KerasTensor((1, *shape))).shape[1]
    if frames not in (None, window):
        raise SELDError(
            f"the model gives {frames} frames for {extractor.inputs} {shape}, but must give one "
            f"for each 100 ms, which makes {window}"
        )


def with_output(
    model: keras.Model, classes: Classes | None = None, config: Config | None = None
) -> keras.Model:
    """The model if it ends in `AccdoaOutput`, else one that adds it and shares the weights.

    The tracks follow from the classes. Without classes, the output is taken to have three tracks.
    The config says which microphone, features and distances the network is for.
    """
    _require_one(getattr(model, "inputs", None), "input", model)
    _require_one(getattr(model, "outputs", None), "output", model)
    if output_layer(model) is not None:
        return model
    config = with_model_features(config or Config(), model)
    extractor = feature_extractor(config.microphone, config.features, model_inputs(model))
    features = keras.Input(_input_shape(model, extractor), dtype="float32", name=extractor.inputs)
    accdoa = model(features)
    _require_one(keras.tree.flatten(accdoa), "output", model)
    accdoa = keras.tree.flatten(accdoa)[0]
    vectors = accdoa.shape[-1] // AccdoaLayout(1, 1, config.model.distance).width
    names = class_names(max(vectors // DEFAULT_TRACKS, 1) if classes is None else classes)
    tracks = DEFAULT_TRACKS if classes is None else max(vectors // len(names), 1)
    window = (features.shape[1] or 0) // extractor.steps_per_label or config.data.clip_label_frames
    output = _output_for(config, AccdoaLayout(names, tracks, config.model.distance), window)
    return keras.Model(features, output(accdoa), name=f"{model.name}_seld")


def _input_shape(model: keras.Model, extractor: FeatureExtractor) -> tuple[int | None, ...]:
    """The shape of one of the model's inputs, once it is clear that the extractor gives it."""
    expected = extractor.feature_shape(None)
    shape = tuple(getattr(model, "input_shape", (None, *expected))[1:])
    if shape[1:] != expected[1:] or (shape[0] or 0) % extractor.steps_per_label:
        raise SELDError(
            f"the model takes {(None, *shape)}, but the settings give {extractor.inputs} "
            f"{(None, *expected)}, with {extractor.steps_per_label} steps for each label frame; "
            "set features and array to what the model was made for"
        )
    return shape


def _require_one(tensors: list[Any] | None, role: str, model: keras.Model) -> None:
    if tensors and len(tensors) > 1:
        raise SELDError(
            f"{model.name} has {len(tensors)} {role}s, but needs exactly one: features or a "
            "waveform go in, and multi-ACCDOA comes out"
        )


def _output_for(config: Config, layout: AccdoaLayout, window: int, **options: Any) -> AccdoaOutput:
    return AccdoaOutput(
        layout.classes,
        tracks=layout.tracks,
        distance=layout.distance,
        array=config.array and config.microphone.array,
        channels=config.microphone.setting,
        features=config.features,
        window_label_frames=window,
        **options,
    )
