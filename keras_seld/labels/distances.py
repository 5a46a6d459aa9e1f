"""The distances in label files, and the unit that they are in."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from keras_seld.utils.errors import SELDError, warn
from keras_seld.utils.tables import Table

DistanceUnit = Literal["m", "cm"]

_FAR_METRES = 20  # few sources are as far away as this in metres, or as near in centimetres
_STATED: dict[str, DistanceUnit] = {"stated cm": "cm", "stated m": "m"}
_BY_CONVENTION: dict[str, DistanceUnit] = {"metres": "m", "distance": "cm"}


class FolderDistances:
    """Reads the distances of one folder's tables. If one puts the unit in doubt, it is in all.

    Args:
        tables: Each with the positions of its columns.
        unit: Settles such a doubt. A header that states a unit leaves none.
        need_unit: Whether an unsettled doubt is an error. Otherwise the distances are unknown.
        insist: Whether `unit` holds even where nothing is in doubt.
    """

    def __init__(
        self,
        tables: Sequence[tuple[Table, Mapping[str, int]]],
        unit: DistanceUnit | None,
        *,
        need_unit: bool,
        insist: bool,
    ) -> None:
        if unit not in (None, "m", "cm"):
            raise SELDError(f"the distance unit must be m or cm, not {unit!r}")
        self._unit, self._need_unit = unit, need_unit
        self._doubt = next(filter(None, (_doubt(*table) for table in tables)), None)
        self._settled = bool(self._doubt) or insist
        expected = {_BY_CONVENTION.get(_column(columns) or "") for _, columns in tables}
        if unit and not self._settled and expected - {None, unit}:
            warn(
                f"{tables[0][0].path.parent}: the distances fit the unit of their form, so {unit} "
                f"is not applied to them; to override that, name their column distance_{unit}"
            )

    def metres(self, table: Table, columns: Mapping[str, int]) -> np.ndarray:
        """NaN where there is none."""
        unknown = np.full(len(table), np.nan)
        if (name := _column(columns)) is None:
            return unknown
        values = table.numbers(columns[name], blank=0)
        unit = _STATED.get(name) or (self._unit if self._settled else None)
        if unit is None and self._doubt:
            if self._need_unit:
                raise SELDError(
                    f"{self._doubt}; say which unit they have with --distance-unit m or cm"
                )
            return unknown
        per_metre = 100 if (unit or _BY_CONVENTION[name]) == "cm" else 1
        return np.where(values > 0, values / per_metre, unknown)


def _column(columns: Mapping[str, int]) -> str | None:
    return next((name for name in (*_STATED, *_BY_CONVENTION) if name in columns), None)


def _doubt(table: Table, columns: Mapping[str, int]) -> str | None:
    if (name := _column(columns)) not in _BY_CONVENTION:
        return None
    try:
        values = table.numbers(columns[name], blank=0)
    except SELDError:  # which is reported when the file is read
        return None
    if not (values > 0).any():
        return None
    typical, expected = np.median(values[values > 0]), _BY_CONVENTION[name]
    if (typical >= _FAR_METRES) == (expected == "cm"):
        return None
    return f"{table.path}: the distances should be in {expected}, but are around {typical:g}"
