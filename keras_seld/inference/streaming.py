"""Events from live audio, after a fixed delay."""

import math
from collections.abc import Sequence

import numpy as np

from keras_seld.audio.conversion import AudioConverter, check_layout, check_samples
from keras_seld.audio.microphones import Channels
from keras_seld.inference.ensemble import Ensemble
from keras_seld.inference.runners import Model
from keras_seld.inference.tracking import SourceTracker
from keras_seld.labels.events import Events
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND
from keras_seld.utils.errors import SELDError, listed, warn

_NAME = "the stream"
_PIECES_PER_SECOND = 50
_PIECES_PER_CHECK = 100
_CHECKS_TO_BE_SURE = 2
_NO_EVENTS = Events()


class StreamingDetector:
    """Takes blocks of samples of any size, and returns events as they become final.

    The events do not depend on how the audio is cut into blocks, and memory stays flat.

    Args:
        model: A Keras model, the path of a model in any format, a bundled name, or a list of them.
        sample_rate: Of the blocks, in Hz. By default, the rate that the model was made for.
        delay_seconds: How much audio after a label frame is waited for, at most. A longer delay
            gives the model more context, and takes less computing.
        channels: What the blocks hold, as for `predict`.
        threshold: The length above which a track is active, in place of the model's own.
        smoothing_frames: How many label frames to each side to average, likewise.

    Attributes:
        info: The model's classes and input.
        final_frames: For how many label frames all events have been returned.
    """

    def __init__(
        self,
        model: "Model | Sequence[Model]",
        sample_rate: int | None = None,
        *,
        delay_seconds: float = 0.5,
        channels: Channels | None = None,
        threshold: float | None = None,
        smoothing_frames: int | None = None,
    ) -> None:
        if not 0 <= delay_seconds < math.inf:
            raise SELDError(f"the delay must be 0 seconds or more, not {delay_seconds}")
        self._ensemble = Ensemble(model, threshold=threshold, smoothing_frames=smoothing_frames)
        self.info = info = self._ensemble.info
        self._rate = self._ensemble.device_rate if sample_rate is None else sample_rate
        self._declared, self._channels = (
            channels is not None,
            self._ensemble.declared(channels) or info.microphone,
        )
        check_layout(_NAME, 4, self._rate, self._channels)
        info.warn_of_rate(_NAME, self._rate)
        self._intake = AudioConverter(
            self._channels,
            self._ensemble.input_microphone,
            self._rate,
            info.sample_rate,
            name=_NAME,
        )

        # Half of the delay is context for the model, and half lets it run less often. At three
        # quarters of a window, frames come from the middle of one, and more delay gains nothing.
        frames = int(delay_seconds * LABEL_FRAMES_PER_SECOND + 1e-6)
        delay = min(frames, 3 * info.window_label_frames // 4)
        self._hop = max((delay + 1) // 2, 1)
        self._lookahead = delay + 1 - self._hop

        self.final_frames = 0
        self._tracker = SourceTracker()
        self._unread = np.empty((0, 4), np.float32)
        self._recent: list[np.ndarray] = [self._unread]  # from sample `_dropped` to `_heard`
        self._dropped = self._heard = self._pieces = 0
        self._dead: list[str] = []
        self._doubtful_checks, self._finished = 0, False

    def push(self, block: np.ndarray) -> Events:
        """Take floats within ±1 or signed integers, (samples, 4). Frames count from the start."""
        if self._finished:
            raise SELDError("the stream has finished; make a new detector for another")
        check_layout(_NAME, check_samples(block), self._rate, self._channels)
        unread = np.concatenate([self._unread, self._intake.to_floats(block)])
        size, found = self._rate // _PIECES_PER_SECOND, []
        usable = len(unread) // size * size
        for piece in unread[:usable].reshape(-1, size, 4):
            found += self._hear(self._intake.convert(piece))
            self._pieces += 1
            if self._pieces % _PIECES_PER_CHECK == 0:
                self._check_channels()
        self._unread = unread[usable:].copy()
        return Events.concatenate(found) if found else _NO_EVENTS

    def finish(self) -> Events:
        """End the stream, and return the events that were still waiting for their context."""
        if self._finished:
            return _NO_EVENTS
        self._finished = True
        found = self._hear(self._intake.convert(self._unread, last=True))
        if self._pieces < _PIECES_PER_CHECK and self._heard:
            self._check_channels()
        if self._doubtful_checks < _CHECKS_TO_BE_SURE:
            self._intake.stats.require_format(_NAME, declared=self._declared)
        end = -(-self._heard // self.info.label_frame_samples)
        return Events.concatenate(
            [*found, self._detect(end, end)] if end > self.final_frames else found
        )

    def _hear(self, samples: np.ndarray) -> list[Events]:
        self._recent.append(samples)
        self._heard += len(samples)
        found, step = [], self.info.label_frame_samples
        while (end := self.final_frames + self._hop + self._lookahead) * step <= self._heard:
            found.append(self._detect(end, end - self._lookahead))
        return found

    def _detect(self, end: int, stop: int) -> Events:
        """The events before the label frame `stop`, from the window that ends at `end`."""
        step, start = self.info.label_frame_samples, max(end - self.info.window_label_frames, 0)
        recent = np.concatenate(self._recent)[start * step - self._dropped :]
        self._recent, self._dropped = [recent], start * step
        window = recent[: (end - start) * step]
        if missing := self.info.window_samples - len(window):
            window = np.pad(window, [(0, missing), (0, 0)])
        first, self.final_frames = self.final_frames, stop
        tracks = self._ensemble.tracks(window, [0])[0, first - start : stop - start]
        events = self._ensemble.layout.to_events(
            tracks, self._ensemble.thresholds, first_frame=first
        )
        return self._tracker.number(events)

    def _check_channels(self) -> None:
        """The format is judged on all audio so far, and dead channels on the latest."""
        stats, seconds = self._intake.stats, self._heard / self.info.sample_rate
        self._doubtful_checks = self._doubtful_checks + 1 if stats.other_format else 0
        if self._doubtful_checks == _CHECKS_TO_BE_SURE:
            stats.require_format(_NAME, declared=self._declared)
        dead = ["all"] if stats.silent else stats.dead_channels
        if set(dead) - set(self._dead):
            what = "all channels are" if stats.silent else f"channel {listed(dead)} is"
            warn(f"{_NAME}: {what} dead at {seconds:.0f} s")
        self._dead = dead
        stats.forget_levels()
