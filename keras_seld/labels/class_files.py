"""`classes.txt`: reading and writing it, and finding the one that belongs to some labels."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from keras_seld.labels.classes import STARSS_CLASSES, class_key, class_names
from keras_seld.utils.constants import CLASSES_FILE
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import LABEL_TREES, find_files, read_text, up_through_layout, write_text
from keras_seld.utils.outputs import OutputFolder, folder_beside, written_by

LABEL_SUFFIXES = frozenset({".csv", ".tsv"})

_CLASSES_FILES = (CLASSES_FILE, CLASSES_FILE.capitalize(), CLASSES_FILE.upper())
_STARSS_FOLDERS = {f"dev-{split}-{site}" for split in ("train", "test") for site in ("sony", "tau")}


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
        return _agreed_classes(_class_files([output]) or _class_files([folder_beside(output)]))
    named = [
        folder for folder in path.parents if within and folder.is_relative_to(_absolute(within))
    ]
    layout = list(up_through_layout(path if path.is_dir() else path.parent))
    for folder in dict.fromkeys(layout + named):
        files = _class_files([folder, *(folder / name for name in LABEL_TREES)])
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
