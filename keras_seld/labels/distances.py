"""The distances in label files, and the unit that they are in."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from keras_seld.labels.formats import FAR_METRES
from keras_seld.utils.errors import SELDError
from keras_seld.utils.tables import Table

DistanceUnit = Literal["m", "cm"]

_PER_METRE = {"m": 1, "cm": 100}
_STATED_UNITS = {"distance_cm": "cm", "distance_m": "m"}
_USUAL_UNITS = {"distance": "cm", "dist": "m"}


def check_unit(unit: str | None) -> None:
    """Refuse what is not a `DistanceUnit` or None."""
    if unit is not None and unit not in _PER_METRE:
        raise SELDError(f"`distance_unit` must be m or cm, not {unit!r}")


def usual_unit(columns: Mapping[str, int]) -> str | None:
    """The unit by convention, if the table has distances and its header states no unit."""
    return _USUAL_UNITS.get(_column_name(columns))


def unit_conflict(table: Table, columns: Mapping[str, int]) -> str | None:
    """A message, if the size of the distances contradicts their usual unit."""
    if (unit := usual_unit(columns)) is None:
        return None
    values = table.numbers(columns[_column_name(columns)], blank=0)
    if not (values > 0).any():
        return None
    typical = np.median(values[values > 0])
    if (typical >= FAR_METRES) == (unit == "cm"):
        return None
    return (
        f"{table.path}: the distances should be in {unit}, but are around {typical:g}; "
        'say which unit they have with `distance_unit="m"` or `distance_unit="cm"`'
    )


def read_metres(
    table: Table, columns: Mapping[str, int], unit: DistanceUnit | Literal["unknown"] | None
) -> np.ndarray:
    """The distances, with NaN where there is none. `unit` takes the place of the usual one."""
    name = _column_name(columns)
    actual = _STATED_UNITS.get(name) or unit or usual_unit(columns)
    if not name or actual not in _PER_METRE:
        return np.broadcast_to(np.nan, len(table))
    values = table.numbers(columns[name], blank=0)
    table.require(values >= 0, columns[name], "distance {} is negative; write 0 if it is not known")
    return np.where(values > 0, values / _PER_METRE[actual], np.nan)


def _column_name(columns: Mapping[str, int]) -> str:
    return next((name for name in _STATED_UNITS | _USUAL_UNITS if name in columns), "")
