"""The frames, bands and levels that all kinds of features share."""

from functools import cache

import numpy as np

from keras_seld.utils.constants import SAMPLE_RATE
from keras_seld.utils.tensors import Ops, Tensor

HOP_SAMPLES = 480
WINDOW_SAMPLES = 2 * HOP_SAMPLES
FFT_SAMPLES = 1024
MEL_BANDS = 64
BIN_HERTZ = np.fft.rfftfreq(FFT_SAMPLES, 1 / SAMPLE_RATE)


SILENCE_DB = -100.0
NEUTRAL_DB = -50.0
"""The level that models scale to zero, and that masks fill with."""

FEATURE_SETTINGS = {
    "sample_rate": SAMPLE_RATE,
    "hop_samples": HOP_SAMPLES,
    "window_samples": WINDOW_SAMPLES,
    "fft_samples": FFT_SAMPLES,
    "mel_bands": MEL_BANDS,
}

HANN_WINDOW = np.hanning(WINDOW_SAMPLES + 1)[:-1].astype(np.float32)

_BANDS_PER_BLOCK = 8


@cache
def mel_bank() -> np.ndarray:
    """librosa's Slaney filters, as (FFT bins, bands)."""
    from librosa.filters import mel  # takes a second, which running a TFLite file never spends

    return np.ascontiguousarray(mel(sr=SAMPLE_RATE, n_fft=FFT_SAMPLES, n_mels=MEL_BANDS).T)


@cache
def _mel_blocks() -> list[tuple[slice, np.ndarray]]:
    """The parts of the bank that are not zero: an eighth of the work, and of the file size."""
    blocks = []
    for filters in np.split(mel_bank(), MEL_BANDS // _BANDS_PER_BLOCK, axis=1):
        used = np.flatnonzero(filters.any(axis=1))
        bins = slice(int(used[0]), int(used[-1]) + 1)
        blocks.append((bins, np.ascontiguousarray(filters[bins])))
    return blocks


def mel(spectrum: Tensor, ops: Ops = np) -> Tensor:
    """(..., bands) from (..., bins)."""
    parts = [ops.matmul(spectrum[..., bins], filters) for bins, filters in _mel_blocks()]
    return ops.concatenate(parts, axis=-1)


def decibels(power: Tensor, ops: Ops = np) -> Tensor:
    return ops.log(ops.maximum(power, 10 ** (SILENCE_DB / 10))) * float(10 / np.log(10))
