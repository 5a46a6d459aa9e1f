"""Groups of settings: frozen, validated, and read from or written as TOML."""

import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from keras_seld.utils.errors import SELDError

Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """A group of settings, in which an unknown key is an error.

    Attributes:
        identifying_keys: The keys by which a table is known to be of this class. They are never
            left out for being defaults.
    """

    identifying_keys: ClassVar[tuple[str, ...]] = ()
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], *, origin: object = "settings") -> Self:
        """Validate values. A failure is a `SELDError` that names `origin` and each bad key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            causes = []
            for fault in error.errors():
                if fault["type"] == "default_factory_not_called":  # only follows from another
                    continue
                key = _dotted_key(values, fault["loc"])
                unknown = fault["type"] == "extra_forbidden"
                cause = "unknown key" if unknown else fault["msg"].removeprefix("Value error, ")
                causes.append(f"{key}: {cause}" if key else cause)
            raise SELDError(f"{origin}: {'; '.join(causes)}") from None

    @classmethod
    def load(cls, path: str | PathLike[str] | None = None, **changes: Any) -> Self:
        """Read a TOML file, if one is named, with the given values on top."""
        values = cls._changed(read_toml(path), given_values(changes))
        return cls.parse(values, origin=path or "settings")

    def updated(self, **changes: Any) -> Self:
        """A copy with changes, such as `updated(seed=1, training={"epochs": 5})`."""
        return self.parse(self._changed(self.given(), given_values(changes)))

    def given(self) -> dict[str, Any]:
        """The values that were set and not left to their defaults, as nested dicts."""
        return given_values({key: getattr(self, key) for key in self.model_fields_set})

    def to_dict(self) -> dict[str, Any]:
        """Every value, as nested dicts that JSON and TOML can hold."""
        return self.model_dump(mode="json", exclude_none=True)

    def to_toml(self) -> str:
        """Every value, as the text of a file that `load` reads."""
        import tomli_w  # which an install for an edge device goes without

        return tomli_w.dumps(self.to_dict())

    def differences(self, other: Self) -> dict[str, tuple[Any, Any]]:
        """Both values of each setting that differs, by its dotted key."""
        ours, theirs = _flattened(self.to_dict()), _flattened(other.to_dict())
        pairs = {key: (ours.get(key), theirs.get(key)) for key in {**ours, **theirs}}
        return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}

    @classmethod
    def _changed(cls, values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
        return merged(values, {k: v for k, v in changes.items() if v != {} or k not in values})


class Range(Settings):
    """The values between two bounds, for a search. They are whole if the bounds and step are.

    Args:
        min: The lowest value.
        max: The highest value.
        step: The distance between values. By default there is any value between the bounds.
        log: Whether values are drawn evenly on a logarithmic scale. Defaults to `False`.

    Example:
        >>> keras_seld.Range(min=48, max=144, step=48).whole
        True
    """

    min: int | float
    max: int | float
    step: int | float | None = None
    log: bool = False

    @property
    def whole(self) -> bool:
        """Whether all values are whole numbers."""
        return all(isinstance(value, int) for value in (self.min, self.max, self.step or 1))


def read_toml(path: str | PathLike[str] | None) -> dict[str, Any]:
    """The values in a TOML file, if one is named."""
    try:
        return tomllib.loads(Path(path).read_text("utf-8-sig")) if path else {}
    except (OSError, ValueError) as error:
        raise SELDError(f"{path}: {getattr(error, 'strerror', error)}") from None


def given_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """A deep copy in plain dicts, in which groups of settings hold only what was set in them."""

    def plain(value: Any) -> Any:
        if isinstance(value, Settings):
            keys = value.model_fields_set.union(value.identifying_keys)
            value = {key: getattr(value, key) for key in keys}
        return given_values(value) if isinstance(value, Mapping) else value

    return {key: plain(value) for key, value in values.items()}


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Nested dicts with the changes on top."""
    result = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if nested else value
    return result


def _flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        nested = isinstance(value, Mapping)
        flat |= _flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def _dotted_key(values: Any, location: tuple[int | str, ...]) -> str:
    """Where a fault lies, without the steps by which pydantic names the members of a union."""
    keys = []
    for step in location:
        if isinstance(values, Mapping) and step in values:
            keys.append(str(step))
            values = values[step]
    return ".".join(keys)
