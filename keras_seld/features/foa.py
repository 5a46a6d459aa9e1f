"""Log-mel power of W, Y, Z and X, and the intensity along y, z and x."""

from functools import cached_property

import numpy as np

from keras_seld.audio.microphones import ChannelSwap
from keras_seld.features.spectra import mel_bank, to_decibels, to_mel
from keras_seld.features.spectral import SpectralExtractor
from keras_seld.utils.geometry import DIPOLE_AXES
from keras_seld.utils.tensors import Ops, Tensor


class IntensityExtractor(SpectralExtractor):
    """The features of the DCASE baseline for ambisonics."""

    def compute(self, real: Tensor, imaginary: Tensor, ops: Ops = np) -> Tensor:
        power = real * real + imaginary * imaginary
        energy = 1e-8 + power[:, :1] + (power[:, 1:2] + power[:, 2:3] + power[:, 3:]) / 3
        intensity = (real[:, :1] * real[:, 1:] + imaginary[:, :1] * imaginary[:, 1:]) / energy
        levels = to_decibels(to_mel(power, self.settings, ops), ops)
        return ops.concatenate([levels, to_mel(intensity, self.settings, ops)], axis=1)

    def swap_channels(self, planes: np.ndarray, swap: ChannelSwap) -> np.ndarray:
        channels = np.abs(swap.matrix).argmax(axis=1)
        planes = planes.take([*channels, *channels[1:] + 3], axis=1)
        for plane in np.flatnonzero(swap.matrix.sum(axis=1) < 0) + 3:
            np.negative(planes[:, plane], planes[:, plane])
        return planes

    def blend(self, spatial: np.ndarray, other: np.ndarray, powers: np.ndarray) -> None:
        ours, theirs = np.array([3, 1, 1, 1], np.float32) @ powers
        spatial += (other - spatial) * (theirs / (ours + theirs))[:, None]

    def estimate_doa(self, planes: np.ndarray) -> np.ndarray:
        return planes[:, :, self.level_planes :].mean(axis=(1, 3))[:, np.argsort(DIPOLE_AXES)]

    @cached_property
    def spatial_range(self) -> np.ndarray:
        return mel_bank(self.settings).sum(axis=0)
