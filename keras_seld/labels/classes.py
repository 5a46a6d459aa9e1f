"""Lists of class names: checking, matching and merging them."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, TypeAlias

import numpy as np
from pydantic import AfterValidator

from keras_seld.utils.constants import MAX_CLASSES
from keras_seld.utils.errors import SELDError, listed

Classes: TypeAlias = int | Sequence[str]
"""Class names, or only their count."""

ANY_SOUND = "sound"
"""The one class that is left when classes are ignored."""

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


def rename_classes(
    classes: Sequence[str], names: Mapping[str, str]
) -> tuple[tuple[str, ...], np.ndarray]:
    """The list with some names replaced and each name once, and where each old class went."""
    by_key = {class_key(old): new for old, new in names.items()}
    renamed = [by_key.get(class_key(name), name) for name in classes]
    merged = merge_classes([renamed]) or ()
    return merged, class_positions(renamed, merged, owner="the renamed list")
