"""Finding claps in a recording, and the spatial signature of each one's direct sound."""

import numpy as np

from keras_seld.utils.constants import SAMPLE_RATE

_STEP_SAMPLES = 24
_QUIET_STEPS = 60
_PAUSE_STEPS = 200
_RISE_DB = 15
_RANGE_DB = 25
_BEFORE_SAMPLES, _DIRECT_SAMPLES = 60, 192
_FFT_SAMPLES = 256
_BAND = slice(4, 70)

HERTZ = np.fft.rfftfreq(_FFT_SAMPLES, 1 / SAMPLE_RATE)[_BAND]
"""The frequencies of a signature: 375 Hz to 6.5 kHz, which devices at 16 kHz record too."""


def find_claps(audio: np.ndarray) -> np.ndarray:
    """The first 5 ms (claps, channels, samples) of each sharp, loud onset in 24 kHz audio."""
    steps = len(audio) // _STEP_SAMPLES
    changes = np.diff(audio[: steps * _STEP_SAMPLES], axis=0, prepend=audio[:1])
    power = np.square(changes).reshape(steps, _STEP_SAMPLES * audio.shape[1]).mean(axis=1)
    before = np.convolve(np.r_[0, 0, power], np.full(_QUIET_STEPS, 1 / _QUIET_STEPS))[:steps]
    sharp = power > np.maximum(before, 1e-12) * 10 ** (_RISE_DB / 10)
    sharp &= power > power.max(initial=0) * 10 ** (-_RANGE_DB / 10)
    sharp[:_QUIET_STEPS] = sharp[steps - _DIRECT_SAMPLES // _STEP_SAMPLES :] = False
    onsets: list[int] = []
    for step in np.flatnonzero(sharp).tolist():
        if not onsets or step - onsets[-1] > _PAUSE_STEPS:
            onsets.append(step)
    first = np.array(onsets, int) * _STEP_SAMPLES - _BEFORE_SAMPLES
    return audio[first[:, None] + np.arange(_DIRECT_SAMPLES)].swapaxes(1, 2)


def signatures(claps: np.ndarray) -> np.ndarray:
    """Unit vectors (claps, frequencies, channels): how each clap's channels relate."""
    window = np.minimum(3 * np.hanning(_DIRECT_SAMPLES), 1)
    spectra = np.fft.rfft(claps * window, _FFT_SAMPLES)[..., _BAND].swapaxes(1, 2)
    return (spectra / (np.linalg.norm(spectra, axis=-1, keepdims=True) + 1e-20)).astype(
        np.complex64
    )
