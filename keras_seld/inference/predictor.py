"""From a recording to events."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from keras_seld.accdoa import align_tracks, smooth_tracks, split_tracks, tracks_to_events
from keras_seld.errors import SELDError, listed, warn
from keras_seld.events import Events
from keras_seld.geometry import SYMMETRIES, ChannelOrder, channel_matrix
from keras_seld.inference.runners import Model, Runner, open_runner
from keras_seld.inference.tracking import SourceTracker
from keras_seld.inference.windows import plan_windows, read_spans
from keras_seld.io.audio import Audio
from keras_seld.io.channel_stats import ChannelStats
from keras_seld.io.classes import class_positions
from keras_seld.io.files import PathLike
from keras_seld.progress import progress_bar

_WINDOWS_AT_ONCE = 8


class Predictor:
    """A model that is opened once, to be called on many recordings.

    Args:
        model: A Keras model, the path of a model in any format, or a bundled name. A list of
            these is an ensemble, whose tracks are aligned and averaged.
        threshold: The length above which a track is active, in place of the model's own.
        smoothing_frames: How many label frames to each side to average, likewise.
        swaps: Whether to average over the 16 channel swaps, which takes 16 times as long.
    """

    def __init__(
        self,
        model: "Model | Sequence[Model]",
        *,
        threshold: float | None = None,
        smoothing_frames: int | None = None,
        swaps: bool = False,
    ) -> None:
        if threshold is not None and not 0 < threshold < 2:
            raise SELDError(f"the threshold must lie between 0 and 2, not {threshold}")
        if smoothing_frames is not None and not 0 <= smoothing_frames <= 50:
            raise SELDError(f"smoothing must be 0 to 50 frames, not {smoothing_frames}")
        models = model if isinstance(model, list | tuple) else [model]
        if not models:
            raise SELDError("the ensemble is empty")
        runners = [open_runner(member) for member in models]
        self.info = runners[0].info
        self._members = [(runner, self._class_order(runner)) for runner in runners]
        own = np.mean([np.take(r.info.thresholds, order) for r, order in self._members], axis=0)
        self._thresholds = own if threshold is None else threshold
        self._smoothing = (
            self.info.smoothing_frames if smoothing_frames is None else smoothing_frames
        )
        self._rotations = SYMMETRIES if swaps else SYMMETRIES[:1]

    def __call__(
        self,
        audio: PathLike | np.ndarray,
        sample_rate: int | None = None,
        *,
        channels: ChannelOrder | None = None,
    ) -> Events:
        """The events in a file, or in an array (samples, 4) with its sample rate.

        Audio that is plainly not ambisonics is refused, unless `channels` declares its order.
        """
        source = audio if isinstance(audio, np.ndarray) else Path(audio)
        recording = Audio(source, sample_rate=sample_rate, channels=channels)
        stats = ChannelStats(self.info.sample_rate)
        blocks = stats.watch(recording.blocks(self.info.sample_rate))
        events = Events.concatenate(self._detect(blocks, recording.label_frames))
        if stats.not_foa and channels is None:
            raise SELDError(
                f"{recording.name}: {stats.not_foa}; if it is FOA, say so with --channels"
            )
        notes = [*recording.notes, *filter(None, [stats.not_foa])]
        if recording.cut_off:
            notes.append(f"is cut off; the {recording.seconds:.1f} s that are there were used")
        if stats.dead_channels:
            notes.append(f"channel {listed(stats.dead_channels)} is dead, which bends directions")
        for note in notes:
            warn(f"{recording.name}: {note}")
        return events

    def _detect(self, blocks: Iterator[np.ndarray], label_frames: int) -> Iterator[Events]:
        windows = plan_windows(label_frames, self.info.window_label_frames)
        groups = [
            windows[i : i + _WINDOWS_AT_ONCE] for i in range(0, len(windows), _WINDOWS_AT_ONCE)
        ]
        step = self.info.label_frame_samples
        spans = [(g[0].start * step, g[-1].start * step + self.info.window_samples) for g in groups]
        tracker = SourceTracker()
        waveforms = progress_bar(read_spans(blocks, spans), "listening", total=len(groups))
        for waveform, group in zip(waveforms, groups, strict=True):
            tracks = self._tracks(waveform, [window.start - group[0].start for window in group])
            tracks = smooth_tracks(tracks, self._smoothing)
            own = np.concatenate([w.own(some) for w, some in zip(group, tracks, strict=True)])
            yield tracker.number(
                tracks_to_events(own, self._thresholds, first_frame=group[0].first)
            )

    def _tracks(self, waveform: np.ndarray, starts: Sequence[int]) -> np.ndarray:
        """(windows, label frames, classes, tracks, 3), averaged over members and swaps."""
        total = None
        for index, rotation in enumerate(self._rotations):
            turned = waveform @ channel_matrix(rotation).T if index else waveform
            for runner, order in self._members:
                output = runner.run(turned, starts)
                if not np.isfinite(output).all():
                    raise SELDError("the model gave NaN or infinite values; its weights are broken")
                tracks = split_tracks(output, classes=len(order), tracks=self.info.tracks)
                tracks = tracks[:, :, order] @ rotation if index else tracks[:, :, order]
                total = tracks if total is None else total + align_tracks(tracks, total)
        assert total is not None
        return total / (len(self._rotations) * len(self._members))

    def _class_order(self, runner: Runner) -> np.ndarray:
        for key in ("tracks", "window_label_frames", "sample_rate"):
            if getattr(runner.info, key) != getattr(self.info, key):
                raise SELDError(f"the models of an ensemble must have the same {key}")
        if len(runner.info.classes) != len(self.info.classes):
            raise SELDError("the models of an ensemble must have the same classes")
        return class_positions(self.info.classes, runner.info.classes, owner="the first model")


def predict(
    model: "Model | Sequence[Model]",
    audio: PathLike | np.ndarray,
    sample_rate: int | None = None,
    *,
    channels: ChannelOrder | None = None,
    threshold: float | None = None,
    smoothing_frames: int | None = None,
    swaps: bool = False,
) -> Events:
    """The events in one recording of any length. `Predictor` explains the arguments."""
    predictor = Predictor(
        model, threshold=threshold, smoothing_frames=smoothing_frames, swaps=swaps
    )
    return predictor(audio, sample_rate, channels=channels)
