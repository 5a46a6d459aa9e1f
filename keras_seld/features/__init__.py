"""What networks are fed. Each formula is written once, for NumPy and `keras.ops`."""

from functools import lru_cache

from keras_seld.audio.microphones import AMBIX, Microphone, Tetrahedral
from keras_seld.features.extractor import FeatureExtractor
from keras_seld.features.foa import IntensityExtractor
from keras_seld.features.gcc_phat import GccPhatExtractor
from keras_seld.features.salsa_lite import SalsaLiteExtractor
from keras_seld.features.settings import DEFAULT_FEATURES, FeatureSettings, Inputs
from keras_seld.features.spectral import SpectralExtractor
from keras_seld.features.steering import SteeringExtractor
from keras_seld.features.waveform import WaveformExtractor
from keras_seld.utils.errors import SELDError

WAVEFORM_ONLY = (
    "the model takes an ambisonic waveform, and an array gives only features; use a model that "
    "takes features, or if this is an older export, export it again"
)

_ARRAY_EXTRACTORS: dict[str, type[SpectralExtractor]] = {
    "gcc_phat": GccPhatExtractor,
    "salsa_lite": SalsaLiteExtractor,
    "steering": SteeringExtractor,
}


@lru_cache(maxsize=64)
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
        if isinstance(microphone, Tetrahedral):
            spectral = spectral_extractor(AMBIX, settings)
        if isinstance(spectral, SteeringExtractor):
            raise SELDError(WAVEFORM_ONLY)
        return WaveformExtractor(spectral.microphone, settings, spectral)
    return spectral
