"""Aligning, smoothing and merging the tracks of multi-ACCDOA.

"Tracks" are arrays (..., label frames, classes, tracks, 3) whose vectors point at a source, and
whose lengths say that it is active. Functions that take `ops` have fixed shapes and run on NumPy
or `keras.ops`, so prediction on the host and an exported graph share them.

With distances, tracks have two more values: the distance times the length, and the length. Any
weighted sum of tracks then holds their mean distance, in which a silent track has no say.
"""

import itertools
import math
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from keras_seld.utils.ambiguity import Ambiguity
from keras_seld.utils.tensors import Ops, Tensor

MERGE_DEGREES = 15.0
SAME_SOURCE_COSINE = math.cos(math.radians(20))
"""Tracks of different classes that lie closer than this are taken for one source."""

_ZERO, _ONE = np.float32(0), np.float32(1)


def rotate_tracks(tracks: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """Tracks or targets, with their directions rotated by a (3, 3) matrix."""
    matrix = np.eye(tracks.shape[-1], dtype=np.float32)
    matrix[:3, :3] = rotation.T
    return (tracks.reshape(-1, len(matrix)) @ matrix).reshape(tracks.shape)


def fold_tracks(tracks: Tensor, ambiguity: Ambiguity, ops: Ops = np) -> Tensor:
    """Tracks with the directions that a microphone reports, and with the same lengths."""
    if ambiguity.shape == "none":
        return tracks
    folded = ambiguity.fold(tracks[..., :3], ops)
    return ops.concatenate([folded, tracks[..., 3:]], axis=-1) if tracks.shape[-1] > 3 else folded


def align_tracks(tracks: Tensor, reference: Tensor, ops: Ops = np) -> Tensor:
    """Reorder the tracks of each frame and class to lie nearest to those of the reference."""
    count = tracks.shape[-2]
    orders = _permutation_matrices(count)
    products = ops.matmul(reference[..., :3], ops.swapaxes(tracks[..., :3], -1, -2))
    agreement = ops.reshape(products, (-1, count**2))
    fits = ops.matmul(agreement, orders.T)
    # The first maximum as one-hot rows. Keras's argmax does not convert to TFLite.
    best = ops.where(fits >= ops.max(fits, axis=-1, keepdims=True), _ONE, _ZERO)
    first = ops.where(ops.cumsum(best, axis=-1) > 1, _ZERO, best)
    return ops.matmul(ops.reshape(ops.matmul(first, orders), (*tracks.shape[:-1], count)), tracks)


def smooth_tracks(tracks: Tensor, radius: int, ops: Ops = np) -> Tensor:
    """Average each frame with `radius` aligned frames to each side, the nearer ones more."""
    frames = tracks.shape[-4]
    total = tracks * (1 / (radius + 1))
    for offset in (*range(-radius, 0), *range(1, radius + 1)):
        positions = np.clip(np.arange(frames, dtype=np.int32) + offset, 0, frames - 1)
        neighbours = align_tracks(ops.take(tracks, positions, axis=-4), tracks, ops)
        total = total + neighbours * ((radius + 1 - abs(offset)) / (radius + 1) ** 2)
    return total


def merge_tracks(
    tracks: Tensor, thresholds: ArrayLike, *, distance: bool = False, ops: Ops = np
) -> dict[str, Tensor]:
    """Join the active tracks of a class that lie under 15 degrees apart, transitively.

    Args:
        tracks: (..., classes, tracks, 3).
        thresholds: The length above which a track is active: one, or one for each class.
        distance: Whether the tracks have distances.
        ops: `numpy` or `keras.ops`.

    Returns:
        Unit `directions` (..., classes, tracks, 3), `confidences` (..., classes, tracks) and, if
        the tracks have them, `distances`. The first track of a group has those of the group's
        mean; others are 0.
    """
    count = tracks.shape[-2]

    def split(vectors: Tensor) -> tuple[Tensor, Tensor]:
        length = track_lengths(vectors, ops)
        return vectors[..., :3] / ops.maximum(length, 1e-12), length

    unit, length = split(tracks)
    limits = np.asarray(thresholds, np.float32).reshape(-1, 1, 1)
    active = ops.where(length > limits, _ONE, _ZERO)
    cosines = ops.matmul(unit * active, ops.swapaxes(unit * active, -1, -2))
    linked = ops.where(cosines > math.cos(math.radians(MERGE_DEGREES)), _ONE, _ZERO)
    for _ in range(max(count - 2, 0).bit_length()):
        linked = ops.minimum(ops.matmul(linked, linked), _ONE)
    members = ops.sum(linked, axis=-1, keepdims=True)
    earlier = ops.sum(linked * np.tri(count, k=-1, dtype=np.float32), axis=-1, keepdims=True)
    first = active * (1 - ops.minimum(earlier, _ONE))
    means = ops.matmul(linked, tracks) * (first / ops.maximum(members, _ONE))
    directions, confidences = split(means)
    merged = {"directions": directions, "confidences": ops.squeeze(confidences, -1)}
    if distance:
        merged["distances"] = ops.squeeze(means[..., 3:4] / ops.maximum(means[..., 4:], 1e-12), -1)
    return merged


def track_lengths(tracks: Tensor, ops: Ops = np) -> Tensor:
    """The length (..., 1) of each track's vector."""
    vectors = tracks[..., :3]
    return ops.sqrt(ops.sum(vectors * vectors, axis=-1, keepdims=True))


@cache
def _permutation_matrices(count: int) -> np.ndarray:
    """(permutations, count * count)"""
    orders = list(itertools.permutations(range(count)))
    return np.eye(count, dtype=np.float32)[orders].reshape(len(orders), -1)
