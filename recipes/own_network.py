"""Train and export a network of your own: python own_network.py SETTINGS.toml RUN DATASET..."""

import sys
from pathlib import Path

import keras

import keras_seld
from keras_seld import layers

settings, run, *datasets = map(Path, sys.argv[1:])
config = keras_seld.Config.load(settings)
report = keras_seld.check_dataset(datasets, config)
classes = len(report.splits["train"].class_seconds)

# Features (batch, 5n, 64, 7) go in. Three tracks of x, y and z for each class come out.
features = keras.Input((None, 64, 7))
x = layers.FeatureScaling(spatial_gain=5)(features)
x = layers.ConvolutionBlock(32, kernel_size=(5, 4), strides=(5, 4))(x)
x = layers.ConvolutionBlock(32, pool_size=(1, 4))(x)
x = keras.layers.Reshape((-1, 4 * 32))(x)
x = layers.ConformerBlock(num_heads=4, kernel_size=15, start_as_identity=True)(x)
network = keras.Model(features, keras.layers.Dense(3 * 3 * classes, "tanh")(x), name="my_network")

model = keras_seld.train(datasets, run, config, model=network)
print(keras_seld.export_model(model, run / "model.tflite"))
