"""WAV files that were cut off, or whose header was never finished."""

import io
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_UNKNOWN_SIZE = 0xFFFFFFFF
_TRAILING_BYTES = 1024
CHUNK_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9 _]{3}|ID3")


@dataclass(frozen=True)
class DataChunk:
    """Where the samples of a WAV file start, and how many bytes are promised and there."""

    start: int
    promised: int
    present: int
    followed_by: bytes

    @property
    def unfinished(self) -> bool:
        """Samples go on past the size, which the recorder did not live to bring up to date."""
        slack = _TRAILING_BYTES if self.promised else 0
        return self.present > self.promised + slack and not CHUNK_NAME.match(self.followed_by)

    @property
    def cut_off(self) -> bool:
        return self.unfinished or self.present < self.promised != _UNKNOWN_SIZE


def find_data_chunk(path: Path) -> DataChunk | None:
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
                return DataChunk(start, promised, present, file.read(4))
            if name == b"ds64":
                long_size = int.from_bytes(file.read(16)[8:], "little")
            file.seek(start + size + size % 2)
    return None


class UnfinishedWav(io.FileIO):
    """The file as it would read with the size of its samples filled in. It is not changed."""

    def __init__(self, path: Path, chunk: DataChunk) -> None:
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
