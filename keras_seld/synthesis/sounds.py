"""The user's clips: which are usable, and when each one sounds."""

import hashlib
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq
from scipy.ndimage import binary_closing

from keras_seld.audio.microphones import Microphone
from keras_seld.utils.constants import LABEL_FRAME_SAMPLES, LABEL_FRAMES_PER_SECOND, SAMPLE_RATE
from keras_seld.utils.errors import SELDError
from keras_seld.utils.parallel import map_in_threads

_STEPS_PER_SECOND = 50
_RANGE_DB = 50
_SHORTEST_PAUSE_STEPS = 25
_LONGEST_EVENT_STEPS = 10 * _STEPS_PER_SECOND
_FADE_SAMPLES = 48
_WIDE_BAND_HZ = 7400  # where clips that were recorded at 16 kHz begin to fall off
_NO_TREBLE = 1e-3
_LEAST_KEPT = 0.2
_PASSBAND = 0.48  # of a sample rate; resampling to it removes what lies above
_LEAST_IN_BAND = 0.01  # of the power; the edges of a sound above the passband leave less in it


class OtherFormatError(SELDError):
    """A recording or a room is not in the format of the scenes."""

    def __init__(self, name: object, microphone: Microphone, evidence: str) -> None:
        wanted = "the signals of the scenes' array" if microphone.array else "ambisonics"
        super().__init__(f"{name}: {evidence}, it does not hold {wanted}")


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

    def with_random_bandwidth(self, rng: Generator, narrow_share: float) -> "Sound":
        """Cut the treble off, or make some up, so that the bandwidth says nothing of the class."""
        size = next_fast_len(len(self.samples) + LABEL_FRAME_SAMPLES, real=True)
        spectrum, hertz = rfft(self.samples, size), rfftfreq(size, 1 / SAMPLE_RATE)
        power, edge = np.abs(spectrum) ** 2, np.searchsorted(hertz, _WIDE_BAND_HZ)
        if rng.random() < narrow_share:
            spectrum[hertz > rng.choice([4000, rng.uniform(4000, 8000), 7600])] = 0
            if power[spectrum != 0].sum() < _LEAST_KEPT * power.sum():
                return self
        elif power[hertz > 9500].sum() < _NO_TREBLE * power[edge // 2 : edge].sum():
            above = len(spectrum) - edge  # the band below is repeated, and falls further
            slope = np.linspace(rng.uniform(-14, -2), rng.uniform(-30, -8), above)
            shifted = np.resize(spectrum[edge - above // 2 : edge], above)
            spectrum[edge:] += shifted * 10 ** (slope / 20)
        else:
            return self
        return Sound.of(irfft(spectrum, size)[: len(self.samples)], self.active)

    def followed_by(self, other: "Sound", pause_frames: int, gain_db: float) -> "Sound":
        """This sound, a pause, and another. A short pause counts as part of the event."""
        frames = len(self.active) + pause_frames
        first = np.pad(self.samples, (0, frames * LABEL_FRAME_SAMPLES - len(self.samples)))
        short = pause_frames * _STEPS_PER_SECOND < _SHORTEST_PAUSE_STEPS * LABEL_FRAMES_PER_SECOND
        active = np.concatenate([self.active, np.full(pause_frames, short), other.active])
        return Sound.of(np.concatenate([first, other.samples * 10 ** (gain_db / 20)]), active)


@dataclass(frozen=True)
class ClipFile:
    """A usable clip. It is read when it is needed, so a library may be larger than memory.

    Attributes:
        sounding: For each step of 20 ms, whether the clip sounds, or only pauses briefly.
    """

    path: Path
    sample_rate: int
    samples: int
    channel_count: int
    sounding: np.ndarray
    digest: str

    def read(self, start: int, stop: int) -> np.ndarray:
        """A stretch of the file as (samples, channels), at its own rate."""
        with _open(self.path) as file:
            file.seek(start)
            return file.read(stop - start, "float32", always_2d=True)

    def draw(self, rng: Generator, speed_change: float = 0.0) -> Sound:
        """The clip without the silence at its ends; of a long one, some ten seconds."""
        steps = np.flatnonzero(self.sounding)
        latest = np.searchsorted(steps, steps[-1] - _LONGEST_EVENT_STEPS, "right")
        steps = steps[rng.integers(latest + 1) :]
        first, stop = steps[0], steps[steps < steps[0] + _LONGEST_EVENT_STEPS][-1] + 1
        step = self.sample_rate // _STEPS_PER_SECOND
        samples = self.read(first * step, stop * step).mean(axis=1)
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


def encode_wav(samples: np.ndarray, sample_rate: int) -> bytes:
    """A WAV file of 16-bit samples."""
    encoded = io.BytesIO()
    soundfile.write(encoded, samples, sample_rate, format="WAV")
    return encoded.getvalue()


def write_wav(path: Path, samples: np.ndarray, sample_rate: int) -> None:
    """Write a file of 16-bit samples."""
    path.write_bytes(encode_wav(samples, sample_rate))


def scan_clips(
    paths: Sequence[Path], scene_rate: int = SAMPLE_RATE
) -> tuple[dict[Path, ClipFile], list[str]]:
    """The clips that scenes at that rate can use, and for each other file, why it is skipped."""

    def attempt(path: Path) -> ClipFile | str:
        try:
            return _scan(path, min(scene_rate, SAMPLE_RATE))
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


def _open(path: Path) -> soundfile.SoundFile:
    # soundfile takes a name that is not UTF-8 only as bytes, and any name on Windows only as text.
    return soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path)


def _scan(path: Path, scene_rate: int) -> ClipFile:
    powers, fractions, samples, digest = [np.empty(0)], [np.empty(0)], 0, hashlib.sha256()
    with _open(path) as file:
        rate, channel_count = file.samplerate, file.channels
        step = max(rate // _STEPS_PER_SECOND, 1)
        while len(block := file.read(1000 * step, "float32", always_2d=True)):
            if not np.isfinite(block).all():
                raise SELDError("has NaN or infinite samples")
            digest.update(block.data)
            samples += len(block)
            steps = block[: len(block) // step * step].mean(axis=1, dtype=float).reshape(-1, step)
            powers.append(steps.var(axis=1))
            fractions.append(_in_band_fractions(steps, rate, scene_rate))
    power, in_band = np.concatenate(powers), np.concatenate(fractions)
    if not len(power):
        raise SELDError("shorter than 20 ms")
    if power.max() < 1e-9:
        raise SELDError("silent")
    if np.average(in_band, weights=power) < _LEAST_IN_BAND:
        raise SELDError(
            f"its sound lies near or above {scene_rate / 2000:g} kHz, where the scenes' band ends"
        )
    levels_db = 10 * np.log10(np.where(in_band < _LEAST_IN_BAND, in_band * power, power) + 1e-20)
    return ClipFile(path, rate, samples, channel_count, _sounding(levels_db), digest.hexdigest())


def _in_band_fractions(steps: np.ndarray, rate: int, scene_rate: int) -> np.ndarray:
    """How much of the power of each step (steps, samples) is left at the scenes' sample rate."""
    if rate <= scene_rate:
        return np.ones(len(steps))
    size = steps.shape[1]
    windowed = (steps - steps.mean(axis=1, keepdims=True)) * np.hanning(size)
    power = np.abs(rfft(windowed.astype(np.float32))) ** 2 + 1e-20
    in_band = rfftfreq(size, 1 / rate) < _PASSBAND * scene_rate
    return power[:, in_band].sum(axis=1) / power.sum(axis=1)


def _sounding(levels_db: np.ndarray) -> np.ndarray:
    """The steps within 50 dB of the loudest, and above any steady noise floor."""
    threshold = levels_db.max() - _RANGE_DB
    lowest, floor = np.percentile(levels_db, [5, 30])
    if floor - lowest < 3 and floor < levels_db.max() - 20:
        threshold = max(threshold, floor + 6)
    margin = _SHORTEST_PAUSE_STEPS
    closed = binary_closing(np.pad(levels_db > threshold, margin), np.ones(margin))
    return closed[margin:-margin]
