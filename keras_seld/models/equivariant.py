"""A network that sees only what rotation leaves alone, and reads directions off the audio."""

import keras

from keras_seld.config import EquivariantSettings
from keras_seld.layers import ConvolutionBlock, DirectionAttention, FrameDense, InvariantPlanes
from keras_seld.models.parts import conformer_stack, flatten_bands
from keras_seld.utils.tensors import Tensor


def equivariant(features: Tensor, settings: EquivariantSettings, classes: int) -> Tensor:
    stem_filters, *context_filters = settings.filters
    x = InvariantPlanes(name="invariants")(features)
    x = ConvolutionBlock(stem_filters, kernel_size=(5, 4), strides=(5, 2), name="stem")(x)
    x = cells = keras.layers.Add(name="cells")(
        [x, ConvolutionBlock(stem_filters, name="residual")(x)]
    )
    for index, filters in enumerate(context_filters):
        x = ConvolutionBlock(filters, strides=(1, 2), name=f"convolution_{index}")(x)
    x = FrameDense(settings.hidden_dim, name="projection")(flatten_bands(x))
    context = conformer_stack(x, settings)
    attention = DirectionAttention(
        classes, tracks=settings.tracks, distance=settings.distance, name="accdoa"
    )
    return attention(features, cells, context)
