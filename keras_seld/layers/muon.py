"""The Muon optimizer (Jordan and others, 2024), for convolution kernels too."""

from collections.abc import Sequence

import keras
from keras import ops

from keras_seld.utils.tensors import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 4
_SMALLEST_SIDE = 16


@keras.saving.register_keras_serializable("keras_seld")
class Muon(keras.optimizers.AdamW):
    """AdamW, but a matrix or kernel steps along its momentum with the singular values evened out.

    Steps have the size of AdamW's, so the same rate and decay suit both. Keras's own Muon leaves
    convolutions to AdamW.
    """

    def update_step(
        self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor
    ) -> None:
        if not _is_matrix(variable.shape):
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = self._momentums[self._get_variable_index(variable)]
        self.assign(momentum, _MOMENTUM * momentum + gradient)
        matrix = ops.reshape(gradient + _MOMENTUM * momentum, (-1, variable.shape[-1]))
        step = _orthogonalized(matrix) * (0.2 * max(matrix.shape) ** 0.5)
        self.assign_sub(variable, ops.reshape(step, variable.shape) * learning_rate)


def _is_matrix(shape: Sequence[int]) -> bool:
    return len(shape) == 4 or (len(shape) == 2 and min(shape) >= _SMALLEST_SIDE)


def _orthogonalized(matrix: Tensor) -> Tensor:
    tall = matrix.shape[0] > matrix.shape[1]
    x = ops.transpose(matrix) if tall else matrix
    x = x * ops.rsqrt(ops.sum(x * x) + 1e-20)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = ops.matmul(x, ops.transpose(x))
        x = a * x + ops.matmul(b * gram + c * ops.matmul(gram, gram), x)
    return ops.transpose(x) if tall else x
