"""Readying the layers of a model's copy for tracing. This needs the TensorFlow backend.

A layer's name becomes part of the name of each tensor that it makes. So a mark in the name tells
quantisation which operators of the converted graph came from which sort of layer.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import keras
import tensorflow as tf

from keras_seld.layers import ConformerBlock
from keras_seld.layers.features import Float32Layer

FLOAT_MARK = "seld_float."
"""Marks a layer whose activations stay in float."""

LEARNED_MARK = "seld_learned."
"""Marks a layer with trained weights of its own. The front end comes before all of these."""

_FLOAT_TYPES = (Float32Layer, ConformerBlock, keras.layers.RNN, keras.layers.Bidirectional)


def prepare_layers(model: keras.Model, float_layers: Sequence[str]) -> None:
    """Mark the names of the layers at any depth, and keep cuDNN's operators out of the graph."""
    for layer in _sublayers(model):
        if hasattr(layer, "use_cudnn"):
            layer.use_cudnn = False
        named = any(fnmatchcase(layer.name, pattern) for pattern in float_layers)
        if named or isinstance(layer, _FLOAT_TYPES):
            layer.name = FLOAT_MARK + layer.name
        if _has_trained_weights(layer):
            layer.name = LEARNED_MARK + layer.name


def convolution_kernels(model: keras.Model) -> list[keras.Variable]:
    """The kernels of the convolutions in one or two dimensions, at any depth."""
    kinds = keras.layers.Conv1D, keras.layers.Conv2D
    layers = [layer for layer in _sublayers(model) if isinstance(layer, kinds)]
    return [weight for layer in layers for weight in layer.weights if weight.name == "kernel"]


def _sublayers(layer: keras.Layer) -> list[keras.Layer]:
    parts = tf.train.TrackableView(layer).descendants()
    return [part for part in parts if isinstance(part, keras.Layer) and part is not layer]


def _has_trained_weights(layer: keras.Layer) -> bool:
    """A frozen layer's weights count. Constants, such as a filter bank, do not."""
    weights = layer.trainable_weights if layer.trainable else layer.weights
    if not weights or isinstance(layer, keras.layers.STFTSpectrogram):
        return False
    nested = {id(weight) for sublayer in _sublayers(layer) for weight in sublayer.weights}
    return any(id(weight) not in nested for weight in weights)
