"""What the channels of a recording say about the microphone that made it."""

import numpy as np

from keras_seld.utils.errors import SELDError, warn

_FRAME_SECONDS = 0.04
_LOW_BAND_HZ = np.arange(100, 501, 50)
_MOST_FRAMES_OF_A_BLOCK = 64
_FULL_SCALE = 0.999
_DEAD_POWER_RATIO = 1e-6
_ALIKE_CORRELATION = 0.5
_ALIKE_POWER_RATIO = 1.5


class ChannelStats:
    """Sums over one recording, which is said to be AmbiX or else the signals of `capsules`."""

    def __init__(self, sample_rate: int, *, capsules: bool = False) -> None:
        size = round(_FRAME_SECONDS * sample_rate)
        phase = np.outer(_LOW_BAND_HZ, np.arange(size)) * (2 * np.pi / sample_rate)
        basis = np.concatenate([np.cos(phase), np.sin(phase)]) * np.hanning(size)
        self._low_band_basis = basis.astype(np.float32)
        self._capsules = capsules
        self._waiting: list[np.ndarray] = []
        self._low_band_covariance = np.zeros((4, 4))
        self.forget_levels()

    def forget_levels(self) -> None:
        self._power = np.zeros(4)
        self._clipped = 0
        self._samples = 0

    def add(self, block: np.ndarray, *, last: bool = False) -> None:
        """Count (samples, 4) in. Short blocks wait until they add up to some frames."""
        size = self._low_band_basis.shape[1]
        self._waiting.append(block)
        if sum(map(len, self._waiting)) < 5 * size and not last:
            return
        block = np.concatenate(self._waiting) if len(self._waiting) > 1 else block
        self._waiting = []
        frames = block[: len(block) // size * size].reshape(-1, size, 4)
        frames = frames[:: len(frames) // _MOST_FRAMES_OF_A_BLOCK + 1]
        low_band = (self._low_band_basis @ frames).reshape(-1, 4).astype(float)
        self._low_band_covariance += low_band.T @ low_band
        self._power += np.diag(block[::7].T @ block[::7])
        if len(block) and max(block.max(), -block.min()) >= _FULL_SCALE:
            level = np.abs(block)
            self._clipped += int(np.count_nonzero((level >= _FULL_SCALE) & (level <= 1)))
        self._samples += block.size

    def require_format(self, name: str, *, declared: bool) -> None:
        """Refuse audio of plainly another format; if the user declared the format, only warn."""
        if self.other_format and declared:
            warn(f"{name}: {self.other_format}")
        elif self.other_format and self._capsules:
            raise SELDError(f"{name}: {self.other_format}; if it is one, say so with --array mic")
        elif self.other_format:
            raise SELDError(
                f"{name}: {self.other_format}; for A-format pass --channels tetrahedral, with its "
                "--capsules and --radius-metres; if it is FOA, say so with --channels ambix"
            )

    @property
    def clipped_share(self) -> float:
        """The share of samples that lie at full scale."""
        return self._clipped / max(self._samples, 1)

    @property
    def silent(self) -> bool:
        return not self._power.any()

    @property
    def dead_channels(self) -> list[str]:
        """The channels that are 60 dB or more under the loudest. Capsules count from 1."""
        dead = self._power < _DEAD_POWER_RATIO * self._power.max()
        names = "1234" if self._capsules else "WYZX"
        return [name for name, is_dead in zip(names, dead, strict=True) if is_dead]

    @property
    def other_format(self) -> str | None:
        """Why this is plainly not what it is said to be, or None.

        Capsules that are close together hear nearly the same bass. In ambisonics, the dipoles
        together carry only as much power as W.
        """
        power = np.diag(self._low_band_covariance)
        if power.min() <= 0:
            return None
        correlation = (self._low_band_covariance / np.sqrt(np.outer(power, power))).min()
        ratio = power[1:].sum() / power[0]
        alike = [correlation > _ALIKE_CORRELATION, ratio > _ALIKE_POWER_RATIO]
        if self._capsules and not any(alike):
            return (
                "looks like ambisonics, not like a microphone array: from 100 to 500 Hz its "
                f"channels differ (correlation down to {correlation:.2f}) and the last three have "
                f"only {ratio:.1f} times the power of the first"
            )
        if not self._capsules and all(alike):
            return (
                "does not look like first-order ambisonics (FOA): from 100 to 500 Hz all channels "
                f"are alike (correlation {correlation:.2f} or more) and the last three have "
                f"{ratio:.1f} times the power of the first, as from a microphone array or A-format"
            )
        return None
