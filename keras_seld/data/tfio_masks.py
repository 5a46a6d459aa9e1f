"""tensorflow-io's frequency and time masks, as a step of the tf.data pipeline."""

import warnings

import tensorflow as tf

from keras_seld.config import AugmentSettings
from keras_seld.errors import SELDError
from keras_seld.features import NEUTRAL_DB


def with_tfio_masks(dataset: tf.data.Dataset, settings: AugmentSettings) -> tf.data.Dataset:
    """They take one plane and fill it with zeros, so they mask ones, and that masks all planes."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about native code that masks do not use
            import tensorflow_io as tfio
    except ImportError:
        raise SELDError('augment.masks = "tfio" needs the package\'s tfio extra') from None

    def mask_clip(features: tf.Tensor) -> tf.Tensor:
        kept = tf.ones(features.shape[:2])
        for _ in range(settings.frequency_masks):
            kept = tfio.audio.freq_mask(kept, settings.frequency_mask_bands + 1)
        for _ in range(settings.time_masks):
            kept = tfio.audio.time_mask(kept, min(settings.time_mask_frames + 1, kept.shape[0]))
        return tf.where(kept[..., None] > 0, features, [NEUTRAL_DB] * 4 + [0.0] * 3)

    return dataset.map(lambda features, *rest: (tf.map_fn(mask_clip, features), *rest))
