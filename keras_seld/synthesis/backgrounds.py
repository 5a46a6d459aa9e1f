"""The background noise of a scene: generated, or from the user's recordings."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr
from numpy.random import Generator

from keras_seld.audio.acoustics import microphone_response
from keras_seld.audio.conversion import convert
from keras_seld.audio.microphones import MicArray, Microphone
from keras_seld.audio.reader import AudioReader
from keras_seld.synthesis.generated import coloured_noise, random_curve
from keras_seld.synthesis.sounds import ClipFile, OtherFormatError, Sound
from keras_seld.utils.constants import SAMPLE_RATE
from keras_seld.utils.errors import SELDError


@dataclass(frozen=True)
class NoiseFile:
    """A background recording, and its format; or None, if it is to be mixed down and diffused."""

    clip: ClipFile
    microphone: Microphone | None


def read_noises(
    clips: Sequence[ClipFile], microphone: Microphone
) -> tuple[dict[Path, NoiseFile], list[str]]:
    """The recordings that suit scenes of a format, and for each other one, why it is skipped."""
    noises, skipped = {}, []
    for clip in clips:
        try:
            noises[clip.path] = NoiseFile(clip, _spatial_format(clip, microphone))
        except OtherFormatError as error:
            skipped.append(str(error))
    return noises, skipped


def _spatial_format(clip: ClipFile, microphone: Microphone) -> Microphone | None:
    if clip.channel_count != microphone.channel_count:
        return None
    try:
        reader = AudioReader(clip.path, default=microphone)
    except SELDError:
        raise OtherFormatError(clip.path, microphone, "by its header") from None
    deque(reader.blocks(clip.sample_rate, reader.microphone), maxlen=0)
    if isinstance(reader.microphone, MicArray) and not microphone.array:
        raise OtherFormatError(clip.path, microphone, "by its array.toml")
    if reader.format_origin == "default" and reader.stats.other_format:
        raise OtherFormatError(clip.path, microphone, "by how its channels relate")
    return reader.microphone


def render_background(
    noises: Sequence[NoiseFile], microphone: Microphone, samples: int, rng: Generator
) -> np.ndarray:
    """(channels, samples) with about unit power in the first channel."""
    response, channel_count = microphone_response(microphone.array), microphone.channel_count
    if not noises:
        slope, corner = rng.uniform(0.2, 1.1), rng.uniform(50, 500)
        return response.diffuse(
            coloured_noise(rng, samples, lambda hz: (1 + hz / corner) ** -slope, channel_count)
        )
    noise = noises[int(rng.integers(len(noises)))]
    recorded = _stretch(noise.clip, samples, rng)
    # Stretches that lie far apart are as good as independent.
    if noise.microphone is None or (microphone.array and noise.microphone.array is None):
        mono = recorded.mean(axis=1)
        shifts = np.arange(channel_count) * len(mono) // channel_count
        field = response.diffuse(np.stack([np.roll(mono, shift) for shift in shifts]))
    elif microphone.array or noise.microphone == microphone:
        field = recorded.T
    else:
        field = convert(recorded, noise.microphone, SAMPLE_RATE, SAMPLE_RATE).T
    # A short recording goes back and forth, so that it has no seam.
    field = np.pad(field[:, :samples], [(0, 0), (0, max(samples - field.shape[1], 0))], "reflect")
    return np.ascontiguousarray(field / max(field[0].std(), 1e-9))


def steady_source(noises: Sequence[NoiseFile], samples: int, rng: Generator) -> Sound:
    """Background that comes from one place: ventilation, a machine, or what a window lets in."""
    if noises and rng.random() < 0.25:
        mono = _stretch(noises[int(rng.integers(len(noises)))].clip, samples, rng).mean(axis=1)
        signal = np.pad(mono[:samples], (0, max(samples - len(mono), 0)), "reflect")
        return Sound.of(signal).coloured(rng, 5)
    corner, slope = np.exp(rng.uniform(np.log(40), np.log(1500))), rng.uniform(0.5, 2.2)
    knots = np.geomspace(30, 12_000, rng.integers(6, 50))
    ripple_db = rng.normal(0, rng.uniform(1, 5), len(knots))
    # Narrow peaks in the spectrum are the hum of a motor or of the mains, and its harmonics.
    pitch = rng.choice([50, 60, 100, 120, rng.uniform(20, 400)])
    hum = rng.exponential(rng.choice([0, 0, 3, 15]), 12)

    def gain(hertz: np.ndarray) -> np.ndarray:
        harmonic = np.rint(hertz / pitch).clip(1, len(hum)).astype(int)
        peaks = 1 + hum[harmonic - 1] * (np.abs(hertz - harmonic * pitch) < 0.5)
        return (
            (1 + hertz / corner) ** -slope * 10 ** (np.interp(hertz, knots, ripple_db) / 20) * peaks
        )

    swell, flutter = (
        depth * random_curve(rng, samples, 2 + int(knots_per_second * samples / SAMPLE_RATE))
        for depth, knots_per_second in rng.uniform(
            [[0.0, 0.1], [0.0, 2.0]], [[0.3, 1.0], [0.2, 25.0]]
        )
    )
    return Sound.of(coloured_noise(rng, samples, gain)[0] * np.exp(swell + flutter))


def _stretch(clip: ClipFile, samples: int, rng: Generator) -> np.ndarray:
    """Up to so many samples (samples, channels) at 24 kHz, from anywhere in a recording."""
    wanted = -(-samples * clip.sample_rate // SAMPLE_RATE)
    start = int(rng.integers(max(clip.samples - wanted, 0) + 1))
    return soxr.resample(clip.read(start, start + wanted), clip.sample_rate, SAMPLE_RATE)
