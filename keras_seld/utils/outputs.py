"""Output folders that record what the package wrote in them, so that nothing else is ever lost.

The record is `.keras-seld/files.jsonl` in the folder. Each line names a file, the command that
wrote it, and its checksum. A file counts as the package's only while that checksum holds: once a
person has edited it, it is theirs. A line is added before its file appears, so a kill leaves no
file unrecorded.
"""

import json
import os
import shutil
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import refuse_to_replace

RECORD_FOLDER = ".keras-seld"

_ABANDONED_SECONDS = 3600
_ANY_CONTENT = "any"

_Entry: TypeAlias = str | dict[str, Any] | None


class OutputFolder:
    """A folder in which one command writes, replaces and removes only its own files.

    Paths that are passed to the methods lie inside the folder, as in `folder.path / "a.csv"`.

    Args:
        path: The folder. It is made when the first file is written.
        command: What writes here, such as `"predict"`. Other commands' files are never touched.
        record_beside: Whether to keep the record next to the folder, as `.keras-seld-NAME`, for
            folders that other programs must find with nothing else in them.
    """

    def __init__(self, path: Path, command: str, *, record_beside: bool = False) -> None:
        self.path, self.command = path, command
        self._homes = [path / RECORD_FOLDER, folder_beside(path)]
        self._open_drafts: set[str] = set()
        self._home = self._homes[1 if record_beside else 0]
        self.read_record()

    def owns(self, path: Path) -> bool:
        """Whether this command wrote the file, and nobody has changed it since."""
        checksums = self._checksums.get(self._name(path), ())
        if not checksums or path.is_symlink() or not path.is_file():
            return False
        return _ANY_CONTENT in checksums or file_checksum(path) in checksums

    def records(self, path: Path) -> bool:
        """Whether this command ever wrote the file, even if it has been changed since."""
        return self._name(path) in self._checksums

    def files(self) -> list[Path]:
        """All files that this command owns here."""
        return [path for name in self._checksums if self.owns(path := self.path / name)]

    def require_free(
        self, paths: Iterable[Path], *, overwrite: bool, inputs: Iterable[Path] = ()
    ) -> None:
        """Check, before any work starts, that files may be written.

        Raises:
            SELDError: If a file is there that this command does not own, that is one of the
                `inputs`, or that would be replaced although `overwrite` is off.
        """
        existing = [path for path in paths if os.path.lexists(path)]
        if foreign := [path for path in existing if not self.owns(path)]:
            self.read_record()
        if foreign := [path for path in foreign if not self.owns(path)]:
            raise SELDError(
                f"{listed(foreign, most=3)}: not written by {self.command}, or changed since, and "
                "such a file is never replaced; move it away, or choose another output folder"
            )
        refuse_to_replace(existing, overwrite=overwrite, inputs=inputs)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out of the folder, and tidy up after one that was killed.

        Raises:
            SELDError: If another process holds the folder.
        """
        import filelock  # which an install for an edge device goes without

        self._home.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self._home / "lock").acquire(timeout=0)
        except filelock.Timeout:
            raise SELDError(f"{self.path}: is in use by another process") from None
        with lock:
            self.read_record()
            self._remove_drafts(older_than_seconds=0)
            self._install_finished_tree()
            yield

    @contextmanager
    def write(self, path: Path) -> Iterator[Path]:
        """Yield a temporary path with the same name. On success, that file is moved to `path`."""
        with self._workshop() as workshop:
            draft = workshop / path.name
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            self.require_free([path], overwrite=True)
            self._record({path: file_checksum(draft)})
            _move(draft, path)

    def write_text(self, path: Path, text: str) -> None:
        """Write a UTF-8 file, all at once."""
        with self.write(path) as draft:
            draft.write_text(text, encoding="utf-8", newline="")

    @contextmanager
    def write_tree(self) -> Iterator[Path]:
        """Yield an empty folder. On success, its files take the place of all that this one owns.

        Call it inside `locked`. After an error in the block, nothing has changed. If the process
        is killed while the files are moved, the next `locked` completes the move.
        """
        with self._workshop() as draft:
            yield draft
            drafts = self._destinations(draft)
            self.require_free(drafts, overwrite=True)
            self._record({path: file_checksum(file) for path, file in drafts.items()})
            stale = [path for path in self.files() if path not in drafts]
            draft.rename(self._home / "finished")
        try:
            self.remove(stale)
        finally:
            self._install_finished_tree()

    def remark(self, path: Path, values: Mapping[str, Any]) -> None:
        """Keep some values with a file, in `remarks`, until it is written anew or removed."""
        self._record({path: dict(values)})

    def claim(self, paths: Iterable[Path]) -> None:
        """Record files as this command's, whatever they hold: those that a library writes."""
        claimed = (p for p in paths if _ANY_CONTENT not in self._checksums.get(self._name(p), ()))
        self._record(dict.fromkeys(claimed, _ANY_CONTENT))

    def adopt(self, paths: Iterable[Path]) -> None:
        """Record files as this command's as they are now: those whose record is missing."""
        self._record({path: file_checksum(path) for path in paths if path.is_file()})

    def remove(self, paths: Iterable[Path]) -> None:
        """Delete those of the files that this command owns, and the folders that this empties."""
        owned = list(filter(self.owns, paths))
        for path in owned:
            path.unlink()
            for parent in path.relative_to(self.path).parents[:-1]:
                with suppress(OSError):
                    (self.path / parent).rmdir()
        self._record(dict.fromkeys(owned))

    def _name(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def read_record(self) -> None:
        """Read what is recorded now, also by other processes that share the folder."""
        self._checksums: dict[str, set[str]] = defaultdict(set)
        self.remarks: dict[Path, dict[str, Any]] = {}
        for record in filter(Path.is_file, (home / "files.jsonl" for home in self._homes)):
            for line in record.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a line that a kill or a full disk cut off
                    self._note(*json.loads(line))

    def _note(self, command: str, name: str, checksum: _Entry) -> None:
        if command != self.command or Path(name).anchor or ".." in Path(name).parts:
            return
        if isinstance(checksum, dict):
            self.remarks[self.path / name] = checksum
            return
        self.remarks.pop(self.path / name, None)
        if checksum is None:
            self._checksums.pop(name, None)
        else:
            self._checksums[name].add(checksum)

    def _record(self, checksums: Mapping[Path, _Entry]) -> None:
        """A checksum of None says that the file was removed."""
        entries = [(self.command, self._name(path), value) for path, value in checksums.items()]
        if not entries:
            return
        self._home.mkdir(parents=True, exist_ok=True)
        with (self._home / "files.jsonl").open("ab") as record:
            record.write("".join(f"\n{json.dumps(entry)}" for entry in entries).encode())
        for entry in entries:
            self._note(*entry)

    @contextmanager
    def _workshop(self) -> Iterator[Path]:
        self._home.mkdir(parents=True, exist_ok=True)
        self._remove_drafts(older_than_seconds=_ABANDONED_SECONDS)
        workshop = Path(tempfile.mkdtemp(prefix=f"draft-{self.command}-", dir=self._home))
        self._open_drafts.add(workshop.name)
        try:
            yield workshop
        finally:
            self._open_drafts.remove(workshop.name)
            shutil.rmtree(workshop, ignore_errors=True)

    def _remove_drafts(self, *, older_than_seconds: float) -> None:
        """A command that takes no lock may share the folder, so it leaves recent drafts alone."""
        for draft in self._home.glob(f"draft-{self.command}-*"):
            with suppress(OSError):
                old = time.time() - draft.stat().st_mtime >= older_than_seconds
                if old and draft.name not in self._open_drafts:
                    shutil.rmtree(draft)

    def _destinations(self, tree: Path) -> dict[Path, Path]:
        files = sorted(filter(Path.is_file, tree.rglob("*")))
        return {self.path / file.relative_to(tree): file for file in files}

    def _install_finished_tree(self) -> None:
        if (tree := self._home / "finished").is_dir():
            drafts = self._destinations(tree)
            self.require_free(drafts, overwrite=True)
            for path, draft in drafts.items():
                _move(draft, path)
            shutil.rmtree(tree)


def written_by(command: str, paths: Collection[Path]) -> set[Path]:
    """Those of the files that a command wrote, by the record of any folder above them."""
    return {path for path, place, folder in _folders_above(command, paths) if folder.owns(place)}


def remarks_on(command: str, paths: Collection[Path]) -> dict[Path, dict[str, Any]]:
    """What a command has remarked on those of the files that it wrote."""
    above = _folders_above(command, paths)
    return {path: folder.remarks[place] for path, place, folder in above if place in folder.remarks}


def _folders_above(
    command: str, paths: Collection[Path]
) -> Iterator[tuple[Path, Path, OutputFolder]]:
    """Each file, its real place, and an output folder that it lies in."""
    places = {path: path.resolve() for path in paths}
    above = {parent for place in places.values() for parent in place.parents}
    folders = {parent: OutputFolder(parent, command) for parent in above if _has_record(parent)}
    for path, place in places.items():
        yield from ((path, place, folders[parent]) for parent in place.parents if parent in folders)


def folder_beside(folder: Path) -> Path:
    """The hidden folder that holds the record of an output folder that may hold nothing else."""
    folder = folder.resolve()
    return folder.parent / f"{RECORD_FOLDER}-{folder.name}"


def _has_record(folder: Path) -> bool:
    return (folder / RECORD_FOLDER).is_dir() or folder_beside(folder).is_dir()


def file_checksum(path: Path) -> str:
    """The size and the CRC of a file."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
        return f"{file.tell()}:{crc:08x}"


def _move(draft: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(draft, path)
