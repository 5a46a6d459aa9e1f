"""Augmentations. Each changes a clip in place, and draws only from the generator it is given."""

from functools import cache

import numpy as np
from numpy.random import Generator

from keras_seld.audio.microphones import AMBIX, ChannelSwap
from keras_seld.features import DEFAULT_FEATURES, IntensityExtractor
from keras_seld.labels.tracks import rotate_tracks
from keras_seld.training.pipeline.clips import NEPERS_PER_DB, Clip, SpectralClip

_CURVE_TERMS = 6


def swap_channels(clip: Clip, swap: ChannelSwap) -> None:
    """Rotate or mirror the scene by one of the microphone's symmetries."""
    clip.planes = clip.extractor.swap_channels(clip.planes, swap)
    clip.targets = rotate_tracks(clip.targets, swap.rotation)


def smooth_curves(rng: Generator, deviation_db: float, count: int, bands: int) -> np.ndarray:
    """(count, bands): random frequency responses with the given standard deviation."""
    weights = rng.normal(0, deviation_db * (2 / _CURVE_TERMS) ** 0.5, (count, _CURVE_TERMS))
    return weights @ _cosines(bands)


def miscalibrate(clip: Clip, rng: Generator, deviation_db: float) -> None:
    """Give the channels the errors of a real microphone. The dipoles have some in common."""
    microphone = clip.extractor.microphone
    microphone = AMBIX if microphone.gives_ambisonic_features else microphone
    errors = smooth_curves(rng, deviation_db, microphone.channel_count, clip.frequency_bands)
    errors += rng.normal(0, deviation_db, (microphone.channel_count, 1))
    if microphone.array is None:
        errors[1:], errors[0] = errors[0] + errors[1:] / 2, 0
    clip.amplify(errors)
    # Gains leave an array's phases alone, but they tilt the intensity.
    if isinstance(clip, SpectralClip) and isinstance(clip.extractor, IntensityExtractor):
        gains = np.exp(errors[1:] * (NEPERS_PER_DB / 2), dtype=np.float32)
        np.multiply(clip.spatial, gains * (6 / (3 + (gains * gains).sum(axis=0))), out=clip.spatial)


def warp_frequencies(clip: SpectralClip, rng: Generator, fraction: float) -> None:
    """Stretch the frequency axis by up to ±fraction, and shift it by up to ±25 * fraction bands."""
    stretch, shift = 1 + rng.uniform(-fraction, fraction), 25 * rng.uniform(-fraction, fraction)
    bands = np.rint(np.arange(clip.frequency_bands) * stretch + shift).astype(int)
    clip.planes = clip.extractor.warp(clip.planes, bands.clip(0, clip.frequency_bands - 1))


def mix(clip: Clip, other: Clip) -> None:
    """Mix in another clip with its labels. Its sources take the tracks that are still free."""
    clip.add(other)
    frame, class_index, track = np.nonzero(other.targets[..., :3].any(axis=-1))
    place = track + clip.targets[frame, class_index, :, :3].any(axis=-1).sum(axis=-1)
    fits = place < clip.targets.shape[2]
    cells = frame[fits], class_index[fits]
    clip.targets[*cells, place[fits]] = other.targets[*cells, track[fits]]
    clip.weights = np.maximum(clip.weights, other.weights)


def widest_mask(most_bands: int, bands: int) -> int:
    """The setting for a frequency mask's width counts in 64ths of the frequency axis."""
    return min(most_bands * bands // DEFAULT_FEATURES.mel_bands, bands - 1)


def mask_frequencies(clip: Clip, rng: Generator, most_bands: int) -> None:
    """SpecAugment's frequency mask."""
    bands = clip.frequency_bands
    clip.mask_bands(_random_span(rng, widest_mask(most_bands, bands), bands))


def mask_time(clip: Clip, rng: Generator, most_frames: int) -> None:
    """SpecAugment's time mask."""
    clip.mask_frames(_random_span(rng, most_frames, len(clip.planes)))


def mask_grid(clip: SpectralClip, rng: Generator, period: tuple[int, int], ratio: float) -> None:
    """GridMask: squares of side `ratio * d`, every d frames and bands, at a random offset."""
    unit = rng.integers(min(period), max(period) + 1)
    frames, bands = (
        np.flatnonzero((np.arange(size) + rng.integers(unit)) % unit < round(ratio * unit))
        for size in (len(clip.planes), clip.frequency_bands)
    )
    clip.mask_cells(frames[:, None], bands)


def _random_span(rng: Generator, longest: int, size: int) -> slice:
    width = rng.integers(min(longest, size) + 1)
    start = rng.integers(size - width + 1)
    return slice(start, start + width)


@cache
def _cosines(bands: int) -> np.ndarray:
    return np.cos(np.outer(np.arange(_CURVE_TERMS) + 1, (np.arange(bands) + 0.5) * np.pi / bands))
