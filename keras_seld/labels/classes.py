"""Lists of class names, and `classes.txt`."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias

import numpy as np
from pydantic import AfterValidator

from keras_seld.utils.constants import MAX_CLASSES
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import read_text, write_text

if TYPE_CHECKING:
    from keras_seld.labels.events import Events

Classes: TypeAlias = int | Sequence[str]
"""Class names, or only their count."""

CLASSES_FILE = "classes.txt"

STARSS_CLASSES = (
    "female speech",
    "male speech",
    "clapping",
    "telephone",
    "laughter",
    "domestic sounds",
    "footsteps",
    "door",
    "music",
    "musical instrument",
    "water tap",
    "bell",
    "knock",
)
_STARSS_FOLDERS = {f"dev-{split}-{site}" for split in ("train", "test") for site in ("sony", "tau")}


def class_key(name: str) -> str:
    """What classes are matched by: neither letter case nor how accents are encoded counts."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def check_class_names(names: tuple[str, ...]) -> tuple[str, ...]:
    """The names, if they can be told apart and each fits on a line of `classes.txt`."""
    if not 1 <= len(names) <= MAX_CLASSES:
        raise SELDError(f"there must be 1 to {MAX_CLASSES} classes, not {len(names)}")
    for name in names:
        if not isinstance(name, str) or name.splitlines() != [name.strip()] or not name:
            raise SELDError(f"{name!r} is no class name: one line, with no space at its ends")
    if repeated := [name for name, n in Counter(map(class_key, names)).items() if n > 1]:
        raise SELDError(f"the class {listed(repeated)} is named twice")
    return names


ClassNames = Annotated[tuple[str, ...], AfterValidator(check_class_names)]


def class_names(classes: Classes) -> tuple[str, ...]:
    """Checked names. Classes that are given by count are named "0", "1" and so on."""
    if isinstance(classes, str):
        raise SELDError(f"classes must be a list of names or a count, not the text {classes!r}")
    if not isinstance(classes, int | np.integer):
        return check_class_names(tuple(classes))
    if not 1 <= classes <= MAX_CLASSES:
        raise SELDError(f"there must be 1 to {MAX_CLASSES} classes, not {classes}")
    return tuple(map(str, range(classes)))


def are_numbered(names: Sequence[str]) -> bool:
    """Whether the classes have no names but their numbers."""
    return tuple(names) == class_names(len(names))


def chosen_classes(
    given: Classes | None, stated: tuple[str, ...] | None, *, owner: object
) -> tuple[str, ...]:
    """The names that the user gives, else those that the data states. A count must agree."""
    names = class_names(given) if given is not None else stated
    if not names:
        raise SELDError(
            f"{owner}: no classes.txt in or above it; write one with a class name on each line, "
            "or pass --classes"
        )
    if not stated or not are_numbered(names):
        return names
    if len(names) != len(stated):
        raise SELDError(f"{owner} has {len(stated)} classes, not {len(names)}: {listed(stated)}")
    return stated


def class_positions(names: Sequence[str], among: Sequence[str], *, owner: object) -> np.ndarray:
    """Where each name stands in `among`, whatever its letter case.

    Numbered classes match any list of their length. `owner` says in errors whose `names` they are.
    """
    positions = {class_key(name): index for index, name in enumerate(among)}
    unknown = [name for name in names if class_key(name) not in positions]
    if not unknown:
        return np.array([positions[class_key(name)] for name in names])
    if len(names) == len(among) and (are_numbered(names) or are_numbered(among)):
        return np.arange(len(names))
    raise SELDError(
        f"{owner} has the classes {listed(unknown)}, which are not among "
        f"the {len(among)} expected: {listed(among, most=15)}"
    )


def merge_classes(lists: Iterable[Sequence[str] | None]) -> tuple[str, ...] | None:
    """Every name once, in order of appearance. Numbered classes count only if none are named."""
    distinct = list(dict.fromkeys(tuple(names) for names in lists if names))
    merged: dict[str, str] = {}
    for names in [names for names in distinct if not are_numbered(names)] or distinct:
        for name in names:
            merged.setdefault(class_key(name), name)
    return tuple(merged.values()) or None


def renumbered(events: "Events", positions: np.ndarray) -> "Events":
    """The events with the class numbers that `class_positions` gives, and without names."""
    return events.replace(class_index=positions[events.class_index], classes=None)


def read_classes(path: Path) -> tuple[str, ...]:
    """The names in a file with one name a line."""
    names = [line.strip() for line in read_text(path).split("\n") if line.strip()]
    try:
        return class_names(names)
    except SELDError as error:
        raise SELDError(f"{path}: {error}") from None


def states_classes(folder: Path, classes: Sequence[str]) -> bool:
    path = folder / CLASSES_FILE
    return path.is_file() and read_classes(path) == tuple(classes)


def write_classes(folder: Path, names: Sequence[str]) -> None:
    write_text(folder / CLASSES_FILE, "".join(f"{name}\n" for name in names))


def find_classes(path: Path) -> tuple[str, ...] | None:
    """The classes of a label file or folder, or None where nothing states them.

    They come from the nearest `classes.txt` in or above the folder. But a STARSS download
    that holds none has its 13, whatever lies above it.
    """
    path = path.absolute()
    for folder in (path, *path.parents):
        for name in (CLASSES_FILE, CLASSES_FILE.capitalize(), CLASSES_FILE.upper()):
            if (folder / name).is_file():
                return read_classes(folder / name)
        if any((folder / "metadata_dev" / name).is_dir() for name in _STARSS_FOLDERS):
            return STARSS_CLASSES
    nearby = [path, path.parent, *path.glob("dev-*"), *path.glob("*/dev-*")]
    return STARSS_CLASSES if any(folder.name in _STARSS_FOLDERS for folder in nearby) else None
