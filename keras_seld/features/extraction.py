"""Features of audio on the host, in NumPy."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from keras_seld.audio.microphones import MicArray
from keras_seld.features.base import FeatureSet
from keras_seld.features.foa import Intensity
from keras_seld.features.gcc_phat import GccPhat
from keras_seld.features.salsa_lite import SalsaLite
from keras_seld.features.spectra import FFT_SAMPLES, HANN_WINDOW, HOP_SAMPLES, WINDOW_SAMPLES
from keras_seld.utils.constants import LABEL_FRAME_SAMPLES

FOA = Intensity()

_FRAMES_PER_CHUNK = 100  # few enough for the spectra to stay in the processor's cache


@cache
def feature_set(array: MicArray | None) -> FeatureSet:
    if array is None:
        return FOA
    return {"gcc_phat": GccPhat, "salsa_lite": SalsaLite}[array.features](array)


def extract_features(
    waveform: np.ndarray, kind: FeatureSet = FOA, *, history: np.ndarray | None = None
) -> np.ndarray:
    """Features (samples // 480, bands, planes) of audio (samples, 4) at 24 kHz.

    `history` is the 480 samples before the waveform; at the start of a recording, silence.
    """
    from scipy.fft import rfft  # slow to import, like librosa

    frames = len(waveform) // HOP_SAMPLES
    features = np.empty((frames, kind.planes, kind.bands), np.float32)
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
        planes = kind.compute(spectrum.real.copy(), spectrum.imag.copy())[0]
        features[start : start + _FRAMES_PER_CHUNK] = planes.swapaxes(0, 1)
    return features.swapaxes(1, 2)


def stream_features(blocks: Iterable[np.ndarray], kind: FeatureSet = FOA) -> Iterator[np.ndarray]:
    """The features of audio that comes in blocks of any size, block by block.

    Silence completes the last label frame, so the frames add up to a multiple of five.
    """
    pending = np.zeros((HOP_SAMPLES, 4), np.float32)
    for block in blocks:
        pending = np.concatenate([pending, block])
        usable = (len(pending) - HOP_SAMPLES) // LABEL_FRAME_SAMPLES * LABEL_FRAME_SAMPLES
        if usable:
            history, waveform = pending[:HOP_SAMPLES], pending[HOP_SAMPLES:][:usable]
            yield extract_features(waveform, kind, history=history)
            pending = pending[usable:]
    if len(pending) > HOP_SAMPLES:
        tail = np.pad(pending, [(0, HOP_SAMPLES + LABEL_FRAME_SAMPLES - len(pending)), (0, 0)])
        yield extract_features(tail[HOP_SAMPLES:], kind, history=tail[:HOP_SAMPLES])
