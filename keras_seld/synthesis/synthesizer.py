"""`synthesize`: rendering the planned scenes, and writing them as a dataset."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from keras_seld.audio.array_file import ARRAY_FILE, own_array_file, write_array
from keras_seld.audio.conversion import convert
from keras_seld.datasets.layouts import Split
from keras_seld.labels.class_files import find_classes, write_classes
from keras_seld.labels.files import find_label_files, write_labels
from keras_seld.synthesis.hardware import add_errors, misplaced
from keras_seld.synthesis.library import Library, read_library
from keras_seld.synthesis.planning import A_FORMAT, ScenePlan, plan_scenes
from keras_seld.synthesis.scenes import render_scene
from keras_seld.synthesis.settings import SceneSettings
from keras_seld.synthesis.sounds import write_wav
from keras_seld.utils.constants import CLASSES_FILE, LABEL_FRAMES_PER_SECOND, SAMPLE_RATE
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import PathLike
from keras_seld.utils.outputs import OutputFolder
from keras_seld.utils.parallel import map_in_threads

_SUMMARY_FILE = "synthesis.json"


@dataclass(frozen=True)
class SynthesisSummary:
    """What `synthesize` made. `print` shows it as text.

    The dataset's `synthesis.json` holds the same values, and the settings.

    Attributes:
        classes: The class names, in the order of their numbers in the label files.
        minutes: The duration of each split: `"train"`, `"validation"` and `"test"`.
        clips: The paths of the clips, interferers and noise recordings that each split drew from.
        rooms: The names of each split's rooms.
        skipped: A line for each input file that was not used, with the reason.

    Example:
        >>> summary = keras_seld.synthesize("sounds", "scenes", duration_minutes=0.2)
        >>> set(summary.clips["train"]).isdisjoint(summary.clips["test"])
        True
    """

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
        if self.skipped:
            lines.append(f"{len(self.skipped)} files skipped")
        return "\n".join(lines)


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
    """Place clips in rooms, and write the scenes as a labelled dataset in the DCASE layout.

    The splits share no room, no clip, and no recording that clips were cut from. Clips count as
    one recording if they are named `name__part` with the same name, or lie in one subfolder.

    Args:
        sounds: A folder that holds a folder of clips for each class. Clips may have any sample
            rate and any number of channels.
        out: The folder of the new dataset. Files in it that this function did not write stay.
        rooms: A file or folder of measured room responses, as in docs/synthesis.md. By default,
            rooms are simulated.
        interferers: A folder of clips of no class. By default, such sounds are generated.
        noise: A folder of background recordings, in mono or in the format of the scenes. By
            default, diffuse noise is generated.
        overwrite: Whether to replace the files that an earlier call wrote in `out`. Defaults to
            `False`.
        **settings: Any arguments of `SceneSettings`, such as `duration_minutes` or `seed`.

    Returns:
        A `SynthesisSummary`.

    Raises:
        SELDError: If a class has no usable clip, a room cannot be read, another process is
            writing to `out`, or a file would be replaced that may not be. Nothing has changed then.

    Example:
        >>> summary = keras_seld.synthesize("sounds", "scenes", duration_minutes=0.1, test_share=0)
        >>> list(summary.minutes)
        ['train', 'validation']
    """
    scene_settings = SceneSettings.parse(settings, origin="synthesize")
    if rooms and (scene_settings.a_format_share or scene_settings.random_array_share):
        raise SELDError("measured rooms have one microphone; other arrays need simulated rooms")
    folder = OutputFolder(Path(out).resolve(), "synthesize")
    require_apart(folder.path, [sounds, rooms, interferers, noise])
    names = [CLASSES_FILE, _SUMMARY_FILE, *([ARRAY_FILE] if scene_settings.rendered_array else [])]
    outputs = [folder.path / name for name in names]
    _require_free(folder, outputs, overwrite=overwrite)

    library = read_library(scene_settings, sounds, rooms, interferers, noise)
    scenes = plan_scenes(scene_settings, library)
    outputs += [folder.path / file for scene in scenes for file in (scene.audio, scene.labels)]
    outputs += [
        own_array_file(folder.path / scene.audio)
        for scene in scenes
        if _has_own_array(scene, scene_settings)
    ]
    with folder.locked():
        earlier = folder.files()
        _require_free(folder, [*earlier, *outputs], overwrite=overwrite)
        _require_same_classes(folder.path, library.classes, earlier)
        with folder.write_tree() as draft:
            return _write_dataset(draft, scenes, library, scene_settings)


def require_apart(out: Path, inputs: Sequence[PathLike | None]) -> None:
    """Scenes must not be taken for clips, nor clips for the dataset's recordings."""
    for path in (Path(given) for given in inputs if given is not None):
        if out.is_relative_to(path.resolve()):
            raise SELDError(f"{out}: lies within the input {path}; choose another folder")
        if path.resolve().is_relative_to(out):
            raise SELDError(f"{out}: holds the input {path}; choose another folder")


def _require_free(folder: OutputFolder, outputs: Sequence[Path], *, overwrite: bool) -> None:
    for parent in {parent for path in outputs for parent in path.parents}:
        if os.path.lexists(parent) and not parent.is_dir():
            raise SELDError(f"{parent}: is not a folder; move it away, or choose another folder")
    folder.require_free(dict.fromkeys(outputs), overwrite=overwrite)


def _require_same_classes(out: Path, classes: tuple[str, ...], earlier: Sequence[Path]) -> None:
    """Another list of classes would change the meaning of the numbers in the user's labels."""
    trees = [path for path in out.glob("*_dev") if path.is_dir()]
    labels = {path for tree in trees for path in find_label_files(tree)}.difference(earlier)
    if labels and (stated := find_classes(out)) and stated != classes[: len(stated)]:
        raise SELDError(
            f"{listed(sorted(labels), most=3)}: these labels are numbered by the classes "
            f"{listed(stated)}, which would change; move them away, or choose another folder"
        )


def _write_dataset(
    folder: Path, scenes: Sequence[ScenePlan], library: Library, settings: SceneSettings
) -> SynthesisSummary:
    write = partial(_write_scene, folder=folder, library=library)
    summary = _summarize(library, scenes, list(map_in_threads(write, scenes, "scenes")))
    write_classes(folder, library.classes)
    if settings.rendered_array:
        write_array(folder / ARRAY_FILE, settings.rendered_array)
    for scene in scenes:
        if _has_own_array(scene, settings) and (array := scene.settings.rendered_array):
            write_array(own_array_file(folder / scene.audio), array)
    values = {"settings": settings.model_dump(), **asdict(summary)}
    text = json.dumps(values, indent=1, ensure_ascii=False) + "\n"
    # The bytes of a path that is not UTF-8 become JSON escapes.
    (folder / _SUMMARY_FILE).write_bytes(text.encode(errors="backslashreplace"))
    return summary


def _has_own_array(scene: ScenePlan, settings: SceneSettings) -> bool:
    return scene.settings.microphone != settings.microphone and not scene.a_format


def _write_scene(scene: ScenePlan, *, folder: Path, library: Library) -> str:
    """Render and write a scene, and return the name of its room."""
    rng, array = np.random.default_rng(scene.seed), scene.settings.rendered_array
    room = scene.room(misplaced(array, rng) if array and scene.imperfect else None)
    clips = library.clips[scene.split]
    audio, events = render_scene(clips, room, scene.settings, scene.label_frames, rng)
    if scene.imperfect:
        coloured = add_errors(audio.T, scene.settings.microphone, rng).T
        audio = coloured * (np.abs(audio).max() / np.abs(coloured).max())
    if scene.a_format:
        converted = convert(audio, A_FORMAT, SAMPLE_RATE, SAMPLE_RATE)
        audio = converted * (np.abs(audio).max() / np.abs(converted).max())
    if (rate := scene.settings.sample_rate) != SAMPLE_RATE:
        audio = soxr.resample(audio, SAMPLE_RATE, rate).clip(-1, 1)
    path = folder / scene.audio
    path.parent.mkdir(parents=True, exist_ok=True)
    write_wav(path, np.rint(audio * 32767).astype(np.int16), rate)
    write_labels(folder / scene.labels, events, label_format=scene.settings.label_format)
    return room.name


def _summarize(
    library: Library, scenes: Sequence[ScenePlan], room_names: Sequence[str]
) -> SynthesisSummary:
    minutes = dict.fromkeys(library.clips, 0.0)
    rooms: dict[Split, dict[int, str]] = {split: {} for split in library.clips}
    for scene, name in zip(scenes, room_names, strict=True):
        minutes[scene.split] += scene.label_frames / LABEL_FRAMES_PER_SECOND / 60
        rooms[scene.split][scene.room_number] = name
    return SynthesisSummary(
        library.classes,
        minutes,
        {split: sorted(map(str, clips.paths)) for split, clips in library.clips.items()},
        {split: list(names.values()) for split, names in rooms.items()},
        library.skipped,
    )
