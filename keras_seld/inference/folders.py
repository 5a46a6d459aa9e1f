"""Prediction for files and folders, with each recording's results in an output folder."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from keras_seld.audio.array_file import own_array, require_array
from keras_seld.audio.channels import Channels
from keras_seld.datasets.layouts import find_audio
from keras_seld.inference.prediction_folder import EXTRAS, PredictionFolder, result_files
from keras_seld.inference.predictor import Predictor
from keras_seld.inference.results import write_extras, write_summaries
from keras_seld.inference.resuming import Earlier, earlier_results, identify
from keras_seld.labels.files import write_labels
from keras_seld.labels.formats import SUBMISSIONS, column_names
from keras_seld.utils.errors import SELDError, listed, warn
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
    jobs, faults = _plan(inputs, out, capsules=microphone.array is not None, mirror=not submission)
    if channels and microphone.array:
        undescribed = (audio.parent for audio in jobs if not own_array(audio))
        for given in dict.fromkeys([*filter(Path.is_dir, inputs), *undescribed]):
            require_array(given, microphone)
    bare = submission or (label_format.startswith("cartesian") and not extras)
    folder = PredictionFolder(out, predictor.classes, bare=bare)
    declared = repr(microphone) if channels else None
    options = [predictor.fingerprint, declared, label_format, heading_degrees]
    earlier = Earlier() if overwrite else earlier_results(folder, jobs, options, extras)
    settled = earlier.complete.keys() | earlier.faults.keys()
    jobs = {audio: table for audio, table in jobs.items() if audio not in settled}
    folder.reserve(jobs, extras, overwrite=overwrite, again=earlier.incomplete)
    yield from (*faults, *earlier.faults.values())
    yield from (Finished(table, earlier=True) for table in earlier.complete.values())
    for audio, table in progress_bar(jobs.items(), "recordings", unit="file"):
        try:
            source = identify(audio)
            analysis = predictor.analyse(audio, channels=channels, whole=bool(extras))
        except SELDError as error:
            yield error
            continue
        folder.make_way(table)
        with folder.write(table) as draft:
            write_labels(draft, analysis.events, label_format=label_format)
        folder.remark(table, {})
        write_extras(folder, table, analysis, extras, heading_degrees)
        made = {
            "options": options,
            "extras": sorted(extras),
            "source": source,
            "events": len(analysis.whole_events),
        }
        ambiguity = asdict(analysis.recording.microphone.ambiguity)
        folder.remark(table, made | {"ambiguity": ambiguity, "suffix": audio.suffix})
        yield Finished(table, earlier=False)
    write_summaries(folder, extras)


def _with_implied(extras: Collection[str], *, bearings: bool) -> set[str]:
    """The page needs clips, and clips and bearings need the list that names them."""
    implied = {*extras, *(["clips"] if "review" in extras else [])}
    return implied | ({"events"} if bearings or "clips" in implied else set())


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
