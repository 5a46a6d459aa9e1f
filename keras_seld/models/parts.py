"""Steps that several architectures share."""

from typing import Any

import keras

from keras_seld.labels.accdoa import AccdoaLayout
from keras_seld.layers import ConformerBlock, DistanceHead, FrameDense
from keras_seld.models.conformer_settings import ConformerSettings
from keras_seld.utils.tensors import Tensor


def flatten_bands(x: Tensor) -> Tensor:
    """(batch, frames, bands, channels) to (batch, frames, bands * channels)."""
    return keras.layers.Reshape((-1, x.shape[2] * x.shape[3]), name="flatten_bands")(x)


def dense_head(hidden: Tensor, layout: AccdoaLayout, **options: Any) -> Tensor:
    """The output of an ordinary network: a dense layer, and another one for distances."""
    units = layout.tracks * 3 * len(layout.classes)
    accdoa = FrameDense(units, dtype="float32", name="accdoa", **options)(hidden)
    if not layout.distance:
        return accdoa
    return DistanceHead(tracks=layout.tracks, name="distance")(accdoa, hidden)


def conformer_stack(x: Tensor, settings: ConformerSettings, count: int, **options: Any) -> Tensor:
    """So many Conformer blocks of the settings' size, with further options of `ConformerBlock`."""
    for index in range(count):
        x = ConformerBlock(
            num_heads=settings.num_heads,
            feed_forward_factor=settings.feed_forward_factor,
            kernel_size=settings.kernel_size,
            name=f"conformer_{index}",
            **options,
        )(x)
    return x
