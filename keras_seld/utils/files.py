"""Finding files, reading text, and writing so that nothing is ever lost."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from keras_seld.utils.errors import SELDError, listed

PathLike: TypeAlias = str | os.PathLike[str]

PARTIAL_PREFIX = ".partial-"
"""Starts the name of the hidden folder in which an output is made."""


def find_files(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """The files at any depth, sorted; if suffixes are given, those with one in any letter case.

    Hidden files and folders are passed over. Links are followed, except back into a parent.
    """

    def walk(parent: Path, ancestors: set[Path]) -> Iterator[Path]:
        for path in sorted(parent.iterdir()):
            if path.name.startswith(".") or path.name == "__MACOSX":
                continue
            if not path.is_dir():
                if suffixes is None or path.suffix.lower() in suffixes:
                    yield path
            elif path.resolve() not in ancestors:
                yield from walk(path, ancestors | {path.resolve()})

    if not folder.is_dir():
        raise SELDError(f"{folder}: no such folder")
    return list(walk(folder, {folder.resolve()}))


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, with or without a byte order mark, with newlines as `\\n`."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SELDError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise SELDError(f"{path}: not UTF-8 text; save it with the UTF-8 encoding")
    return text


def refuse_to_replace(
    outputs: Iterable[Path], *, overwrite: bool, inputs: Iterable[Path] = ()
) -> None:
    """Raise if an output is or holds an input, or if it exists and `overwrite` is off."""
    existing = [path for path in outputs if path.exists()]
    if not existing:
        return
    needed = {place for path in inputs for place in (path.resolve(), *path.resolve().parents)}
    if clashes := [path for path in existing if path.resolve() in needed]:
        raise SELDError(f"{listed(clashes)}: writing there would replace an input")
    if not overwrite:
        raise SELDError(f"{listed(existing)}: already there; pass `overwrite=True` to replace")


@contextmanager
def atomic_output(path: Path) -> Iterator[Path]:
    """Yield a temporary path of the same name; on success, move that file to `path`.

    After an error or a kill, `path` is as it was. This is for a file that the caller names; the
    files of an output folder are written through `OutputFolder`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    workshop = Path(tempfile.mkdtemp(prefix=PARTIAL_PREFIX, dir=path.parent))
    try:
        draft = workshop / path.name
        yield draft
        if draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        shutil.rmtree(workshop, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    """Replace the file with UTF-8 text, all at once."""
    with atomic_output(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
