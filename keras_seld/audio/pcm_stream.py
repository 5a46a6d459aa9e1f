"""Audio from a pipe: a WAV header and then samples, or raw samples."""

import io
import struct
from collections.abc import Iterator

import numpy as np
import soundfile

from keras_seld.audio.riff import CHUNK_NAME
from keras_seld.utils.errors import SELDError

SAMPLE_TYPES = {"int16": "PCM_16", "int24": "PCM_24", "int32": "PCM_32", "float32": "FLOAT"}

_SAMPLE_BYTES = {"PCM_U8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
_OTHER_FORMATS = (b"fLaC", b"OggS", b"FORM", b"caff", b".snd", b"riff", b"RIFX")
_ENDLESS_BYTES = 0x7FFF0000  # recorders that cannot know the size claim this much or more, or 0
_LARGEST_CHUNK_BYTES = 2**24
_READ_BYTES = 2**16


class PcmStream:
    """Reads the header at once, if there is one. Raw samples are little-endian, four at a time.

    Attributes:
        sample_rate: In Hz.
        channel_count: How many channels the blocks have.
        b_format: Whether the header says FuMa.
    """

    sample_rate: int
    _subtype: str

    def __init__(
        self, source: io.BufferedReader, *, sample_rate: int | None, sample_type: str | None
    ) -> None:
        self._source, self._unread = source, source.read(4)
        self._format = b""
        self._promised: int | None = None
        self.channel_count, self.b_format = 4, False
        if self._unread in (b"RIFF", b"RF64"):
            self._read_header()
            given = (sample_rate or self.sample_rate, SAMPLE_TYPES.get(sample_type or ""))
            if given not in ((self.sample_rate, self._subtype), (self.sample_rate, None)):
                raise SELDError(
                    f"the stream's WAV header says {self.sample_rate} Hz and {self._subtype}, "
                    "which the options contradict; leave them out"
                )
        elif not self._unread:
            raise SELDError("the stream is empty")
        elif self._unread in _OTHER_FORMATS:
            raise SELDError("the stream is neither WAV nor raw samples; convert it with ffmpeg")
        elif sample_rate is None or sample_type is None:
            raise SELDError("the stream has no WAV header; give --sample-rate and --sample-type")
        else:
            self.sample_rate, self._subtype = sample_rate, SAMPLE_TYPES[sample_type]

    def blocks(self) -> Iterator[np.ndarray]:
        """Float32 (samples, channels), as soon as any have arrived."""
        frame = self.channel_count * _SAMPLE_BYTES[self._subtype]
        layout = (self.sample_rate, self.channel_count, self._subtype, "LITTLE", "RAW")
        rest = b""
        for data in self._sample_bytes():
            data = rest + data
            whole = len(data) // frame * frame
            rest = data[whole:]
            if whole:
                with soundfile.SoundFile(io.BytesIO(data[:whole]), "r", *layout) as file:
                    yield file.read(dtype="float32", always_2d=True)

    def _sample_bytes(self) -> Iterator[bytes]:
        """Where the promised samples end, there may be tags, another file, or more samples."""
        while data := self._unread or self._source.read1(
            min(self._promised or _READ_BYTES, _READ_BYTES)
        ):
            self._unread = b""
            yield data
            if self._promised is not None:
                self._promised -= len(data)
                if not self._promised:
                    self._unread, self._promised = self._source.read(4), None
                    if CHUNK_NAME.match(self._unread) and not self._skip_to_samples():
                        return

    def _read_header(self) -> None:
        if not self._skip_to_samples() or not self._format:
            raise SELDError("the stream ends within its WAV header, or that is damaged")
        header = b"RIFF\xff\xff\xff\x7fWAVE" + self._format + b"data\0\0\0\0"
        try:
            found = soundfile.info(io.BytesIO(header))
        except soundfile.LibsndfileError as error:
            raise SELDError(f"the stream's WAV header is damaged ({error.error_string})") from None
        if found.subtype not in _SAMPLE_BYTES:
            raise SELDError(f"the stream holds {found.subtype_info}, not plain samples")
        (frame_bytes,) = struct.unpack_from("<H", self._format, 20)
        if frame_bytes != found.channels * _SAMPLE_BYTES[found.subtype]:
            raise SELDError(
                "the stream's samples are padded, as with S24_LE; take S24_3LE or S32_LE"
            )
        self.sample_rate, self.channel_count = found.samplerate, found.channels
        self._subtype, self.b_format = found.subtype, "Ambisonic B" in found.extra_info

    def _skip_to_samples(self) -> bool:
        while len(head := self._unread + self._source.read(8 - len(self._unread))) == 8:
            self._unread = b""
            name, size = struct.unpack("<4sI", head)
            if name == b"data":
                self._promised = size if 0 < size < _ENDLESS_BYTES else None
                return True
            size = 4 if name in (b"RIFF", b"RF64") else size + size % 2
            if size > _LARGEST_CHUNK_BYTES:
                break
            chunk = head + self._source.read(size)
            if name == b"fmt ":
                if self._format not in (b"", chunk):
                    raise SELDError("the stream goes on with a WAV header of another format")
                self._format = chunk
        return False
