"""The folder of a run: held by one process at a time, and never taken over by another run."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from keras_seld.config import Config
from keras_seld.datasets.layouts import SPLITS
from keras_seld.datasets.loading import Corpus
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import PARTIAL_PREFIX, read_text, refuse_to_replace, write_text

RUN_FORMAT_VERSION = 1

_WITHOUT_EFFECT = (
    "data.datasets",
    "data.cache_dir",
    "data.check_directions",
    "training.tensorboard",
)


class RunFolder:
    """`run.json` says which run the folder belongs to: its command, settings and data.

    Args:
        path: The folder.
        command: "train" or "tune".
        results: The names of what the command writes there, beside `run.json` and `config.toml`.
        limits: The settings that may change, to extend the run.
    """

    def __init__(
        self, path: Path, command: str, results: Sequence[str], *, limits: Sequence[str]
    ) -> None:
        self._free_to_change = {*_WITHOUT_EFFECT, *limits}
        self.path, self._command = path, command
        self._record = path / "run.json"
        self._results = [path / name for name in results]
        self._all = [*self._results, path / "config.toml", self._record]

    @contextmanager
    def held(self, config: Config, *, overwrite: bool, inputs: Sequence[Path]) -> Iterator[None]:
        """Lock the folder, once it is clear that this run may write to it."""
        self.path.mkdir(parents=True, exist_ok=True)
        self._overwrite = overwrite
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(timeout=0)
        except filelock.Timeout:
            raise SELDError(f"{self.path}: is in use by another process") from None
        with lock:
            for leftover in self.path.glob(f"{PARTIAL_PREFIX}*"):
                shutil.rmtree(leftover)
            if overwrite or not self._record.exists():
                refuse_to_replace(self._all, overwrite=overwrite, inputs=inputs)
            elif stored := self._stored():
                self._require_same_settings(stored, config)
            yield

    def begin(self, config: Config, corpus: Corpus, network: str = "") -> None:
        """Record the run. Only now, with the data known to be good, is an old run overwritten."""
        record = {
            "format_version": RUN_FORMAT_VERSION,
            "command": self._command,
            "config": config.to_dict(),
            "classes": list(corpus.classes),
            "data": corpus.fingerprint(distances=config.model.distance),
            "network": network,
            "split": {
                split: [str(example.recording.audio) for example in corpus.split(split)]
                for split in SPLITS[:2]
            }
            | {"test": [str(recording.audio) for recording in corpus.unread]},
        }
        if self._overwrite:
            for path in self._results:
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        elif self._record.exists() and (stored := self._stored()):
            for key in ("classes", "data", "network"):
                if stored[key] != record[key]:
                    self._refuse(f"the {key} changed")
        write_text(self._record, json.dumps(record, indent=1, ensure_ascii=False) + "\n")
        write_text(self.path / "config.toml", config.to_toml())

    def _stored(self) -> dict[str, Any] | None:
        """The record of the run in the folder, if that has any result to lose."""
        try:
            stored = json.loads(read_text(self._record))
            version, command = stored["format_version"], stored["command"]
        except (ValueError, KeyError, TypeError):
            raise SELDError(f"{self._record}: is not the record of a run") from None
        if version > RUN_FORMAT_VERSION:
            raise SELDError(f"{self.path}: was made by a later release; upgrade keras_seld")
        if command != self._command:
            self._refuse(f"it was made by {command}")
        return stored if any(path.exists() for path in self._results) else None

    def _require_same_settings(self, stored: dict[str, Any], config: Config) -> None:
        differences = Config.parse(stored["config"], origin=self._record).differences(config)
        changed = [
            f"{key} was {old}, not {new}"
            for key, (old, new) in differences.items()
            if key not in self._free_to_change
        ]
        if changed:
            self._refuse("; ".join(changed[:1] if "model.name" in differences else changed))

    def _refuse(self, cause: str) -> None:
        raise SELDError(
            f"{self.path} holds a different run: {cause}. Choose another folder, or pass "
            "--overwrite to start anew"
        )
