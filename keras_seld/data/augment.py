"""Augmentations. Each changes a clip in place, and draws only from the generator it is given."""

from functools import cache

import numpy as np
from numpy.random import Generator

from keras_seld.data.clips import Clip
from keras_seld.features import MEL_BANDS, NEUTRAL_DB, SILENCE_DB
from keras_seld.geometry import SYMMETRIES, channel_matrix

NEPERS_PER_DB = np.float32(np.log(10) / 10)
_BANDS = np.arange(MEL_BANDS)
_COSINES = np.cos(np.outer(np.arange(1, 7), (_BANDS + 0.5) * np.pi / MEL_BANDS))
_NEUTRAL = np.repeat(np.array([NEUTRAL_DB, 0], np.float32), [4, 3])[:, None]


def swap_channels(clip: Clip, symmetry: int) -> None:
    """Turn or mirror the scene by one of the 16 symmetries."""
    order, signs = _plane_swap(symmetry)
    clip.planes = clip.planes[:, order]
    for plane in np.flatnonzero(signs < 0):
        np.negative(clip.planes[:, plane], clip.planes[:, plane])
    clip.targets = (clip.targets.reshape(-1, 3) @ SYMMETRIES[symmetry].T).reshape(
        clip.targets.shape
    )


def smooth_curve(rng: Generator, deviation_db: float) -> np.ndarray:
    """(bands,): a random frequency response with the given standard deviation."""
    return rng.normal(0, deviation_db * (2 / len(_COSINES)) ** 0.5, len(_COSINES)) @ _COSINES


def amplify(clip: Clip, gain_db: np.ndarray | float) -> None:
    """Add a gain, by band or by channel and band, to all but digital silence."""
    levels = clip.levels
    gains = np.asarray(gain_db, np.float32)
    floor = SILENCE_DB + 1e-3
    if levels.min() > floor - min(gains.min(), 0):
        levels += gains
    else:
        np.maximum(levels + gains * (levels > floor), SILENCE_DB, out=levels)


def miscalibrate(clip: Clip, rng: Generator, deviation_db: float) -> None:
    """Give the dipoles the errors of a real microphone: some in common, some each its own."""
    gains = np.zeros((4, MEL_BANDS), np.float32)
    gains[1:] = rng.normal(0, deviation_db) + smooth_curve(rng, deviation_db)
    gains[1:] += [
        rng.normal(0, deviation_db / 2) + smooth_curve(rng, deviation_db / 2) for _ in "yzx"
    ]
    amplify(clip, gains)
    energy = (1 + (10 ** (gains[1:] / 10)).mean(axis=0)) / 2
    np.multiply(clip.intensity, 10 ** (gains[1:] / 20) / energy, out=clip.intensity)


def warp_frequencies(clip: Clip, rng: Generator, share: float) -> None:
    """Stretch the mel axis by up to ±share, and shift it by up to ±25 * share bands."""
    bands = _BANDS * (1 + rng.uniform(-share, share)) + 25 * rng.uniform(-share, share)
    clip.planes = clip.planes.take(np.rint(bands).astype(int), axis=2, mode="clip")


def add_sound(clip: Clip, planes: np.ndarray) -> None:
    """Mix in other audio: powers add, and intensities blend by energy."""
    ours, theirs = np.exp(clip.levels * NEPERS_PER_DB), np.exp(planes[:, :4] * NEPERS_PER_DB)
    our_energy, their_energy = (3 * p[:, 0] + p[:, 1] + p[:, 2] + p[:, 3] for p in (ours, theirs))
    share = their_energy / (our_energy + their_energy)
    np.add(clip.intensity, (planes[:, 4:] - clip.intensity) * share[:, None], out=clip.intensity)
    ours += theirs
    np.multiply(np.log(ours, out=ours), 1 / NEPERS_PER_DB, out=clip.levels)


def mix(clip: Clip, other: Clip) -> None:
    """Mix in another clip with its labels. Its sources take the tracks that are still free."""
    add_sound(clip, other.planes)
    sources = np.concatenate([clip.targets, other.targets], axis=2)
    absent = np.einsum("...i,...i->...", sources, sources) == 0
    order = np.argsort(absent, axis=-1, kind="stable")[..., : clip.targets.shape[2]]
    clip.targets = np.take_along_axis(sources, order[..., None], axis=2)
    clip.weights = np.maximum(clip.weights, other.weights)


def mask_frequencies(clip: Clip, rng: Generator, most_bands: int) -> None:
    """SpecAugment's frequency mask."""
    clip.planes[:, :, _random_span(rng, most_bands, MEL_BANDS)] = _NEUTRAL


def mask_time(clip: Clip, rng: Generator, most_frames: int) -> None:
    clip.planes[_random_span(rng, most_frames, len(clip.planes))] = _NEUTRAL


def mask_grid(clip: Clip, rng: Generator, period: tuple[int, int], ratio: float) -> None:
    """GridMask: squares of side `ratio * d`, every d frames and bands, at a random offset."""
    unit = rng.integers(min(period), max(period) + 1)
    frames, bands = (
        np.flatnonzero((np.arange(size) + rng.integers(unit)) % unit < round(ratio * unit))
        for size in (len(clip.planes), MEL_BANDS)
    )
    clip.planes[frames[:, None], :, bands] = _NEUTRAL[:, 0]


def _random_span(rng: Generator, longest: int, size: int) -> slice:
    width = rng.integers(min(longest, size) + 1)
    start = rng.integers(size - width + 1)
    return slice(start, start + width)


@cache
def _plane_swap(symmetry: int) -> tuple[np.ndarray, np.ndarray]:
    """Which plane each plane comes from, and its sign."""
    matrix = channel_matrix(SYMMETRIES[symmetry])
    channels = np.abs(matrix).argmax(axis=1)
    return np.r_[channels, channels[1:] + 3], np.r_[np.ones(4), matrix.sum(axis=1)[1:]]
