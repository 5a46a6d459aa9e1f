"""What every room does: it puts a sound somewhere, and gives its direction of arrival."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from keras_seld.synthesis.sounds import Sound


class Rendering(NamedTuple):
    """A sound in a room.

    Attributes:
        audio: (channels, samples), starting with the direct sound.
        directions: (label frames, 3).
        metres: (label frames,); NaN if not known.
    """

    audio: np.ndarray
    directions: np.ndarray
    metres: np.ndarray


class Room(Protocol):
    @property
    def name(self) -> str: ...

    def render(self, sound: Sound, rng: Generator, degrees_per_second: float) -> Rendering: ...
