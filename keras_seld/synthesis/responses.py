"""Measured impulse responses, and what they themselves say of their format and directions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import soxr
from scipy.signal import fftconvolve

from keras_seld.audio.channel_stats import ChannelStats
from keras_seld.audio.microphones import Microphone
from keras_seld.features import spectral_extractor
from keras_seld.synthesis.sounds import OtherFormatError
from keras_seld.utils.constants import SAMPLE_RATE
from keras_seld.utils.errors import SELDError
from keras_seld.utils.geometry import normalize

LEAD_SAMPLES = 24
"""How long before the direct sound a prepared response begins."""

_MARGIN_SAMPLES = 4 * LEAD_SAMPLES
_DIRECT_SAMPLES = LEAD_SAMPLES + round(0.002 * SAMPLE_RATE)
_PROBED_RESPONSES = 16
_PROBE_SAMPLES = round(0.4 * SAMPLE_RATE)
_MOST_OF_OTHER_FORMAT = 0.25


@dataclass(frozen=True)
class Responses:
    """Impulse responses that are read when they are needed.

    Attributes:
        name: How messages refer to them.
        read: Gives the response with an index, as (channels, taps).
    """

    name: str
    count: int
    read: Callable[[int], np.ndarray]
    sample_rate: float = SAMPLE_RATE

    def prepared(self, index: int) -> np.ndarray:
        """A response at 24 kHz and unit energy, without the time that the sound takes to arrive."""
        response = np.asarray(self.read(index), np.float32)
        if not np.isfinite(response).all() or not response[0].any():
            raise SELDError(f"{self.name}: response {index + 1} is silent, or has NaN samples")
        margin = round(_MARGIN_SAMPLES * self.sample_rate / SAMPLE_RATE)
        response = np.pad(response, [(0, 0), (margin, margin)])
        if self.sample_rate != SAMPLE_RATE:
            response = soxr.resample(response.T, self.sample_rate, SAMPLE_RATE).T
        level = np.abs(response[0])
        arrival = int(np.argmax(level > 0.5 * level.max()))
        return response[:, max(arrival - LEAD_SAMPLES, 0) :] / np.linalg.norm(level)

    @property
    def probed(self) -> Sequence[int]:
        """The indices of the few responses by which all are judged."""
        return np.random.default_rng(0).permutation(self.count)[:_PROBED_RESPONSES].tolist()

    def require_format(self, microphone: Microphone) -> None:
        """Raise an `OtherFormatError` if the responses are plainly not from the microphone."""
        misfits = []
        for index in self.probed:
            stats = ChannelStats(SAMPLE_RATE, microphone)
            stats.add(_excited(self.prepared(index)), last=True)
            misfits.append(stats.other_format is not None)
        if sum(misfits) > _MOST_OF_OTHER_FORMAT * len(misfits):
            raise OtherFormatError(self.name, microphone, "by how its channels relate")

    def estimate_doa(self, microphone: Microphone) -> np.ndarray:
        """Unit vectors (probed, 3) towards the direct sound of each of the `probed` responses."""
        array = microphone.array
        extractor = spectral_extractor(array.steered if array else microphone)
        signals = (_excited(self.prepared(index)[:, :_DIRECT_SAMPLES]) for index in self.probed)
        planes = [extractor.to_planes(extractor.extract(signal)) for signal in signals]
        return normalize(extractor.estimate_doa(np.stack(planes)))


def _excited(response: np.ndarray) -> np.ndarray:
    """(samples, channels): white noise as the microphone picks it up."""
    noise = np.random.default_rng(0).standard_normal((1, _PROBE_SAMPLES), np.float32)
    return 0.1 * fftconvolve(noise, response[:, :_PROBE_SAMPLES], axes=1)[:, :_PROBE_SAMPLES].T
