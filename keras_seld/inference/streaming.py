"""Events from live audio, after a fixed delay."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from keras_seld.audio.channels import Channels
from keras_seld.audio.conversion import AudioConverter
from keras_seld.audio.formats import check_channel_count, resolve_format
from keras_seld.audio.microphones import MicArray
from keras_seld.audio.pcm_stream import STREAM_NAME
from keras_seld.audio.riff import WavHeader
from keras_seld.audio.samples import check_scale, checked_rate, count_channels
from keras_seld.inference.ensemble import Ensemble, Listener
from keras_seld.inference.runners import Model
from keras_seld.inference.tracking import SourceTracker
from keras_seld.inference.windows import SlidingFeatures
from keras_seld.labels.events import Events
from keras_seld.labels.tracker import EventChange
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
        sample_rate: The rate of the blocks, in Hz. Defaults to that of the array that `channels`
            names, or else to the rate that the model was made for.
        delay_seconds: How much audio after a label frame is waited for, at most. A longer delay
            gives the model more context, and takes less computing. Defaults to 0.5.
        channels: What the blocks hold, as for `predict`. Defaults to the model's own format.
            Audio that looks like another gets a warning, and the stream goes on.
        threshold: The length above which a track is active. Defaults to the model's own.
        smoothing_frames: How many label frames to each side are averaged. Defaults to the
            model's own.
        only: The names of the classes to report. Defaults to all.
        any_sound: Whether to give directions without classes. Defaults to `False`.
        on_change: A function that is called with each `EventChange`, as whole events start, go on
            and end.
        header: The WAV header that the `stream` command found before the samples, which may
            state their format. Defaults to none.

    Attributes:
        info: The model's `ModelInfo`.
        classes: The class names that the events carry.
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
        channels: Channels | None = None,
        threshold: float | None = None,
        smoothing_frames: int | None = None,
        only: Sequence[str] | None = None,
        any_sound: bool = False,
        on_change: Callable[[EventChange], object] | None = None,
        header: WavHeader | None = None,
    ) -> None:
        if not 0 <= delay_seconds < math.inf:
            raise SELDError(f"the delay must be 0 seconds or more, not {delay_seconds}")
        ensemble = Ensemble(
            model,
            threshold=threshold,
            smoothing_frames=smoothing_frames,
            only=only,
            any_sound=any_sound,
        )
        self.info = info = ensemble.info
        self.classes, declared = ensemble.selection.layout.classes, ensemble.declared(channels)
        if sample_rate is None:
            named = isinstance(declared, MicArray) and declared.gives_ambisonic_features
            sample_rate = getattr(declared, "sample_rate", 0) if named else ensemble.device_rate
        self._rate = checked_rate(STREAM_NAME, sample_rate)
        audio_format = resolve_format(
            STREAM_NAME,
            header.sample_layout(STREAM_NAME).channel_count if header and header.chunks else None,
            declared=declared,
            default=info.microphone,
            header=header,
        )
        self._microphone = audio_format.microphone
        self._listener = listener = Listener(ensemble, self._microphone)
        self._converter = AudioConverter(
            self._microphone,
            listener.input_microphone,
            self._rate,
            listener.sample_rate,
            name=STREAM_NAME,
            routine_mask=audio_format.routine_mask,
        )
        for note in audio_format.notes:
            warn(f"{STREAM_NAME}: {note}")
        info.warn_of_rate(STREAM_NAME, self._microphone, self._rate)

        # Half of the delay is context for the model, and half lets it run less often. At three
        # quarters of a window, frames come from the middle of one, and more delay gains nothing.
        frames = int(delay_seconds * LABEL_FRAMES_PER_SECOND + 1e-6)
        delay = min(frames, 3 * info.window_label_frames // 4)
        self._hop = max((delay + 1) // 2, 1)
        self._lookahead = delay + 1 - self._hop

        self.final_frames = 0
        self._numbering, self._tracker = SourceTracker(), ensemble.tracker()
        self._on_change = on_change
        self._no_events = Events(classes=self.classes)
        self._unread = np.empty((0, self._microphone.channel_count), np.float32)
        self._windows = {
            extractor: SlidingFeatures(extractor, info.window_label_frames)
            for extractor in listener.extractors
        }
        self._received = self._pieces = self._failed_checks = 0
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
        end = -(-self._received // self._listener.label_frame_samples)
        if end > self.final_frames:
            found.append(self._detect(end, end))
        self._report(self._tracker.finish())
        return Events.concatenate(found) if found else self._no_events

    def _advance(self, samples: np.ndarray) -> list[Events]:
        for window in self._windows.values():
            window.add(samples)
        self._received += len(samples)
        found, step = [], self._listener.label_frame_samples
        while (end := self.final_frames + self._hop + self._lookahead) * step <= self._received:
            found.append(self._detect(end, end - self._lookahead))
        return found

    def _detect(self, end: int, stop: int) -> Events:
        """The events before the label frame `stop`, from the window that ends at `end`."""
        start = max(end - self.info.window_label_frames, 0)
        features = {extractor: window.ending_at(end) for extractor, window in self._windows.items()}
        first, self.final_frames = self.final_frames, stop
        tracks = self._listener.tracks(features, [0], slice(first - start, stop - start))[0]
        if self._on_change:
            self._report(self._tracker.push(self._listener.events(tracks, first, faint=True), stop))
        return self._numbering.number(self._listener.events(tracks, first))

    def _report(self, changes: list[EventChange]) -> None:
        for change in changes:
            assert self._on_change
            self._on_change(change)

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
        stats, seconds = self._converter.stats, self._received / self._listener.sample_rate
        dead = ["all"] if stats.silent else stats.dead_channels
        if set(dead) - set(self._dead):
            what = "all channels are" if stats.silent else f"channel {listed(dead)} is"
            warn(f"{STREAM_NAME}: {what} dead at {seconds:.0f} s")
        self._dead = dead
        stats.forget_levels()
