"""Linear filters from several channels to several, for whole signals and for streams."""

import numpy as np

_SEGMENT_TAPS = 8  # an FFT this many times as long as the filter does the least work for a sample


class ChannelFilter:
    """Filters (outputs, inputs, taps) of odd length, whose middle tap is no delay."""

    def __init__(self, taps: np.ndarray) -> None:
        self.reach = taps.shape[-1] // 2
        self._size = 1 << (_SEGMENT_TAPS * taps.shape[-1] - 1).bit_length() - 1
        self._spectra = np.fft.rfft(taps.astype(np.float32), self._size)

    def __call__(self, signal: np.ndarray) -> np.ndarray:
        """(outputs, samples) from (inputs, samples), with silence before and after it."""
        return self.inner(np.pad(signal, [(0, 0), (self.reach, self.reach)]))

    def inner(self, signal: np.ndarray) -> np.ndarray:
        """The same, less the `reach` samples at each end that depend on what lies beyond."""
        samples, hop = max(signal.shape[1] - 2 * self.reach, 0), self._size - 2 * self.reach
        padded = np.zeros((len(signal), samples + self._size), np.float32)
        padded[:, : signal.shape[1]] = signal
        segments = np.lib.stride_tricks.sliding_window_view(padded, self._size, axis=1)[:, ::hop]
        spectra = zip(self._spectra.swapaxes(0, 1), np.fft.rfft(segments), strict=True)
        mixed = sum(filters[:, None] * spectrum for filters, spectrum in spectra)
        filtered = np.fft.irfft(mixed)[..., 2 * self.reach :]
        return filtered.reshape(len(filtered), -1)[:, :samples]


def taps_of(spectra: np.ndarray, reach: int) -> np.ndarray:
    """The taps from -reach to reach of frequency responses (..., bins), faded out at the ends."""
    lags = np.arange(-reach, reach + 1)
    fade = np.sin(np.pi / 2 * np.minimum(2 * (1 - np.abs(lags) / (reach + 1)), 1)) ** 2
    return (np.fft.irfft(spectra)[..., lags] * fade).astype(np.float32)


def convolve_time_varying(
    signal: np.ndarray, responses: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Convolve a signal with responses (n, channels, taps) that each hold at one time.

    The times (n,) rise, and are in samples. In between, the signal fades from one response to the
    next. Returns float32 (channels, samples + taps - 1).
    """
    from scipy import fft  # which an install for an edge device goes without

    changes = (responses[1:] != responses[:-1]).any(axis=(1, 2))
    needed = np.r_[True, changes] | np.r_[changes, False]  # a source at rest needs one response
    responses, times = responses[needed], times[needed]
    _, channels, taps = responses.shape
    output = np.zeros((channels, len(signal) + taps - 1), np.float32)
    borders = np.r_[0, times, len(signal)].astype(int).clip(0, len(signal))
    for index, response in enumerate(responses):
        start, stop = borders[index], borders[index + 2]
        if start < stop:
            fade = np.interp(np.arange(start, stop), times, np.arange(len(times)) == index)
            length = stop - start + taps - 1
            size = fft.next_fast_len(length, real=True)
            piece = fft.rfft(signal[start:stop] * fade.astype(np.float32), size)
            convolved = fft.irfft(piece * fft.rfft(response, size), size)
            output[:, start : start + length] += convolved[:, :length]
    return output
