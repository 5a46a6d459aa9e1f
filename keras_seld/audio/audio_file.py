"""The samples of an audio file, also where its header misstates how many there are."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from keras_seld.audio.riff import WavHeader, inspect_wav
from keras_seld.utils.errors import SELDError

_COUNTING_SAMPLES = 2**16
_LOGGED_CUT = re.compile(
    r"^ *(SSND|riff) *: \d+ \(should be|^Ogg ?: .*lacks an end-of-stream", re.MULTILINE
)


class AudioFile:
    """A file in any format that libsndfile reads, or BW64. It is open only while it is read.

    Attributes:
        sample_rate: In Hz.
        shape: The numbers of samples and channels.
        header: The chunks of a WAV file.
        cut_off: Whether the file ends before its header says that it does.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._naming_faults():
            if path.stat().st_size == 0:
                raise SELDError(f"{path}: is an empty file")
            self._wav = wav = inspect_wav(path)
        self.header = wav.header if wav else WavHeader()
        with self._open() as file:
            self.sample_rate, self.shape = file.samplerate, (file.frames, file.channels)
            self.cut_off = wav.cut_off if wav else bool(_LOGGED_CUT.search(file.extra_info))
            self._can_seek = file.format != "FLAC" or _states_its_length(file)
        if not self._can_seek:
            self.shape = (sum(map(len, self.blocks(_COUNTING_SAMPLES))), self.shape[1])

    def blocks(self, size: int) -> Iterator[np.ndarray]:
        """All samples as stored, (size, channels) at a time."""
        with self._open() as file:
            while len(block := _read(file, size)):
                yield block

    def stretches(self, indices: Sequence[int], size: int) -> Iterator[np.ndarray]:
        """Those of the `blocks` that have these indices, which must rise."""
        if not self._can_seek:
            yield from (block for i, block in enumerate(self.blocks(size)) if i in indices)
            return
        with self._open() as file:
            for index in indices:
                file.seek(index * size)
                yield _read(file, size)

    @contextmanager
    def _open(self) -> Iterator[soundfile.SoundFile]:
        wav, path = self._wav, self._path
        with self._naming_faults():
            if wav and not wav.regular:
                layout = wav.header.sample_layout(path)
                with _FileSlice(path, wav.start, wav.size) as samples, layout.open(samples) as file:
                    yield file
            else:
                # A name that is not UTF-8 can only be passed as bytes; Windows has no such names.
                with _ForwardFile(path if os.name == "nt" else os.fsencode(path)) as file:
                    yield file

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SELDError(f"{self._path}: {error.strerror}") from None
        except soundfile.LibsndfileError as error:
            cause = error.error_string.rstrip(".")
            raise SELDError(f"{self._path}: is cut off, damaged or not audio ({cause})") from None


def _read(file: soundfile.SoundFile, size: int) -> np.ndarray:
    # libsndfile converts to float ten times slower than NumPy does.
    return file.read(size, "int16" if file.subtype == "PCM_16" else "float32", always_2d=True)


def _states_its_length(flac: soundfile.SoundFile) -> bool:
    """A FLAC file from a pipe states none, and a segment may state that of the whole recording."""
    with suppress(soundfile.LibsndfileError):
        flac.seek(flac.frames - 1)
        flac.seek(0)
        return True
    return False


class _ForwardFile(soundfile.SoundFile):
    """soundfile seeks after each read of a seekable file, which fails if the length is unknown."""

    def seekable(self) -> bool:
        return False


class _FileSlice(io.FileIO):
    """Part of a file, as if there were nothing before or after it."""

    def __init__(self, path: Path, start: int, size: int) -> None:
        super().__init__(path)
        self._start, self._size = start, size
        self.seek(0)

    def tell(self) -> int:
        return super().tell() - self._start

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self.tell(), io.SEEK_END: self._size}[whence]
        return super().seek(self._start + origin + offset) - self._start

    def readinto(self, buffer: Any, /) -> int:
        return super().readinto(memoryview(buffer)[: max(self._size - self.tell(), 0)]) or 0
