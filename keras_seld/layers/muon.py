"""The Muon optimizer (Jordan and others, 2024), for convolution kernels too."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from keras_seld.utils.tensors import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 4
_STEP_RMS = 0.2  # about that of AdamW
_SMALLEST_SIDE = 16
_LARGEST_WHOLE_SIDE = 256
_BLOCK_ROWS = 64


@keras.saving.register_keras_serializable("keras_seld")
class Muon(keras.optimizers.AdamW):
    """AdamW, but a matrix or kernel steps along its momentum with the singular values evened out.

    Steps have the size of AdamW's, so the same rate and decay suit both. Unlike Keras's own Muon,
    it treats convolutions as matrices too. A matrix that is over 256 long on both sides is evened
    out in blocks of 64 rows, which costs a small part of a training step.

    Args:
        learning_rate: A float or a Keras schedule. Defaults to 0.001.
        **kwargs: Any argument of `keras.optimizers.AdamW`, such as `weight_decay`.

    Example:
        >>> model = keras_seld.build_model("crnn")
        >>> model.compile(keras_seld.Muon(0.002), keras_seld.ADPITLoss())

    Reference:
        Jordan and others, 2024: Muon, an optimizer for hidden layers in neural networks.
    """

    def update_step(
        self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor
    ) -> None:
        if not _is_matrix(variable.shape):
            super().update_step(gradient, variable, learning_rate)
            return
        gradient = ops.cast(gradient, variable.dtype)
        momentum = self._momentums[self._get_variable_index(variable)]
        self.assign(momentum, _MOMENTUM * momentum + gradient)
        rows, columns = int(np.prod(variable.shape[:-1])), variable.shape[-1]
        if min(rows, columns) > _LARGEST_WHOLE_SIDE and rows % _BLOCK_ROWS == 0:
            rows = _BLOCK_ROWS
        blocks = ops.reshape(gradient + _MOMENTUM * momentum, (-1, rows, columns))
        size = ops.cast(learning_rate, variable.dtype) * (_STEP_RMS * max(rows, columns) ** 0.5)
        self.assign_sub(variable, ops.reshape(_orthogonalized(blocks, size), variable.shape))


def _is_matrix(shape: Sequence[int]) -> bool:
    return len(shape) == 4 or (len(shape) == 2 and min(shape) >= _SMALLEST_SIDE)


def _orthogonalized(matrices: Tensor, size: Tensor) -> Tensor:
    """Matrices (n, rows, columns), with singular values of about `size`.

    Each Newton-Schulz step multiplies by a polynomial of the Gram matrix. These small factors are
    gathered first, so that the large matrices enter only two products.
    """
    tall = matrices.shape[1] > matrices.shape[2]
    gram = ops.einsum("nki,nkj->nij" if tall else "nik,njk->nij", matrices, matrices)
    identity = ops.eye(gram.shape[1], dtype=gram.dtype)
    squared_norm = ops.sum(gram * identity, axis=(1, 2), keepdims=True) + 1e-20
    gram, (a, b, c) = gram / squared_norm, _NEWTON_SCHULZ
    product = None
    for remaining in reversed(range(_ITERATIONS)):
        factor = a * identity + b * gram + c * ops.matmul(gram, gram)
        product = factor if product is None else ops.matmul(factor, product)
        if remaining:
            gram = ops.matmul(factor, ops.matmul(gram, factor))
    product = product * (size * ops.rsqrt(squared_norm))
    return ops.matmul(matrices, product) if tall else ops.matmul(product, matrices)
