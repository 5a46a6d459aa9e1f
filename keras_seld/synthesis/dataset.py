"""`synthesize`: dividing clips and rooms among the splits, and writing the dataset."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import soundfile
import soxr
from numpy.random import Generator

from keras_seld.audio.array_file import write_array
from keras_seld.audio.conversion import convert
from keras_seld.audio.microphones import Tetrahedral
from keras_seld.datasets.layouts import SPLITS, Split
from keras_seld.labels.classes import class_names, class_positions, write_classes
from keras_seld.labels.files import write_labels
from keras_seld.synthesis.clips import ClipFile, scan_clips
from keras_seld.synthesis.room_files import read_rooms
from keras_seld.synthesis.rooms import Room
from keras_seld.synthesis.scenes import Material, render_scene
from keras_seld.synthesis.settings import SceneSettings
from keras_seld.synthesis.shoebox import Shoebox
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND, SAMPLE_RATE
from keras_seld.utils.errors import SELDError, listed, warn
from keras_seld.utils.files import (
    PathLike,
    atomic_output,
    find_files,
    refuse_to_replace,
    write_text,
)
from keras_seld.utils.parallel import map_in_threads

Item = TypeVar("Item")

_A_FORMAT = Tetrahedral()
_RECORD = "synthesis.json"
_OWN_FILE = re.compile(
    r"fold[156]_room\d+_mix\d+\.(wav|csv)|classes\.txt|array\.toml|synthesis\.json"
)
_FOLDS: dict[Split, tuple[int, str]] = {
    "train": (1, "dev-train"),
    "validation": (5, "dev-val"),
    "test": (6, "dev-test"),
}


@dataclass(frozen=True)
class SynthesisSummary:
    """What `synthesize` made. The dataset's `synthesis.json` holds the same, and the settings."""

    classes: tuple[str, ...]
    minutes: dict[Split, float]
    clips: dict[Split, list[str]]
    rooms: dict[Split, list[str]]
    skipped: list[str]

    def __str__(self) -> str:
        lines = [f"{len(self.classes)} classes: {listed(self.classes, most=15)}"]
        lines += [
            f"{split + ':':12}{minutes:.1f} min from {len(self.clips[split])} clips "
            f"in {len(self.rooms[split])} rooms"
            for split, minutes in self.minutes.items()
        ]
        return "\n".join(lines + [f"{len(self.skipped)} files skipped"] * bool(self.skipped))


@dataclass(frozen=True)
class _Scene:
    split: Split
    number: int
    room_number: int
    room: Callable[[], Room]
    label_frames: int
    a_format: bool


def synthesize(
    sounds: PathLike,
    out: PathLike,
    *,
    rooms: PathLike | None = None,
    interferers: PathLike | None = None,
    noise: PathLike | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> SynthesisSummary:
    """Write a labelled dataset in the DCASE layout, whose splits share no clip and no room.

    Args:
        sounds: Holds a folder of clips for each class, of any rate and channel count.
        out: The new dataset.
        rooms: Measured responses, as in docs/synthesis.md. By default, rooms are simulated.
        interferers: A folder of clips of no class. By default, such sounds are generated.
        noise: A folder of background recordings, mono or as the scenes. By default, noise.
        overwrite: Whether to replace a dataset that this function made earlier.
        **settings: Any of `SceneSettings`, such as `duration_minutes`, `array` or `seed`.
    """
    scene_settings = SceneSettings.parse(settings, origin="synthesize")
    if scene_settings.a_format_share and (rooms or noise):
        raise SELDError("a_format_share needs simulated rooms and generated noise")
    out = Path(out).resolve()
    inputs = [Path(path) for path in (sounds, rooms, interferers, noise) if path is not None]
    _check_output(out, inputs, overwrite=overwrite)
    shares: dict[Split, float] = {
        "train": 1 - scene_settings.validation_share - scene_settings.test_share,
        "validation": scene_settings.validation_share,
        "test": scene_settings.test_share,
    }
    shares = {split: share for split, share in shares.items() if share > 0}
    divide = partial(_divide, shares=shares, rng=np.random.default_rng(scene_settings.seed))

    measured = divide(read_rooms(Path(rooms), scene_settings.array)) if rooms is not None else {}
    classes, materials, skipped = _gather(Path(sounds), interferers, noise, divide)
    if speech := scene_settings.speech_class:
        index = int(class_positions([speech], classes, owner="speech_class")[0])
        materials = {split: replace(m, speech_index=index) for split, m in materials.items()}
    if short := [split for split in materials if measured and not measured[split]]:
        warn(f"{rooms}: too few rooms for every split, so {listed(short)} get simulated ones")
    scenes = _plan(scene_settings, {split: shares[split] for split in materials}, measured)

    with atomic_output(out) as folder:
        write = partial(_write_scene, folder=folder, materials=materials, settings=scene_settings)
        room_names = list(map_in_threads(write, scenes, "scenes"))
        summary = _summarize(classes, materials, scenes, room_names, skipped)
        write_classes(folder, classes)
        if scene_settings.array:
            write_array(folder, scene_settings.array)
        record = {"settings": scene_settings.model_dump(), **asdict(summary)}
        write_text(folder / _RECORD, json.dumps(record, indent=1, ensure_ascii=False) + "\n")
    return summary


def _check_output(out: Path, inputs: Sequence[Path], *, overwrite: bool) -> None:
    if inside := [path for path in inputs if out.is_relative_to(path.resolve())]:
        raise SELDError(f"{out}: lies within the input {inside[0]}; choose another folder")
    if out.is_dir() and not any(out.iterdir()) and out != Path.cwd():
        return
    refuse_to_replace([out], overwrite=overwrite, inputs=inputs)
    if not out.exists():
        return
    # The record is written last, so whatever is newer was added or edited afterwards.
    made = (out / _RECORD).stat().st_mtime_ns if (out / _RECORD).is_file() else -1
    for path in find_files(out) if out.is_dir() else [out]:
        if path.stat().st_mtime_ns > made or not _OWN_FILE.fullmatch(path.name):
            raise SELDError(f"{out}: is not replaced, since synthesize did not write {path}")
    if made < 0:
        raise SELDError(f"{out}: is not replaced, since synthesize did not write it")


def _divide(
    items: Sequence[Item], *, shares: dict[Split, float], rng: Generator
) -> dict[Split, list[Item]]:
    """Deal items out at random. Each split gets one at least, as far as they go; train first."""
    left = [items[index] for index in rng.permutation(len(items))]
    parts: dict[Split, list[Item]] = {}
    for split in (split for split in reversed(SPLITS[1:]) if split in shares):
        count = min(max(round(shares[split] * len(items)), 1), max(len(left) - 1, 0))
        parts[split], left = left[:count], left[count:]
    return {split: parts.get(split, left) for split in shares}


def _gather(
    sounds: Path,
    interferers: PathLike | None,
    noise: PathLike | None,
    divide: Callable[[Sequence[ClipFile]], dict[Split, list[ClipFile]]],
) -> tuple[tuple[str, ...], dict[Split, Material], list[str]]:
    """The class names, each split's clips, and why other files are skipped."""
    by_class: dict[str, list[Path]] = {}
    loose: list[Path] = []
    for path in find_files(sounds):
        folder, *rest = path.relative_to(sounds).parts
        (by_class.setdefault(folder.strip(), []) if rest else loose).append(path)
    extras = [find_files(Path(folder)) if folder else [] for folder in (interferers, noise)]
    clips, skipped = scan_clips([path for paths in (*by_class.values(), *extras) for path in paths])
    skipped += [f"{path}: not in the folder of a class" for path in loose]
    for reason in skipped:
        warn(f"skipped {reason}")

    def usable(paths: Sequence[Path], owner: object) -> dict[Split, list[ClipFile]]:
        found = [clips[path] for path in paths if path in clips]
        if owner and not found:
            raise SELDError(f"{owner}: has no usable clip")
        parts = divide(found)
        if owner and (missing := [split for split, part in parts.items() if not part]):
            warn(f"{owner}: {len(found)} clips are too few to split, so {listed(missing)} get none")
        return parts

    if not by_class:
        raise SELDError(f"{sounds}: needs a folder of clips for each class")
    classes = [usable(paths, sounds / name) for name, paths in by_class.items()]
    others, noises = usable(extras[0], interferers), usable(extras[1], noise)
    materials = {
        split: Material([parts[split] for parts in classes], others[split], noises[split])
        for split in classes[0]
        if any(parts[split] for parts in classes)
    }
    return class_names(list(by_class)), materials, skipped


def _plan(
    settings: SceneSettings, shares: dict[Split, float], measured: dict[Split, list[Any]]
) -> list[_Scene]:
    scenes = []
    longest, first_room = settings.scene_seconds * LABEL_FRAMES_PER_SECOND, 1
    for split, share in shares.items():
        seconds = max(round(60 * settings.duration_minutes * share / sum(shares.values())), 1)
        frames = seconds * LABEL_FRAMES_PER_SECOND
        for number, start in enumerate(range(0, frames, longest)):
            # Evenly spread: a scene is taken whenever the share adds up to one more.
            a_format = int(settings.a_format_share * (number + 1)) > int(
                settings.a_format_share * number
            )
            own = _as_a_format(settings) if a_format else settings
            if rooms := measured.get(split):
                index = number % len(rooms)
                room = partial(rooms.__getitem__, index)
            else:
                index = number // settings.scenes_per_room
                room = partial(Shoebox, (settings.seed, _FOLDS[split][0], index), own)
            scenes.append(
                _Scene(
                    split, number, first_room + index, room, min(longest, frames - start), a_format
                )
            )
        first_room = max(scene.room_number for scene in scenes) + 1
    return scenes


def _as_a_format(settings: SceneSettings) -> SceneSettings:
    return settings.updated(array=_A_FORMAT.array, a_format_share=0)


def _write_scene(
    scene: _Scene, *, folder: Path, materials: dict[Split, Material], settings: SceneSettings
) -> str:
    """Returns the name of its room."""
    fold, subfolder = _FOLDS[scene.split]
    room, own = scene.room(), _as_a_format(settings) if scene.a_format else settings
    rng = np.random.default_rng([settings.seed, fold, scene.number, 2])
    audio, events = render_scene(materials[scene.split], room, own, scene.label_frames, rng)
    if scene.a_format:
        converted = convert(audio, _A_FORMAT, SAMPLE_RATE, SAMPLE_RATE)
        audio = converted * (np.abs(audio).max() / np.abs(converted).max())
    name = f"fold{fold}_room{scene.room_number}_mix{scene.number + 1:03d}"
    rate = settings.array.sample_rate if settings.array else SAMPLE_RATE
    audio = soxr.resample(audio, SAMPLE_RATE, rate).clip(-1, 1) if rate != SAMPLE_RATE else audio
    path = folder / ("mic_dev" if settings.array else "foa_dev") / subfolder / f"{name}.wav"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        soundfile.write(path, np.rint(audio * 32767).astype(np.int16), rate)
    except soundfile.LibsndfileError as error:
        raise SELDError(f"{path.name}: cannot be written; is the disk full? ({error})") from None
    write_labels(
        folder / "metadata_dev" / subfolder / f"{name}.csv",
        events,
        label_format=settings.label_format,
    )
    return room.name


def _summarize(
    classes: tuple[str, ...],
    materials: dict[Split, Material],
    scenes: Sequence[_Scene],
    room_names: Sequence[str],
    skipped: list[str],
) -> SynthesisSummary:
    minutes = dict.fromkeys(materials, 0.0)
    rooms: dict[Split, dict[int, str]] = {split: {} for split in materials}
    for scene, name in zip(scenes, room_names, strict=True):
        minutes[scene.split] += scene.label_frames / LABEL_FRAMES_PER_SECOND / 60
        rooms[scene.split][scene.room_number] = name
    clips = {
        split: sorted(
            str(clip.path) for some in (*m.classes, m.interferers, m.noises) for clip in some
        )
        for split, m in materials.items()
    }
    return SynthesisSummary(
        classes,
        minutes,
        clips,
        {split: list(some.values()) for split, some in rooms.items()},
        skipped,
    )
