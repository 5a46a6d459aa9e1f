"""Lists of class names, and `classes.txt`."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias

import numpy as np
from pydantic import AfterValidator

from keras_seld.utils.constants import MAX_CLASSES
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import find_files, read_text, write_text
from keras_seld.utils.outputs import OutputFolder, written_by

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

LABEL_SUFFIXES = frozenset({".csv", ".tsv"})

_CLASSES_FILES = (CLASSES_FILE, CLASSES_FILE.capitalize(), CLASSES_FILE.upper())
_LABEL_TREES = ("metadata_dev", "metadata_eval", "metadata", "labels", "annotations")
_AUDIO_TREES = ("foa_dev", "foa_eval", "foa", "mic_dev", "mic_eval", "mic", "audio")
_SPLIT_FOLDER = re.compile(
    r"dev-(train|val|test)(-.*)?|train(ing)?|val(id|idation)?|test(ing)?|eval(uation)?|fold\d+"
)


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


_checked_once = lru_cache(check_class_names)  # each slice of an `Events` table passes its names

ClassNames = Annotated[tuple[str, ...], AfterValidator(check_class_names)]


def class_names(classes: Classes) -> tuple[str, ...]:
    """Checked names. Classes that are given by count are named "0", "1" and so on."""
    if isinstance(classes, str):
        raise SELDError(f"classes must be a list of names or a count, not the text {classes!r}")
    if not isinstance(classes, int | np.integer):
        return _checked_once(tuple(classes))
    if not 1 <= classes <= MAX_CLASSES:
        raise SELDError(f"there must be 1 to {MAX_CLASSES} classes, not {classes}")
    return tuple(map(str, range(classes)))


def are_numbered(names: Sequence[str]) -> bool:
    """Whether the classes have no names but their numbers."""
    return all(name == str(index) for index, name in enumerate(names))


def chosen_classes(
    given: Classes | None, stated: tuple[str, ...] | None, *, owner: object
) -> tuple[str, ...]:
    """The names that the user gives, else those that the data states. A count must agree."""
    names = class_names(given) if given is not None else stated
    if not names:
        raise SELDError(
            f"{owner}: it has no classes.txt; write one there with a class name on each line, "
            "or pass `classes`"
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
    """Whether the folder has a `classes.txt` with exactly these names."""
    path = folder / CLASSES_FILE
    return path.is_file() and read_classes(path) == tuple(classes)


def write_classes(folder: Path, names: Sequence[str]) -> None:
    """Write the folder's `classes.txt`."""
    write_text(folder / CLASSES_FILE, "".join(f"{name}\n" for name in names))


def find_classes(
    path: Path, *, within: Path | None = None, predicted: bool = False
) -> tuple[str, ...] | None:
    """The classes of a dataset, a folder of labels or a label file; None if nothing states them.

    A `classes.txt` counts in the folder itself, in its folders of labels, and up through a known
    layout to the dataset's top. A STARSS download that holds none has its 13. A file that
    `predict` wrote has the classes of its output folder, and nothing else has those.

    Args:
        path: The folder or file.
        within: A folder that the user named, and that holds `path`. Its list counts too.
        predicted: Whether `predict`'s list counts for any file `within`, such as an edited one.
    """
    path = _absolute(path)
    if path.is_file() and (output := _prediction_folder(path)):
        return _agreed_classes(_class_files([output]))
    named = [
        folder for folder in path.parents if within and folder.is_relative_to(_absolute(within))
    ]
    layout = list(_up_through_layout(path if path.is_dir() else path.parent))
    for folder in dict.fromkeys(layout + named):
        files = _class_files([folder, *(folder / name for name in _LABEL_TREES)])
        if not (predicted and folder in named):
            files -= written_by("predict", files)
        if files:
            return _agreed_classes(files)
        if folder == layout[-1] and _is_starss(path, layout):
            return STARSS_CLASSES
    return _classes_below(path) if path.is_dir() else None


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100, keeps links


def _prediction_folder(path: Path) -> Path | None:
    """The output folder in which `predict` wrote a file."""
    path = path.resolve()
    return next((f for f in path.parents if OutputFolder(f, "predict").owns(path)), None)


def _up_through_layout(folder: Path) -> Iterator[Path]:
    """A folder, then those above it for as long as their names show them to be one dataset."""
    yield folder
    if any((folder / name).is_dir() for name in ("foa_dev", "mic_dev", "metadata_dev")):
        return
    name = folder.name.lower()
    in_layout = name in _LABEL_TREES + _AUDIO_TREES or _SPLIT_FOLDER.fullmatch(name)
    visible = takewhile(lambda part: not part.name.startswith("."), (folder, *folder.parents))
    if in_layout or any(map(_is_mirrored_tree, visible)):
        yield from _up_through_layout(folder.parent)


def _is_mirrored_tree(folder: Path) -> bool:
    """Whether a folder is one of a dataset's trees, whose subfolders may have any names."""
    name = folder.name.lower()
    if name not in _LABEL_TREES + _AUDIO_TREES:
        return False
    twins = _AUDIO_TREES if name in _LABEL_TREES else _LABEL_TREES
    return name.endswith(("_dev", "_eval")) or any(folder.with_name(t).is_dir() for t in twins)


def _is_starss(path: Path, layout: Sequence[Path]) -> bool:
    """Whether one of the folders in a layout, or near its top, has a name of STARSS's."""
    nearby = [*layout, *(layout[-1] / "metadata_dev" / name for name in _STARSS_FOLDERS)]
    nearby += [*path.glob("dev-*"), *path.glob("*/dev-*")]
    return any(folder.name in _STARSS_FOLDERS and folder.is_dir() for folder in nearby)


def _classes_below(folder: Path) -> tuple[str, ...] | None:
    """The classes that are stated beside the label files in a folder's subfolders."""
    labels = find_files(folder, LABEL_SUFFIXES)
    parents = {parent for path in labels for parent in path.relative_to(folder).parents}
    files = _class_files(folder / parent for parent in parents)
    return _agreed_classes(files - written_by("predict", files))


def _class_files(folders: Iterable[Path]) -> set[Path]:
    files = (folder / name for folder in folders if folder.is_dir() for name in _CLASSES_FILES)
    return set(filter(Path.is_file, files))


def _agreed_classes(files: Collection[Path]) -> tuple[str, ...] | None:
    lists = {path: read_classes(path) for path in sorted(files)}
    if len({tuple(map(class_key, names)) for names in lists.values()}) > 1:
        raise SELDError(
            f"{listed(lists)} list different classes, and a dataset has one list; remove those "
            "that are wrong, or name each folder as a dataset of its own"
        )
    return next(iter(lists.values()), None)
