"""Resampling and conversion from A-format inside a graph, with the filters of the host."""

import math

import numpy as np
import soxr
from keras import ops

from keras_seld.acoustics import a_format_encoder
from keras_seld.arrays import Tetrahedral
from keras_seld.features import SAMPLE_RATE
from keras_seld.tensors import Tensor

_FEWEST_OUTPUTS = 8
_BLOCK_SAMPLES = 40
_REACH_SAMPLES = 72  # at the lower of the two rates; beyond it, the filter is under -75 dB


def resample(waveform: Tensor, sample_rate: int) -> Tensor:
    """(1, samples, 4) at a device's rate to 24 kHz, for a length in whole label frames.

    The filter's phases repeat with every block of input, so it is one convolution over blocks.
    """
    common = math.gcd(sample_rate, SAMPLE_RATE)
    inputs, outputs = sample_rate // common, SAMPLE_RATE // common
    blocks_per_frame = common // 10
    factor = next(
        (
            n
            for n in range(1, blocks_per_frame)
            if blocks_per_frame % n == 0 and n * outputs >= _FEWEST_OUTPUTS
        ),
        blocks_per_frame,
    )
    inputs, outputs = factor * inputs, factor * outputs
    reach = math.ceil(_REACH_SAMPLES / min(inputs, outputs))

    # soxr's answer to an impulse at each place of the middle block is the kernel.
    impulses = np.zeros((4 * reach + 1, inputs, inputs), np.float32)
    impulses[2 * reach] = np.eye(inputs)
    answers = soxr.resample(impulses.reshape(-1, inputs), sample_rate, SAMPLE_RATE)
    kernel = answers.reshape(-1, outputs, inputs)[reach:-reach][::-1].swapaxes(1, 2)

    resampled = _convolve_blocks(ops.transpose(waveform[0]), kernel)
    return ops.transpose(resampled)[None]


def from_a_format(waveform: Tensor, device: Tetrahedral) -> Tensor:
    """(1, samples, 4) of the capsules to AmbiX, at 24 kHz for a length in whole label frames."""
    matrix, equalizers = a_format_encoder(device, SAMPLE_RATE)
    blocks = math.ceil(equalizers.shape[1] // 2 / _BLOCK_SAMPLES)
    inputs = np.arange(-blocks * _BLOCK_SAMPLES, (blocks + 1) * _BLOCK_SAMPLES)
    delays = np.arange(_BLOCK_SAMPLES) - inputs.reshape(-1, _BLOCK_SAMPLES, 1)
    padded = np.pad(equalizers, [(0, 0), (2 * _BLOCK_SAMPLES,) * 2])
    kernels = padded[:, delays + padded.shape[1] // 2]
    channels = ops.transpose(ops.matmul(waveform[0], matrix.T))
    orders = _convolve_blocks(channels[:1], kernels[0]), _convolve_blocks(channels[1:], kernels[1])
    return ops.transpose(ops.concatenate(orders))[None]


def _convolve_blocks(channels: Tensor, kernel: np.ndarray) -> Tensor:
    """Filter (channels, samples) with a kernel (blocks, inputs of a block, its outputs)."""
    blocks = ops.reshape(channels, (channels.shape[0], -1, kernel.shape[1]))
    filtered = ops.conv(blocks, kernel.copy(), padding="same", data_format="channels_last")
    return ops.reshape(filtered, (channels.shape[0], -1))
