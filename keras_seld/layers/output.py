"""The last layer of every model, which makes a model file complete."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_seld.audio.channels import ArrayLike, Channels, as_microphone, from_format_1
from keras_seld.audio.microphones import AMBIX
from keras_seld.features.settings import FeaturesLike
from keras_seld.labels.accdoa import DEFAULT_THRESHOLD, DEFAULT_TRACKS, AccdoaLayout
from keras_seld.labels.classes import Classes
from keras_seld.labels.tracker import TrackerSettings
from keras_seld.layers.features import MicrophoneLayer
from keras_seld.model_spec import (
    DEFAULT_WINDOW_LABEL_FRAMES,
    MODEL_FORMAT_VERSION,
    WINDOW_OVERLAPS,
    check_model_format,
)
from keras_seld.utils.errors import SELDError
from keras_seld.utils.tensors import Shape, Tensor


@keras.saving.register_keras_serializable("keras_seld")
class AccdoaOutput(MicrophoneLayer):
    """Ends a network that gives multi-ACCDOA, and holds what is needed to feed and decode it.

    Its weights are `thresholds` (classes,) and `smoothing_frames`, which `train` fits.

    Args:
        classes: The class names, or their count.
        tracks: How many sources of one class the output can hold. Defaults to 3.
        distance: Whether each track has a fourth value, the distance in metres. Defaults to
            `False`.
        array: `"foa"`, which is the default; `"mic"`; or a `MicArray`. For a flat array, the
            layer sets z to 0.
        channels: For an ambisonic network, the microphone of the training audio, as
            `keras_seld.microphone` takes it. Prediction then expects it. Defaults to `"ambix"`.
        features: The `FeatureSettings` that the network is for, or a dict of them. Defaults to 64
            mel bands at 24 kHz.
        window_label_frames: How many label frames prediction gives the network at once. Defaults
            to 50.
        window_overlap: The fraction of a window that prediction shares with the next. Defaults to
            0.2.
        tracker: The `TrackerSettings`, or a dict of them. `train` fits these too.
        format_version: The format of a stored model. Leave it out.

    Input shape:
        (batch, label frames, width), as `AccdoaLayout` orders it. The output has the same shape.

    Raises:
        SELDError: If the input's width does not fit the classes and tracks.

    Example:
        >>> layer = keras_seld.layers.AccdoaOutput(["dog", "door"], tracks=2)
        >>> layer(keras.Input((None, layer.layout.width))).shape
        (None, None, 12)
    """

    def __init__(
        self,
        classes: Classes,
        *,
        tracks: int = DEFAULT_TRACKS,
        distance: bool = False,
        array: ArrayLike = "foa",
        channels: Channels = "ambix",
        features: FeaturesLike = None,
        window_label_frames: int = DEFAULT_WINDOW_LABEL_FRAMES,
        window_overlap: float | None = None,
        tracker: TrackerSettings | Mapping[str, Any] | None = None,
        format_version: int = MODEL_FORMAT_VERSION,
        **kwargs: Any,
    ) -> None:
        check_model_format(format_version)
        super().__init__(array, features=features, **kwargs)
        self.layout = AccdoaLayout(classes, tracks, distance)
        channels = from_format_1(channels) if format_version == 1 else channels
        self.microphone = self.array or AMBIX.adapt(as_microphone(channels))
        self.window_label_frames = window_label_frames
        self.window_overlap = (
            WINDOW_OVERLAPS[format_version] if window_overlap is None else window_overlap
        )
        self.tracker = TrackerSettings.parse(dict(tracker or {}), origin="tracker")

    def build(self, input_shape: Shape) -> None:
        layout = self.layout
        if len(input_shape) != 3 or input_shape[-1] != layout.width:
            raise SELDError(
                f"{len(layout.classes)} classes and {layout.tracks} tracks need an output of "
                f"(batch, label frames, {layout.width}), not {tuple(input_shape)}"
            )
        self.thresholds = self.add_weight(
            name="thresholds",
            shape=(len(layout.classes),),
            initializer=keras.initializers.Constant(DEFAULT_THRESHOLD),
            trainable=False,
        )
        self.smoothing_frames = self.add_weight(
            name="smoothing_frames", shape=(), initializer="zeros", trainable=False
        )

    def call(self, accdoa: Tensor) -> Tensor:
        if self.array is None or not self.array.flat:
            return accdoa
        kept = np.ones(self.layout.target_shape(1), np.float32)
        kept[..., :3] = self.microphone.told_axes
        return ops.multiply(accdoa, self.layout.to_output(kept))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        channels = self.microphone.setting
        return super().get_config() | {
            "classes": list(self.layout.classes),
            "tracks": self.layout.tracks,
            "distance": self.layout.distance,
            "channels": channels if isinstance(channels, str) else channels.to_dict(),
            "window_label_frames": self.window_label_frames,
            "window_overlap": self.window_overlap,
            "tracker": self.tracker.to_dict(),
            "format_version": MODEL_FORMAT_VERSION,
        }
