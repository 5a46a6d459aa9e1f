"""What networks are fed. Each formula is written once, for NumPy and `keras.ops`."""

from keras_seld.features.base import FeatureSet
from keras_seld.features.extraction import FOA, extract_features, feature_set, stream_features
from keras_seld.features.spectra import (
    FEATURE_SETTINGS,
    FFT_SAMPLES,
    HANN_WINDOW,
    HOP_SAMPLES,
    MEL_BANDS,
    NEUTRAL_DB,
    SILENCE_DB,
    WINDOW_SAMPLES,
    mel_bank,
)
from keras_seld.utils.constants import FRAMES_PER_LABEL, LABEL_FRAME_SAMPLES, SAMPLE_RATE

__all__ = [
    "FEATURE_SETTINGS",
    "FFT_SAMPLES",
    "FOA",
    "FRAMES_PER_LABEL",
    "HANN_WINDOW",
    "HOP_SAMPLES",
    "LABEL_FRAME_SAMPLES",
    "MEL_BANDS",
    "NEUTRAL_DB",
    "SAMPLE_RATE",
    "SILENCE_DB",
    "WINDOW_SAMPLES",
    "FeatureSet",
    "extract_features",
    "feature_set",
    "mel_bank",
    "stream_features",
]
