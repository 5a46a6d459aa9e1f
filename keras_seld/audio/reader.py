"""Recordings in files or arrays, read block by block at the rate that is asked for."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import soundfile

from keras_seld.audio.conversion import AudioConverter, check_layout, check_samples
from keras_seld.audio.microphones import AMBIX, Ambisonics, Microphone
from keras_seld.audio.riff import UnfinishedWav, find_data_chunk
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND, MAX_LABEL_FRAMES, SAMPLE_RATE
from keras_seld.utils.errors import SELDError

AUDIO_SUFFIXES = frozenset(
    {".aif", ".aiff", ".amb", ".caf", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".rf64", ".w64"}
    | {".wav", ".wave"}
)

_BLOCK_SECONDS = 10
_LOGGED_CUT = re.compile(r"(SSND|riff) *: \d+ \(should be|lacks an end-of-stream")


class AudioReader:
    """A recording in a file or an array. Nothing but a file's header is read at first.

    Args:
        source: A file, or samples (samples, channels) within ±1.
        sample_rate: Of an array, in Hz.
        declared: What the user says that it holds.
        default: What it holds if neither the user nor the file says.

    Attributes:
        name: How messages refer to the recording.
        notes: What the user should be told about how it is read.
        cut_off: Whether the file ends before its header says that it does.
        stats: What the channels were like, once `blocks` have been read.
    """

    def __init__(
        self,
        source: Path | np.ndarray,
        *,
        sample_rate: int | None = None,
        declared: Microphone | None = None,
        default: Microphone = AMBIX,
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
            count = check_samples(source)
            self.sample_rate, self.samples = sample_rate, len(source)
        self.microphone = declared or (Ambisonics(order="fuma") if b_format else default)
        self._check_header(count)

    @property
    def seconds(self) -> float:
        return self.samples / self.sample_rate

    @property
    def label_frames(self) -> int:
        """The length in label frames, with the last one begun."""
        return -(-self.samples * LABEL_FRAMES_PER_SECOND // self.sample_rate)

    def blocks(
        self, sample_rate: int = SAMPLE_RATE, target: Microphone | None = None
    ) -> Iterator[np.ndarray]:
        """The whole recording as `AudioConverter` gives it, some seconds at a time."""
        target = target or self.microphone.network_input
        intake = AudioConverter(
            self.microphone, target, self.sample_rate, sample_rate, name=self.name
        )
        self.stats = intake.stats
        return intake.run(self._stored_blocks(_BLOCK_SECONDS * self.sample_rate))

    def _check_header(self, count: int) -> None:
        check_layout(self.name, count, self.sample_rate, self.microphone)
        if count != 4:
            self.notes.append(
                f"has {count} channels: taken as ambisonics of order {math.isqrt(count) - 1}, "
                "of which the first four are used"
            )
        if self.samples == 0:
            raise SELDError(f"{self.name}: is empty: it holds no samples")
        if self.label_frames > MAX_LABEL_FRAMES:
            raise SELDError(f"{self.name}: is cut off, or longer than the limit of 7 days")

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
            chunk = find_data_chunk(path)
            self.cut_off = chunk is not None and chunk.cut_off
            opened = UnfinishedWav(path, chunk) if chunk and chunk.unfinished else nullcontext(path)
            with opened as source, soundfile.SoundFile(source) as file:
                self.cut_off |= chunk is None and _LOGGED_CUT.search(file.extra_info) is not None
                yield file
        except OSError as error:
            raise SELDError(f"{path}: {error.strerror}") from None
        except soundfile.LibsndfileError as error:
            raise SELDError(
                f"{path}: is cut off, damaged or not audio ({error.error_string.rstrip('.')})"
            ) from None
