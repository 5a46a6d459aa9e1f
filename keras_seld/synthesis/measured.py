"""A room that is known by its measured responses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import soxr
from numpy.random import Generator

from keras_seld.synthesis.clips import Sound
from keras_seld.synthesis.rooms import Rendering, convolve_along
from keras_seld.utils.constants import LABEL_FRAME_SAMPLES, LABEL_FRAMES_PER_SECOND, SAMPLE_RATE
from keras_seld.utils.errors import SELDError
from keras_seld.utils.geometry import angle_degrees, normalize

_WIDEST_STEP_DEGREES = 5.5
_LEAD_SAMPLES = 24


@dataclass(frozen=True)
class Measurements:
    """Responses in the order in which they were measured.

    Attributes:
        directions: (n, 3) vectors from the microphone to the source.
        read: Gives the response with an index, as (4, taps).
        metres: (n,) how far each source was, if that is known.
    """

    directions: np.ndarray
    read: Callable[[int], np.ndarray]
    sample_rate: float = SAMPLE_RATE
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
        responses = [self._prepared(measurements, int(index)) for index in path[places[needed]]]
        stacked = np.zeros((len(responses), 4, max(r.shape[1] for r in responses)), np.float32)
        for row, response in zip(stacked, responses, strict=True):
            row[:, : response.shape[1]] = response
        times = (frames[needed] + 0.5) * LABEL_FRAME_SAMPLES
        known = measurements.metres
        return Rendering(
            convolve_along(sound.samples, stacked, times)[:, _LEAD_SAMPLES:],
            unit[places],
            np.full(len(frames), np.nan) if known is None else known[path[places]],
        )

    def _prepared(self, measurements: Measurements, index: int) -> np.ndarray:
        """A response at 24 kHz and unit energy, without the time that the sound takes to arrive."""
        response = np.asarray(measurements.read(index), np.float32)
        if not np.isfinite(response).all() or not response[0].any():
            raise SELDError(f"{self.name}: response {index + 1} is silent, or has NaN samples")
        margin = round(4 * _LEAD_SAMPLES * measurements.sample_rate / SAMPLE_RATE)
        response = np.pad(response, [(0, 0), (margin, margin)])
        if measurements.sample_rate != SAMPLE_RATE:
            response = soxr.resample(response.T, measurements.sample_rate, SAMPLE_RATE).T
        level = np.abs(response[0])
        arrival = int(np.argmax(level > 0.5 * level.max()))
        return response[:, max(arrival - _LEAD_SAMPLES, 0) :] / np.linalg.norm(level)
