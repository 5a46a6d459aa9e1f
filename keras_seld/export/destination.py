"""Putting a finished export in its place, where it replaces nothing but an earlier export."""

import json
import os
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path

from keras_seld.model_spec import INFO_FILE
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import atomic_output, refuse_to_replace
from keras_seld.utils.outputs import OutputFolder

_SAVED_MODEL_INFO = f"assets.extra/{INFO_FILE}"
_SAVED_MODEL_FILES = (
    "saved_model.pb",
    "fingerprint.pb",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
    _SAVED_MODEL_INFO,
)


class SavedModelFolder(OutputFolder):
    """The folder of a SavedModel. Where there is no record, `seld.json` vouches for its files."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "export")
        self.model_files = [path / name for name in _SAVED_MODEL_FILES]
        unrecorded = not self._checksums and _describes_model(path / _SAVED_MODEL_INFO)
        self._unrecorded = self.model_files if unrecorded else []

    def owns(self, path: Path) -> bool:
        if path in self._unrecorded:
            return path.is_file() and not path.is_symlink()
        return super().owns(path)


def require_destination(path: Path, *, overwrite: bool, inputs: Sequence[Path] = ()) -> None:
    """Raise unless an export may be written to this `.tflite` file or SavedModel folder."""
    if path.suffix:
        if os.path.lexists(path) and not _is_exported_tflite(path):
            raise SELDError(
                f"{path}: is not an earlier export, and such a file is never replaced; move it "
                "away, or choose another name"
            )
        refuse_to_replace([path], overwrite=overwrite, inputs=inputs)
        return
    folder = SavedModelFolder(path)
    for parent in sorted({file.parent for file in folder.model_files}):
        if os.path.lexists(parent) and not parent.is_dir():
            raise SELDError(f"{parent}: is not a folder; move it away, or choose another name")
    folder.require_free(folder.model_files, overwrite=overwrite, inputs=inputs)


def install(draft: Path, path: Path, *, overwrite: bool) -> None:
    """Copy an export to its place. If that fails, what was there stays as it was."""
    if draft.is_file():
        with atomic_output(path) as copy:
            shutil.copyfile(draft, copy)
            require_destination(path, overwrite=overwrite)
        return
    folder = SavedModelFolder(path)
    with folder.locked(), folder.write_tree() as tree:
        for file in filter(Path.is_file, draft.rglob("*")):
            copy = tree / file.relative_to(draft)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        require_destination(path, overwrite=overwrite)


def _is_exported_tflite(path: Path) -> bool:
    """Whether it is a flatbuffer with the model's description, and nothing else, zipped onto it."""
    if path.is_symlink() or not path.is_file() or not zipfile.is_zipfile(path):
        return False
    with path.open("rb") as file, zipfile.ZipFile(path) as archive:
        return file.read(8).endswith(b"TFL3") and archive.namelist() == [INFO_FILE]


def _describes_model(path: Path) -> bool:
    try:
        return {"format_version", "thresholds"} <= set(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return False
