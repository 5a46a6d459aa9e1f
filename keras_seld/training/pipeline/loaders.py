"""The batches as a `tf.data.Dataset`, or as a Keras `PyDataset` that needs no TensorFlow."""

import itertools
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from keras_seld.config import Config
from keras_seld.datasets.checks import load_checked
from keras_seld.datasets.layouts import SPLITS, Split
from keras_seld.datasets.loading import Datasets, Example
from keras_seld.labels.classes import are_numbered
from keras_seld.models import describe, output_layer, with_output
from keras_seld.training.pipeline.batches import Batch, Batches
from keras_seld.training.pipeline.workers import WORKERS, BatchSource
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.parallel import map_ahead

if TYPE_CHECKING:
    import tensorflow as tf


def make_dataset(
    datasets: Datasets,
    model: keras.Model,
    *,
    split: Split = "train",
    config: Config | None = None,
    epoch: int | None = None,
) -> "tf.data.Dataset":
    """One epoch of (features, targets, frame weights) for `model.fit`, on any backend.

    Args:
        datasets: One or more dataset folders. They are checked first.
        model: Gives the classes, which the data's must be among, and the number of tracks.
        split: Only "train" is shuffled and augmented.
        config: By default, the settings that suit the model.
        epoch: Give the batches of this epoch on every pass. By default each pass is a new epoch.
    """
    import tensorflow as tf

    batches = _batches(datasets, model, split, config)
    epochs = itertools.count() if epoch is None else itertools.repeat(epoch)

    def steps_of_next_epoch(_: tf.Tensor) -> tf.data.Dataset:
        first = tf.numpy_function(lambda: np.int64(next(epochs) * len(batches)), [], tf.int64)
        return tf.data.Dataset.range(tf.reshape(first, []), tf.reshape(first, []) + len(batches))

    steps = tf.data.Dataset.range(1).flat_map(steps_of_next_epoch)
    return _tf_batches(batches, steps.apply(tf.data.experimental.assert_cardinality(len(batches))))


def make_py_dataset(
    datasets: Datasets,
    model: keras.Model,
    *,
    split: Split = "train",
    config: Config | None = None,
    epoch: int | None = None,
) -> keras.utils.PyDataset:
    """The same batches as `make_dataset` gives, where TensorFlow is not installed."""
    batches = _batches(datasets, model, split, config)
    first = (epoch or 0) * len(batches)
    return _PyBatches(batches, range(first, first + len(batches)), advance=epoch is None)


def training_stream(batches: Batches, epochs: range) -> Any:
    """The batches of these epochs, one after the other, in a form that `fit` takes."""
    steps = range(epochs.start * len(batches), epochs.stop * len(batches))
    if find_spec("tensorflow") is None:
        return _py_stream(batches, steps)
    import tensorflow as tf

    return _tf_batches(batches, tf.data.Dataset.range(steps.start, steps.stop))


def load_split(
    datasets: Datasets, model: keras.Model, split: Split, config: Config | None
) -> tuple[list[Example], keras.Model, Config]:
    """A split's examples with the model's class numbers; the model with its output layer."""
    if split not in SPLITS:
        raise SELDError(f"split must be one of {listed(SPLITS)}, not {split!r}")
    config = config or Config.for_model(model.name)
    if output_layer(model) is not None:
        info = describe(model)
        config = config.updated(
            classes=len(info.classes) if are_numbered(info.classes) else info.classes,
            array=info.array and info.array.model_dump(),
            model={"distance": info.distance},
        )
    corpus = load_checked(datasets, config, [split] if split == "test" else SPLITS[:2])
    if not (examples := corpus.split(split)):
        raise SELDError(f"the {split} split has no recordings")
    return (
        examples,
        with_output(model, corpus.classes, array=config.array, distance=config.model.distance),
        config,
    )


def _batches(
    datasets: Datasets, model: keras.Model, split: Split, config: Config | None
) -> Batches:
    examples, model, config = load_split(datasets, model, split, config)
    info = describe(model)
    return Batches(
        examples,
        config,
        classes=len(info.classes),
        tracks=info.tracks,
        distance=info.distance,
        training=split == "train",
    )


def _tf_batches(batches: Batches, steps: "tf.data.Dataset") -> "tf.data.Dataset":
    import tensorflow as tf

    source = BatchSource(batches)

    def load(step: tf.Tensor) -> tuple[tf.Tensor, ...]:
        parts = tf.numpy_function(source, [step], [tf.float32] * 3)
        return tuple(map(tf.ensure_shape, parts, batches.shapes))

    dataset = steps.map(load, num_parallel_calls=WORKERS)
    if batches.settings.masks == "tfio":
        from keras_seld.training.pipeline.tfio_masks import with_tfio_masks

        dataset = with_tfio_masks(dataset, batches.settings, batches.kind)
    return dataset.prefetch(2)


def _py_stream(batches: Batches, steps: range) -> Iterator[Batch]:
    """A generator, since Keras starts a `PyDataset` anew and its workers ahead at each epoch."""
    dataset = _PyBatches(batches, steps, advance=False)
    return map_ahead(dataset.__getitem__, range(len(dataset)), WORKERS)


class _PyBatches(keras.utils.PyDataset):
    def __init__(self, batches: Batches, steps: range, *, advance: bool) -> None:
        super().__init__(workers=WORKERS)
        if batches.settings.masks == "tfio":
            raise SELDError('augment.masks = "tfio" needs TensorFlow and its tf.data pipeline')
        self._source, self._steps, self._advance = BatchSource(batches), steps, advance

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: int) -> Batch:
        return self._source(self._steps[index])

    def on_epoch_end(self) -> None:
        if self._advance:
            self._steps = range(self._steps.stop, self._steps.stop + len(self._steps))
