"""The batches as a `tf.data.Dataset`, or as a Keras `PyDataset` that needs no TensorFlow."""

import itertools
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, get_args

import keras
import numpy as np

from keras_seld.config import Config
from keras_seld.datasets.checks import load_checked
from keras_seld.datasets.layouts import SPLITS, Split
from keras_seld.datasets.loading import Datasets, Example
from keras_seld.features import Inputs, SpectralExtractor
from keras_seld.labels.classes import are_numbered
from keras_seld.models.building import model_inputs, output_layer, with_model_features, with_output
from keras_seld.models.storage import describe
from keras_seld.training.pipeline.batches import Augmentation, Batch, Batches
from keras_seld.training.pipeline.workers import BatchSource
from keras_seld.training.preparation import config_for_model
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
    inputs: Inputs | None = None,
    augment: Augmentation | None = None,
) -> "tf.data.Dataset":
    """Make one epoch of batches for `model.fit`, on any backend.

    Args:
        datasets: One or more dataset folders. They are checked first.
        model: The model to feed. It gives the classes, which the data's must be among, the number
            of tracks, and the feature settings.
        split: `"train"`, which is the default, `"validation"` or `"test"`. Only `"train"` is
            shuffled and augmented.
        config: The `Config`. Defaults to the settings that suit the model.
        epoch: An epoch whose batches every pass gives. By default, each pass is a new epoch.
        inputs: `"features"`, or `"waveform"` for samples (batch, samples, channels) at
            `features.sample_rate`. Defaults to what the model takes.
        augment: A function that changes each training clip, as `train` describes it.

    Returns:
        A `tf.data.Dataset` of inputs, targets (batch, label frames, classes, tracks, axes), and
        weights (batch, label frames) that are 0 where a recording had ended.

    Raises:
        SELDError: If the data has faults, does not fit the model, or lacks the split.

    Example:
        >>> model = keras_seld.build_model("crnn", classes=["low", "high"])
        >>> dataset = keras_seld.make_dataset("dataset", model, inputs="waveform")
        >>> [tuple(part.shape) for part in next(iter(dataset))]
        [(8, 120000, 4), (8, 50, 2, 3, 3), (8, 50)]
    """
    import tensorflow as tf

    batches = _batches(datasets, model, split, config, inputs, augment)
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
    inputs: Inputs | None = None,
    augment: Augmentation | None = None,
) -> keras.utils.PyDataset:
    """Make the same batches as `make_dataset` does, where TensorFlow is not installed.

    Args:
        datasets: One or more dataset folders. They are checked first.
        model: The model to feed.
        split: `"train"`, which is the default, `"validation"` or `"test"`.
        config: The `Config`. Defaults to the settings that suit the model.
        epoch: An epoch whose batches every pass gives. By default, each pass is a new epoch.
        inputs: `"features"` or `"waveform"`. Defaults to what the model takes.
        augment: A function that changes each training clip, as `train` describes it.

    Returns:
        A `keras.utils.PyDataset` of inputs, targets and weights.

    Raises:
        SELDError: If the data has faults, does not fit the model, or lacks the split.

    Example:
        >>> model = keras_seld.build_model("crnn", classes=["low", "high"])
        >>> keras_seld.make_py_dataset("dataset", model)[0][0].shape
        (8, 250, 64, 7)
    """
    batches = _batches(datasets, model, split, config, inputs, augment)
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
    datasets: Datasets,
    model: keras.Model,
    split: Split,
    config: Config | None,
    inputs: Inputs | None = None,
) -> tuple[list[Example], keras.Model, Config]:
    """A split's examples with the model's class numbers; the model with its output layer."""
    if split not in SPLITS:
        raise SELDError(f"split must be one of {listed(SPLITS)}, not {split!r}")
    if inputs not in (None, *get_args(Inputs)):
        raise SELDError(f"inputs must be one of {listed(get_args(Inputs))}, not {inputs!r}")
    config = with_model_features(config or Config.for_model(model.name), model)
    if output_layer(model) is not None:
        info = describe(model)
        config = config_for_model(config, info).updated(
            classes=len(info.classes) if are_numbered(info.classes) else info.classes,
            model={"distance": info.distance},
        )
    splits = [split] if split == "test" else SPLITS[:2]
    corpus = load_checked(datasets, config, splits, inputs=inputs or model_inputs(model))
    if not (examples := corpus.split(split)):
        raise SELDError(f"the {split} split has no recordings")
    return examples, with_output(model, corpus.classes, config), config


def _batches(
    datasets: Datasets,
    model: keras.Model,
    split: Split,
    config: Config | None,
    inputs: Inputs | None,
    augment: Augmentation | None,
) -> Batches:
    examples, model, config = load_split(datasets, model, split, config, inputs)
    layout = describe(model).layout
    return Batches(examples, config, layout, training=split == "train", augmentation=augment)


def _tf_batches(batches: Batches, steps: "tf.data.Dataset") -> "tf.data.Dataset":
    import tensorflow as tf

    source = BatchSource(batches)

    def load(step: tf.Tensor) -> tuple[tf.Tensor, ...]:
        parts = tf.numpy_function(source, [step], [tf.float32] * 3)
        return tuple(map(tf.ensure_shape, parts, batches.shapes))

    dataset = steps.map(load, num_parallel_calls=source.parallel_calls)
    if batches.settings.masks == "tfio":
        from keras_seld.training.pipeline.tfio_masks import with_tfio_masks

        assert isinstance(batches.extractor, SpectralExtractor)
        dataset = with_tfio_masks(dataset, batches.settings, batches.extractor)
    return dataset.prefetch(2)


def _py_stream(batches: Batches, steps: range) -> Iterator[Batch]:
    """A generator, since Keras starts a `PyDataset` anew and its workers ahead at each epoch."""
    dataset = _PyBatches(batches, steps, advance=False)
    return map_ahead(dataset.__getitem__, range(len(dataset)), dataset.workers)


class _PyBatches(keras.utils.PyDataset):
    def __init__(self, batches: Batches, steps: range, *, advance: bool) -> None:
        if batches.settings.masks == "tfio":
            raise SELDError('augment.masks = "tfio" needs TensorFlow and its tf.data pipeline')
        self._source, self._steps, self._advance = BatchSource(batches), steps, advance
        super().__init__(workers=self._source.parallel_calls)

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: int) -> Batch:
        return self._source(self._steps[index])

    def on_epoch_end(self) -> None:
        if self._advance:
            self._steps = range(self._steps.stop, self._steps.stop + len(self._steps))
