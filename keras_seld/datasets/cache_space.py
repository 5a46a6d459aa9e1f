"""Where the feature cache lies, how much it holds, and how it is kept within its limit."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import PathLike
from keras_seld.utils.outputs import OutputFolder

_DEFAULT_GIGABYTES = 20
_IN_USE_SECONDS = 24 * 3600
_ENTRY_NAME = re.compile(r"[0-9a-f]{20}")


class _Entry(NamedTuple):
    last_used: float
    size_bytes: int
    folder: Path


class CacheSpace:
    """The cache's folder. An entry's time of modification is when it was last used.

    Attributes:
        limit_bytes: From the environment's `KERAS_SELD_CACHE_GB`, or else 20 GB.
    """

    def __init__(self, folder: PathLike | None = None) -> None:
        default = os.environ.get("KERAS_SELD_CACHE") or platformdirs.user_cache_dir("keras_seld")
        self.folder = Path(folder or default).expanduser().absolute()
        limit = os.environ.get("KERAS_SELD_CACHE_GB") or str(_DEFAULT_GIGABYTES)
        if not re.fullmatch(r"\d*\.?\d+", limit.strip()):
            raise SELDError(f"KERAS_SELD_CACHE_GB must be a number of gigabytes, not {limit!r}")
        self.limit_bytes = round(float(limit) * 1e9)

    def __str__(self) -> str:
        sizes = [entry.size_bytes for entry in self._entries()]
        return (
            f"{self.folder}: the features of {len(sizes)} recordings, {sum(sizes) / 1e9:.2f} GB of "
            f"at most {self.limit_bytes / 1e9:g} GB"
        )

    def shrink(self, limit_bytes: int, *, spare_recent: bool = True) -> int:
        """Remove what was used longest ago, down to a size, and return how many bytes that frees.

        With `spare_recent`, what was used in the last day stays, since a run may be reading it.
        """
        entries = sorted(self._entries())
        excess, freed = sum(entry.size_bytes for entry in entries) - limit_bytes, 0
        for last_used, size, home in entries:
            if freed >= excess or (spare_recent and last_used > time.time() - _IN_USE_SECONDS):
                break
            folder = OutputFolder(home, "cache")
            if folder.files():
                with suppress(SELDError), folder.locked():  # or another process is building it
                    folder.remove(folder.files())
                    freed += size
        return freed

    def _entries(self) -> list[_Entry]:
        entries = []
        for path in self.folder.glob("*/*.planes"):
            with suppress(FileNotFoundError):
                if _ENTRY_NAME.fullmatch(path.parent.name):
                    status = path.stat()
                    entries.append(_Entry(status.st_mtime, status.st_size, path.parent))
        return entries
