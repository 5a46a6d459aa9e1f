"""What a model says about itself, in whichever format it is stored."""

from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator, Field, model_validator

from keras_seld.audio.channels import Array, ChannelsSetting, as_microphone, from_format_1
from keras_seld.audio.microphones import Microphone
from keras_seld.features import FeatureExtractor, feature_extractor
from keras_seld.features.settings import (
    DEFAULT_FEATURES,
    FeatureSettings,
    Inputs,
    as_feature_settings,
)
from keras_seld.labels.accdoa import AccdoaLayout
from keras_seld.labels.classes import ClassNames
from keras_seld.labels.tracker import TrackerSettings
from keras_seld.labels.tracks import fold_tracks, merge_tracks, smooth_tracks
from keras_seld.labels.unnamed import OTHER, unnamed_to_other
from keras_seld.utils.constants import (
    LABEL_FRAMES_PER_SECOND,
    MAX_SMOOTHING_FRAMES,
    MAX_TRACKS,
    MAX_WINDOW_SECONDS,
    SAMPLE_RATE,
)
from keras_seld.utils.errors import SELDError, warn
from keras_seld.utils.settings import Amount, Settings
from keras_seld.utils.tensors import Ops, Tensor

MODEL_FORMAT_VERSION = 2
DEFAULT_WINDOW_LABEL_FRAMES = 50
WINDOW_OVERLAPS = {1: 0.5, 2: 0.2}
"""For each format version, the overlap of a model that states none."""

INFO_FILE = "seld.json"
"""A `ModelInfo` as JSON: zipped onto a TFLite file, or in a SavedModel's `assets.extra`."""

_StoredFeatures = Annotated[
    dict[str, int], AfterValidator(lambda values: as_feature_settings(values).to_stored())
]


class ModelInfo(Settings):
    """How to feed a model, and how to read its output. `model_info` returns it.

    Attributes:
        architecture: The name of the Keras model.
        classes: The class names, in the order of the output.
        tracks: How many sources of one class the model can tell apart.
        thresholds: For each class, the length above which a track is active.
        smoothing_frames: How many label frames to each side are averaged before the threshold.
        tracker: The `TrackerSettings` by which detections are joined into whole events.
        unnamed_as_other: Whether a source that no named class claims is reported as `other`.
        window_label_frames: How many label frames of audio the network sees at once.
        window_overlap: The fraction of a window that `predict` shares with the next.
        sample_rate: The rate in Hz of the waveform that the model takes.
        channels: The format that the model was trained or exported for. Audio is read in this
            format unless the user or the file says otherwise.
        array: The microphone array whose own signals the network takes, or None for ambisonics.
        distance: Whether the model tells distances.
        inputs: Whether the network takes `"features"` or the `"waveform"`.
        features: The values of its `FeatureSettings`, with `hop_samples`.
        parameters: The number of weights.
        precision: How the weights are stored.

    Example:
        >>> info = keras_seld.model_info("office")
        >>> info.classes[:2], info.sample_rate, info.layout.width
        (('clearthroat', 'cough'), 24000, 132)
    """

    format_version: int = MODEL_FORMAT_VERSION
    architecture: str
    classes: ClassNames
    tracks: Annotated[int, Field(ge=1, le=MAX_TRACKS)]
    thresholds: tuple[Amount, ...]
    smoothing_frames: Annotated[int, Field(ge=0, le=MAX_SMOOTHING_FRAMES)] = 0
    tracker: TrackerSettings = TrackerSettings()
    unnamed_as_other: bool = False
    window_label_frames: Annotated[
        int, Field(ge=1, le=MAX_WINDOW_SECONDS * LABEL_FRAMES_PER_SECOND)
    ] = DEFAULT_WINDOW_LABEL_FRAMES
    window_overlap: Annotated[float, Field(ge=0, lt=1)] = WINDOW_OVERLAPS[MODEL_FORMAT_VERSION]
    sample_rate: Annotated[int, Field(ge=8000, le=192_000, multiple_of=50)] = SAMPLE_RATE
    channels: ChannelsSetting = "ambix"
    array: Array = None
    distance: bool = False
    inputs: Inputs = "features"
    features: _StoredFeatures = DEFAULT_FEATURES.to_stored()
    parameters: int
    precision: str = "float32"

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("format_version") == 1:
            channels = from_format_1(values.get("channels", "ambix"))
            return {"window_overlap": WINDOW_OVERLAPS[1]} | values | {"channels": channels}
        return values

    @model_validator(mode="after")
    def _fits_the_classes(self) -> Self:
        if len(self.thresholds) != len(self.classes):
            raise ValueError(f"{len(self.thresholds)} thresholds for {len(self.classes)} classes")
        if self.unnamed_as_other and OTHER not in self.classes:
            raise ValueError(f"unnamed_as_other needs the class {OTHER!r}")
        return self

    @property
    def microphone(self) -> Microphone:
        """The format that `channels` and `array` describe."""
        return as_microphone(self.channels, self.array)

    @property
    def layout(self) -> AccdoaLayout:
        """The layout of the model's targets and output."""
        return AccdoaLayout(self.classes, self.tracks, self.distance)

    @property
    def feature_settings(self) -> FeatureSettings:
        """The settings that the network's features are computed with."""
        return as_feature_settings(self.features)

    @property
    def extractor(self) -> FeatureExtractor:
        """What turns the waveform into the network's input."""
        return feature_extractor(self.microphone, self.feature_settings, self.inputs)

    @property
    def label_frame_samples(self) -> int:
        """How many samples of the model's waveform make a label frame."""
        return self.sample_rate // LABEL_FRAMES_PER_SECOND

    @property
    def window_samples(self) -> int:
        """How many samples of the model's waveform the network sees at once."""
        return self.window_label_frames * self.label_frame_samples

    @property
    def hop_label_frames(self) -> int:
        """How many label frames lie between the starts of two windows."""
        return max(int(self.window_label_frames * (1 - self.window_overlap)), 1)

    def with_unnamed(
        self, output: Tensor, thresholds: ArrayLike | None = None, ops: Ops = np
    ) -> Tensor:
        """The network's output, with sources of doubtful class as `other` if the model does so."""
        if not self.unnamed_as_other:
            return output
        limits = self.thresholds if thresholds is None else thresholds
        return unnamed_to_other(output, self.layout, limits, ops)

    def detect(self, output: Tensor, ops: Ops = np) -> dict[str, Tensor]:
        """The detections in the network's output, in the fixed shapes that an export gives."""
        output = self.with_unnamed(output, ops=ops)
        tracks = fold_tracks(self.layout.split(output, ops), self.microphone.ambiguity, ops)
        tracks = smooth_tracks(tracks, self.smoothing_frames, ops)
        return merge_tracks(tracks, self.thresholds, distance=self.distance, ops=ops)

    def warn_of_rate(self, name: object, microphone: Microphone, sample_rate: int) -> None:
        """Warn if audio at this rate lacks what the model's features are made of."""
        if cause := microphone.rate_too_low(sample_rate, self.feature_settings.sample_rate):
            warn(f"{name}: {cause}, which blurs directions")


def check_model_format(format_version: int) -> None:
    """Raise if a stored model is of a later release."""
    if format_version > MODEL_FORMAT_VERSION:
        raise SELDError(
            f"the model has format version {format_version}, and this release reads up to "
            f"{MODEL_FORMAT_VERSION}; upgrade keras_seld"
        )
