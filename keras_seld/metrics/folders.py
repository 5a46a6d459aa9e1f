"""Scoring a folder of predictions against a folder of references."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from keras_seld.labels.class_files import find_classes
from keras_seld.labels.classes import Classes, chosen_classes, merge_classes
from keras_seld.labels.distances import DistanceUnit
from keras_seld.labels.events import Events
from keras_seld.labels.files import find_label_files, fold_number, read_label_files
from keras_seld.labels.formats import AmbiguousFormatError
from keras_seld.metrics.counts import Metric
from keras_seld.metrics.scores import Average, Scores, score_recordings
from keras_seld.utils.constants import AUDIO_SUFFIXES
from keras_seld.utils.errors import SELDError, listed, warn
from keras_seld.utils.files import PathLike, find_files
from keras_seld.utils.outputs import written_by

_ClassesByFile: TypeAlias = Mapping[Path, tuple[str, ...] | None]


def evaluate(
    references: PathLike,
    predictions: PathLike,
    *,
    folds: Collection[int] = (),
    classes: Classes | None = None,
    label_format: str | None = None,
    distance_unit: DistanceUnit | None = None,
    metric: Metric = "whole",
    average: Average = "macro",
    intervals: bool = False,
) -> Scores:
    """Score the label files in two folders, at any depth, paired by name; or two single files.

    Args:
        references: The folder of the true labels, or one file. Each must have a prediction.
        predictions: The folder of the predicted labels, or one file. Their classes are matched
            by name if they have a `classes.txt`, and else by number.
        folds: Score only the references whose names start with `fold` and one of these numbers.
            By default, all are scored.
        classes: The class names, or their count. Defaults to those of the references, or else
            those of the predictions.
        label_format: The format of the predictions, and of references whose values fit two. By
            default, the values decide.
        distance_unit: `"m"` or `"cm"`, for folders whose distances contradict the unit of their
            format. Defaults to `None`.
        metric: The default, `"whole"`, has the metrics of DCASE 2022 and counts every prediction.
            `"dcase2022"` and `"dcase2024"` are the official rules, as in `score`.
        average: The default, `"macro"`, weighs classes alike; `"micro"` weighs events alike.
        intervals: Whether to add 95 % jackknife intervals. Defaults to `False`.

    Returns:
        The `Scores`.

    Raises:
        SELDError: If a file cannot be read or paired, or the classes are not known.

    Example:
        >>> labels = "dataset/metadata_dev"
        >>> scores = keras_seld.evaluate(labels, labels, folds=[4])
        >>> scores.recordings, scores.f_score
        (2, 1.0)
    """
    references, predictions = Path(references), Path(predictions)
    pairs = _pair_files(references, predictions, folds)
    true_classes = _find_classes(pairs, references, predicted=False)
    predicted_classes = _find_classes(pairs.values(), predictions, predicted=True)
    stated = merge_classes(true_classes.values()) or merge_classes(predicted_classes.values())
    names = chosen_classes(classes, stated, owner=references)
    read = partial(_read, names=names, distance_unit=distance_unit, need_unit=metric == "dcase2024")
    try:
        truths = read(true_classes)
    except AmbiguousFormatError:
        truths = read(true_classes, label_format=label_format)
    guesses = read(predicted_classes, label_format=label_format)
    recordings = {str(path): (truths[path], guesses[pairs[path]]) for path in pairs}
    return score_recordings(recordings, names, metric=metric, average=average, intervals=intervals)


def _pair_files(references: Path, predictions: Path, folds: Collection[int]) -> dict[Path, Path]:
    if references.is_file() and predictions.is_file():
        return {references: predictions}
    truths, guesses = _by_name(references, predictions), _by_name(predictions, references)
    truths = _without_predictions(truths, references)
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
            files[unicodedata.normalize("NFC", path.stem.casefold())].append(path)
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
