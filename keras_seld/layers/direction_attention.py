"""Directions as weighted means of the intensity vectors, so that they rotate with the audio."""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_seld.audio.microphones import AMBIX
from keras_seld.labels.accdoa import AccdoaLayout
from keras_seld.layers.dense import built_dense
from keras_seld.layers.distance import to_metres
from keras_seld.layers.features import Float32Layer
from keras_seld.utils.constants import FRAMES_PER_LABEL
from keras_seld.utils.geometry import DIPOLE_AXES
from keras_seld.utils.tensors import Shape, Tensor

_LARGEST_LOGIT = 10.0
_DISTANCE_TRAITS = 8


class _Source(NamedTuple):
    """One track of each frame and class: its cells' weights, and their mean and sum nearby."""

    weights: Tensor
    direction: Tensor
    length: Tensor
    mass: Tensor


@keras.saving.register_keras_serializable("keras_seld")
class DirectionAttention(Float32Layer):
    """Multi-ACCDOA from a choice of which time-frequency cells belong to each class.

    This is the head of `equivariant` in models and runs of format 1. `SourceFinder` does better.

    For each class, attention weighs the cells of the nearby frames. Their mean vector is the
    first direction, once a mean-shift step has sharpened it. The cells that this direction
    explains are then set aside, and the rest give the next track. A track's length is the
    probability that the class has that many sources. Only cosines and lengths enter the weights,
    so the output rotates with the vectors.

    Args:
        classes: The number of classes.
        tracks: How many sources of a class to look for. Defaults to 3.
        key_dim: The width of the attention's queries and keys. Defaults to 8.
        reach: How many label frames to each side a direction is averaged over. Defaults to 4.
        distance: Whether each track has a fourth value, the distance in metres, which is judged
            from the track's own cells. Defaults to `False`.

    Call arguments:
        features: Ambisonic features (batch, 5n, mel bands, 7) from `FeatureScaling`. Only these
            may change when the sound field is rotated.
        cells: (batch, n, bands, channels), where `bands` divides the number of mel bands.
        context: (batch, n, width).

    Returns:
        Multi-ACCDOA (batch, n, width), as `AccdoaLayout` orders it.

    Example:
        >>> inputs = keras.Input((50, 64, 7)), keras.Input((10, 32, 8)), keras.Input((10, 16))
        >>> keras_seld.layers.DirectionAttention(2)(*inputs).shape
        (None, 10, 18)
    """

    def __init__(
        self,
        classes: int,
        *,
        tracks: int = 3,
        key_dim: int = 8,
        reach: int = 4,
        distance: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.classes = classes
        self.tracks = tracks
        self.key_dim = key_dim
        self.reach = reach
        self.distance = distance
        self._width = AccdoaLayout(classes, tracks, distance).width

    def build(self, features_shape: Shape, cells_shape: Shape, context_shape: Shape) -> None:
        def constant(name: str, shape: Shape, value: float) -> keras.Variable:
            return self.add_weight(shape, keras.initializers.Constant(value), name=name)

        self.bands = cells_shape[2]
        self.vectors_per_cell = FRAMES_PER_LABEL * features_shape[2] // self.bands
        self.cell_widths = [self.vectors_per_cell, self.key_dim, self.classes, self.classes]
        self.from_cells = built_dense("from_cells", cells_shape[-1], sum(self.cell_widths))
        per_class = self.key_dim + self.tracks + 1
        self.from_context = built_dense("from_context", context_shape[-1], self.classes * per_class)
        statistics = 5 * self.tracks + self.tracks * (self.tracks - 1) // 2
        # Stored models know this layer by its name.
        self.weigh_clues = built_dense("weigh_clues", statistics, 24, activation="relu")
        self.decide = built_dense("decide", 24, self.tracks, kernel_initializer="zeros")
        self.offset_logits = constant("offset_logits", (2 * self.reach + 1,), 0.0)
        self.log_sharpness = constant("log_sharpness", (), 1.5)
        self.log_exclusion = constant("log_exclusion", (), 1.0)
        if self.distance:
            self.range_cells = built_dense("range_cells", cells_shape[-1], _DISTANCE_TRAITS)
            self.range_context = built_dense("range_context", context_shape[-1], 32)
            self.range_source = built_dense("range_source", _DISTANCE_TRAITS + 2, 32)
            self.range_output = built_dense("range_output", 32, 1, kernel_initializer="zeros")

    def call(self, features: Tensor, cells: Tensor, context: Tensor) -> Tensor:
        frames = ops.shape(context)[1]
        # From here on, the first axis runs over the frames of the whole batch.
        by_band = ops.reshape(self.from_cells(cells), (-1, self.bands, sum(self.cell_widths)))
        choice, keys, affinity, evidence = ops.split(
            ops.swapaxes(by_band, 1, 2), np.cumsum(self.cell_widths)[:-1].tolist(), axis=1
        )
        by_class = ops.reshape(
            self.from_context(context), (-1, self.classes, self.key_dim + self.tracks + 1)
        )
        queries, activity, exclusion = ops.split(
            by_class, [self.key_dim, self.key_dim + self.tracks], axis=2
        )
        values = self._cell_vectors(features, choice)
        logits = affinity + ops.matmul(queries, keys) * self.key_dim**-0.5
        weights = ops.exp(_LARGEST_LOGIT * ops.tanh(logits / _LARGEST_LOGIT))
        over_time = self._time_weights(frames)
        sources, statistics = self._find_sources(
            weights, values, evidence, ops.sigmoid(exclusion + 3), over_time
        )
        metres = self._distances(sources, cells, context, over_time) if self.distance else []

        statistics = ops.concatenate([activity * 0.25, *statistics], axis=-1)
        chances = ops.sigmoid(activity + 4 * self.decide(self.weigh_clues(statistics)) - 2)
        tracks, length = [], 1.0
        for track, source in enumerate(sources):
            length = length * chances[..., track : track + 1]
            tracks += [source.direction * length, *metres[track : track + 1]]
        accdoa = ops.swapaxes(ops.concatenate(tracks, axis=-1), 1, 2)
        return ops.reshape(accdoa, (-1, frames, self._width))

    def _cell_vectors(self, features: Tensor, choice: Tensor) -> Tensor:
        """(frames, 3, bands): each cell's own weighted mean of the vectors that it covers."""
        vectors = ops.take(features, AMBIX.channel_count + np.argsort(DIPOLE_AXES), axis=-1)
        vectors = ops.reshape(
            vectors, (-1, FRAMES_PER_LABEL, self.bands, features.shape[2] // self.bands, 3)
        )
        vectors = ops.reshape(
            ops.transpose(vectors, (0, 4, 1, 3, 2)), (-1, 3, self.vectors_per_cell, self.bands)
        )
        return ops.sum(vectors * ops.expand_dims(ops.softmax(choice, axis=1), 1), axis=2)

    def _find_sources(
        self,
        weights: Tensor,
        values: Tensor,
        evidence: Tensor,
        exclusion: Tensor,
        over_time: Tensor,
    ) -> tuple[list[_Source], list[Tensor]]:
        """A source for each track, and invariant statistics to their activity."""
        unit_values = values * ops.rsqrt(ops.sum(values * values, axis=1, keepdims=True) + 1e-3)
        summands = ops.swapaxes(ops.pad(values, [(0, 0), (0, 1), (0, 0)], constant_values=1), 1, 2)

        def pool(weights: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
            """The mean's direction and length, and the summed weight nearby and in the frame."""
            sums = ops.matmul(weights, summands)
            total, mass = ops.split(self._nearby(sums, over_time), [3], axis=-1)
            mean = total / (mass + 1e-12)
            length = ops.sqrt(ops.sum(mean * mean, axis=-1, keepdims=True) + 1e-4)
            return mean / length, length, mass + 1e-12, sums[..., 3:] + 1e-12

        def closeness(direction: Tensor, log_scale: Tensor) -> Tensor:
            return ops.exp((ops.matmul(direction, unit_values) - 1) * ops.exp(log_scale))

        sources: list[_Source] = []
        statistics = []
        for track in range(self.tracks):
            if track:
                explained = exclusion * closeness(sources[-1].direction, self.log_exclusion)
                weights = weights * (1 - explained)
            rough, _, mass, own_mass = pool(weights)
            if not track:
                all_mass, all_own_mass = mass, own_mass
            focused = weights * closeness(rough, self.log_sharpness)
            direction, length, mass, own_mass = pool(focused)
            statistics += [
                2 * length - 1,
                ops.sqrt(mass / all_mass),
                ops.sqrt(own_mass / all_own_mass),
                ops.sum(focused * evidence, axis=-1, keepdims=True) / own_mass,
                *(ops.sum(direction * s.direction, axis=-1, keepdims=True) for s in sources),
            ]
            sources.append(_Source(focused, direction, length, mass))
        return sources, statistics

    def _distances(
        self, sources: list[_Source], cells: Tensor, context: Tensor, over_time: Tensor
    ) -> list[Tensor]:
        """(frames, classes, 1) for each source: from its cells, its steepness and the room."""
        traits = ops.reshape(self.range_cells(cells), (-1, self.bands, _DISTANCE_TRAITS))
        room = ops.reshape(self.range_context(context), (-1, 1, self.range_context.units))
        metres = []
        for weights, direction, length, mass in sources:
            own = self._nearby(ops.matmul(weights, traits), over_time) / mass
            statistics = ops.concatenate(
                [own, 4 * length - 2, 4 * ops.abs(direction[..., 2:]) - 1], -1
            )
            metres.append(
                to_metres(self.range_output(ops.relu(room + self.range_source(statistics))))
            )
        return metres

    def _nearby(self, values: Tensor, over_time: Tensor) -> Tensor:
        """(frames, classes, n), averaged over the neighbouring frames of the same clip."""
        width = values.shape[-1]
        by_clip = ops.reshape(values, (-1, ops.shape(over_time)[0], self.classes * width))
        return ops.reshape(ops.matmul(over_time, by_clip), (-1, self.classes, width))

    def _time_weights(self, frames: Tensor) -> Tensor:
        """(frames, frames): how much each frame's direction draws on each other frame."""
        # Rows that are read one place shorter than they were written form a banded matrix.
        weights = ops.pad(ops.softmax(4 * self.offset_logits), [(0, frames)])
        width = frames + 2 * self.reach
        repeated = ops.reshape(ops.broadcast_to(weights, (frames, width + 1)), (-1,))
        banded = ops.reshape(repeated[: frames * width], (frames, width))
        return banded[:, self.reach : self.reach + frames]

    def class_columns(self, weight: keras.Variable) -> np.ndarray | None:
        """(classes, n): the columns of a weight that each class has for itself, if it has any."""
        if any(weight is own for own in self.from_context.weights):
            return np.arange(weight.shape[-1]).reshape(self.classes, -1)
        if any(weight is own for own in self.from_cells.weights):
            return np.arange(weight.shape[-1])[-2 * self.classes :].reshape(2, -1).T
        return None

    def compute_output_shape(
        self, features_shape: Shape, cells_shape: Shape, context_shape: Shape
    ) -> Shape:
        return (*context_shape[:2], self._width)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "classes": self.classes,
            "tracks": self.tracks,
            "key_dim": self.key_dim,
            "reach": self.reach,
            "distance": self.distance,
        }
