"""tensorflow-io's frequency and time masks, as a step of the tf.data pipeline."""

import warnings

import tensorflow as tf

from keras_seld.config import AugmentSettings
from keras_seld.features import MEL_BANDS, NEUTRAL_DB, FeatureSet
from keras_seld.utils.errors import SELDError


def with_tfio_masks(
    dataset: tf.data.Dataset, settings: AugmentSettings, kind: FeatureSet
) -> tf.data.Dataset:
    """They take one plane and fill it with zeros, so they mask ones, and that masks all planes."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about native code that masks do not use
            import tensorflow_io as tfio
    except ImportError:
        raise SELDError('augment.masks = "tfio" needs the package\'s tfio extra') from None

    widest = settings.frequency_mask_bands * kind.bands // MEL_BANDS
    by_lag = [plane >= 4 and not kind.spatial_is_by_band for plane in range(kind.planes)]

    def mask_clip(features: tf.Tensor) -> tf.Tensor:
        bands = frames = tf.ones(features.shape[:2])
        for _ in range(settings.frequency_masks):
            bands = tfio.audio.freq_mask(bands, widest + 1)
        for _ in range(settings.time_masks):
            frames = tfio.audio.time_mask(frames, min(settings.time_mask_frames + 1, len(frames)))
        kept = (frames[..., None] > 0) & ((bands[..., None] > 0) | by_lag)
        return tf.where(kept, features, [NEUTRAL_DB] * 4 + [0.0] * (kind.planes - 4))

    return dataset.map(lambda features, *rest: (tf.map_fn(mask_clip, features), *rest))
