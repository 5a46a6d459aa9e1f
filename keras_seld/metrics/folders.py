"""Scoring a folder of predictions against a folder of references."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from keras_seld.labels.classes import (
    Classes,
    are_numbered,
    chosen_classes,
    class_positions,
    find_classes,
    renumbered,
)
from keras_seld.labels.distances import DistanceUnit
from keras_seld.labels.events import Events
from keras_seld.labels.files import find_label_files, fold_number, read_label_files
from keras_seld.labels.formats import OpenFormError
from keras_seld.metrics.counts import Metric
from keras_seld.metrics.scores import Average, Scores, score
from keras_seld.utils.errors import SELDError, listed, warn
from keras_seld.utils.files import PathLike


def evaluate(
    references: PathLike,
    predictions: PathLike,
    *,
    folds: Collection[int] = (),
    classes: Classes | None = None,
    label_format: str | None = None,
    distance_unit: DistanceUnit | None = None,
    metric: Metric = "dcase2022",
    average: Average = "macro",
    intervals: bool = False,
) -> Scores:
    """Score the label files in two folders, at any depth, paired by name; or two single files.

    Args:
        references: The true labels. Each must have a prediction.
        predictions: The predicted labels. Their classes are matched by name, if they have names.
        folds: Only the references whose names start with `fold` and one of these numbers.
        classes: Names or a count. By default, those of the references or else the predictions.
        label_format: The form of the predictions, and of references whose values leave it open.
        distance_unit: "m" or "cm", for files whose distances contradict the unit of their form.
        metric: "dcase2022", which 2023 kept; or "dcase2024", by frames and with distances.
        average: "macro" or "micro".
        intervals: Whether to add 95 % jackknife intervals.
    """
    references, predictions = Path(references), Path(predictions)
    pairs = _pair_files(references, predictions, folds)
    stated, predicted_names = find_classes(references), find_classes(predictions)
    names = chosen_classes(classes, stated or predicted_names, owner=references)
    if are_numbered(names):
        stated = predicted_names = None
    read = partial(_read, names=names, distance_unit=distance_unit, need_unit=metric == "dcase2024")
    try:
        truths = read(list(pairs), stated, references)
    except OpenFormError:
        truths = read(list(pairs), stated, references, label_format=label_format)
    for path, truth in zip(pairs, truths, strict=True):
        if metric == "dcase2024" and np.isnan(truth.distance_metres).any():
            raise SELDError(f"{path}: dcase2024 needs a distance in every row of the references")
    return score(
        truths,
        read(list(pairs.values()), predicted_names, predictions, label_format=label_format),
        classes=names,
        metric=metric,
        average=average,
        intervals=intervals,
    )


def _pair_files(references: Path, predictions: Path, folds: Collection[int]) -> dict[Path, Path]:
    if references.is_file() and predictions.is_file():
        return {references: predictions}
    truths, guesses = _by_name(references, predictions), _by_name(predictions, references)
    if folds:
        truths = {name: paths for name, paths in truths.items() if fold_number(name) in folds}
    if not truths:
        raise SELDError(f"{references}: no label files" + f" of fold {listed(folds)}" * bool(folds))
    for side in (truths, guesses):
        if twins := [path for name in truths if len(side.get(name, ())) > 1 for path in side[name]]:
            raise SELDError(f"files are paired by name, and these share theirs: {listed(twins)}")
    if missing := [paths[0].name for name, paths in truths.items() if name not in guesses]:
        raise SELDError(
            f"{predictions} has no prediction for {len(missing)} of the {len(truths)} references: "
            f"{listed(missing)}; to score a part, name its folder or pass --folds"
        )
    if not folds and (spare := [paths[0].name for n, paths in guesses.items() if n not in truths]):
        warn(f"not scored, for want of a reference: {listed(spare)}")
    return {paths[0]: guesses[name][0] for name, paths in truths.items()}


def _by_name(place: Path, other: Path) -> dict[str, list[Path]]:
    """The label files of one side, without those of the other side if that lies within it."""
    if place.resolve() == other.resolve() or not other.resolve().is_relative_to(place.resolve()):
        inner = None
    else:
        inner = place / other.resolve().relative_to(place.resolve())
    files = defaultdict(list)
    for path in [place] if place.is_file() else find_label_files(place):
        if inner is None or not path.is_relative_to(inner):
            files[path.stem.casefold()].append(path)
    return dict(files)


def _read(
    paths: Sequence[Path],
    own_names: Sequence[str] | None,
    owner: Path,
    *,
    names: Sequence[str],
    **options: Any,
) -> list[Events]:
    positions = class_positions(own_names or names, names, owner=owner)
    results = read_label_files(paths, classes=own_names or names, **options)
    tables = []
    for path in paths:
        if isinstance(events := results[path], SELDError):
            raise events
        tables.append(renumbered(events, positions))
    return tables
