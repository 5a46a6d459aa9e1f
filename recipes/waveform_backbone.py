"""Build on a pretrained backbone that has its own front end.

    python waveform_backbone.py SETTINGS.toml BACKBONE.keras RUN DATASET...

The backbone takes mono audio (batch, samples) and gives embeddings (batch, frames, width), with a
whole number of frames for each 100 ms. Set `features.sample_rate` to the rate that it expects.
"""

import sys
from pathlib import Path

import keras

import keras_seld
from keras_seld import layers

settings, backbone_file, run, *datasets = map(Path, sys.argv[1:])
config = keras_seld.Config.load(settings)
report = keras_seld.check_dataset(datasets, config)
layout = keras_seld.AccdoaLayout(list(report.splits["train"].class_seconds))
label_frames = config.data.clip_label_frames

# AmbiX audio goes in. The backbone tells what sounds, from the omnidirectional channel.
waveform = keras.Input((label_frames * config.features.sample_rate // 10, 4))
backbone = keras.saving.load_model(backbone_file, compile=False)
backbone.trainable = False
what = backbone(keras.ops.take(waveform, 0, axis=2))
what = keras.layers.AveragePooling1D(what.shape[1] // label_frames)(what)

# The package's own features tell from where.
where = layers.FoaFeatures(features=config.features)(waveform)
where = layers.FeatureScaling(features=config.features, spatial_gain=5)(where)
where = layers.ConvolutionBlock(32, kernel_size=(5, 4), strides=(5, 4))(where)
where = layers.ConvolutionBlock(32, pool_size=(1, 4))(where)
where = keras.layers.Reshape((label_frames, -1))(where)

x = layers.FrameDense(128)(keras.layers.Concatenate()([what, where]))
x = layers.ConformerBlock(num_heads=4, kernel_size=15, start_as_identity=True)(x)
network = keras.Model(waveform, layers.FrameDense(layout.width, "tanh")(x), name="on_backbone")

model = keras_seld.train(datasets, run, config, model=network)
print(keras_seld.export_model(model, run / "model.tflite"))
