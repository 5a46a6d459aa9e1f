"""The settings of a run, and the defaults for each model. docs/config.md explains them."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from keras_seld.audio.microphones import Array, Channels, ChannelsSetting
from keras_seld.labels.classes import ClassNames
from keras_seld.labels.distances import DistanceUnit
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND, MAX_CLASSES
from keras_seld.utils.settings import (
    Amount,
    Count,
    Fraction,
    Probability,
    Settings,
    given_values,
    merged,
)

MAX_TRACKS = 6
DEFAULT_DISTANCE_WEIGHT = 0.2
_DEFAULT_EPOCHS = 100


class _Network(Settings):
    tracks: Annotated[int, Field(ge=1, le=MAX_TRACKS)] = 3
    dropout: Fraction = 0.1
    distance: bool = False


class _ConformerNetwork(_Network):
    hidden_dim: Count = 512
    num_blocks: Count = 2
    num_heads: Count = 8
    feed_forward_factor: Count = 4
    kernel_size: Count = 31

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.hidden_dim % self.num_heads:
            raise ValueError(f"num_heads {self.num_heads} must divide hidden_dim {self.hidden_dim}")
        return self


class ConvConformerSettings(_ConformerNetwork):
    name: Literal["conv_conformer"] = "conv_conformer"
    filters: tuple[Count, Count, Count] = (64, 128, 256)
    time_pooling: tuple[Count, Count, Count] = (5, 1, 1)
    positional_encoding: bool = False
    dense_dim: Count = 512
    dense_activation: Literal["linear", "relu", "silu"] = "linear"
    output_activation: Literal["tanh", "linear"] = "tanh"

    @model_validator(mode="after")
    def _pools_to_label_frames(self) -> Self:
        if sorted(self.time_pooling) != [1, 1, 5]:
            raise ValueError("time_pooling must hold one 5 and two 1s")
        return self


class CRNNSettings(_Network):
    name: Literal["crnn"] = "crnn"
    filters: tuple[Count, Count, Count] = (64, 64, 64)
    hidden_dim: Count = 128
    num_blocks: Count = 2
    dense_dim: Count = 128
    dropout: Fraction = 0.05
    pool_first: bool = True


class EquivariantSettings(_ConformerNetwork):
    name: Literal["equivariant"] = "equivariant"
    filters: tuple[Count, Count, Count, Count] = (32, 48, 64, 64)
    hidden_dim: Count = 128
    num_heads: Count = 4
    feed_forward_factor: Count = 2
    kernel_size: Count = 15
    dropout: Fraction = 0.0


ModelSettings = ConvConformerSettings | CRNNSettings | EquivariantSettings


class DataSettings(Settings):
    datasets: tuple[str, ...] = ()
    channels: ChannelsSetting | None = None
    label_format: str | None = None
    distance_unit: DistanceUnit | None = None
    clip_seconds: Annotated[float, Field(ge=0.1, le=120)] = 5.0
    cache_dir: str | None = None
    check_directions: bool = True

    @property
    def clip_label_frames(self) -> int:
        return round(self.clip_seconds * LABEL_FRAMES_PER_SECOND)


class Selection(Settings):
    """The recordings that are in one of the folds or rooms, or match one of the file patterns."""

    folds: tuple[int, ...] = ()
    rooms: tuple[int, ...] = ()
    files: tuple[str, ...] = ()


class SplitSettings(Settings):
    train: Selection | None = None
    validation: Selection | Literal["none"] | None = None
    test: Selection | Literal["none"] | None = None
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.12


class AugmentSettings(Settings):
    """Zero or false switches an augmentation off."""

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
        return None if self.minutes else self.epochs or _DEFAULT_EPOCHS

    def allows_more(self, epochs_done: int, seconds_used: float) -> bool:
        if self.minutes:
            return seconds_used < 60 * self.minutes
        return epochs_done < (self.epochs or _DEFAULT_EPOCHS)

    @property
    def epochs_of_patience(self) -> int:
        """A run by the clock gains most at its end, so by default it is not stopped early."""
        return (0 if self.minutes else 30) if self.patience is None else self.patience


class Range(Settings):
    """The values between two bounds: whole numbers, if the bounds and the step are."""

    min: int | float
    max: int | float
    step: int | float | None = None
    log: bool = False

    @property
    def whole(self) -> bool:
        return all(isinstance(value, int) for value in (self.min, self.max, self.step or 1))


class SearchSettings(Settings):
    tuner: Literal["random", "bayesian", "hyperband"] = "random"
    trials: Count | None = None
    max_parameters: Count | None = None
    space: dict[str, dict[str, Range | Annotated[list[Any], Field(min_length=1)]]] = Field(
        default_factory=dict
    )


MODEL_DEFAULTS: dict[str, dict[str, Any]] = {
    "conv_conformer": {
        "training": {"learning_rate": 3e-4},
        "augment": {"frequency_masks": 1, "grid_mask": 0.5},
    },
    "crnn": {"training": {"learning_rate": 2e-3}},
    "equivariant": {
        "training": {
            "learning_rate": 3e-3,
            "weight_decay": 0.05,
            "activity_weight": 0.1,
            "optimizer": "muon",
        },
        "augment": {
            "frequency_masks": 1,
            "mix": 0.5,
            "gain_db": 4.0,
            "equalizer_db": 3.0,
            "frequency_warp": 0.08,
            "time_stretch": 0.15,
            "channel_error_db": 0.7,
            "noise": 0.25,
        },
    },
}
"""The settings that suit each model, where they differ from the defaults above."""


class Config(Settings):
    """Everything that decides a run. What is left out takes the default for the chosen model.

    >>> Config(model={"name": "crnn"}, training={"minutes": 10}).training.learning_rate
    0.002
    """

    format_version: Literal[1] = 1
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    classes: ClassNames | Annotated[int, Field(ge=1, le=MAX_CLASSES)] | None = None
    array: Array = None
    model: Annotated[ModelSettings, Field(discriminator="name")] = ConvConformerSettings()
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
        name = model.setdefault("name", "conv_conformer") if isinstance(model, dict) else None
        defaults = MODEL_DEFAULTS.get(str(name), {})
        config = validate(merged(defaults, given))
        for group, keys in defaults.items():  # so that a change of model brings its own defaults
            getattr(config, group).model_fields_set.difference_update(
                keys.keys() - given.get(group, {}).keys()
            )
        return config

    @model_validator(mode="after")
    def _one_format(self) -> Self:
        if self.array and self.model.name == "equivariant":
            raise ValueError(
                "equivariant needs ambisonics. Train crnn or conv_conformer on the array, or "
                "convert a tetrahedral one with --channels tetrahedral in place of --array mic"
            )
        if self.data.channels and (self.data.channels == "mic") != bool(self.array):
            raise ValueError("give --array mic for an array's own signals, or else --channels")
        return self

    @property
    def channels(self) -> Channels | None:
        """What the recordings hold, as far as the settings say."""
        return "mic" if self.array else self.data.channels

    def with_architecture(self, name: str) -> "Config":
        """A copy for another architecture, without the settings of this one's network."""
        given = given_values({key: getattr(self, key) for key in self.model_fields_set})
        return self.parse(given | {"model": {"name": name, "distance": self.model.distance}})

    @classmethod
    def for_model(cls, name: str) -> "Config":
        """The defaults for an architecture; for a name that is none, those of the paper's."""
        return cls.parse({"model": {"name": name}} if name in MODEL_DEFAULTS else {})

    @classmethod
    def _changed(cls, values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
        """A new limit on training takes the place of the old one."""
        if {"epochs", "minutes"}.intersection(changes.get("training", ())):
            values = merged(values, {"training": {"epochs": None, "minutes": None}})
        return super()._changed(values, changes)
