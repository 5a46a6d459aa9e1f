"""What every kind of room does: it puts a sound somewhere, and says from where it is heard."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from scipy.fft import irfft, next_fast_len, rfft

from keras_seld.synthesis.clips import Sound


class Rendering(NamedTuple):
    """A sound in a room.

    Attributes:
        audio: (4, samples), starting with the direct sound.
        directions: (label frames, 3).
        metres: (label frames,); NaN if not known.
    """

    audio: np.ndarray
    directions: np.ndarray
    metres: np.ndarray


class Room(Protocol):
    @property
    def name(self) -> str: ...

    def render(self, sound: Sound, rng: Generator, degrees_per_second: float) -> Rendering: ...


def convolve_along(samples: np.ndarray, responses: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Convolve with responses (n, 4, taps) that each hold at one of the times, in samples.

    In between, the sound fades from one response to the next. Returns (4, samples + taps - 1).
    """
    taps = responses.shape[-1]
    audio = np.zeros((4, len(samples) + taps - 1), np.float32)
    borders = np.r_[0, times, len(samples)].astype(int).clip(0, len(samples))
    for index, response in enumerate(responses):
        start, stop = borders[index], borders[index + 2]
        fade = np.interp(np.arange(start, stop), times, np.arange(len(times)) == index)
        length = stop - start + taps - 1
        size = next_fast_len(length, real=True)
        spectrum = rfft(samples[start:stop] * fade.astype(np.float32), size) * rfft(response, size)
        audio[:, start : start + length] += irfft(spectrum, size)[:, :length]
    return audio
