"""From samples as a device gives them to those that a model takes, block by block."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from keras_seld.audio.a_format import a_format_taps
from keras_seld.audio.channel_stats import ChannelStats
from keras_seld.audio.filters import ChannelFilter
from keras_seld.audio.microphones import AMBIX, Microphone, Tetrahedral
from keras_seld.utils.errors import SELDError

_LOUDEST_SAMPLE = 1e6  # floats may pass 1, but their powers must stay finite


class AudioConverter:
    """Gives float32 (samples, channels) in the format and at the rate that a model takes.

    Ambisonics comes out as AmbiX. So does A-format, unless the target takes capsules' signals.
    `routine_mask` is that of the source's `AudioFormat`.

    Attributes:
        stats: Of all that has passed, before any conversion from A-format.
    """

    def __init__(
        self,
        source: Microphone,
        target: Microphone,
        from_rate: int,
        to_rate: int,
        *,
        name: str,
        routine_mask: bool = False,
    ) -> None:
        self._source, self._name, self._rate = source, name, from_rate
        self._position, count = 0, source.channel_count
        self._channel_count = count
        self._mixers: dict[int, tuple[slice | np.ndarray, np.ndarray | None]] = {}
        self.stats = ChannelStats(to_rate, source, routine_mask=routine_mask)
        self._resampler = self._encoder = None
        if from_rate != to_rate:
            self._resampler = soxr.ResampleStream(from_rate, to_rate, count, dtype="float32")
        if isinstance(source, Tetrahedral) and target.array is None:
            self._encoder = ChannelFilter(a_format_taps(source, to_rate))
            self._held = np.zeros((count, self._encoder.reach), np.float32)

    def convert(self, block: np.ndarray, *, last: bool = False) -> np.ndarray:
        """The next samples, from those of `to_floats`. Filters hold a little back."""
        if self._resampler:
            block = self._resampler.resample_chunk(np.ascontiguousarray(block), last=last)
        self.stats.add(block, last=last)
        if self._encoder:
            ending = np.zeros((self._channel_count, self._encoder.reach if last else 0), np.float32)
            signal = np.concatenate([self._held, block.T, ending], axis=1)
            block = self._encoder.inner(signal).T
            self._held = signal[:, len(block) :]
        return block

    def run(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """All of a recording."""
        yield from (self.convert(self.to_floats(block)) for block in blocks)
        yield self.convert(np.empty((0, self._channel_count), np.float32), last=True)

    def to_floats(self, block: np.ndarray) -> np.ndarray:
        """The microphone's channels of floats or signed integers (samples, channels), checked."""
        if block.shape[1] not in self._mixers:
            self._mixers[block.shape[1]] = _mixer(self._source.mixing_matrix(block.shape[1]))
        columns, matrix = self._mixers[block.shape[1]]
        floats = self._checked_floats(block[:, columns])
        return floats if matrix is None else floats @ matrix

    def _checked_floats(self, block: np.ndarray) -> np.ndarray:
        start, self._position = self._position, self._position + len(block)
        if block.dtype.kind == "i":
            return np.multiply(block, -1 / np.iinfo(block.dtype).min, dtype=np.float32)
        lowest, highest = float(block.min(initial=0)), float(block.max(initial=0))
        if not -_LOUDEST_SAMPLE < lowest <= highest < _LOUDEST_SAMPLE:
            bad = start + np.argmin((np.abs(block, dtype=float) < _LOUDEST_SAMPLE).all(axis=1))
            raise SELDError(
                f"{self._name}: has NaN, infinite or huge samples, "
                f"first at {bad / self._rate:.2f} s"
            )
        self.stats.peak = max(self.stats.peak, highest, -lowest)
        return block.astype(np.float32, copy=False)


def _mixer(matrix: np.ndarray) -> tuple[slice | np.ndarray, np.ndarray | None]:
    """The columns that a mixing matrix uses, and what it does with them unless that is nothing."""
    used = np.flatnonzero(matrix.any(axis=1))
    columns = slice(used[0], used[-1] + 1) if (np.diff(used) == 1).all() else used
    return columns, None if np.array_equal(matrix[used], np.eye(len(used))) else matrix[used]


def convert(
    waveform: np.ndarray,
    source: Microphone,
    from_rate: int,
    to_rate: int,
    target: Microphone = AMBIX,
) -> np.ndarray:
    """A whole float32 waveform, as `AudioConverter` gives it."""
    converter = AudioConverter(source, target, from_rate, to_rate, name="the audio")
    return converter.convert(converter.to_floats(waveform), last=True)
