"""Which recordings an earlier `predict` has finished, so that a growing folder is continued."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from keras_seld.audio.array_file import find_array
from keras_seld.inference.prediction_folder import EXTRAS, PredictionFolder, result_files
from keras_seld.utils.errors import SELDError
from keras_seld.utils.outputs import file_checksum


@dataclass
class Earlier:
    """The recordings that have results from the same model and options.

    Attributes:
        complete: The label file of each recording that has all its results.
        incomplete: The label files of those that have lost some.
        faults: For each recording that is not the one which got the results, why not.
    """

    complete: dict[Path, Path] = field(default_factory=dict)
    incomplete: set[Path] = field(default_factory=set)
    faults: dict[Path, SELDError] = field(default_factory=dict)


def identify(audio: Path) -> dict[str, Any]:
    """What tells a recording from others, and from itself after a change."""
    return {"stamp": _stamp(audio), "checksum": _checksum(audio), "array": repr(find_array(audio))}


def earlier_results(
    folder: PredictionFolder, jobs: Mapping[Path, Path], options: list[Any], extras: Collection[str]
) -> Earlier:
    """Sort the recordings. The first option is the model's fingerprint, if it has one."""
    earlier, wanted = Earlier(), set(extras) & EXTRAS.keys()
    for audio, table in jobs.items():
        made = folder.remarks.get(table, {})
        if not (options[0] and made.get("options") == options and wanted <= set(made["extras"])):
            continue
        try:
            _require_same_source(audio, table, made["source"])
        except SELDError as error:
            earlier.faults[audio] = error
            continue
        expected = wanted if made["events"] else wanted - {"clips"}
        files = [table, *(table.with_suffix(EXTRAS[extra]) for extra in expected)]
        if all(map(Path.exists, files)) or _is_edited(folder, table):
            earlier.complete[audio] = table
        else:
            earlier.incomplete.add(table)
    return earlier


def _require_same_source(audio: Path, table: Path, source: Mapping[str, Any]) -> None:
    """The audio is read only if its stamp differs, since it may then be a copy."""
    if source["stamp"] != _stamp(audio) and source["checksum"] != _checksum(audio):
        first = Path(source["stamp"][0])
        if first != audio.resolve() and first.exists():
            raise SELDError(
                f"{audio}: {table} holds the results of {first}; choose another output folder, or "
                "name the folder above both recordings"
            )
        changed = "has changed"
    elif source["array"] != repr(find_array(audio)):
        changed = "its array file has changed"
    else:
        return
    raise SELDError(
        f"{audio}: {changed} since {table} was written; pass `overwrite=True` to replace its "
        "results"
    )


def _is_edited(folder: PredictionFolder, table: Path) -> bool:
    """Results that a person has worked on are not made again."""
    return any(path.is_file() and not folder.owns(path) for path in result_files(table))


def _stamp(audio: Path) -> list[Any] | None:
    status = audio.stat() if audio.is_file() else None
    return status and [str(audio.resolve()), status.st_size, status.st_mtime_ns]


def _checksum(audio: Path) -> str | None:
    return file_checksum(audio) if audio.is_file() else None
