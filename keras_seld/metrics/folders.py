"""Pairing and reading a folder of predictions and a folder of references."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from keras_seld.labels.annotations import recording_stem
from keras_seld.labels.class_files import find_classes
from keras_seld.labels.classes import (
    ANY_SOUND,
    Classes,
    chosen_classes,
    class_key,
    class_positions,
    merge_classes,
    rename_classes,
)
from keras_seld.labels.events import Events
from keras_seld.labels.files import (
    classes_named_in,
    find_label_files,
    fold_number,
    read_label_files,
    without_side_files,
)
from keras_seld.labels.formats import AmbiguousFormatError
from keras_seld.metrics.scores import Recordings
from keras_seld.utils.ambiguity import Ambiguity
from keras_seld.utils.constants import AUDIO_SUFFIXES
from keras_seld.utils.errors import SELDError, listed, warn
from keras_seld.utils.files import find_files
from keras_seld.utils.outputs import remarks_on, written_by

_ClassesByFile: TypeAlias = Mapping[Path, tuple[str, ...] | None]


class Pairs(NamedTuple):
    """The events of each recording, their classes, and the references' classes before any merge."""

    recordings: Recordings
    classes: tuple[str, ...]
    reference_classes: tuple[str, ...]


def read_pairs(
    references: Path,
    predictions: Path,
    *,
    folds: Collection[int],
    classes: Classes | None,
    label_format: str | None,
    ambiguity: Ambiguity | None,
    merge_into: str | None,
    **distance_options: Any,
) -> Pairs:
    """The events of both sides, ready to be scored. `evaluate` explains the arguments."""
    pairs = _pair_files(references, predictions, folds)
    true_classes = _find_classes(pairs, references, predicted=False)
    predicted_classes = _find_classes(pairs.values(), predictions, predicted=True)
    known, stated = merge_classes(predicted_classes.values()), merge_classes(true_classes.values())
    if stated is None and classes is None and (named := classes_named_in(list(pairs))):
        stated = merge_classes([None if known == (ANY_SOUND,) else known, named])
    names = unmerged = chosen_classes(classes, stated or known, owner=references)
    if known == (ANY_SOUND,) and ANY_SOUND not in names:
        merge_into = ANY_SOUND
    read: Callable[..., dict[Path, Events]] = partial(_read, **distance_options)
    try:
        truths = read(true_classes, names=names)
    except AmbiguousFormatError:
        truths = read(true_classes, names=names, label_format=label_format)
    if merge_into:
        class_positions([merge_into], known or (), owner="`merge_into`")
        kept = set(map(class_key, known or ()))
        renaming = {name: merge_into for name in names if class_key(name) not in kept}
        names = merge_classes([rename_classes(names, renaming)[0], known]) or names
        truths = {path: e.renamed(renaming).with_classes(names) for path, e in truths.items()}
    guesses = read(predicted_classes, names=names, label_format=label_format)
    remarks = remarks_on("predict", pairs.values())
    recordings = {}
    for path, predicted in pairs.items():
        own = ambiguity or Ambiguity(**remarks.get(predicted, {}).get("ambiguity", {}))
        recordings[str(path)] = (truths.pop(path).folded(own), guesses.pop(predicted).folded(own))
    return Pairs(recordings, names, unmerged)


def _pair_files(references: Path, predictions: Path, folds: Collection[int]) -> dict[Path, Path]:
    if references.is_file() and predictions.is_file():
        return {references: predictions}
    truths, guesses = _by_name(references, predictions), _by_name(predictions, references)
    truths, guesses = (
        {name: without_side_files(paths) for name, paths in side.items()}
        for side in (_without_predictions(truths, references), guesses)
    )
    if folds:
        truths = {name: paths for name, paths in truths.items() if fold_number(name) in folds}
    if not truths:
        which = f" of fold {listed(folds)}" if folds else ""
        raise SELDError(f"{references}: no label files{which}")
    for side in (truths, guesses):
        if twins := [path for name in truths if len(side.get(name, ())) > 1 for path in side[name]]:
            raise SELDError(f"files are paired by name, and these share theirs: {listed(twins)}")
    if missing := [paths[0].name for name, paths in truths.items() if name not in guesses]:
        raise SELDError(
            f"{predictions} has no prediction for {len(missing)} of the {len(truths)} references: "
            f"{listed(missing)}; to score a part, name its folder or pass `folds`"
        )
    if not folds and (spare := [paths[0].name for n, paths in guesses.items() if n not in truths]):
        warn(f"not scored, for want of a reference: {listed(spare)}")
    return {paths[0]: guesses[name][0] for name, paths in truths.items()}


def _without_predictions(files: dict[str, list[Path]], place: Path) -> dict[str, list[Path]]:
    """Predictions count as references only where the user names a folder of nothing else."""
    predicted = written_by("predict", [path for paths in files.values() for path in paths])
    labels = {name: [p for p in paths if p not in predicted] for name, paths in files.items()}
    if predicted and not any(labels.values()):
        if place.is_dir() and find_files(place, AUDIO_SUFFIXES):
            raise SELDError(f"{place}: has no labels, only files that predict wrote")
        warn(f"{place}: holds predictions, so the scores tell how the two agree, not what is true")
        return files
    return {name: paths for name, paths in labels.items() if paths}


def _by_name(place: Path, other: Path) -> dict[str, list[Path]]:
    """The label files of one side, without those of the other side if that lies within it."""
    if place.resolve() == other.resolve() or not other.resolve().is_relative_to(place.resolve()):
        inner = None
    else:
        inner = place / other.resolve().relative_to(place.resolve())
    files = defaultdict(list)
    for path in [place] if place.is_file() else find_label_files(place):
        if inner is None or not path.is_relative_to(inner):
            files[unicodedata.normalize("NFC", recording_stem(path).casefold())].append(path)
    return dict(files)


def _find_classes(paths: Iterable[Path], root: Path, *, predicted: bool) -> _ClassesByFile:
    """The classes of each file of one side. They are looked up once for a folder."""
    within = root if root.is_dir() else root.parent
    by_folder, by_file = {}, {}
    for path in paths:
        if path.parent not in by_folder:
            by_folder[path.parent] = find_classes(path, within=within, predicted=predicted)
        by_file[path] = by_folder[path.parent]
    return by_file


def _read(files: _ClassesByFile, *, names: Sequence[str], **options: Any) -> dict[Path, Events]:
    """Each file's events, read by its own classes and numbered as `names` are."""
    tables = {}
    for own in dict.fromkeys(files.values()):
        paths = [path for path in files if files[path] == own]
        for path, events in read_label_files(paths, classes=own or names, **options).items():
            if isinstance(events, SELDError):
                raise events
            tables[path] = events.with_classes(names, owner=path)
    return tables
