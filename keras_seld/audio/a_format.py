"""From the four capsules of a tetrahedral microphone to ambisonics."""

from functools import cache

import numpy as np

from keras_seld.audio.acoustics import capsule_spectra
from keras_seld.audio.filters import taps_of
from keras_seld.audio.microphones import Tetrahedral
from keras_seld.utils.constants import SOUND_SPEED
from keras_seld.utils.geometry import fibonacci_sphere, plane_wave_gains

_EQUALIZER_SECONDS = 1 / 200  # to each side
_MOST_BASS_GAIN = 10.0
_ALIASING_KR = 2.0
_TREBLE_DELAY_SECONDS = 8e-4 * np.array([-3, -2, 1, 3])  # no two pairs differ by the same


@cache
def a_format_taps(device: Tetrahedral, sample_rate: int) -> np.ndarray:
    """Filters (AmbiX channel, capsule, taps): a matrix, and then an equaliser for each order.

    The equalisers undo the phase with which the array picks up their order, and give diffuse sound
    the spectrum that it has in true ambisonics.

    In the treble, four capsules sample the field too coarsely, and their phases would give
    directions that are sharp and wrong. There each capsule gets a delay of its own. Phases then
    cancel within a mel band, and what remains points to the capsules at which the sound is loudest.
    """
    reach = round(_EQUALIZER_SECONDS * sample_rate)
    hertz = np.fft.rfftfreq(8 * reach, 1 / sample_rate)
    directions, matrix = fibonacci_sphere(400), np.linalg.inv(device.gains)
    cosines = plane_wave_gains(directions)[:, 1:] @ device.gains[:, 1:].T
    capsules = capsule_spectra(device.capsules, device.radius_metres, hertz, cosines.ravel())
    raw = matrix @ capsules.reshape(len(directions), device.channel_count, -1)
    ideal = plane_wave_gains(directions)[..., None]
    by_order = np.array([[1, 0, 0, 0], [0, 1, 1, 1]])  # either sums to 1 in true ambisonics
    phase = np.exp(-1j * np.angle(by_order @ np.mean(raw * ideal, axis=0)))
    strength = np.sqrt(by_order @ np.mean(np.abs(raw) ** 2, axis=0))
    gain = strength**3 / (strength**4 + _MOST_BASS_GAIN**-4 / 3)
    treble = np.maximum(hertz - _ALIASING_KR * SOUND_SPEED / (2 * np.pi * device.radius_metres), 0)
    delays = np.exp(-2j * np.pi * np.outer(_TREBLE_DELAY_SECONDS, treble))
    return taps_of((phase * gain)[[0, 1, 1, 1], None] * matrix[..., None] * delays, reach)
