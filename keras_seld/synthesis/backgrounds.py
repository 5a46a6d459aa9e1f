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
from keras_seld.audio.microphones import Microphone
from keras_seld.audio.reader import AudioReader
from keras_seld.synthesis.generated import coloured_noise
from keras_seld.synthesis.sounds import ClipFile, OtherFormatError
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
    wanted = -(-samples * noise.clip.sample_rate // SAMPLE_RATE)
    start = int(rng.integers(max(noise.clip.samples - wanted, 0) + 1))
    recorded = noise.clip.read(start, start + wanted)
    recorded = soxr.resample(recorded, noise.clip.sample_rate, SAMPLE_RATE)
    if noise.microphone is None:  # stretches that lie far apart are as good as independent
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
