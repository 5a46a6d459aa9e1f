"""Finding the directions that sound comes from, before anything is known of its class.

Only cosines and lengths enter any weight, so the directions rotate with the audio.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_seld.audio.microphones import AMBIX
from keras_seld.layers.dense import built_dense
from keras_seld.layers.features import Float32Layer
from keras_seld.utils.constants import FRAMES_PER_LABEL
from keras_seld.utils.geometry import DIPOLE_AXES
from keras_seld.utils.tensors import Shape, Tensor

_KEY_DIM = 8
_LARGEST_LOG_WEIGHT = 6.0
_DENSITY_SHARPNESS = 6.0
_SHARPNESS = np.array([3, 8, 4], np.float32)  # at the start: of masks, mean shift and exclusion
_TINY = 1e-12


def to_unit(vectors: Tensor, floor: float, axis: int = -1) -> Tensor:
    """Vectors of about unit length. Those whose squared length is under `floor` stay short."""
    return vectors * ops.rsqrt(ops.sum(vectors * vectors, axis, keepdims=True) + floor)


def learned_scale(logarithms: Tensor, start: np.ndarray) -> Tensor:
    """Positive factors that begin at `start`, and learn three times as fast as other weights."""
    return ops.multiply(ops.exp(3 * logarithms), start)


@keras.saving.register_keras_serializable("keras_seld")
class CellVectors(Float32Layer):
    """One direction vector for each time-frequency cell, and a weight for how far to trust it.

    A cell covers a label frame and a few mel bands. Its vector is a learned weighted mean of the
    intensity vectors in it. Its weight says how well it shows a direct sound, of whatever class.

    Call arguments:
        features: Ambisonic features (batch, 5n, mel bands, 7) from `FeatureScaling`. Only these
            may change when the sound field is rotated.
        cells: (batch, n, bands, channels), where `bands` divides the number of mel bands.
        context: (batch, n, width).

    Returns:
        Vectors (batch, n, 3, bands) in the order x, y, z, and weights (batch, n, 1, bands).

    Example:
        >>> inputs = keras.Input((50, 64, 7)), keras.Input((10, 32, 8)), keras.Input((10, 16))
        >>> [part.shape for part in keras_seld.layers.CellVectors()(*inputs)]
        [(None, 10, 3, 32), (None, 10, 1, 32)]
    """

    def build(self, features_shape: Shape, cells_shape: Shape, context_shape: Shape) -> None:
        self.bands = cells_shape[2]
        self.members = FRAMES_PER_LABEL * features_shape[2] // self.bands
        self.from_cells = built_dense("from_cells", cells_shape[-1], self.members + 1 + _KEY_DIM)
        self.query = built_dense("query", context_shape[-1], _KEY_DIM)

    def call(self, features: Tensor, cells: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        frames, bands, members = ops.shape(context)[1], self.bands, self.members
        by_band = ops.reshape(self.from_cells(cells), (-1, bands, self.from_cells.units))
        choice, salience, keys = ops.split(ops.swapaxes(by_band, 1, 2), [members, members + 1], 1)
        query = ops.reshape(self.query(context), (-1, 1, _KEY_DIM))
        logits = salience + ops.matmul(query, keys) * _KEY_DIM**-0.5
        weights = ops.exp(_LARGEST_LOG_WEIGHT * ops.tanh(logits / _LARGEST_LOG_WEIGHT))

        planes = AMBIX.channel_count + np.argsort(DIPOLE_AXES)
        vectors = ops.matmul(
            ops.reshape(features, (-1, features.shape[-1])),
            np.eye(features.shape[-1], dtype=np.float32)[:, planes],
        )
        vectors = ops.reshape(vectors, (-1, FRAMES_PER_LABEL, bands, features.shape[2] // bands, 3))
        vectors = ops.reshape(ops.transpose(vectors, (0, 4, 1, 3, 2)), (-1, 3, members, bands))
        vectors = ops.sum(vectors * ops.expand_dims(ops.softmax(choice, axis=1), 1), axis=2)
        return ops.reshape(vectors, (-1, frames, 3, bands)), ops.reshape(
            weights, (-1, frames, 1, bands)
        )

    def compute_output_shape(
        self, features_shape: Shape, cells_shape: Shape, context_shape: Shape
    ) -> tuple[Shape, Shape]:
        return (*cells_shape[:2], 3, cells_shape[2]), (*cells_shape[:2], 1, cells_shape[2])


@keras.saving.register_keras_serializable("keras_seld")
class SourceFinder(Float32Layer):
    """The strongest directions in each label frame, found one after the other by mean shift.

    A slot starts where the frame's vectors are densest, and climbs to the mode of the nearby
    frames' vectors. The cells that its direction explains are then set aside for the next slot.

    Args:
        slots: How many directions to find in each frame. Defaults to 4.
        reach: How many label frames to each side the mean shift draws on. Defaults to 2.

    Call arguments:
        vectors: (batch, n, 3, bands), from `CellVectors`.
        weights: (batch, n, 1, bands), from `CellVectors`.

    Returns:
        Directions (batch, n, slots, 3) of up to unit length; masks (batch, n, slots, bands), which
        are near 1 for the cells that point a slot's way; and statistics (batch, n, slots, 4 +
        slots), which say how coherent and how heavy each direction is, and which slot it is in.

    Example:
        >>> inputs = keras.Input((10, 3, 32)), keras.Input((10, 1, 32))
        >>> [part.shape for part in keras_seld.layers.SourceFinder(slots=2)(*inputs)]
        [(None, 10, 2, 3), (None, 10, 2, 32), (None, 10, 2, 6)]
    """

    def __init__(self, *, slots: int = 4, reach: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.slots = slots
        self.reach = reach

    def build(self, vectors_shape: Shape, weights_shape: Shape) -> None:
        self.bands = vectors_shape[-1]
        self.own_cells = slice(self.reach * self.bands, (self.reach + 1) * self.bands)
        self.log_sharpness = self.add_weight(_SHARPNESS.shape, "zeros", name="log_sharpness")
        self.offset_logits = self.add_weight((2 * self.reach + 1,), "zeros", name="offset_logits")

    def call(self, vectors: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        frames = ops.shape(vectors)[1]
        masking, focusing, excluding = ops.split(learned_scale(self.log_sharpness, _SHARPNESS), 3)
        # From here on, the first axis runs over the frames of the whole batch.
        own_units = to_unit(vectors, 1e-3, axis=2)
        units, vectors, weights = map(self._with_neighbours, (own_units, vectors, weights))
        own_units, vectors = (
            ops.reshape(own_units, (-1, 3, self.bands)),
            ops.swapaxes(vectors, 1, 2),
        )
        weights = weights * ops.repeat(ops.exp(4 * self.offset_logits), self.bands)

        # The search needs no gradient. Only the last step of the mean shift has one, for all slots.
        search = map(ops.stop_gradient, (own_units, units, vectors, weights, focusing, excluding))
        directions, unexplained = map(ops.stop_gradient, self._search(*search))
        focused = weights * unexplained * _closeness(directions, units, focusing)
        mass = ops.sum(focused, axis=-1, keepdims=True) + _TINY
        mean = ops.matmul(focused, vectors) / mass
        directions = to_unit(mean, 1e-4)

        def fraction(cells: slice) -> Tensor:
            part, whole = (ops.sum(x[..., cells], -1, keepdims=True) for x in (focused, weights))
            return 2 * ops.sqrt((part + 1e-9) / whole)

        statistics = [
            2 * ops.sqrt(ops.sum(mean * mean, axis=-1, keepdims=True) + 1e-4) - 1,
            fraction(slice(None)),
            fraction(self.own_cells),
            0.2 * ops.log(mass),
            ops.multiply(ops.ones_like(mass), np.eye(self.slots, dtype=np.float32)),
        ]
        parts = (
            directions,
            _closeness(directions, own_units, masking),
            ops.concatenate(statistics, -1),
        )
        return tuple(ops.reshape(part, (-1, frames, *part.shape[1:])) for part in parts)

    def _search(
        self,
        own_units: Tensor,
        units: Tensor,
        vectors: Tensor,
        weights: Tensor,
        focusing: Tensor,
        excluding: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Rough directions (frames, slots, 3), and how much of each cell was left for each slot."""

        def mean_direction(weights: Tensor, vectors: Tensor) -> Tensor:
            total = ops.sum(weights, axis=-1, keepdims=True) + _TINY
            return to_unit(ops.matmul(weights, vectors) / total, 1e-4)

        own_units = ops.swapaxes(own_units, 1, 2)
        kernel = ops.exp(ops.matmul(_DENSITY_SHARPNESS * own_units, units) - _DENSITY_SHARPNESS)
        directions, unexplained = [], [ops.ones_like(weights)]
        for _ in range(self.slots):
            left = weights * unexplained[-1]
            density = ops.matmul(left, ops.swapaxes(kernel, 1, 2))
            density = density / (ops.max(density, axis=-1, keepdims=True) + _TINY)
            seeds = left[..., self.own_cells] * ops.exp(_DENSITY_SHARPNESS * (density - 1))
            start = mean_direction(seeds, own_units)
            directions.append(mean_direction(left * _closeness(start, units, focusing), vectors))
            explained = 0.995 * _closeness(directions[-1], units, excluding)
            unexplained.append(unexplained[-1] * ops.square(1 - explained))
        return ops.concatenate(directions, axis=1), ops.concatenate(unexplained[:-1], axis=1)

    def _with_neighbours(self, values: Tensor) -> Tensor:
        """(batch, n, k, bands) to (frames, k, cells), with the cells of the frames around each."""
        span = 2 * self.reach
        padded = ops.pad(values, [(0, 0), (self.reach, self.reach), (0, 0), (0, 0)])
        shifted = [padded[:, first : first - span or None] for first in range(span + 1)]
        shape = (-1, values.shape[2], (span + 1) * self.bands)
        return ops.reshape(ops.concatenate(shifted, axis=-1), shape)

    def compute_output_shape(
        self, vectors_shape: Shape, weights_shape: Shape
    ) -> tuple[Shape, Shape, Shape]:
        slots = (*vectors_shape[:2], self.slots)
        return (*slots, 3), (*slots, vectors_shape[-1]), (*slots, 4 + self.slots)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"slots": self.slots, "reach": self.reach}


def _closeness(directions: Tensor, units: Tensor, sharpness: Tensor) -> Tensor:
    """(frames, slots, cells): 1 where a cell points a direction's way, and less as it departs."""
    return ops.exp(sharpness * (ops.matmul(directions, units) - 1))
