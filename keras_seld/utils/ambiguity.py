"""Which directions a microphone cannot tell apart, and the one of them that is reported."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from keras_seld.utils.geometry import fibonacci_sphere, normalize
from keras_seld.utils.tensors import Ops, Tensor

_TOLERANCE = 0.02  # of the array's extent
_LEVEL = 0.05  # the sine of the largest tilt that still counts as horizontal
_HORIZON = np.array([1, 1, 0], np.float32)


@dataclass(frozen=True)
class Ambiguity:
    """The shape of a microphone, as far as it limits the directions that it can tell.

    A plane hears a source and its mirror image alike. A line hears a whole cone alike.

    Attributes:
        shape: `"none"`, `"plane"` or `"line"`.
        axis: The unit normal of a plane, on the side that is reported; or the direction of a line.
    """

    shape: Literal["none", "plane", "line"] = "none"
    axis: tuple[float, float, float] = (0.0, 0.0, 0.0)

    @classmethod
    def of_points(cls, points: np.ndarray) -> "Ambiguity":
        """The ambiguity of capsules at these places (capsules, 3)."""
        _, extents, axes = np.linalg.svd(points - points.mean(axis=0))
        rank = np.count_nonzero(extents > _TOLERANCE * extents[0])
        if rank == 3:
            return cls()
        axis = axes[2 if rank == 2 else 0]
        axis = normalize(np.where(np.abs(axis) < _LEVEL, 0, axis))
        axis *= np.sign(axis[np.flatnonzero(axis)[0]])  # to the front, or else the left, or else up
        x, y, z = (axis.round(6) + 0.0).tolist()
        return cls("plane" if rank == 2 else "line", (x, y, z))

    @property
    def horizontal(self) -> bool:
        """Whether all capsules are at one height, so that no elevation is reported."""
        return self.shape != "none" and self.axis[2] == (self.shape == "plane")

    def __str__(self) -> str:
        if self.shape == "none":
            return "azimuth and elevation"
        if not self.horizontal:
            return f"directions on one side of its {self.shape}"
        return "azimuth" if self.shape == "plane" else "azimuth within a half circle"

    def fold(self, vectors: Tensor, ops: Ops = np) -> Tensor:
        """Replace vectors (..., 3) by those of the same length that are reported for them."""

        def along(values: Tensor, axis: np.ndarray) -> Tensor:
            return ops.sum(ops.multiply(values, axis), axis=-1, keepdims=True)

        def squared(values: Tensor) -> Tensor:
            return ops.sum(values * values, axis=-1, keepdims=True)

        axis = np.array(self.axis, np.float32)
        if self.horizontal:
            level = ops.multiply(vectors, _HORIZON)
            vectors = level * ops.sqrt(squared(vectors) / (squared(level) + 1e-20))
        elif self.shape == "plane":
            return vectors - ops.multiply(ops.minimum(along(vectors, axis), 0), 2 * axis)
        if self.shape != "line":
            return vectors
        on_line = ops.multiply(along(vectors, axis), axis)
        return on_line + ops.multiply(ops.sqrt(squared(vectors - on_line)), self._broadside)

    def candidates(self, on_sphere: int) -> np.ndarray:
        """Evenly spread directions (n, 3), of which no two sound alike.

        They are as dense as `on_sphere` points on the whole sphere, and denser for a line.
        """
        if self.shape == "line":
            count = 3 * round(on_sphere**0.5)
            angles = (np.arange(count)[:, None] + 0.5) * np.pi / count
            return np.cos(angles) * self.axis + np.sin(angles) * self._broadside
        sphere = fibonacci_sphere(on_sphere)
        return sphere[sphere @ self.axis >= 0]

    @property
    def _broadside(self) -> np.ndarray:
        """The unit vector at right angles to the line that is nearest to the front."""
        toward = np.eye(3)[int(self.axis[0] == 1)]
        return normalize(toward - (toward @ self.axis) * np.array(self.axis)).astype(np.float32)


LEFT_RIGHT = Ambiguity("line", (0.0, 1.0, 0.0))
"""That of stereo: azimuths are folded to ±90 degrees, and there is no elevation."""
