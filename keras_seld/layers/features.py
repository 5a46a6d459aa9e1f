"""From the waveform to what a network takes."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_seld.audio.channels import ArrayLike, as_array
from keras_seld.audio.microphones import AMBIX, MicArray
from keras_seld.features import SpectralExtractor, spectral_extractor
from keras_seld.features.settings import FeaturesLike, as_feature_settings
from keras_seld.features.spectra import NEUTRAL_DB, hann_window
from keras_seld.utils.errors import SELDError
from keras_seld.utils.tensors import Shape, Tensor

DECIBELS_PER_UNIT = 20.0


class Float32Layer(keras.layers.Layer):
    """A layer that computes in float32, whatever the dtype policy around it."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})


class MicrophoneLayer(Float32Layer):
    """A layer whose work depends on the microphone and on the feature settings."""

    def __init__(
        self, array: ArrayLike = "foa", *, features: FeaturesLike = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.array = as_array(array)
        self.features = as_feature_settings(features)

    @property
    def extractor(self) -> SpectralExtractor:
        """What computes the features."""
        return spectral_extractor(self.array or AMBIX, self.features)

    def get_config(self) -> dict[str, Any]:
        array = {"array": self.array.to_dict()} if self.array else {}
        return super().get_config() | array | {"features": self.features.to_stored()}


class WaveformFeatures(MicrophoneLayer):
    """(batch, samples, channels) to (batch, samples // hop, bands, planes)."""

    def __init__(self, array: ArrayLike, **kwargs: Any) -> None:
        super().__init__(array, **kwargs)
        self.input_spec = keras.InputSpec(
            shape=(None, None, self.extractor.microphone.channel_count)
        )

    def call(self, waveform: Tensor) -> Tensor:
        hop, window = self.features.hop_samples, hann_window(self.features)
        frames = ops.shape(waveform)[1] // hop
        signal = ops.transpose(waveform[:, : frames * hop], (0, 2, 1))
        hops = [ops.reshape(signal, (-1, waveform.shape[-1], frames, hop))]
        while len(hops) * hop < len(window):
            hops.insert(0, ops.pad(hops[0][:, :, :-1], [(0, 0), (0, 0), (1, 0), (0, 0)]))
        framed = ops.concatenate(hops, axis=-1)[..., -len(window) :]
        real, imaginary = self.spectrum(framed * ops.convert_to_tensor(window))
        return ops.transpose(self.extractor.compute(real, imaginary, ops), (0, 2, 3, 1))

    def spectrum(self, windowed: Tensor) -> tuple[Tensor, Tensor]:
        """The real and imaginary parts (..., FFT bins) of windowed frames (..., samples)."""
        padding = self.features.fft_samples - self.features.window_samples
        return ops.rfft(ops.pad(windowed, [(0, 0)] * 3 + [(0, padding)]))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, samples, _ = input_shape
        frames = samples and samples // self.features.hop_samples
        return (batch, frames, self.extractor.bands, self.extractor.planes)


@keras.saving.register_keras_serializable("keras_seld")
class FoaFeatures(WaveformFeatures):
    """Log-mel and intensity features of ambisonics, as in the DCASE baseline.

    Args:
        features: `FeatureSettings` or a dict of them. Defaults to 64 mel bands at 24 kHz.

    Input shape:
        AmbiX audio (batch, samples, 4) at the settings' rate.

    Output shape:
        (batch, feature frames, mel bands, 7), with a feature frame for each 20 ms. The planes are
        the power of W, Y, Z and X in dB, and then the intensity along y, z and x.

    Example:
        >>> keras_seld.layers.FoaFeatures()(keras.Input((24000, 4))).shape
        (None, 50, 64, 7)
    """

    def __init__(self, *, features: FeaturesLike = None, **kwargs: Any) -> None:
        super().__init__(None, features=features, **kwargs)


@keras.saving.register_keras_serializable("keras_seld")
class GccPhatFeatures(WaveformFeatures):
    """Log-mel and GCC-PHAT features of a microphone array, as in the DCASE baseline.

    Args:
        array: A `MicArray` or a dict of its keys. Defaults to `"mic"`, DCASE's tetrahedron.
        features: `FeatureSettings` or a dict of them. Defaults to 64 mel bands at 24 kHz.

    Input shape:
        The capsules' signals (batch, samples, 4) at the settings' rate.

    Output shape:
        (batch, feature frames, mel bands, 10). The planes are the four powers in dB, and then the
        correlations of the pairs 01, 02, 03, 12, 13 and 23, by default at the lags -32 to 31.

    Example:
        >>> keras_seld.layers.GccPhatFeatures()(keras.Input((24000, 4))).shape
        (None, 50, 64, 10)
    """

    def __init__(
        self, array: ArrayLike = "mic", *, features: FeaturesLike = None, **kwargs: Any
    ) -> None:
        array = (as_array(array) or MicArray()).updated(features="gcc_phat")
        super().__init__(array, features=features, **kwargs)


@keras.saving.register_keras_serializable("keras_seld")
class SalsaLiteFeatures(WaveformFeatures):
    """SALSA-Lite features of a microphone array, as in the DCASE baseline.

    Args:
        array: A `MicArray` or a dict of its keys. Defaults to `"mic"`, DCASE's tetrahedron.
        features: `FeatureSettings` or a dict of them. Defaults to an FFT of 1024 at 24 kHz.

    Input shape:
        The capsules' signals (batch, samples, 4) at the settings' rate.

    Output shape:
        (batch, feature frames, bins, 7), for the FFT bins from 50 Hz to 9 kHz. The planes are the
        four powers in dB, and then how many metres nearer capsules 1 to 3 are than capsule 0.

    Example:
        >>> keras_seld.layers.SalsaLiteFeatures()(keras.Input((24000, 4))).shape
        (None, 50, 382, 7)
    """

    def __init__(
        self, array: ArrayLike = "mic", *, features: FeaturesLike = None, **kwargs: Any
    ) -> None:
        array = (as_array(array) or MicArray()).updated(features="salsa_lite")
        super().__init__(array, features=features, **kwargs)


@keras.saving.register_keras_serializable("keras_seld")
class FeatureScaling(MicrophoneLayer):
    """Brings features to about ±1 with constants, so that no scaler has to be fitted.

    Levels become (dB + 50) / 20. Intensities are divided by the sum of their mel filter, GCC-PHAT
    by 1/8, and the path differences of SALSA-Lite by about the array's radius.

    Args:
        array: `"foa"`, which is the default; `"mic"`; or a `MicArray`.
        features: `FeatureSettings` or a dict of them. Defaults to 64 mel bands at 24 kHz.
        spatial_gain: A further factor on the intensity planes of ambisonics. Defaults to 1, which
            `InvariantPlanes` and `DirectionAttention` need. Give an ordinary convolutional network
            5, at which those planes spread as widely as the levels do.

    Input shape:
        Features (..., bands, planes). The output has the same shape.

    Raises:
        SELDError: If the features are not those of `array` and `features`.

    Example:
        >>> scaled = keras_seld.layers.FeatureScaling()(np.full((1, 5, 64, 7), -30.0))
        >>> float(scaled[0, 0, 0, 0])
        1.0
    """

    def __init__(
        self,
        array: ArrayLike = "foa",
        *,
        features: FeaturesLike = None,
        spatial_gain: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(array, features=features, **kwargs)
        self.spatial_gain = spatial_gain

    def build(self, input_shape: Shape) -> None:
        expected = self.extractor.feature_shape(None)[1:]
        if tuple(input_shape[-2:]) != expected:
            raise SELDError(
                f"FeatureScaling is set up for the bands and planes {expected}, not "
                f"{tuple(input_shape[-2:])}; give it the array and features that made them"
            )

    def call(self, features: Tensor) -> Tensor:
        extractor, levels = self.extractor, self.extractor.level_planes
        offset, scale = np.zeros((2, extractor.bands, extractor.planes), np.float32)
        offset[:, :levels], scale[:, :levels] = NEUTRAL_DB, 1 / DECIBELS_PER_UNIT
        scale[:, levels:] = (1 if self.array else self.spatial_gain) / extractor.spatial_unit[
            :, None
        ]
        return (features - ops.convert_to_tensor(offset)) * ops.convert_to_tensor(scale)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"spatial_gain": self.spatial_gain}
