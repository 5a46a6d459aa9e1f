"""Prediction for files and folders, with each recording's results in an output folder."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from keras_seld.audio.array_file import require_array
from keras_seld.audio.microphones import Channels
from keras_seld.datasets.layouts import find_audio, label_path
from keras_seld.datasets.protection import protect_datasets
from keras_seld.inference.predictor import Predictor
from keras_seld.labels.classes import (
    CLASSES_FILE,
    class_positions,
    find_classes,
    renumbered,
    states_classes,
    write_classes,
)
from keras_seld.labels.event_lists import write_event_list
from keras_seld.labels.events import Events
from keras_seld.labels.files import EVENT_LIST_SUFFIX, read_labels, write_labels
from keras_seld.utils.errors import SELDError, listed, warn
from keras_seld.utils.files import refuse_to_replace
from keras_seld.utils.progress import progress_bar

EXTRAS = {"events": EVENT_LIST_SUFFIX, "audacity": ".audacity.txt", "plot": ".png"}
"""What can be written beside each label file, and how its name ends."""


def predict_files(
    predictor: Predictor,
    inputs: Sequence[Path],
    out: Path,
    *,
    extras: Collection[str] = (),
    channels: Channels | None = None,
    label_format: str | None = None,
    overwrite: bool = False,
) -> Iterator[Path | SELDError]:
    """Write `out/<stem>.csv` for each recording, and yield that path or what went wrong.

    The subfolders of an input folder are mirrored. Clashes are found before any work starts.
    """
    classes = predictor.info.classes
    read_as = predictor._ensemble.declared(channels) or predictor.info.microphone
    label_format = label_format or ("polar-distance" if predictor.info.distance else "polar")
    if label_format == "submission-distance" and not predictor.info.distance:
        warn("the model tells no distances, so they are written as 0")
    for given in inputs if read_as.array else ():
        require_array(given, read_as)
    jobs, faults = _plan(inputs, out, capsules=read_as.array is not None)
    protect_datasets(inputs, out, jobs.values(), classes)
    endings = [".csv", *(EXTRAS[extra] for extra in extras)]
    outputs = [table.with_suffix(ending) for table in jobs.values() for ending in endings]
    if not (stated := states_classes(out, classes)):
        outputs.append(out / CLASSES_FILE)
    refuse_to_replace(outputs, overwrite=overwrite, inputs=jobs)
    yield from faults
    for audio, table in progress_bar(jobs.items(), "recordings", unit="file"):
        try:
            events = predictor(audio, channels=channels)
        except SELDError as error:
            yield error
            continue
        if "plot" in extras:
            from keras_seld.reports.plots import (
                plot_events,  # matplotlib takes half a second to import
            )

            plot_events(
                events,
                table.with_suffix(EXTRAS["plot"]),
                classes=classes,
                audio=audio,
                channels=read_as.setting,
                reference=_reference(audio, classes),
                title=audio.name,
                overwrite=overwrite,
            )
        if not stated:
            write_classes(out, classes)
            stated = True
        write_labels(table, events, label_format=label_format, overwrite=overwrite)
        for extra in {"events", "audacity"}.intersection(extras):
            write_event_list(table.with_suffix(EXTRAS[extra]), events, classes, overwrite=overwrite)
        yield table


def _plan(
    inputs: Sequence[Path], out: Path, *, capsules: bool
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
            name = audio.relative_to(given) if given.is_dir() else Path(audio.name)
            jobs.setdefault(audio, out / name.with_suffix(".csv"))
    rivals = defaultdict(list)
    for audio, table in jobs.items():
        rivals[str(table).casefold()].append(audio)
    for group in rivals.values():
        if len(group) > 1:
            raise SELDError(f"{listed(group)} would all be written to {jobs[group[0]]}")
    return jobs, faults


def _reference(audio: Path, classes: Sequence[str]) -> Events | None:
    """The recording's own labels, if it has any, with the model's class numbers."""
    path = label_path(audio)
    if not path.is_file():
        return None
    try:
        own = find_classes(path) or classes
        events = read_labels(path, classes=own)
        positions = class_positions(own, classes, owner=path)
    except SELDError as error:
        warn(f"the plot has no reference: {error}")
        return None
    return renumbered(events, positions)
