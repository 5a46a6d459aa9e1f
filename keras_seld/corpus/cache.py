"""Features on disk, as 16-bit fixed point, one memory-mapped file for each recording."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import platformdirs

from keras_seld.errors import SELDError
from keras_seld.features import (
    FEATURE_SETTINGS,
    FRAMES_PER_LABEL,
    MEL_BANDS,
    PLANES,
    SAMPLE_RATE,
    mel_sums,
    stream_features,
)
from keras_seld.geometry import ChannelOrder
from keras_seld.io.audio import Audio
from keras_seld.io.channel_stats import ChannelStats
from keras_seld.io.files import PathLike, atomic_output, write_text

_CACHE_VERSION = 1
_STEPS = np.repeat(np.array([2.0**-7, 2.0**-15], np.float32), [4, 3])[:, None]
_FRAME_BYTES = 2 * PLANES * MEL_BANDS


@dataclass(frozen=True)
class CachedAudio:
    """A recording's features, and what was noticed while they were made."""

    path: str
    label_frames: int
    digest: str
    notes: list[str]
    cut_off: bool
    silent: bool
    clipped_share: float
    dead_channels: list[str]
    not_foa: str | None

    def planes(self, frames: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Some feature frames as (frames, 7, bands), with intensity scaled to within ±1.

        The file is mapped for this call alone, so no dataset runs out of file handles.
        """
        shape = (self.label_frames * FRAMES_PER_LABEL, PLANES, MEL_BANDS)
        stored = np.memmap(self.path, np.int16, "r", shape=shape).view(np.ndarray)[frames]
        planes = stored.astype(np.float32)
        planes *= np.broadcast_to(_STEPS, shape[1:]).copy()
        return planes


def planes_to_features(planes: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """The layout and scale that models take, (frames, bands, 7), from those of the cache."""
    scale = np.ones((PLANES, MEL_BANDS), np.float32)
    scale[4:] = mel_sums()
    out = np.empty((len(planes), MEL_BANDS, PLANES), np.float32) if out is None else out
    np.multiply(planes, scale, out.swapaxes(1, 2))
    return out


def features_to_planes(features: np.ndarray) -> np.ndarray:
    """The inverse of `planes_to_features`."""
    planes = features.swapaxes(1, 2).copy()
    planes[:, 4:] /= mel_sums()
    return planes


class FeatureCache:
    """A folder of features that any number of runs may build and read at the same time.

    An entry is named after the audio file's path, size and times and after the settings, so a
    change to any of them gives a new entry, which replaces the old one.
    """

    def __init__(self, folder: PathLike | None = None) -> None:
        default = os.environ.get("KERAS_SELD_CACHE") or platformdirs.user_cache_dir("keras_seld")
        self.folder = Path(folder or default).expanduser().absolute()

    def load(self, audio: Path, channels: ChannelOrder | None = None) -> CachedAudio:
        """The entry for an audio file, made now if there is none."""
        try:
            status = audio.stat()
        except OSError as error:
            raise SELDError(f"{audio}: {error.strerror}") from None
        home = self.folder / _digest(str(audio.resolve()), channels)
        stamp = _digest(
            _CACHE_VERSION, FEATURE_SETTINGS, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        )
        features, summary = home / f"{stamp}.int16", home / f"{stamp}.json"
        try:
            entry = CachedAudio(**json.loads(summary.read_bytes()) | {"path": str(features)})
            if features.stat().st_size == entry.label_frames * FRAMES_PER_LABEL * _FRAME_BYTES:
                return entry
        except (FileNotFoundError, ValueError, TypeError):
            pass
        entry = _build(Audio(audio, channels=channels), features)
        write_text(summary, json.dumps(asdict(entry) | {"path": features.name}))
        for old in (*home.glob("*.int16"), *home.glob("*.json")):
            if old.stem != stamp:
                old.unlink(missing_ok=True)
        return entry


def _build(audio: Audio, path: Path) -> CachedAudio:
    stats, digest, frames = ChannelStats(SAMPLE_RATE), hashlib.sha256(), 0
    with atomic_output(path) as draft, draft.open("wb") as file:
        for features in stream_features(stats.watch(audio.blocks())):
            stored = np.rint(features_to_planes(features) / _STEPS).astype(np.int16)
            file.write(stored.data)
            digest.update(stored.data)
            frames += len(stored)
        if not frames:
            raise SELDError(f"{audio.name}: is empty: it holds no samples")
    return CachedAudio(
        path=str(path),
        label_frames=frames // FRAMES_PER_LABEL,
        digest=digest.hexdigest(),
        notes=audio.notes,
        cut_off=audio.cut_off,
        silent=stats.silent,
        clipped_share=stats.clipped_share,
        dead_channels=stats.dead_channels,
        not_foa=stats.not_foa,
    )


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:20]
