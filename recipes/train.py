"""Train, then score the test recordings: python train.py SETTINGS.toml RUN DATASET..."""

import sys
from pathlib import Path

import keras_seld

settings, run, *datasets = map(Path, sys.argv[1:])
model = keras_seld.train(datasets, run, keras_seld.Config.load(settings))

tree = "mic_dev" if keras_seld.model_info(model).array else "foa_dev"
predict = keras_seld.Predictor(model)
references, predictions = [], []
for audio in sorted(datasets[0].glob(f"{tree}/dev-test*/*.wav")):
    labels = datasets[0] / "metadata_dev" / audio.parent.name / f"{audio.stem}.csv"
    references.append(keras_seld.read_labels(labels))
    predictions.append(predict(audio))
print(keras_seld.score(references, predictions, metric="dcase2022"))
