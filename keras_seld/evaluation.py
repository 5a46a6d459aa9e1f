"""`evaluate`: the scores of a folder of predictions, a comparison with another, and a report."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

import numpy as np

from keras_seld.audio.channels import Channels, as_microphone
from keras_seld.labels.classes import Classes
from keras_seld.labels.distances import DistanceUnit
from keras_seld.metrics.counts import RULES, Metric
from keras_seld.metrics.folders import read_pairs
from keras_seld.metrics.scores import Average, Scores, score_recordings, usable_metric
from keras_seld.reports.evaluation import evaluation_page
from keras_seld.reports.pages import require_page_free
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import PathLike, write_text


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
    channels: Channels | None = None,
    merge_into: str | None = None,
    against: PathLike | None = None,
    report: PathLike | None = None,
    overwrite: bool = False,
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
            `score` explains the official rules, and `"detection"`.
        average: The default, `"macro"`, weighs classes alike; `"micro"` weighs events alike.
        intervals: Whether to add 95 % jackknife intervals. Defaults to `False`.
        channels: The microphone that the predictions were made from. Both sides are folded to
            what it can tell. By default, that is known for files that `predict` wrote.
        merge_into: A class of the predictions, such as `"other"`, as which the references' classes
            count that the predictions do not know.
        against: The predictions of another system. `differences` then compares the two.
        report: An HTML file to write, with the confusion of classes and a breakdown of the errors.
        overwrite: Whether to replace an earlier report. Defaults to `False`.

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
    if report is not None:
        require_page_free(Path(report), overwrite=overwrite)
    read = partial(
        read_pairs,
        Path(references),
        folds=folds,
        label_format=label_format,
        distance_unit=distance_unit,
        need_unit=metric in RULES and RULES[metric].distances,
        ambiguity=as_microphone(channels).ambiguity if channels else None,
        merge_into=merge_into,
    )
    recordings, names, reference_classes = read(Path(predictions), classes=classes)
    others = None
    if against is not None:
        others, other_names, _ = read(Path(against), classes=classes or reference_classes)
        if others.keys() != recordings.keys() or other_names != names:
            raise SELDError(f"{against}: is not for the same recordings and classes")
        sides = ((recordings[key][0].direction, others[key][0].direction) for key in others)
        if not all(np.array_equal(*truths, equal_nan=True) for truths in sides):
            raise SELDError(
                f"{against}: is from a microphone that tells other directions; name the one that "
                "tells the fewest with `channels`, so that both are scored alike"
            )
    metric = usable_metric(recordings, metric)
    scores = score_recordings(
        recordings, names, metric=metric, average=average, intervals=intervals, against=others
    )
    if report is not None:
        title = f"{Path(predictions).resolve().name}, scored on {Path(references).resolve().name}"
        write_text(Path(report), evaluation_page(title, recordings, scores))
    return scores
