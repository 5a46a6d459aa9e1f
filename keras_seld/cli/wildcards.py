"""Expanding wildcards in paths, for shells that leave them alone."""

import glob
import os
from pathlib import Path


def expand(path: Path) -> list[Path]:
    """The paths that match, sorted, or else the path itself.

    Each part of the path that exists as it is written stands for itself, whatever signs it holds.
    """
    found = [Path()]
    for part in path.parts:
        found = [folder / name for folder in found for name in _matching(folder, part)]
    return found or [path]


def _matching(folder: Path, pattern: str) -> list[str]:
    if os.path.lexists(folder / pattern):
        return [pattern]
    return sorted(glob.glob(pattern, root_dir=folder))  # noqa: PTH207, passes over hidden files
