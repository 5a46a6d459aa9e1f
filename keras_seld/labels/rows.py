"""From the rows of a label table to `Events`. Each row is read, or is an error."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from keras_seld.labels.classes import are_numbered, class_key, merge_classes
from keras_seld.labels.events import BLOCK_ROWS, Events
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND, MAX_CLASSES, MAX_LABEL_FRAMES
from keras_seld.utils.errors import listed
from keras_seld.utils.geometry import to_cartesian
from keras_seld.utils.tables import Table, is_number

# `Events` has a row for each frame, so these keep its size in proportion to that of the file.
_FRAMES_PER_FILE = 2_000_000
_FRAMES_PER_ROW = 1_000
_MOST_FRAMES = 20_000_000

_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average)\W*", re.IGNORECASE)


def table_to_events(
    table: Table, columns: Mapping[str, int], classes: Sequence[str] | None, metres: np.ndarray
) -> Events:
    """The events of a table, whose columns stand at the given positions."""
    classes = classes or named_classes(table, columns)
    values = {
        "class_index": _class_indexes(table, columns, classes),
        "direction": _directions(table, columns),
        "distance_metres": metres,
    }
    if "confidence" in columns:
        values["confidence"] = table.numbers(columns["confidence"], blank=1.0)
    if "source" in columns:
        values["source"] = _sources(table, columns["source"])
    if "frame" in columns:
        frame = _indexes(table, columns["frame"], "frame", MAX_LABEL_FRAMES)
        return Events(frame, **values, classes=classes)

    first, lengths = _frame_spans(table, columns["onset"], columns["offset"])
    order = np.lexsort([*values["direction"].T, lengths, values["class_index"], first])
    values.setdefault("source", np.argsort(order))
    rows = np.repeat(order, lengths[order])
    starts = np.repeat(lengths[order].cumsum() - lengths[order], lengths[order])
    frame = first[rows] + np.arange(len(rows)) - starts
    return Events(frame, **{name: column[rows] for name, column in values.items()}, classes=classes)


def named_classes(table: Table, columns: Mapping[str, int]) -> tuple[str, ...] | None:
    """The classes that a table names, in alphabetical order; None if it gives them as numbers."""
    if "class index" in columns or not len(table) or table.is_numeric(columns["class"]):
        return None
    cells = table.texts(columns["class"])
    table.require(np.array(list(map(bool, cells))), columns["class"], "the class is missing")
    if _TOTAL.fullmatch(cells[-1]) and cells.count(cells[-1]) == 1:
        table.fail(-1, f"'{cells[-1]}' looks like a total; remove it, or list it in a classes.txt")
    return (
        None if any(map(is_number, cells)) else merge_classes([sorted(set(cells), key=class_key)])
    )


def _indexes(table: Table, column: int, name: str, limit: int) -> np.ndarray:
    values = table.numbers(column)
    table.require(values == np.round(values), column, f"{name} {{}} is not a whole number")
    table.require(
        (values >= 0) & (values < limit), column, f"{name} {{}} is outside 0 to {limit - 1}"
    )
    return values.astype(np.int32)


def _sources(table: Table, column: int) -> np.ndarray:
    """Under a header, sources may have names; they are then numbered in alphabetical order."""
    if table.header and not table.is_numeric(column):
        return np.unique(table.texts(column), return_inverse=True)[1]
    return _indexes(table, column, "source", 2**31)


def _class_indexes(
    table: Table, columns: Mapping[str, int], classes: Sequence[str] | None
) -> np.ndarray:
    """A number is a position in the list, unless the list has numbers as names."""
    column = columns["class index" if "class index" in columns else "class"]
    numbers_are_names = (
        "class index" not in columns
        and classes is not None
        and any(map(is_number, classes))
        and not are_numbered(classes)
    )
    if table.is_numeric(column) and not numbers_are_names:
        return _indexes(table, column, "class", len(classes) if classes else MAX_CLASSES)

    cells = table.texts(column)
    positions = {class_key(name): index for index, name in enumerate(classes or ())}
    indexes = np.array([positions.get(class_key(cell), -1) for cell in cells], np.int64)
    if not numbers_are_names and 2 * sum(map(is_number, cells)) > len(cells) and -1 in indexes:
        table.numbers(column)  # mostly numbers: point at the cell that is not one
    known = listed(classes, most=15) if classes else "not known, for want of a classes.txt"
    if numbers_are_names:
        known += "; if the column holds positions from 0 in place of names, call it class_index"
    table.require(indexes >= 0, column, f"'{{}}' is not a class; the classes are {known}")
    return indexes


def _directions(table: Table, columns: Mapping[str, int]) -> np.ndarray:
    if "azimuth" not in columns and "x" not in columns:
        return np.full((len(table), 3), np.nan)
    if "azimuth" not in columns:
        vectors = np.column_stack([table.numbers(columns[axis]) for axis in "xyz"])
        lengths = np.linalg.norm(vectors, axis=1)
        table.require(lengths > 0, columns["x"], "x, y and z are all 0: no direction")
        return vectors
    blank = np.nan if "onset" in columns else None  # an event that was added by hand may have none
    azimuth = table.numbers(columns["azimuth"], blank=blank)
    table.require(~(np.abs(azimuth) > 360), columns["azimuth"], "azimuth {} is outside ±360")
    elevation = 0 * azimuth
    if "elevation" in columns:
        column = columns["elevation"]
        elevation = table.numbers(column, blank=blank)
        cause = "give both azimuth and elevation, or neither"
        table.require(np.isnan(elevation) == np.isnan(azimuth), column, cause)
        cause = "elevation {} is outside ±90; are azimuth and elevation swapped?"
        table.require(~(np.abs(elevation) > 90), column, cause)
    vectors = np.empty((len(table), 3))
    for start in range(0, len(table), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        vectors[rows] = to_cartesian((azimuth[rows] + 180) % 360 - 180, elevation[rows])
    return vectors


def _frame_spans(table: Table, onset: int, offset: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the first label frame that it touches, and how many it touches."""
    start, end = table.numbers(onset), table.numbers(offset)
    longest = MAX_LABEL_FRAMES // LABEL_FRAMES_PER_SECOND
    table.require(start >= 0, onset, "onset {} is negative")
    table.require(end >= start, offset, "offset {} is before the onset")
    table.require(end <= longest, offset, f"offset {{}} is beyond {longest} s")
    first = np.floor(start * LABEL_FRAMES_PER_SECOND + 1e-6).astype(np.int64)
    lengths = np.maximum(np.ceil(end * LABEL_FRAMES_PER_SECOND - 1e-6).astype(np.int64) - first, 1)
    limit = min(_FRAMES_PER_FILE + _FRAMES_PER_ROW * len(table), _MOST_FRAMES)
    table.require(
        lengths.cumsum() <= limit,
        offset,
        f"with offset {{}}, the events last over {limit // LABEL_FRAMES_PER_SECOND // 3600} hours "
        "in all; give the times in seconds or, if they are, split the recording and its labels",
    )
    return first, lengths
