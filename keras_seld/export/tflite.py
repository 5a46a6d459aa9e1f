"""Conversion to TFLite's builtin operators. This needs the TensorFlow backend."""

import tensorflow as tf

from keras_seld.export.graph import Detector


def convert(model, info, quantize, calibration):
    detector = Detector(model, info)
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [detector.detect.get_concrete_function()], detector
    )
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    return converter
