"""Prediction for files and folders, with each recording's results in an output folder."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from keras_seld.audio.array_file import own_array, require_array
from keras_seld.audio.channels import Channels
from keras_seld.datasets.layouts import find_audio
from keras_seld.inference.prediction_folder import EXTRAS, PredictionFolder, result_files
from keras_seld.inference.predictor import Predictor
from keras_seld.inference.results import write_extras, write_summaries
from keras_seld.labels.files import write_labels
from keras_seld.labels.formats import SUBMISSIONS, column_names
from keras_seld.utils.errors import SELDError, listed, warn
from keras_seld.utils.outputs import file_checksum
from keras_seld.utils.progress import progress_bar

OUTPUTS = (*EXTRAS, "review")
"""All that `predict_files` can be asked to write beside the label files."""


class Finished(NamedTuple):
    """A recording's label file, and whether an earlier call had already written all its results."""

    table: Path
    earlier: bool


def predict_files(
    predictor: Predictor,
    inputs: Sequence[Path],
    out: Path,
    *,
    extras: Collection[str] = (),
    channels: Channels | None = None,
    label_format: str | None = None,
    heading_degrees: float | None = None,
    overwrite: bool = False,
) -> Iterator[Finished | SELDError]:
    """Write `out/<stem>.csv` for each recording, and yield that path or what went wrong.

    The subfolders of an input folder are mirrored, except in a submission. In the formats that the
    official scorers read, the folder holds only label files. Clashes are found before any work. A
    recording is skipped if it already has the results of the same model and options.
    """
    info, microphone = predictor.info, predictor.microphone(channels)
    label_format = label_format or ("polar-distance" if info.distance else "polar")
    if {"distance", "dist"}.intersection(column_names(label_format)) and not info.distance:
        warn("the model tells no distances, so they are written as 0")
    if heading_degrees is not None and not -360 <= heading_degrees <= 360:
        raise SELDError(f"`heading_degrees` must lie within ±360, not {heading_degrees}")
    submission = label_format in SUBMISSIONS
    if submission and extras:
        raise SELDError(
            "a submission's folder holds nothing but label files; leave out "
            f"{listed(f'`{extra}`' for extra in extras)}, or choose another `label_format`"
        )
    extras = _with_implied(extras, bearings=heading_degrees is not None and not submission)
    for given in inputs if channels and microphone.array else ():
        if not own_array(given):
            require_array(given, microphone)
    jobs, faults = _plan(inputs, out, capsules=microphone.array is not None, mirror=not submission)
    bare = submission or (label_format.startswith("cartesian") and not extras)
    folder = PredictionFolder(out, predictor.classes, bare=bare)
    declared = repr(microphone) if channels else None
    options = [predictor.fingerprint, declared, label_format, heading_degrees]
    earlier = {} if overwrite else _finished_earlier(folder, jobs, options, extras)
    jobs = {audio: table for audio, table in jobs.items() if audio not in earlier}
    folder.reserve(jobs, extras, overwrite=overwrite)
    yield from faults
    yield from earlier.values()
    for audio, table in progress_bar(jobs.items(), "recordings", unit="file"):
        try:
            identity = {"audio": _stamp(audio), "checksum": _checksum(audio)}
            analysis = predictor.analyse(audio, channels=channels, whole=bool(extras))
        except SELDError as error:
            yield error
            continue
        folder.make_way(table)
        with folder.write(table) as draft:
            write_labels(draft, analysis.events, label_format=label_format)
        folder.remark(table, {})
        write_extras(folder, table, analysis, extras, heading_degrees)
        made = {"options": options, "extras": sorted(extras)} | identity
        ambiguity = asdict(analysis.recording.microphone.ambiguity)
        folder.remark(table, made | {"ambiguity": ambiguity, "suffix": audio.suffix})
        yield Finished(table, earlier=False)
    write_summaries(folder, extras)


def _with_implied(extras: Collection[str], *, bearings: bool) -> set[str]:
    """The page needs clips, and clips and bearings need the list that names them."""
    implied = {*extras, *(["clips"] if "review" in extras else [])}
    return implied | ({"events"} if bearings or "clips" in implied else set())


def _stamp(audio: Path) -> list[int] | None:
    """A recording's size and time of last change."""
    status = audio.stat() if audio.is_file() else None
    return status and [status.st_size, int(status.st_mtime)]


def _checksum(audio: Path) -> str | None:
    return file_checksum(audio) if audio.is_file() else None


def _finished_earlier(
    folder: PredictionFolder, jobs: dict[Path, Path], options: list[Any], extras: Collection[str]
) -> dict[Path, Finished | SELDError]:
    """The recordings that have all their results already, or have changed since they got them."""
    outcomes: dict[Path, Finished | SELDError] = {}
    wanted = set(extras) - {"review"}
    for audio, table in jobs.items():
        made = folder.remarks.get(table, {})
        if options[0] and made.get("options") == options and wanted <= set(made["extras"]):
            # Only a file with another stamp is read: it may be a copy with a new time.
            if made["audio"] != _stamp(audio) and made["checksum"] != _checksum(audio):
                outcomes[audio] = SELDError(
                    f"{audio}: has changed since {table} was written; pass `overwrite=True` to "
                    "replace its results"
                )
            elif table.exists():
                outcomes[audio] = Finished(table, earlier=True)
    return outcomes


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
