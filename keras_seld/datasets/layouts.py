"""Finding recordings and their labels, in the DCASE layouts or in a plain folder."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from keras_seld.audio.array_file import own_array_file
from keras_seld.labels.annotations import recording_stem
from keras_seld.labels.files import find_label_files, fold_number, room_number, without_side_files
from keras_seld.utils.constants import AUDIO_SUFFIXES, CLIPS_SUFFIX
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import FOA_FOLDER, MIC_FOLDER, find_files
from keras_seld.utils.outputs import written_by

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")

_SPLIT_FOLDERS: dict[Split, str] = {
    "train": r"dev-train(-.*)?|train(ing)?",
    "validation": r"dev-val(-.*)?|val(id|idation)?",
    "test": r"dev-test(-.*)?|test(ing)?|eval(uation)?|(foa|mic|stereo)_eval",
}
_UNLABELLED_TREES = {"foa_eval", "mic_eval", "stereo_eval"}
_GENERATOR_STAGES = (
    "target_interf",
    "target_noiseless",
    "target_interf_noiseless",
    "target_noisy",
    "target_interf_noisy",
)
"""DCASE's data generator keeps each scene at several stages of mixing, beside one `metadata`."""


@dataclass(frozen=True)
class Recording:
    """An audio file of a dataset, and what its path says about it.

    Attributes:
        predictions: A file that would count as its labels, had `predict` not written it.
    """

    dataset: Path
    audio: Path
    labels: Path | None
    predictions: Path | None = None

    @property
    def name(self) -> str:
        """The path within the dataset."""
        return self.audio.relative_to(self.dataset).as_posix()

    @property
    def fold(self) -> int | None:
        return fold_number(self.audio.stem)

    @property
    def room(self) -> int | None:
        return room_number(self.audio.stem)

    @property
    def needs_labels(self) -> bool:
        """DCASE's evaluation files come without any."""
        return _UNLABELLED_TREES.isdisjoint(self.audio.parts)

    @property
    def folder_split(self) -> Split | None:
        """The split that the innermost such folder names, up to the dataset's own."""
        folders = (self.dataset.name, *Path(self.name).parent.parts)
        for folder in reversed(folders):
            for split, pattern in _SPLIT_FOLDERS.items():
                if re.fullmatch(pattern, folder, re.IGNORECASE):
                    return split
        return None


def find_audio(folder: Path, *, capsules: bool = False) -> list[Path]:
    """The audio files at any depth, with each scene once.

    Of DCASE's twin trees, that is `foa`, or for `capsules` `mic`. Of the stages that DCASE's data
    generator writes, it is the last. A recording that states its own array has no twin.
    """

    def under(pattern: re.Pattern[str], path: Path) -> bool:
        return any(map(pattern.fullmatch, path.relative_to(folder).parent.parts))

    files = [p for p in find_files(folder, AUDIO_SUFFIXES) if p.parent.suffix != CLIPS_SUFFIX]
    if not files:
        raise SELDError(f"{folder}: no audio files (WAV, FLAC, Ogg and the like)")
    wanted, twin = (MIC_FOLDER, FOA_FOLDER) if capsules else (FOA_FOLDER, MIC_FOLDER)
    if any(under(wanted, path) for path in files):
        files = [path for path in files if not under(twin, path) or own_array_file(path).is_file()]
    stages = {path.parent.parent for path in files if path.parent.parent.name in _GENERATOR_STAGES}
    unfinished = {
        stage
        for stage in stages
        for later in _GENERATOR_STAGES[_GENERATOR_STAGES.index(stage.name) + 1 :]
        if stage.with_name(later) in stages
    }
    return [path for path in files if path.parent.parent not in unfinished]


def label_path(audio: Path) -> Path:
    """Where the labels of a recording belong: in the mirrored `metadata` tree, or beside it."""
    beside = Path(os.path.abspath(audio)).with_suffix(".csv")  # noqa: PTH100, keeps links
    for folder in beside.parents:
        if FOA_FOLDER.fullmatch(folder.name) or MIC_FOLDER.fullmatch(folder.name):
            trees = [folder, folder.parent] if folder.parent.name in _GENERATOR_STAGES else [folder]
            name, inner = (
                "_".join(["metadata", *folder.name.split("_")[1:]]),
                beside.relative_to(folder),
            )
            mirrors = (tree.with_name(name) / inner for tree in trees)
            return next((mirror for mirror in mirrors if mirror.parent.is_dir()), beside)
    return beside


def find_recordings(dataset: Path, *, capsules: bool = False) -> tuple[list[Recording], list[Path]]:
    """The recordings of a dataset, and the label files that belong to none.

    Labels have the name of their recording. They lie beside it, in the mirrored `metadata` tree,
    or anywhere in the dataset if no other recording or label file has that name. Files that
    `predict` wrote are never labels.
    """
    mirrors = {audio: label_path(audio) for audio in find_audio(dataset, capsules=capsules)}
    inside = find_label_files(dataset)
    tables = dict.fromkeys([*inside, *filter(Path.is_file, mirrors.values())])
    predicted = written_by("predict", tables)
    labels = _match_tables(mirrors, [path for path in tables if path not in predicted])
    predictions = _match_tables(mirrors, sorted(predicted))
    recordings = [Recording(dataset, a, labels.get(a), predictions.get(a)) for a in mirrors]
    used = {*labels.values(), *predicted}
    return recordings, [
        path for path in inside if path not in used and path.suffix.lower() != ".txt"
    ]


def _match_tables(mirrors: Mapping[Path, Path], tables: Sequence[Path]) -> dict[Path, Path]:
    """The table of each audio file that has one. `mirrors` gives each file's `label_path`."""
    by_name = defaultdict(list)
    for path in tables:
        by_name[recording_stem(path).casefold()].append(path)
    namesakes = Counter(audio.stem.casefold() for audio in mirrors)
    matches = {}
    for audio, mirror in mirrors.items():
        named = by_name[audio.stem.casefold()]
        placed = [p for place in (mirror, audio) for p in named if p.parent.samefile(place.parent)]
        found = without_side_files(list(dict.fromkeys(placed)) or named)
        if placed and len(found) > 1 and found[0].suffix.lower() == ".txt":
            raise SELDError(f"{listed(found)}: are all labels of {audio.name}; keep only one")
        if placed or len(found) == namesakes[audio.stem.casefold()] == 1:
            matches[audio] = found[0]
    return matches
