"""Prediction for files and folders, with each recording's results in an output folder."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from keras_seld.audio.array_file import require_array
from keras_seld.audio.microphones import Channels, Microphone
from keras_seld.datasets.layouts import find_audio, label_path
from keras_seld.inference.prediction_folder import EXTRAS, PredictionFolder, result_files
from keras_seld.inference.predictor import Predictor
from keras_seld.labels.class_files import find_classes
from keras_seld.labels.event_lists import write_event_list
from keras_seld.labels.events import Events
from keras_seld.labels.files import read_labels, write_labels
from keras_seld.labels.formats import column_names
from keras_seld.utils.errors import SELDError, listed, warn
from keras_seld.utils.outputs import written_by
from keras_seld.utils.progress import progress_bar

__all__ = ["EXTRAS", "predict_files"]


def predict_files(
    predictor: Predictor,
    inputs: Sequence[Path],
    out: Path,
    *,
    extras: Collection[str] = (),
    channels: Channels | Microphone | None = None,
    label_format: str | None = None,
    overwrite: bool = False,
) -> Iterator[Path | SELDError]:
    """Write `out/<stem>.csv` for each recording, and yield that path or what went wrong.

    The subfolders of an input folder are mirrored, except in a submission. In the formats that the
    official scorers read, the folder holds only label files. Clashes are found before any work.
    """
    info, microphone = predictor.info, predictor.microphone(channels)
    label_format = label_format or ("polar-distance" if info.distance else "polar")
    if {"distance", "dist"}.intersection(column_names(label_format)) and not info.distance:
        warn("the model tells no distances, so they are written as 0")
    submission = label_format.startswith("submission")
    if submission and extras:
        raise SELDError(
            "a submission's folder holds nothing but label files; leave out "
            f"{listed(f'`{extra}`' for extra in extras)}, or choose another `label_format`"
        )
    for given in inputs if microphone.array else ():
        require_array(given, microphone)
    jobs, faults = _plan(inputs, out, capsules=microphone.array is not None, mirror=not submission)
    bare = submission or (label_format.startswith("cartesian") and not extras)
    folder = PredictionFolder(out, info.classes, bare=bare)
    folder.reserve(jobs, extras, overwrite=overwrite)
    yield from faults
    for audio, table in progress_bar(jobs.items(), "recordings", unit="file"):
        try:
            events = predictor(audio, channels=channels)
        except SELDError as error:
            yield error
            continue
        folder.make_way(table)
        with folder.write(table) as draft:
            write_labels(draft, events, label_format=label_format)
        for extra in extras:
            with folder.write(table.with_suffix(EXTRAS[extra])) as draft:
                if extra == "plot":
                    _plot(draft, events, audio, microphone)
                else:
                    write_event_list(draft, events)
        yield table


def _plan(
    inputs: Sequence[Path], out: Path, *, capsules: bool, mirror: bool
) -> tuple[dict[Path, Path], list[SELDError]]:
    """The label file to write for each recording, and the folders that hold none."""
    jobs: dict[Path, Path] = {}
    faults = []
    for given in inputs:
        try:
            found = find_audio(given, capsules=capsules) if given.is_dir() else [given]
        except SELDError as error:
            faults.append(error)
            continue
        for audio in found:
            name = audio.relative_to(given) if mirror and given.is_dir() else Path(audio.name)
            jobs.setdefault(audio, out / name.with_suffix(".csv"))
    rivals = defaultdict(list)
    for audio, table in jobs.items():
        for path in result_files(table):
            rivals[str(path).casefold()].append(audio)
    for group in rivals.values():
        if len(group) > 1:
            raise SELDError(
                f"{listed(group)} would all be written to {jobs[group[-1]]}; rename them, or give "
                "each an output folder of its own"
            )
    return jobs, faults


def _plot(path: Path, events: Events, audio: Path, microphone: Microphone) -> None:
    from keras_seld.reports.plots import plot_events  # matplotlib takes half a second to import

    assert events.classes is not None
    plot_events(
        events,
        path,
        classes=events.classes,
        audio=audio,
        channels=microphone.setting,
        reference=_reference(audio, events.classes),
        title=os.fsencode(audio.name).decode(errors="replace"),
    )


def _reference(audio: Path, classes: Sequence[str]) -> Events | None:
    """The recording's own labels, if it has any, with the model's class numbers."""
    path = label_path(audio)
    if not path.is_file() or written_by("predict", [path]):
        return None
    try:
        return read_labels(path, classes=find_classes(path) or classes).with_classes(classes)
    except SELDError as error:
        warn(f"{path}: is left out of the plot: {error}")
        return None
