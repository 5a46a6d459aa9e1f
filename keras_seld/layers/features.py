"""From the waveform to what a network takes."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_seld.features import (
    FFT_SAMPLES,
    HANN_WINDOW,
    HOP_SAMPLES,
    MEL_BANDS,
    NEUTRAL_DB,
    PLANES,
    WINDOW_SAMPLES,
    foa_planes,
    mel_sums,
)
from keras_seld.tensors import Shape, Tensor

DECIBELS_PER_UNIT = 20.0


class Float32Layer(keras.layers.Layer):
    """A layer that computes in float32, whatever the dtype policy around it."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})


@keras.saving.register_keras_serializable("keras_seld")
class FoaFeatures(Float32Layer):
    """Log-mel and intensity features, as in the DCASE baseline.

    Takes AmbiX audio at 24 kHz, (batch, samples, 4). Gives (batch, samples // 480, 64, 7): the
    power of W, Y, Z and X in dB, then the intensity along y, z and x.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.input_spec = keras.InputSpec(shape=(None, None, 4))

    def call(self, waveform: Tensor) -> Tensor:
        frames = ops.shape(waveform)[1] // HOP_SAMPLES
        signal = ops.transpose(waveform[:, : frames * HOP_SAMPLES], (0, 2, 1))
        hops = ops.reshape(signal, (-1, 4, frames, HOP_SAMPLES))
        previous = ops.pad(hops[:, :, :-1], [(0, 0), (0, 0), (1, 0), (0, 0)])
        windowed = ops.concatenate([previous, hops], axis=-1) * ops.convert_to_tensor(HANN_WINDOW)
        padded = ops.pad(windowed, [(0, 0), (0, 0), (0, 0), (0, FFT_SAMPLES - WINDOW_SAMPLES)])
        real, imaginary = ops.rfft(padded)
        return ops.transpose(foa_planes(real, imaginary, ops), (0, 2, 3, 1))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, samples, _ = input_shape
        return (batch, samples and samples // HOP_SAMPLES, MEL_BANDS, PLANES)


@keras.saving.register_keras_serializable("keras_seld")
class FeatureScaling(Float32Layer):
    """Brings features (..., 64, 7) to about ±1 with constants, so no fitted scaler is needed.

    Levels become (dB + 50) / 20. Intensities are divided by the sum of their mel filter.
    """

    def call(self, features: Tensor) -> Tensor:
        offset, scale = np.zeros((2, MEL_BANDS, PLANES), np.float32)
        offset[:, :4], scale[:, :4] = NEUTRAL_DB, 1 / DECIBELS_PER_UNIT
        scale[:, 4:] = 1 / mel_sums()[:, None]
        return (features - ops.convert_to_tensor(offset)) * ops.convert_to_tensor(scale)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
