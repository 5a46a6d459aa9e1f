"""Recordings in files or arrays, read block by block at the rate that is asked for."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np

from keras_seld.audio.array_file import (
    beside_own_array,
    find_array,
    is_device,
    own_array,
    own_array_file,
)
from keras_seld.audio.audio_file import AudioFile
from keras_seld.audio.channel_stats import ChannelStats
from keras_seld.audio.conversion import AudioConverter
from keras_seld.audio.formats import FormatOrigin, resolve_format
from keras_seld.audio.mic_setup import MicSetup
from keras_seld.audio.microphones import AMBIX, Microphone
from keras_seld.audio.samples import check_scale, checked_rate, count_channels
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND, MAX_LABEL_FRAMES, SAMPLE_RATE
from keras_seld.utils.errors import SELDError, warn

_BLOCK_SECONDS = 10
_STRETCHES = 12
_STRETCH_SECONDS = 0.2


class AudioReader:
    """A recording in a file or an array. Its format is settled at once, without a guess.

    Args:
        source: A file, or samples (samples, channels): floats within ±1, or signed integers.
        sample_rate: Of an array, in Hz.
        declared: What the user says that it holds.
        default: What it holds if neither the user nor the file says.

    Attributes:
        name: How messages refer to the recording.
        channel_count: How many channels it has, of which the microphone's may be some.
        microphone: What it is taken to hold.
        notes: What the user should be told about how it is read.
        cut_off: Whether the file ends before its header says that it does.
        stats: What the channels were like, once `blocks` have been read.
    """

    def __init__(
        self,
        source: Path | np.ndarray,
        *,
        sample_rate: float | None = None,
        declared: MicSetup | None = None,
        default: Microphone = AMBIX,
    ) -> None:
        self._source: AudioFile | np.ndarray
        self.notes: list[str] = []
        if isinstance(source, Path):
            self.name, self._source = str(source), AudioFile(source)
            sample_rate, count = self._source.sample_rate, self._source.shape[1]
            header, suffix, self.cut_off = self._source.header, source.suffix, self._source.cut_off
            if isinstance(declared, Microphone) and (own := own_array(source)):
                if not is_device(declared, own):
                    stated_in = own_array_file(source).name
                    self.notes.append(f"is read as {stated_in} says, not as `channels` does")
                declared = beside_own_array(declared, own)
        else:
            self.name, self._source, count = "the audio array", source, count_channels(source)
            header, suffix, self.cut_off = None, "", False
            if sample_rate is None:
                raise SELDError("an audio array needs its `sample_rate`")
            check_scale(self.name, source)
        self._format = resolve_format(
            self.name,
            count,
            declared=declared,
            default=default,
            stated_array=find_array(source) if isinstance(source, Path) else None,
            header=header,
            suffix=suffix,
        )
        self.channel_count = count
        self.microphone = self._format.microphone
        self.notes += self._format.notes
        self.sample_rate, self.samples = checked_rate(self.name, sample_rate), self._source.shape[0]
        if self.samples == 0:
            raise SELDError(f"{self.name}: is empty: it holds no samples")
        if self.label_frames > MAX_LABEL_FRAMES:
            raise SELDError(f"{self.name}: is cut off, or longer than the limit of 7 days")

    @property
    def format_origin(self) -> FormatOrigin:
        """Where `microphone` comes from."""
        return self._format.origin

    @property
    def start_time(self) -> datetime | None:
        """When it began by the recorder's clock, if its header says."""
        return self._source.header.start_time if isinstance(self._source, AudioFile) else None

    @property
    def seconds(self) -> float:
        return self.samples / self.sample_rate

    @property
    def label_frames(self) -> int:
        """The length in label frames, with the last one begun."""
        return -(-self.samples * LABEL_FRAMES_PER_SECOND // self.sample_rate)

    def check_format(self) -> str | None:
        """Look at stretches from all over the recording, and return what was warned of, if any.

        Impulse responses and noise are read without this check.

        Raises:
            SELDError: If nothing stated the format and the audio is plainly of another, or if the
                scale of its samples is unclear. A stated format only gets a warning.
        """
        size = round(_STRETCH_SECONDS * self.sample_rate)
        last = (self.samples - 1) // size
        indices = sorted({round(last * number / (_STRETCHES - 1)) for number in range(_STRETCHES)})
        samples = np.concatenate(list(self._stretches(indices, size)))
        if not np.isfinite(samples).all():
            return None  # `blocks` will tell where the first such sample is
        if isinstance(self._source, AudioFile):
            check_scale(self.name, samples)
        converter = self._converter(self.sample_rate, self.microphone)
        converter.convert(converter.to_floats(samples), last=True)
        self.refuse_other_format(converter.stats)
        if warning := converter.stats.format_warning:
            warn(f"{self.name}: {warning}")
        return warning

    def refuse_other_format(self, stats: ChannelStats) -> None:
        """Raise if nothing stated the format, and the statistics plainly show another."""
        if self.format_origin == "default" and stats.other_format:
            raise SELDError(f"{self.name}: {stats.other_format}")

    def blocks(
        self, sample_rate: int = SAMPLE_RATE, target: Microphone | None = None
    ) -> Iterator[np.ndarray]:
        """The whole recording as `AudioConverter` gives it, some seconds at a time."""
        converter = self._converter(sample_rate, target or self.microphone.network_input)
        self.stats, size = converter.stats, _BLOCK_SECONDS * self.sample_rate
        if isinstance(self._source, AudioFile):
            return converter.run(self._source.blocks(size))
        return converter.run(self._stretches(range(-(-self.samples // size)), size))

    def _converter(self, sample_rate: int, target: Microphone) -> AudioConverter:
        return AudioConverter(
            self.microphone,
            target,
            self.sample_rate,
            sample_rate,
            name=self.name,
            routine_mask=self._format.routine_mask,
        )

    def _stretches(self, indices: Sequence[int], size: int) -> Iterator[np.ndarray]:
        if isinstance(self._source, AudioFile):
            return self._source.stretches(indices, size)
        return (self._source[index * size :][:size] for index in indices)
