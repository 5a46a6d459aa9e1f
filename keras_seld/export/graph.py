"""The exported computation, and its SavedModel. This needs the TensorFlow backend."""

from pathlib import Path

import keras
import tensorflow as tf
from keras import ops

from keras_seld.audio.microphones import Tetrahedral
from keras_seld.export.filtering import from_a_format, resample
from keras_seld.export.fourier import ExportedFeatures
from keras_seld.model_spec import INFO_FILE, ModelInfo
from keras_seld.utils.constants import SAMPLE_RATE
from keras_seld.utils.geometry import TO_AMBIX


class Detector(tf.Module):
    """Waveform (1, samples, 4) to `directions`, `confidences`, `accdoa` and any `distances`."""

    def __init__(self, model: keras.Model, info: ModelInfo) -> None:
        super().__init__()
        features = ExportedFeatures(info.array)

        def detect(waveform: tf.Tensor) -> dict[str, tf.Tensor]:
            with tf.name_scope("front_end"):
                if info.channels in ("fuma", "n3d"):
                    waveform = ops.matmul(waveform, TO_AMBIX[str(info.channels)])
                if info.sample_rate != SAMPLE_RATE:
                    waveform = resample(waveform, info.sample_rate)
                if isinstance(info.channels, Tetrahedral):
                    waveform = from_a_format(waveform, info.channels)
                planes = features(waveform)
            with tf.name_scope("network"):
                accdoa = model(planes, training=False)
            with tf.name_scope("decoding"):
                merged = info.layout.detect(accdoa[0], info.thresholds, info.smoothing_frames, ops)
                return {name: values[None] for name, values in merged.items()} | {"accdoa": accdoa}

        self.weights = [variable.value for variable in model.variables]
        waveform = tf.TensorSpec((1, info.window_samples, 4), tf.float32, "waveform")
        self.detect = tf.function(detect, input_signature=[waveform], autograph=False)


def write_saved_model(model: keras.Model, info: ModelInfo, path: Path) -> None:
    detector = Detector(model, info)
    tf.saved_model.save(detector, str(path), signatures=detector.detect)
    (path / "assets.extra").mkdir()
    (path / "assets.extra" / INFO_FILE).write_text(info.model_dump_json(indent=1), "utf-8")
