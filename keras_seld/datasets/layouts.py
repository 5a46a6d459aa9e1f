"""Finding recordings and their labels, in the DCASE layouts or in a plain folder."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from keras_seld.audio.reader import AUDIO_SUFFIXES
from keras_seld.labels.files import find_label_files, fold_number
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import find_files

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")

_SPLIT_FOLDERS: dict[Split, str] = {
    "train": r"dev-train(-.*)?|train(ing)?",
    "validation": r"dev-val(-.*)?|val(id|idation)?",
    "test": r"dev-test(-.*)?|test(ing)?|eval(uation)?|(foa|mic)_eval",
}
_FOA_FOLDER = re.compile(r"foa(_dev|_eval)?", re.IGNORECASE)
_MIC_FOLDER = re.compile(r"mic(_dev|_eval)?", re.IGNORECASE)


@dataclass(frozen=True)
class Recording:
    """An audio file of a dataset, and what its path says about it."""

    dataset: Path
    audio: Path
    labels: Path | None

    @property
    def name(self) -> str:
        """The path within the dataset."""
        return self.audio.relative_to(self.dataset).as_posix()

    @property
    def fold(self) -> int | None:
        return fold_number(self.audio.stem)

    @property
    def room(self) -> int | None:
        match = re.search(r"(?:^|_)room(\d+)", self.audio.stem, re.IGNORECASE)
        return int(match[1]) if match else None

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
    """The audio files at any depth. Of DCASE's twin trees, `foa`, or for `capsules` `mic`."""

    def under(pattern: re.Pattern[str], path: Path) -> bool:
        return any(map(pattern.fullmatch, path.relative_to(folder).parent.parts))

    files = find_files(folder, AUDIO_SUFFIXES)
    if not files:
        raise SELDError(f"{folder}: no audio files (WAV, FLAC, Ogg and the like)")
    wanted, twin = (_MIC_FOLDER, _FOA_FOLDER) if capsules else (_FOA_FOLDER, _MIC_FOLDER)
    if any(under(wanted, path) for path in files):
        return [path for path in files if not under(twin, path)]
    return files


def label_path(audio: Path) -> Path:
    """Where the labels of a recording belong: in the mirrored `metadata` tree, or beside it."""
    beside = Path(os.path.abspath(audio)).with_suffix(".csv")  # noqa: PTH100, keeps links
    for folder in beside.parents:
        if _FOA_FOLDER.fullmatch(folder.name) or _MIC_FOLDER.fullmatch(folder.name):
            mirrored = folder.with_name(f"metadata{folder.name[3:]}") / beside.relative_to(folder)
            return mirrored if mirrored.parent.is_dir() else beside
    return beside


def audio_twins(folder: Path) -> list[Path]:
    """The folders of recordings that a folder in a `metadata` tree mirrors."""
    folder = folder.resolve()
    return [
        tree.with_name(kind + tree.name.removeprefix("metadata")) / folder.relative_to(tree)
        for tree in (folder, *folder.parents)
        if re.fullmatch(r"metadata(_dev|_eval)?", tree.name)
        for kind in ("foa", "mic")
    ]


def find_recordings(dataset: Path, *, capsules: bool = False) -> tuple[list[Recording], list[Path]]:
    """The recordings of a dataset, and the label files that belong to none.

    Labels have the name of their recording. They lie beside it, in the mirrored `metadata` tree,
    or anywhere in the dataset if no other recording or label file has that name.
    """
    audio_files = find_audio(dataset, capsules=capsules)
    labels, namesakes = defaultdict(list), defaultdict(list)
    for path in find_label_files(dataset):
        labels[path.stem.casefold()].append(path)
    for path in audio_files:
        namesakes[path.stem.casefold()].append(path)

    def labels_of(audio: Path) -> Path | None:
        named = labels.get(audio.stem.casefold(), [])
        mirror = label_path(audio)
        for folder in (mirror.parent, audio.parent):
            for path in named:
                if path.parent.samefile(folder):
                    return path
        if mirror.is_file():
            return mirror
        return named[0] if len(named) == len(namesakes[audio.stem.casefold()]) == 1 else None

    recordings = [Recording(dataset, audio, labels_of(audio)) for audio in audio_files]
    used = {recording.labels for recording in recordings}
    return recordings, [path for paths in labels.values() for path in paths if path not in used]
