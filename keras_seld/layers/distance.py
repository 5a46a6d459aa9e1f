"""The fourth output of a track: how far away its source is."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_seld.layers.dense import built_dense
from keras_seld.layers.features import Float32Layer
from keras_seld.layers.sources import Source, banded, nearby
from keras_seld.tensors import Shape, Tensor

_TYPICAL_METRES = 1.5
_LARGEST_LOG_RATIO = 6.0
_TRAITS, _HIDDEN = 16, 48
_REACH = 12


def to_metres(logits: Tensor) -> Tensor:
    """On a logarithmic scale, since errors count relative to the distance."""
    return _TYPICAL_METRES * ops.exp(ops.clip(logits, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO))


@keras.saving.register_keras_serializable("keras_seld")
class DistanceHead(Float32Layer):
    """Adds a distance in metres to each track of multi-ACCDOA.

    Call it on the multi-ACCDOA (batch, label frames, tracks * 3 * classes) and on a hidden layer
    (batch, label frames, width). It gives (batch, label frames, tracks * 4 * classes).
    """

    def __init__(self, *, tracks: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tracks = tracks

    def build(self, accdoa_shape: Shape, hidden_shape: Shape) -> None:
        self.classes = accdoa_shape[-1] // (3 * self.tracks)
        units = self.tracks * self.classes
        self.dense = built_dense("dense", hidden_shape[-1], units, kernel_initializer="zeros")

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


class SourceDistance(Float32Layer):
    """Each track's distance, from those cells of the nearby frames that belong to its source.

    It is a part of `DirectionAttention`. The first axis of its tensors runs over the label frames
    of the whole batch. Nothing that it sees changes when the audio is turned about the vertical.
    """

    def build(self, cell_width: int, context_width: int) -> None:
        self.from_cells = built_dense("from_cells", cell_width, _TRAITS)
        self.from_context = built_dense("from_context", context_width, _TRAITS + _HIDDEN)
        self.from_source = built_dense("from_source", 2 * _TRAITS + 4, _HIDDEN)
        self.hidden = built_dense("hidden", _HIDDEN, _HIDDEN, activation="relu")
        self.decide = built_dense("decide", _HIDDEN, 1, kernel_initializer="zeros")

    def estimate(
        self, sources: Sequence[Source], vectors: Tensor, cells: Tensor, context: Tensor
    ) -> list[Tensor]:
        """Metres (frames, classes, 1) for each source.

        Args:
            sources: With the length of their tracks.
            vectors: (frames, 3, bands): the plain mean of each cell's intensity vectors.
            cells: (batch, label frames, bands, channels).
            context: (batch, label frames, width).
        """
        over_time = banded(np.bartlett(2 * _REACH + 3)[1:-1].astype("f"), ops.shape(context)[1])
        gate, room = ops.split(
            ops.reshape(self.from_context(context), (-1, 1, _TRAITS + _HIDDEN)), [_TRAITS], axis=-1
        )
        traits = ops.relu(ops.reshape(self.from_cells(cells), (-1, cells.shape[2], _TRAITS)) + gate)
        summands = ops.concatenate([traits, ops.swapaxes(vectors, 1, 2)], axis=-1)
        metres = []
        for source in sources:
            presence = ops.stop_gradient(source.presence) + 1e-3
            clues = [4 * ops.abs(source.direction[..., 2:]) - 1, 4 * source.coherence - 2]
            for weights in (source.broad, source.focused):
                shares = weights * (presence / (ops.sum(weights, axis=-1, keepdims=True) + 1e-12))
                means = nearby(ops.matmul(shares, summands), over_time) / nearby(
                    presence, over_time
                )
                directness = ops.sum(means[..., _TRAITS:] * source.direction, -1, keepdims=True)
                clues += [means[..., :_TRAITS], 6 * directness - 2]
            hidden = ops.relu(room + self.from_source(ops.concatenate(clues, axis=-1)))
            metres.append(to_metres(self.decide(self.hidden(hidden))))
        return metres
