"""The feature layer with its FFT as matrix products, which TFLite runs about twice as fast."""

import numpy as np
from keras import ops

from keras_seld.layers.features import WaveformFeatures
from keras_seld.utils.tensors import Tensor


class ExportedFeatures(WaveformFeatures):
    """One Cooley-Tukey step, for an FFT of `rows` times `columns` points.

    Sample `columns * a + b` adds to bin `rows * c + d`, first over a and then over b.
    """

    def spectrum(self, windowed: Tensor) -> tuple[Tensor, Tensor]:
        size = self.features.fft_samples
        columns = 1 << (size.bit_length() - 1) // 2
        rows = size // columns
        if padding := -windowed.shape[-1] % columns:
            windowed = ops.pad(windowed, [(0, 0)] * 3 + [(0, padding)])
        filled_rows = windowed.shape[-1] // columns

        by_b = ops.swapaxes(ops.reshape(windowed, (-1, filled_rows, columns)), 1, 2)
        first = _phasors(filled_rows, rows, rows).reshape(filled_rows, -1)
        over_a = ops.matmul(ops.reshape(by_b, (-1, filled_rows)), first)
        by_d = ops.transpose(ops.reshape(over_a, (-1, columns, rows, 2)), (2, 0, 1, 3))
        second = _second_step(rows, columns, ops.minimum(ops.abs(by_b[:1, :1, :1]), 0))
        over_b = ops.matmul(ops.reshape(by_d, (rows, -1, 2 * columns)), second)
        bins = ops.transpose(ops.reshape(over_b, (rows, -1, 2, columns // 2 + 1)), (2, 1, 3, 0))
        parts = ops.reshape(bins, (2, *windowed.shape[1:3], -1))
        return parts[:1, ..., : size // 2 + 1], parts[1:, ..., : size // 2 + 1]


def _second_step(rows: int, columns: int, zero: Tensor) -> Tensor:
    """(d, b and its two parts, two parts and c): the twiddle factors times a DFT over b.

    `zero` comes from the input. That keeps the converter from storing this product, which takes
    280 kB for 1024 points.
    """
    twiddles = ops.add(_phasors(rows, columns, rows * columns), zero)
    transform = _phasors(columns, columns // 2 + 1, columns)
    cos, sin = (ops.add(part, zero) for part in np.moveaxis(transform, 2, 0))
    plain = ops.concatenate([cos, sin, -sin, cos], axis=-1)
    times_i = ops.concatenate([-sin, cos, -cos, -sin], axis=-1)
    product = twiddles[..., :1] * plain + twiddles[..., 1:] * times_i
    return ops.reshape(product, (rows, 2 * columns, columns + 2))


def _phasors(rows: int, columns: int, period: int) -> np.ndarray:
    """(rows, columns, 2): the two parts of exp(-2πi row column / period)."""
    angles = -2 * np.pi * np.outer(range(rows), range(columns)) / period
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1).astype(np.float32)
