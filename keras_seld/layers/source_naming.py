"""Naming the sources that `SourceFinder` has found. Each slot of each label frame is a token."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_seld.labels.accdoa import AccdoaLayout
from keras_seld.layers.dense import built_dense
from keras_seld.layers.distance import to_metres
from keras_seld.layers.features import Float32Layer
from keras_seld.layers.source_finding import learned_scale, to_unit
from keras_seld.utils.tensors import Shape, Tensor

_VALUES_OF_A_MAP = (512, 192)  # of the finest map of cells, and of each other one
_KEY_DIM = 8
_SILENT_LOGIT = -3.5


def _layer_norm(name: str, width: int) -> keras.layers.LayerNormalization:
    layer = keras.layers.LayerNormalization(epsilon=1e-5, dtype="float32", name=name)
    layer.build((None, None, width))
    return layer


def _attention(query: Tensor, key: Tensor, directions: Tensor, scales: Tensor) -> Tensor:
    """Attention weights (batch, heads, tokens, tokens) that favour a token's own source.

    Args:
        query, key: (batch, heads, tokens, width).
        directions: (batch, n, slots, 3).
        scales: (2, heads): what a cosine of 1 adds to a logit, and what a frame's distance takes.
    """
    frames, slots, heads = ops.shape(directions)[1], directions.shape[2], query.shape[1]
    tokens = frames * slots
    by_direction, by_time = ops.split(ops.reshape(scales, (2 * heads, 1, 1)), 2)
    directions = ops.reshape(ops.stop_gradient(directions), (-1, 1, tokens, 3))
    query = ops.concatenate([query, directions * by_direction], axis=-1)
    key = ops.concatenate([key, ops.concatenate([directions] * heads, axis=1)], axis=-1)
    logits = ops.matmul(query, ops.swapaxes(key, 2, 3))
    times = ops.arange(frames, dtype="float32")
    apart = ops.abs(ops.expand_dims(times, 1) - ops.repeat(times, slots))
    penalty = ops.reshape(apart * by_time, (-1, 1, tokens))
    weights = ops.softmax(ops.reshape(logits, (-1, heads * frames, slots, tokens)) - penalty)
    return ops.reshape(weights, (-1, heads, tokens, tokens))


@keras.saving.register_keras_serializable("keras_seld")
class SourceTokens(Float32Layer):
    """A token for each slot, made of the cells that point its way, its statistics and the context.

    Args:
        width: The size of a token.

    Call arguments:
        maps: A list of cells (batch, n, bands, channels), with the finest first. The others may
            have fewer bands.
        masks: (batch, n, slots, bands), from `SourceFinder`.
        statistics: (batch, n, slots, any), from `SourceFinder`.
        context: (batch, n, any).

    Returns:
        Tokens (batch, n, slots, width).

    Example:
        >>> shapes = (10, 32, 8), (10, 4, 32), (10, 4, 8), (10, 16)
        >>> cells, masks, statistics, context = map(keras.Input, shapes)
        >>> keras_seld.layers.SourceTokens(24)([cells], masks, statistics, context).shape
        (None, 10, 4, 24)
    """

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width = width

    def build(
        self,
        maps_shape: Sequence[Shape],
        masks_shape: Shape,
        statistics_shape: Shape,
        context_shape: Shape,
    ) -> None:
        self.traits, inputs = [], masks_shape[-1] + statistics_shape[-1]
        for index, (*_, bands, channels) in enumerate(maps_shape):
            units = min(-(-_VALUES_OF_A_MAP[bool(index)] // bands), channels)
            self.traits.append(built_dense(f"traits_{index}", channels, units))
            inputs += bands * units
        self.from_source = built_dense("from_source", inputs, self.width)
        self.from_context = built_dense("from_context", context_shape[-1], self.width)

    def call(
        self, maps: Sequence[Tensor], masks: Tensor, statistics: Tensor, context: Tensor
    ) -> Tensor:
        frames, (slots, finest) = ops.shape(masks)[1], masks.shape[2:]
        parts = [2 * masks - 0.5, statistics]
        for cells, dense in zip(maps, self.traits, strict=True):
            bands = cells.shape[2]
            traits = ops.swapaxes(ops.reshape(dense(cells), (-1, 1, bands, dense.units)), 2, 3)
            mask = masks if bands == finest else ops.matmul(masks, _pooling(finest, bands))
            masked = ops.reshape(mask, (-1, slots, 1, bands)) * traits
            parts.append(ops.reshape(masked, (-1, frames, slots, bands * dense.units)))
        own = self.from_source(ops.concatenate(parts, axis=-1))
        return own + ops.expand_dims(self.from_context(context), 2)

    def compute_output_shape(
        self,
        maps_shape: Sequence[Shape],
        masks_shape: Shape,
        statistics_shape: Shape,
        context_shape: Shape,
    ) -> Shape:
        return (*masks_shape[:3], self.width)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"width": self.width}


def _pooling(bands: int, fewer: int) -> np.ndarray:
    """(bands, fewer): the means over neighbouring bands."""
    members = np.eye(fewer, dtype=np.float32)[np.arange(bands) * fewer // bands]
    return members / members.sum(axis=0)


@keras.saving.register_keras_serializable("keras_seld")
class SourceAttention(Float32Layer):
    """A Transformer block over all tokens, in which a token hears its source's past and future.

    Attention is biased towards tokens that are near in direction and in time, by amounts that each
    head learns. The last head starts out on the other slots of the same frame. A new block passes
    its input on unchanged.

    Args:
        num_heads: The number of heads, which must divide the width. Defaults to 4.
        feed_forward_factor: How many times as wide the feed-forward step is inside. Defaults to 2.
        dropout: The fraction of each step's output that is dropped in training. Defaults to 0.

    Call arguments:
        tokens: (batch, n, slots, width). The output has the same shape.
        directions: (batch, n, slots, 3).
        training: Whether to apply dropout.

    Raises:
        ValueError: If `num_heads` does not divide the width.

    Example:
        >>> inputs = keras.Input((10, 4, 24)), keras.Input((10, 4, 3))
        >>> keras_seld.layers.SourceAttention(num_heads=2)(*inputs).shape
        (None, 10, 4, 24)
    """

    def __init__(
        self,
        *,
        num_heads: int = 4,
        feed_forward_factor: int = 2,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_heads = num_heads
        self.feed_forward_factor = feed_forward_factor
        self.dropout = dropout

    def build(self, tokens_shape: Shape, directions_shape: Shape) -> None:
        width, inner = tokens_shape[-1], self.feed_forward_factor * tokens_shape[-1]
        if width % self.num_heads:
            raise ValueError(f"num_heads {self.num_heads} must divide the width {width}")
        self.attention_norm = _layer_norm("attention_norm", width)
        self.to_heads = built_dense("to_heads", width, 3 * width)
        self.from_heads = built_dense("from_heads", width, width, kernel_initializer="zeros")
        self.feed_forward_norm = _layer_norm("feed_forward_norm", width)
        self.expand = built_dense("expand", width, inner, activation="relu")
        self.project = built_dense("project", inner, width, kernel_initializer="zeros")
        self.log_scales = self.add_weight((2 * self.num_heads,), "zeros", name="log_scales")
        self.drop = keras.layers.Dropout(self.dropout, dtype="float32", name="drop")

    def call(self, tokens: Tensor, directions: Tensor, training: bool | None = None) -> Tensor:
        (slots, width), heads = tokens.shape[2:], self.num_heads
        frames = ops.shape(tokens)[1]
        x = ops.reshape(tokens, (-1, frames * slots, width))
        by_head = self.to_heads(self.attention_norm(x))
        by_head = ops.reshape(by_head, (-1, frames * slots, 3 * heads, width // heads))
        query, key, value = ops.split(ops.swapaxes(by_head, 1, 2), 3, axis=1)
        scales = learned_scale(self.log_scales, _starting_scales(heads))
        weights = _attention(query * (width // heads) ** -0.5, key, directions, scales)
        attended = ops.swapaxes(ops.matmul(weights, value), 1, 2)
        attended = self.from_heads(ops.reshape(attended, (-1, frames * slots, width)))
        x = x + self.drop(attended, training=training)
        x = x + self.drop(self.project(self.expand(self.feed_forward_norm(x))), training=training)
        return ops.reshape(x, (-1, frames, slots, width))

    def compute_output_shape(self, tokens_shape: Shape, directions_shape: Shape) -> Shape:
        return tokens_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "num_heads": self.num_heads,
            "feed_forward_factor": self.feed_forward_factor,
            "dropout": self.dropout,
        }


def _starting_scales(heads: int) -> np.ndarray:
    """Heads that follow the source, from a few frames to seconds; then one for the same frame."""
    following = max(heads - 1, 1)
    by_direction = [*np.linspace(22, 10, following), 0.5][:heads]
    by_time = [*np.geomspace(0.03, 0.5, following)[::-1], 1.5][:heads]
    return np.array(by_direction + by_time, np.float32)


@keras.saving.register_keras_serializable("keras_seld")
class SourceHead(Float32Layer):
    """Multi-ACCDOA with a track for each slot: its direction times each class's probability.

    A token's direction is first averaged over the other tokens of its source.

    Args:
        classes: The number of classes.
        distance: Whether each track has a fourth value, the distance in metres. Defaults to
            `False`.

    Call arguments:
        tokens: (batch, n, slots, width).
        directions: (batch, n, slots, 3).

    Returns:
        Multi-ACCDOA (batch, n, width), as `AccdoaLayout` orders it.

    Example:
        >>> inputs = keras.Input((10, 4, 24)), keras.Input((10, 4, 3))
        >>> keras_seld.layers.SourceHead(2)(*inputs).shape
        (None, 10, 24)
    """

    def __init__(self, classes: int, *, distance: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.classes = classes
        self.distance = distance

    def build(self, tokens_shape: Shape, directions_shape: Shape) -> None:
        width, small = tokens_shape[-1], keras.initializers.VarianceScaling
        self.log_scales = self.add_weight((2,), "zeros", name="log_scales")
        self.norm = _layer_norm("norm", width)
        self.link = built_dense("link", width, 2 * _KEY_DIM + 1, kernel_initializer=small(0.1))
        self.classify = built_dense("classify", width, self.classes, kernel_initializer=small(0.1))
        if self.distance:
            self.range_hidden = built_dense("range_hidden", width, width, activation="relu")
            self.range_output = built_dense("range_output", width, 1, kernel_initializer="zeros")

    def call(self, tokens: Tensor, directions: Tensor) -> Tensor:
        frames, (slots, width) = ops.shape(tokens)[1], tokens.shape[2:]
        x = self.norm(ops.reshape(tokens, (-1, frames * slots, width)))
        # The key's last value is how far a token's direction is trusted, whoever asks.
        query, key = ops.split(ops.expand_dims(self.link(x), 1), [_KEY_DIM], axis=-1)
        query = ops.concatenate([query, 2 * ops.ones_like(query[..., :1])], axis=-1)
        scales = learned_scale(self.log_scales, np.array([10, 0.3], np.float32))
        weights = ops.squeeze(_attention(query, key, directions, scales), 1)
        averaged = ops.matmul(weights, ops.reshape(directions, (-1, frames * slots, 3)))
        chances = ops.reshape(ops.sigmoid(self.classify(x) + _SILENT_LOGIT), (-1, 1, self.classes))
        tracks = ops.reshape(to_unit(averaged, 1e-6), (-1, 3, 1)) * chances
        if self.distance:
            metres = to_metres(ops.matmul(weights, self.range_output(self.range_hidden(x))))
            metres = ops.reshape(metres, (-1, 1, 1)) * ops.ones_like(chances)
            tracks = ops.concatenate([tracks, metres], axis=1)
        return ops.reshape(tracks, (-1, frames, self._width(slots)))

    def class_columns(self, weight: keras.Variable) -> np.ndarray | None:
        """(classes, 1): the column of a weight that each class has for itself, if it has one."""
        own = any(weight is candidate for candidate in self.classify.weights)
        return np.arange(self.classes)[:, None] if own else None

    def _width(self, slots: int) -> int:
        return AccdoaLayout(self.classes, slots, self.distance).width

    def compute_output_shape(self, tokens_shape: Shape, directions_shape: Shape) -> Shape:
        return (*tokens_shape[:2], self._width(tokens_shape[2]))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"classes": self.classes, "distance": self.distance}
