"""The window, the mel filters and the levels that all spectral features share."""

from functools import cache

import numpy as np

from keras_seld.features.settings import FeatureSettings
from keras_seld.utils.tensors import Ops, Tensor

SILENCE_DB = -100.0
NEUTRAL_DB = -50.0
"""The level that models scale to zero, and that masks fill with."""

_BANDS_PER_BLOCK = 8


@cache
def hann_window(settings: FeatureSettings) -> np.ndarray:
    """The periodic Hann window, (window samples,)."""
    return np.hanning(settings.window_samples + 1)[:-1].astype(np.float32)


def bin_frequencies(settings: FeatureSettings) -> np.ndarray:
    """The frequency of each FFT bin, in Hz."""
    return np.fft.rfftfreq(settings.fft_samples, 1 / settings.sample_rate)


@cache
def mel_bank(settings: FeatureSettings) -> np.ndarray:
    """librosa's Slaney filters, as (FFT bins, bands)."""
    from librosa.filters import mel  # takes a second, which running a TFLite file never spends

    bank = mel(sr=settings.sample_rate, n_fft=settings.fft_samples, n_mels=settings.mel_bands)
    return np.ascontiguousarray(bank.T)


def to_mel(spectrum: Tensor, settings: FeatureSettings, ops: Ops = np) -> Tensor:
    """(..., bands) from (..., FFT bins)."""
    parts = [ops.matmul(spectrum[..., bins], filters) for bins, filters in _mel_blocks(settings)]
    return ops.concatenate(parts, axis=-1)


def to_decibels(power: Tensor, ops: Ops = np) -> Tensor:
    """Levels in dB, with a floor at `SILENCE_DB`."""
    return ops.log(ops.maximum(power, 10 ** (SILENCE_DB / 10))) * float(10 / np.log(10))


@cache
def _mel_blocks(settings: FeatureSettings) -> list[tuple[slice, np.ndarray]]:
    """The parts of the bank that are not zero: an eighth of the work, and of the file size."""
    blocks = []
    for filters in np.array_split(mel_bank(settings), settings.mel_bands // _BANDS_PER_BLOCK, 1):
        used = np.flatnonzero(filters.any(axis=1))
        bins = slice(int(used[0]), int(used[-1]) + 1)
        blocks.append((bins, np.ascontiguousarray(filters[bins])))
    return blocks
