"""Label and prediction files, to and from `Events`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from keras_seld.labels.annotations import is_annotation_file, read_label_track
from keras_seld.labels.class_files import LABEL_SUFFIXES, find_classes
from keras_seld.labels.classes import Classes, chosen_classes, class_key, merge_classes
from keras_seld.labels.distances import (
    DistanceUnit,
    check_unit,
    read_metres,
    unit_conflict,
    usual_unit,
)
from keras_seld.labels.events import Events
from keras_seld.labels.formats import (
    COLUMN_SPELLINGS,
    HEADERS,
    SUBMISSIONS,
    column_names,
    format_columns,
    header_columns,
    infer_format,
)
from keras_seld.labels.rows import named_classes, table_to_events
from keras_seld.utils.ambiguity import LEFT_RIGHT
from keras_seld.utils.errors import SELDError, warn
from keras_seld.utils.files import PathLike, atomic_output, find_files, refuse_to_replace
from keras_seld.utils.tables import Table, read_table

EVENT_LIST_SUFFIX = ".events.csv"
"""Ends the name of the list for people that `predict` may write beside a label file."""


class _LabelTable(NamedTuple):
    table: Table
    columns: dict[str, int]
    unit_conflict: str | None


def find_label_files(folder: Path) -> list[Path]:
    """The label files at any depth of a folder."""
    return [
        path
        for path in find_files(folder, {*LABEL_SUFFIXES, ".txt"})
        if not path.name.endswith(EVENT_LIST_SUFFIX)
        and (path.suffix.lower() != ".txt" or is_annotation_file(path))
    ]


def without_side_files(namesakes: Sequence[Path]) -> list[Path]:
    """Of one recording's label files, those of Audacity and Raven count only if they are alone."""
    return [path for path in namesakes if path.suffix.lower() != ".txt"] or list(namesakes)


def classes_named_in(paths: Sequence[Path]) -> tuple[str, ...] | None:
    """The class names in some label files, in alphabetical order; None if any gives numbers."""
    tables, _ = _parse_tables(paths, None)
    try:
        lists = [named_classes(table, columns) for table, columns, _ in tables if len(table)]
    except SELDError:
        return None
    names = sorted((name for some in lists for name in some or ()), key=class_key)
    return merge_classes([names]) if all(lists) else None


def fold_number(name: str) -> int | None:
    """The fold that a name such as `fold3_room21_mix001` starts with."""
    match = re.match(r"fold(\d+)", name, re.IGNORECASE)
    return int(match[1]) if match else None


def room_number(name: str) -> int | None:
    """The room in a name such as `fold3_room21_mix001`."""
    match = re.search(r"(?:^|_)room(\d+)", name, re.IGNORECASE)
    return int(match[1]) if match else None


def read_labels(
    path: PathLike,
    *,
    classes: Classes | None = None,
    label_format: str | None = None,
    distance_unit: DistanceUnit | None = None,
) -> Events:
    """Read a label or prediction file in any of the formats of docs/labels.md.

    Args:
        path: A file of delimited text.
        classes: The class names, or their count. Defaults to those of the `classes.txt` that
            belongs to the file. If that has the given names in another order, the file is read
            by it, and the events are renumbered.
        label_format: The format of a file that has no header and that many columns, such as
            `"polar-distance"`. By default, the values decide.
        distance_unit: `"m"` or `"cm"`, unless a header states the unit. Defaults to that of the
            format; distances whose size contradicts it are read as unknown, with a warning.

    Returns:
        The `Events`, with the class names if any are known. A direction that the file does not
        give is NaN.

    Raises:
        SELDError: If a row cannot be read, or the columns could be those of two formats.

    Example:
        >>> events = keras_seld.read_labels("recording.csv")
        >>> events.classes
        ('low', 'high')
        >>> events.frame[:4]
        array([0, 1, 2, 3])
    """
    path = Path(path)
    check_unit(distance_unit)
    own = names = find_classes(path)
    if classes is not None:
        names = chosen_classes(classes, own, owner=path)
        own = own if own and _numbered_differently(own, names) else names
    tables, errors = _parse_tables([path], label_format)
    if errors:
        raise errors[path]
    events = Events(classes=own)
    for table, columns, conflict in tables:
        if conflict and not distance_unit:
            warn(f"{conflict}; until then they are read as unknown")
        metres = read_metres(table, columns, distance_unit or ("unknown" if conflict else None))
        events = table_to_events(table, columns, own, metres)
    return events.with_classes(names) if names else events


def read_label_files(
    paths: Iterable[Path],
    *,
    classes: Sequence[str] | None,
    label_format: str | None = None,
    distance_unit: DistanceUnit | None = None,
    need_unit: bool = False,
) -> dict[Path, Events | SELDError]:
    """Each file's events, or what is wrong with it. The format is decided once for a folder.

    `distance_unit` applies to the folders in which some distances contradict their usual unit.
    Without it, their distances are unknown or, with `need_unit`, an error.
    """
    check_unit(distance_unit)
    results: dict[Path, Events | SELDError] = {}
    folders = defaultdict(list)
    for path in paths:
        folders[path.parent].append(path)
    for folder, files in folders.items():
        tables, errors = _parse_tables(files, label_format)
        results |= dict.fromkeys(files, Events(classes=classes)) | errors
        conflict = next((t.unit_conflict for t in tables if t.unit_conflict), None)
        unit: DistanceUnit | Literal["unknown"] | None = None
        if conflict:
            unit = distance_unit or "unknown"
        elif distance_unit and {usual_unit(t.columns) for t in tables} - {None, distance_unit}:
            warn(
                f"{folder}: the distances fit the unit of their format, so {distance_unit} is not "
                f"applied to them; to override that, name their column distance_{distance_unit}"
            )
        for table, columns, _ in tables:
            try:
                if need_unit and unit == "unknown" and usual_unit(columns):
                    raise SELDError(conflict)
                metres = read_metres(table, columns, unit)
                results[table.path] = table_to_events(table, columns, classes, metres)
            except SELDError as error:
                results[table.path] = error
    return results


def write_labels(
    path: PathLike, events: Events, *, label_format: str | None = None, overwrite: bool = False
) -> None:
    """Write events as a DCASE file: a row for each source in each frame, and no header.

    Classes are written as numbers. If a `classes.txt` belongs to the place of the file, named
    events are renumbered to follow it. None is written.

    Args:
        path: The file to write.
        events: The `Events` of one recording.
        label_format: A format of docs/labels.md. Defaults to `"polar-distance"` if any distance
            is known, and else to `"polar"`. Angles are written to a hundredth of a degree, but in
            whole degrees in `"submission"`, `"submission-distance"` and `"dcase2025"`.
        overwrite: Whether an existing file may be replaced. Defaults to `False`.

    Raises:
        SELDError: If the file exists, or if its `classes.txt` lacks one of the events' classes.

    Example:
        >>> events = keras_seld.Events.from_polar([7], 1, 0, 89.6, -10.2)
        >>> keras_seld.write_labels("out/a.csv", events, label_format="submission")
        >>> print(open("out/a.csv").read().strip())
        7,1,90,-10
    """
    path = Path(path)
    refuse_to_replace([path], overwrite=overwrite)
    if events.classes and (stated := find_classes(path, within=path.parent, predicted=True)):
        try:
            events = events.with_classes(stated)
        except SELDError as error:
            raise SELDError(
                f"{path} would be read by the classes.txt of its folder or dataset, but {error}; "
                "add them there, or write to another folder"
            ) from None
    known = np.isfinite(events.distance_metres)
    label_format = label_format or ("polar-distance" if known.any() else "polar")
    decimals = 0 if label_format in SUBMISSIONS else 2
    if np.isnan(events.direction).any():
        raise SELDError(f"{path}: this format needs directions; write_event_list does without")
    if label_format == "dcase2025":
        events = events.folded(LEFT_RIGHT)
    centimetres = np.where(known, 100 * events.distance_metres, 0).round()
    values = {
        "frame": events.frame,
        "class index": events.class_index,
        "source": events.source,
        "azimuth": events.azimuth_degrees.round(decimals),
        "elevation": events.elevation_degrees.round(decimals),
        "distance": centimetres,
        "dist": centimetres / 100,
        "onscreen": np.zeros(len(events)),
        **dict(zip("xyz", events.direction.T.round(6), strict=True)),
    }
    rows = np.column_stack([values[name] for name in column_names(label_format)])
    with atomic_output(path) as draft:
        header = HEADERS.get(label_format, "")
        np.savetxt(draft, rows + 0.0, "%.10g", ",", header=header, comments="")  # -0 + 0 is 0


def _numbered_differently(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether a name stands in both lists, at different positions."""
    positions = {class_key(name): index for index, name in enumerate(second)}
    return any(positions.get(class_key(name), index) != index for index, name in enumerate(first))


def _read_table(path: Path) -> Table:
    track = read_label_track(path) if path.suffix.lower() == ".txt" else None
    table = read_table(path, COLUMN_SPELLINGS) if track is None else track
    columns = table.find_columns(COLUMN_SPELLINGS)
    if "selection" in columns and "view" in columns:  # Raven has a row for each view and channel
        _, first_rows = np.unique(table.texts(columns["selection"]), return_index=True)
        return table.rows(sorted(first_rows))
    return table


def _parse_tables(
    files: Sequence[Path], label_format: str | None
) -> tuple[list[_LabelTable], dict[Path, SELDError]]:
    """Those of a folder's files that are not empty, with their columns; and what is wrong."""
    formats = {len(column_names(label_format)): label_format} if label_format else {}
    tables, errors = [], {}
    by_width: dict[int, list[Table]] = defaultdict(list)
    for path in files:
        try:
            table = _read_table(path)
            if not table.header and len(table):
                for column in range(2, table.usual_width):
                    table.numbers(column)  # so that one bad file does not fail the others
                by_width[table.usual_width].append(table)
            if table.header or len(table):
                tables.append(table)
        except SELDError as error:
            errors[path] = error
    parsed = []
    for table in tables:
        try:
            if table.header:
                columns = header_columns(table)
            else:
                if (width := table.usual_width) not in formats:
                    formats[width] = infer_format(by_width[width])
                columns = format_columns(table, formats[width])
            parsed.append(_LabelTable(table, columns, unit_conflict(table, columns)))
        except SELDError as error:
            errors[table.path] = error
    return parsed, errors
