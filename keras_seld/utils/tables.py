"""Delimited text as people and spreadsheets save it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path
from typing import NoReturn

import numpy as np

from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import read_text

_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_UNIT = re.compile(r"[\s_(\[]+(in[\s_]+)?(s|secs?|seconds|degs?|degrees|°)[)\]]?$")
_PLAIN_NUMBER = str.maketrans({",": ".", "\u2212": "-", "°": ""})
_MOST_TITLE_LINES = 50
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Table:
    """The cells of a file, by column, with the line on which each row stands.

    Attributes:
        width: How many columns there are.
        usual_width: How many cells most rows have.
    """

    only_numbers = False

    def __init__(
        self,
        path: Path,
        header: Sequence[str],
        columns: Sequence[Sequence[str]],
        lines: Sequence[int],
    ) -> None:
        self.path, self.header, self.columns, self.lines = path, header, columns, lines
        self.width = len(columns)
        self.usual_width = sum(2 * column.count("") < len(lines) for column in columns)
        self._parsed: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.lines)

    def fail(self, row: int, cause: str) -> NoReturn:
        raise SELDError(f"{self.path}, line {self.lines[row]}: {cause}")

    def require(self, good: np.ndarray, column: int, cause: str) -> None:
        """Fail at the first row that is not good. `{}` in the cause stands for its cell."""
        if not good.all():
            row = int(np.argmin(good))
            self.fail(row, cause.replace("{}", self.columns[column][row].strip(), 1))

    def find_columns(self, spellings: Mapping[str, Iterable[str]]) -> dict[str, int]:
        """The positions of the columns that the header names, by the keys of `spellings`.

        Spellings are lower-case letters only. Units of seconds and degrees are passed over.
        """
        titles = [re.sub(r"[\W_]", "", _UNIT.sub("", title.lower())) for title in self.header]
        found = {}
        for key, names in spellings.items():
            positions = [titles.index(name) for name in names if name in titles]
            if positions:
                found[key] = positions[0]
                if titles.count(titles[positions[0]]) > 1:
                    raise SELDError(f"{self.path}: two columns of the header are named {key}")
        return found

    def require_columns(self, found: Mapping[str, int], needed: Iterable[str]) -> None:
        if missing := [key for key in needed if key not in found]:
            raise SELDError(
                f"{self.path}: the header has no column for {listed(missing)} "
                f"(in seconds or degrees); it has {listed(self.header) or 'none'}"
            )
        if not self.header[-1]:
            blank = np.array([not cell.strip() for cell in self.columns[-1]])
            self.require(blank, -1, "more cells than the header has, the last being '{}'")

    def texts(self, column: int) -> list[str]:
        """A column of text, without the apostrophes that `format_rows` adds."""
        cells = [cell.strip() for cell in self.columns[column]]
        return [c[1:] if c[:1] == "'" and c[1:].startswith(_FORMULA_STARTS) else c for c in cells]

    def numbers(self, column: int, *, blank: float | None = None) -> np.ndarray:
        """A column of finite numbers, with decimal points or commas. Empty cells give `blank`."""
        if column not in self._parsed:
            self._parsed[column] = _to_floats(self.columns[column])
        values = self._parsed[column].copy()
        good = np.isfinite(values)
        if blank is not None and not good.all():
            empty = np.array([not cell.strip() for cell in self.columns[column]])
            values[empty], good = blank, good | empty
        self.require(good, column, f"'{{}}' in column {column + 1} is not a number")
        return values


class _NumberTable(Table):
    """Rows of plain numbers, as programs write them. Only a message needs their text."""

    only_numbers = True

    def __init__(self, path: Path, numbers: Sequence[np.ndarray]) -> None:
        self.path, self.header = path, ()
        self.width = self.usual_width = len(numbers)
        self._parsed = dict(enumerate(numbers))

    def __len__(self) -> int:
        return len(self._parsed[0])

    @cached_property
    def columns(self) -> Sequence[Sequence[str]]:  # type: ignore[override]
        return _read_cells(self.path, read_text(self.path).split("\n")).columns

    @cached_property
    def lines(self) -> Sequence[int]:  # type: ignore[override]
        return _read_cells(self.path, read_text(self.path).split("\n")).lines


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def _to_floats(cells: Sequence[str]) -> np.ndarray:
    """NaN for what is not a number."""
    try:
        return np.fromiter(map(float, cells), float, len(cells))
    except ValueError:
        plain = [cell.translate(_PLAIN_NUMBER) for cell in cells]
        values = np.array([float(cell) if is_number(cell) else np.nan for cell in plain])
        if any("." in cell for cell in cells):  # then a comma may stand for thousands
            values[["," in cell for cell in cells]] = np.nan
        return values


def read_table(path: Path) -> Table:
    """Read cells that are separated by tabs, semicolons, commas, bars or spaces.

    Blank rows, empty columns at the sides and titles are dropped. Of the lines of words above the
    first row with numbers, the one with most cells is the header, if it has enough to be one.
    """
    lines = read_text(path).split("\n")
    if lines[0][:1].isdigit() and lines[0].count(",") >= 2:
        # Whole numbers are parsed faster.
        whole = ["i4" if cell.lstrip("-").isdigit() else "f8" for cell in lines[0].split(",")]
        for kinds in (whole, ["f8"] * len(whole)):
            with suppress(ValueError):
                rows = np.loadtxt(lines, ",".join(kinds), comments=None, delimiter=",", ndmin=1)
                return _NumberTable(
                    path, [rows[name].astype(float) for name in rows.dtype.names or ()]
                )
    return _read_cells(path, lines)


def _read_cells(path: Path, lines: Sequence[str]) -> Table:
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

    titles = []
    for line, row in list(islice(rows.items(), _MOST_TITLE_LINES)):
        filled = _filled(row)
        if is_number(filled[0]) or sum(map(is_number, filled)) >= 2:
            break
        titles.append([cell.strip() for cell in rows.pop(line)])
    header = max(reversed(titles), key=lambda row: len(_filled(row)), default=[])
    if len(_filled(header)) < np.clip(len(_filled(next(iter(rows.values()), []))), 3, 4):
        header = []
    if titles and not rows and not header:
        raise SELDError(f"{path}, line 1: neither a header nor a row of numbers")

    # The last row is the header, so that it is padded and trimmed with the others.
    columns = list(zip_longest(*rows.values(), header, fillvalue=""))
    used = [index for index, column in enumerate(columns) if any(map(str.strip, column))]
    columns = columns[min(used, default=0) : max(used, default=-1) + 1]
    header = [column[-1] for column in columns] if header else []
    return Table(path, header, [column[:-1] for column in columns], list(rows))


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


def format_rows(rows: Iterable[Iterable[object]]) -> str:
    """CSV text in which a spreadsheet finds no formula: such cells get a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{c}" if isinstance(c, str) and c.startswith(_FORMULA_STARTS) else c for c in row]
        for row in rows
    )
    return text.getvalue()
