"""What the columns of a label file mean: from its header, its values, or the form's name."""

from collections.abc import Sequence

import numpy as np

from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.tables import Table

FORMS = {
    "polar": ("frame", "class", "source", "azimuth", "elevation"),
    "polar-distance": ("frame", "class", "source", "azimuth", "elevation", "distance"),
    "submission": ("frame", "class", "azimuth", "elevation"),
    "submission-distance": ("frame", "class", "azimuth", "elevation", "distance"),
    "cartesian": ("frame", "class", "source", "x", "y", "z"),
    "cartesian-distance": ("frame", "class", "source", "x", "y", "z", "metres"),
}
"""The columns of files without a header. `distance` is in centimetres."""

ANGLE_SPELLINGS = {
    "azimuth": ("azimuth", "azi", "az"),
    "elevation": ("elevation", "elev", "ele", "el"),
}
METRES_SPELLINGS = ("distancem", "distancemetres", "distancemeters", "distm", "distanceinm")
_SPELLINGS = {
    "frame": ("frame", "frameindex", "framenumber", "frameidx", "frameid", "labelframe"),
    "class": (
        *("class", "classname", "classindex", "classid", "classidx", "activeclassindex"),
        *("eventlabel", "label", "eventclass", "soundeventrecording", "event", "sound", "name"),
    ),
    "source": ("source", "sourceid", "sourceindex", "sourcenumber", "sourcenumberindex", "track"),
    "onset": ("onset", "onsettime", "start", "starttime", "begin"),
    "offset": ("offset", "offsettime", "end", "endtime", "stop"),
    **ANGLE_SPELLINGS,
    "stated cm": ("distancecm", "distcm", "distanceincm"),
    "stated m": METRES_SPELLINGS,
    "distance": ("distance",),
    "metres": ("dist",),
    "confidence": ("confidence",),
    "x": ("x",),
    "y": ("y",),
    "z": ("z",),
}

_LONGEST_VECTOR = 2.0  # three tanh outputs reach the square root of 3
_LARGEST_USUAL_SOURCE = 9


class OpenFormError(SELDError):
    """The values fit more than one form."""


def has_header(table: Table) -> bool:
    """Words that name no column, and are fewer than the columns, are only a title."""
    return bool(table.header) and (all(table.header) or bool(table.find_columns(_SPELLINGS)))


def header_columns(table: Table) -> dict[str, int]:
    """The position of each column that the table's header names."""
    found = table.find_columns(_SPELLINGS)
    timed = "frame" not in found and ("onset" in found or "offset" in found)
    cartesian = "azimuth" not in found and "x" in found
    table.require_columns(
        found,
        [
            *(("onset", "offset") if timed else ("frame",)),
            "class",
            *("xyz" if cartesian else ("azimuth", "elevation")),
        ],
    )
    return found


def form_names(form: str) -> tuple[str, ...]:
    if form not in FORMS:
        raise SELDError(f"unknown label format {form!r}; choose from {listed(FORMS)}")
    return FORMS[form]


def form_columns(table: Table, form: str) -> dict[str, int]:
    """The position of each column of a table without a header."""
    names = form_names(form)
    if table.width != len(names):
        table.fail(
            _odd_row(table),
            f"{table.width} columns, but the {form} form has {len(names)}: {listed(names)}",
        )
    return {name: position for position, name in enumerate(names)}


def infer_form(tables: Sequence[Table]) -> str:
    """The one form of tables that have the same `usual_width` and no header."""
    first, width = tables[0], tables[0].usual_width
    if width in (4, 7):
        return "submission" if width == 4 else "cartesian-distance"
    if width not in (5, 6):
        first.fail(0, f"{width} columns; label files without a header have 4 to 7")
    a, b, c = (
        np.concatenate([table.numbers(column) for table in tables])
        for column in range(width - 3, width)
    )
    if width == 5:
        # One wild value is a mistake in its row; only many of them make another form.
        not_polar = (a < 0) | (a != np.round(a)) | (np.abs(c) > 90)
        if not_polar.mean() < 0.25 or np.abs(b).max() > 90 or c.min() < 0:
            return "polar"
        if a.min() < 0 or a.max() > _LARGEST_USUAL_SOURCE or (a != np.round(a)).any():
            return "submission-distance"
        open_forms = "polar (where an elevation is then out of range) or submission-distance"
    else:
        if (np.sqrt(a * a + b * b + c * c) > _LONGEST_VECTOR).mean() > 0.25:
            return "polar-distance"
        if c.min() <= 0 or (a != np.round(a)).any() or (b != np.round(b)).any():
            return "cartesian"
        open_forms = "polar-distance or cartesian"
    raise OpenFormError(
        f"{first.path}: its columns could be {open_forms}; say which with --label-format"
    )


def _odd_row(table: Table) -> int:
    """The first row that fills the last column."""
    return next(row for row, cell in enumerate(table.columns[-1]) if cell.strip())
