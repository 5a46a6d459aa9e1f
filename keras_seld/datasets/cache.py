"""A memory-mapped file for each recording: features in 16-bit fixed point, or the waveform."""

import hashlib
import json
import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from keras_seld.audio.audio_file import AudioFile
from keras_seld.audio.formats import FormatOrigin
from keras_seld.audio.mic_setup import MicSetup
from keras_seld.audio.reader import AudioReader
from keras_seld.audio.samples import check_scale
from keras_seld.datasets.cache_space import CacheSpace
from keras_seld.features import (
    FeatureExtractor,
    IntensityExtractor,
    SpectralExtractor,
    spectral_extractor,
)
from keras_seld.utils.constants import FRAMES_PER_LABEL
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import PathLike
from keras_seld.utils.outputs import OutputFolder

_CACHE_VERSION = 6
_LOCK = ".lock"
_EXCERPTS, _EXCERPT_SAMPLES = 3, 1024


@dataclass(frozen=True)
class CachedAudio:
    """A recording's features, and what was noticed while they were made.

    Attributes:
        digest: Of the features.
        excerpt_digest: Of the audio, as the function of that name gives it.
        notes: What the user should be told about how the file was read.
        other_format: Why the audio is plainly not in the format that it was read as.
        format_warning: That, or a weaker sign that its channels have another order.
    """

    path: Path
    extractor: FeatureExtractor
    label_frames: int
    sample_rate: int
    digest: str
    excerpt_digest: str
    notes: list[str]
    cut_off: bool
    silent: bool
    clipped_fraction: float
    dead_channels: list[str]
    format_origin: FormatOrigin
    other_format: str | None
    format_warning: str | None

    @property
    def shape(self) -> tuple[int, int, int]:
        return (self.label_frames * FRAMES_PER_LABEL, self.extractor.planes, self.extractor.bands)

    def mark_used(self) -> None:
        """Keep the entry from being dropped for a day."""
        with suppress(OSError):  # a cache may be shared read-only
            os.utime(self.path)

    def planes(self, frames: np.ndarray | None = None) -> np.ndarray:
        """Some feature frames, or all, as (frames, planes, bands).

        The file is mapped for this call alone, so no dataset runs out of file handles or memory.
        """
        with self.path.open("rb", buffering=0) as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        stored = np.frombuffer(mapped, _stored_type(self.extractor)).reshape(self.shape)
        planes = (stored if frames is None else stored.take(frames, axis=0)).astype(np.float32)
        if isinstance(self.extractor, SpectralExtractor):
            planes *= _steps(self.extractor)
        return planes


class FeatureCache:
    """A folder of features that any number of runs may build and read at the same time.

    An entry is named after the audio file's path, size and times and after the settings, so a
    change to any of them gives a new entry, which replaces the old one. No other file is touched.
    """

    def __init__(self, folder: PathLike | None = None) -> None:
        self._space = CacheSpace(folder)
        self.folder, self._has_grown = self._space.folder, False

    def keep_within_limit(self) -> None:
        """If entries were added, drop those that were used longest ago, as far as is needed."""
        if self._has_grown:
            self._space.shrink(self._space.limit_bytes)

    def load(
        self,
        audio: Path,
        declared: MicSetup | None = None,
        extractor: FeatureExtractor | None = None,
    ) -> CachedAudio:
        """The entry for an audio file, made now if there is none.

        The file holds what is `declared`, or what its header says, or else the extractor's format.
        """
        extractor = extractor or spectral_extractor()
        try:
            status = audio.stat()
        except OSError as error:
            raise SELDError(f"{audio}: {error.strerror}") from None
        home = self.folder / _digest(str(audio.resolve()), declared, extractor)
        stamp = _digest(_CACHE_VERSION, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        path = home / f"{stamp}.planes"
        if entry := _stored(path, extractor):
            entry.mark_used()
            return entry
        self._has_grown = True
        folder = OutputFolder(home, "cache")
        with filelock.FileLock(home / _LOCK), folder.locked():
            if entry := _stored(path, extractor):  # another run was building it
                return entry
            reader = AudioReader(audio, declared=declared, default=extractor.microphone)
            folder.remove(folder.files())
            folder.claim([path, path.with_suffix(".json")])
            own = extractor
            if isinstance(extractor, IntensityExtractor):  # the header may have stated A-format
                own = spectral_extractor(reader.microphone, extractor.settings)
            summary = _build(reader, own, path)
            summary["excerpt_digest"] = excerpt_digest(audio)
            # The features count only once their summary is there.
            folder.write_text(path.with_suffix(".json"), json.dumps(summary))
        return CachedAudio(path, extractor, **summary)


def excerpt_digest(audio: Path) -> str:
    """A digest of a file's length and a few samples, which lossless encoding does not change."""
    file = AudioFile(audio)
    last = max(file.shape[0] // _EXCERPT_SAMPLES - 1, 0)
    indices = np.unique(np.linspace(0, last, _EXCERPTS).astype(int)).tolist()
    digest = hashlib.sha256(repr((file.sample_rate, file.shape)).encode())
    for excerpt in file.stretches(indices, _EXCERPT_SAMPLES):
        full_scale = 2**15 if excerpt.dtype == np.int16 else 1
        digest.update(np.divide(excerpt, full_scale, dtype=np.float32).data)
    return digest.hexdigest()


def _stored(path: Path, extractor: FeatureExtractor) -> CachedAudio | None:
    try:
        entry = CachedAudio(path, extractor, **json.loads(path.with_suffix(".json").read_bytes()))
        size = _stored_type(extractor).itemsize * np.prod(entry.shape)
        return entry if path.stat().st_size == size else None
    except (FileNotFoundError, ValueError, TypeError):
        return None


def _build(audio: AudioReader, extractor: FeatureExtractor, path: Path) -> dict[str, Any]:
    digest, frames = hashlib.sha256(), 0
    with path.open("wb") as file:
        for features in extractor.stream(_checked_blocks(audio, extractor)):
            stored = extractor.to_planes(features)
            if isinstance(extractor, SpectralExtractor):
                stored /= _steps(extractor)
                np.rint(stored, out=stored).clip(-32767, 32767, out=stored)
                stored = stored.astype(np.int16)
            file.write(stored.data)
            digest.update(stored.data)
            frames += len(stored)
        if not frames:
            raise SELDError(f"{audio.name}: is empty: it holds no samples")
        file.flush()
        os.fsync(file.fileno())
    return {
        "label_frames": frames // FRAMES_PER_LABEL,
        "sample_rate": audio.sample_rate,
        "digest": digest.hexdigest(),
        "notes": audio.notes,
        "cut_off": audio.cut_off,
        "silent": audio.stats.silent,
        "clipped_fraction": audio.stats.clipped_share,
        "dead_channels": audio.stats.dead_channels,
        "format_origin": audio.format_origin,
        "other_format": audio.stats.other_format,
        "format_warning": audio.stats.format_warning,
    }


def _checked_blocks(audio: AudioReader, extractor: FeatureExtractor) -> Iterator[np.ndarray]:
    for block in audio.blocks(extractor.settings.sample_rate, extractor.microphone):
        check_scale(audio.name, block)
        yield block


def _stored_type(extractor: FeatureExtractor) -> np.dtype:
    return np.dtype(np.int16 if isinstance(extractor, SpectralExtractor) else np.float32)


@lru_cache(maxsize=64)
def _steps(extractor: SpectralExtractor) -> np.ndarray:
    """(planes, bands): what the last bit is worth."""
    steps = np.full((extractor.planes, extractor.bands), 2.0**-15, np.float32)
    steps[: extractor.level_planes] = 2.0**-7
    return steps


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, default=repr).encode()).hexdigest()[:20]
