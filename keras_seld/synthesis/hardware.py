"""Random microphones, and the ways in which real ones differ from their data sheets."""

import numpy as np
from numpy.random import Generator

from keras_seld.audio.devices import DEVICES
from keras_seld.audio.filters import ChannelFilter, taps_of
from keras_seld.audio.microphones import MicArray, Microphone
from keras_seld.utils.constants import SAMPLE_RATE
from keras_seld.utils.errors import SELDError
from keras_seld.utils.geometry import normalize, to_cartesian

_WIDTH_METRES = (0.04, 0.2)
_POSITION_ERROR_METRES = 0.0007
_REACH_SAMPLES = 64
_HERTZ = np.fft.rfftfreq(8 * _REACH_SAMPLES, 1 / SAMPLE_RATE)
_KNOTS_HZ = np.array([0, 150, 400, 1000, 2500, 4500, 7000, 9500, 12_000])


def random_array(rng: Generator) -> MicArray:
    """A known device, a ring, a flat or solid scatter, or a line; at 16 or at 24 kHz."""
    shape = rng.choice(["device", "ring", "flat", "solid", "line"], p=[0.25, 0.35, 0.1, 0.2, 0.1])
    if shape == "device":
        array = list(DEVICES.values())[rng.integers(len(DEVICES))].microphone.array
        assert array is not None
        return array.capsules_alone.updated(sample_rate=min(array.sample_rate, SAMPLE_RATE)).steered
    while True:
        points = _random_points(rng, shape)
        width = np.exp(rng.uniform(*np.log(_WIDTH_METRES)))
        points *= width / np.linalg.norm(points[:, None] - points, axis=-1).max()
        rate = int(rng.choice([16_000, SAMPLE_RATE]))
        try:
            values = {"positions_metres": points.round(5).tolist(), "sample_rate": rate}
            return MicArray.parse(values).steered
        except SELDError:  # two capsules fell too close together
            continue


def _random_points(rng: Generator, shape: str) -> np.ndarray:
    if shape == "ring":
        count = rng.choice([3, 4, 4, 4, 6, 6, 8])
        return to_cartesian(rng.uniform(0, 360) + np.arange(count) * 360 / count, 0)
    if shape == "line":
        return np.outer(rng.uniform(-1, 1, rng.integers(2, 5)), [0, 1, 0])
    if shape == "flat":
        return rng.uniform(-1, 1, (rng.integers(3, 8), 3)) * [1, 1, 0]
    return normalize(rng.standard_normal((rng.integers(4, 9), 3)))


def misplaced(array: MicArray, rng: Generator) -> MicArray:
    """The array as it was built: each capsule is up to a millimetre or two off its place."""
    errors = rng.normal(0, _POSITION_ERROR_METRES, (array.channel_count, 3))
    return array.model_copy(
        update={"positions_metres": tuple(map(tuple, (array.positions_metres + errors).tolist()))}
    )


def add_errors(audio: np.ndarray, microphone: Microphone, rng: Generator) -> np.ndarray:
    """Give audio (channels, samples) the gain and phase errors of one specimen of a microphone.

    Real ambisonics is encoded from capsules. So its dipoles fade in the bass, and above the
    frequency at which the capsules are too far apart, its channels leak into each other.
    """
    count = microphone.channel_count

    def curves(*shape: int) -> np.ndarray:
        """Smooth complex responses (*shape, frequencies), with parts of about unit size."""
        basis = [np.interp(_HERTZ, _KNOTS_HZ, knot) for knot in np.eye(len(_KNOTS_HZ))]
        return rng.standard_normal((*shape, len(_KNOTS_HZ), 2)) @ [1, 1j] @ np.array(basis)

    size = rng.uniform(0.01, 0.05) * (1 + _HERTZ / 4000)
    gains = np.exp(size * curves(count) + rng.normal(0, 0.06, (count, 1)))
    matrix = np.eye(count)[..., None] * gains
    if microphone.array is None:
        aliased = 1 / (1 + (rng.uniform(4000, 11_000) / (_HERTZ + 1)) ** 6)
        matrix = matrix * (1 - 0.6 * aliased) + (size / 2 + 0.3 * aliased) * curves(count, count)
        matrix[1:] *= rng.uniform(0.85, 1.1) * _HERTZ / np.hypot(_HERTZ, rng.uniform(10, 200))
    return ChannelFilter(taps_of(matrix, _REACH_SAMPLES))(audio)
