"""Sounds made from formulas: tones and noises, and of those a few classes for the demo."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq

from keras_seld.synthesis.sounds import write_wav
from keras_seld.utils.constants import SAMPLE_RATE


def coloured_noise(
    rng: Generator, samples: int, gain: Callable[[np.ndarray], np.ndarray], channels: int = 1
) -> np.ndarray:
    """(channels, samples) of noise at unit power, with `gain(hertz)` as its spectrum."""
    size = next_fast_len(samples, real=True)
    spectrum = rfft(rng.standard_normal((channels, size), np.float32))
    noise = irfft(spectrum * gain(rfftfreq(size, 1 / SAMPLE_RATE)).astype(np.float32), size)
    return noise[:, :samples] / noise.std()


def random_time(rng: Generator, shortest: float, longest: float) -> np.ndarray:
    """The time of each sample, in seconds, of a sound of random length."""
    return np.arange(int(rng.uniform(shortest, longest) * SAMPLE_RATE)) / SAMPLE_RATE


def random_curve(rng: Generator, samples: int, knots: int | np.integer) -> np.ndarray:
    """Straight lines between evenly spaced knots, which are drawn from a standard normal."""
    return np.interp(np.linspace(0, knots - 1, samples), range(knots), rng.standard_normal(knots))


def tone(hertz: np.ndarray, harmonics: int = 1, rolloff: float = 1.0) -> np.ndarray:
    phase = 2 * np.pi * np.cumsum(hertz) / SAMPLE_RATE
    count = max(min(harmonics, int(0.45 * SAMPLE_RATE / hertz.max())), 1)
    return np.sum([np.sin(k * phase) / k**rolloff for k in range(1, count + 1)], axis=0)


def noise_band(rng: Generator, samples: int, centre_hertz: float, octaves: float) -> np.ndarray:
    def gain(hertz: np.ndarray) -> np.ndarray:
        return np.exp(-((np.log2((hertz + 1) / centre_hertz) / octaves) ** 2))

    return coloured_noise(rng, samples, gain)[0]


def _alarm(rng: Generator) -> np.ndarray:
    time = random_time(rng, 1, 2.5)
    high = np.sin(2 * np.pi * rng.uniform(2, 4) * time) > 0
    return tone(rng.uniform(600, 900) * (1 + 0.3 * high), harmonics=9)


def _bird(rng: Generator) -> np.ndarray:
    cycle = random_time(rng, 0.7, 2) * rng.uniform(5, 9) % 1
    sweep = rng.uniform(2500, 3500) * (1 + rng.uniform(0.3, 0.8) * cycle)
    return tone(sweep, harmonics=2) * np.sin(np.pi * cycle) ** 2


def _engine(rng: Generator) -> np.ndarray:
    time = random_time(rng, 1.5, 3.5)
    return tone(rng.uniform(60, 110) * (1 + 0.15 * time), harmonics=30, rolloff=0.6)


def _knock(rng: Generator) -> np.ndarray:
    time = random_time(rng, 0.6, 1.5)
    since = time % rng.uniform(0.12, 0.22)
    return noise_band(rng, len(time), rng.uniform(300, 700), 2) * np.exp(-since / 0.02)


def _spray(rng: Generator) -> np.ndarray:
    time = random_time(rng, 0.6, 2)
    return noise_band(rng, len(time), rng.uniform(5000, 8000), 1.2) * np.minimum(time / 0.05, 1)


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
            write_wav(path, 0.5 * samples / np.abs(samples).max(), SAMPLE_RATE)
