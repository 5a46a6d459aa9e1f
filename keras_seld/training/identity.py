"""Telling whether the network that a run is given is the one that it began with."""

import zlib
from typing import Any

import keras
import numpy as np

from keras_seld.models.copies import with_precision
from keras_seld.models.storage import describe

_PROBE_VALUES = 32
_SAME_RESPONSE = 0.02  # devices and backends round differently


def weight_shapes(model: keras.Model) -> str:
    """A checksum of the shapes of all weights."""
    return f"{zlib.crc32(repr([tuple(weight.shape) for weight in model.weights]).encode()):08x}"


def start_identity(start: keras.Model, model: keras.Model) -> dict[str, Any]:
    """What tells the user's network `start` from others. `model` is the run's copy of it.

    The architecture is known by its response to a fixed input under fixed weights. Unlike its
    config, that stays the same across releases and layer names.
    """
    rng, probe, info = np.random.default_rng(0), with_precision(model), describe(model)
    for weight in probe.trainable_weights:
        weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))
    shape = (2, *info.extractor.feature_shape(info.window_label_frames))
    output = keras.ops.convert_to_numpy(probe(rng.normal(0, 0.01, shape).astype(np.float32)))
    response = rng.normal(size=(_PROBE_VALUES, output.size)) @ np.nan_to_num(output).ravel()
    weights, checksum = start.get_weights(), 0
    for values in weights:
        checksum = zlib.crc32(values.tobytes(), checksum)
    return {
        "response": response.tolist(),
        "weights": f"{checksum:08x}",
        # Biases and batch norms start at one or two values, and any training step spreads them.
        "trained": any(len(np.unique(values)) > 2 for values in weights if values.ndim == 1),
    }


def start_difference(stored: dict[str, Any], now: dict[str, Any]) -> str | None:
    """How two results of `start_identity` differ. New random weights make no other network."""
    change = np.linalg.norm(np.subtract(stored["response"], now["response"]))
    if change > _SAME_RESPONSE * np.linalg.norm(stored["response"]):
        return "the network changed"
    if stored["weights"] != now["weights"] and (stored["trained"] or now["trained"]):
        return "the weights to start from changed"
    return None
