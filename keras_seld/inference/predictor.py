"""From a recording to events."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_seld.audio.channels import Channels
from keras_seld.audio.microphones import Microphone
from keras_seld.audio.reader import AudioReader
from keras_seld.audio.spans import read_spans
from keras_seld.inference.ensemble import Ensemble, Listener
from keras_seld.inference.runners import BATCH_WINDOWS, Model
from keras_seld.inference.tracking import SourceTracker
from keras_seld.inference.windows import Window, plan_windows
from keras_seld.labels.events import Events
from keras_seld.labels.tracker import ended_events
from keras_seld.labels.whole_events import WholeEvent
from keras_seld.utils.errors import SELDError, listed, warn
from keras_seld.utils.files import PathLike
from keras_seld.utils.parallel import map_ahead, single_threaded_blas, usable_cores
from keras_seld.utils.progress import progress_bar

_MOST_THREADS = 4  # more would only wait for the interpreter lock


class Analysis(NamedTuple):
    """All that was found in one recording."""

    events: Events
    whole_events: list[WholeEvent]
    recording: AudioReader


class Predictor:
    """A model that is opened once, to be called on many recordings.

    Args:
        model: A Keras model, the path of a model in any format, or a bundled name such as
            `"office"`. A list of these is an ensemble, whose tracks are aligned and averaged.
        threshold: The length above which a track is active, between 0 and 2. Defaults to the
            model's own thresholds.
        smoothing_frames: How many label frames to each side are averaged, from 0 to 50. Defaults
            to the model's own.
        swaps: Whether to average over the channel swaps, which for ambisonics takes 16 times as
            long. Defaults to `False`.
        only: The names of the classes to report. Defaults to all.
        any_sound: Whether to give directions without classes. All events then have the one class
            `"sound"`. Defaults to `False`.

    Attributes:
        info: The `ModelInfo` of the model, or of the first in an ensemble.
        classes: The class names that the events carry.

    Raises:
        SELDError: If a model cannot be opened, or the models of an ensemble do not fit together.

    Example:
        >>> predictor = keras_seld.Predictor("office")
        >>> events = predictor("recording.wav")
        >>> events.classes == predictor.info.classes
        True
        >>> len(predictor(np.zeros((48000, 4)), 48000))
        0
    """

    def __init__(
        self,
        model: "Model | Sequence[Model]",
        *,
        threshold: float | None = None,
        smoothing_frames: int | None = None,
        swaps: bool = False,
        only: Sequence[str] | None = None,
        any_sound: bool = False,
    ) -> None:
        self._ensemble = Ensemble(
            model,
            threshold=threshold,
            smoothing_frames=smoothing_frames,
            swaps=swaps,
            only=only,
            any_sound=any_sound,
        )
        self.info, self.classes = self._ensemble.info, self._ensemble.selection.layout.classes

    def __call__(
        self,
        audio: PathLike | np.ndarray,
        sample_rate: float | None = None,
        *,
        channels: Channels | None = None,
    ) -> Events:
        """Find the events in one recording of any length.

        Args:
            audio: A file, or an array (samples, channels) of floats within ±1 or of signed
                integers that span their type's range.
            sample_rate: The rate of an array, in Hz. A file states its own.
            channels: The microphone, as `keras_seld.microphone` takes it; `"mic"` for the array
                that the model was trained on; or a `MicSetup`. Defaults to what the file or its
                dataset says, or else to the model's own format.

        Returns:
            The `Events`, with the model's class names.

        Raises:
            SELDError: If the audio cannot be read, if the model cannot take its format, or if
                nothing states the format and it is plainly not the model's.

        Example:
            >>> keras_seld.Predictor("office")("recording.wav", channels="ambix").classes[:2]
            ('clearthroat', 'cough')
        """
        return self.analyse(audio, sample_rate, channels=channels, whole=False).events

    def whole_events(
        self,
        audio: PathLike | np.ndarray,
        sample_rate: float | None = None,
        *,
        channels: Channels | None = None,
    ) -> list[WholeEvent]:
        """Find the sounds in one recording, each from its onset to its end.

        Args:
            audio: A file or an array, as for a call of the predictor.
            sample_rate: The rate of an array, in Hz.
            channels: The microphone, as for a call of the predictor.

        Returns:
            A list of `WholeEvent`, in order of their onsets.

        Raises:
            SELDError: If the audio cannot be read, or its format does not fit.

        Example:
            >>> keras_seld.Predictor("office").whole_events(np.zeros((48000, 4)), 48000)
            []
        """
        return self.analyse(audio, sample_rate, channels=channels).whole_events

    @property
    def fingerprint(self) -> str | None:
        """What tells this predictor's stored models and options from others, if they are stored."""
        return self._ensemble.fingerprint

    def analyse(
        self,
        audio: PathLike | np.ndarray,
        sample_rate: float | None = None,
        *,
        channels: Channels | None = None,
        whole: bool = True,
    ) -> Analysis:
        """Find both the frame events and the whole events, in one pass over a recording.

        Args:
            audio: A file or an array, as for a call of the predictor.
            sample_rate: The rate of an array, in Hz.
            channels: The microphone, as for a call of the predictor.
            whole: Whether to track whole events. Defaults to `True`.

        Returns:
            A named tuple of `events`, `whole_events` and the `recording` as it was read.

        Example:
            >>> analysis = keras_seld.Predictor("office").analyse("recording.wav")
            >>> analysis.recording.seconds
            4.0
        """
        recording = AudioReader(
            audio if isinstance(audio, np.ndarray) else Path(audio),
            sample_rate=sample_rate,
            declared=self._ensemble.declared(channels),
            default=self.info.microphone,
        )
        try:
            listener = Listener(self._ensemble, recording.microphone)
        except SELDError as error:
            raise SELDError(f"{recording.name}: {error}") from None
        blocks = recording.blocks(listener.sample_rate, listener.input_microphone)
        warned = recording.check_format()
        self.info.warn_of_rate(recording.name, recording.microphone, recording.sample_rate)
        numbering, tracker = SourceTracker(), self._ensemble.tracker()
        parts, changes = [], []
        for tracks, first in self._detect(listener, blocks, recording.label_frames):
            parts.append(numbering.number(listener.events(tracks, first)))
            if whole:
                news = tracker.push(listener.events(tracks, first, faint=True), first + len(tracks))
                changes += [change for change in news if change.type == "end"]
        stats, notes = recording.stats, list(recording.notes)
        recording.refuse_other_format(stats)  # the stretches may have missed its few sounds
        if not warned and (cause := stats.format_warning):
            notes.append(cause)
        if recording.cut_off:
            notes.append(f"is cut off; the {recording.seconds:.1f} s that are there were used")
        if stats.dead_channels:
            notes.append(f"channel {listed(stats.dead_channels)} is dead, which bends directions")
        for note in notes:
            warn(f"{recording.name}: {note}")
        ended = ended_events(changes + tracker.finish())
        return Analysis(Events.concatenate(parts), ended, recording)

    def microphone(self, channels: Channels | None = None) -> Microphone:
        """Tell what audio is taken to hold, if its file does not say.

        Args:
            channels: As for a call of the predictor. Defaults to the model's own format.

        Returns:
            The `Microphone`.

        Raises:
            SELDError: If the model cannot take that format.

        Example:
            >>> keras_seld.Predictor("office").microphone("fuma")
            Ambisonics(order='fuma')
        """
        return self._ensemble.microphone(channels)

    def _detect(
        self, listener: Listener, blocks: Iterator[np.ndarray], label_frames: int
    ) -> Iterator[tuple[np.ndarray, int]]:
        """The recording's tracks part by part, each with its first label frame."""
        windows = plan_windows(
            label_frames, self.info.window_label_frames, self.info.hop_label_frames
        )
        groups = [windows[i : i + BATCH_WINDOWS] for i in range(0, len(windows), BATCH_WINDOWS)]
        step, size = listener.label_frame_samples, self.info.window_label_frames
        spans = [(g[0].start * step, (g[-1].start + size) * step) for g in groups]

        def detect(waveform: np.ndarray, group: list[Window]) -> tuple[np.ndarray, int]:
            features = {extractor: extractor.extract(waveform) for extractor in listener.extractors}
            tracks = listener.tracks(features, [w.start - group[0].start for w in group])
            own = np.concatenate([w.own(some) for w, some in zip(group, tracks, strict=True)])
            return own, group[0].first

        jobs = zip(read_spans(blocks, spans), groups, strict=True)
        with single_threaded_blas():
            found = map_ahead(lambda job: detect(*job), jobs, min(usable_cores(), _MOST_THREADS))
            yield from progress_bar(found, "listening", total=len(groups))


def predict(
    model: "Model | Sequence[Model]",
    audio: PathLike | np.ndarray,
    sample_rate: float | None = None,
    *,
    channels: Channels | None = None,
    threshold: float | None = None,
    smoothing_frames: int | None = None,
    swaps: bool = False,
    only: Sequence[str] | None = None,
    any_sound: bool = False,
) -> Events:
    """Find the events in one recording of any length. For many, a `Predictor` is quicker.

    Args:
        model: A Keras model, the path of a model in any format, a bundled name, or a list of
            these for an ensemble.
        audio: A file, or an array (samples, channels) of floats within ±1 or of signed integers.
        sample_rate: The rate of an array, in Hz. A file states its own.
        channels: The microphone, as `keras_seld.microphone` takes it, or a `MicSetup`. Defaults
            to what the file says, or else to the model's own format.
        threshold: The length above which a track is active. Defaults to the model's own.
        smoothing_frames: How many label frames to each side are averaged. Defaults to the
            model's own.
        swaps: Whether to average over the channel swaps. Defaults to `False`.
        only: The names of the classes to report. Defaults to all.
        any_sound: Whether to give directions without classes. Defaults to `False`.

    Returns:
        The `Events`, with the model's class names.

    Raises:
        SELDError: If the model or the audio cannot be read, or the audio's format does not fit.

    Example:
        >>> events = keras_seld.predict("office", "recording.wav")
        >>> len(events.classes), bool((events.frame < 40).all())
        (11, True)
    """
    predictor = Predictor(
        model,
        threshold=threshold,
        smoothing_frames=smoothing_frames,
        swaps=swaps,
        only=only,
        any_sound=any_sound,
    )
    return predictor(audio, sample_rate, channels=channels)
