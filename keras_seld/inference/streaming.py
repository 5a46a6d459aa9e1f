"""Events from live audio, after a fixed delay."""

import math
from collections.abc import Sequence

import numpy as np

from keras_seld.audio.conversion import AudioConverter
from keras_seld.audio.formats import check_channel_count, resolve_format
from keras_seld.audio.microphones import Channels, Microphone
from keras_seld.audio.pcm_stream import STREAM_NAME
from keras_seld.audio.riff import WavHeader
from keras_seld.audio.samples import check_scale, checked_rate, count_channels
from keras_seld.inference.ensemble import Ensemble
from keras_seld.inference.runners import Model
from keras_seld.inference.tracking import SourceTracker
from keras_seld.labels.events import Events
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND
from keras_seld.utils.errors import SELDError, listed, warn

_PIECES_PER_SECOND = 50
_PIECES_PER_CHECK = 100
_CHECKS_TO_BE_SURE = 2
_SCALE_CHECK_SECONDS = 0.2


class StreamingDetector:
    """Takes blocks of samples of any size, and returns events as they become final.

    The events do not depend on how the audio is cut into blocks, and memory stays flat.

    Args:
        model: A Keras model, the path of a model in any format, a bundled name, or a list of them.
        sample_rate: The rate of the blocks, in Hz. Defaults to the rate that the model was made
            for.
        delay_seconds: How much audio after a label frame is waited for, at most. A longer delay
            gives the model more context, and takes less computing. Defaults to 0.5.
        channels: What the blocks hold, as for `predict`. Defaults to the model's own format.
            Audio that looks like another gets a warning, and the stream goes on.
        threshold: The length above which a track is active. Defaults to the model's own.
        smoothing_frames: How many label frames to each side are averaged. Defaults to the
            model's own.
        header: The WAV header that the `stream` command found before the samples, which may
            state their format. Defaults to none.

    Attributes:
        info: The model's `ModelInfo`.
        final_frames: For how many label frames all events have been returned.

    Raises:
        SELDError: If the model cannot be opened, or cannot take that format or rate.

    Example:
        >>> import soundfile
        >>> detector = keras_seld.StreamingDetector("office", 24000)
        >>> for block in soundfile.blocks("recording.wav", 1024):
        ...     events = detector.push(block)
        >>> detector.final_frames
        36
        >>> events = detector.finish()
        >>> detector.final_frames
        40
    """

    def __init__(
        self,
        model: "Model | Sequence[Model]",
        sample_rate: float | None = None,
        *,
        delay_seconds: float = 0.5,
        channels: Channels | Microphone | None = None,
        threshold: float | None = None,
        smoothing_frames: int | None = None,
        header: WavHeader | None = None,
    ) -> None:
        if not 0 <= delay_seconds < math.inf:
            raise SELDError(f"the delay must be 0 seconds or more, not {delay_seconds}")
        self._ensemble = Ensemble(model, threshold=threshold, smoothing_frames=smoothing_frames)
        self.info = info = self._ensemble.info
        self._rate = checked_rate(
            STREAM_NAME, self._ensemble.device_rate if sample_rate is None else sample_rate
        )
        count = info.microphone.channel_count
        audio_format = resolve_format(
            STREAM_NAME,
            header.sample_layout(STREAM_NAME).channel_count if header and header.chunks else count,
            declared=self._ensemble.declared(channels),
            default=info.microphone,
            header=header,
        )
        self._microphone = audio_format.microphone
        self._converter = AudioConverter(
            self._microphone,
            self._ensemble.input_microphone,
            self._rate,
            info.sample_rate,
            name=STREAM_NAME,
            routine_mask=audio_format.routine_mask,
        )
        for note in audio_format.notes:
            warn(f"{STREAM_NAME}: {note}")
        info.warn_of_rate(STREAM_NAME, self._rate)

        # Half of the delay is context for the model, and half lets it run less often. At three
        # quarters of a window, frames come from the middle of one, and more delay gains nothing.
        frames = int(delay_seconds * LABEL_FRAMES_PER_SECOND + 1e-6)
        delay = min(frames, 3 * info.window_label_frames // 4)
        self._hop = max((delay + 1) // 2, 1)
        self._lookahead = delay + 1 - self._hop

        self.final_frames = 0
        self._tracker = SourceTracker()
        self._no_events = Events(classes=info.classes)
        self._unread = np.empty((0, count), np.float32)
        self._recent: list[np.ndarray] = [self._unread]  # from sample `_dropped` to `_received`
        self._dropped = self._received = self._pieces = self._failed_checks = 0
        self._first_sounds: list[np.ndarray] | None = []
        self._dead: list[str] = []
        self._warned_of_format = self._finished = False

    def push(self, block: np.ndarray) -> Events:
        """Take the next samples.

        Args:
            block: An array (samples, channels) of floats within ±1, or of signed integers that
                span their type's range.

        Returns:
            The `Events` that have become final, which are often none. Their frames count from
            the start of the stream.

        Raises:
            SELDError: If the block cannot be audio from the microphone, if the scale of the first
                samples is unclear, or if the stream has finished.

        Example:
            >>> len(keras_seld.StreamingDetector("office").push(np.zeros((1024, 4))))
            0
        """
        if self._finished:
            raise SELDError("the stream has finished; make a new detector for another")
        check_channel_count(STREAM_NAME, count_channels(block), self._microphone)
        unread = np.concatenate([self._unread, self._converter.to_floats(block)])
        self._check_scale(block)
        size, found = self._rate // _PIECES_PER_SECOND, []
        usable = len(unread) // size * size
        for piece in unread[:usable].reshape(-1, size, unread.shape[1]):
            found += self._advance(self._converter.convert(piece))
            self._pieces += 1
            if self._pieces % _PIECES_PER_CHECK == 0:
                self._check_format()
                self._check_levels()
        self._unread = unread[usable:].copy()
        return Events.concatenate(found) if found else self._no_events

    def finish(self) -> Events:
        """End the stream.

        Returns:
            The `Events` that were still waiting for their context. A second call returns none.

        Example:
            >>> keras_seld.StreamingDetector("office").finish().classes[0]
            'clearthroat'
        """
        if self._finished:
            return self._no_events
        self._finished = True
        found = self._advance(self._converter.convert(self._unread, last=True))
        self._check_format()
        if self._pieces < _PIECES_PER_CHECK and self._received:
            self._check_levels()
        end = -(-self._received // self.info.label_frame_samples)
        if end > self.final_frames:
            found.append(self._detect(end, end))
        return Events.concatenate(found) if found else self._no_events

    def _advance(self, samples: np.ndarray) -> list[Events]:
        self._recent.append(samples)
        self._received += len(samples)
        found, step = [], self.info.label_frame_samples
        while (end := self.final_frames + self._hop + self._lookahead) * step <= self._received:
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

    def _check_scale(self, block: np.ndarray) -> None:
        """The scale is judged once, on the first samples that are not digital silence."""
        if self._first_sounds is None or not block.any():
            return
        sounds = [*self._first_sounds, block.copy()]
        if sum(map(len, sounds)) < _SCALE_CHECK_SECONDS * self._rate:
            self._first_sounds = sounds
        else:
            check_scale(STREAM_NAME, np.concatenate(sounds), whole=False)
            self._first_sounds = None

    def _check_format(self) -> None:
        """Warn once if all audio so far looks wrong, at checks in a row or at the end."""
        if self._warned_of_format:
            return
        cause = self._converter.stats.format_warning
        self._failed_checks = self._failed_checks + 1 if cause else 0
        if cause and (self._finished or self._failed_checks == _CHECKS_TO_BE_SURE):
            self._warned_of_format = True
            warn(f"{STREAM_NAME}: {cause}")

    def _check_levels(self) -> None:
        """Warn of channels that have died since the last check."""
        stats, seconds = self._converter.stats, self._received / self.info.sample_rate
        dead = ["all"] if stats.silent else stats.dead_channels
        if set(dead) - set(self._dead):
            what = "all channels are" if stats.silent else f"channel {listed(dead)} is"
            warn(f"{STREAM_NAME}: {what} dead at {seconds:.0f} s")
        self._dead = dead
        stats.forget_levels()
