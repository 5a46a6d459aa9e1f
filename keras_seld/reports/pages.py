"""Static HTML pages that need no server and no network. `page.js` draws their sections."""

import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, TypeAlias

from keras_seld.labels.event_lists import Row
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import refuse_to_replace

Section: TypeAlias = Mapping[str, Any]

_GENERATOR = b'<meta name="generator" content="keras_seld">'
_EVENT_TITLES = {
    "file": "Recording",
    "id": "Id",
    "class": "Class",
    "clock_time": "Clock time",
    "onset": "Onset (s)",
    "offset": "Offset (s)",
    "azimuth": "Azimuth",
    "elevation": "Elevation",
    "bearing": "Bearing",
    "distance_m": "Metres",
    "confidence": "Confidence",
    "clip": "Clip",
}
_TEXT_COLUMNS = ("file", "class", "clock_time", "clip")


def render_page(title: str, text: str, sections: Sequence[Section]) -> str:
    """The whole page. Its data is JSON in which no text can end the script that holds it."""
    data = json.dumps({"title": title, "text": text, "sections": sections}, separators=(",", ":"))
    template, script = (
        files(__package__).joinpath(name).read_text("utf-8") for name in ("page.html", "page.js")
    )
    return Template(template).substitute(data=data.replace("<", "\\u003c"), script=script)


def table_section(title: str, text: str, rows: Sequence[Mapping[str, Any]]) -> Section:
    """A table with a column for each key of the rows. The first holds names, the others numbers."""
    columns = [{"key": key, "title": key, "number": bool(i)} for i, key in enumerate(rows[0])]
    return {"kind": "table", "title": title, "text": text, "columns": columns, "rows": rows}


def review_page(name: str, recordings: Sequence[str], rows: Sequence[Row]) -> str:
    """The events of a folder: a timeline, a map, and a table with a player for each clip."""
    present = {key for row in rows for key in row}
    columns = [
        {"key": key, "title": title, "number": key not in _TEXT_COLUMNS}
        for key, title in _EVENT_TITLES.items()
        if key in present
    ]
    text = (
        "These events are model-labelled. Click one in a picture to hear it, or a title to sort. "
        "Angles are in degrees."
    )
    section = {"kind": "events", "columns": columns, "rows": rows, "files": recordings}
    return render_page(f"Sound events in {name}", text, [section])


def require_page_free(path: Path, *, overwrite: bool) -> None:
    """Raise unless a page may be written there: it replaces nothing but an earlier one."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise SELDError(f"{path}: a report's name must end in .html")
    if path.exists() and not (path.is_file() and _GENERATOR in path.read_bytes()[:1000]):
        raise SELDError(f"{path}: is not an earlier report, and is never replaced; choose another")
    refuse_to_replace([path], overwrite=overwrite)
