"""The Conv-Conformer of Yan, Wang, Yang and Wang (DCASE 2022)."""

from typing import Literal, Self

from pydantic import model_validator

from keras_seld.architectures import COMMON_SEARCH_SPACE, Architecture
from keras_seld.labels.accdoa import AccdoaLayout
from keras_seld.models.conformer_settings import CONFORMER_SEARCH_SPACE, ConformerSettings
from keras_seld.utils.constants import FRAMES_PER_LABEL
from keras_seld.utils.settings import Count, Fraction, Range
from keras_seld.utils.tensors import Tensor

_BAND_POOLING = (4, 4, 2)


class ConvConformerSettings(ConformerSettings):
    """The `[model]` table of `conv_conformer`."""

    filters: tuple[Count, Count, Count] = (64, 128, 256)
    time_pooling: tuple[Count, Count, Count] = (5, 1, 1)
    dropout: Fraction = 0.1
    conformer_dropout: Fraction | None = None
    positional_encoding: bool = False
    dense_dim: Count = 512
    dense_activation: Literal["linear", "relu", "silu"] = "linear"
    output_activation: Literal["tanh", "linear"] = "tanh"

    @model_validator(mode="after")
    def _pools_to_label_frames(self) -> Self:
        if sorted(self.time_pooling) != [1, 1, FRAMES_PER_LABEL]:
            raise ValueError("time_pooling must hold one 5 and two 1s")
        return self


def build(x: Tensor, settings: ConvConformerSettings, layout: AccdoaLayout) -> Tensor:
    """Three convolution blocks, the Conformer blocks, and two dense layers."""
    import keras

    from keras_seld.layers import ConvolutionBlock, FrameDense, SinusoidalPositions
    from keras_seld.models.parts import conformer_stack, dense_head, flatten_bands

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
    dropout = settings.dropout if settings.conformer_dropout is None else settings.conformer_dropout
    x = conformer_stack(x, settings, settings.num_blocks, dropout=dropout, start_as_identity=True)
    x = FrameDense(settings.dense_dim, settings.dense_activation, name="dense")(x)
    small = keras.initializers.VarianceScaling(0.01)  # most targets are zero
    return dense_head(x, layout, activation=settings.output_activation, kernel_initializer=small)


ARCHITECTURE = Architecture(
    settings=ConvConformerSettings,
    build=build,
    defaults={
        "model": {"spatial_gain": 5.0, "conformer_dropout": 0.0},
        "training": {"optimizer": "muon", "learning_rate": 2e-3, "weight_decay": 0.05},
        "augment": {"frequency_masks": 1, "grid_mask": 0.25},
    },
    search_space={
        **COMMON_SEARCH_SPACE,
        **CONFORMER_SEARCH_SPACE,
        "training.learning_rate": Range(min=5e-4, max=6e-3, log=True),
        "model.hidden_dim": [64, 128, 256, 512],
        "model.filters": [[16, 32, 64], [32, 64, 128], [64, 128, 256]],
        "augment.grid_mask": [0.0, 0.25, 0.5],
    },
    size_settings=("hidden_dim", "filters", "num_blocks", "feed_forward_factor", "dense_dim"),
    float_layers=("conformer_*", "accdoa"),
)
