"""Sounds made from formulas: a few classes for the demo, and interference of no class."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq

from keras_seld.features import SAMPLE_RATE


def coloured_noise(
    rng: Generator, samples: int, gain: Callable[[np.ndarray], np.ndarray], channels: int = 1
) -> np.ndarray:
    """(channels, samples) of noise at unit power, with `gain(hertz)` as its spectrum."""
    size = next_fast_len(samples, real=True)
    spectrum = rfft(rng.standard_normal((channels, size), np.float32))
    noise = irfft(spectrum * gain(rfftfreq(size, 1 / SAMPLE_RATE)).astype(np.float32), size)
    return noise[:, :samples] / noise.std()


def _time(rng: Generator, shortest: float, longest: float) -> np.ndarray:
    return np.arange(int(rng.uniform(shortest, longest) * SAMPLE_RATE)) / SAMPLE_RATE


def _tone(hertz: np.ndarray, harmonics: int = 1, rolloff: float = 1.0) -> np.ndarray:
    phase = 2 * np.pi * np.cumsum(hertz) / SAMPLE_RATE
    count = max(min(harmonics, int(0.45 * SAMPLE_RATE / hertz.max())), 1)
    return np.sum([np.sin(k * phase) / k**rolloff for k in range(1, count + 1)], axis=0)


def _band(rng: Generator, samples: int, centre_hertz: float, octaves: float) -> np.ndarray:
    def gain(hertz: np.ndarray) -> np.ndarray:
        return np.exp(-((np.log2((hertz + 1) / centre_hertz) / octaves) ** 2))

    return coloured_noise(rng, samples, gain)[0]


def _alarm(rng: Generator) -> np.ndarray:
    time = _time(rng, 1, 2.5)
    high = np.sin(2 * np.pi * rng.uniform(2, 4) * time) > 0
    return _tone(rng.uniform(600, 900) * (1 + 0.3 * high), harmonics=9)


def _bird(rng: Generator) -> np.ndarray:
    cycle = _time(rng, 0.7, 2) * rng.uniform(5, 9) % 1
    sweep = rng.uniform(2500, 3500) * (1 + rng.uniform(0.3, 0.8) * cycle)
    return _tone(sweep, harmonics=2) * np.sin(np.pi * cycle) ** 2


def _engine(rng: Generator) -> np.ndarray:
    time = _time(rng, 1.5, 3.5)
    return _tone(rng.uniform(60, 110) * (1 + 0.15 * time), harmonics=30, rolloff=0.6)


def _knock(rng: Generator) -> np.ndarray:
    time = _time(rng, 0.6, 1.5)
    since = time % rng.uniform(0.12, 0.22)
    return _band(rng, len(time), rng.uniform(300, 700), 2) * np.exp(-since / 0.02)


def _spray(rng: Generator) -> np.ndarray:
    time = _time(rng, 0.6, 2)
    return _band(rng, len(time), rng.uniform(5000, 8000), 1.2) * np.minimum(time / 0.05, 1)


BUILT_IN_SOUNDS: dict[str, Callable[[Generator], np.ndarray]] = {
    "alarm": _alarm,
    "bird": _bird,
    "engine": _engine,
    "knock": _knock,
    "spray": _spray,
}


def write_built_in_sounds(folder: Path, *, clips_per_class: int = 20) -> None:
    """Write a folder of clips for each built-in class, as `synthesize` takes them."""
    for index, (name, make) in enumerate(BUILT_IN_SOUNDS.items()):
        (folder / name).mkdir(parents=True)
        for number in range(clips_per_class):
            samples = make(np.random.default_rng([index, number]))
            path = folder / name / f"{name}{number:02d}.wav"
            soundfile.write(path, 0.5 * samples / np.abs(samples).max(), SAMPLE_RATE)


def interference(rng: Generator) -> np.ndarray:
    """A rumble, whoosh, whine or chord that swells and fades, and is never the same twice."""
    time = _time(rng, 0.3, 5)

    def wander(most_knots: int) -> np.ndarray:
        knots = rng.standard_normal(rng.integers(2, most_knots + 1))
        return np.interp(time, np.linspace(0, time[-1], len(knots)), knots)

    if rng.random() < 0.6:
        centre = np.exp(rng.uniform(np.log(60), np.log(9000)))
        carrier = _band(rng, len(time), centre, rng.uniform(0.2, 2.5))
    else:
        pitches = np.exp(rng.uniform(np.log(60), np.log(3000), rng.integers(1, 4)))
        drift = np.exp(rng.uniform(0, 0.1) * wander(4))
        carrier = np.sum(
            [_tone(pitch * drift, int(rng.integers(1, 7))) for pitch in pitches], axis=0
        )
    return carrier * np.exp(0.5 * wander(6)) * np.sin(np.pi * time / time[-1]).clip(0) ** 0.5
