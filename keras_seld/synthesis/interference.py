"""Sounds of no class, which are never the same twice. A model learns to pass over their like."""

import numpy as np
from numpy.random import Generator
from scipy.signal import fftconvolve

from keras_seld.synthesis.generated import (
    coloured_noise,
    noise_band,
    random_curve,
    random_time,
    tone,
)
from keras_seld.utils.constants import SAMPLE_RATE


def interference(rng: Generator) -> np.ndarray:
    generators = (_swell, _strikes, _strikes, _crackle, _crackle, _notes)
    return generators[rng.integers(len(generators))](rng)


def _swell(rng: Generator) -> np.ndarray:
    """A rumble, whoosh, whine or chord that swells and fades."""
    time = random_time(rng, 0.3, 5)
    if rng.random() < 0.6:
        carrier = noise_band(rng, len(time), _log_uniform(rng, 60, 9000), rng.uniform(0.2, 2.5))
    else:
        drift = np.exp(rng.uniform(0, 0.1) * random_curve(rng, len(time), rng.integers(2, 5)))
        pitches = [_log_uniform(rng, 60, 3000) for _ in range(rng.integers(1, 4))]
        carrier = np.sum([tone(hertz * drift, int(rng.integers(1, 7))) for hertz in pitches], 0)
    return carrier * _envelope(rng, len(time), rng.integers(2, 7))


def _strikes(rng: Generator) -> np.ndarray:
    """One object that is struck once, in a rhythm, or at random: clicks, steps, thuds, clinks."""
    decay = _log_uniform(rng, 0.004, 0.15)
    time = np.arange(int((0.1 + 5 * decay) * SAMPLE_RATE)) / SAMPLE_RATE
    strike = _rough_noise(rng, len(time)) * np.exp(-time / (decay * rng.uniform(0.2, 1)))
    lowest, ringing = _log_uniform(rng, 50, 4000), _log_uniform(rng, 0.1, 3)
    for hertz in (lowest * rng.uniform(1, 5, rng.integers(7))).clip(max=11_000):
        ring = np.exp(-time / (decay * rng.uniform(0.3, 1)))
        strike += ringing * rng.random() * np.sin(2 * np.pi * hertz * time) * ring
    strike *= np.minimum(time / _log_uniform(rng, 0.0005, 0.03), 1)
    gaps = _log_uniform(rng, 0.1, 0.8) * np.exp(rng.normal(0, rng.random(), rng.integers(7)))
    starts = (np.r_[0, gaps.clip(max=1).cumsum()] * SAMPLE_RATE).astype(int)
    pulses = np.zeros(starts[-1] + 1)
    pulses[starts] = np.exp(rng.normal(0, 0.5, len(starts)))
    return fftconvolve(pulses, strike)


def _crackle(rng: Generator) -> np.ndarray:
    """Noise in grains, from sparse to dense: rustling, scraping, dripping, frying."""
    samples = len(random_time(rng, 0.2, 3))
    knots = 2 + int(_log_uniform(rng, 5, 400) * samples / SAMPLE_RATE)
    grains = np.exp(rng.uniform(0.3, 2) * random_curve(rng, samples, knots))
    return _rough_noise(rng, samples) * grains * _envelope(rng, samples, rng.integers(2, 12))


def _notes(rng: Generator) -> np.ndarray:
    """A few plucked or held notes of one instrument."""
    root, harmonics = _log_uniform(rng, 70, 900), int(rng.integers(2, 14))
    rolloff, decay = rng.uniform(0.6, 2), _log_uniform(rng, 0.08, 2)
    notes = []
    for semitones in rng.integers(13, size=rng.integers(1, 8)):
        time = random_time(rng, 0.12, 0.7)
        edges = np.minimum(np.minimum(time, time[::-1]) / 0.005, 1)
        hertz = np.full(len(time), root * 2 ** (semitones / 12))
        notes.append(tone(hertz, harmonics, rolloff) * np.exp(-time / decay) * edges)
    return np.concatenate(notes)


def _rough_noise(rng: Generator, samples: int) -> np.ndarray:
    """Noise with a tilt and with resonances, as anything has that is not electronic."""
    knots = np.linspace(0, 12_000**0.5, rng.integers(4, 60))
    decibels = rng.normal(0, 6, len(knots)) + np.linspace(0, rng.uniform(-55, 15), len(knots))
    return coloured_noise(
        rng, samples, lambda hz: 10 ** (np.interp(hz**0.5, knots, decibels) / 20)
    )[0]


def _envelope(rng: Generator, samples: int, knots: int | np.integer) -> np.ndarray:
    arch = np.sin(np.linspace(0, np.pi, samples)).clip(0) ** 0.5
    return arch * np.exp(0.5 * random_curve(rng, samples, knots))


def _log_uniform(rng: Generator, lowest: float, highest: float) -> float:
    return float(np.exp(rng.uniform(np.log(lowest), np.log(highest))))
