"""From the waveform to what a network takes."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_seld.audio.microphones import ArrayLike, MicArray, as_array
from keras_seld.features import (
    FFT_SAMPLES,
    HANN_WINDOW,
    HOP_SAMPLES,
    NEUTRAL_DB,
    WINDOW_SAMPLES,
    feature_set,
)
from keras_seld.utils.tensors import Shape, Tensor

DECIBELS_PER_UNIT = 20.0


class Float32Layer(keras.layers.Layer):
    """A layer that computes in float32, whatever the dtype policy around it."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})


class ArrayLayer(Float32Layer):
    """A layer whose work depends on the microphone: "foa", "mic", or an array's settings."""

    def __init__(self, array: ArrayLike = "foa", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.array = as_array(array)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | ({"array": self.array.to_dict()} if self.array else {})


class WaveformFeatures(ArrayLayer):
    """(batch, samples, 4) at 24 kHz to (batch, samples // 480, bands, planes)."""

    def __init__(self, array: MicArray | None, **kwargs: Any) -> None:
        super().__init__(array, **kwargs)
        self.input_spec = keras.InputSpec(shape=(None, None, 4))

    def call(self, waveform: Tensor) -> Tensor:
        frames = ops.shape(waveform)[1] // HOP_SAMPLES
        signal = ops.transpose(waveform[:, : frames * HOP_SAMPLES], (0, 2, 1))
        hops = ops.reshape(signal, (-1, 4, frames, HOP_SAMPLES))
        previous = ops.pad(hops[:, :, :-1], [(0, 0), (0, 0), (1, 0), (0, 0)])
        windowed = ops.concatenate([previous, hops], axis=-1) * ops.convert_to_tensor(HANN_WINDOW)
        real, imaginary = self.spectrum(windowed)
        planes = feature_set(self.array).compute(real, imaginary, ops)
        return ops.transpose(planes, (0, 2, 3, 1))

    def spectrum(self, windowed: Tensor) -> tuple[Tensor, Tensor]:
        """The real and imaginary parts (batch, 4, frames, bins) of (batch, 4, frames, samples)."""
        return ops.rfft(ops.pad(windowed, [(0, 0)] * 3 + [(0, FFT_SAMPLES - WINDOW_SAMPLES)]))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        (batch, samples, _), kind = input_shape, feature_set(self.array)
        return (batch, samples and samples // HOP_SAMPLES, kind.bands, kind.planes)


@keras.saving.register_keras_serializable("keras_seld")
class FoaFeatures(WaveformFeatures):
    """Log-mel and intensity features, as in the DCASE baseline.

    Takes AmbiX audio at 24 kHz, (batch, samples, 4). Gives (batch, samples // 480, 64, 7): the
    power of W, Y, Z and X in dB, then the intensity along y, z and x.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(None, **kwargs)


@keras.saving.register_keras_serializable("keras_seld")
class GccPhatFeatures(WaveformFeatures):
    """Log-mel and GCC-PHAT features of a microphone array, as in the DCASE baseline.

    Takes (batch, samples, 4) at 24 kHz. Gives (batch, samples // 480, 64, 10): four powers in dB,
    then lags -32 to 31 for the pairs 01, 02, 03, 12, 13 and 23.
    """

    def __init__(self, array: ArrayLike = "mic", **kwargs: Any) -> None:
        super().__init__((as_array(array) or MicArray()).updated(features="gcc_phat"), **kwargs)


@keras.saving.register_keras_serializable("keras_seld")
class SalsaLiteFeatures(WaveformFeatures):
    """SALSA-Lite features of a microphone array, as in the DCASE baseline.

    Takes (batch, samples, 4) at 24 kHz. Gives (batch, samples // 480, 382, 7) for FFT bins 2 to
    383: four powers in dB, then how many metres nearer capsules 1 to 3 are than capsule 0.
    """

    def __init__(self, array: ArrayLike = "mic", **kwargs: Any) -> None:
        super().__init__((as_array(array) or MicArray()).updated(features="salsa_lite"), **kwargs)


@keras.saving.register_keras_serializable("keras_seld")
class FeatureScaling(ArrayLayer):
    """Brings features (..., bands, planes) to about ±1 with constants: no scaler is fitted.

    Levels become (dB + 50) / 20. Intensities are divided by the sum of their mel filter, GCC-PHAT
    by 1/8, and the path differences of SALSA-Lite by about the array's radius.
    """

    def call(self, features: Tensor) -> Tensor:
        kind = feature_set(self.array)
        offset, scale = np.zeros((2, kind.bands, kind.planes), np.float32)
        offset[:, :4], scale[:, :4] = NEUTRAL_DB, 1 / DECIBELS_PER_UNIT
        scale[:, 4:] = 1 / kind.spatial_unit[:, None]
        return (features - ops.convert_to_tensor(offset)) * ops.convert_to_tensor(scale)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
