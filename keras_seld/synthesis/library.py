"""The clips and rooms that each split's scenes are made of."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from keras_seld.datasets.layouts import Split
from keras_seld.labels.classes import class_key, class_names
from keras_seld.synthesis.backgrounds import NoiseFile, read_noises
from keras_seld.synthesis.measured import MeasuredRoom
from keras_seld.synthesis.room_files import read_rooms
from keras_seld.synthesis.settings import SceneSettings
from keras_seld.synthesis.sounds import ClipFile, scan_clips
from keras_seld.synthesis.splitting import deal, group_by_recording
from keras_seld.utils.errors import SELDError, listed, warn
from keras_seld.utils.files import PathLike, find_files


@dataclass(frozen=True)
class SplitClips:
    """The clips that one split may use. Without interferers or noises, those are generated.

    Attributes:
        speech_index: The class that gets generated speech too, if any.
        other_index: The class that gets generated sounds of every kind too, if any.
        weights: For each class, how often it is drawn.
    """

    classes: Sequence[Sequence[ClipFile]]
    interferers: Sequence[ClipFile]
    noises: Sequence[NoiseFile]
    speech_index: int | None
    other_index: int | None
    weights: np.ndarray

    @property
    def paths(self) -> list[Path]:
        clips = [clip for some in (*self.classes, self.interferers) for clip in some]
        return [clip.path for clip in clips] + [noise.clip.path for noise in self.noises]


@dataclass(frozen=True)
class Library:
    """The class names, the clips and measured rooms by split, and why other files are skipped."""

    classes: tuple[str, ...]
    clips: dict[Split, SplitClips]
    rooms: dict[Split, list[MeasuredRoom]]
    skipped: list[str]


@dataclass(frozen=True)
class _Pool:
    """The files of a class, of the interferers or of the noise, which each split gets some of."""

    folder: Path
    paths: list[Path]
    required: bool = True

    def only(self, usable: Container[Path]) -> "_Pool":
        return replace(self, paths=[path for path in self.paths if path in usable])


def read_library(
    settings: SceneSettings,
    sounds: PathLike,
    rooms: PathLike | None,
    interferers: PathLike | None,
    noise: PathLike | None,
) -> Library:
    """Find what is usable in the folders that `synthesize` is given, and divide it."""
    pools, loose = _class_pools(Path(sounds))
    classes = class_names([pool.folder.name.strip() for pool in pools])
    speech_index = _class_index("speech_class is", settings.speech_class, classes)
    other_index = _class_index("other_class is", settings.other_class, classes)
    weights = np.ones(len(classes))
    for name, weight in settings.class_weights.items():
        weights[_class_index("class_weights has", name or " ", classes)] = weight
    microphone = settings.recording_microphone
    measured, misfit_rooms = read_rooms(Path(rooms), microphone) if rooms else ([], [])

    pools += [_pool_in(interferers), _pool_in(noise)]
    clips, unusable = scan_clips([p for pool in pools for p in pool.paths], settings.sample_rate)
    pools = [pool.only(clips) for pool in pools]
    noises, misfit_noises = read_noises([clips[p] for p in pools[-1].paths], microphone)
    pools[-1] = pools[-1].only(noises)
    skipped = [*misfit_rooms, *unusable, *misfit_noises]
    skipped += [f"{path}: not in the folder of a class" for path in loose]
    for reason in skipped:
        warn(f"skipped {reason}")

    rng, fractions = np.random.default_rng(settings.seed), settings.split_fractions
    (split_rooms,) = deal([[(room, room) for room in measured]], fractions, rng)
    *class_parts, interferer_parts, noise_parts = _divide(pools, fractions, rng)
    split_clips = {
        split: SplitClips(
            [[clips[path] for path in parts[split]] for parts in class_parts],
            [clips[path] for path in interferer_parts[split]],
            [noises[path] for path in noise_parts[split]],
            speech_index,
            other_index,
            weights,
        )
        for split in fractions
        if any(parts[split] for parts in class_parts)
    }
    if short := [split for split in split_clips if measured and not split_rooms[split]]:
        warn(f"{rooms}: too few rooms for every split, so {listed(short)} get simulated ones")
    return Library(classes, split_clips, split_rooms, skipped)


def _class_pools(sounds: Path) -> tuple[list[_Pool], list[Path]]:
    """The files of each class, and those that are in no class's folder."""
    pools: dict[str, _Pool] = {}
    loose = []
    for path in find_files(sounds):
        name, *rest = path.relative_to(sounds).parts
        if not rest:
            loose.append(path)
        elif name != name.encode(errors="replace").decode():
            raise SELDError(f"{sounds / name}: a class's name must be UTF-8; rename the folder")
        else:
            pools.setdefault(name, _Pool(sounds / name, [])).paths.append(path)
    if not pools:
        raise SELDError(f"{sounds}: needs a folder of clips for each class")
    return list(pools.values()), loose


def _pool_in(folder: PathLike | None) -> _Pool:
    if not folder:
        return _Pool(Path(), [], required=False)
    return _Pool(Path(folder), find_files(Path(folder)))


def _class_index(setting: str, name: str | None, classes: Sequence[str]) -> int | None:
    if not name:
        return None
    keys = list(map(class_key, classes))
    if class_key(name) not in keys:
        raise SELDError(
            f"{setting} {name!r}, but only these have a folder of clips: {listed(classes, most=15)}"
        )
    return keys.index(class_key(name))


def _divide(
    pools: Sequence[_Pool], fractions: Mapping[Split, float], rng: Generator
) -> list[dict[Split, list[Path]]]:
    """Each pool's clips by split, with a warning where a split gets none."""
    recordings = group_by_recording([(pool.folder, pool.paths) for pool in pools])
    divided = deal([[(p, recordings[p]) for p in pool.paths] for pool in pools], fractions, rng)
    for pool, parts in zip(pools, divided, strict=True):
        if pool.required and not pool.paths:
            raise SELDError(f"{pool.folder}: has no usable clip")
        if pool.required and (missing := [split for split in parts if not parts[split]]):
            count = len({recordings[path] for path in pool.paths})
            warn(
                f"{pool.folder}: too few to split (clips: {len(pool.paths)}, separate recordings: "
                f"{count}), so {listed(missing)} get none"
            )
    return divided
