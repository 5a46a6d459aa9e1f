"""The settings of a run. docs/config.md explains them."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Final, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from keras_seld.architectures import (
    CUSTOM_ARCHITECTURE,
    DEFAULT_ARCHITECTURE,
    Architecture,
    ModelSettings,
    architecture_names,
    get_architecture,
)
from keras_seld.audio.channels import (
    Array,
    ChannelsSetting,
    as_array,
    as_microphone,
    as_setup,
    from_format_1,
)
from keras_seld.audio.mic_setup import MicSetup
from keras_seld.audio.microphones import AMBIX, Microphone
from keras_seld.features.settings import FeatureSettings
from keras_seld.labels.classes import ClassNames
from keras_seld.labels.distances import DistanceUnit
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND, MAX_CLASSES, MAX_WINDOW_SECONDS
from keras_seld.utils.settings import (
    Amount,
    Count,
    Fraction,
    Probability,
    Range,
    Settings,
    given_values,
    merged,
)

CONFIG_FORMAT_VERSION: Final = 2
DEFAULT_DISTANCE_WEIGHT = 0.2
_DEFAULT_EPOCHS = 100


class DataSettings(Settings):
    """The `[data]` table: how datasets are read and cut into clips.

    Args:
        datasets: The dataset folders, for `SELDHyperModel`. `train` and `tune` record theirs here.
        channels: The microphone, as `keras_seld.microphone` takes it, or a `MicSetup`. Defaults
            to what the dataset or each file's header says, or else AmbiX.
        rename_classes: A new name for some of the labels' classes. Those that share one are merged.
        label_format: The format of label files without a header. By default their values decide.
        distance_unit: `"m"` or `"cm"`, for label files that leave it open.
        clip_seconds: The length of training clips, and so of the model's window. Defaults to 5.
        cache_dir: The folder of the feature cache. Defaults to the user's cache folder.
        workers: How many processes make batches; 0 makes them in threads. By default, one for
            each core, up to 8, starts when threads cannot keep up.
        check_directions: Whether labels are compared with the audio. Defaults to `True`.

    Example:
        >>> keras_seld.DataSettings(clip_seconds=2).clip_label_frames
        20
    """

    datasets: tuple[str, ...] = ()
    channels: ChannelsSetting | None = None
    rename_classes: dict[str, str] | None = None
    label_format: str | None = None
    distance_unit: DistanceUnit | None = None
    clip_seconds: Annotated[float, Field(ge=0.1, le=MAX_WINDOW_SECONDS)] = 5.0
    cache_dir: str | None = None
    workers: Annotated[int, Field(ge=0, le=64)] | None = None
    check_directions: bool = True

    @property
    def clip_label_frames(self) -> int:
        """The length of a clip in label frames."""
        return round(self.clip_seconds * LABEL_FRAMES_PER_SECOND)


class Selection(Settings):
    """The recordings that are in one of the folds or rooms, or match one of the file patterns.

    Args:
        folds: The numbers after `fold` at the start of file names.
        rooms: The numbers after `room` in file names.
        files: Names or patterns, such as `"kitchen/*"`, within a dataset; or absolute paths.

    Example:
        >>> keras_seld.Config(split={"validation": {"rooms": [4]}}).split.validation
        Selection(folds=(), rooms=(4,), files=())
    """

    folds: tuple[int, ...] = ()
    rooms: tuple[int, ...] = ()
    files: tuple[str, ...] = ()


class SplitSettings(Settings):
    """The `[split]` table: which recordings train, validate and test. By default folders decide.

    Args:
        train: A `Selection`. Defaults to all that is neither for validation nor for testing.
        validation: A `Selection`, or `"none"`.
        test: A `Selection`, or `"none"` to train on test folders too.
        validation_share: The fraction of the first dataset's training audio that is held out if
            it has no validation recordings. Defaults to 0.12.

    Example:
        >>> keras_seld.SplitSettings(test={"folds": [1]}).test.folds
        (1,)
    """

    train: Selection | None = None
    validation: Selection | Literal["none"] | None = None
    test: Selection | Literal["none"] | None = None
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.12


class AugmentSettings(Settings):
    """The `[augment]` table. Zero or `False` switches an augmentation off.

    The defaults here are changed by each architecture, as docs/config.md lists.

    Args:
        random_crops: Whether clips begin anywhere in a recording. Defaults to `True`.
        channel_swaps: Whether scenes are rotated and mirrored. Defaults to `True`.
        frequency_masks: How many SpecAugment frequency masks a clip gets.
        frequency_mask_bands: Their greatest width, in 64ths of the bands. Defaults to 8.
        time_masks: How many SpecAugment time masks a clip gets.
        time_mask_frames: Their greatest length, in feature frames. Defaults to 10.
        masks: `"builtin"`, or `"tfio"` to take those two masks from tensorflow-io.
        grid_mask: The probability of GridMask.
        grid_period: The least and greatest period of the grid. Defaults to `(8, 24)`.
        grid_ratio: The side of a masked square, as a fraction of the period. Defaults to 0.3.
        mix: The probability that another clip is mixed in.
        gain_db: The standard deviation of a random gain.
        equalizer_db: The standard deviation of a smooth random equaliser.
        frequency_warp: The greatest stretch of the frequency axis, as a fraction.
        time_stretch: The greatest change of speed, as a fraction.
        channel_error_db: The scale of each channel's gain error and colouring.
        noise: The probability that steady noise is added.

    Example:
        >>> keras_seld.Config(augment={"mix": 0.5}).augment.mix
        0.5
    """

    random_crops: bool = True
    channel_swaps: bool = True
    frequency_masks: Annotated[int, Field(ge=0)] = 0
    frequency_mask_bands: Annotated[int, Field(ge=1, le=63)] = 8
    time_masks: Annotated[int, Field(ge=0)] = 0
    time_mask_frames: Count = 10
    masks: Literal["builtin", "tfio"] = "builtin"
    grid_mask: Probability = 0.0
    grid_period: tuple[Annotated[int, Field(ge=2)], Annotated[int, Field(ge=2)]] = (8, 24)
    grid_ratio: Fraction = 0.3
    mix: Probability = 0.0
    gain_db: Amount = 0.0
    equalizer_db: Amount = 0.0
    frequency_warp: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    time_stretch: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    channel_error_db: Amount = 0.0
    noise: Probability = 0.0


class TrainingSettings(Settings):
    """The `[training]` table. Each architecture changes some defaults, as docs/config.md lists.

    Args:
        epochs: The limit in epochs. Defaults to 100, unless `minutes` is given.
        minutes: The limit on the clock.
        batch_size: The number of clips in a step, over all devices. Defaults to 8.
        optimizer: `"adamw"` or `"muon"`.
        learning_rate: The rate at its peak.
        weight_decay: The decoupled decay of matrices and kernels.
        warmup_share: The fraction of the run in which the rate rises. Defaults to 0.05.
        final_rate_share: The last rate, as a fraction of the peak. Defaults to 0.01.
        activity_weight: The argument of `ADPITLoss`.
        distance_weight: The argument of `ADPITLoss`.
        patience: After how many epochs without a better score to stop; 0 never stops. Defaults
            to 30, or to 0 with `minutes`.
        weight_averaging: How much of the running average of the weights outlasts an epoch; 0
            switches it off. Defaults to 0.7.
        fit_decoding: Whether thresholds and smoothing are fitted on the validation data. Defaults
            to `True`.
        precision: A Keras dtype policy. Defaults to `"auto"`, which is mixed on an accelerator.
        start_from: A stored model to fine-tune.
        tensorboard: Whether to write TensorBoard events. Defaults to `True`.

    Raises:
        ValueError: If both `epochs` and `minutes` are given.

    Example:
        >>> keras_seld.TrainingSettings().epoch_limit
        100
    """

    epochs: Count | None = None
    minutes: Annotated[float, Field(gt=0)] | None = None
    batch_size: Count = 8
    optimizer: Literal["adamw", "muon"] = "adamw"
    learning_rate: Annotated[float, Field(gt=0)] = 1e-3
    weight_decay: Amount = 0.01
    warmup_share: Fraction = 0.05
    final_rate_share: Probability = 0.01
    activity_weight: Amount = 0.0
    distance_weight: Amount = DEFAULT_DISTANCE_WEIGHT
    patience: Annotated[int, Field(ge=0)] | None = None
    weight_averaging: Fraction = 0.7
    fit_decoding: bool = True
    precision: Literal["auto", "float32", "mixed_float16", "mixed_bfloat16"] = "auto"
    start_from: str | None = None
    tensorboard: bool = True

    @model_validator(mode="after")
    def _one_limit(self) -> Self:
        if self.epochs and self.minutes:
            raise ValueError("give epochs or minutes, not both")
        return self

    @property
    def epoch_limit(self) -> int | None:
        """The most epochs, or None for a run by the clock."""
        return None if self.minutes else self.epochs or _DEFAULT_EPOCHS

    def allows_more(self, epochs_done: int, seconds_used: float) -> bool:
        """Whether a run that has come so far is still within the limit."""
        if self.minutes:
            return seconds_used < 60 * self.minutes
        return epochs_done < (self.epochs or _DEFAULT_EPOCHS)

    @property
    def epochs_of_patience(self) -> int:
        """A run by the clock gains most at its end, so by default it is not stopped early."""
        return (0 if self.minutes else 30) if self.patience is None else self.patience


class SearchSettings(Settings):
    """The `[search]` table, which `tune` and `SELDHyperModel` read.

    Args:
        tuner: `"random"`, which is the default, `"bayesian"` or `"hyperband"`.
        trials: The number of trials. Defaults to 10, or for Hyperband to one full round.
        max_parameters: The size to which larger models are stepped down.
        space: For keys of `model`, `training` and `augment`, a list of values or a `Range`. They
            are added to the architecture's own space.

    Example:
        >>> search = keras_seld.SearchSettings(space={"training": {"batch_size": [8, 16]}})
        >>> search.space["training"]
        {'batch_size': [8, 16]}
    """

    tuner: Literal["random", "bayesian", "hyperband"] = "random"
    trials: Count | None = None
    max_parameters: Count | None = None
    space: dict[str, dict[str, Range | Annotated[list[Any], Field(min_length=1)]]] = Field(
        default_factory=dict
    )


_FORMAT_1_DEFAULTS: dict[str, dict[str, Any]] = {
    "conv_conformer": {
        "model": {"spatial_gain": 1.0, "conformer_dropout": None},
        "training": {"learning_rate": 3e-4},
        "augment": {"frequency_masks": 1, "grid_mask": 0.5},
    },
    "crnn": {"model": {"spatial_gain": 1.0}, "training": {"learning_rate": 2e-3}},
    "equivariant": {
        "model": {
            "head": "classes",
            "tracks": 3,
            "filters": (32, 48, 64, 64),
            "hidden_dim": 128,
            "num_blocks": 2,
        },
        "training": {"learning_rate": 3e-3, "activity_weight": 0.1},
        "augment": {
            "time_masks": 0,
            "equalizer_db": 3.0,
            "frequency_warp": 0.08,
            "time_stretch": 0.15,
        },
    },
}
"""A config of format 1 keeps the defaults that it was written under, so that its run resumes."""


def _settings_of_architecture(values: Any) -> Any:
    if not isinstance(values, Mapping):
        return values
    return get_architecture(values["name"]).settings.model_validate(values)


def _steer_array(given: dict[str, Any]) -> None:
    """A model that needs ambisonic features takes an array as its `channels`."""
    array, data = as_array(given.get("array")), given.get("data", {})
    if array and "features" not in array.model_fields_set and isinstance(data, dict):
        setup = as_setup(data.get("channels") or "mic", array)
        if not isinstance(setup, Microphone) or setup is array:
            given["data"] = data | {"channels": array.steered.with_setup(setup)}
            del given["array"]


class Config(Settings):
    """Everything that decides a run. What is left out takes the default for the chosen model.

    Each table may be given as a dict. docs/config.md lists all keys with their defaults.

    Args:
        seed: The seed of the weights, the batches and dropout. Defaults to 0.
        classes: The class names in the order of the output, or their count. Defaults to the
            data's.
        array: `"foa"`, `"mic"` or a `MicArray`. Defaults to the dataset's, or else ambisonics.
        features: The `FeatureSettings`.
        model: The `ModelSettings`. Their `name` defaults to `"conv_conformer"`.
        data: The `DataSettings`.
        split: The `SplitSettings`.
        augment: The `AugmentSettings`.
        training: The `TrainingSettings`.
        search: The `SearchSettings`.
        format_version: The format of a stored config. Leave it out of new ones.

    Raises:
        ValueError: If a key is unknown, or a value is out of its range.

    Example:
        >>> config = keras_seld.Config(model={"name": "crnn"}, training={"minutes": 10})
        >>> config.updated(training={"epochs": 5}).training.epoch_limit
        5
    """

    format_version: Literal[1, 2] = CONFIG_FORMAT_VERSION
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    classes: ClassNames | Annotated[int, Field(ge=1, le=MAX_CLASSES)] | None = None
    array: Array = None
    features: FeatureSettings = FeatureSettings()
    model: Annotated[SerializeAsAny[ModelSettings], BeforeValidator(_settings_of_architecture)] = (
        ModelSettings(name=DEFAULT_ARCHITECTURE)
    )
    data: DataSettings = DataSettings()
    split: SplitSettings = SplitSettings()
    augment: AugmentSettings = AugmentSettings()
    training: TrainingSettings = TrainingSettings()
    search: SearchSettings = SearchSettings()

    @model_validator(mode="wrap")
    @classmethod
    def _with_model_defaults(cls, values: Any, validate: Callable[[Any], Self]) -> Self:
        if not isinstance(values, Mapping):
            return validate(values)
        given = given_values(values)
        model = given.setdefault("model", {})
        if not isinstance(model, dict):
            return validate(given)
        name = model.setdefault("name", DEFAULT_ARCHITECTURE)
        if get_architecture(name).needs_ambisonics:
            _steer_array(given)
        defaults = get_architecture(name).defaults
        if given.get("format_version") == 1:
            if isinstance(data := given.get("data"), dict) and "channels" in data:
                data["channels"] = from_format_1(data["channels"])
            kept = defaults if name == "equivariant" else {}
            defaults = merged(kept, _FORMAT_1_DEFAULTS.get(name, defaults))
        config = validate(merged(defaults, given))
        for group, keys in defaults.items():  # so that a change of model brings its own defaults
            getattr(config, group).model_fields_set.difference_update(
                keys.keys() - given.get(group, {}).keys()
            )
        return config

    @model_validator(mode="after")
    def _one_format(self) -> Self:
        if self.array and self.architecture.needs_ambisonics:
            raise ValueError(
                f"{self.model.name} takes no {self.array.features} features; leave `features` out "
                "of the array, or train crnn or conv_conformer"
            )
        if self.array and (self.array.gives_ambisonic_features or not self.array.suits_own_model):
            raise ValueError(
                "GCC-PHAT and SALSA-Lite are for four capsules that are level or not in one "
                "plane; give any other array as `data.channels`, in place of `array`"
            )
        if self.array and isinstance(self.setup, Microphone) and self.setup is not self.array:
            raise ValueError(
                'give `array="mic"` for an array\'s own signals, or else `data.channels`'
            )
        return self

    @property
    def architecture(self) -> Architecture:
        """The entry of the model that `model.name` names."""
        return get_architecture(self.model.name)

    @property
    def setup(self) -> MicSetup | None:
        """What `data.channels` declares: a `Microphone`, or only how one is mounted and wired."""
        return as_setup(self.data.channels, self.array) if self.data.channels else None

    @property
    def declared_microphone(self) -> Microphone | None:
        """What the recordings hold, if `array` or `data.channels` says."""
        return self.microphone if self.array or isinstance(self.setup, Microphone) else None

    @property
    def microphone(self) -> Microphone:
        """What the recordings hold, unless their files say otherwise. By default it is AmbiX."""
        own = self.array or AMBIX
        return own.adapt(as_microphone(self.setup, self.array)) if self.setup else own

    def with_channels(self, channels: MicSetup | str) -> "Config":
        """A copy with another `data.channels`, which keeps no key of the old one."""
        return self.updated(data={"channels": None}).updated(data={"channels": channels})

    def with_architecture(self, name: str) -> "Config":
        """A copy for another architecture, without the settings of this one's network."""
        return self.parse(self.given() | {"model": {"name": name, "distance": self.model.distance}})

    @classmethod
    def for_model(cls, name: str) -> "Config":
        """The defaults for an architecture; for any other name, those for a custom network."""
        known = name in architecture_names()
        return cls.parse({"model": {"name": name if known else CUSTOM_ARCHITECTURE}})

    @classmethod
    def _changed(cls, values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
        """A new limit on training takes the place of the old one."""
        if {"epochs", "minutes"}.intersection(changes.get("training", ())):
            values = merged(values, {"training": {"epochs": None, "minutes": None}})
        return super()._changed(values, changes)
