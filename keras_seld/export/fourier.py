"""The feature layer with its FFT as matrix products, which TFLite runs about twice as fast."""

import numpy as np
from keras import ops

from keras_seld.layers.features import WaveformFeatures
from keras_seld.utils.tensors import Tensor

FFT_SAMPLES, WINDOW_SAMPLES = 1024, 960
_SIDE = 32
_ROWS = WINDOW_SAMPLES // _SIDE
_BINS = FFT_SAMPLES // 2 + 1
_COARSE_BINS = _SIDE // 2 + 1


class ExportedFeatures(WaveformFeatures):
    """One Cooley-Tukey step: sample 32a + b adds to bin 32c + d, first over a and then over b."""

    def spectrum(self, windowed: Tensor) -> tuple[Tensor, Tensor]:
        by_b = ops.swapaxes(ops.reshape(windowed, (-1, _ROWS, _SIDE)), 1, 2)
        first = _turns(_ROWS, _SIDE, _SIDE).reshape(_ROWS, -1)
        over_a = ops.matmul(ops.reshape(by_b, (-1, _ROWS)), first)
        by_d = ops.transpose(ops.reshape(over_a, (-1, _SIDE, _SIDE, 2)), (2, 0, 1, 3))
        second = _second_step(ops.minimum(ops.abs(by_b[:1, :1, :1]), 0))
        over_b = ops.matmul(ops.reshape(by_d, (_SIDE, -1, 2 * _SIDE)), second)
        bins = ops.transpose(ops.reshape(over_b, (_SIDE, -1, 2, _COARSE_BINS)), (2, 1, 3, 0))
        parts = ops.reshape(bins, (2, *windowed.shape[1:3], -1))
        return parts[:1, ..., :_BINS], parts[1:, ..., :_BINS]


def _second_step(zero: Tensor) -> Tensor:
    """(d, b and its two parts, two parts and c): the twiddle factors times a DFT of 32 points.

    `zero` comes from the input. That keeps the converter from storing this product of 280 kB.
    """
    twiddles = ops.add(_turns(_SIDE, _SIDE, FFT_SAMPLES), zero)
    cos, sin = (
        ops.add(part, zero) for part in np.moveaxis(_turns(_SIDE, _COARSE_BINS, _SIDE), 2, 0)
    )
    plain = ops.concatenate([cos, sin, -sin, cos], axis=-1)
    quarter_turned = ops.concatenate([-sin, cos, -cos, -sin], axis=-1)
    product = twiddles[..., :1] * plain + twiddles[..., 1:] * quarter_turned
    return ops.reshape(product, (_SIDE, 2 * _SIDE, 2 * _COARSE_BINS))


def _turns(rows: int, columns: int, period: int) -> np.ndarray:
    """(rows, columns, 2): the two parts of exp(-2πi row column / period)."""
    angles = -2 * np.pi * np.outer(range(rows), range(columns)) / period
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1).astype(np.float32)
