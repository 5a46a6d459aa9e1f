"""Holding a steady event for a whole clip.

Added noise teaches that a sound which is steady throughout is no event. Where a class is steady
too, that must be balanced, or it would be found only while its onset or its end is in view.
"""

import numpy as np
from numpy.random import Generator

from keras_seld.training.pipeline.clips import Clip
from keras_seld.utils.constants import FRAMES_PER_LABEL

_CHANCE = 0.35
_EDGE_FRAMES = 1
_FEWEST_FRAMES = 6
_STEADY_DB = 2.5
_STILL_COSINE = 0.98
_RANGE_DB = 30


def sustain(clip: Clip, rng: Generator) -> None:
    """Now and then, fill the clip with its longest stretch of the same events, if it is steady."""
    frames = _longest_stretch(clip.targets)
    if len(frames) < _FEWEST_FRAMES or not _is_steady(clip, frames) or rng.random() >= _CHANCE:
        return
    order = np.pad(frames, (0, len(clip.targets) - len(frames)), "reflect")
    by_label = clip.planes.reshape(len(order), FRAMES_PER_LABEL, *clip.planes.shape[1:])
    clip.planes, clip.targets = by_label[order].reshape(clip.planes.shape), clip.targets[order]
    clip.weights = np.ones_like(clip.weights)


def _longest_stretch(targets: np.ndarray) -> np.ndarray:
    """The label frames of the longest run in which the same sources sound, without its edges."""
    vectors = targets[:, :, 0, :3]
    agreement = np.einsum("fcx,fcx->f", vectors[1:], vectors[:-1])
    sources = np.einsum("fcx,fcx->f", vectors, vectors)
    same = agreement > _STILL_COSINE * np.maximum(sources[1:], sources[:-1])
    longest = max(np.split(np.arange(len(targets)), np.flatnonzero(~same) + 1), key=len)
    return longest[_EDGE_FRAMES:-_EDGE_FRAMES]


def _is_steady(clip: Clip, frames: np.ndarray) -> bool:
    """Whether the level of the louder bands varies little from one label frame to the next."""
    levels = clip.first_channel_db(slice(None))
    levels = levels.reshape(-1, FRAMES_PER_LABEL, levels.shape[1])[frames].mean(axis=1)
    means = levels.mean(axis=0)
    return bool(levels.std(axis=0)[means > means.max() - _RANGE_DB].mean() < _STEADY_DB)
