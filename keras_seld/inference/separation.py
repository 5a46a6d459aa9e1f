"""Separating one source from a few seconds of audio, given where all sources are.

This is guided source separation (Boeddeker and others, 2018). A mixture model of the bins' spatial
signatures starts from the known directions and times, and gives a mask for each source. The masks
give an MVDR beamformer, and the target's mask then filters its output.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from keras_seld.audio.acoustics import channel_spectra
from keras_seld.audio.microphones import Microphone
from keras_seld.utils.constants import LABEL_FRAME_SAMPLES, SAMPLE_RATE
from keras_seld.utils.geometry import fibonacci_sphere

FFT_SAMPLES = 1200
_HOP_SAMPLES = FFT_SAMPLES // 2
_HERTZ = np.fft.rfftfreq(FFT_SAMPLES, 1 / SAMPLE_RATE)
_WINDOW = np.sin(np.pi * (np.arange(FFT_SAMPLES) + 0.5) / FFT_SAMPLES)

_MOST_CHANNELS = 8
_ITERATIONS = 2
_DIFFUSE_FRACTION = 0.5  # of a source's sound, before anything is known of the room
_SELF_NOISE = 0.01
_PRIOR_FRAMES = 4.0
_BACKGROUND_WEIGHT = 0.1
_MASK_FLOOR = 0.05


class Source(NamedTuple):
    """A direction, and for each label frame of the audio whether the source can be heard."""

    direction: np.ndarray
    audible: np.ndarray


def separate(audio: np.ndarray, microphone: Microphone, sources: Sequence[Source]) -> np.ndarray:
    """The first source's signal (samples,), from audio (samples, channels) at 24 kHz."""
    import librosa  # takes a second, which prediction without clips never spends

    channels = np.linspace(0, audio.shape[1] - 1, min(audio.shape[1], _MOST_CHANNELS)).round()
    channels = channels.astype(int)
    framing: dict[str, Any] = {"n_fft": FFT_SAMPLES, "hop_length": _HOP_SAMPLES, "window": _WINDOW}
    spectra = librosa.stft(np.ascontiguousarray(audio.T[channels]), **framing)
    spectra = np.ascontiguousarray(spectra.swapaxes(0, 1))  # (bins, channels, frames)
    directions = np.array([source.direction for source in sources])
    steering = channel_spectra(microphone, _HERTZ, directions)[:, channels].transpose(2, 0, 1)
    whiten, restore = _whitening(microphone, tuple(channels))
    frames = np.arange(spectra.shape[-1]) * _HOP_SAMPLES // LABEL_FRAME_SAMPLES
    audible = np.array([np.take(source.audible, frames, mode="clip") for source in sources])
    whitened = whiten @ spectra
    products = _products(whitened)
    masks = _masks(products, steering @ whiten.swapaxes(1, 2), audible)

    # Souden's MVDR filter, which gives the target as one channel hears it.
    reference = _reference_channel(microphone, channels, directions[0])
    parts = np.stack([masks[:, 0], 1 - masks[:, 0]], axis=1) @ products.swapaxes(1, 2)
    target, rest = _to_matrices(parts).swapaxes(0, 1)
    loading = 1e-3 * np.trace(target + rest, axis1=1, axis2=2).real + 1e-20
    ratio = np.linalg.solve(rest + loading[:, None, None] * np.eye(len(channels)), target)
    gain = np.trace(ratio, axis1=1, axis2=2).real[:, None, None] + 1e-10
    filters = (restore[:, reference, None] @ ratio.conj().swapaxes(1, 2) / gain).astype(
        np.complex64
    )
    separated = (filters @ whitened)[:, 0] * np.maximum(masks[:, 0], _MASK_FLOOR)
    return librosa.istft(separated, length=len(audio), **framing)


def _reference_channel(microphone: Microphone, channels: np.ndarray, direction: np.ndarray) -> int:
    """The first, or of directional capsules the one that faces the source."""
    array = microphone.array
    if array is None or array.capsules == "omni":
        return 0
    return int(np.argmax(array.facing[channels] @ direction))


def _masks(products: np.ndarray, steering: np.ndarray, audible: np.ndarray) -> np.ndarray:
    """(bins, sources + 1, frames): a mixture of complex angular Gaussians, and the background.

    Args:
        products: (bins, channels², frames), from `_products`.
        steering: (bins, sources, channels), whitened like the spectra.
        audible: (sources, frames).
    """
    count = steering.shape[-1]
    signatures = products / (products[:, :count].sum(axis=1, keepdims=True) + 1e-30)
    steering = steering / (np.linalg.norm(steering, axis=-1, keepdims=True) + 1e-9)
    direct = steering[..., :, None] * steering[..., None, :].conj() * (1 - _DIFFUSE_FRACTION)
    expected = np.pad(direct, [(0, 0), (0, 1), (0, 0), (0, 0)]) * count
    expected += np.eye(count) * np.r_[[_DIFFUSE_FRACTION] * len(audible), 1][:, None, None]
    allowed = np.vstack([audible + 1e-4, np.full(audible.shape[1], _BACKGROUND_WEIGHT)])
    shapes, weights = expected, allowed
    for remaining in reversed(range(_ITERATIONS + 1)):
        inverses, log_volumes = _inverse_and_log_determinant(shapes)
        distances = _to_coefficients(inverses) @ signatures + 1e-10
        logits = -count * np.log(distances) - log_volumes[..., None]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True)) * weights.astype(np.float32)
        masks = odds / odds.sum(axis=1, keepdims=True)
        if remaining:
            # A source is loud in all bins at once, which ties the bins to the same source.
            weights = (masks.mean(axis=0) + 0.02) * (allowed > 1e-3) + 1e-5
            seen = count * _to_matrices((masks / distances) @ signatures.swapaxes(1, 2))
            frames = masks.sum(axis=-1)[..., None, None] + _PRIOR_FRAMES
            shapes = (seen + _PRIOR_FRAMES * expected) / frames
    return masks


def _inverse_and_log_determinant(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of positive definite matrices, by elimination on all at once.

    LAPACK takes them one by one, and is several times as slow for thousands of tiny ones.
    """
    inverse = np.moveaxis(matrices, (-2, -1), (0, 1)).astype(np.complex64, order="C")
    logarithm = np.zeros(inverse.shape[2:], np.float32)
    for step in range(len(inverse)):
        pivot, column = inverse[step, step].real.copy(), inverse[:, step].copy()
        logarithm += np.log(pivot)
        inverse[:, step], inverse[step, step], column[step] = 0, 1, 0
        inverse[step] *= 1 / pivot
        inverse -= column[:, None] * inverse[step]
    return np.moveaxis(inverse, (0, 1), (-2, -1)), logarithm


def _products(spectra: np.ndarray) -> np.ndarray:
    """The real numbers in x xᴴ: the powers, and both parts of the entries above the diagonal."""
    first, second = np.triu_indices(spectra.shape[1], 1)
    cross = spectra[:, first] * spectra[:, second].conj()
    return np.concatenate([spectra.real**2 + spectra.imag**2, cross.real, cross.imag], axis=1)


def _to_matrices(values: np.ndarray) -> np.ndarray:
    """Hermitian matrices, from sums (..., channels²) of `_products`."""
    count = round(values.shape[-1] ** 0.5)
    first, second = np.triu_indices(count, 1)
    real, imaginary = np.split(values[..., count:], 2, axis=-1)
    matrices = np.zeros((*values.shape[:-1], count, count), complex)
    matrices[..., range(count), range(count)] = values[..., :count]
    matrices[..., first, second] = real + 1j * imaginary
    matrices[..., second, first] = real - 1j * imaginary
    return matrices


def _to_coefficients(matrices: np.ndarray) -> np.ndarray:
    """For Hermitian matrices A, the factors on `_products` that give xᴴ A x."""
    upper = 2 * matrices[..., *np.triu_indices(matrices.shape[-1], 1)]
    diagonal = np.diagonal(matrices, axis1=-2, axis2=-1).real
    return np.concatenate([diagonal, upper.real, upper.imag], axis=-1).astype(np.float32)


@lru_cache(maxsize=4)
def _whitening(microphone: Microphone, channels: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Matrices (bins, channels, channels) that make diffuse sound white, and their inverses."""
    spectra = channel_spectra(microphone, _HERTZ, fibonacci_sphere(300))[:, list(channels)].T
    covariance = spectra @ spectra.conj().swapaxes(1, 2) / spectra.shape[-1]
    root = np.linalg.cholesky(covariance + _SELF_NOISE * np.eye(len(channels)))
    return np.linalg.inv(root).astype(np.complex64), root.astype(np.complex64)
