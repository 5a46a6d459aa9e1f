"""The output folder of `predict`, in which all label files follow one list of classes."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from keras_seld.labels.class_files import LABEL_SUFFIXES, states_classes, write_classes
from keras_seld.labels.event_lists import RAVEN_SUFFIX
from keras_seld.labels.files import EVENT_LIST_SUFFIX
from keras_seld.labels.whole_events import WholeEvent
from keras_seld.utils.constants import CLASSES_FILE, CLIPS_SUFFIX
from keras_seld.utils.errors import SELDError, listed, warn
from keras_seld.utils.files import find_files
from keras_seld.utils.outputs import RECORD_FOLDER, OutputFolder, folder_beside

EXTRAS = {
    "events": EVENT_LIST_SUFFIX,
    "audacity": ".audacity.txt",
    "raven": f".Table.1{RAVEN_SUFFIX}",
    "plot": ".png",
    "clips": CLIPS_SUFFIX,
}
"""What can be written beside each label file, and how its name ends."""

SUMMARIES = {"events": f"_all{EVENT_LIST_SUFFIX}", "review": "review.html"}
"""The files that speak of all recordings in the folder."""

_CLIP_NAME = re.compile(r"\d{4,}_.*\.wav")


def result_files(table: Path) -> list[Path]:
    """A recording's label file, and then all extras that it can have. Clips are one folder."""
    return [table, *(table.with_suffix(ending) for ending in EXTRAS.values())]


def clip_path(table: Path, event: WholeEvent) -> Path:
    """Where an event's clip goes. Its name holds no sign that a file system could refuse."""
    name = re.sub(r"\W+", "-", event.class_name)[:40]
    return table.with_suffix(CLIPS_SUFFIX) / f"{event.id:04d}_{name}.wav"


def _with_clips(paths: Sequence[Path]) -> list[Path]:
    """The files among some results, with each folder of clips replaced by the clips in it."""
    files = []
    for path in paths:
        is_clips = path.suffix == CLIPS_SUFFIX and (path.is_dir() or not path.exists())
        files += [p for p in path.glob("*") if _CLIP_NAME.fullmatch(p.name)] if is_clips else [path]
    return files


class PredictionFolder(OutputFolder):
    """It takes no lock, so that several processes can share it, each with its own recordings.

    A `bare` folder is for the official scorers, and holds nothing but label files. Its record and
    its `classes.txt` lie in a hidden folder beside it.
    """

    def __init__(self, path: Path, classes: Sequence[str], *, bare: bool) -> None:
        super().__init__(path, "predict", record_beside=bare)
        self._classes, self._bare = classes, bare
        self._classes_file = path / CLASSES_FILE
        self._outdated: list[Path] = []

    def reserve(
        self,
        tables: Mapping[Path, Path],
        extras: Collection[str],
        *,
        overwrite: bool,
        again: Collection[Path] = (),
    ) -> None:
        """Check that the label file of each recording, and its extras, may be written.

        The results that belong to the label files `again` are replaced even without `overwrite`.
        """
        parents = {parent for table in tables.values() for parent in table.parents}
        if blocked := [path for path in parents if path.exists() and not path.is_dir()]:
            raise SELDError(f"{listed(blocked)}: is a file; choose another output folder")
        endings = [".csv", *(EXTRAS[extra] for extra in extras if extra in EXTRAS)]
        new = _with_clips([table.with_suffix(end) for table in tables.values() for end in endings])
        results = [path for table in tables.values() for path in result_files(table)]
        old = list(filter(self.owns, _with_clips(results)))
        summaries = [self.path / name for name in SUMMARIES.values()]
        if taken := set(results).intersection(summaries):
            raise SELDError(
                f"{listed(taken)}: is the name of the table of all events; rename its recording"
            )
        self.require_free(
            (self.path / SUMMARIES[e] for e in extras if e in SUMMARIES), overwrite=True
        )
        # What a run that was stopped left of a recording's results is simply made again.
        unfinished = [
            table for table in tables.values() if self.remarks.get(table) == {} or table in again
        ]
        leftovers = _with_clips([path for table in unfinished for path in result_files(table)])
        self.require_free(leftovers and set(new).intersection(leftovers), overwrite=True)
        others = dict.fromkeys(new + old).keys() - leftovers
        self.require_free(sorted(others), overwrite=overwrite, inputs=tables)
        old += summaries
        if self._bare:
            self._require_bare()
            if states_classes(folder_beside(self.path), self._classes):
                return
        if not self._classes_file.exists():
            self._require_replaced(self.files(), old)
            self._outdated = old
        elif not states_classes(self.path, self._classes):
            self.require_free([self._classes_file], overwrite=True)
            self._require_replaced([*self.files(), *find_files(self.path, LABEL_SUFFIXES)], old)
            self.require_free([self._classes_file], overwrite=overwrite)
            self._outdated = [*old, self._classes_file]

    def make_way(self, table: Path) -> None:
        """Remove a recording's old extras, and state the classes before its results are written."""
        self.remove([*self._outdated, *_with_clips(result_files(table)[1:])])
        self._outdated = []
        if self._bare:
            if not states_classes(folder_beside(self.path), self._classes):
                write_classes(folder_beside(self.path), self._classes)
            return
        if not self._classes_file.exists():
            try:
                with self.write(self._classes_file) as draft:
                    write_classes(draft.parent, self._classes)
            except SELDError:
                if not self._classes_file.exists():  # or else another process was quicker
                    raise
        if not states_classes(self.path, self._classes):
            raise SELDError(
                f"{self._classes_file}: now lists other classes than the model's; choose an "
                "output folder that no other model writes to"
            )

    def _require_replaced(self, older: Sequence[Path], replaced: Sequence[Path]) -> None:
        """A new list of classes may be stated only if no older result stays behind."""
        if staying := sorted(set(older) - {*replaced, self._classes_file}):
            raise SELDError(
                f"{listed(staying, most=3)}: would stay behind under another model's "
                f"{CLASSES_FILE}; choose another output folder, or remove them"
            )

    def _require_bare(self) -> None:
        entries = sorted(self.path.iterdir()) if self.path.is_dir() else []
        others = [path.name for path in entries if path.suffix != ".csv"]
        cause = f"{self.path}: holds {listed(others, most=3)}, which the official scorers trip over"
        if RECORD_FOLDER in others or CLASSES_FILE in others:
            raise SELDError(f"{cause}; write these predictions to a folder of their own")
        if others:
            warn(cause)
