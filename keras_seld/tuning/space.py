"""The search space: which settings vary, and how drawn values become a valid config."""

import json
from collections.abc import Mapping
from typing import Any

import keras_tuner

from keras_seld.config import Config
from keras_seld.models.equivariant import CLASS_HEAD_SEARCH_SPACE, EquivariantSettings
from keras_seld.training.compiling import UserParts
from keras_seld.utils.errors import SELDError
from keras_seld.utils.settings import Range

Space = dict[str, Range | list[Any]]
"""The values to try, by a setting's dotted key."""

_OF_OPTIMIZER = (
    "training.optimizer",
    "training.learning_rate",
    "training.weight_decay",
    "training.warmup_share",
    "training.final_rate_share",
)
_OF_LOSS = ("training.activity_weight", "training.distance_weight")
_SEARCHABLE = ("model", "training", "augment")
_FIXED = (
    "model.name",
    "model.distance",
    "training.epochs",
    "training.minutes",
    "training.start_from",
)


def search_space(config: Config, parts: UserParts) -> Space:
    """The model's default space, less what the config has changed, and then `search.space`."""
    chosen = (
        Config.for_model(config.model.name)
        .updated(format_version=config.format_version)
        .differences(config)
    )
    replaced = [
        *(_OF_OPTIMIZER if parts.optimizer else ()),
        *(_OF_LOSS if parts.loss else ()),
    ]
    by_class = isinstance(config.model, EquivariantSettings) and config.model.head == "classes"
    defaults = CLASS_HEAD_SEARCH_SPACE if by_class else config.architecture.search_space
    space = {key: values for key, values in defaults.items() if key not in (*chosen, *replaced)}
    if config.training.start_from:
        space = {key: values for key, values in space.items() if not key.startswith("model.")}
    for group, table in config.search.space.items():
        for name, values in table.items():
            key = f"{group}.{name}"
            if group not in _SEARCHABLE or key in (*_FIXED, *replaced):
                raise SELDError(f"search.space: {key} cannot be searched")
            if (
                isinstance(values, Range)
                and not (0 if values.log else -1) < values.min <= values.max
            ):
                raise SELDError(f"search.space: {key} needs min <= max, and min > 0 with log")
            for value in ascending(values):
                try:
                    with_values(config, {key: value})
                except SELDError as error:
                    raise SELDError(f"search.space: {key} = {value}: {error}") from None
            space[key] = values
    return space


def draw(space: Space, hp: keras_tuner.HyperParameters) -> dict[str, Any]:
    """A trial's value for each key."""
    drawn = {}
    for key, values in space.items():
        if isinstance(values, Range):
            kind = hp.Int if values.whole else hp.Float
            sampling = "log" if values.log else "linear"
            drawn[key] = kind(key, values.min, values.max, step=values.step, sampling=sampling)
        elif (
            len(set(map(type, values))) == 1
            and isinstance(values[0], int | float | str)
            and not isinstance(values[0], bool)
        ):
            drawn[key] = hp.Choice(key, values)
        else:  # keras-tuner takes only numbers or texts of one type
            drawn[key] = json.loads(hp.Choice(key, [json.dumps(value) for value in values]))
    return drawn


def ascending(values: Range | list[Any]) -> list[Any]:
    """The values of a list, or some of a range, with the smallest first."""
    if not isinstance(values, Range):
        return sorted(values, key=lambda value: (isinstance(value, str), value))
    if not values.whole:
        return [values.min, values.max]
    whole = range(int(values.min), int(values.max) + 1, int(1 if values.log else values.step or 1))
    return list(whole[:: len(whole) // 16 + 1])


def with_values(config: Config, values: Mapping[str, Any]) -> Config:
    """The config with these values. The head count falls until it divides the width."""
    changes: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        group, name = key.split(".")
        changes.setdefault(group, {})[name] = value
    model = config.model.model_dump() | changes.get("model", {})
    heads, width = model.get("num_heads"), model.get("hidden_dim")
    if isinstance(heads, int) and isinstance(width, int) and heads > 0:
        fitting = next(count for count in range(heads, 0, -1) if width % count == 0)
        changes.setdefault("model", {})["num_heads"] = fitting
    return config.updated(**changes)
