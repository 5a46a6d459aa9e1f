"""From samples as a device gives them to those that a model takes, block by block."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from keras_seld.audio.a_format import a_format_taps
from keras_seld.audio.channel_stats import ChannelStats
from keras_seld.audio.filters import ChannelFilter
from keras_seld.audio.microphones import Ambisonics, Microphone, Tetrahedral
from keras_seld.utils.errors import SELDError
from keras_seld.utils.geometry import TO_AMBIX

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
        try:
            target.require_convertible(source)
        except SELDError as error:
            raise SELDError(f"{name}: {error}") from None
        self._source, self._name, self._rate = source, name, from_rate
        self._position, count = 0, source.channel_count
        self._channel_count = count
        self.stats = ChannelStats(to_rate, source, routine_mask=routine_mask)
        self._resampler = self._encoder = None
        if from_rate != to_rate:
            self._resampler = soxr.ResampleStream(from_rate, to_rate, count, dtype="float32")
        if isinstance(source, Tetrahedral) and target.array is None:
            self._encoder = ChannelFilter(a_format_taps(source, to_rate))
            self._held = np.zeros((count, self._encoder.reach), np.float32)

    def convert(self, block: np.ndarray, *, last: bool = False) -> np.ndarray:
        """The next samples, from those of `to_floats`. Filters hold a little back."""
        if isinstance(self._source, Ambisonics) and self._source.order != "ambix":
            block = block @ TO_AMBIX[self._source.order]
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
        block = block[:, : self._channel_count]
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
        return block.astype(np.float32, copy=False)


def convert(waveform: np.ndarray, source: Microphone, from_rate: int, to_rate: int) -> np.ndarray:
    """A whole float32 waveform, in the format that features are computed from."""
    converter = AudioConverter(source, source.network_input, from_rate, to_rate, name="the audio")
    return converter.convert(waveform, last=True)
