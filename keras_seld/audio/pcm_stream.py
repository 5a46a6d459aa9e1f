"""Audio from a pipe: a WAV header and then samples, or raw samples."""

import io
from collections.abc import Iterator

import numpy as np

from keras_seld.audio.formats import resolve_format
from keras_seld.audio.mic_setup import MicSetup
from keras_seld.audio.microphones import AMBIX, Microphone
from keras_seld.audio.riff import CHUNK_HEAD, CONTAINERS, SampleLayout, WavHeader, is_chunk_head
from keras_seld.audio.samples import checked_rate
from keras_seld.utils.errors import SELDError

SAMPLE_TYPES = {"int16": "PCM_16", "int24": "PCM_24", "int32": "PCM_32", "float32": "FLOAT"}

STREAM_NAME = "the stream"

_OTHER_FORMATS = (b"fLaC", b"OggS", b"FORM", b"caff", b".snd", b"riff", b"RIFX")
_LARGEST_TAGS_BYTES = 2**20
_READ_BYTES = 2**16


class PcmStream:
    """Reads the header at once, if there is one. Raw samples are little-endian.

    Attributes:
        header: The WAV header, which is empty for raw samples.
        sample_rate: In Hz.
        channel_count: How many channels the blocks have.
    """

    def __init__(
        self,
        source: io.BufferedReader,
        microphone: Microphone = AMBIX,
        *,
        sample_rate: int | None,
        sample_type: str | None,
    ) -> None:
        self._source, self._unread = source, source.read(len(CONTAINERS[0]))
        self.header = WavHeader()
        self._stated_bytes: int | None = None
        if self._unread in CONTAINERS:
            self._stated_bytes = self.header.read_to_samples(source, self._unread)
            if self._stated_bytes is None:
                raise SELDError("the stream ends within its WAV header, or that is damaged")
            self._unread, self._layout = b"", self.header.sample_layout(STREAM_NAME)
            rate, _, subtype = self._layout
            given_type = SAMPLE_TYPES.get(sample_type or "")
            if sample_rate not in (None, rate) or given_type not in (None, subtype):
                raise SELDError(
                    f"the stream's WAV header says {rate} Hz and {subtype}, which the options "
                    "contradict; leave them out"
                )
        elif not self._unread:
            raise SELDError("the stream is empty")
        elif self._unread in _OTHER_FORMATS:
            raise SELDError("the stream is neither WAV nor raw samples; convert it with ffmpeg")
        elif sample_rate is None or sample_type is None:
            raise SELDError("the stream has no WAV header; give `sample_rate` and `sample_type`")
        else:
            rate = checked_rate(STREAM_NAME, sample_rate)
            count = microphone.delivered_channels(STREAM_NAME)
            self._layout = SampleLayout(rate, count, SAMPLE_TYPES[sample_type])
        self.sample_rate, self.channel_count, _ = self._layout

    def microphone(self, declared: MicSetup | None) -> Microphone:
        """What the stream holds, by the options or else by its header."""
        return resolve_format(
            STREAM_NAME, self.channel_count, declared=declared, default=AMBIX, header=self.header
        ).microphone

    def blocks(self) -> Iterator[np.ndarray]:
        """Float32 (samples, channels), as soon as any have arrived."""
        frame, rest = self._layout.frame_bytes, b""
        for data in self._sample_bytes():
            data = rest + data
            whole = len(data) // frame * frame
            rest = data[whole:]
            if whole:
                with self._layout.open(io.BytesIO(data[:whole])) as file:
                    yield file.read(dtype="float32", always_2d=True)

    def _sample_bytes(self) -> Iterator[bytes]:
        """Where the stated samples end, there may be tags, another file, or more samples."""
        stated, unread = self._stated_bytes, self._unread
        while stated is not None:
            left = stated
            while data := self._source.read1(min(left, _READ_BYTES)):
                left -= len(data)
                yield data
            padding = stated % 2
            unread = self._source.read(padding + CHUNK_HEAD.size)
            if not is_chunk_head(unread[padding:], room_bytes=_LARGEST_TAGS_BYTES):
                break
            stated = self.header.read_to_samples(self._source, unread[padding:])
            if stated is None:
                return
            if self.header.sample_layout(STREAM_NAME) != self._layout:
                raise SELDError("the stream goes on with a WAV header of another format")
        yield unread
        yield from iter(lambda: self._source.read1(_READ_BYTES), b"")
