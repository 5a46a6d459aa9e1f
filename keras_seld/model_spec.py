"""What a model says about itself, in whichever format it is stored."""

from typing import Annotated

from pydantic import Field

from keras_seld.audio.microphones import (
    Array,
    Channels,
    ChannelsSetting,
    MicArray,
    Tetrahedral,
    as_channels,
)
from keras_seld.features import FEATURE_SETTINGS
from keras_seld.labels.classes import ClassNames
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND, SAMPLE_RATE
from keras_seld.utils.errors import SELDError, warn
from keras_seld.utils.settings import Settings

MODEL_FORMAT_VERSION = 1
DEFAULT_THRESHOLD = 0.5
DEFAULT_WINDOW_LABEL_FRAMES = 50

INFO_FILE = "seld.json"
"""A `ModelInfo` as JSON: zipped onto a TFLite file, or in a SavedModel's `assets.extra`."""


class ModelInfo(Settings):
    """How to feed a model, and how to read its output.

    Attributes:
        architecture: The name of the Keras model.
        classes: The class names, in the order of the output.
        tracks: How many sources of one class it can tell apart.
        thresholds: For each class, the length above which a track is active.
        smoothing_frames: How many label frames to each side are averaged before the threshold.
        window_label_frames: How much audio the network sees at once.
        sample_rate: Of the waveform that it takes, in Hz.
        channels: What that waveform holds.
        array: The microphone array that it was trained for; None for ambisonics.
        distance: Whether it tells distances.
        parameters: The number of weights.
        precision: How they are stored.
    """

    format_version: int = MODEL_FORMAT_VERSION
    architecture: str
    classes: ClassNames
    tracks: Annotated[int, Field(ge=1)]
    thresholds: tuple[float, ...]
    smoothing_frames: Annotated[int, Field(ge=0)] = 0
    window_label_frames: Annotated[int, Field(ge=1)] = DEFAULT_WINDOW_LABEL_FRAMES
    sample_rate: int = SAMPLE_RATE
    channels: ChannelsSetting = "ambix"
    array: Array = None
    distance: bool = False
    features: dict[str, int] = FEATURE_SETTINGS
    parameters: int
    precision: str = "float32"

    @property
    def capsules(self) -> MicArray | None:
        """The array whose own signals the model takes; None if it takes ambisonics."""
        return self.channels.array if isinstance(self.channels, Tetrahedral) else self.array

    def reads_as(self, declared: Channels | None) -> Channels | None:
        """How to read audio for this model, given what the user says that it holds."""
        declared = declared and as_channels(declared)
        if self.capsules and declared not in (None, "mic", self.channels):
            raise SELDError(
                "the model takes the signals of the microphone array that it was made for, as "
                "they are; leave --channels out"
            )
        if not self.capsules and declared == "mic":
            raise SELDError(
                "the model takes ambisonics; to convert a tetrahedral array's recording, pass "
                "--channels tetrahedral in place of --array mic"
            )
        return "mic" if self.capsules else declared

    def warn_of_rate(self, name: object, sample_rate: int) -> None:
        if self.array and (cause := self.array.rate_too_low(sample_rate)):
            warn(f"{name}: {cause}, which blurs directions")

    @property
    def label_frame_samples(self) -> int:
        return self.sample_rate // LABEL_FRAMES_PER_SECOND

    @property
    def window_samples(self) -> int:
        return self.window_label_frames * self.label_frame_samples


def check_model_format(format_version: int, features: dict[str, int] | None) -> None:
    """Raise unless this release computes what a stored model was trained on."""
    if format_version > MODEL_FORMAT_VERSION:
        raise SELDError(
            f"the model has format version {format_version}, and this release reads up to "
            f"{MODEL_FORMAT_VERSION}; upgrade keras_seld"
        )
    if features is not None and dict(features) != FEATURE_SETTINGS:
        raise SELDError(f"the model needs the features {features}, not {FEATURE_SETTINGS}")
