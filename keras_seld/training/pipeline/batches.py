"""A training batch as a pure function of the seed, the epoch and its index."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator

from keras_seld.config import AugmentSettings, Config
from keras_seld.datasets.loading import Example
from keras_seld.labels.accdoa import AccdoaLayout
from keras_seld.training.pipeline import augment
from keras_seld.training.pipeline.clips import Clip, SpectralClip, cut_clip
from keras_seld.training.pipeline.noise import add_noise
from keras_seld.training.pipeline.steady import sustain
from keras_seld.utils.errors import SELDError, listed

Batch: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The network's inputs, the targets (batch, n, classes, tracks, axes), and weights (batch, n)."""

Augmentation: TypeAlias = Callable[
    [np.ndarray, np.ndarray, Generator], tuple[np.ndarray, np.ndarray]
]
"""A user's function from one clip's inputs and targets, and a generator, to new ones."""

_UNAUGMENTED = AugmentSettings(random_crops=False, channel_swaps=False)
ONLY_FOR_FEATURES = {"time_stretch": 0, "frequency_warp": 0, "grid_mask": 0, "masks": "builtin"}
"""The augmentations that work on spectrograms, with the values that switch them off."""

_MIX_DEVIATION_DB = 4.0


class Batches:
    """The batches of an epoch, which has as many clips as it takes to cover the examples once.

    For training, clips are shuffled and augmented, and further clips fill the last batch.
    Otherwise they come in order as they are, and clips of weight 0 fill it. With `shard`
    (index, count), each batch holds only that part of its rows.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        config: Config,
        layout: AccdoaLayout,
        *,
        training: bool = True,
        augmentation: Augmentation | None = None,
        shard: tuple[int, int] = (0, 1),
    ) -> None:
        self.extractor, self.workers = examples[0].audio.extractor, config.data.workers
        self.settings = config.augment if training else _UNAUGMENTED
        if self.extractor.inputs == "waveform":
            self.settings = _for_waveforms(self.settings)
        self._examples = [
            replace(e, events=e.events.with_classes(layout.classes)) for e in examples
        ]
        self._layout, self._training = layout, training
        self.augmentation = augmentation if training else None
        self._seed, self._size = config.seed, config.training.batch_size
        self._rows = np.array_split(range(self._size), shard[1])[shard[0]]
        self._frames = config.data.clip_label_frames
        self._clips = [
            (index, start)
            for index, example in enumerate(examples)
            for start in range(0, example.audio.label_frames, self._frames)
        ]

    @property
    def shapes(self) -> list[tuple[Any, ...]]:
        """The shapes of a batch's three arrays."""
        frames = self._frames
        of_one = self.extractor.feature_shape(frames), self._layout.target_shape(frames), (frames,)
        return [(len(self._rows), *shape) for shape in of_one]

    def __len__(self) -> int:
        return -(-len(self._clips) // self._size)

    def batch(self, step: int, inputs: np.ndarray | None = None) -> Batch:
        """The batch of a step, which counts on through the epochs. It may fill given `inputs`."""
        inputs = np.empty(self.shapes[0], np.float32) if inputs is None else inputs
        targets, weights = (np.empty(shape, np.float32) for shape in self.shapes[1:])
        (epoch, index), count = divmod(int(step), len(self)), len(self._clips)
        for row, position in enumerate((index * self._size + self._rows).tolist()):
            number = position % count
            if self._training:
                number = _shuffled(self._seed, epoch, count)[number]
            rng = np.random.default_rng([self._seed, 1, epoch, position])
            clip = self._augmented(number, rng)
            self.extractor.to_features(clip.planes, out=inputs[row])
            targets[row] = clip.targets
            weights[row] = clip.weights * (self._training or position < count)
            if self.augmentation:
                _apply(self.augmentation, inputs[row], targets[row], rng)
        return inputs, targets, weights

    def _augmented(self, number: int, rng: Generator) -> Clip:
        settings = self.settings
        clip = self._scene(number, rng)
        if rng.random() < settings.mix:
            other = self._scene(int(rng.integers(len(self._clips))), rng)
            other.amplify(
                _loudness_db(clip) - _loudness_db(other) + rng.normal(0, _MIX_DEVIATION_DB)
            )
            augment.mix(clip, other)
        if rng.random() < settings.noise:
            add_noise(clip, rng)
        if settings.channel_error_db:
            augment.miscalibrate(clip, rng, settings.channel_error_db)
        if settings.masks == "builtin":
            for _ in range(settings.frequency_masks):
                augment.mask_frequencies(clip, rng, settings.frequency_mask_bands)
            for _ in range(settings.time_masks):
                augment.mask_time(clip, rng, settings.time_mask_frames)
        if rng.random() < settings.grid_mask and isinstance(clip, SpectralClip):
            augment.mask_grid(clip, rng, settings.grid_period, settings.grid_ratio)
        return clip

    def _scene(self, number: int, rng: Generator) -> Clip:
        """One clip, with the augmentations that stand for other sounds in other places."""
        settings = self.settings
        index, start = self._clips[number]
        example = self._examples[index]
        speed = 1 + rng.uniform(-settings.time_stretch, settings.time_stretch)
        first: float = start
        if settings.random_crops:
            latest = max(example.audio.label_frames - self._frames * speed, 0)
            first = rng.uniform(0, latest) if speed != 1 else int(rng.integers(int(latest) + 1))
        clip = cut_clip(example, first, self._frames, self._layout, speed=speed)
        if settings.noise:
            sustain(clip, rng)
        if settings.channel_swaps:
            swaps = clip.extractor.channel_swaps
            augment.swap_channels(clip, swaps[rng.integers(len(swaps))])
        if settings.frequency_warp and isinstance(clip, SpectralClip):
            augment.warp_frequencies(clip, rng, settings.frequency_warp)
        if settings.gain_db or settings.equalizer_db:
            curve = augment.smooth_curves(rng, settings.equalizer_db, 1, clip.frequency_bands)
            clip.amplify(curve + rng.normal(0, settings.gain_db))
        return clip


def _for_waveforms(settings: AugmentSettings) -> AugmentSettings:
    """Defaults that need a spectrogram are switched off. Asking for one is an error."""
    asked = {key: getattr(settings, key) for key in settings.model_fields_set}
    if impossible := [key for key, off in ONLY_FOR_FEATURES.items() if asked.get(key, off) != off]:
        raise SELDError(
            f"a model that takes the waveform cannot have the augmentation {listed(impossible)}, "
            "which works on spectrograms; leave it out of the settings"
        )
    return settings.updated(**ONLY_FOR_FEATURES)


def _apply(function: Augmentation, inputs: np.ndarray, targets: np.ndarray, rng: Generator) -> None:
    result = function(inputs.copy(), targets.copy(), rng)
    shapes = [np.shape(part) for part in result] if isinstance(result, tuple | list) else None
    if shapes != [inputs.shape, targets.shape]:
        raise SELDError(
            f"the augment function must return inputs {inputs.shape} and targets {targets.shape}, "
            f"not {shapes or type(result).__name__}"
        )
    inputs[:], targets[:] = result


@lru_cache(maxsize=4)
def _shuffled(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


def _loudness_db(clip: Clip) -> float:
    """The mean level of the louder frames, so that neither of two mixed clips is drowned."""
    by_frame = np.sort(clip.first_channel_db(slice(None)).mean(axis=1))
    return float(by_frame[-max(len(by_frame) // 5, 1) :].mean())
