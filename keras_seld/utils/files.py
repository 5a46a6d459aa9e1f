"""Finding files, reading text, and writing so that nothing is ever lost."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

from keras_seld.utils.errors import SELDError, listed

PathLike: TypeAlias = str | os.PathLike[str]

PARTIAL_PREFIX = ".partial-"
"""Starts the name of the hidden folder in which an output is made."""

LABEL_TREES = ("metadata_dev", "metadata_eval", "metadata", "labels", "annotations")
"""The names of the folders in which datasets keep their labels."""

FOA_FOLDER = re.compile(r"foa(_dev|_eval)?", re.IGNORECASE)
MIC_FOLDER = re.compile(r"(mic|stereo)(_dev|_eval)?", re.IGNORECASE)
"""The trees in which DCASE's datasets keep ambisonics, and the signals of capsules."""

_AUDIO_TREES = (
    *(f"{kind}{part}" for kind in ("foa", "mic", "stereo") for part in ("_dev", "_eval", "")),
    "audio",
)
_SPLIT_FOLDER = re.compile(
    r"dev-(train|val|test)(-.*)?|train(ing)?|val(id|idation)?|test(ing)?|eval(uation)?|fold\d+"
)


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


def up_through_layout(folder: Path) -> Iterator[Path]:
    """An absolute folder, then those above it while their names show them to be one dataset."""
    yield folder
    if any(
        (folder / name).is_dir() for name in ("foa_dev", "mic_dev", "stereo_dev", "metadata_dev")
    ):
        return
    name = folder.name.lower()
    in_layout = name in LABEL_TREES + _AUDIO_TREES or _SPLIT_FOLDER.fullmatch(name)
    visible = takewhile(lambda part: not part.name.startswith("."), (folder, *folder.parents))
    if in_layout or any(map(_is_mirrored_tree, visible)):
        yield from up_through_layout(folder.parent)


def _is_mirrored_tree(folder: Path) -> bool:
    """Whether a folder is one of a dataset's trees, whose subfolders may have any names."""
    name = folder.name.lower()
    if name not in LABEL_TREES + _AUDIO_TREES:
        return False
    twins = _AUDIO_TREES if name in LABEL_TREES else LABEL_TREES
    return name.endswith(("_dev", "_eval")) or any(folder.with_name(t).is_dir() for t in twins)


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
