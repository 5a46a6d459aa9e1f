"""What the rest of the package needs to know of a kind of features."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from keras_seld.audio.microphones import MicArray, Swap
from keras_seld.features.spectra import BIN_HERTZ, MEL_BANDS
from keras_seld.utils.tensors import Ops, Tensor

_USABLE_SHARE = 0.44  # of a sample rate; above it, every resampler filters in its own way


class FeatureSet(ABC):
    """Four planes of levels in dB, and then spatial planes, which tell directions.

    Models take *features*, (frames, bands, planes). The cache and augmentation work on *planes*,
    (frames, planes, bands), in which the spatial ones are divided by their range.

    Attributes:
        array: What recorded the audio; None for ambisonics.
        spatial_is_by_band: Whether the last axis is frequency in the spatial planes too.
    """

    array: MicArray | None = None
    bands = MEL_BANDS
    planes = 7
    spatial_is_by_band = True

    @abstractmethod
    def compute(self, real: Tensor, imaginary: Tensor, ops: Ops = np) -> Tensor:
        """(batch, planes, frames, bands) from a spectrum (batch, 4, frames, bins)."""

    @abstractmethod
    def swapped(self, planes: np.ndarray, swap: Swap) -> np.ndarray:
        """The planes that the audio would have after a channel swap."""

    @abstractmethod
    def blend(self, spatial: np.ndarray, other: np.ndarray, powers: np.ndarray) -> None:
        """Change spatial planes to about those of the sum with another sound.

        `powers` is (2, frames, 4, bands), of this sound and of the other.
        """

    @abstractmethod
    def heard_from(self, planes: np.ndarray) -> np.ndarray:
        """Vectors (n, 3) towards one source, from its planes (n, frames, planes, bands).

        They are up to about 1 long, and short where there is no clear direction.
        """

    def warped(self, planes: np.ndarray, bands: np.ndarray) -> np.ndarray:
        """The planes with each band taken from another, and the directions as they were."""
        return planes.take(bands, axis=2, mode="clip")

    @property
    def spatial_range(self) -> np.ndarray:
        """(bands,): the spatial features lie within ± these."""
        return np.ones(self.bands, np.float32)

    @property
    def spatial_unit(self) -> np.ndarray:
        """(bands,): the spatial features that a network's first layer scales to 1."""
        return self.spatial_range

    def to_features(self, planes: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty((len(planes), self.bands, self.planes), np.float32) if out is None else out
        np.multiply(planes, self._ranges, out.swapaxes(1, 2))
        return out

    def to_planes(self, features: np.ndarray) -> np.ndarray:
        return np.divide(features.swapaxes(1, 2), self._ranges, order="C")

    @cached_property
    def _ranges(self) -> np.ndarray:
        ranges = np.ones((self.planes, self.bands), np.float32)
        ranges[4:] = self.spatial_range
        return ranges


class ArrayFeatureSet(FeatureSet):
    """Features of spaced capsules, which tell directions by the time that sound takes."""

    array: MicArray

    def __init__(self, array: MicArray) -> None:
        self.array = array
        self._recorded = (_USABLE_SHARE * array.sample_rate >= BIN_HERTZ).astype(np.float32)
        if array.sample_rate >= 2 * BIN_HERTZ[-1]:
            self._recorded[:] = 1

    def _from_leads(self, pairs: np.ndarray, metres: np.ndarray) -> np.ndarray:
        """Directions (n, 3), from how much nearer (n, pairs) the second capsule of each is."""
        offsets = self.array.offsets * [1, 1, not self.array.flat]
        return metres @ np.linalg.pinv(offsets[pairs[:, 1]] - offsets[pairs[:, 0]]).T
