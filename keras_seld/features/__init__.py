"""What networks are fed. Each formula is written once, for NumPy and `keras.ops`."""

from functools import cache

import numpy as np

from keras_seld.audio.microphones import AMBIX, Microphone
from keras_seld.features.extractor import FeatureExtractor
from keras_seld.features.foa import IntensityExtractor
from keras_seld.features.gcc_phat import GccPhatExtractor
from keras_seld.features.salsa_lite import SalsaLiteExtractor
from keras_seld.features.settings import DEFAULT_FEATURES, FeatureSettings, Inputs
from keras_seld.features.spectral import SpectralExtractor
from keras_seld.features.waveform import WaveformExtractor

_ARRAY_EXTRACTORS: dict[str, type[SpectralExtractor]] = {
    "gcc_phat": GccPhatExtractor,
    "salsa_lite": SalsaLiteExtractor,
}


@cache
def spectral_extractor(
    microphone: Microphone = AMBIX, settings: FeatureSettings = DEFAULT_FEATURES
) -> SpectralExtractor:
    """The extractor for a microphone's audio, once that is converted to its `network_input`."""
    if (array := microphone.network_input.array) is None:
        return IntensityExtractor(AMBIX, settings)
    return _ARRAY_EXTRACTORS[array.features](array, settings)


def feature_extractor(
    microphone: Microphone = AMBIX,
    settings: FeatureSettings = DEFAULT_FEATURES,
    inputs: Inputs = "features",
) -> FeatureExtractor:
    """Likewise, for a network that takes either features or the waveform."""
    spectral = spectral_extractor(microphone, settings)
    if inputs == "waveform":
        return WaveformExtractor(spectral.microphone, settings, spectral)
    return spectral


def extract_features(
    waveform: np.ndarray,
    microphone: Microphone = AMBIX,
    settings: FeatureSettings = DEFAULT_FEATURES,
) -> np.ndarray:
    """Features (frames, bands, planes) of AmbiX or an array's signals, at the settings' rate."""
    return spectral_extractor(microphone, settings).extract(waveform)
