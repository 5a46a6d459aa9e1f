"""Steps that several architectures share."""

from typing import Any

import keras

from keras_seld.config import ConvConformerSettings, CRNNSettings, EquivariantSettings
from keras_seld.layers import ConformerBlock, DistanceHead, FrameDense
from keras_seld.utils.tensors import Tensor


def flatten_bands(x: Tensor) -> Tensor:
    """(batch, frames, bands, channels) to (batch, frames, bands * channels)."""
    return keras.layers.Reshape((-1, x.shape[2] * x.shape[3]), name="flatten_bands")(x)


def dense_head(
    hidden: Tensor, settings: ConvConformerSettings | CRNNSettings, classes: int, **options: Any
) -> Tensor:
    """The output of an ordinary network: a dense layer, and another one for distances."""
    units = settings.tracks * 3 * classes
    accdoa = FrameDense(units, dtype="float32", name="accdoa", **options)(hidden)
    if not settings.distance:
        return accdoa
    return DistanceHead(tracks=settings.tracks, name="distance")(accdoa, hidden)


def conformer_stack(x: Tensor, settings: ConvConformerSettings | EquivariantSettings) -> Tensor:
    for index in range(settings.num_blocks):
        x = ConformerBlock(
            num_heads=settings.num_heads,
            feed_forward_factor=settings.feed_forward_factor,
            kernel_size=settings.kernel_size,
            dropout=settings.dropout,
            name=f"conformer_{index}",
        )(x)
    return x
