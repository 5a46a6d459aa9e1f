"""The network of the official DCASE 2022 baseline."""

import keras

from keras_seld.config import CRNNSettings
from keras_seld.layers import ConvolutionBlock, FrameDense
from keras_seld.models.parts import dense_head, flatten_bands
from keras_seld.utils.tensors import Tensor

_POOLING = ((5, 4), (1, 4), (1, 2))


def crnn(x: Tensor, settings: CRNNSettings, classes: int) -> Tensor:
    for index, (filters, pool_size) in enumerate(zip(settings.filters, _POOLING, strict=True)):
        x = ConvolutionBlock(
            filters,
            pool_size=pool_size,
            dropout=settings.dropout,
            drop_channels=True,
            pool_first=settings.pool_first,
            name=f"convolution_{index}",
        )(x)
    x = flatten_bands(x)
    for index in range(settings.num_blocks):
        gru = keras.layers.GRU(settings.hidden_dim, return_sequences=True, name="gru")
        if index < settings.num_blocks - 1:
            x = keras.layers.Bidirectional(gru, name=f"gru_{index}")(x)
            x = keras.layers.Dropout(settings.dropout, name=f"dropout_{index}")(x)
        else:
            directions = keras.layers.Bidirectional(gru, merge_mode=None, name=f"gru_{index}")(x)
            squash = keras.layers.Activation("tanh", name="tanh")
            x = keras.layers.Multiply(name="gate")([squash(one) for one in directions])
    x = FrameDense(settings.dense_dim, name="dense")(x)
    return dense_head(x, settings, classes, activation="tanh")
