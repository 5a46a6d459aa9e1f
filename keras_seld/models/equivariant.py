"""A network that sees only what rotation leaves alone, and reads directions off the audio."""

from typing import Annotated

from pydantic import Field

from keras_seld.architectures import COMMON_SEARCH_SPACE, Architecture
from keras_seld.labels.accdoa import AccdoaLayout
from keras_seld.models.conformer_settings import CONFORMER_SEARCH_SPACE, ConformerSettings
from keras_seld.utils.settings import Count, Fraction
from keras_seld.utils.tensors import Tensor


class EquivariantSettings(ConformerSettings):
    """The `[model]` table of `equivariant`. Its layers need intensities at their true length."""

    spatial_gain: Annotated[float, Field(ge=1, le=1)] = 1.0
    filters: tuple[Count, Count, Count, Count] = (32, 48, 64, 64)
    hidden_dim: Count = 128
    num_heads: Count = 4
    feed_forward_factor: Count = 2
    kernel_size: Count = 15
    dropout: Fraction = 0.0


def build(features: Tensor, settings: EquivariantSettings, layout: AccdoaLayout) -> Tensor:
    """Convolutions and Conformer blocks on invariant planes, and attention over the cells."""
    import keras

    from keras_seld.layers import ConvolutionBlock, DirectionAttention, FrameDense, InvariantPlanes
    from keras_seld.models.parts import conformer_stack, flatten_bands

    stem_filters, *context_filters = settings.filters
    x = InvariantPlanes(name="invariants")(features)
    x = ConvolutionBlock(stem_filters, kernel_size=(5, 4), strides=(5, 2), name="stem")(x)
    x = cells = keras.layers.Add(name="cells")(
        [x, ConvolutionBlock(stem_filters, name="residual")(x)]
    )
    for index, filters in enumerate(context_filters):
        x = ConvolutionBlock(filters, strides=(1, 2), name=f"convolution_{index}")(x)
    x = FrameDense(settings.hidden_dim, name="projection")(flatten_bands(x))
    context = conformer_stack(x, settings, dropout=settings.dropout)
    attention = DirectionAttention(
        len(layout.classes), tracks=layout.tracks, distance=layout.distance, name="accdoa"
    )
    return attention(features, cells, context)


ARCHITECTURE = Architecture(
    settings=EquivariantSettings,
    build=build,
    defaults={
        "training": {
            "optimizer": "muon",
            "learning_rate": 3e-3,
            "weight_decay": 0.05,
            "activity_weight": 0.1,
        },
        "augment": {
            "frequency_masks": 1,
            "mix": 0.5,
            "gain_db": 4.0,
            "equalizer_db": 3.0,
            "frequency_warp": 0.08,
            "time_stretch": 0.15,
            "channel_error_db": 0.7,
            "noise": 0.25,
        },
    },
    search_space={
        **COMMON_SEARCH_SPACE,
        **CONFORMER_SEARCH_SPACE,
        "model.hidden_dim": [32, 64, 96, 128, 192],
        "model.filters": [[16, 24, 32, 32], [32, 48, 64, 64]],
    },
    size_settings=("hidden_dim", "filters", "num_blocks", "feed_forward_factor"),
    float_layers=("conformer_*", "accdoa"),
    needs_ambisonics=True,
)
