"""Features on disk, as 16-bit fixed point, one memory-mapped file for each recording."""

import hashlib
import json
import mmap
import os
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import platformdirs

from keras_seld.audio.microphones import Channels
from keras_seld.audio.reader import Audio
from keras_seld.features import FEATURE_SETTINGS, FOA, FeatureSet, stream_features
from keras_seld.utils.constants import FRAMES_PER_LABEL
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import PathLike, atomic_output, write_text

_CACHE_VERSION = 2
_LOCK = ".lock"


@dataclass(frozen=True)
class CachedAudio:
    """A recording's features, and what was noticed while they were made."""

    path: Path
    kind: FeatureSet
    label_frames: int
    sample_rate: int
    digest: str
    notes: list[str]
    cut_off: bool
    silent: bool
    clipped_share: float
    dead_channels: list[str]
    other_format: str | None

    @property
    def shape(self) -> tuple[int, int, int]:
        return (self.label_frames * FRAMES_PER_LABEL, self.kind.planes, self.kind.bands)

    def planes(self, frames: np.ndarray | None = None) -> np.ndarray:
        """Some feature frames, or all, as (frames, planes, bands).

        The file is mapped for this call alone, so no dataset runs out of file handles or memory.
        """
        with self.path.open("rb", buffering=0) as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        stored = np.frombuffer(mapped, np.int16).reshape(self.shape)
        planes = (stored if frames is None else stored.take(frames, axis=0)).astype(np.float32)
        planes *= _steps(self.kind)
        return planes


class FeatureCache:
    """A folder of features that any number of runs may build and read at the same time.

    An entry is named after the audio file's path, size and times and after the settings, so a
    change to any of them gives a new entry, which replaces the old one.
    """

    def __init__(self, folder: PathLike | None = None) -> None:
        default = os.environ.get("KERAS_SELD_CACHE") or platformdirs.user_cache_dir("keras_seld")
        self.folder = Path(folder or default).expanduser().absolute()

    def load(
        self, audio: Path, channels: Channels | None = None, kind: FeatureSet = FOA
    ) -> CachedAudio:
        """The entry for an audio file, made now if there is none."""
        try:
            status = audio.stat()
        except OSError as error:
            raise SELDError(f"{audio}: {error.strerror}") from None
        home = self.folder / _digest(str(audio.resolve()), channels, *filter(None, [kind.array]))
        stamp = _digest(
            _CACHE_VERSION, FEATURE_SETTINGS, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        )
        path = home / f"{stamp}.int16"
        if entry := _stored(path, kind):
            return entry
        with filelock.FileLock(home / _LOCK):
            if entry := _stored(path, kind):  # another run was building it
                return entry
            for old in set(home.iterdir()) - {home / _LOCK}:  # outdated, or left by a kill
                shutil.rmtree(old) if old.is_dir() else old.unlink()
            summary = _build(Audio(audio, channels=channels), kind, path)
            write_text(path.with_suffix(".json"), json.dumps(summary))
        return CachedAudio(path, kind, **summary)


def _stored(path: Path, kind: FeatureSet) -> CachedAudio | None:
    try:
        entry = CachedAudio(path, kind, **json.loads(path.with_suffix(".json").read_bytes()))
        return entry if path.stat().st_size == 2 * np.prod(entry.shape) else None
    except (FileNotFoundError, ValueError, TypeError):
        return None


def _build(audio: Audio, kind: FeatureSet, path: Path) -> dict[str, Any]:
    digest, frames = hashlib.sha256(), 0
    with atomic_output(path) as draft, draft.open("wb") as file:
        for features in stream_features(audio.blocks(), kind):
            steps = kind.to_planes(features)
            steps /= _steps(kind)
            stored = np.rint(steps, out=steps).clip(-32767, 32767, out=steps).astype(np.int16)
            file.write(stored.data)
            digest.update(stored.data)
            frames += len(stored)
        if not frames:
            raise SELDError(f"{audio.name}: is empty: it holds no samples")
    return {
        "label_frames": frames // FRAMES_PER_LABEL,
        "sample_rate": audio.sample_rate,
        "digest": digest.hexdigest(),
        "notes": audio.notes,
        "cut_off": audio.cut_off,
        "silent": audio.stats.silent,
        "clipped_share": audio.stats.clipped_share,
        "dead_channels": audio.stats.dead_channels,
        "other_format": audio.stats.other_format,
    }


@cache
def _steps(kind: FeatureSet) -> np.ndarray:
    """(planes, bands): what the last bit is worth."""
    steps = np.full((kind.planes, kind.bands), 2.0**-15, np.float32)
    steps[:4] = 2.0**-7
    return steps


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, default=repr).encode()).hexdigest()[:20]
