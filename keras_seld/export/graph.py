"""The exported computation, and its SavedModel. This needs the TensorFlow backend."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_seld.audio.microphones import Tetrahedral
from keras_seld.export.filtering import from_a_format, resample
from keras_seld.export.fourier import ExportedFeatures
from keras_seld.export.layers import convolution_kernels
from keras_seld.inference.subgraph import FEATURES_TENSOR, NETWORK_TENSOR
from keras_seld.model_spec import INFO_FILE, ModelInfo

NETWORK_SCOPE, DECODING_SCOPE = "seld_network", "seld_decoding"


class Detector(tf.Module):
    """Waveform (1, samples, channels) to `directions`, `confidences`, `accdoa` and `distances`.

    Attributes:
        network: For a network that takes features, the function from those to its output.
    """

    def __init__(
        self,
        model: keras.Model,
        info: ModelInfo,
        *,
        taps: bool = False,
        frozen: Sequence[keras.Variable] = (),
    ) -> None:
        """With `taps`, the network's input and output are given too, so that both survive.

        The `frozen` weights become constants of the graph.
        """
        super().__init__()
        constants = [(weight, weight.numpy()) for weight in frozen]
        microphone, settings = info.microphone, info.feature_settings
        array = info.extractor.microphone.array
        features = ExportedFeatures(array, features=settings)
        channels = microphone.delivered_channels("the export")
        mixing = microphone.mixing_matrix(channels)

        def network(inputs: tf.Tensor) -> tf.Tensor:
            with tf.name_scope(NETWORK_SCOPE), keras.StatelessScope(constants):
                return model(inputs, training=False)

        def detect(waveform: tf.Tensor) -> dict[str, tf.Tensor]:
            with tf.name_scope("front_end"):
                if not np.array_equal(mixing, np.eye(channels)):
                    waveform = ops.matmul(waveform, mixing)
                if info.sample_rate != settings.sample_rate:
                    waveform = resample(waveform, info.sample_rate, settings.sample_rate)
                if isinstance(microphone, Tetrahedral) and array is None:
                    waveform = from_a_format(waveform, microphone, settings.sample_rate)
                inputs = features(waveform) if info.inputs == "features" else waveform
            accdoa = raw = network(inputs)
            with tf.name_scope(DECODING_SCOPE):
                if info.array and not np.allclose(microphone.rotation, info.array.rotation):
                    accdoa = info.layout.rotate(
                        raw, microphone.rotation @ info.array.rotation.T, ops
                    )
                merged = info.detect(accdoa[0], ops)
                outputs = {name: values[None] for name, values in merged.items()}
            tapped = {FEATURES_TENSOR.decode(): inputs} if taps else {}
            if taps and accdoa is not raw:
                tapped[NETWORK_TENSOR.decode()] = raw
            return outputs | {"accdoa": accdoa} | tapped

        def traced(function: Callable[[tf.Tensor], Any], name: str, *shape: int) -> Any:
            signature = [tf.TensorSpec((1, *shape), tf.float32, name)]
            return tf.function(function, input_signature=signature, autograph=False)

        self.weights = [variable.value for variable in model.variables]
        self.detect = traced(detect, "waveform", info.window_samples, channels)
        if info.inputs == "features" and not taps:
            shape = features.extractor.feature_shape(info.window_label_frames)
            self.network = traced(network, "features", *shape)


def write_saved_model(model: keras.Model, info: ModelInfo, path: Path) -> None:
    """Write a new folder, with the model's description in `assets.extra`."""
    # oneDNN convolves a single example 300 times as slowly if the kernel is not a constant.
    detector = Detector(model, info, frozen=convolution_kernels(model))
    signature = detector.detect.get_concrete_function()
    try:
        tf.saved_model.save(detector, str(path), signatures=signature)
    except tf.errors.OpError as error:  # how TensorFlow reports a full disk
        raise OSError(error.message.splitlines()[0].rpartition("; ")[2]) from error
    (path / "assets.extra").mkdir()
    (path / "assets.extra" / INFO_FILE).write_text(info.model_dump_json(indent=1), "utf-8")
