"""The exported computation, and its SavedModel. This needs the TensorFlow backend."""

from pathlib import Path

import keras
import tensorflow as tf
from keras import ops

from keras_seld.audio.microphones import Ambisonics, Tetrahedral
from keras_seld.export.filtering import from_a_format, resample
from keras_seld.export.fourier import ExportedFeatures
from keras_seld.model_spec import INFO_FILE, ModelInfo
from keras_seld.utils.geometry import TO_AMBIX

NETWORK_SCOPE, DECODING_SCOPE = "seld_network", "seld_decoding"


class Detector(tf.Module):
    """Waveform (1, samples, channels) to `directions`, `confidences`, `accdoa` and `distances`."""

    def __init__(self, model: keras.Model, info: ModelInfo) -> None:
        super().__init__()
        microphone, settings = info.microphone, info.feature_settings
        features = ExportedFeatures(info.array, features=settings)

        def detect(waveform: tf.Tensor) -> dict[str, tf.Tensor]:
            with tf.name_scope("front_end"):
                if isinstance(microphone, Ambisonics) and microphone.order != "ambix":
                    waveform = ops.matmul(waveform, TO_AMBIX[microphone.order])
                if info.sample_rate != settings.sample_rate:
                    waveform = resample(waveform, info.sample_rate, settings.sample_rate)
                if isinstance(microphone, Tetrahedral):
                    waveform = from_a_format(waveform, microphone, settings.sample_rate)
                inputs = features(waveform) if info.inputs == "features" else waveform
            with tf.name_scope(NETWORK_SCOPE):
                accdoa = model(inputs, training=False)
            with tf.name_scope(DECODING_SCOPE):
                merged = info.layout.detect(accdoa[0], info.thresholds, info.smoothing_frames, ops)
                return {name: values[None] for name, values in merged.items()} | {"accdoa": accdoa}

        self.weights = [variable.value for variable in model.variables]
        shape = (1, info.window_samples, microphone.channel_count)
        signature = [tf.TensorSpec(shape, tf.float32, "waveform")]
        self.detect = tf.function(detect, input_signature=signature, autograph=False)


def write_saved_model(model: keras.Model, info: ModelInfo, path: Path) -> None:
    """Write a new folder, with the model's description in `assets.extra`."""
    detector = Detector(model, info)
    signature = detector.detect.get_concrete_function()
    try:
        tf.saved_model.save(detector, str(path), signatures=signature)
    except tf.errors.OpError as error:  # how TensorFlow reports a full disk
        raise OSError(error.message.splitlines()[0].rpartition("; ")[2]) from error
    (path / "assets.extra").mkdir()
    (path / "assets.extra" / INFO_FILE).write_text(info.model_dump_json(indent=1), "utf-8")
