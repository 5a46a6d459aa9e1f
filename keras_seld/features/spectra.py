"""The window, the mel filters and the levels that all spectral features share."""

from functools import cache

import numpy as np

from keras_seld.features.settings import FeatureSettings
from keras_seld.utils.tensors import Ops, Tensor

SILENCE_DB = -100.0
NEUTRAL_DB = -50.0
"""The level that models scale to zero, and that masks fill with."""

_BANDS_PER_BLOCK = 8
_USABLE_FRACTION = 0.44  # of a sample rate; above it, every resampler filters in its own way


@cache
def hann_window(settings: FeatureSettings) -> np.ndarray:
    """The periodic Hann window, (window samples,)."""
    return np.hanning(settings.window_samples + 1)[:-1].astype(np.float32)


def bin_frequencies(settings: FeatureSettings) -> np.ndarray:
    """The frequency of each FFT bin, in Hz."""
    return np.fft.rfftfreq(settings.fft_samples, 1 / settings.sample_rate)


def recorded_bins(settings: FeatureSettings, device_rate: int) -> np.ndarray:
    """(FFT bins,): 1 where a device with that sample rate records the frequency, and else 0."""
    highest = _USABLE_FRACTION * device_rate if device_rate < settings.sample_rate else np.inf
    return (bin_frequencies(settings) <= highest).astype(np.float32)


@cache
def mel_bank(settings: FeatureSettings) -> np.ndarray:
    """Slaney's triangular filters as (FFT bins, bands), equal to librosa's.

    They are computed here, since importing librosa takes longer than a short prediction.
    """
    step = np.log(6.4) / 27  # of the logarithm of the frequency, above 15 mels or 1 kHz
    mels = np.linspace(0, 15 + np.log(settings.sample_rate / 2000) / step, settings.mel_bands + 2)
    edges = np.where(mels < 15, 200 / 3 * mels, 1000 * np.exp(step * (mels - 15)))
    offsets, widths = bin_frequencies(settings)[:, None] - edges, np.diff(edges)
    slopes = np.minimum(offsets[:, :-2] / widths[:-1], -offsets[:, 2:] / widths[1:])
    return (slopes.clip(0).astype(np.float32) * (2 / (edges[2:] - edges[:-2]))).astype(np.float32)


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
