"""The label tracks of Audacity and the selection tables of Raven, as ordinary tables."""

import re
from pathlib import Path

from keras_seld.utils.constants import CLASSES_FILE
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import read_text
from keras_seld.utils.tables import Table, is_number

_ENDING = re.compile(r"(\.audacity|\.Table\.\d+\.selections|\.selections)?\.\w+$", re.IGNORECASE)
_FIRST_ROW = re.compile(
    rb'^\W*(\d[\d.,e+-]*[" ]*\t[" .]*\d[\d.,e+-]*[" ]*(\t|\r?$)|Selection[" ]*(\t|[;,]\W*View))',
    re.MULTILINE | re.IGNORECASE,
)
_ANGLES = re.compile(r"\s*\((-?[\d.]+)\s*°?,\s*(-?[\d.]+)\s*°?\)$")
_HEAD_BYTES = 1024


def recording_stem(labels: Path) -> str:
    """The name of the recording that a label file is for, without any program's ending."""
    return _ENDING.sub("", labels.name) if labels.suffix.lower() == ".txt" else labels.stem


def is_annotation_file(path: Path) -> bool:
    """Whether a text file is empty, or begins as one of Audacity or Raven does."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).replace(b"\0", b"")
    return path.name.lower() != CLASSES_FILE and bool(not head.strip() or _FIRST_ROW.search(head))


def has_predicted_directions(path: Path) -> bool:
    """Whether an Audacity track has labels that still carry the angles which `predict` wrote."""
    track = read_label_track(path) if path.suffix.lower() == ".txt" else None
    return track is not None and any(track.texts(track.header.index("azimuth")))


def read_label_track(path: Path) -> Table | None:
    """The labels of an Audacity track, or None if the file is another kind of table.

    A label such as `dog (70°, 3°)`, as this package writes it, gives a direction too.
    """
    lines = {n: line for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip()}
    cells = {n: [c.strip(' "') for c in line.strip().split("\t")] for n, line in lines.items()}
    timed = [n for n, row in cells.items() if len(row) > 1 and all(map(is_number, row[:2]))]
    if not timed or any(len(cells[n]) > 3 or (n < timed[0] and len(cells[n]) > 1) for n in cells):
        return None
    rows = {}
    for number, row in cells.items():
        if number < timed[0] or row[0] == "\\":  # a title; the frequencies of the label above
            continue
        if len(row) < 3 or not row[2]:
            raise SELDError(f"{path}, line {number}: expected a start, an end and a class's name")
        angles = _ANGLES.search(name := row[2].strip())
        rows[number] = (*row[:2], _ANGLES.sub("", name), *(angles.groups() if angles else ("", "")))
    header = ("onset", "offset", "class", "azimuth", "elevation")
    return Table(path, header, list(zip(*rows.values(), strict=True)), list(rows))
