"""One row for each whole event, for people: as CSV, for Audacity, or for Raven."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TypeAlias

from keras_seld.labels.classes import Classes
from keras_seld.labels.events import Events
from keras_seld.labels.whole_events import WholeEvent, whole_events
from keras_seld.utils.constants import SAMPLE_RATE
from keras_seld.utils.files import PathLike, refuse_to_replace, write_text
from keras_seld.utils.tables import as_written, format_rows, is_number

Row: TypeAlias = Mapping[str, Any]

RAVEN_SUFFIX = ".selections.txt"

_ALWAYS = ("class", "onset", "offset", "azimuth", "elevation", "confidence")
_TEXTS = ("file", "class", "clip")
_RAVEN_TITLES = {
    "azimuth": "Azimuth",
    "elevation": "Elevation",
    "confidence": "Confidence",
    "distance_m": "Distance (m)",
    "bearing": "Bearing",
    "clock_time": "Clock Time",
}


def write_event_list(
    path: PathLike,
    events: Events | Sequence[WholeEvent],
    classes: Classes | None = None,
    *,
    overwrite: bool = False,
) -> None:
    """Write a list for people, with a row for each whole event.

    Args:
        path: The file to write. One that ends in `.selections.txt` gets a selection table for
            Raven, and another `.txt` file a label track for Audacity. Any other gets CSV with a
            header. `read_labels` reads all three.
        events: A list of `WholeEvent`; or the `Events` of one recording, in which each unbroken
            run of one source is an event.
        classes: The class names of `Events`, or their count. Defaults to their own.
        overwrite: Whether an existing file may be replaced. Defaults to `False`.

    Raises:
        SELDError: If the file exists, or the classes have no names.

    Example:
        >>> events = keras_seld.Events.from_polar([3, 4], 0, 0, 90, 0, classes=["dog"])
        >>> keras_seld.write_event_list("events.csv", events)
        >>> print(open("events.csv").read().strip())
        class,onset,offset,azimuth,elevation,confidence,id
        dog,0.3,0.5,90,0,1.0,1
    """
    path = Path(path)
    if isinstance(events, Events):
        events = whole_events(events if classes is None else events.with_classes(classes))
    refuse_to_replace([path], overwrite=overwrite)
    write_text(path, format_event_list(path.name, event_rows(events)))


def event_rows(
    events: Sequence[WholeEvent],
    *,
    heading_degrees: float | None = None,
    start_time: datetime | None = None,
) -> list[dict[str, Any]]:
    """The values of each event, with its compass bearing and its clock time if those are known."""
    rows = [event.to_dict() for event in events]
    for row in rows:
        if heading_degrees is not None:  # azimuths grow to the left, and bearings to the right
            row["bearing"] = round(heading_degrees - row["azimuth"]) % 360
        if start_time:
            onset = start_time + timedelta(seconds=row["onset"])
            row["clock_time"] = onset.isoformat(" ", "milliseconds")[:-2]
    return rows


def format_event_list(name: str, rows: Sequence[Row]) -> str:
    """The text of a list, in the format that the file's name asks for."""
    if name.lower().endswith(RAVEN_SUFFIX):
        return _raven_table(rows)
    if name.lower().endswith(".txt"):
        return "".join(map(_audacity_label, rows))
    columns = _filled_columns(rows)
    return format_rows([columns, *([row.get(key) for key in columns] for row in rows)])


def parse_event_list(text: str) -> list[dict[str, Any]]:
    """The rows of a CSV list that `format_event_list` wrote."""

    def value(key: str, cell: str) -> Any:
        return json.loads(cell) if key not in _TEXTS and is_number(cell) else as_written(cell)

    rows = csv.DictReader(io.StringIO(text))
    return [{key: value(key, cell) if cell else None for key, cell in row.items()} for row in rows]


def _filled_columns(rows: Sequence[Row]) -> list[str]:
    filled = {key for row in rows for key, value in row.items() if value is not None}
    keys = dict.fromkeys([*(key for row in rows for key in row), *_ALWAYS])
    return [key for key in keys if key in filled or key in _ALWAYS]


def _audacity_label(row: Row) -> str:
    angles = "" if row["azimuth"] is None else f" ({row['azimuth']}°, {row['elevation']}°)"
    return f"{row['onset']:.6f}\t{row['offset']:.6f}\t{' '.join(row['class'].split())}{angles}\n"


def _raven_table(rows: Sequence[Row]) -> str:
    extras = [key for key in _filled_columns(rows) if key in _RAVEN_TITLES]
    header = ["Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)"]
    header += ["High Freq (Hz)", "Annotation", *(_RAVEN_TITLES[key] for key in extras)]
    table = [
        [
            *(row["id"], "Spectrogram 1", 1, row["onset"], row["offset"], 0, SAMPLE_RATE // 2),
            " ".join(row["class"].split()),
            *(row.get(key) for key in extras),
        ]
        for row in rows
    ]
    return format_rows([header, *table], delimiter="\t")
