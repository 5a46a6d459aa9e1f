"""The output folder of `predict`, in which all label files follow one list of classes."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from keras_seld.labels.class_files import LABEL_SUFFIXES, states_classes, write_classes
from keras_seld.labels.files import EVENT_LIST_SUFFIX
from keras_seld.utils.constants import CLASSES_FILE
from keras_seld.utils.errors import SELDError, listed, warn
from keras_seld.utils.files import find_files
from keras_seld.utils.outputs import RECORD_FOLDER, OutputFolder, folder_beside

EXTRAS = {"events": EVENT_LIST_SUFFIX, "audacity": ".audacity.txt", "plot": ".png"}
"""What can be written beside each label file, and how its name ends."""


def result_files(table: Path) -> list[Path]:
    """A recording's label file, and then all extras that it can have."""
    return [table, *(table.with_suffix(ending) for ending in EXTRAS.values())]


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
        self, tables: Mapping[Path, Path], extras: Collection[str], *, overwrite: bool
    ) -> None:
        """Check that the label file of each recording, and its extras, may be written."""
        parents = {parent for table in tables.values() for parent in table.parents}
        if blocked := [path for path in parents if path.exists() and not path.is_dir()]:
            raise SELDError(f"{listed(blocked)}: is a file; choose another output folder")
        endings = [".csv", *(EXTRAS[extra] for extra in extras)]
        new = [table.with_suffix(ending) for table in tables.values() for ending in endings]
        old = [path for table in tables.values() for path in result_files(table) if self.owns(path)]
        self.require_free(dict.fromkeys(new + old), overwrite=overwrite, inputs=tables)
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
        self.remove([*self._outdated, *result_files(table)[1:]])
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
