"""From a recording to events."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from keras_seld.audio.microphones import Channels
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
        model: A Keras model, the path of a model in any format, or a bundled name. A list of
            these is an ensemble, whose tracks are aligned and averaged.
        threshold: The length above which a track is active, in place of the model's own.
        smoothing_frames: How many label frames to each side to average, likewise.
        swaps: Whether to average over the channel swaps; for ambisonics, in 16 times the time.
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
        sample_rate: int | None = None,
        *,
        channels: Channels | None = None,
    ) -> Events:
        """The events in a file, or in an array (samples, 4) with its sample rate.

        `channels` says what the audio holds: "ambix", "fuma" or "n3d"; "tetrahedral" or a
        `Tetrahedral` for A-format; or "mic" for the array that the model was trained on. Without
        it, audio that is plainly not of the model's own format is refused.
        """
        source = audio if isinstance(audio, np.ndarray) else Path(audio)
        recording = AudioReader(
            source,
            sample_rate=sample_rate,
            declared=self._ensemble.declared(channels),
            default=self.info.microphone,
        )
        blocks = recording.blocks(self.info.sample_rate, self._ensemble.input_microphone)
        events = Events.concatenate(self._detect(blocks, recording.label_frames))
        stats, notes = recording.stats, list(recording.notes)
        stats.require_format(recording.name, declared=channels is not None)
        self.info.warn_of_rate(recording.name, recording.sample_rate)
        if recording.cut_off:
            notes.append(f"is cut off; the {recording.seconds:.1f} s that are there were used")
        if stats.dead_channels:
            notes.append(f"channel {listed(stats.dead_channels)} is dead, which bends directions")
        for note in notes:
            warn(f"{recording.name}: {note}")
        return events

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
    sample_rate: int | None = None,
    *,
    channels: Channels | None = None,
    threshold: float | None = None,
    smoothing_frames: int | None = None,
    swaps: bool = False,
) -> Events:
    """The events in one recording of any length. `Predictor` explains the arguments."""
    predictor = Predictor(
        model, threshold=threshold, smoothing_frames=smoothing_frames, swaps=swaps
    )
    return predictor(audio, sample_rate, channels=channels)
