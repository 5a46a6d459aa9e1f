"""Delimited text as people and spreadsheets save it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice, takewhile, zip_longest
from pathlib import Path
from typing import NoReturn, TypeAlias

import numpy as np

from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import read_text

Spellings: TypeAlias = Mapping[str, Iterable[str]]
"""For each column, the titles that it may have, in lower-case letters only."""

ANGLE_SPELLINGS = {
    "azimuth": ("azimuth", "azi", "az"),
    "elevation": ("elevation", "elev", "ele", "el"),
}

_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_UNIT = re.compile(r"[\s_(\[]+(in[\s_]+)?(s|secs?|seconds|degs?|degrees|°)[)\]]?$")
_PLAIN_NUMBER = str.maketrans({",": ".", "\u2212": "-", "°": ""})
_THOUSANDS = re.compile(r"\s*[1-9]\d{0,2},\d{3}\s*")
_PLAIN_HEADER = re.compile(r"([A-Za-z_]+(,[A-Za-z_]+)+)\n")
_MOST_TITLE_LINES = 50
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Table:
    """The cells of a file, by column, with the line on which each row stands.

    A column holds text, or numbers if the whole file is plain numbers.

    Attributes:
        header: The title of each column; empty if there is no header.
        width: How many columns there are.
        usual_width: How many cells most rows have.
    """

    def __init__(
        self,
        path: Path,
        header: Sequence[str],
        columns: Sequence[Sequence[str] | np.ndarray],
        lines: Sequence[int],
    ) -> None:
        self.path, self.header, self.lines = path, header, lines
        self._columns = columns
        self._numbers = {i: c for i, c in enumerate(columns) if isinstance(c, np.ndarray)}
        self.width = len(columns)
        self.usual_width = sum(
            isinstance(column, np.ndarray) or 2 * column.count("") < len(lines)
            for column in columns
        )

    def __len__(self) -> int:
        return len(self.lines)

    def fail(self, row: int, cause: str) -> NoReturn:
        """Raise an error that names the file and the row's line."""
        raise SELDError(f"{self.path}, line {self.lines[row]}: {cause}")

    def require(self, good: np.ndarray, column: int, cause: str) -> None:
        """Fail at the first row that is not good. `{}` in the cause stands for its cell."""
        if not good.all():
            row = int(np.argmin(good))
            self.fail(row, cause.replace("{}", self.texts(column)[row], 1))

    def find_columns(self, spellings: Spellings) -> dict[str, int]:
        """The positions of the columns that the header names, by the keys of `spellings`."""
        found = _named_columns(self.header, spellings)
        if twice := [key for key, positions in found.items() if len(positions) > 1]:
            raise SELDError(f"{self.path}: two columns of the header are named {twice[0]}")
        return {key: positions[0] for key, positions in found.items()}

    def require_columns(self, found: Mapping[str, int], needed: Iterable[str]) -> None:
        """Fail unless the header has the needed columns, and a title for the last cell of a row."""
        if missing := [key for key in needed if key not in found]:
            raise SELDError(
                f"{self.path}: the header has no column for {listed(missing)} "
                f"(in seconds or degrees); it has {listed(self.header) or 'none'}"
            )
        if not self.header[-1]:
            blank = np.array([not cell for cell in self.texts(-1)])
            self.require(blank, -1, "more cells than the header has, the last being '{}'")

    def rows(self, kept: Sequence[int]) -> "Table":
        """A table of some of the rows."""
        columns = [[column[row] for row in kept] for column in map(self.texts, range(self.width))]
        return Table(self.path, self.header, columns, [self.lines[row] for row in kept])

    def texts(self, column: int) -> list[str]:
        """A column of text, without the apostrophes that `format_rows` adds."""
        if isinstance(cells := self._columns[column], np.ndarray):
            if not self.header:
                return [f"{value:.15g}" for value in cells]
            lines = read_text(self.path).split("\n")  # under a header, "007" may be a name
            cells = [lines[number - 1].split(",")[column] for number in self.lines]
        return [as_written(cell.strip()) for cell in cells]

    def is_numeric(self, column: int) -> bool:
        """Whether each cell of a column is a number."""
        return bool(np.isfinite(self._parse(column)).all())

    def numbers(self, column: int, *, blank: float | None = None) -> np.ndarray:
        """A column of finite numbers, with decimal points or commas. Empty cells give `blank`."""
        values = self._parse(column).astype(float)
        good = np.isfinite(values)
        if blank is not None and not good.all():
            empty = np.array([not cell for cell in self.texts(column)])
            values[empty], good = blank, good | empty
        if not good.all():
            cause = f"'{{}}' in column {column + 1} is not a number"
            if is_number(self.texts(column)[int(np.argmin(good))]):
                cause = "the comma in '{}' could mark decimals or thousands; write 1.5 or 1500"
            self.require(good, column, cause)
        return values

    def _parse(self, column: int) -> np.ndarray:
        if column not in self._numbers:
            self._numbers[column] = _to_floats(list(self._columns[column]))
        return self._numbers[column]


def as_written(cell: str) -> str:
    """A cell without the apostrophe that `format_rows` may have put before it."""
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(_FORMULA_STARTS) else cell


def is_number(cell: str) -> bool:
    """Whether a cell is written as a number."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def _to_floats(cells: Sequence[str]) -> np.ndarray:
    """NaN for what is not a number, or has a comma that may stand for thousands."""
    try:
        return np.fromiter(map(float, cells), float, len(cells))
    except ValueError:
        plain = [cell.translate(_PLAIN_NUMBER) for cell in cells]
        values = np.array([float(cell) if is_number(cell) else np.nan for cell in plain])
        commas = [cell for cell in cells if "," in cell]
        grouped = len(commas) < len(cells) and all(map(_THOUSANDS.fullmatch, commas))
        if grouped or any("." in cell for cell in cells):
            values[["," in cell for cell in cells]] = np.nan
        return values


def read_table(path: Path, spellings: Spellings = ANGLE_SPELLINGS) -> Table:
    """Read cells that are separated by tabs, semicolons, commas, bars or spaces.

    Blank rows, empty columns at the sides and titles are dropped. The header is the line that
    names most of the columns in `spellings`, and every line after it is a row.
    """
    text = read_text(path).rstrip("\n")
    titles = match[1].split(",") if (match := _PLAIN_HEADER.match(text)) else []
    titles = titles if len(_named_columns(titles, spellings)) >= 2 else []
    numbers = _plain_numbers(text, has_header=bool(titles))
    if numbers and len(titles) in (0, len(numbers)):
        first = 1 + bool(titles)
        return Table(path, titles, numbers, range(first, first + len(numbers[0])))

    lines = text.split("\n")
    rows = _split_lines(path, lines)
    header = _pop_header(rows, spellings)
    if not rows and not header and any(map(str.isalnum, "".join(lines))):
        raise SELDError(f"{path}, line 1: neither a header nor a row of numbers")
    # The last row is the header, so that it is padded and trimmed with the others.
    columns = list(zip_longest(*rows.values(), header, fillvalue=""))
    used = [index for index, column in enumerate(columns) if any(map(str.strip, column))]
    columns = columns[min(used, default=0) : max(used, default=-1) + 1]
    header = [column[-1].strip() for column in columns] if header else []
    return Table(path, header, [column[:-1] for column in columns], list(rows))


def _plain_numbers(text: str, *, has_header: bool) -> list[np.ndarray]:
    """The columns of text that is only numbers and commas, as programs write it; or else none."""
    start = text.find("\n") + 1 if has_header else 0
    if not text[start : start + 1].isdigit() or "\n\n" in text:
        return []
    file = io.BytesIO(text.encode())  # a string for each line would take five times the memory
    file.seek(start)
    cells = file.readline().rstrip(b"\n").split(b",")
    # Whole numbers are parsed faster, and take half the space.
    whole = ["i4" if cell.lstrip(b"-").isdigit() else "f8" for cell in cells]
    for dtypes in (whole, ["f8"] * len(whole)) if len(cells) > 2 else ():
        file.seek(start)
        with suppress(ValueError):
            array = np.loadtxt(file, ",".join(dtypes), None, ",", ndmin=1, encoding="utf-8")
            return [array[name] for name in array.dtype.names or ()]
    return []


def _split_lines(path: Path, lines: Sequence[str]) -> dict[int, list[str]]:
    """The cells of each row that is not blank, by its line number."""
    delimiter = _delimiter(lines)
    reader = csv.reader(
        map(str.strip, lines) if delimiter == " " else lines,
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    rows = {}
    try:
        for row in reader:
            if "".join(row).strip():
                rows[reader.line_num] = row
    except csv.Error as error:
        raise SELDError(
            f"{path}, line {max(rows, default=0) + 1}: {error}; check its quotes"
        ) from None
    return rows


def _pop_header(rows: dict[int, list[str]], spellings: Spellings) -> list[str]:
    """Take the header and the titles above it out of the rows, and return the header, if any."""

    def is_words(line: int) -> bool:
        filled = _filled(rows[line])
        return not is_number(filled[0]) and sum(map(is_number, filled)) < 2

    leading = list(takewhile(is_words, islice(rows, _MOST_TITLE_LINES)))
    named = {line: len(_named_columns(rows[line], spellings)) for line in leading}
    if max(named.values(), default=0) >= 2:
        last = max(named, key=named.__getitem__)
        return [rows.pop(line) for line in leading if line <= last][-1]
    # Words that are as many as the columns are a header too, though of unknown titles.
    widest = max((rows.pop(line) for line in leading), key=lambda r: len(_filled(r)), default=[])
    return (
        widest if rows and len(_filled(widest)) >= len(_filled(next(iter(rows.values())))) else []
    )


def _named_columns(header: Sequence[str], spellings: Spellings) -> dict[str, list[int]]:
    """Where each column's first spelling stands. Units of seconds and degrees are passed over."""
    titles = [re.sub(r"[\W_]", "", _UNIT.sub("", title.strip().lower())) for title in header]
    found = {}
    for key, names in spellings.items():
        if name := next((name for name in names if name in titles), None):
            found[key] = [position for position, title in enumerate(titles) if title == name]
    return found


def _delimiter(lines: Sequence[str]) -> str:
    """The mark that most of the last rows vote for, since titles and headers are at the top."""
    votes: Counter[str] = Counter()
    for line in islice(filter(str.strip, reversed(lines)), _MOST_TITLE_LINES):
        votes.update([mark for mark in "\t;|, " if line.count(mark) >= 2][:1])
        if re.search(r"[^\W\d]", line) and not re.search(r"\d", line) and votes:
            break
    return max(votes, key=votes.__getitem__, default=",")


def _filled(row: Sequence[str]) -> list[str]:
    return [cell for cell in row if cell.strip()]


def format_rows(rows: Iterable[Iterable[object]], delimiter: str = ",") -> str:
    """CSV text in which a spreadsheet finds no formula: such cells get a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(
        [f"'{c}" if isinstance(c, str) and c.startswith(_FORMULA_STARTS) else c for c in row]
        for row in rows
    )
    return text.getvalue()
