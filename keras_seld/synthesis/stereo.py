"""Stereo training data from an ambisonic dataset, made as for DCASE 2025."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from keras_seld.audio.array_file import ARRAY_FILE, write_array
from keras_seld.audio.channels import Channels, as_setup
from keras_seld.audio.devices import STEREO
from keras_seld.audio.microphones import AMBIX, MicArray
from keras_seld.audio.reader import AudioReader
from keras_seld.audio.spans import read_spans
from keras_seld.datasets.layouts import Recording, find_recordings
from keras_seld.labels.class_files import find_classes, write_classes
from keras_seld.labels.classes import Classes, chosen_classes
from keras_seld.labels.events import Events
from keras_seld.labels.files import classes_named_in, read_label_files, write_labels
from keras_seld.synthesis.sounds import write_wav
from keras_seld.synthesis.synthesizer import require_apart
from keras_seld.utils.constants import (
    CLASSES_FILE,
    LABEL_FRAME_SAMPLES,
    LABEL_FRAMES_PER_SECOND,
    SAMPLE_RATE,
)
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import FOA_FOLDER, PathLike
from keras_seld.utils.geometry import channel_matrix, rotation_about_vertical
from keras_seld.utils.outputs import OutputFolder
from keras_seld.utils.parallel import map_in_threads
from keras_seld.utils.settings import Settings

_SPLIT_FOLDERS = {"validation": "dev-val", "test": "dev-test"}
_TO_STEREO = np.array([[1, 1], [1, -1], [0, 0], [0, 0]], np.float32)


class _Request(Settings):
    rotations: Annotated[int, Field(ge=1, le=360)]
    clip_seconds: Annotated[float, Field(ge=0.1, le=600)]
    seed: Annotated[int, Field(ge=0)]


@dataclass(frozen=True)
class _Source:
    recording: Recording
    events: Events
    number: int


def make_stereo(
    dataset: PathLike,
    out: PathLike,
    *,
    rotations: int = 3,
    clip_seconds: float = 5.0,
    seed: int = 0,
    channels: Channels | None = None,
    classes: Classes | None = None,
    overwrite: bool = False,
) -> int:
    """Cut an ambisonic dataset into stereo clips, each heard facing a random way.

    Left is W + Y and right is W - Y. The clips keep their recording's split and room, and get the
    layout and the labels of DCASE 2025.

    Args:
        dataset: A folder of labelled ambisonic recordings.
        out: The folder of the new dataset.
        rotations: How many times each recording is gone through. Defaults to 3.
        clip_seconds: The length of a clip. Defaults to 5.
        seed: The same seed gives the same clips. Defaults to 0.
        channels: The dataset's channel order. Defaults to what its files say, or else AmbiX.
        classes: The class names, or their count. Defaults to the dataset's own.
        overwrite: Whether to replace the files of an earlier call. Defaults to `False`.

    Returns:
        The number of clips.

    Raises:
        SELDError: If a recording is not ambisonic or lacks labels, or a file is in the way.

    Example:
        >>> keras_seld.make_stereo("dataset", "stereo", rotations=2)
        12
    """
    values = {"rotations": rotations, "clip_seconds": clip_seconds, "seed": seed}
    request, root = _Request.parse(values, origin="make_stereo"), Path(dataset)
    folder = OutputFolder(Path(out).resolve(), "make-stereo")
    require_apart(folder.path, [root])
    sources, names = _read_sources(root, classes)
    with folder.locked():
        fixed = [folder.path / name for name in (CLASSES_FILE, ARRAY_FILE)]
        folder.require_free([*folder.files(), *fixed], overwrite=overwrite)
        with folder.write_tree() as draft:
            write = partial(_write_clips, folder=draft, request=request, channels=channels)
            count = sum(map_in_threads(write, sources, "recordings"))
            write_classes(draft, names)
            write_array(draft / ARRAY_FILE, STEREO)
    return count


def _read_sources(root: Path, classes: Classes | None) -> tuple[list[_Source], tuple[str, ...]]:
    """The recordings with their events, and the classes that those are numbered by."""
    recordings = [r for r in find_recordings(root)[0] if r.labels or r.needs_labels]
    files = [recording.labels for recording in recordings if recording.labels]
    stated = find_classes(root) or (classes_named_in(files) if classes is None else None)
    names = chosen_classes(classes, stated, owner=root)
    tables = read_label_files(files, classes=stated or names)
    sources = []
    for number, recording in enumerate(recordings):
        if recording.labels is None:
            raise SELDError(f"{recording.audio}: no labels")
        if isinstance(events := tables[recording.labels], SELDError):
            raise events
        if np.isnan(events.direction).any():
            raise SELDError(f"{recording.labels}: some events have no direction to rotate")
        sources.append(_Source(recording, events.with_classes(names, owner=root), number))
    return sources, names


def _write_clips(
    source: _Source, *, folder: Path, request: _Request, channels: Channels | None
) -> int:
    recording, rng = source.recording, np.random.default_rng([request.seed, source.number])
    reader = AudioReader(recording.audio, declared=as_setup(channels) if channels else None)
    if isinstance(reader.microphone, MicArray):
        raise SELDError(f"{reader.name}: is from an array, and only ambisonics can be rotated")
    reader.check_format()
    size = min(round(request.clip_seconds * LABEL_FRAMES_PER_SECOND), reader.label_frames)
    last = reader.label_frames - size
    starts = sorted({*range(0, last, size), last})
    spans = [
        (start * LABEL_FRAME_SAMPLES, (start + size) * LABEL_FRAME_SAMPLES) for start in starts
    ]
    inner = [part for part in Path(recording.name).parent.parts if not FOA_FOLDER.fullmatch(part)]
    split = recording.folder_split
    if split in _SPLIT_FOLDERS and Recording(Path(), Path(*inner, "a"), None).folder_split != split:
        inner.insert(0, _SPLIT_FOLDERS[split])  # as a folder that was left out said
    for start, audio in zip(
        starts, read_spans(reader.blocks(SAMPLE_RATE, AMBIX), spans), strict=True
    ):
        events = source.events[slice(*np.searchsorted(source.events.frame, [start, start + size]))]
        for degrees in rng.choice(360, request.rotations, replace=False):
            rotation = rotation_about_vertical(-degrees)
            stereo = audio @ (channel_matrix(rotation).T @ _TO_STEREO)
            # The two underscores keep the clips of a recording in one split.
            name = Path(*inner, f"{recording.audio.stem}__deg{degrees:03d}_start{start:04d}")
            path = folder / "stereo_dev" / f"{name}.wav"
            path.parent.mkdir(parents=True, exist_ok=True)
            write_wav(path, stereo / max(np.abs(stereo).max() / 0.99, 1), SAMPLE_RATE)
            turned = events.replace(
                frame=events.frame - start, direction=events.direction @ rotation.T
            )
            write_labels(folder / "metadata_dev" / f"{name}.csv", turned, label_format="dcase2025")
    return len(starts) * request.rotations
