"""Arrays of samples: their shape, their rate and their scale."""

import numbers

import numpy as np

from keras_seld.audio.formats import AMBISONIC_COUNTS
from keras_seld.utils.constants import MAX_FILE_CHANNELS
from keras_seld.utils.errors import SELDError, warn

LOWEST_SAMPLE_RATE = 4_000
HIGHEST_SAMPLE_RATE = 1_536_000

_LOUDEST_FLOAT = 100.0  # a float recorder may pass full scale, but not by 40 dB
_TO_FLOATS = "divide them by their full scale, to give floats within ±1"


def count_channels(samples: np.ndarray) -> int:
    """The number of channels of an array, if it can be audio."""
    if (
        not isinstance(samples, np.ndarray)
        or samples.ndim not in (1, 2)
        or samples.dtype.kind not in "fi"
    ):
        found = f"{np.shape(samples)} {getattr(samples, 'dtype', type(samples).__name__)}"
        raise SELDError(
            f"an audio array must be (samples, channels) floats or signed integers, not {found}"
        )
    count = samples.shape[1] if samples.ndim == 2 else 1
    if 1 < len(samples) <= max(AMBISONIC_COUNTS) and count > MAX_FILE_CHANNELS:
        raise SELDError(f"the audio array has {count} channels; arrays are (samples, channels)")
    return count


def checked_rate(name: str, sample_rate: object) -> int:
    """A sample rate as an int, from any type of number that is whole."""
    if not isinstance(sample_rate, numbers.Real) or not float(sample_rate).is_integer():
        raise SELDError(f"{name}: `sample_rate` must be a whole number of Hz, not {sample_rate!r}")
    rate = int(float(sample_rate))
    if rate < LOWEST_SAMPLE_RATE:
        raise SELDError(f"{name}: {rate} Hz is under {LOWEST_SAMPLE_RATE} Hz")
    if rate > HIGHEST_SAMPLE_RATE:
        raise SELDError(f"{name}: {rate} Hz is over {HIGHEST_SAMPLE_RATE} Hz")
    return rate


def check_scale(name: str, samples: np.ndarray, *, whole: bool = True) -> None:
    """Raise if the samples may not span their type's range: ±1, or all of an integer's bits.

    The start of a stream, which is not the `whole` recording, may just be quiet. So int32 values
    that would fit into 24 bits only get a warning there.
    """
    peak = max(float(samples.max(initial=0)), -float(samples.min(initial=0)))
    if samples.dtype.kind == "f":
        if 1 < peak < np.inf and (peak > _LOUDEST_FLOAT or not (samples % 1).any()):
            raise SELDError(
                f"{name}: its floats reach {peak:.6g}, so they are either integer samples or far "
                f"too loud; {_TO_FLOATS}"
            )
        return
    bits = np.iinfo(samples.dtype).bits
    narrower = [some for some in (16, 24, 32) if some < bits and 0 < peak <= 2 ** (some - 1)]
    # Samples that were shifted up to fill an int32 have an empty low byte, however quiet they are.
    if narrower and (bits > 32 or (samples & 0xFF).any()):
        cause = (
            f"{name}: its {samples.dtype} values reach only {peak:.0f}, so they are either "
            f"{narrower[0]}-bit samples or very quiet {bits}-bit ones; {_TO_FLOATS}"
        )
        if whole or (narrower[0], bits) != (24, 32):
            raise SELDError(cause)
        warn(cause)
