"""One row for each event, for people: as CSV, or as a label track for Audacity."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from keras_seld.labels.classes import Classes, chosen_classes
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
    """Write each unbroken run of one source as a row, with its mean values.

    A path that ends in `.txt` gets Audacity labels, and any other gets CSV with a header.
    """
    path, names = Path(path), events.classes
    if classes is not None:
        names = chosen_classes(classes, names, owner="the table of events")
    if names is None:
        raise SELDError("the events have no class names; pass `classes`")
    events = events.with_classes(names)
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
