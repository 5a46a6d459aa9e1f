"""The architectures, and building, describing, copying, saving and loading Keras models."""

from keras_seld.models.building import build_from_settings, build_model, output_layer, with_output
from keras_seld.models.copies import with_classes, with_distance, with_precision
from keras_seld.models.storage import describe, load_model, save_model

__all__ = [
    "build_from_settings",
    "build_model",
    "describe",
    "load_model",
    "output_layer",
    "save_model",
    "with_classes",
    "with_distance",
    "with_output",
    "with_precision",
]
