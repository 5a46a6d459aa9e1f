"""What the channels of a recording say about the microphone that made it."""

from collections.abc import Iterable, Iterator

import numpy as np

_FRAME_SECONDS = 0.04
_LOW_BAND_HZ = np.arange(100, 501, 50)
_FULL_SCALE = 0.999
_DEAD_POWER_RATIO = 1e-6


class ChannelStats:
    """Sums over the AmbiX blocks of one recording, gathered while they pass to other work."""

    def __init__(self, sample_rate: int) -> None:
        size = round(_FRAME_SECONDS * sample_rate)
        phase = np.outer(_LOW_BAND_HZ, np.arange(size)) * (2 * np.pi / sample_rate)
        basis = np.concatenate([np.cos(phase), np.sin(phase)]) * np.hanning(size)
        self._low_band_basis = basis.astype(np.float32)
        self._low_band_covariance = np.zeros((4, 4))
        self._power = np.zeros(4)
        self._clipped = 0
        self._samples = 0

    def watch(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass blocks (samples, 4) through, and count them in."""
        size = self._low_band_basis.shape[1]
        for block in blocks:
            frames = block[: len(block) // size * size].reshape(-1, size, 4)
            low_band = (self._low_band_basis @ frames).reshape(-1, 4).astype(float)
            self._low_band_covariance += low_band.T @ low_band
            self._power += np.einsum("ij,ij->j", block[::7], block[::7])
            if len(block) and max(block.max(), -block.min()) >= _FULL_SCALE:
                level = np.abs(block)
                self._clipped += int(np.count_nonzero((level >= _FULL_SCALE) & (level <= 1)))
            self._samples += block.size
            yield block

    @property
    def clipped_share(self) -> float:
        """The share of samples that lie at full scale."""
        return self._clipped / max(self._samples, 1)

    @property
    def silent(self) -> bool:
        return not self._power.any()

    @property
    def dead_channels(self) -> list[str]:
        """The channels that are 60 dB or more under the loudest."""
        dead = self._power < _DEAD_POWER_RATIO * self._power.max()
        return [name for name, is_dead in zip("WYZX", dead, strict=True) if is_dead]

    @property
    def not_foa(self) -> str | None:
        """Why this is plainly not ambisonics, or None.

        Capsules that are close together hear nearly the same bass. In ambisonics, the dipoles
        together carry only as much power as W.
        """
        power = np.diag(self._low_band_covariance)
        if power.min() <= 0:
            return None
        correlation = (self._low_band_covariance / np.sqrt(np.outer(power, power))).min()
        ratio = power[1:].sum() / power[0]
        if correlation <= 0.5 or ratio <= 1.5:
            return None
        return (
            "does not look like first-order ambisonics (FOA): from 100 to 500 Hz all channels "
            f"are alike (correlation {correlation:.2f} or more) and the last three have "
            f"{ratio:.1f} times the power of the first, as from a microphone array or A-format"
        )
