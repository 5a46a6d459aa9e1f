"""Steady noise, which a model has to learn to pass over."""

from functools import cache

import numpy as np
from numpy.random import Generator

from keras_seld.corpus.cache import features_to_planes
from keras_seld.data.augment import NEPERS_PER_DB, add_sound, amplify, smooth_curve
from keras_seld.data.clips import Clip
from keras_seld.features import MEL_BANDS, SAMPLE_RATE, extract_features
from keras_seld.geometry import normalize, plane_wave_gains

_SECONDS = 4
_ALONE = 0.1


def add_noise(clip: Clip, rng: Generator) -> None:
    """Add noise of a random colour, 3 to 30 dB under the clip. Now and then, leave only that."""
    bank = _noise_bank()
    kind = bank[rng.integers(len(bank))]
    frames = (rng.integers(len(kind)) + np.arange(len(clip.planes))) % len(kind)
    noise = Clip(kind[frames], clip.targets, clip.weights)
    colour = smooth_curve(rng, 4) + rng.uniform(-35, 5) * np.linspace(-0.5, 0.5, MEL_BANDS)
    gain = _mean_db(clip.levels[:, 0]) - _mean_db(noise.levels[:10, 0] + colour)
    amplify(noise, colour + gain - rng.uniform(3, 30))
    if rng.random() < _ALONE:
        clip.planes, clip.targets = noise.planes, np.zeros_like(clip.targets)
    else:
        add_sound(clip, noise.planes)


def _mean_db(levels: np.ndarray) -> float:
    return float(10 * np.log10(np.mean(np.exp(levels * NEPERS_PER_DB))))


@cache
def _noise_bank() -> list[np.ndarray]:
    """The planes of white noise: diffuse, from one direction, and with a mains hum."""
    rng = np.random.default_rng(0)
    time = np.arange(_SECONDS * SAMPLE_RATE)[:, None] / SAMPLE_RATE
    bank = []
    for direct, hum_hz in zip(
        (0, 0, 0, 0, 1, 3, 30, 0.3), (0, 0, 0, 50, 0, 0, 0, 120), strict=True
    ):
        waveform = rng.standard_normal((len(time), 4)) * [1, 3**-0.5, 3**-0.5, 3**-0.5]
        source = direct * rng.standard_normal(time.shape)
        source += sum(np.sin(2 * np.pi * hum_hz * k * time) * 3 / k for k in range(1, 9))
        waveform += source * plane_wave_gains(normalize(rng.standard_normal(3)))
        bank.append(features_to_planes(extract_features(0.01 * waveform))[1:])
    return bank
