"""The fourth output of a track: how far away its source is."""

from typing import Any

import keras
from keras import ops

from keras_seld.layers.dense import FrameDense
from keras_seld.layers.features import Float32Layer
from keras_seld.utils.tensors import Shape, Tensor

_TYPICAL_METRES = 1.5
_LARGEST_LOG_RATIO = 6.0


def to_metres(logits: Tensor) -> Tensor:
    """On a logarithmic scale, since errors count relative to the distance."""
    return _TYPICAL_METRES * ops.exp(ops.clip(logits, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO))


@keras.saving.register_keras_serializable("keras_seld")
class DistanceHead(Float32Layer):
    """Adds a distance in metres to each track of multi-ACCDOA.

    Args:
        tracks: The number of tracks. Defaults to 3.

    Call arguments:
        accdoa: Multi-ACCDOA (batch, label frames, tracks * 3 * classes).
        hidden: A hidden layer (batch, label frames, width), from which distances are judged.

    Returns:
        (batch, label frames, tracks * 4 * classes). The fourth value of a track is its distance.

    Example:
        >>> keras_seld.layers.DistanceHead()(keras.Input((10, 18)), keras.Input((10, 32))).shape
        (None, 10, 24)
    """

    def __init__(self, *, tracks: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tracks = tracks

    def build(self, accdoa_shape: Shape, hidden_shape: Shape) -> None:
        self.classes = accdoa_shape[-1] // (3 * self.tracks)
        self.dense = FrameDense(
            self.tracks * self.classes, kernel_initializer="zeros", dtype="float32", name="dense"
        )
        self.dense.build(hidden_shape)

    def call(self, accdoa: Tensor, hidden: Tensor) -> Tensor:
        parts = (
            ops.reshape(accdoa, (-1, self.tracks, 3 * self.classes)),
            ops.reshape(to_metres(self.dense(hidden)), (-1, self.tracks, self.classes)),
        )
        shape = (-1, ops.shape(accdoa)[1], self.tracks * 4 * self.classes)
        return ops.reshape(ops.concatenate(parts, axis=-1), shape)

    def compute_output_shape(self, accdoa_shape: Shape, hidden_shape: Shape) -> Shape:
        return (*accdoa_shape[:2], accdoa_shape[-1] // 3 * 4)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"tracks": self.tracks}
