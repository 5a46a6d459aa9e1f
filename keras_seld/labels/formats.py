"""What the columns of a label file mean: from its header, its values, or the format's name."""

from collections.abc import Sequence

import numpy as np

from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.tables import ANGLE_SPELLINGS, Table

FORMAT_COLUMNS = {
    "polar": ("frame", "class index", "source", "azimuth", "elevation"),
    "polar-distance": ("frame", "class index", "source", "azimuth", "elevation", "distance"),
    "submission": ("frame", "class index", "azimuth", "elevation"),
    "submission-distance": ("frame", "class index", "azimuth", "elevation", "distance"),
    "cartesian": ("frame", "class index", "source", "x", "y", "z"),
    "cartesian-distance": ("frame", "class index", "source", "x", "y", "z", "dist"),
    "dcase2025": ("frame", "class index", "source", "azimuth", "distance", "onscreen"),
}
"""The columns of files without a header. `distance` is in centimetres, and `dist` in metres."""

HEADERS = {"dcase2025": "frame,class,source,azimuth,distance,onscreen"}
SUBMISSIONS = ("submission", "submission-distance", "dcase2025")
"""The formats that the challenge takes: whole degrees, in a folder with nothing else."""

METRES_SPELLINGS = ("distancem", "distancemetres", "distancemeters", "distm", "distanceinm")
COLUMN_SPELLINGS = {
    "frame": ("frame", "frameindex", "framenumber", "frameidx", "frameid", "labelframe"),
    "class": (
        *("class", "classname", "classid", "eventlabel", "label", "eventclass"),
        *("soundeventrecording", "event", "sound", "name"),
        *("annotation", "species", "commonname", "speciescode", "type", "calltype"),
    ),
    "class index": ("classindex", "classidx", "activeclassindex"),
    "source": ("source", "sourceid", "sourceindex", "sourcenumber", "sourcenumberindex", "track"),
    "onset": ("onset", "onsettime", "start", "starttime", "begin", "begintime"),
    "offset": ("offset", "offsettime", "end", "endtime", "stop"),
    **ANGLE_SPELLINGS,
    "distance_cm": ("distancecm", "distcm", "distanceincm"),
    "distance_m": METRES_SPELLINGS,
    **{name: (name,) for name in ("distance", "dist", "confidence", "x", "y", "z")},
    **{name: (name,) for name in ("onscreen", "selection", "view")},
}

FAR_METRES = 20
"""Few sources are as far away as this in metres, or as near in centimetres."""

_LONGEST_VECTOR = 2.0  # three tanh outputs reach the square root of 3
_LARGEST_USUAL_SOURCE = 9
_MOST_ROWS = 0.75  # if as many fit a format, the others may be mistakes


class AmbiguousFormatError(SELDError):
    """The values fit more than one format."""


def header_columns(table: Table) -> dict[str, int]:
    """The position of each column that the table's header names."""
    found = table.find_columns(COLUMN_SPELLINGS)
    timed = "frame" not in found and ("onset" in found or "offset" in found)
    direction: Sequence[str] = ()
    if "azimuth" in found or "elevation" in found:
        # A title that is not understood may be a misspelt elevation.
        level = "onscreen" in found or len(found) == table.width
        direction = ("azimuth",) if level else ("azimuth", "elevation")
    elif found.keys() & set("xyz"):
        direction = "xyz"
    table.require_columns(
        found,
        [
            *(("onset", "offset") if timed else ("frame",)),
            "class index" if "class index" in found else "class",
            *direction,
        ],
    )
    return found


def column_names(label_format: str) -> tuple[str, ...]:
    """The columns of a format, in order."""
    if label_format not in FORMAT_COLUMNS:
        raise SELDError(
            f"unknown label format {label_format!r}; choose from {listed(FORMAT_COLUMNS)}"
        )
    return FORMAT_COLUMNS[label_format]


def format_columns(table: Table, label_format: str) -> dict[str, int]:
    """The position of each column of a table without a header."""
    names = column_names(label_format)
    if table.width != len(names):
        table.fail(
            next(row for row, cell in enumerate(table.texts(-1)) if cell),
            f"{table.width} columns, but the {label_format} format has {len(names)}",
        )
    return {name: position for position, name in enumerate(names)}


def infer_format(tables: Sequence[Table]) -> str:
    """The one format of tables that have the same `usual_width` and no header."""
    first, width = tables[0], tables[0].usual_width
    if width in (4, 7):
        return "submission" if width == 4 else "cartesian-distance"
    if width not in (5, 6):
        first.fail(0, f"{width} columns; label files without a header have 4 to 7")
    last_three = (
        np.concatenate([table.numbers(column) for table in tables])
        for column in range(width - 3, width)
    )
    formats = _five_column_formats(*last_three) if width == 5 else _six_column_formats(*last_three)
    if len(formats) > 1:
        raise AmbiguousFormatError(
            f"{first.path}: its columns could be "
            + " or ".join(f"{name} ({listed(FORMAT_COLUMNS[name][2:])})" for name in formats)
            + "; say which with `label_format`"
        )
    return formats[0]


def _five_column_formats(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> list[str]:
    """The possible formats, if a, b and c are the last three columns."""
    polar, submission = (a >= 0) & (a % 1 == 0) & (np.abs(c) <= 90), _is_polar_distance(a, b, c)
    usual_sources = np.isin(a, range(_LARGEST_USUAL_SOURCE + 1)).all()
    if not submission.all():
        mostly_submission = submission.mean() > max(polar.mean(), _MOST_ROWS) and not usual_sources
        return ["submission-distance" if mostly_submission else "polar"]
    if polar.all() and (usual_sources or c[c > 0].min(initial=90) < FAR_METRES or not c.any()):
        return ["polar"]
    if usual_sources or polar.mean() > _MOST_ROWS:
        return ["polar", "submission-distance"]
    return ["submission-distance"]


def _six_column_formats(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> list[str]:
    """The possible formats, if a, b and c are the last three columns."""
    cartesian = np.sqrt(a * a + b * b + c * c) <= _LONGEST_VECTOR
    if cartesian.mean() <= _MOST_ROWS:
        return ["polar-distance"]
    fractional = (a % 1).any() or (b % 1).any()
    if not _is_polar_distance(a, b, c).all() or (fractional and cartesian.all()):
        return ["cartesian"]
    return ["polar-distance", "cartesian"]


def _is_polar_distance(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """For each row, whether its values can be an azimuth, an elevation and a distance."""
    return (np.abs(a) <= 360) & (np.abs(b) <= 90) & (c >= 0)
