"""Auxiliary duplicating permutation invariant training (Shimada and others, 2022)."""

import itertools
import operator
from functools import cache, reduce
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_seld.config import DEFAULT_DISTANCE_WEIGHT
from keras_seld.utils.tensors import Tensor

_EXCLUDED = -1e9


@keras.saving.register_keras_serializable("keras_seld")
class ADPITLoss(keras.losses.Loss):
    """The class-wise ADPIT loss for multi-ACCDOA, for any number of tracks.

    For each frame and class, it is the least mean squared error among the assignments of tracks
    to sources that use every source. Targets are (batch, label frames, classes, tracks, axes),
    with the sources first and zeros after them. Predictions are (batch, label frames, tracks *
    axes * classes). Frames with a sample weight of 0 do not count, not even in the mean.

    Args:
        activity_weight: Above 0, a track's length is trained as the probability that it holds a
            source of its own: spare tracks stay silent in place of duplicating a source, and
            the cross-entropy of the lengths is added with this weight. That suits `equivariant`.
            Defaults to 0.
        distance_weight: The weight of the relative error of the distances, if tracks have them.
            They follow the assignment of the directions. A target of 0 metres means "not known".
            Defaults to 0.2.

    Raises:
        ValueError: If the targets and the predictions do not have the same layout.

    Example:
        >>> layout = keras_seld.AccdoaLayout(["dog"], tracks=2)
        >>> targets = layout.encode(keras_seld.Events([0]), label_frames=1)[None]
        >>> float(keras_seld.ADPITLoss()(targets, np.array([[[1.0, 0, 0, 1, 0, 0]]])))
        0.0

    Reference:
        Shimada and others, 2022: Multi-ACCDOA, localizing and detecting overlapping sounds from
        the same class with auxiliary duplicating permutation invariant training.
    """

    def __init__(
        self,
        activity_weight: float = 0.0,
        *,
        distance_weight: float = DEFAULT_DISTANCE_WEIGHT,
        reduction: str | None = "mean_with_sample_weight",
        name: str = "adpit",
        dtype: Any = None,
    ) -> None:
        super().__init__(name=name, reduction=reduction, dtype=dtype)
        self.activity_weight = activity_weight
        self.distance_weight = distance_weight

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        if len(y_true.shape) != 5 or y_pred.shape[-1] != np.prod(y_true.shape[2:]):
            raise ValueError(
                "ADPITLoss needs targets (batch, label frames, classes, tracks, axes) and "
                "predictions (batch, label frames, tracks * axes * classes), "
                f"not {tuple(y_true.shape)} and {tuple(y_pred.shape)}"
            )
        classes, tracks, axes = y_true.shape[2:]
        # With all frames and classes along the last axis, every step runs over long rows.
        targets = ops.transpose(ops.reshape(y_true, (-1, tracks, axes)), (1, 2, 0))
        outputs = ops.transpose(ops.reshape(y_pred, (-1, tracks * axes, classes)), (1, 0, 2))
        outputs = ops.reshape(outputs, (tracks, axes, -1))
        distance = axes > 3
        if distance:
            (targets, true_metres), (outputs, metres) = (
                ops.split(x, [3], axis=1) for x in (targets, outputs)
            )
        present = ops.cast(_dot(targets, targets, axis=1) > 0, outputs.dtype)

        # The choice needs no gradient, so that only the chosen assignment is differentiated.
        # Among unit targets, the least squared error is the greatest sum of dot products.
        table, sources_used = _assignments(tracks, duplicate=not self.activity_weight)
        agreement = _dot(ops.stop_gradient(outputs)[:, None], targets[None], axis=2)
        gains = ops.matmul(table, ops.reshape(agreement, (tracks**2, -1)))
        if not self.activity_weight:
            sources = ops.maximum(ops.sum(present, axis=0), 1)
            gains = ops.where(ops.equal(sources_used[:, None], sources), gains, _EXCLUDED)
        best = _last_maximum(gains)
        chosen = ops.reshape(ops.matmul(table.T, best), (tracks, tracks, -1))
        assigned = _dot(chosen[:, :, None], targets[None], axis=1)

        losses = ops.mean(ops.square(outputs - assigned), axis=(0, 1))
        if self.activity_weight:
            active = _dot(chosen, present[None], axis=1)
            length = ops.sqrt(_dot(outputs, outputs, axis=1) + 1e-12)
            likelihood = active * length + (1 - active) * ops.relu(1 - length)
            losses -= self.activity_weight * ops.mean(ops.log(likelihood + 1e-5), axis=0)
        if distance:
            wanted = _dot(chosen, true_metres[None, :, 0], axis=1)
            errors = ops.abs(metres[:, 0] - wanted) / ops.maximum(wanted, 1e-2)
            losses += self.distance_weight * ops.mean(ops.where(wanted > 0, errors, 0), axis=0)
        return ops.mean(ops.reshape(losses, ops.shape(y_true)[:3]), axis=-1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "activity_weight": self.activity_weight,
            "distance_weight": self.distance_weight,
        }


def _dot(first: Tensor, second: Tensor, axis: int) -> Tensor:
    """The sum of products along a short axis. As a reduction, it makes jax ten times as slow."""
    factors = (ops.unstack(tensor, axis=axis) for tensor in (first, second))
    return reduce(operator.add, map(operator.mul, *factors))


def _last_maximum(values: Tensor) -> Tensor:
    """One-hot along the first axis. An argmax along it takes several times as long."""
    numbers = np.arange(values.shape[0], dtype=np.float32)[:, None]
    largest = ops.cast(values >= ops.max(values, axis=0), "float32")
    return ops.cast(
        ops.equal(numbers, ops.max(ops.multiply(largest, numbers), axis=0)), values.dtype
    )


@cache
def _assignments(tracks: int, *, duplicate: bool) -> tuple[np.ndarray, np.ndarray]:
    """One-hot (assignments, tracks * sources), and how many sources each assignment uses."""
    rows = [
        row
        for row in itertools.product(range(tracks), repeat=tracks)
        if set(row) == set(range(max(row) + 1 if duplicate else tracks))
    ]
    table = np.eye(tracks, dtype=np.float32)[np.array(rows)].reshape(len(rows), -1)
    return table, np.max(rows, axis=1).astype("f") + 1
