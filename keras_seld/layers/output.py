"""The last layer of every model, which makes a model file complete."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_seld.audio.microphones import ArrayLike
from keras_seld.features import FEATURE_SETTINGS
from keras_seld.labels.classes import class_names
from keras_seld.layers.features import ArrayLayer
from keras_seld.model_spec import (
    DEFAULT_THRESHOLD,
    DEFAULT_WINDOW_LABEL_FRAMES,
    MODEL_FORMAT_VERSION,
    check_model_format,
)
from keras_seld.utils.errors import SELDError
from keras_seld.utils.tensors import Shape, Tensor


@keras.saving.register_keras_serializable("keras_seld")
class AccdoaOutput(ArrayLayer):
    """Ends a network that gives multi-ACCDOA, and holds what is needed to decode that.

    Its input is (batch, label frames, tracks * axes * classes), ordered track, axis, class. Its
    weights are `thresholds` (classes,) and `smoothing_frames`, which `train` fits.

    Args:
        classes: The class names, or their count.
        tracks: How many sources of one class the output can hold.
        distance: Whether a fourth axis, after x, y and z, holds metres.
        array: The microphone that the features come from. For a flat one, z is set to 0.
        window_label_frames: How much audio prediction gives the network at once.
        features: The feature settings that the model was trained on.
        format_version: Of the stored model.
    """

    def __init__(
        self,
        classes: int | Sequence[str],
        *,
        tracks: int = 3,
        distance: bool = False,
        array: ArrayLike = "foa",
        window_label_frames: int = DEFAULT_WINDOW_LABEL_FRAMES,
        features: dict[str, int] | None = None,
        format_version: int = MODEL_FORMAT_VERSION,
        **kwargs: Any,
    ) -> None:
        super().__init__(array, **kwargs)
        check_model_format(format_version, features)
        self.classes = class_names(classes)
        self.tracks = tracks
        self.distance = distance
        self.window_label_frames = window_label_frames

    def build(self, input_shape: Shape) -> None:
        width = self.tracks * (3 + self.distance) * len(self.classes)
        if len(input_shape) != 3 or input_shape[-1] != width:
            raise SELDError(
                f"{len(self.classes)} classes and {self.tracks} tracks need an output of "
                f"(batch, label frames, {width}), not {tuple(input_shape)}"
            )
        self.thresholds = self.add_weight(
            name="thresholds",
            shape=(len(self.classes),),
            initializer=keras.initializers.Constant(DEFAULT_THRESHOLD),
            trainable=False,
        )
        self.smoothing_frames = self.add_weight(
            name="smoothing_frames", shape=(), initializer="zeros", trainable=False
        )

    def call(self, accdoa: Tensor) -> Tensor:
        if not (self.array and self.array.flat):
            return accdoa
        kept = np.ones((self.tracks, 3 + self.distance, len(self.classes)), np.float32)
        kept[:, 2] = 0
        return ops.multiply(accdoa, kept.ravel())

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "classes": list(self.classes),
            "tracks": self.tracks,
            "distance": self.distance,
            "window_label_frames": self.window_label_frames,
            "features": FEATURE_SETTINGS,
            "format_version": MODEL_FORMAT_VERSION,
        }
