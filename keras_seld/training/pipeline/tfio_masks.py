"""tensorflow-io's frequency and time masks, as a step of the tf.data pipeline."""

import warnings

import tensorflow as tf

from keras_seld.config import AugmentSettings
from keras_seld.features import SpectralExtractor
from keras_seld.features.spectra import NEUTRAL_DB
from keras_seld.training.pipeline.augment import widest_mask
from keras_seld.utils.errors import SELDError


def with_tfio_masks(
    dataset: tf.data.Dataset, settings: AugmentSettings, extractor: SpectralExtractor
) -> tf.data.Dataset:
    """They take one plane and fill it with zeros, so they mask ones, and that masks all planes."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about native code that masks do not use
            import tensorflow_io as tfio
    except ImportError:
        raise SELDError('augment.masks = "tfio" needs the package\'s tfio extra') from None

    widest = widest_mask(settings.frequency_mask_bands, extractor.bands)
    spatial = [plane >= extractor.level_planes for plane in range(extractor.planes)]
    by_lag = [is_spatial and not extractor.spatial_is_by_band for is_spatial in spatial]
    neutral = [0.0 if is_spatial else NEUTRAL_DB for is_spatial in spatial]

    def mask_clip(features: tf.Tensor) -> tf.Tensor:
        bands = frames = tf.ones(features.shape[:2])
        for _ in range(settings.frequency_masks):
            bands = tfio.audio.freq_mask(bands, widest + 1)
        for _ in range(settings.time_masks):
            frames = tfio.audio.time_mask(frames, min(settings.time_mask_frames + 1, len(frames)))
        kept = (frames[..., None] > 0) & ((bands[..., None] > 0) | by_lag)
        return tf.where(kept, features, neutral)

    return dataset.map(lambda features, *rest: (tf.map_fn(mask_clip, features), *rest))
