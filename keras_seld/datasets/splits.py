"""Which recordings train, validate and test."""

import zlib
from collections import defaultdict
from collections.abc import Hashable, Sequence
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from keras_seld.config import Selection, SplitSettings
from keras_seld.datasets.layouts import SPLITS, Recording, Split
from keras_seld.utils.errors import SELDError, listed


def assign_splits(
    recordings: Sequence[Recording], settings: SplitSettings
) -> dict[Recording, Split]:
    """The split of each recording that is used, from the settings and the folder names.

    A test folder stays a test folder, whatever is selected, unless `test` is "none".
    """
    selections = {
        split: selection
        for split in SPLITS
        if isinstance(selection := getattr(settings, split), Selection)
    }
    if settings.train is None and settings.test is None:
        _refuse_unmarked_folds(recordings)
    splits: dict[Recording, Split] = {}
    for recording in recordings:
        chosen = [split for split, rule in selections.items() if _selects(rule, recording)]
        folder = recording.folder_split
        if folder and getattr(settings, folder) == "none":
            folder = "train"
        if folder == "test":
            splits[recording] = "test"
        elif chosen:
            splits[recording] = chosen[-1]  # the stricter one wins: a room out of a fold
        elif folder == "validation":
            splits[recording] = "validation"
        elif "train" not in selections:
            splits[recording] = "train"
    for split, rule in selections.items():
        if not any(given == split and _selects(rule, r) for r, given in splits.items()):
            hint = "" if split == "test" else ' (test folders count only with split.test = "none")'
            raise SELDError(f"split.{split} selects no recording{hint}")
    return splits


def uncut_names(paths: Sequence[Path]) -> dict[Path, str]:
    """For each file named `name__part`, and for the `name` that it was cut from, that name."""
    names = {path: path.stem.partition("__")[0].casefold() for path in paths}
    cut = {name for path, name in names.items() if name and "__" in path.stem}
    return {path: name for path, name in names.items() if name in cut}


def hold_out(
    recordings: Sequence[Recording],
    lengths: np.ndarray,
    class_frames: np.ndarray,
    fraction: float,
    other_frames: np.ndarray | int = 0,
) -> list[Recording]:
    """Choose about `fraction` of the audio for validation: whole rooms if possible, else files.

    Parts of one recording stay together, and training keeps at least half of every class. The
    choice does not depend on any seed.

    Args:
        lengths: (recordings,) in label frames.
        class_frames: (recordings, classes) how many label rows each has of each class.
        other_frames: (classes,) the training rows of other datasets. They count towards that
            half only if nothing could be chosen otherwise.
    """
    wanted, allowance = fraction * lengths.sum(), class_frames.sum(axis=0) / 2
    uncut = uncut_names([recording.audio for recording in recordings])
    files = [uncut.get(recording.audio, recording.name) for recording in recordings]
    first_folds = {r.room: r.fold for r in reversed(recordings)}
    rooms = [
        file if recording.room is None else (first_folds[recording.room], recording.room)
        for recording, file in zip(recordings, files, strict=True)
    ]
    for limit in (allowance, allowance + other_frames / 2):
        chosen = _pick_groups(rooms, lengths, class_frames, wanted, limit)
        if lengths[chosen].sum() < wanted / 2:
            chosen = _pick_groups(files, lengths, class_frames, wanted, limit)
        if chosen:
            break
    return [recordings[index] for index in sorted(chosen)]


def _pick_groups(
    keys: Sequence[Hashable],
    lengths: np.ndarray,
    class_frames: np.ndarray,
    wanted: float,
    allowance: np.ndarray,
) -> list[int]:
    """Greedily take the groups that bring most new classes, in a scrambled order among equals."""
    members = defaultdict(list)
    for index, key in enumerate(keys):
        members[key].append(index)
    groups = [members[key] for key in sorted(members, key=lambda k: zlib.crc32(repr(k).encode()))]
    sizes = np.array([lengths[group].sum() for group in groups])
    contents = np.array([class_frames[group].sum(axis=0) for group in groups])
    taken = np.zeros(len(groups), bool)
    while sizes[taken].sum() < wanted:
        held = contents[taken].sum(axis=0)
        fits = ~taken & (held + contents <= allowance).all(axis=1)
        fits &= sizes[taken].sum() + sizes <= lengths.sum() / 2
        modest = fits & (sizes[taken].sum() + sizes <= 2 * wanted)
        fits = modest if modest.any() or taken.any() else fits
        if not fits.any():
            break
        new_classes = ((contents > 0) & (held == 0)).sum(axis=1)
        taken[np.argmax(np.where(fits, new_classes, -1))] = True
    return [index for group, used in zip(groups, taken, strict=True) if used for index in group]


def _selects(rule: Selection, recording: Recording) -> bool:
    names = (recording.name, recording.audio.name, recording.audio.stem)
    return (
        recording.fold in rule.folds
        or recording.room in rule.rooms
        or str(recording.audio) in rule.files
        or any(
            name == pattern or fnmatch(name, pattern) for pattern in rule.files for name in names
        )
    )


def _refuse_unmarked_folds(recordings: Sequence[Recording]) -> None:
    """A flat `foa_dev`, as in 2020, holds a test fold, and nothing in it says which."""
    flat = [
        r
        for r in recordings
        if r.audio.parent.name in ("foa_dev", "mic_dev", "stereo_dev") and r.fold is not None
    ]
    if len(folds := sorted({r.fold for r in flat if r.fold is not None})) > 1:
        raise SELDError(
            f"{flat[0].audio.parent} holds the folds {listed(folds)}, and no folder says which is "
            'for testing; in the config, set split.test to {folds = [N]}, or to "none"'
        )
