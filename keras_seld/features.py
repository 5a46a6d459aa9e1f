"""Log-mel and intensity features. The formulas are written once, for NumPy and `keras.ops`."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from keras_seld.events import LABEL_FRAMES_PER_SECOND
from keras_seld.tensors import Ops, Tensor

SAMPLE_RATE = 24_000
HOP_SAMPLES = 480
WINDOW_SAMPLES = 2 * HOP_SAMPLES
FFT_SAMPLES = 1024
MEL_BANDS = 64
PLANES = 7
"""Log-mel power of W, Y, Z and X in dB, then intensity along y, z and x."""

LABEL_FRAME_SAMPLES = SAMPLE_RATE // LABEL_FRAMES_PER_SECOND
FRAMES_PER_LABEL = LABEL_FRAME_SAMPLES // HOP_SAMPLES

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
_FRAMES_PER_CHUNK = 100  # few enough for the spectra to stay in the processor's cache


@cache
def mel_bank() -> np.ndarray:
    """librosa's Slaney filters, as (FFT bins, bands)."""
    from librosa.filters import mel  # takes a second, which running a TFLite file never spends

    return np.ascontiguousarray(mel(sr=SAMPLE_RATE, n_fft=FFT_SAMPLES, n_mels=MEL_BANDS).T)


@cache
def mel_sums() -> np.ndarray:
    """(bands,): dividing intensity by these gives each band's mean, which lies within ±1."""
    return mel_bank().sum(axis=0)


@cache
def _mel_blocks() -> list[tuple[slice, np.ndarray]]:
    """The parts of the bank that are not zero: an eighth of the work, and of the file size."""
    blocks = []
    for filters in np.split(mel_bank(), MEL_BANDS // _BANDS_PER_BLOCK, axis=1):
        used = np.flatnonzero(filters.any(axis=1))
        bins = slice(int(used[0]), int(used[-1]) + 1)
        blocks.append((bins, np.ascontiguousarray(filters[bins])))
    return blocks


def foa_planes(real: Tensor, imaginary: Tensor, ops: Ops = np) -> Tensor:
    """Features (batch, 7, frames, bands) from an AmbiX spectrum (batch, 4, frames, bins)."""

    def mel(spectrum: Tensor) -> Tensor:
        parts = [ops.matmul(spectrum[..., bins], filters) for bins, filters in _mel_blocks()]
        return ops.concatenate(parts, axis=-1)

    power = real * real + imaginary * imaginary
    energy = 1e-8 + power[:, :1] + (power[:, 1:2] + power[:, 2:3] + power[:, 3:]) / 3
    intensity = (real[:, :1] * real[:, 1:] + imaginary[:, :1] * imaginary[:, 1:]) / energy
    decibels = ops.log(ops.maximum(mel(power), 10 ** (SILENCE_DB / 10))) * float(10 / np.log(10))
    return ops.concatenate([decibels, mel(intensity)], axis=1)


def extract_features(waveform: np.ndarray, *, history: np.ndarray | None = None) -> np.ndarray:
    """Features (samples // 480, 64, 7) of AmbiX audio (samples, 4) at 24 kHz.

    `history` is the 480 samples before the waveform; at the start of a recording, silence.
    """
    from scipy.fft import rfft  # slow to import, like librosa

    frames = len(waveform) // HOP_SAMPLES
    features = np.empty((frames, PLANES, MEL_BANDS), np.float32)
    signal = np.empty((4, frames + 1, HOP_SAMPLES), np.float32)
    signal[:, 0] = 0 if history is None else history.T
    signal.reshape(4, -1)[:, HOP_SAMPLES:] = waveform[: frames * HOP_SAMPLES].T
    # Where the window sits in the FFT turns the phase of all channels alike, which cancels.
    windowed = np.zeros((4, _FRAMES_PER_CHUNK, FFT_SAMPLES), np.float32)
    for start in range(0, frames, _FRAMES_PER_CHUNK):
        hops = signal[:, start : start + _FRAMES_PER_CHUNK + 1]
        chunk = windowed[:, : hops.shape[1] - 1]
        np.multiply(hops[:, :-1], HANN_WINDOW[:HOP_SAMPLES], chunk[..., :HOP_SAMPLES])
        np.multiply(hops[:, 1:], HANN_WINDOW[HOP_SAMPLES:], chunk[..., HOP_SAMPLES:WINDOW_SAMPLES])
        spectrum = rfft(chunk)[None]
        planes = foa_planes(spectrum.real.copy(), spectrum.imag.copy())[0]
        features[start : start + _FRAMES_PER_CHUNK] = planes.swapaxes(0, 1)
    return features.swapaxes(1, 2)


def stream_features(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The features of audio that comes in blocks of any size, block by block.

    Silence completes the last label frame, so the frames add up to a multiple of five.
    """
    pending = np.zeros((HOP_SAMPLES, 4), np.float32)
    for block in blocks:
        pending = np.concatenate([pending, block])
        usable = (len(pending) - HOP_SAMPLES) // LABEL_FRAME_SAMPLES * LABEL_FRAME_SAMPLES
        if usable:
            yield extract_features(pending[HOP_SAMPLES:][:usable], history=pending[:HOP_SAMPLES])
            pending = pending[usable:]
    if len(pending) > HOP_SAMPLES:
        tail = np.pad(pending, [(0, HOP_SAMPLES + LABEL_FRAME_SAMPLES - len(pending)), (0, 0)])
        yield extract_features(tail[HOP_SAMPLES:], history=tail[:HOP_SAMPLES])
