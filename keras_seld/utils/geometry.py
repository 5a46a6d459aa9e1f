"""Axes, ambisonic channel orders, and the symmetries of a first-order microphone.

x is front, y is left and z is up. Azimuth is 0 in front and +90 degrees on the left.
Inside the package, ambisonics is always AmbiX: channels W, Y, Z, X with SN3D scaling.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

ChannelOrder = Literal["ambix", "fuma", "n3d"]

FOA_CHANNEL_COUNT = 4
"""First-order ambisonics (FOA) has W and three dipoles."""

DIPOLE_AXES = [1, 2, 0]
"""The axis (x = 0) along which each of the AmbiX channels 1 to 3 points."""

TO_AMBIX: dict[str, np.ndarray] = {
    "ambix": np.eye(FOA_CHANNEL_COUNT, dtype=np.float32),
    "fuma": np.diag(np.array([2**0.5, 1, 1, 1], np.float32))[:, [0, 2, 3, 1]],
    "n3d": np.diag(np.array([1, 3**-0.5, 3**-0.5, 3**-0.5], np.float32)),
}
"""`waveform @ TO_AMBIX[order]` converts (samples, channels) in that order to AmbiX."""

SYMMETRIES: np.ndarray = np.array(
    [
        np.linalg.matrix_power([[0, -1, 0], [1, 0, 0], [0, 0, 1]], quarters) @ np.diag([1, y, z])
        for z in (1, -1)
        for y in (1, -1)
        for quarters in range(4)
    ],
    np.float32,
)
"""The 16 channel swaps as (16, 3, 3) matrices on x, y, z. The first is the identity."""


def to_cartesian(azimuth_degrees: ArrayLike, elevation_degrees: ArrayLike) -> np.ndarray:
    """Unit vectors (..., 3) for the given angles."""
    azimuth, elevation = np.broadcast_arrays(
        np.radians(azimuth_degrees), np.radians(elevation_degrees)
    )
    across = np.cos(elevation)
    return np.stack([np.cos(azimuth) * across, np.sin(azimuth) * across, np.sin(elevation)], -1)


def to_polar(vectors: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Azimuth in [-180, 180] and elevation in [-90, 90], in degrees, of vectors (..., 3)."""
    x, y, z = np.moveaxis(np.asarray(vectors), -1, 0)
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


def normalize(vectors: np.ndarray) -> np.ndarray:
    """Vectors (..., 3) scaled to unit length. A zero vector stays zero."""
    return vectors / np.maximum(
        np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None], 1e-20
    )


def angle_degrees(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The angle between unit vectors (..., 3), which are broadcast against each other."""
    cosine = np.einsum("...i,...i->...", first, second)
    return np.degrees(np.arccos(np.clip(cosine, -1, 1)))


def plane_wave_gains(directions: np.ndarray) -> np.ndarray:
    """The AmbiX gains (..., 4) of plane waves that come from unit vectors (..., 3)."""
    return np.concatenate([np.ones_like(directions[..., :1]), directions[..., DIPOLE_AXES]], -1)


def channel_matrix(rotation: np.ndarray) -> np.ndarray:
    """The (4, 4) matrix M for which `waveform @ M.T` is the scene rotated by a (3, 3) matrix."""
    matrix = np.eye(FOA_CHANNEL_COUNT, dtype=np.float32)
    matrix[1:, 1:] = rotation[np.ix_(DIPOLE_AXES, DIPOLE_AXES)]
    return matrix


def rotation_about_vertical(degrees: float) -> np.ndarray:
    """The (3, 3) matrix that adds so many degrees to an azimuth."""
    cos, sin, _ = to_cartesian(degrees, 0)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def fibonacci_sphere(count: int) -> np.ndarray:
    """(count, 3): a Fibonacci spiral over the sphere."""
    height = (2 * np.arange(count) + 1) / count - 1
    across = np.sqrt(1 - height**2) * np.exp(1j * np.pi * (3 - 5**0.5) * np.arange(count))
    return np.column_stack([across.real, across.imag, height])
