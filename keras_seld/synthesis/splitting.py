"""Dealing clips and rooms out to the splits, so that no recording is in two of them."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from numpy.random import Generator
from scipy.cluster.hierarchy import DisjointSet

from keras_seld.datasets.layouts import Split
from keras_seld.datasets.splits import uncut_names

Item = TypeVar("Item")

_HELD_OUT: tuple[Split, ...] = ("test", "validation")


def group_by_recording(folders: Sequence[tuple[Path, Sequence[Path]]]) -> dict[Path, Hashable]:
    """For each clip in some folders, a key that it has in common with those of its recording.

    Clips are of one recording if they are named `name__part` with one name, or lie in subfolders
    of one name. That holds across the folders too, since one recording may give several classes.
    """
    clips = [path for _, paths in folders for path in paths]
    links = [(path, ("name", name)) for path, name in uncut_names(clips).items()]
    links += [
        (path, ("subfolder", path.relative_to(folder).parts[0]))
        for folder, paths in folders
        for path in paths
        if path.parent != folder
    ]
    groups = DisjointSet([*clips, *(recording for _, recording in links)])
    for path, recording in links:
        groups.merge(path, recording)
    return {path: groups[path] for path in clips}


def deal(
    pools: Sequence[Sequence[tuple[Item, Hashable]]],
    fractions: Mapping[Split, float],
    rng: Generator,
) -> list[dict[Split, list[Item]]]:
    """Divide each pool of items among the splits, at random and by the fractions.

    Each item comes with its group, which goes to one split whole, whichever pools it stands in.
    Each split gets a group of each pool at least, as far as they go, and training gets one first.
    """
    pool_sizes = [Counter(group for _, group in pool) for pool in pools]
    splits: dict[Hashable, Split] = {}

    def is_spare(group: Hashable) -> bool:
        """Whether the group is still free, and training has another in each of its pools."""
        return group not in splits and all(
            any(other != group and splits.get(other, "train") == "train" for other in sizes)
            for sizes in pool_sizes
            if group in sizes
        )

    divided = []
    for pool, sizes in zip(pools, pool_sizes, strict=True):
        groups = list(sizes)
        ranks = {groups[index]: rank for rank, index in enumerate(rng.permutation(len(groups)))}
        for split in (split for split in _HELD_OUT if split in fractions):
            wanted = max(round(fractions[split] * len(pool)), 1)
            taken = sum(size for group, size in sizes.items() if splits.get(group) == split)
            for group in ranks:
                if taken + sizes[group] <= wanted and is_spare(group):
                    splits[group] = split
                    taken += sizes[group]
            if not taken and (spare := list(filter(is_spare, ranks))):
                splits[min(spare, key=sizes.__getitem__)] = split
        parts: dict[Split, list[Item]] = {split: [] for split in fractions}
        for item, group in sorted(pool, key=lambda pair: ranks[pair[1]]):
            parts[splits.setdefault(group, "train")].append(item)
        divided.append(parts)
    return divided
