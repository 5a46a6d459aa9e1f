"""A network that sees only what rotation leaves alone, and reads directions off the audio."""

from typing import Annotated, Any, Literal

from pydantic import Field

from keras_seld.architectures import COMMON_SEARCH_SPACE, Architecture
from keras_seld.labels.accdoa import AccdoaLayout
from keras_seld.models.conformer_settings import CONFORMER_SEARCH_SPACE, ConformerSettings
from keras_seld.utils.constants import MAX_TRACKS
from keras_seld.utils.settings import Count, Fraction, Range
from keras_seld.utils.tensors import Tensor


class EquivariantSettings(ConformerSettings):
    """The `[model]` table of `equivariant`. Its layers need intensities at their true length."""

    spatial_gain: Annotated[float, Field(ge=1, le=1)] = 1.0
    head: Literal["sources", "classes"] = "sources"
    tracks: Annotated[int, Field(ge=1, le=MAX_TRACKS)] = 4
    filters: Annotated[tuple[Count, ...], Field(min_length=2, max_length=5)] = (32, 32, 32)
    hidden_dim: Count = 96
    num_blocks: Count = 3
    conformer_blocks: Annotated[int, Field(ge=0)] = 0
    num_heads: Count = 4
    feed_forward_factor: Count = 2
    kernel_size: Count = 15
    dropout: Fraction = 0.0


CLASS_HEAD_SEARCH_SPACE: dict[str, Range | list[Any]] = {
    **COMMON_SEARCH_SPACE,
    **CONFORMER_SEARCH_SPACE,
    "model.hidden_dim": [32, 64, 96, 128, 192],
    "model.filters": [[16, 24, 32, 32], [32, 48, 64, 64]],
}
"""What the stored searches of format 1 try, all of which have `head="classes"`."""


def build(features: Tensor, settings: EquivariantSettings, layout: AccdoaLayout) -> Tensor:
    """Convolutions on invariant planes, and a head that finds sources and then names them."""
    import keras

    from keras_seld import layers
    from keras_seld.models.parts import conformer_stack, flatten_bands

    stem_filters, *context_filters = settings.filters
    x = layers.InvariantPlanes(skip_dead_bands=settings.head == "sources", name="invariants")(
        features
    )
    x = layers.ConvolutionBlock(stem_filters, kernel_size=(5, 4), strides=(5, 2), name="stem")(x)
    residual = layers.ConvolutionBlock(stem_filters, name="residual")(x)
    x = cells = keras.layers.Add(name="cells")([x, residual])
    for index, filters in enumerate(context_filters):
        x = layers.ConvolutionBlock(filters, strides=(1, 2), name=f"convolution_{index}")(x)
    context = layers.FrameDense(settings.hidden_dim, name="projection")(flatten_bands(x))
    classes, dropout = len(layout.classes), settings.dropout
    if settings.head == "classes":
        context = conformer_stack(context, settings, settings.num_blocks, dropout=dropout)
        return layers.DirectionAttention(
            classes, tracks=layout.tracks, distance=layout.distance, name="accdoa"
        )(features, cells, context)

    context = conformer_stack(
        context, settings, settings.conformer_blocks, dropout=dropout, start_as_identity=True
    )
    vectors, weights = layers.CellVectors(name="vectors")(features, cells, context)
    finder = layers.SourceFinder(slots=layout.tracks, name="finder")
    directions, masks, statistics = finder(vectors, weights)
    tokenizer = layers.SourceTokens(settings.hidden_dim, name="tokens")
    tokens = tokenizer([cells, x], masks, statistics, context)
    for index in range(settings.num_blocks):
        tokens = layers.SourceAttention(
            num_heads=settings.num_heads,
            feed_forward_factor=settings.feed_forward_factor,
            dropout=dropout,
            name=f"attention_{index}",
        )(tokens, directions)
    return layers.SourceHead(classes, distance=layout.distance, name="accdoa")(tokens, directions)


ARCHITECTURE = Architecture(
    settings=EquivariantSettings,
    build=build,
    defaults={
        "training": {
            "optimizer": "muon",
            "learning_rate": 6e-3,
            "weight_decay": 0.05,
            "activity_weight": 0.05,
        },
        "augment": {
            "frequency_masks": 1,
            "time_masks": 1,
            "mix": 0.5,
            "gain_db": 4.0,
            "equalizer_db": 4.5,
            "frequency_warp": 0.12,
            "time_stretch": 0.22,
            "channel_error_db": 0.7,
            "noise": 0.25,
        },
    },
    search_space={
        **COMMON_SEARCH_SPACE,
        "augment.frequency_warp": [0.04, 0.08, 0.12],
        "training.learning_rate": Range(min=1e-3, max=1e-2, log=True),
        "model.num_blocks": [1, 2, 3, 4],
        "model.dropout": [0.0, 0.05, 0.1],
        "model.num_heads": [2, 4],
        "model.hidden_dim": [32, 64, 96, 128, 192],
        "model.filters": [[16, 16, 16], [32, 32, 32], [48, 48, 48]],
    },
    size_settings=("hidden_dim", "filters", "num_blocks", "feed_forward_factor"),
    float_layers=("conformer_*", "accdoa"),
    needs_ambisonics=True,
)
