"""The entry for a network that the user builds and passes in."""

from keras_seld.architectures import Architecture, ModelSettings
from keras_seld.labels.accdoa import AccdoaLayout
from keras_seld.utils.errors import SELDError
from keras_seld.utils.tensors import Tensor


def build(features: Tensor, settings: ModelSettings, layout: AccdoaLayout) -> Tensor:
    """Settings cannot describe such a network, so this only says how to supply it."""
    raise SELDError(
        "these settings are for a custom network; pass it to train as its model in Python, or name "
        "a file of it with `training.start_from`"
    )


ARCHITECTURE = Architecture(
    build=build, float_layers=("*conformer*", "*gru*", "*lstm*", "*rnn*", "accdoa")
)
