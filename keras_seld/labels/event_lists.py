"""One row for each event, for people: as CSV, or as a label track for Audacity."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from keras_seld.labels.classes import Classes
from keras_seld.labels.events import Events
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import PathLike, refuse_to_replace, write_text
from keras_seld.utils.geometry import to_polar
from keras_seld.utils.tables import format_rows

_HEADER = ("class", "onset", "offset", "azimuth", "elevation", "confidence", "distance_m")


def write_event_list(
    path: PathLike, events: Events, classes: Classes | None = None, *, overwrite: bool = False
) -> None:
    """Write a list for people: each unbroken run of one source is a row, with its mean values.

    Args:
        path: The file to write. One that ends in `.txt` gets a label track for Audacity. Any
            other gets CSV with a header, which `read_labels` can read.
        events: The `Events` of one recording.
        classes: The class names, or their count. Defaults to the events' own.
        overwrite: Whether an existing file may be replaced. Defaults to `False`.

    Raises:
        SELDError: If the file exists, or the classes have no names.

    Example:
        >>> events = keras_seld.Events.from_polar([3, 4], 0, 0, 90, 0, classes=["dog"])
        >>> keras_seld.write_event_list("events.csv", events)
        >>> print(open("events.csv").read().strip())
        class,onset,offset,azimuth,elevation,confidence
        dog,0.3,0.5,90,0,1.0
    """
    path = Path(path)
    events = events if classes is None else events.with_classes(classes)
    if (names := events.classes) is None:
        raise SELDError("the events have no class names; pass `classes`")
    refuse_to_replace([path], overwrite=overwrite)
    columns = len(_HEADER) - (not np.isfinite(events.distance_metres).any())
    rows = sorted(_runs(events, names), key=lambda run: run[1])
    if path.suffix.lower() == ".txt":
        text = "".join(
            f"{onset:.6f}\t{offset:.6f}\t{' '.join(name.split())} ({azimuth}°, {elevation}°)\n"
            for name, onset, offset, azimuth, elevation, *_ in rows
        )
    else:
        text = format_rows(row[:columns] for row in (_HEADER, *rows))
    write_text(path, text)


def _runs(
    events: Events, names: Sequence[str]
) -> Iterator[tuple[str, float, float, int, int, float, float | None]]:
    order = np.lexsort([events.frame, events.source, events.class_index])
    keys = np.column_stack([events.class_index, events.source, events.frame])[order]
    breaks = np.flatnonzero((np.diff(keys, axis=0) != [0, 0, 1]).any(axis=1)) + 1
    for rows in np.split(order, breaks) if len(order) else ():
        azimuth, elevation = to_polar(events.direction[rows].sum(axis=0))
        metres = events.distance_metres[rows]
        metres = metres[np.isfinite(metres)]
        yield (
            names[events.class_index[rows[0]]],
            int(events.frame[rows[0]]) / LABEL_FRAMES_PER_SECOND,
            int(events.frame[rows[-1]] + 1) / LABEL_FRAMES_PER_SECOND,
            round(float(azimuth)),
            round(float(elevation)),
            round(float(events.confidence[rows].mean()), 2),
            round(float(metres.mean()), 2) if len(metres) else None,
        )
