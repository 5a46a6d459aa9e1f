"""A dense layer for sequences."""

from typing import Any

import keras
from keras import ops

from keras_seld.utils.tensors import Tensor


@keras.saving.register_keras_serializable("keras_seld")
class FrameDense(keras.layers.Dense):
    """`keras.layers.Dense`, computed as one matrix product over all frames of the batch.

    Given a sequence, TensorFlow takes the kernel's gradient for each example and then sums them,
    which this avoids. The arguments are those of `keras.layers.Dense`.

    Example:
        >>> keras_seld.layers.FrameDense(16, "relu")(keras.Input((10, 32))).shape
        (None, 10, 16)
    """

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        outputs = super().call(ops.reshape(inputs, (-1, inputs.shape[-1])), training=training)
        return ops.reshape(outputs, (*ops.shape(inputs)[:-1], self.units))


def built_dense(name: str, inputs: int, units: int, **options: Any) -> FrameDense:
    """A float32 `FrameDense` with its weights, for use inside another layer."""
    layer = FrameDense(units, dtype="float32", name=name, **options)
    layer.build((None, inputs))
    return layer
