"""From a recording to events."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from keras_seld.audio.microphones import Channels, Microphone
from keras_seld.audio.reader import AudioReader
from keras_seld.inference.ensemble import Ensemble
from keras_seld.inference.runners import BATCH_WINDOWS, Model
from keras_seld.inference.tracking import SourceTracker
from keras_seld.inference.windows import Window, plan_windows, read_spans
from keras_seld.labels.events import Events
from keras_seld.utils.errors import listed, warn
from keras_seld.utils.files import PathLike
from keras_seld.utils.parallel import map_ahead, single_threaded_blas, usable_cores
from keras_seld.utils.progress import progress_bar

_MOST_THREADS = 4  # more would only wait for the interpreter lock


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

    Attributes:
        info: The `ModelInfo` of the model, or of the first in an ensemble.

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
    ) -> None:
        self._ensemble = Ensemble(
            model, threshold=threshold, smoothing_frames=smoothing_frames, swaps=swaps
        )
        self.info = self._ensemble.info

    def __call__(
        self,
        audio: PathLike | np.ndarray,
        sample_rate: float | None = None,
        *,
        channels: Channels | Microphone | None = None,
    ) -> Events:
        """Find the events in one recording of any length.

        Args:
            audio: A file, or an array (samples, channels) of floats within ±1 or of signed
                integers that span their type's range.
            sample_rate: The rate of an array, in Hz. A file states its own.
            channels: What the audio holds: `"ambix"`, `"fuma"` or `"n3d"`; `"tetrahedral"` or a
                `Tetrahedral` for A-format; or `"mic"` for the array that the model was trained
                on. Defaults to what the file's header or suffix says, or else to the model's own
                format.

        Returns:
            The `Events`, with the model's class names.

        Raises:
            SELDError: If the audio cannot be read, if the model cannot take its format, or if
                nothing states the format and it is plainly not the model's.

        Example:
            >>> keras_seld.Predictor("office")("recording.wav", channels="ambix").classes[:2]
            ('clearthroat', 'cough')
        """
        recording = AudioReader(
            audio if isinstance(audio, np.ndarray) else Path(audio),
            sample_rate=sample_rate,
            declared=self._ensemble.declared(channels),
            default=self.info.microphone,
        )
        blocks = recording.blocks(self.info.sample_rate, self._ensemble.input_microphone)
        warned = recording.check_format()
        self.info.warn_of_rate(recording.name, recording.sample_rate)
        events = Events.concatenate(self._detect(blocks, recording.label_frames))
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
        return events

    def microphone(self, channels: Channels | Microphone | None = None) -> Microphone:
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
        return self._ensemble.declared(channels) or self.info.microphone

    def _detect(self, blocks: Iterator[np.ndarray], label_frames: int) -> Iterator[Events]:
        windows = plan_windows(label_frames, self.info.window_label_frames)
        groups = [windows[i : i + BATCH_WINDOWS] for i in range(0, len(windows), BATCH_WINDOWS)]
        step = self.info.label_frame_samples
        spans = [(g[0].start * step, g[-1].start * step + self.info.window_samples) for g in groups]

        def detect(waveform: np.ndarray, group: list[Window]) -> Events:
            tracks = self._ensemble.tracks(waveform, [w.start - group[0].start for w in group])
            own = np.concatenate([w.own(some) for w, some in zip(group, tracks, strict=True)])
            return self._ensemble.layout.to_events(
                own, self._ensemble.thresholds, first_frame=group[0].first
            )

        jobs = zip(read_spans(blocks, spans), groups, strict=True)
        with single_threaded_blas():
            found = map_ahead(lambda job: detect(*job), jobs, min(usable_cores(), _MOST_THREADS))
            yield from map(
                SourceTracker().number, progress_bar(found, "listening", total=len(groups))
            )


def predict(
    model: "Model | Sequence[Model]",
    audio: PathLike | np.ndarray,
    sample_rate: float | None = None,
    *,
    channels: Channels | Microphone | None = None,
    threshold: float | None = None,
    smoothing_frames: int | None = None,
    swaps: bool = False,
) -> Events:
    """Find the events in one recording of any length. For many, a `Predictor` is quicker.

    Args:
        model: A Keras model, the path of a model in any format, a bundled name, or a list of
            these for an ensemble.
        audio: A file, or an array (samples, channels) of floats within ±1 or of signed integers.
        sample_rate: The rate of an array, in Hz. A file states its own.
        channels: What the audio holds: `"ambix"`, `"fuma"`, `"n3d"`, `"tetrahedral"`, `"mic"` or
            a `Microphone`. Defaults to what the file says, or else to the model's own format.
        threshold: The length above which a track is active. Defaults to the model's own.
        smoothing_frames: How many label frames to each side are averaged. Defaults to the
            model's own.
        swaps: Whether to average over the channel swaps. Defaults to `False`.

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
        model, threshold=threshold, smoothing_frames=smoothing_frames, swaps=swaps
    )
    return predictor(audio, sample_rate, channels=channels)
