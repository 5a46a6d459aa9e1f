"""Keeping predictions away from a dataset's labels."""

from collections.abc import Collection, Sequence
from pathlib import Path

from keras_seld.audio.reader import AUDIO_SUFFIXES
from keras_seld.datasets.layouts import audio_twins, find_recordings, label_path
from keras_seld.labels.classes import CLASSES_FILE, states_classes
from keras_seld.labels.files import has_label_form
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import find_files


def protect_datasets(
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
        taken |= {table for table in tables if table.is_file() and has_label_form(table)}
    endangered = sorted({t.resolve() for t in tables} & {path.resolve() for path in taken})
    renames = (out / CLASSES_FILE).exists() and not states_classes(out, classes)
    if renames and labelled and here.intersection(datasets):
        endangered.append(out / CLASSES_FILE)
    if endangered:
        raise SELDError(
            f"{listed(endangered, most=3)}: this is where a dataset's labels belong, which are "
            "never replaced; choose another folder for --out"
        )
