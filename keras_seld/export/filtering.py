"""Resampling and conversion from A-format inside a graph, with the filters of the host."""

import math

import numpy as np
import soxr
from keras import ops

from keras_seld.audio.a_format import a_format_taps
from keras_seld.audio.microphones import Tetrahedral
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND
from keras_seld.utils.tensors import Tensor

_FEWEST_OUTPUTS = 8
_BLOCK_SAMPLES = 4
_REACH_SAMPLES = 72  # at the lower of the two rates; beyond it, the filter is under -75 dB


def resample(waveform: Tensor, from_rate: int, to_rate: int) -> Tensor:
    """(1, samples, channels) from one rate to another, for a length in whole label frames.

    The filter's phases repeat with every block of input, so it is one convolution over blocks.
    """
    common = math.gcd(from_rate, to_rate)
    inputs, outputs = from_rate // common, to_rate // common
    blocks_per_frame = common // LABEL_FRAMES_PER_SECOND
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

    # soxr's response to an impulse at each place of the middle block is the kernel.
    impulses = np.zeros((4 * reach + 1, inputs, inputs), np.float32)
    impulses[2 * reach] = np.eye(inputs)
    responses = soxr.resample(impulses.reshape(-1, inputs), from_rate, to_rate)
    kernel = responses.reshape(-1, outputs, inputs)[reach:-reach][::-1].swapaxes(1, 2)

    channels = waveform.shape[-1]
    blocks = ops.reshape(ops.transpose(waveform, (0, 2, 1)), (channels, -1, inputs))
    resampled = ops.conv(blocks, kernel.copy(), padding="same", data_format="channels_last")
    return ops.transpose(ops.reshape(resampled, (1, channels, -1)), (0, 2, 1))


def from_a_format(waveform: Tensor, microphone: Tetrahedral, sample_rate: int) -> Tensor:
    """(1, samples, channels) of the capsules to AmbiX."""
    _, samples, channels = waveform.shape
    margin = 2 * _BLOCK_SAMPLES
    taps = np.pad(a_format_taps(microphone, sample_rate), [(0, 0), (0, 0), (margin, margin)])
    # The channels alone would leave most of a processor's vector empty, so samples go in blocks.
    reach = taps.shape[-1] // 2 // _BLOCK_SAMPLES - 1
    inputs = np.arange(-reach * _BLOCK_SAMPLES, (reach + 1) * _BLOCK_SAMPLES)
    delays = np.arange(_BLOCK_SAMPLES) - inputs[:, None] + taps.shape[-1] // 2
    width = channels * _BLOCK_SAMPLES
    kernel = taps[..., delays].transpose(2, 1, 3, 0).reshape(-1, width, width)
    if padding := -samples % _BLOCK_SAMPLES:
        waveform = ops.pad(waveform, [(0, 0), (0, padding), (0, 0)])
    blocks = ops.reshape(waveform, (1, -1, width))
    filtered = ops.conv(blocks, kernel, padding="same", data_format="channels_last")
    return ops.reshape(filtered, (1, -1, channels))[:, :samples]
