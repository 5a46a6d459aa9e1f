"""Steady noise, which a model has to learn to pass over."""

from dataclasses import replace
from functools import cache

import numpy as np
import soxr
from numpy.random import Generator

from keras_seld.audio.acoustics import microphone_response, static_trajectory
from keras_seld.audio.microphones import AMBIX
from keras_seld.features import FeatureExtractor, SteeringExtractor, spectral_extractor
from keras_seld.training.pipeline.augment import smooth_curves
from keras_seld.training.pipeline.clips import NEPERS_PER_DB, Clip
from keras_seld.utils.constants import SAMPLE_RATE
from keras_seld.utils.geometry import DIPOLE_AXES, normalize

_SECONDS = 4
_ALONE = 0.2
_REFLECTIONS = 5
_REFLECTION_SAMPLES = (24, 500)
# The amplitude of a source over that of the diffuse noise, and the pitch of its hum in Hz.
_KINDS = ((0, 0), (0, 0), (0, 50), (0.3, 120), (1, 0), (1, 0), (2, 0), (2, 100), (4, 0), (30, 0))


def add_noise(clip: Clip, rng: Generator) -> None:
    """Add noise of a random colour, 3 to 30 dB under the clip. Now and then, leave only that."""
    extractor, bands = clip.extractor, clip.frequency_bands
    steered = isinstance(extractor, SteeringExtractor)
    bank = _noise_bank(spectral_extractor(AMBIX, extractor.settings) if steered else extractor)
    planes = bank[rng.integers(len(bank))]
    frames = (rng.integers(len(planes)) + np.arange(len(clip.planes))) % len(planes)
    noise = replace(clip, planes=planes.take(frames, axis=0))
    if steered and extractor.microphone.flat:
        noise.planes[:, AMBIX.channel_count + DIPOLE_AXES.index(2)] = 0
    colour = smooth_curves(rng, 4, 1, bands) + rng.uniform(-35, 5) * np.linspace(-0.5, 0.5, bands)
    gain = _mean_db(clip.first_channel_db(np.s_[::3]))
    gain -= _mean_db(noise.first_channel_db(np.s_[:10]) + colour)
    noise.amplify(colour + gain - rng.uniform(3, 30))
    if rng.random() < _ALONE:
        clip.planes, clip.targets = noise.planes, np.zeros_like(clip.targets)
    else:
        clip.add(noise)


def _mean_db(levels: np.ndarray) -> float:
    return float(10 * np.log10(np.mean(np.exp(levels * NEPERS_PER_DB))))


@cache
def _noise_bank(extractor: FeatureExtractor) -> list[np.ndarray]:
    """The planes of white noise: diffuse, from a fan in a room, and with a mains hum."""
    rng, response = np.random.default_rng(0), microphone_response(extractor.microphone.array)
    time = np.arange(_SECONDS * SAMPLE_RATE) / SAMPLE_RATE
    bank = []
    for direct, hum_hz in _KINDS:
        waveform = response.diffuse(
            rng.standard_normal((extractor.microphone.channel_count, len(time)))
        )
        source = direct * rng.standard_normal(time.shape)
        source += sum(np.sin(2 * np.pi * hum_hz * k * time) * 3 / k for k in range(1, 9))
        # Without reflections, a model would take every steady sound in a real room for an event.
        delays = [0, *rng.integers(*_REFLECTION_SAMPLES, _REFLECTIONS)]
        for delay, gain in zip(delays, [1, *rng.uniform(0, 0.5, _REFLECTIONS)], strict=True):
            place = static_trajectory(normalize(rng.standard_normal(3)))
            waveform += response.render(gain * np.roll(source, delay), place)
        samples = (0.01 * waveform.T).astype(np.float32)
        if extractor.settings.sample_rate != SAMPLE_RATE:
            samples = soxr.resample(samples, SAMPLE_RATE, extractor.settings.sample_rate)
        bank.append(extractor.to_planes(extractor.extract(samples))[1:])
    return bank
