"""Steady noise, which a model has to learn to pass over."""

from functools import cache

import numpy as np
from numpy.random import Generator

from keras_seld.audio.acoustics import from_one, microphone
from keras_seld.features import FeatureSet, extract_features
from keras_seld.training.pipeline.augment import NEPERS_PER_DB, add_sound, amplify, smooth_curves
from keras_seld.training.pipeline.clips import Clip
from keras_seld.utils.constants import SAMPLE_RATE
from keras_seld.utils.geometry import normalize

_SECONDS = 4
_ALONE = 0.1


def add_noise(clip: Clip, rng: Generator) -> None:
    """Add noise of a random colour, 3 to 30 dB under the clip. Now and then, leave only that."""
    bank, bands = _noise_bank(clip.kind), clip.kind.bands
    planes = bank[rng.integers(len(bank))]
    frames = (rng.integers(len(planes)) + np.arange(len(clip.planes))) % len(planes)
    noise = Clip(planes.take(frames, axis=0), clip.targets, clip.weights, clip.kind)
    colour = smooth_curves(rng, 4, 1, bands) + rng.uniform(-35, 5) * np.linspace(-0.5, 0.5, bands)
    gain = _mean_db(clip.levels[::3, 0]) - _mean_db(noise.levels[:10, 0] + colour)
    amplify(noise, colour + gain - rng.uniform(3, 30))
    if rng.random() < _ALONE:
        clip.planes, clip.targets = noise.planes, np.zeros_like(clip.targets)
    else:
        add_sound(clip, noise)


def _mean_db(levels: np.ndarray) -> float:
    return float(10 * np.log10(np.mean(np.exp(levels * NEPERS_PER_DB))))


@cache
def _noise_bank(kind: FeatureSet) -> list[np.ndarray]:
    """The planes of white noise: diffuse, from one direction, and with a mains hum."""
    rng, hearing = np.random.default_rng(0), microphone(kind.array)
    time = np.arange(_SECONDS * SAMPLE_RATE) / SAMPLE_RATE
    bank = []
    for direct, hum_hz in zip(
        (0, 0, 0, 0, 1, 3, 30, 0.3), (0, 0, 0, 50, 0, 0, 0, 120), strict=True
    ):
        waveform = hearing.diffuse(rng.standard_normal((4, len(time))))
        source = direct * rng.standard_normal(time.shape)
        source += sum(np.sin(2 * np.pi * hum_hz * k * time) * 3 / k for k in range(1, 9))
        waveform += hearing.hear(source, from_one(normalize(rng.standard_normal(3))))
        bank.append(kind.to_planes(extract_features(0.01 * waveform.T, kind))[1:])
    return bank
