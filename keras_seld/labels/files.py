"""Label and prediction files, to and from `Events`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from keras_seld.labels.classes import Classes, class_key, class_names, find_classes
from keras_seld.labels.distances import DistanceUnit, FolderDistances
from keras_seld.labels.events import Events
from keras_seld.labels.formats import (
    OpenFormError,
    form_columns,
    form_names,
    has_header,
    header_columns,
    infer_form,
)
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND, MAX_CLASSES, MAX_LABEL_FRAMES
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import PathLike, atomic_output, find_files, refuse_to_replace
from keras_seld.utils.geometry import to_cartesian
from keras_seld.utils.tables import Table, is_number, read_table

MAX_ROWS = 20_000_000
EVENT_LIST_SUFFIX = ".events.csv"
"""Ends the name of the list for people that `predict` may write beside a label file."""


def find_label_files(folder: Path) -> list[Path]:
    """The label files at any depth of a folder."""
    files = find_files(folder, {".csv", ".tsv"})
    return [path for path in files if not path.name.endswith(EVENT_LIST_SUFFIX)]


def fold_number(name: str) -> int | None:
    match = re.match(r"fold(\d+)", name, re.IGNORECASE)
    return int(match[1]) if match else None


def read_labels(
    path: PathLike,
    *,
    classes: Classes | None = None,
    label_format: str | None = None,
    distance_unit: DistanceUnit | None = None,
) -> Events:
    """Read a label or prediction file in any of the forms of docs/formats.md.

    Args:
        path: A delimited text file.
        classes: Names or a count, to look names up in and to check numbers against. By default,
            those of a `classes.txt` in or above the file's folder.
        label_format: The form of a file with that many columns and no header. By default its
            values decide.
        distance_unit: "m" or "cm", unless a header states it. By default that of the form; but
            distances whose size contradicts that are read as unknown.
    """
    names = find_classes(Path(path)) if classes is None else class_names(classes)
    result = read_label_files(
        [Path(path)],
        classes=names,
        label_format=label_format,
        distance_unit=distance_unit,
        insist=True,
    )[Path(path)]
    if isinstance(result, SELDError):
        raise result
    return result


def read_label_files(
    paths: Iterable[Path],
    *,
    classes: Sequence[str] | None,
    label_format: str | None = None,
    distance_unit: DistanceUnit | None = None,
    need_unit: bool = False,
    insist: bool = False,
) -> dict[Path, Events | SELDError]:
    """Each file's events, or what is wrong with it. The form is decided once for a folder.

    `FolderDistances` explains the last three arguments.
    """
    results: dict[Path, Events | SELDError] = {}
    folders = defaultdict(list)
    for path in paths:
        folders[path.parent].append(path)
    for files in folders.values():
        tables, faults = _understand(files, label_format)
        results |= dict.fromkeys(files, Events(classes=classes)) | faults
        distances = FolderDistances(tables, distance_unit, need_unit=need_unit, insist=insist)
        for table, columns in tables:
            try:
                metres = distances.metres(table, columns)
                results[table.path] = _to_events(table, columns, classes, metres).replace(
                    classes=classes
                )
            except SELDError as error:
                results[table.path] = error
    return results


def has_label_form(path: Path) -> bool:
    """Whether a file is empty or has the columns of labels, whatever its values are."""
    fault = _understand([path], None)[1].get(path)
    return fault is None or isinstance(fault, OpenFormError)


def _understand(
    files: Sequence[Path], label_format: str | None
) -> tuple[list[tuple[Table, dict[str, int]]], dict[Path, SELDError]]:
    """Those of a folder's files that are not empty, with their columns; and what is wrong."""
    understood, faults = [], {}
    alike: dict[int, list[Table]] = defaultdict(list)
    for path in files:
        try:
            table = read_table(path)
            if has_header(table):
                understood.append((table, header_columns(table)))
            elif len(table):
                for column in range(2, table.usual_width):
                    table.numbers(column)  # so that one bad file does not fail the others
                alike[table.usual_width].append(table)
        except SELDError as error:
            faults[path] = error
    for width, tables in alike.items():
        form = label_format if label_format and len(form_names(label_format)) == width else None
        for table in tables:
            try:
                form = form or infer_form(tables)
                understood.append((table, form_columns(table, form)))
            except SELDError as error:
                faults[table.path] = error
    return understood, faults


def write_labels(
    path: PathLike, events: Events, *, label_format: str = "polar", overwrite: bool = False
) -> None:
    """Write events as a DCASE file without a header, with angles to a hundredth of a degree."""
    refuse_to_replace([Path(path)], overwrite=overwrite)
    metres = np.nan_to_num(events.distance_metres)
    values = {
        "frame": events.frame,
        "class": events.class_index,
        "source": events.source,
        "azimuth": events.azimuth_degrees.round(2) + 0.0,
        "elevation": events.elevation_degrees.round(2) + 0.0,
        "distance": (100 * metres).round(),
        "metres": metres.round(2),
        **dict(zip("xyz", events.direction.T.round(6) + 0.0, strict=True)),
    }
    rows = np.column_stack([values[name] for name in form_names(label_format)])
    with atomic_output(Path(path)) as draft:
        np.savetxt(draft, rows, fmt="%.10g", delimiter=",")


def _to_events(
    table: Table, columns: dict[str, int], classes: Sequence[str] | None, metres: np.ndarray
) -> Events:
    values = {
        "class_index": _class_indexes(table, columns["class"], classes),
        "direction": _directions(table, columns),
        "distance_metres": metres,
    }
    if "confidence" in columns:
        values["confidence"] = table.numbers(columns["confidence"], blank=1.0)
    if "frame" not in columns:
        return _spread_over_frames(table, columns, values)
    if "source" in columns:
        values["source"] = _indexes(table, columns["source"], "source", 2**31)
    return Events(_indexes(table, columns["frame"], "frame", MAX_LABEL_FRAMES), **values)


def _indexes(table: Table, column: int, name: str, limit: int) -> np.ndarray:
    values = table.numbers(column)
    table.require(values == np.round(values), column, f"{name} {{}} is not a whole number")
    table.require(
        (values >= 0) & (values < limit), column, f"{name} {{}} is outside 0 to {limit - 1}"
    )
    return values.astype(np.int64)


def _class_indexes(table: Table, column: int, classes: Sequence[str] | None) -> np.ndarray:
    cells = set() if table.only_numbers else set(table.columns[column])
    positions = (
        {class_key(name): index for index, name in enumerate(classes or ())} if cells else {}
    )
    named = table.header and all(class_key(cell) in positions for cell in cells)
    if not named and all(map(is_number, cells)):
        return _indexes(table, column, "class", len(classes) if classes else MAX_CLASSES)
    indexes = np.array([positions.get(class_key(text), -1) for text in table.texts(column)], int)
    known = listed(classes, most=15) if classes else "unknown: there is no classes.txt"
    if 2 * sum(map(is_number, cells)) > len(cells):
        table.numbers(column)  # mostly numbers: point at the cell that is not one
    table.require(indexes >= 0, column, f"'{{}}' is not a class; the classes are {known}")
    return indexes


def _directions(table: Table, columns: dict[str, int]) -> np.ndarray:
    if "azimuth" not in columns:
        vectors = np.column_stack([table.numbers(columns[axis]) for axis in "xyz"])
        lengths = np.linalg.norm(vectors, axis=1)
        table.require(lengths > 0, columns["x"], "x, y and z are all 0: no direction")
        return vectors
    azimuth, elevation = table.numbers(columns["azimuth"]), table.numbers(columns["elevation"])
    table.require(np.abs(azimuth) <= 360, columns["azimuth"], "azimuth {} is outside ±360")
    table.require(
        np.abs(elevation) <= 90,
        columns["elevation"],
        "elevation {} is outside ±90; are azimuth and elevation swapped?",
    )
    return to_cartesian((azimuth + 180) % 360 - 180, elevation)


def _spread_over_frames(
    table: Table, columns: dict[str, int], values: dict[str, np.ndarray]
) -> Events:
    """Turn rows with an onset and an offset into one row for each frame that they touch."""
    onset, offset = table.numbers(columns["onset"]), table.numbers(columns["offset"])
    longest = MAX_LABEL_FRAMES // LABEL_FRAMES_PER_SECOND
    table.require(onset >= 0, columns["onset"], "onset {} is negative")
    table.require(offset >= onset, columns["offset"], "offset {} is before the onset")
    table.require(offset <= longest, columns["offset"], f"offset {{}} is beyond {longest} s")
    first = np.floor(onset * LABEL_FRAMES_PER_SECOND + 1e-6).astype(np.int64)
    lengths = np.maximum(np.ceil(offset * LABEL_FRAMES_PER_SECOND - 1e-6).astype(int) - first, 1)
    table.require(
        lengths.cumsum() <= MAX_ROWS, columns["offset"], f"more than {MAX_ROWS} frames of events"
    )
    order = np.lexsort([*values["direction"].T, lengths, values["class_index"], first])
    rows = np.repeat(order, lengths[order])
    starts = np.repeat(lengths[order].cumsum() - lengths[order], lengths[order])
    return Events(
        frame=first[rows] + np.arange(len(rows)) - starts,
        source=np.argsort(order)[rows],
        **{name: column[rows] for name, column in values.items()},
    )
