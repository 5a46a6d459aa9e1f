"""The network of the official DCASE 2022 baseline."""

from keras_seld.architectures import COMMON_SEARCH_SPACE, Architecture, ModelSettings
from keras_seld.labels.accdoa import AccdoaLayout
from keras_seld.utils.settings import Count, Fraction, Range
from keras_seld.utils.tensors import Tensor

_POOLING = ((5, 4), (1, 4), (1, 2))


class CRNNSettings(ModelSettings):
    """The `[model]` table of `crnn`."""

    filters: tuple[Count, Count, Count] = (64, 64, 64)
    hidden_dim: Count = 128
    num_blocks: Count = 2
    dense_dim: Count = 128
    dropout: Fraction = 0.05
    pool_first: bool = True


def build(x: Tensor, settings: CRNNSettings, layout: AccdoaLayout) -> Tensor:
    """Three convolution blocks, bidirectional GRUs, and two dense layers."""
    import keras

    from keras_seld.layers import ConvolutionBlock, FrameDense
    from keras_seld.models.parts import dense_head, flatten_bands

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
    return dense_head(x, layout, activation="tanh")


ARCHITECTURE = Architecture(
    settings=CRNNSettings,
    build=build,
    defaults={
        "model": {"spatial_gain": 5.0},
        "training": {"optimizer": "muon", "learning_rate": 4e-3, "weight_decay": 0.05},
    },
    search_space={
        **COMMON_SEARCH_SPACE,
        "training.learning_rate": Range(min=1e-3, max=1e-2, log=True),
        "model.num_blocks": [1, 2, 3],
        "model.dropout": [0.0, 0.05, 0.1, 0.2],
        "model.hidden_dim": [32, 64, 128, 256],
        "model.filters": [[16, 16, 16], [32, 32, 32], [64, 64, 64]],
    },
    size_settings=("hidden_dim", "filters", "num_blocks", "dense_dim"),
    float_layers=("gru_*", "accdoa"),
)
