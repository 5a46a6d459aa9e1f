"""Reporting a source whose class is in doubt as the class `other`."""

import numpy as np
from numpy.typing import ArrayLike

from keras_seld.labels.accdoa import AccdoaLayout
from keras_seld.labels.tracks import SAME_SOURCE_COSINE
from keras_seld.utils.tensors import Ops, Tensor

OTHER = "other"

_LEAST_PROBABILITY = 0.6
_REACH_FRAMES = 10
_ZERO, _ONE = np.float32(0), np.float32(1)


def unnamed_to_other(
    output: Tensor, layout: AccdoaLayout, thresholds: ArrayLike, ops: Ops = np
) -> Tensor:
    """Give `other` the summed probability of each source that no class claims.

    A source is claimed if a named class passes its threshold in the same direction within a
    second. So a moment of doubt in the middle of an event does not become a second event.

    Args:
        output: Multi-ACCDOA (..., label frames, width), in which the classes of a track share one
            direction, as `SourceHead` gives it.
        layout: Its layout, which has the class `other`.
        thresholds: For each class, the length above which a track is active.
        ops: `numpy` or `keras.ops`.
    """
    frames, classes = output.shape[-2], len(layout.classes)
    tokens = frames * layout.tracks
    is_other = np.eye(classes, dtype=np.float32)[layout.classes.index(OTHER)]
    slots = ops.reshape(output, (-1, tokens, layout.axes, classes))
    vectors = slots[:, :, :3]
    total = ops.sum(vectors, axis=-1)
    probability = ops.sqrt(ops.sum(total * total, axis=-1, keepdims=True) + 1e-12)
    units = total / probability

    margins = ops.sum(vectors * vectors, axis=2) - np.square(thresholds, dtype=np.float32)
    named = ops.where(ops.max(margins - 10 * is_other, axis=-1, keepdims=True) > 0, _ONE, _ZERO)
    apart = np.repeat(np.arange(frames), layout.tracks) - np.arange(frames)[:, None, None]
    near = (np.abs(apart) <= _REACH_FRAMES).astype(np.float32)
    cosines = ops.matmul(units, ops.swapaxes(units * named, 1, 2))
    cosines = ops.reshape(cosines, (-1, frames, layout.tracks, tokens)) * near
    nearest = ops.reshape(ops.max(cosines, axis=-1), (-1, tokens, 1))
    unclaimed = ops.where(nearest < SAME_SOURCE_COSINE, probability, _ZERO)
    given = ops.where(unclaimed > _LEAST_PROBABILITY, _ONE, _ZERO)

    pooled = ops.expand_dims(units * ops.minimum(probability, _ONE), -1)
    vectors = vectors + (pooled - vectors) * (ops.expand_dims(given, -1) * is_other)
    slots = ops.concatenate([vectors, slots[:, :, 3:]], axis=2) if layout.distance else vectors
    return ops.reshape(slots, output.shape)
