"""The Conv-Conformer of Yan, Wang, Yang and Wang (DCASE 2022)."""

import keras

from keras_seld.config import ConvConformerSettings
from keras_seld.layers import ConvolutionBlock, FrameDense, SinusoidalPositions
from keras_seld.models.parts import conformer_stack, dense_head, flatten_bands
from keras_seld.utils.tensors import Tensor

_BAND_POOLING = (4, 4, 2)


def conv_conformer(x: Tensor, settings: ConvConformerSettings, classes: int) -> Tensor:
    blocks = zip(settings.filters, settings.time_pooling, _BAND_POOLING, strict=True)
    for index, (filters, *pool_size) in enumerate(blocks):
        x = ConvolutionBlock(
            filters, pool_size=pool_size, dropout=settings.dropout, name=f"convolution_{index}"
        )(x)
    x = flatten_bands(x)
    if x.shape[-1] != settings.hidden_dim:
        x = FrameDense(settings.hidden_dim, name="projection")(x)
    if settings.positional_encoding:
        x = SinusoidalPositions(name="positions")(x)
    x = conformer_stack(x, settings)
    x = FrameDense(settings.dense_dim, settings.dense_activation, name="dense")(x)
    small = keras.initializers.VarianceScaling(0.01)  # most targets are zero
    return dense_head(
        x, settings, classes, activation=settings.output_activation, kernel_initializer=small
    )
