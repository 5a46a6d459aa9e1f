"""Steps that several architectures share."""

import keras

from keras_seld.config import ConvConformerSettings, EquivariantSettings
from keras_seld.layers import ConformerBlock
from keras_seld.tensors import Tensor


def flatten_bands(x: Tensor) -> Tensor:
    """(batch, frames, bands, channels) to (batch, frames, bands * channels)."""
    return keras.layers.Reshape((-1, x.shape[2] * x.shape[3]), name="flatten_bands")(x)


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
