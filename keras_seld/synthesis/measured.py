"""A room that is known by its measured responses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from keras_seld.audio.filters import convolve_time_varying
from keras_seld.synthesis.responses import LEAD_SAMPLES, Responses
from keras_seld.synthesis.rooms import Rendering
from keras_seld.synthesis.sounds import Sound
from keras_seld.utils.constants import LABEL_FRAME_SAMPLES, LABEL_FRAMES_PER_SECOND
from keras_seld.utils.errors import SELDError
from keras_seld.utils.geometry import angle_degrees, normalize

_WIDEST_STEP_DEGREES = 5.5


@dataclass(frozen=True)
class Measurements:
    """Responses in the order in which they were measured.

    Attributes:
        directions: (n, 3) vectors from the microphone to the source.
        metres: (n,) how far each source was, if that is known.
    """

    responses: Responses
    directions: np.ndarray
    metres: np.ndarray | None = None


class MeasuredRoom:
    """Sources move along successive responses, where those lie within 5 degrees of each other."""

    def __init__(self, name: str, series: Sequence[Measurements]) -> None:
        self.name = name
        self._spots: list[tuple[Measurements, np.ndarray, int]] = []
        for measurements in series:
            if not np.linalg.norm(measurements.directions, axis=1).min(initial=1) > 0:
                raise SELDError(f"{name}: a response has no direction")
            unit = normalize(measurements.directions)
            jumps = np.flatnonzero(angle_degrees(unit[:-1], unit[1:]) > _WIDEST_STEP_DEGREES)
            for path in np.split(np.arange(len(unit)), jumps + 1):
                self._spots += [(measurements, path, place) for place in range(len(path))]
        if not self._spots:
            raise SELDError(f"{name}: has no responses")

    def render(self, sound: Sound, rng: Generator, degrees_per_second: float) -> Rendering:
        measurements, path, place = self._spots[rng.integers(len(self._spots))]
        frames = np.arange(len(sound.active))
        unit = normalize(measurements.directions[path])
        along = np.r_[0, angle_degrees(unit[:-1], unit[1:]).cumsum()]
        places = np.full(len(frames), place)
        if degrees_per_second and along[-1] > 0:
            travelled = along[place] + degrees_per_second * frames / LABEL_FRAMES_PER_SECOND
            bounced = along[-1] - np.abs(travelled % (2 * along[-1]) - along[-1])
            places = np.abs(bounced[:, None] - along).argmin(axis=1)

        # One response for each label frame, but for frames between two with the same one.
        padded = np.r_[-1, places, places[-1]]
        needed = (places != padded[:-2]) | (places != padded[2:])
        responses = [measurements.responses.prepared(int(index)) for index in path[places[needed]]]
        stacked = np.zeros((len(responses), *max(r.shape for r in responses)), np.float32)
        for row, response in zip(stacked, responses, strict=True):
            row[:, : response.shape[1]] = response
        times = (frames[needed] + 0.5) * LABEL_FRAME_SAMPLES
        known = measurements.metres
        return Rendering(
            convolve_time_varying(sound.samples, stacked, times)[:, LEAD_SAMPLES:],
            unit[places],
            np.full(len(frames), np.nan) if known is None else known[path[places]],
        )
