"""A training batch as a pure function of the seed, the epoch and its index."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from keras_seld.audio.microphones import channel_swaps
from keras_seld.config import AugmentSettings, Config
from keras_seld.datasets.loading import Example
from keras_seld.training.pipeline import augment
from keras_seld.training.pipeline.clips import Clip, cut_clip
from keras_seld.training.pipeline.noise import add_noise
from keras_seld.utils.constants import FRAMES_PER_LABEL

Batch = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Features (batch, 5n, bands, planes), targets (batch, n, classes, tracks, axes), and weights."""

_UNAUGMENTED = AugmentSettings(random_crops=False, channel_swaps=False)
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
        *,
        classes: int,
        tracks: int,
        distance: bool = False,
        training: bool = True,
        shard: tuple[int, int] = (0, 1),
    ) -> None:
        self.settings = config.augment if training else _UNAUGMENTED
        self.kind = examples[0].audio.kind
        self._examples, self._distance = examples, distance
        self._training = training
        self._seed = config.seed
        self._size = config.training.batch_size
        self._rows = np.array_split(range(self._size), shard[1])[shard[0]]
        self._frames, self._classes, self._tracks = config.data.clip_label_frames, classes, tracks
        self._clips = [
            (index, start)
            for index, example in enumerate(examples)
            for start in range(0, example.audio.label_frames, self._frames)
        ]

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return (
            (len(self._rows), self._frames * FRAMES_PER_LABEL, self.kind.bands, self.kind.planes),
            (len(self._rows), self._frames, self._classes, self._tracks, 3 + self._distance),
            (len(self._rows), self._frames),
        )

    def __len__(self) -> int:
        return -(-len(self._clips) // self._size)

    def batch(self, epoch: int, index: int, out: Sequence[np.ndarray] = ()) -> Batch:
        features, targets, weights = out or [np.empty(shape, np.float32) for shape in self.shapes]
        count = len(self._clips)
        for row, position in enumerate((index * self._size + self._rows).tolist()):
            number = position % count
            if self._training:
                number = _shuffled(self._seed, epoch, count)[number]
            clip = self._augmented(number, np.random.default_rng([self._seed, 1, epoch, position]))
            self.kind.to_features(clip.planes, out=features[row])
            targets[row] = clip.targets
            weights[row] = clip.weights * (self._training or position < count)
        return features, targets, weights

    def _augmented(self, number: int, rng: Generator) -> Clip:
        settings = self.settings
        clip = self._scene(number, rng)
        if rng.random() < settings.mix:
            other = self._scene(int(rng.integers(len(self._clips))), rng)
            offset = _loudness_db(clip) - _loudness_db(other) + rng.normal(0, _MIX_DEVIATION_DB)
            augment.amplify(other, offset)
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
        if rng.random() < settings.grid_mask:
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
        clip = cut_clip(
            example,
            first,
            speed=speed,
            label_frames=self._frames,
            classes=self._classes,
            tracks=self._tracks,
            distance=self._distance,
        )
        if settings.channel_swaps:
            swaps = channel_swaps(self.kind.array)
            augment.swap_channels(clip, swaps[rng.integers(len(swaps))])
        if settings.frequency_warp:
            augment.warp_frequencies(clip, rng, settings.frequency_warp)
        if settings.gain_db or settings.equalizer_db:
            curve = augment.smooth_curves(rng, settings.equalizer_db, 1, self.kind.bands)
            augment.amplify(clip, curve + rng.normal(0, settings.gain_db))
        return clip


@lru_cache(maxsize=4)
def _shuffled(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


def _loudness_db(clip: Clip) -> float:
    """The mean level of the louder frames, so that neither of two mixed clips is drowned."""
    by_frame = np.sort(clip.levels[:, 0].mean(axis=1))
    return float(by_frame[-max(len(by_frame) // 5, 1) :].mean())
