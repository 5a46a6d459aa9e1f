"""Wordless speech from a source and a filter, in as many voices as are asked for."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d
from scipy.signal import istft, stft

from keras_seld.synthesis.generated import random_curve
from keras_seld.utils.constants import SAMPLE_RATE

_HOP_SAMPLES = 120
_STEPS_PER_SECOND = SAMPLE_RATE // _HOP_SAMPLES
_FRAMING = {"nperseg": 4 * _HOP_SAMPLES, "noverlap": 3 * _HOP_SAMPLES}
_HERTZ = np.fft.rfftfreq(4 * _HOP_SAMPLES, 1 / SAMPLE_RATE).astype(np.float32)


class _Phone(NamedTuple):
    """The first three formants, the levels of voice and of hiss, and where the hiss lies."""

    seconds: float
    first_hertz: float
    second_hertz: float
    third_hertz: float
    voice_db: float
    hiss_db: float = -70
    hiss_hertz: float = 3000


def babble(rng: Generator) -> np.ndarray:
    """A few syllables or a sentence of them, with the pitch, tract and tempo of a random talker."""
    pitch = np.exp(rng.uniform(np.log(80), np.log(270)))
    tract = (pitch / 115) ** 0.22 * rng.uniform(0.92, 1.08)
    phones = np.array(_utterance(rng))
    steps = np.ceil(phones[:, 0] * (0.75 + 1.3 * rng.random() ** 2) * _STEPS_PER_SECOND).astype(int)
    course = np.repeat(phones[:, 1:], steps, axis=0)
    formants = tract * gaussian_filter1d(course[:, :3], 4, axis=0)
    voice_db, hiss_db, hiss_hertz = gaussian_filter1d(course[:, 3:], 1.5, axis=0).T[..., None]

    voice = _resonances(formants, tract, rng) / (1 + _HERTZ / 200) ** rng.uniform(0.6, 1.5)
    voice /= np.linalg.norm(voice, axis=1, keepdims=True)
    hiss = 1 / (1 + (np.log2((_HERTZ + 50) / (tract * hiss_hertz)) / 0.6) ** 2)
    hiss /= np.linalg.norm(hiss, axis=1, keepdims=True)

    samples = (len(course) - 1) * _HOP_SAMPLES
    pulses, breath, turbulence = (
        stft(source.astype(np.float32), **_FRAMING)[2].T
        for source in (_glottis(rng, pitch, samples), *rng.standard_normal((2, samples)))
    )
    breathiness = np.minimum(rng.uniform(0.03, 0.2) + _HERTZ / rng.uniform(3000, 9000), 1) ** 2
    spectrum = (pulses * (1 - breathiness) + breath * breathiness) * voice * 10 ** (voice_db / 20)
    spectrum += turbulence * hiss * 10 ** ((hiss_db + rng.uniform(-8, 3)) / 20)
    return istft(spectrum.T, **_FRAMING)[1]


def _utterance(rng: Generator) -> list[_Phone]:
    phones: list[_Phone] = []
    effort_db, halting = 0.0, rng.uniform(0, 0.7) ** 2 + 0.03
    for _ in range(rng.integers(2, 18)):
        if phones and rng.random() < halting:
            phones.append(
                phones[-1]._replace(seconds=rng.uniform(0.05, 0.4), voice_db=-70, hiss_db=-70)
            )
        effort_db = 0.6 * effort_db + rng.normal(0, 3.5)
        onset, nucleus, coda = _consonant(rng), _vowel(rng), _consonant(rng)
        syllable = [*onset, *nucleus, *(coda if rng.random() < 0.35 else [])]
        phones += [
            p._replace(voice_db=p.voice_db + effort_db, hiss_db=p.hiss_db + effort_db)
            for p in syllable
        ]
    return phones


def _vowel(rng: Generator) -> list[_Phone]:
    """One target or two. The more open the mouth, the less the second formant can vary."""
    targets = []
    for _ in range(2 if rng.random() < 0.3 else 1):
        opening, front = rng.random(2)
        second = 1300 + (2 * front - 0.8) * (800 - 450 * opening)
        seconds = rng.lognormal(np.log(0.09), 0.45)
        third = max(rng.normal(2500, 200), second + 400)
        targets.append(_Phone(seconds, 270 + 480 * opening, second, third, 5 * opening - 3))
    return targets


def _consonant(rng: Generator) -> list[_Phone]:
    """A stop, a fricative, a nasal or a glide."""
    shape = _Phone(rng.uniform(0.04, 0.1), 260, rng.uniform(800, 2100), rng.normal(2500, 250), -70)
    murmur_db = rng.choice([-70, rng.uniform(-24, -12)])
    manner = rng.random()
    if manner < 0.35:
        burst = shape._replace(
            seconds=rng.uniform(0.01, 0.05),
            hiss_db=rng.uniform(-24, -10),
            hiss_hertz=rng.uniform(900, 5000),
        )
        return [shape._replace(voice_db=murmur_db), burst]
    if manner < 0.62:
        hiss = {"hiss_db": rng.uniform(-28, -8), "hiss_hertz": rng.uniform(2500, 7500)}
        return [shape._replace(seconds=1.4 * shape.seconds, voice_db=murmur_db, **hiss)]
    return [shape._replace(first_hertz=rng.uniform(200, 380), voice_db=rng.uniform(-11, -3))]


def _resonances(formants: np.ndarray, tract: float, rng: Generator) -> np.ndarray:
    """(steps, bins): a cascade of the moving formants, and the talker's own higher ones."""
    damping = rng.uniform(0.8, 1.8)
    gain = np.ones((len(formants), len(_HERTZ)), np.float32)
    low = np.minimum(_HERTZ, 4200 * tract)  # above that, a cascade of six would fall too fast
    higher = tract * (np.array([3500, 4500, 5500]) + rng.normal(0, 150, 3))
    for centre in (*formants.T[..., None].astype(np.float32), *higher):
        width = damping * (60 + 0.05 * centre)
        gain *= centre**2 / np.hypot(centre**2 - low**2, width * low)
    ripple_db = np.interp(_HERTZ, np.linspace(0, 12_000, 20), rng.normal(0, 4, 20))
    return gain * 10 ** ((ripple_db - (_HERTZ - low) / rng.uniform(200, 600)) / 20)


def _glottis(rng: Generator, pitch: float, samples: int) -> np.ndarray:
    """Pulses of unit power, whose rate wanders, sinks and trembles."""

    def curve(knots_per_second: float) -> np.ndarray:
        return random_curve(rng, samples, 2 + int(knots_per_second * samples / SAMPLE_RATE))

    tune = rng.uniform(0.04, 0.25) * curve(rng.uniform(2, 6))
    tune += rng.uniform(0.003, 0.025) * curve(80)
    hertz = pitch * np.exp(tune + np.linspace(0.1, -0.1, samples))
    cycles = np.cumsum(hertz) / SAMPLE_RATE
    return np.diff(np.floor(cycles), prepend=0) * np.sqrt(SAMPLE_RATE / hertz)
