"""What the equivariant model knows of a source, and averaging it over time."""

from typing import NamedTuple

from keras import ops

from keras_seld.tensors import Tensor


class Source(NamedTuple):
    """One track of each frame and class.

    Attributes:
        broad: (frames, classes, bands): the weights of the cells that earlier tracks have left.
        focused: Likewise, of those among them that point to this source.
        direction: (frames, classes, 3).
        coherence: (frames, classes, 1): the length of the focused cells' mean vector.
        presence: (frames, classes, 1): the probability that the source is there.
    """

    broad: Tensor
    focused: Tensor
    direction: Tensor
    coherence: Tensor
    presence: Tensor = None


def banded(weights: Tensor, frames: Tensor) -> Tensor:
    """(frames, frames): how much each frame draws on each other, given weights by offset."""
    # Rows that are read one place shorter than they were written form a banded matrix.
    reach = weights.shape[0] // 2
    width = frames + 2 * reach
    repeated = ops.broadcast_to(ops.pad(weights, [(0, frames)]), (frames, width + 1))
    rows = ops.reshape(ops.reshape(repeated, (-1,))[: frames * width], (frames, width))
    return rows[:, reach : reach + frames]


def nearby(values: Tensor, over_time: Tensor) -> Tensor:
    """(frames of the batch, classes, n), summed over each clip's frames as `banded` weighs them."""
    _, classes, width = values.shape
    by_clip = ops.reshape(values, (-1, ops.shape(over_time)[0], classes * width))
    return ops.reshape(ops.matmul(over_time, by_clip), (-1, classes, width))
