"""Prediction for files and folders, with each recording's results in an output folder."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from keras_seld.arrays import Channels, holds_capsules
from keras_seld.corpus.layouts import audio_twins, find_audio, find_recordings, label_path
from keras_seld.errors import SELDError, listed, warn
from keras_seld.events import Events
from keras_seld.inference.predictor import Predictor
from keras_seld.io.array_file import require_array
from keras_seld.io.audio import AUDIO_SUFFIXES
from keras_seld.io.classes import (
    CLASSES_FILE,
    class_positions,
    find_classes,
    read_classes,
    renumbered,
    write_classes,
)
from keras_seld.io.event_lists import write_event_list
from keras_seld.io.files import find_files, refuse_to_replace
from keras_seld.io.labels import EVENT_LIST_SUFFIX, read_label_files, read_labels, write_labels
from keras_seld.progress import progress_bar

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
    read_as = predictor.info.reads_as(channels)
    label_format = label_format or ("polar-distance" if predictor.info.distance else "polar")
    if label_format == "submission-distance" and not predictor.info.distance:
        warn("the model tells no distances, so they are written as 0")
    for given in inputs if holds_capsules(read_as) else ():
        require_array(given, predictor.info.capsules, read_as)
    jobs, faults = _plan(inputs, out, capsules=holds_capsules(read_as))
    _protect_datasets(inputs, out, jobs.values(), classes)
    endings = [".csv", *(EXTRAS[extra] for extra in extras)]
    outputs = [table.with_suffix(ending) for table in jobs.values() for ending in endings]
    if not (states_classes := _states_classes(out, classes)):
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
            from keras_seld.plots import plot_events  # matplotlib takes half a second to import

            plot_events(
                events,
                table.with_suffix(EXTRAS["plot"]),
                classes=classes,
                audio=audio,
                channels=read_as,
                reference=_reference(audio, classes),
                title=audio.name,
                overwrite=overwrite,
            )
        if not states_classes:
            write_classes(out, classes)
            states_classes = True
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


def _protect_datasets(
    inputs: Sequence[Path], out: Path, tables: Collection[Path], classes: Sequence[str]
) -> None:
    """Refuse, even with `overwrite`, to replace a recording's labels or to stand in for them."""
    if not out.is_dir():
        return
    here = {out, *audio_twins(out)}
    folders = {*here, *(path for path in inputs if path.is_dir())}
    datasets = [f for f in folders if f.is_dir() and find_files(f, AUDIO_SUFFIXES)]
    labelled = {r.audio: r.labels for f in datasets for r in find_recordings(f)[0] if r.labels}
    labelled |= {
        path: label_path(path) for path in inputs if path.is_file() and label_path(path).is_file()
    }
    taken = {*labelled.values(), *(audio.with_suffix(".csv") for audio in labelled)}
    if not (out / CLASSES_FILE).exists():  # then no earlier prediction wrote what is there
        found = read_label_files(filter(Path.is_file, tables), classes=find_classes(out))
        taken |= {path for path, result in found.items() if _are_labels(result)}
    endangered = sorted({t.resolve() for t in tables} & {path.resolve() for path in taken})
    renames = (out / CLASSES_FILE).exists() and not _states_classes(out, classes)
    if renames and labelled and here.intersection(datasets):
        endangered.append(out / CLASSES_FILE)
    if endangered:
        raise SELDError(
            f"{listed(endangered, most=3)}: this is where a dataset's labels belong, which are "
            "never replaced; choose another folder for --out"
        )


def _are_labels(result: Events | SELDError) -> bool:
    return isinstance(result, Events) or "is not a class" in str(result)


def _states_classes(folder: Path, classes: Sequence[str]) -> bool:
    path = folder / CLASSES_FILE
    return path.is_file() and read_classes(path) == tuple(classes)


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
