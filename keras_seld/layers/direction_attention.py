"""Directions as weighted means of the intensity vectors, so that they turn with the audio."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_seld.features import FRAMES_PER_LABEL, MEL_BANDS
from keras_seld.geometry import DIPOLE_AXES
from keras_seld.layers.dense import built_dense
from keras_seld.layers.distance import SourceDistance
from keras_seld.layers.features import Float32Layer
from keras_seld.layers.sources import Source, banded, nearby
from keras_seld.tensors import Shape, Tensor

_LARGEST_LOGIT = 10.0


@keras.saving.register_keras_serializable("keras_seld")
class DirectionAttention(Float32Layer):
    """Multi-ACCDOA from a choice of which time-frequency cells belong to each class.

    For each class, attention weighs the cells of the nearby frames. Their mean vector is the
    first direction, once a mean-shift step has sharpened it. The cells that this direction
    explains are then set aside, and the rest give the next track. A track's length is the
    probability that the class has that many sources. Only cosines and lengths enter the weights,
    so the output turns with the vectors.

    Call it on three tensors. Only the first may change when the sound field is turned:
        features: (batch, 5 * label frames, 64, 7), scaled.
        cells: (batch, label frames, bands, channels), where `bands` divides 64.
        context: (batch, label frames, width).

    Args:
        classes: The number of classes.
        tracks: How many sources of a class to look for.
        key_dim: The width of the attention's queries and keys.
        reach: How many label frames to each side a direction is averaged over.
        distance: Whether to add metres as a fourth axis.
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

    def build(self, features_shape: Shape, cells_shape: Shape, context_shape: Shape) -> None:
        def constant(name: str, shape: Shape, value: float) -> keras.Variable:
            return self.add_weight(shape, keras.initializers.Constant(value), name=name)

        self.bands = cells_shape[2]
        self.vectors_per_cell = FRAMES_PER_LABEL * MEL_BANDS // self.bands
        self.cell_widths = [self.vectors_per_cell, self.key_dim, self.classes, self.classes]
        self.from_cells = built_dense("from_cells", cells_shape[-1], sum(self.cell_widths))
        per_class = self.key_dim + self.tracks + 1
        self.from_context = built_dense("from_context", context_shape[-1], self.classes * per_class)
        clues = 5 * self.tracks + self.tracks * (self.tracks - 1) // 2
        self.weigh_clues = built_dense("weigh_clues", clues, 24, activation="relu")
        self.decide = built_dense("decide", 24, self.tracks, kernel_initializer="zeros")
        self.offset_logits = constant("offset_logits", (2 * self.reach + 1,), 0.0)
        self.log_sharpness = constant("log_sharpness", (), 1.5)
        self.log_exclusion = constant("log_exclusion", (), 1.0)
        if self.distance:
            self.ranging = SourceDistance(name="ranging")
            self.ranging.build(cells_shape[-1], context_shape[-1])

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
        vectors = self._cell_vectors(features)
        values = ops.sum(vectors * ops.expand_dims(ops.softmax(choice, axis=1), 1), axis=2)
        logits = affinity + ops.matmul(queries, keys) * self.key_dim**-0.5
        weights = ops.exp(_LARGEST_LOGIT * ops.tanh(logits / _LARGEST_LOGIT))
        over_time = banded(ops.softmax(4 * self.offset_logits), frames)
        sources, clues = self._find_sources(
            weights, values, evidence, ops.sigmoid(exclusion + 3), over_time
        )

        clues = ops.concatenate([activity * 0.25, *clues], axis=-1)
        chances = ops.sigmoid(activity + 4 * self.decide(self.weigh_clues(clues)) - 2)
        presence = 1.0
        for track, source in enumerate(sources):
            presence = presence * chances[..., track : track + 1]
            sources[track] = source._replace(presence=presence)
        tracks = [source.direction * source.presence for source in sources]
        if self.distance:
            metres = self.ranging.estimate(sources, ops.mean(vectors, axis=2), cells, context)
            tracks = [part for track in zip(tracks, metres, strict=True) for part in track]
        accdoa = ops.swapaxes(ops.concatenate(tracks, axis=-1), 1, 2)
        return ops.reshape(accdoa, (-1, frames, self.tracks * (3 + self.distance) * self.classes))

    def _cell_vectors(self, features: Tensor) -> Tensor:
        """(frames, 3, vectors, bands): the intensity vectors that each cell covers."""
        vectors = ops.take(features, 4 + np.argsort(DIPOLE_AXES), axis=-1)
        vectors = ops.reshape(
            vectors, (-1, FRAMES_PER_LABEL, self.bands, MEL_BANDS // self.bands, 3)
        )
        return ops.reshape(
            ops.transpose(vectors, (0, 4, 1, 3, 2)), (-1, 3, self.vectors_per_cell, self.bands)
        )

    def _find_sources(
        self,
        weights: Tensor,
        values: Tensor,
        evidence: Tensor,
        exclusion: Tensor,
        over_time: Tensor,
    ) -> tuple[list[Source], list[Tensor]]:
        """A source for each track, and invariant clues to their activity."""
        unit_values = values * ops.rsqrt(ops.sum(values * values, axis=1, keepdims=True) + 1e-3)
        summands = ops.swapaxes(ops.pad(values, [(0, 0), (0, 1), (0, 0)], constant_values=1), 1, 2)

        def pool(weights: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
            """The mean's direction and length, and the summed weight nearby and in the frame."""
            sums = ops.matmul(weights, summands)
            total, mass = ops.split(nearby(sums, over_time), [3], axis=-1)
            mean = total / (mass + 1e-12)
            length = ops.sqrt(ops.sum(mean * mean, axis=-1, keepdims=True) + 1e-4)
            return mean / length, length, mass + 1e-12, sums[..., 3:] + 1e-12

        def closeness(direction: Tensor, log_scale: Tensor) -> Tensor:
            return ops.exp((ops.matmul(direction, unit_values) - 1) * ops.exp(log_scale))

        sources: list[Source] = []
        clues = []
        for track in range(self.tracks):
            if track:
                explained = exclusion * closeness(sources[-1].direction, self.log_exclusion)
                weights = weights * (1 - explained)
            rough, _, mass, own_mass = pool(weights)
            if not track:
                all_mass, all_own_mass = mass, own_mass
            focused = weights * closeness(rough, self.log_sharpness)
            direction, length, mass, own_mass = pool(focused)
            clues += [
                2 * length - 1,
                ops.sqrt(mass / all_mass),
                ops.sqrt(own_mass / all_own_mass),
                ops.sum(focused * evidence, axis=-1, keepdims=True) / own_mass,
                *(ops.sum(direction * s.direction, axis=-1, keepdims=True) for s in sources),
            ]
            sources.append(Source(weights, focused, direction, length))
        return sources, clues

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
        return (*context_shape[:2], self.tracks * (3 + self.distance) * self.classes)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "classes": self.classes,
            "tracks": self.tracks,
            "key_dim": self.key_dim,
            "reach": self.reach,
            "distance": self.distance,
        }
