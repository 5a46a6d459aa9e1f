"""Putting an architecture, or a user's own network, between the package's first and last layer."""

from collections.abc import Callable
from typing import Any

import keras

from keras_seld.audio.microphones import ArrayLike, MicArray
from keras_seld.config import Config, ModelSettings
from keras_seld.features import feature_set
from keras_seld.labels.classes import STARSS_CLASSES, Classes, class_names
from keras_seld.layers import AccdoaOutput, FeatureScaling
from keras_seld.model_spec import DEFAULT_WINDOW_LABEL_FRAMES
from keras_seld.models.conv_conformer import conv_conformer
from keras_seld.models.crnn import crnn
from keras_seld.models.equivariant import equivariant
from keras_seld.utils.constants import FRAMES_PER_LABEL
from keras_seld.utils.errors import SELDError
from keras_seld.utils.tensors import Tensor

_ARCHITECTURES: dict[str, Callable[[Tensor, Any, int], Tensor]] = {
    "conv_conformer": conv_conformer,
    "crnn": crnn,
    "equivariant": equivariant,
}


def build_model(
    name: str = "conv_conformer",
    *,
    classes: Classes = STARSS_CLASSES,
    array: ArrayLike = "foa",
    **options: Any,
) -> keras.Model:
    """A functional model from features (batch, 5n, 64, 7) to (batch, n, tracks * 3 * classes).

    Args:
        name: "conv_conformer" (the paper's), "crnn" (the DCASE 2022 baseline) or "equivariant".
        classes: The class names or their count; by default the 13 of STARSS.
        array: "foa"; "mic" for DCASE's tetrahedron; or a `MicArray`. The features of an array
            are (batch, 5n, 64, 10) with GCC-PHAT, and (batch, 5n, 382, 7) with SALSA-Lite.
        **options: Any key of the `[model]` table in docs/config.md, such as `tracks`,
            `hidden_dim`, or `distance` for a fourth axis.
    """
    config = Config.parse(
        {"array": array, "model": {"name": name, **options}}, origin="build_model"
    )
    return build_from_settings(config.model, classes, config.array)


def build_from_settings(
    settings: ModelSettings,
    classes: Classes,
    array: MicArray | None = None,
    *,
    window_label_frames: int = DEFAULT_WINDOW_LABEL_FRAMES,
) -> keras.Model:
    names, kind = class_names(classes), feature_set(array)
    features = keras.Input((None, kind.bands, kind.planes), dtype="float32", name="features")
    scaled = FeatureScaling(array, name="scaling")(features)
    accdoa = _ARCHITECTURES[settings.name](scaled, settings, len(names))
    output = AccdoaOutput(
        names,
        tracks=settings.tracks,
        distance=settings.distance,
        array=array,
        window_label_frames=window_label_frames,
        name="output",
    )
    return keras.Model(features, output(accdoa), name=settings.name)


def output_layer(model: keras.Model) -> AccdoaOutput | None:
    return next((layer for layer in model.layers[::-1] if isinstance(layer, AccdoaOutput)), None)


def with_output(
    model: keras.Model,
    classes: Classes | None = None,
    *,
    array: MicArray | None = None,
    distance: bool = False,
) -> keras.Model:
    """The model if it ends in `AccdoaOutput`, else one that adds it and shares the weights.

    The tracks follow from the classes. Without classes, the output is taken to have three tracks.
    """
    if output_layer(model) is not None:
        return model
    kind = feature_set(array)
    shape = getattr(model, "input_shape", (None, None, kind.bands, kind.planes))
    if tuple(shape[2:]) != (kind.bands, kind.planes):
        raise SELDError(
            f"the model takes {shape}, not features (batch, frames, {kind.bands}, {kind.planes})"
        )
    features = keras.Input(shape[1:], dtype="float32", name="features")
    accdoa = model(features)
    vectors = accdoa.shape[-1] // (3 + distance)
    names = class_names(max(vectors // 3, 1) if classes is None else classes)
    output = AccdoaOutput(
        names,
        tracks=3 if classes is None else max(vectors // len(names), 1),
        distance=distance,
        array=array,
        window_label_frames=shape[1] // FRAMES_PER_LABEL
        if shape[1]
        else DEFAULT_WINDOW_LABEL_FRAMES,
    )
    return keras.Model(features, output(accdoa), name=f"{model.name}_seld")
