"""The user's clips: which are usable, and when each one sounds."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq
from scipy.ndimage import binary_closing

from keras_seld.utils.constants import LABEL_FRAME_SAMPLES, SAMPLE_RATE
from keras_seld.utils.errors import SELDError
from keras_seld.utils.parallel import map_in_threads

_STEPS_PER_SECOND = 50
_RANGE_DB = 50
_SHORTEST_PAUSE_STEPS = 25
_LONGEST_EVENT_STEPS = 10 * _STEPS_PER_SECOND
_FADE_SAMPLES = 48


@dataclass(frozen=True)
class Sound:
    """Mono samples at 24 kHz and unit power, and the label frames in which they sound."""

    samples: np.ndarray
    active: np.ndarray

    @classmethod
    def of(cls, samples: np.ndarray, active: np.ndarray | None = None) -> "Sound":
        active = (
            np.ones(-(-len(samples) // LABEL_FRAME_SAMPLES), bool) if active is None else active
        )
        fade = np.minimum(np.arange(1, len(samples) + 1) / _FADE_SAMPLES, 1)
        level = np.sqrt(np.mean(np.square(samples, dtype=float)) / active.mean()) + 1e-12
        return cls((samples * fade * fade[::-1] / level).astype(np.float32), active)

    def coloured(self, rng: Generator, deviation_db: float) -> "Sound":
        """As from another object or microphone: with a random gain every octave, and a tilt."""
        size = next_fast_len(len(self.samples) + LABEL_FRAME_SAMPLES, real=True)
        octaves = np.log2(rfftfreq(size, 1 / SAMPLE_RATE).clip(50) / 50)
        knots = np.arange(9)
        decibels = rng.normal(0, deviation_db, len(knots)) + rng.normal(0, deviation_db / 3) * knots
        gains = 10 ** (np.interp(octaves, knots, decibels).astype(np.float32) / 20)
        return Sound.of(
            irfft(rfft(self.samples, size) * gains, size)[: len(self.samples)], self.active
        )


@dataclass(frozen=True)
class ClipFile:
    """A usable clip. It is read when it is needed, so a library may be larger than memory.

    Attributes:
        sounding: For each step of 20 ms, whether the clip sounds, or only pauses briefly.
    """

    path: Path
    sample_rate: int
    sounding: np.ndarray
    digest: str

    def draw(self, rng: Generator, speed_change: float = 0.0) -> Sound:
        """The clip without the silence at its ends; of a long one, some ten seconds."""
        steps = np.flatnonzero(self.sounding)
        latest = np.searchsorted(steps, steps[-1] - _LONGEST_EVENT_STEPS, "right")
        steps = steps[rng.integers(latest + 1) :]
        first, stop = steps[0], steps[steps < steps[0] + _LONGEST_EVENT_STEPS][-1] + 1
        step = self.sample_rate // _STEPS_PER_SECOND
        samples = read_channels(self.path, first * step, stop * step).mean(axis=1)
        rate = self.sample_rate * (1 + rng.uniform(-speed_change, speed_change))
        samples = soxr.resample(samples, rate, SAMPLE_RATE) if rate != SAMPLE_RATE else samples
        # A label frame counts if the clip sounds at its centre.
        frames = -(-len(samples) // LABEL_FRAME_SAMPLES)
        centres = (np.arange(frames) + 0.5) * LABEL_FRAME_SAMPLES * rate / SAMPLE_RATE / step
        active = np.append(self.sounding[first:stop], False)[
            centres.astype(int).clip(0, stop - first)
        ]
        active[0] = True
        return Sound.of(samples, active)


def read_channels(path: Path, start: int = 0, stop: int | None = None) -> np.ndarray:
    return soundfile.read(path, start=start, stop=stop, dtype="float32", always_2d=True)[0]


def scan_clips(paths: Sequence[Path]) -> tuple[dict[Path, ClipFile], list[str]]:
    """The usable clips, and for each other file, why it is skipped."""

    def attempt(path: Path) -> ClipFile | str:
        try:
            return _scan(path)
        except soundfile.LibsndfileError as error:
            return f"{path}: not readable as audio ({error.error_string.rstrip('.')})"
        except SELDError as error:
            return f"{path}: {error}"

    clips: dict[str, ClipFile] = {}
    skipped = []
    for result in map_in_threads(attempt, paths, "clips"):
        if isinstance(result, str):
            skipped.append(result)
        elif (first := clips.setdefault(result.digest, result)) is not result:
            skipped.append(f"{result.path}: a copy of {first.path}")
    return {clip.path: clip for clip in clips.values()}, skipped


def _scan(path: Path) -> ClipFile:
    powers, digest = [np.empty(0)], hashlib.sha256()
    with soundfile.SoundFile(path) as file:
        rate = file.samplerate
        step = max(rate // _STEPS_PER_SECOND, 1)
        while len(block := file.read(1000 * step, "float32", always_2d=True)):
            digest.update(block.data)
            mono = block.mean(axis=1, dtype=float)
            powers.append(mono[: len(mono) // step * step].reshape(-1, step).var(axis=1))
    power = np.concatenate(powers)
    if not len(power):
        raise SELDError("shorter than 20 ms")
    if not np.isfinite(power).all():
        raise SELDError("has NaN or infinite samples")
    if power.max() < 1e-9:
        raise SELDError("silent")
    return ClipFile(path, rate, _sounding(10 * np.log10(power + 1e-20)), digest.hexdigest())


def _sounding(levels_db: np.ndarray) -> np.ndarray:
    """The steps within 50 dB of the loudest, and above any steady noise floor."""
    threshold = levels_db.max() - _RANGE_DB
    lowest, floor = np.percentile(levels_db, [5, 30])
    if floor - lowest < 3 and floor < levels_db.max() - 20:
        threshold = max(threshold, floor + 6)
    margin = _SHORTEST_PAUSE_STEPS
    closed = binary_closing(np.pad(levels_db > threshold, margin), np.ones(margin))
    return closed[margin:-margin]
