"""Augmentations. Each changes a clip in place, and draws only from the generator it is given."""

from functools import cache

import numpy as np
from numpy.random import Generator

from keras_seld.audio.microphones import Swap
from keras_seld.features import MEL_BANDS, NEUTRAL_DB, SILENCE_DB
from keras_seld.labels.accdoa import turn_tracks
from keras_seld.training.pipeline.clips import Clip

NEPERS_PER_DB = np.float32(np.log(10) / 10)
_CURVE_TERMS = 6


def swap_channels(clip: Clip, swap: Swap) -> None:
    """Turn or mirror the scene by one of the microphone's symmetries."""
    clip.planes = clip.kind.swapped(clip.planes, swap)
    clip.targets = turn_tracks(clip.targets, swap.rotation)


def smooth_curves(rng: Generator, deviation_db: float, count: int, bands: int) -> np.ndarray:
    """(count, bands): random frequency responses with the given standard deviation."""
    weights = rng.normal(0, deviation_db * (2 / _CURVE_TERMS) ** 0.5, (count, _CURVE_TERMS))
    return weights @ _cosines(bands)


def amplify(clip: Clip, gain_db: np.ndarray | float) -> None:
    """Add a gain, by band or by channel and band, to all but digital silence."""
    gains = np.zeros(clip.planes.shape[1:], np.float32)  # whole frames are the faster to add to
    gains[:4] = gain_db
    floor = SILENCE_DB + 1e-3
    if clip.planes.min() > floor - gains.min():
        clip.planes += gains
    else:
        np.maximum(clip.planes + gains * (clip.planes > floor), SILENCE_DB, out=clip.planes)


def miscalibrate(clip: Clip, rng: Generator, deviation_db: float) -> None:
    """Give the channels the errors of a real microphone. The dipoles have some in common."""
    errors = smooth_curves(rng, deviation_db, 4, clip.kind.bands) + rng.normal(
        0, deviation_db, (4, 1)
    )
    if clip.kind.array:  # gains leave the phases alone
        amplify(clip, errors)
        return
    errors[1:], errors[0] = errors[0] + errors[1:] / 2, 0
    amplify(clip, errors)
    gains = np.exp(errors[1:] * (NEPERS_PER_DB / 2), dtype=np.float32)
    np.multiply(clip.spatial, gains * (6 / (3 + (gains * gains).sum(axis=0))), out=clip.spatial)


def warp_frequencies(clip: Clip, rng: Generator, share: float) -> None:
    """Stretch the frequency axis by up to ±share, and shift it by up to ±25 * share bands."""
    stretch, shift = 1 + rng.uniform(-share, share), 25 * rng.uniform(-share, share)
    bands = np.rint(np.arange(clip.kind.bands) * stretch + shift).astype(int)
    clip.planes = clip.kind.warped(clip.planes, bands.clip(0, clip.kind.bands - 1))


def add_sound(clip: Clip, other: Clip) -> None:
    """Mix in other audio: powers add, and the spatial planes blend."""
    powers = np.empty((2, *clip.levels.shape), np.float32)
    for power, levels in zip(powers, (clip.levels, other.levels), strict=True):
        np.exp(np.multiply(levels, NEPERS_PER_DB, out=power), out=power)
    clip.kind.blend(clip.spatial, other.spatial, powers)
    total = np.add(powers[0], powers[1], out=powers[0])
    np.multiply(np.log(total, out=total), 1 / NEPERS_PER_DB, out=clip.levels)


def mix(clip: Clip, other: Clip) -> None:
    """Mix in another clip with its labels. Its sources take the tracks that are still free."""
    add_sound(clip, other)
    frame, class_index, track = np.nonzero(other.targets[..., :3].any(axis=-1))
    place = track + clip.targets[frame, class_index, :, :3].any(axis=-1).sum(axis=-1)
    fits = place < clip.targets.shape[2]
    cells = frame[fits], class_index[fits]
    clip.targets[*cells, place[fits]] = other.targets[*cells, track[fits]]
    clip.weights = np.maximum(clip.weights, other.weights)


def mask_frequencies(clip: Clip, rng: Generator, most_bands: int) -> None:
    """SpecAugment's frequency mask. Its width counts in 64ths of the frequency axis."""
    bands = clip.kind.bands
    span = _random_span(rng, most_bands * bands // MEL_BANDS, bands)
    clip.by_band[:, :, span] = _neutral(clip.by_band)[:, None]


def mask_time(clip: Clip, rng: Generator, most_frames: int) -> None:
    clip.planes[_random_span(rng, most_frames, len(clip.planes))] = _neutral(clip.planes)[:, None]


def mask_grid(clip: Clip, rng: Generator, period: tuple[int, int], ratio: float) -> None:
    """GridMask: squares of side `ratio * d`, every d frames and bands, at a random offset."""
    unit = rng.integers(min(period), max(period) + 1)
    frames, bands = (
        np.flatnonzero((np.arange(size) + rng.integers(unit)) % unit < round(ratio * unit))
        for size in (len(clip.planes), clip.kind.bands)
    )
    clip.by_band[frames[:, None], :, bands] = _neutral(clip.by_band)


def _neutral(planes: np.ndarray) -> np.ndarray:
    """For each plane, what a model scales to zero."""
    return np.float32(NEUTRAL_DB) * (np.arange(planes.shape[1]) < 4)


def _random_span(rng: Generator, longest: int, size: int) -> slice:
    width = rng.integers(min(longest, size) + 1)
    start = rng.integers(size - width + 1)
    return slice(start, start + width)


@cache
def _cosines(bands: int) -> np.ndarray:
    return np.cos(np.outer(np.arange(_CURVE_TERMS) + 1, (np.arange(bands) + 0.5) * np.pi / bands))
