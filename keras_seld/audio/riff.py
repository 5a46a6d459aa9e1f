"""The chunks of a WAV file or stream, in any of its containers: RIFF, RF64 and BW64."""

import io
import re
import struct
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

import soundfile

from keras_seld.utils.errors import SELDError

CONTAINERS = (b"RIFF", b"RF64", b"BW64")
CHUNK_HEAD = struct.Struct("<4sI")

_CHUNK_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9 _]{3}")
_KEPT_CHUNKS = (b"fmt ", b"ds64", b"bext", b"iXML")
_LARGEST_KEPT_BYTES = 2**24
_SKIP_BYTES = 2**16
_SIZE_MODULUS = 2**32
_UNKNOWN_SIZE = _SIZE_MODULUS - 1
_CAPPED_SIZE = 0x7FFF0000  # recorders that cannot know or state the size claim this or more
_TRAILING_BYTES = 1024
_EXTENSIBLE = b"\xfe\xff"
_B_FORMAT_GUID_END = bytes.fromhex("2107d3118644c8c1ca000000")
_SAMPLE_BYTES = {"PCM_U8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}


class SampleLayout(NamedTuple):
    """How plain little-endian samples are stored. The subtype is libsndfile's name."""

    sample_rate: int
    channel_count: int
    subtype: str

    @property
    def frame_bytes(self) -> int:
        return self.channel_count * _SAMPLE_BYTES[self.subtype]

    def open(self, samples: io.IOBase) -> soundfile.SoundFile:
        """Open bytes that hold nothing but such samples."""
        return soundfile.SoundFile(samples, "r", *self, "LITTLE", "RAW")


@dataclass
class WavHeader:
    """The chunks that describe the samples, by name. For audio that is not WAV there are none."""

    chunks: dict[bytes, bytes] = field(default_factory=dict)

    def read_to_samples(self, source: BinaryIO, unread: bytes = b"") -> int | None:
        """Take in chunks up to the next samples, and return the size that is stated for those.

        `unread` is what has already been taken from the source. None means that no samples follow.
        """
        while len(head := unread + source.read(CHUNK_HEAD.size - len(unread))) == CHUNK_HEAD.size:
            unread = b""
            name, size = CHUNK_HEAD.unpack(head)
            if name == b"data":
                if size == _UNKNOWN_SIZE and b"ds64" in self.chunks:
                    return int.from_bytes(self.chunks[b"ds64"][8:16], "little")
                return size
            size = len(b"WAVE") if name in CONTAINERS else size + size % 2
            if name in _KEPT_CHUNKS and size <= _LARGEST_KEPT_BYTES:
                self.chunks[name] = source.read(size)
            else:
                _skip(source, size)
        return None

    def sample_layout(self, name: object) -> SampleLayout:
        """What the format chunk says, if the samples are plain ones."""
        chunk = self.chunks.get(b"fmt ", b"")
        header = b"RIFF\xff\xff\xff\x7fWAVE" + CHUNK_HEAD.pack(b"fmt ", len(chunk)) + chunk
        try:
            found = soundfile.info(io.BytesIO(header + CHUNK_HEAD.pack(b"data", 0)))
        except soundfile.LibsndfileError as error:
            raise SELDError(f"{name}: its WAV header is damaged ({error.error_string})") from None
        if found.subtype not in _SAMPLE_BYTES:
            raise SELDError(
                f"{name}: holds {found.subtype_info}, not plain samples; convert it with ffmpeg"
            )
        layout = SampleLayout(found.samplerate, found.channels, found.subtype)
        if int.from_bytes(chunk[12:14], "little") != layout.frame_bytes:
            raise SELDError(
                f"{name}: its samples are padded, as with S24_LE; take S24_3LE or S32_LE"
            )
        return layout

    @property
    def b_format(self) -> bool:
        """Whether the format chunk has the GUID of B-format, which is FuMa."""
        return self._extension[8:20] == _B_FORMAT_GUID_END

    @property
    def speaker_mask(self) -> int:
        """A bit for each loudspeaker that a channel is meant for, or 0."""
        return int.from_bytes(self._extension[:4], "little")

    @property
    def tags(self) -> str:
        """The text in which field recorders describe a take."""
        return b"\n".join(self.chunks.get(n, b"") for n in (b"bext", b"iXML")).decode("latin-1")

    @property
    def start_time(self) -> datetime | None:
        """When the recording began by the recorder's clock, if a Broadcast Wave chunk says."""
        digits = re.fullmatch(
            rb"(\d{4})" + 5 * rb"\D?(\d\d)", self.chunks.get(b"bext", b"")[320:338]
        )
        try:
            return datetime(*map(int, digits.groups())) if digits else None  # type: ignore[arg-type]
        except ValueError:  # a clock that was never set
            return None

    @property
    def _extension(self) -> bytes:
        chunk = self.chunks.get(b"fmt ", b"")
        return chunk[20:] if chunk.startswith(_EXTENSIBLE) else b""


def is_chunk_head(head: bytes, *, room_bytes: int) -> bool:
    """Whether the bytes after some samples begin a chunk, tags or another file."""
    if head.startswith((*CONTAINERS, b"ID3")):
        return True
    if len(head) < CHUNK_HEAD.size:
        return False
    name, size = CHUNK_HEAD.unpack_from(head)
    return bool(_CHUNK_NAME.fullmatch(name)) and (size <= room_bytes or name in _KEPT_CHUNKS)


@dataclass(frozen=True)
class WavFile:
    """A WAV file's header, and where its samples really are.

    Attributes:
        start, size: Of the samples, in bytes.
        cut_off: Whether the file ends early, or its recorder did not live to finish the header.
        regular: Whether libsndfile finds all of these samples by itself.
    """

    header: WavHeader
    start: int
    size: int
    cut_off: bool
    regular: bool


def inspect_wav(path: Path) -> WavFile | None:
    """Read the chunks before and after the samples. None if the file is no WAV with samples."""
    header = WavHeader()
    with path.open("rb") as file:
        container = file.read(len(CONTAINERS[0]))
        if container not in CONTAINERS:
            return None
        if (stated := header.read_to_samples(file, container)) is None:
            return None
        start = file.tell()
        present = path.stat().st_size - start
        # The size of a plain WAV over 4 GiB has wrapped around, or stopped at a cap.
        size = stated + max(present - stated, 0) // _SIZE_MODULUS * _SIZE_MODULUS
        rest = present - size
        file.seek(start + min(size + size % 2, present))
        head = file.read(CHUNK_HEAD.size)
        if rest < 0:
            size, cut_off = present, stated != _UNKNOWN_SIZE
        elif is_chunk_head(head, room_bytes=max(rest, _TRAILING_BYTES)):
            cut_off = False
            if not head.startswith(CONTAINERS):
                header.read_to_samples(file, head)
        elif rest <= (_TRAILING_BYTES if size else 0):
            cut_off = False
        else:
            size, cut_off = present, not _CAPPED_SIZE <= stated <= _UNKNOWN_SIZE
    return WavFile(header, start, size, cut_off, regular=size <= stated and container != b"BW64")


def _skip(source: BinaryIO, size: int) -> None:
    if source.seekable():
        source.seek(size, io.SEEK_CUR)
        return
    while size > 0 and (skipped := source.read(min(size, _SKIP_BYTES))):
        size -= len(skipped)
