"""Ambisonic recordings, read block by block as AmbiX at the rate that is asked for."""

import io
import math
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

from keras_seld.errors import SELDError
from keras_seld.events import LABEL_FRAMES_PER_SECOND, MAX_LABEL_FRAMES
from keras_seld.features import SAMPLE_RATE
from keras_seld.geometry import TO_AMBIX, ChannelOrder

AUDIO_SUFFIXES = frozenset(
    {".aif", ".aiff", ".amb", ".caf", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".rf64", ".w64"}
    | {".wav", ".wave"}
)
LOWEST_SAMPLE_RATE = 4_000

_BLOCK_SECONDS = 10
_LOUDEST_SAMPLE = 1e6  # float files may pass 1, but their powers must stay finite
_UNKNOWN_SIZE = 0xFFFFFFFF
_TRAILING_BYTES = 1024
_CHUNK_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9 _]{3}|ID3")
_LOGGED_CUT = re.compile(r"(SSND|riff) *: \d+ \(should be|lacks an end-of-stream")


class Audio:
    """A recording in a file or an array. Nothing but a file's header is read at first.

    Args:
        source: A file, or samples (samples, channels) within ±1.
        sample_rate: Of an array, in Hz.
        channels: The channel order. By default AmbiX, unless a B-format header says FuMa.

    Attributes:
        name: How messages refer to the recording.
        notes: What the user should be told about how it is read.
        cut_off: Whether the file ends before its header says that it does.
    """

    def __init__(
        self,
        source: Path | np.ndarray,
        *,
        sample_rate: int | None = None,
        channels: ChannelOrder | None = None,
    ) -> None:
        self._source = source
        self.cut_off = False
        self.notes: list[str] = []
        b_format = False
        if isinstance(source, Path):
            self.name = str(source)
            with self._open(source) as file:
                self.sample_rate, self.samples, count = file.samplerate, file.frames, file.channels
                b_format = "Ambisonic B" in file.extra_info
        else:
            self.name = "the audio array"
            if sample_rate is None:
                raise SELDError("an audio array needs its sample_rate")
            if source.ndim not in (1, 2) or source.dtype.kind not in "fi":
                raise SELDError(
                    f"an audio array must be (samples, 4) floats or signed integers, "
                    f"not {source.shape} {source.dtype}"
                )
            self.sample_rate, self.samples = sample_rate, len(source)
            count = source.shape[1] if source.ndim == 2 else 1
        if channels is not None and channels not in TO_AMBIX:
            raise SELDError(f"channels must be one of {', '.join(TO_AMBIX)}, not {channels!r}")
        if b_format and channels not in (None, "fuma"):
            self.notes.append(f"its header says B-format, so it is read as fuma, not {channels}")
        self.channels: ChannelOrder = "fuma" if b_format else channels or "ambix"
        self._check_header(count)

    @property
    def seconds(self) -> float:
        return self.samples / self.sample_rate

    @property
    def label_frames(self) -> int:
        """The length in label frames, with the last one begun."""
        return -(-self.samples * LABEL_FRAMES_PER_SECOND // self.sample_rate)

    def blocks(self, sample_rate: int = SAMPLE_RATE) -> Iterator[np.ndarray]:
        """The whole recording as float32 AmbiX (samples, 4), some seconds at a time."""
        return resample_blocks(self._ambix_blocks(), self.sample_rate, sample_rate)

    def _check_header(self, count: int) -> None:
        if count != 4:
            if count not in [order**2 for order in range(3, 9)]:
                hint = "; arrays are (samples, channels)" if count > self.samples else ""
                raise SELDError(
                    f"{self.name}: has {count} channel{'s' * (count != 1)}, but first-order "
                    f"ambisonics needs 4{hint}"
                )
            self.notes.append(
                f"has {count} channels: taken as ambisonics of order {math.isqrt(count) - 1}, "
                "of which the first four are used"
            )
        if self.sample_rate < LOWEST_SAMPLE_RATE:
            raise SELDError(f"{self.name}: {self.sample_rate} Hz is under {LOWEST_SAMPLE_RATE} Hz")
        if self.samples == 0:
            raise SELDError(f"{self.name}: is empty: it holds no samples")
        if self.label_frames > MAX_LABEL_FRAMES:
            raise SELDError(f"{self.name}: is cut off, or longer than the limit of 7 days")

    def _ambix_blocks(self) -> Iterator[np.ndarray]:
        position = 0
        for block in self._stored_blocks(_BLOCK_SECONDS * self.sample_rate):
            block = block[:, :4]
            if block.dtype.kind == "i":
                block = np.multiply(block, -1 / np.iinfo(block.dtype).min, dtype=np.float32)
            elif not -_LOUDEST_SAMPLE < block.min() <= block.max() < _LOUDEST_SAMPLE:
                bad = position + np.argmin((np.abs(block) < _LOUDEST_SAMPLE).all(axis=1))
                raise SELDError(
                    f"{self.name}: has NaN, infinite or huge samples, "
                    f"first at {bad / self.sample_rate:.2f} s"
                )
            position += len(block)
            block = block.astype(np.float32, copy=False)
            yield block if self.channels == "ambix" else block @ TO_AMBIX[self.channels]

    def _stored_blocks(self, size: int) -> Iterator[np.ndarray]:
        if isinstance(self._source, np.ndarray):
            yield from (self._source[i : i + size] for i in range(0, self.samples, size))
            return
        with self._open(self._source) as file:
            # libsndfile converts to float ten times slower than NumPy does.
            dtype = "int16" if file.subtype == "PCM_16" else "float32"
            while len(block := file.read(size, dtype, always_2d=True)):
                yield block

    @contextmanager
    def _open(self, path: Path) -> Iterator[soundfile.SoundFile]:
        try:
            if path.stat().st_size == 0:
                raise SELDError(f"{path}: is an empty file")
            chunk = _wav_data_chunk(path)
            self.cut_off = chunk is not None and chunk.cut_off
            opened = (
                _UnfinishedWav(path, chunk) if chunk and chunk.unfinished else nullcontext(path)
            )
            with opened as source, soundfile.SoundFile(source) as file:
                self.cut_off |= chunk is None and _LOGGED_CUT.search(file.extra_info) is not None
                yield file
        except OSError as error:
            raise SELDError(f"{path}: {error.strerror}") from None
        except soundfile.LibsndfileError as error:
            raise SELDError(
                f"{path}: is cut off, damaged or not audio ({error.error_string.rstrip('.')})"
            ) from None


def resample_blocks(
    blocks: Iterable[np.ndarray], from_rate: int, to_rate: int
) -> Iterator[np.ndarray]:
    """Resample float32 (samples, 4) blocks as one continuous signal."""
    if from_rate == to_rate:
        yield from blocks
        return
    stream = soxr.ResampleStream(from_rate, to_rate, 4, dtype="float32")
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.empty((0, 4), np.float32), last=True)


@dataclass(frozen=True)
class _DataChunk:
    """Where the samples of a WAV file start, and how many bytes are promised and there."""

    start: int
    promised: int
    present: int
    followed_by: bytes

    @property
    def unfinished(self) -> bool:
        """Samples go on past the size, which the recorder did not live to bring up to date."""
        slack = _TRAILING_BYTES if self.promised else 0
        return self.present > self.promised + slack and not _CHUNK_NAME.match(self.followed_by)

    @property
    def cut_off(self) -> bool:
        return self.unfinished or self.present < self.promised != _UNKNOWN_SIZE


def _wav_data_chunk(path: Path) -> _DataChunk | None:
    """libsndfile reads a cut-off WAV file without complaint, so look at the sizes here."""
    with path.open("rb") as file:
        if file.read(12)[:4] not in (b"RIFF", b"RF64"):
            return None
        long_size = _UNKNOWN_SIZE
        while len(head := file.read(8)) == 8:
            name, size = struct.unpack("<4sI", head)
            start = file.tell()
            if name == b"data":
                promised = long_size if size == _UNKNOWN_SIZE else size
                present = path.stat().st_size - start
                file.seek(start + min(promised + promised % 2, present))
                return _DataChunk(start, promised, present, file.read(4))
            if name == b"ds64":
                long_size = int.from_bytes(file.read(16)[8:], "little")
            file.seek(start + size + size % 2)
    return None


class _UnfinishedWav(io.FileIO):
    """The file as it would read with the size of its samples filled in. It is not changed."""

    def __init__(self, path: Path, chunk: _DataChunk) -> None:
        super().__init__(path)
        self._header = bytearray(self.read(chunk.start))
        if self._header.startswith(b"RF64"):
            self._header[28:36] = struct.pack("<Q", chunk.present)
        else:
            self._header[-4:] = struct.pack("<I", min(chunk.present, _UNKNOWN_SIZE))
        self.seek(0)

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        count = super().readinto(buffer) or 0
        patch = self._header[start : start + count]
        buffer[: len(patch)] = bytes(patch)
        return count
