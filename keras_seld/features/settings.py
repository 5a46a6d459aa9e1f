"""The `[features]` table: how audio is cut into frames and bands."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from keras_seld.utils.constants import FRAMES_PER_LABEL, LABEL_FRAMES_PER_SECOND, SAMPLE_RATE
from keras_seld.utils.errors import SELDError
from keras_seld.utils.settings import Settings

_FRAMES_PER_SECOND = FRAMES_PER_LABEL * LABEL_FRAMES_PER_SECOND

Inputs: TypeAlias = Literal["features", "waveform"]
"""What a network takes."""


def _two_hops(values: Mapping[str, Any]) -> int:
    return 2 * values.get("sample_rate", SAMPLE_RATE) // _FRAMES_PER_SECOND


class FeatureSettings(Settings):
    """How features are computed. The defaults are those of the DCASE baseline.

    Feature frames always lie 20 ms apart, five to a label frame. A model stores its settings.

    Args:
        sample_rate: The rate in Hz to which audio is resampled, a multiple of 50. Defaults to
            24000.
        fft_samples: The size of the FFT, a power of two. Defaults to the smallest that holds
            40 ms.
        window_samples: The length of the Hann window, from 20 ms up to `fft_samples`. Defaults
            to 40 ms, or to `fft_samples` if that is less.
        mel_bands: The number of mel bands, an even number of 32 or more. GCC-PHAT has as many
            lags. Defaults to 64.

    Raises:
        ValueError: If the window does not fit, or a mel band would hold no FFT bin.

    Example:
        >>> keras_seld.FeatureSettings(sample_rate=32000, mel_bands=128)
        FeatureSettings(sample_rate=32000, fft_samples=2048, window_samples=1280, mel_bands=128)
    """

    sample_rate: Annotated[int, Field(ge=8000, le=96_000, multiple_of=50)] = SAMPLE_RATE
    fft_samples: Annotated[int, Field(ge=256, le=8192)] = Field(
        default_factory=lambda values: 1 << (_two_hops(values) - 1).bit_length()
    )
    window_samples: int = Field(
        default_factory=lambda values: min(_two_hops(values), values.get("fft_samples", 0))
    )
    mel_bands: Annotated[int, Field(ge=32, le=512, multiple_of=2)] = 64

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.fft_samples.bit_count() != 1:
            raise ValueError(f"fft_samples must be a power of two, not {self.fft_samples}")
        if not self.hop_samples <= self.window_samples <= self.fft_samples:
            raise ValueError(
                f"window_samples is {self.window_samples}, but must be at least the hop of "
                f"{self.hop_samples} and at most fft_samples, which is {self.fft_samples}"
            )
        # Slaney's scale has 15 mels up to 1 kHz, where the filters are narrowest.
        mels = 15 + 27 * math.log(self.sample_rate / 2000, 6.4)
        if 2 * mels / (self.mel_bands + 1) * 1000 / 15 <= self.sample_rate / self.fft_samples:
            raise ValueError(
                f"some of {self.mel_bands} mel bands would hold no FFT bin; take fewer bands, or "
                "more fft_samples"
            )
        return self

    @property
    def hop_samples(self) -> int:
        """The distance between feature frames, which is 20 ms."""
        return self.sample_rate // _FRAMES_PER_SECOND

    def to_stored(self) -> dict[str, int]:
        """The values as model files hold them, with the hop."""
        return self.to_dict() | {"hop_samples": self.hop_samples}


FeaturesLike: TypeAlias = FeatureSettings | Mapping[str, int] | None
"""`FeatureSettings`, their keys, or None for the defaults."""

DEFAULT_FEATURES = FeatureSettings()


def as_feature_settings(features: FeaturesLike) -> FeatureSettings:
    """Checked settings, also from the values that `to_stored` gives."""
    if isinstance(features, FeatureSettings):
        return features
    values = dict(features or {})
    hop = values.pop("hop_samples", None)
    settings = FeatureSettings.parse(values, origin="features")
    if hop not in (None, settings.hop_samples):
        raise SELDError(f"features: the hop is always 20 ms, or {settings.hop_samples} samples")
    return settings
