"""Scoring a model on whole recordings, from their cached features."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_seld.config import Config
from keras_seld.datasets.layouts import Split
from keras_seld.datasets.loading import Datasets, Example
from keras_seld.inference.runners import BATCH_WINDOWS, KerasRunner
from keras_seld.inference.windows import plan_windows
from keras_seld.labels.accdoa import smooth_tracks, split_tracks, tracks_to_events
from keras_seld.metrics import Scores, score
from keras_seld.training.pipeline.clips import cut_clip
from keras_seld.training.pipeline.loaders import load_split

_WINDOWS_AT_ONCE = 10 * BATCH_WINDOWS
_LOGGED = ("seld_score", "error_rate", "f_score", "localization_error", "localization_recall")


class Validation:
    """A model's tracks for some examples.

    Attributes:
        tracks: For each example, (label frames, classes, tracks, 3).
        loss: The compiled loss over all windows; NaN for a model that is not compiled.
    """

    def __init__(self, model: keras.Model, examples: Sequence[Example], *, overlap: bool) -> None:
        runner = KerasRunner(model)
        self.examples, self.info = examples, runner.info
        size = self.info.window_label_frames
        layout = {"classes": len(self.info.classes), "tracks": self.info.tracks}
        windows = [
            (index, window)
            for index, example in enumerate(examples)
            for window in plan_windows(example.audio.label_frames, size, None if overlap else size)
        ]
        parts: list[list[np.ndarray]] = [[] for _ in examples]
        loss, weight = 0.0, 0.0
        for first in range(0, len(windows), _WINDOWS_AT_ONCE):
            some = windows[first : first + _WINDOWS_AT_ONCE]
            clips = [
                cut_clip(
                    examples[i], w.start, label_frames=size, distance=self.info.distance, **layout
                )
                for i, w in some
            ]
            output = runner.run_features([clip.kind.to_features(clip.planes) for clip in clips])
            for (index, window), tracks in zip(some, split_tracks(output, **layout), strict=True):
                parts[index].append(window.own(tracks))
            if callable(getattr(model, "loss", None)):
                weights = np.stack([clip.weights for clip in clips])
                mean = model.loss(np.stack([clip.targets for clip in clips]), output, weights)
                loss, weight = loss + float(mean) * weights.sum(), weight + weights.sum()
        self.tracks = [np.concatenate(part) for part in parts]
        self.loss = float(loss / weight) if weight else float("nan")

    def scores(self) -> Scores:
        """With the model's own thresholds and smoothing. Silence counts to the very end."""
        smoothed = (smooth_tracks(tracks, self.info.smoothing_frames) for tracks in self.tracks)
        return score(
            [example.events for example in self.examples],
            [tracks_to_events(tracks, self.info.thresholds) for tracks in smoothed],
            classes=self.info.classes,
            label_frames=[len(tracks) for tracks in self.tracks],
        )

    def logs(self) -> dict[str, float]:
        scores = self.scores()
        logs = {"val_loss": self.loss} | {f"val_{key}": getattr(scores, key) for key in _LOGGED}
        if self.info.distance:
            error = scores.relative_distance_error
            logs["val_relative_distance_error"] = float("nan") if error is None else error
        return logs


class SELDScoreCallback(keras.callbacks.Callback):
    """Adds `val_seld_score`, its four parts and `val_loss` to the logs of each epoch.

    Put it before the callbacks that monitor these. Lower SELD scores are better.

    Args:
        datasets: One or more dataset folders.
        split: The recordings to score.
        config: Says how to read and split the data, as for `make_dataset`.
    """

    def __init__(
        self, datasets: Datasets, *, split: Split = "validation", config: Config | None = None
    ) -> None:
        super().__init__()
        self._source = (datasets, split, config)

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        datasets, split, config = self._source
        self._examples, self._scored, _ = load_split(datasets, self.model, split, config)
        self._scored.loss = self.model.loss

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        assert logs is not None and self.model is not None  # on jax, this fetches the weights
        logs.update(Validation(self._scored, self._examples, overlap=False).logs() | logs)
