"""Planes that stay the same when the sound field is rotated or mirrored, or made louder."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_seld.audio.microphones import AMBIX
from keras_seld.features.spectra import NEUTRAL_DB, SILENCE_DB
from keras_seld.layers.features import DECIBELS_PER_UNIT, Float32Layer
from keras_seld.utils.constants import FRAMES_PER_LABEL
from keras_seld.utils.tensors import Shape, Tensor

_SILENCE = (SILENCE_DB - NEUTRAL_DB) / DECIBELS_PER_UNIT
_NEPERS_PER_UNIT = DECIBELS_PER_UNIT * math.log(10) / 10
_DEAD_BAND_DEPTH = 85 / DECIBELS_PER_UNIT
_CHANNELS = AMBIX.channel_count


@keras.saving.register_keras_serializable("keras_seld")
class InvariantPlanes(Float32Layer):
    """Eight planes that do not change when the sound field is rotated, mirrored or made louder.

    They are: the level of W over the clip's mean, and over its band's mean; the dipoles' power
    over that of W; the length of the intensity vector; and that vector's dot product with those
    of the previous frame, of the next lower band, of its surroundings, and of all bands.

    Args:
        skip_dead_bands: Whether bands that are silent throughout, as above the bandwidth of a
            recording, are left out of the means and given the level 0. Defaults to `False`.

    Input shape:
        Ambisonic features (batch, 5n, bands, 7) from `FeatureScaling`, for n label frames.

    Output shape:
        (batch, 5n, bands, 8).

    Example:
        >>> keras_seld.layers.InvariantPlanes()(keras.Input((50, 64, 7))).shape
        (None, 50, 64, 8)
    """

    def __init__(self, *, skip_dead_bands: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.skip_dead_bands = skip_dead_bands

    def call(self, features: Tensor) -> Tensor:
        frames, bands = ops.shape(features)[1], features.shape[2]
        planes = ops.transpose(features, (0, 3, 1, 2))
        level, vectors = planes[:, 0], planes[:, _CHANNELS:]

        # Digital silence, such as padding, must not drag the means down.
        audible = ops.clip(4 * (ops.max(level, axis=2, keepdims=True) - _SILENCE), 0, 1)
        audible_frames = ops.sum(audible, axis=1, keepdims=True) + 1e-6
        band_mean = ops.sum(level * audible, axis=1, keepdims=True) / audible_frames
        clip_mean = ops.mean(band_mean, axis=2, keepdims=True)
        if self.skip_dead_bands:
            peaks = ops.max(level, axis=1, keepdims=True)
            floor = ops.maximum(ops.max(peaks, axis=2, keepdims=True) - _DEAD_BAND_DEPTH, _SILENCE)
            live = ops.clip(2 * (peaks - floor), 0, 1)
            live_bands = ops.sum(live, axis=2, keepdims=True) + 1e-6
            clip_mean = ops.sum(band_mean * live, axis=2, keepdims=True) / live_bands
            audible = audible * live

        # The softness of this ratio hides that each channel has a floor of its own.
        powers = ops.exp((planes[:, :_CHANNELS] - _SILENCE) * _NEPERS_PER_UNIT)
        ratio = (powers[:, 1] + powers[:, 2] + powers[:, 3] + 100) / (powers[:, 0] + 100)

        by_label = (-1, 3, frames // FRAMES_PER_LABEL, FRAMES_PER_LABEL, bands)
        grouped = ops.reshape(vectors, by_label)
        means = ops.mean(grouped, axis=3)
        padded = ops.pad(means, [(0, 0), (0, 0), (1, 1), (1, 1)])
        over_time = padded[:, :, :-2] + 2 * padded[:, :, 1:-1] + padded[:, :, 2:]
        sums = over_time[..., :-2] + over_time[..., 1:-1] + over_time[..., 2:]
        bands_nearby = np.array([2, *[3] * (bands - 2), 2], np.float32)
        surroundings = ops.multiply(sums, 1 / (4 * bands_nearby))
        everything = ops.mean(means, axis=3, keepdims=True)

        def dot(others: Tensor) -> Tensor:
            return 2 * ops.sum(vectors * others, axis=1)

        def dot_by_label(others: Tensor) -> Tensor:
            products = ops.sum(grouped * ops.expand_dims(others, 3), axis=1)
            return 2 * ops.reshape(products, (-1, frames, bands))

        invariants = [
            (level - clip_mean) * audible,
            (level - band_mean) * audible,
            ops.clip(ops.log(ratio) * 0.5, -2, 2),
            ops.sqrt(dot(vectors) + 1e-6),
            dot(ops.pad(vectors[:, :, :-1], [(0, 0), (0, 0), (1, 0), (0, 0)])),
            dot(ops.pad(vectors[..., :-1], [(0, 0), (0, 0), (0, 0), (1, 0)])),
            dot_by_label(surroundings),
            dot_by_label(everything),
        ]
        return ops.transpose(ops.stack(invariants, axis=1), (0, 2, 3, 1))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], 8)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"skip_dead_bands": self.skip_dead_bands}
