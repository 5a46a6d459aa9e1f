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
from keras_seld.labels.tracks import fold_tracks, smooth_tracks
from keras_seld.metrics import Scores, score
from keras_seld.training.compiling import as_loss
from keras_seld.training.pipeline.clips import cut_clip
from keras_seld.training.pipeline.loaders import load_split
from keras_seld.utils.geometry import normalize

_WINDOWS_AT_ONCE = 10 * BATCH_WINDOWS
_FEWEST_DETECTIONS = 50
_LEAST_SPREAD = 0.1  # of the true directions along an axis, about 6 degrees

_MODES = {
    "seld_score": "min",
    "error_rate": "min",
    "f_score": "max",
    "localization_error": "min",
    "localization_recall": "max",
}
MONITOR_MODES = {f"val_{key}": mode for key, mode in _MODES.items()} | {
    "val_relative_distance_error": "min"
}
"""For each score in the logs, whether its least or its greatest value is the best."""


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
        hop, layout = self.info.hop_label_frames if overlap else size, self.info.layout
        windows = [
            (index, window)
            for index, example in enumerate(examples)
            for window in plan_windows(example.audio.label_frames, size, hop)
        ]
        parts: list[list[np.ndarray]] = [[] for _ in examples]
        loss, weight = 0.0, 0.0
        for first in range(0, len(windows), _WINDOWS_AT_ONCE):
            some = windows[first : first + _WINDOWS_AT_ONCE]
            clips = [cut_clip(examples[i], w.start, size, layout) for i, w in some]
            output = runner.run([clip.extractor.to_features(clip.planes) for clip in clips])
            found = layout.split(self.info.with_unnamed(output))
            for (index, window), tracks in zip(some, found, strict=True):
                ambiguity = examples[index].audio.extractor.microphone.ambiguity
                parts[index].append(fold_tracks(window.own(tracks), ambiguity))
            if callable(getattr(model, "loss", None)):
                weights = np.stack([clip.weights for clip in clips])
                mean = as_loss(model.loss)(
                    np.stack([clip.targets for clip in clips]), output, weights
                )
                loss, weight = loss + float(mean) * weights.sum(), weight + weights.sum()
        self.tracks = [np.concatenate(part) for part in parts]
        self.loss = float(loss / weight) if weight else float("nan")

    def scores(self) -> Scores:
        """With the model's own thresholds and smoothing. Silence counts to the very end."""
        smoothed = (smooth_tracks(tracks, self.info.smoothing_frames) for tracks in self.tracks)
        return score(
            [example.events for example in self.examples],
            [self.info.layout.to_events(tracks, self.info.thresholds) for tracks in smoothed],
            classes=self.info.classes,
            label_frames=[len(tracks) for tracks in self.tracks],
        )

    def axis_correlations(self) -> dict[str, float]:
        """How the detected x, y and z follow the true ones, on each axis along which those vary.

        It counts the frames in which a class has one source. If the model detects too few of
        them, it counts the undetected ones too.
        """
        pairs, classes = [], len(self.info.classes)
        for example, tracks in zip(self.examples, self.tracks, strict=True):
            events = example.events[example.events.frame < len(tracks)]
            cells = np.unique_all(events.frame * classes + events.class_index)
            events = events[np.sort(cells.indices[cells.counts == 1])]
            vectors = tracks[events.frame, events.class_index, :, :3]
            longest = vectors[range(len(events)), np.linalg.norm(vectors, axis=-1).argmax(axis=1)]
            thresholds = np.take(self.info.thresholds, events.class_index)
            pairs.append((events.direction, longest, np.linalg.norm(longest, axis=1) > thresholds))
        true, found, detected = map(np.concatenate, zip(*pairs, strict=True))
        if detected.sum() >= _FEWEST_DETECTIONS:
            true, found = true[detected], found[detected]
        if len(true) < _FEWEST_DETECTIONS:
            return {}
        true, found = (vectors - vectors.mean(axis=0) for vectors in (true, normalize(found)))
        correlations = (true * found).mean(0) / np.maximum(true.std(0) * found.std(0), 1e-9)
        varies = true.std(axis=0) >= _LEAST_SPREAD
        return {axis: float(correlations[i]) for i, axis in enumerate("xyz") if varies[i]}

    def logs(self) -> dict[str, float]:
        """The loss and the scores, under the names that Keras callbacks monitor."""
        scores = self.scores()
        logs = {"val_loss": self.loss} | {f"val_{key}": getattr(scores, key) for key in _MODES}
        if self.info.distance:
            error = scores.relative_distance_error
            logs["val_relative_distance_error"] = float("nan") if error is None else error
        return logs


class SELDScoreCallback(keras.callbacks.Callback):
    """Adds `val_seld_score`, its four parts and `val_loss` to the logs of each epoch.

    Put it before the callbacks that monitor these. Lower SELD scores are better, which Keras
    cannot know, so give those callbacks `mode="min"`.

    Args:
        datasets: One or more dataset folders.
        split: The recordings to score. Defaults to `"validation"`.
        config: The `Config` that says how to read and split the data, as for `make_dataset`.

    Raises:
        SELDError: When training begins, if the data has faults or lacks the split.

    Example:
        >>> callbacks = [
        ...     keras_seld.SELDScoreCallback("dataset"),
        ...     keras.callbacks.ModelCheckpoint(
        ...         "best.keras", monitor="val_seld_score", mode="min", save_best_only=True
        ...     ),
        ... ]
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
