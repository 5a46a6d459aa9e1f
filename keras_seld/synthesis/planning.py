"""Which scenes a dataset gets: their splits, rooms, lengths and file names."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from keras_seld.audio.devices import STEREO
from keras_seld.audio.microphones import MicArray, Tetrahedral
from keras_seld.datasets.layouts import Split
from keras_seld.synthesis.hardware import random_array
from keras_seld.synthesis.library import Library
from keras_seld.synthesis.rooms import Room
from keras_seld.synthesis.settings import SceneSettings
from keras_seld.synthesis.shoebox import Shoebox
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND

A_FORMAT = Tetrahedral()
"""The microphone of the scenes that `a_format_share` selects."""

_ONE_MICROPHONE = {"channels": None, "a_format_share": 0, "random_array_share": 0}
_FOLDS: dict[Split, int] = {"train": 1, "validation": 5, "test": 6}
_FOLDERS: dict[Split, str] = {"train": "dev-train", "validation": "dev-val", "test": "dev-test"}


@dataclass(frozen=True)
class ScenePlan:
    """All that decides one scene.

    Attributes:
        number: Its position in its split.
        room: Makes its room, for the array as it was built.
        imperfect: Whether its microphone has errors.
        a_format: Whether it is rendered for `A_FORMAT`, and then converted to ambisonics.
        settings: What it is rendered with.
    """

    split: Split
    number: int
    room_number: int
    room: Callable[[MicArray | None], Room]
    label_frames: int
    a_format: bool
    imperfect: bool
    settings: SceneSettings

    @property
    def seed(self) -> list[int]:
        return [self.settings.seed, _FOLDS[self.split], self.number, 2]

    @property
    def audio(self) -> Path:
        """The path of the recording within the dataset."""
        array = None if self.a_format else self.settings.rendered_array
        tree = "foa" if array is None else "stereo" if array.same_device(STEREO) else "mic"
        own = array and self.settings.array
        return self._path("mic_dev" if own else f"{tree}_dev", ".wav")

    @property
    def labels(self) -> Path:
        """The path of the label file within the dataset."""
        return self._path("metadata_dev", ".csv")

    def _path(self, tree: str, suffix: str) -> Path:
        name = f"fold{_FOLDS[self.split]}_room{self.room_number}_mix{self.number + 1:03d}"
        return Path(tree, _FOLDERS[self.split], name + suffix)


def plan_scenes(settings: SceneSettings, library: Library) -> list[ScenePlan]:
    """The scenes of each split that has clips. Rooms are numbered throughout the dataset."""
    fractions = {split: settings.split_fractions[split] for split in library.clips}
    longest = settings.scene_seconds * LABEL_FRAMES_PER_SECOND
    scenes, first_room = [], 1
    for split, fraction in fractions.items():
        seconds = round(60 * settings.duration_minutes * fraction / sum(fractions.values()))
        frames = max(seconds, 1) * LABEL_FRAMES_PER_SECOND
        for number, start in enumerate(range(0, frames, longest)):
            rng = np.random.default_rng([settings.seed, _FOLDS[split], number, 3])
            a_format, own = _is_selected(number, settings.a_format_share), settings
            drawn = rng.random() * (1 - settings.a_format_share) < settings.random_array_share
            if a_format or drawn:
                array = A_FORMAT.array if a_format else random_array(rng)
                own = settings.updated(array=array, **_ONE_MICROPHONE)
            imperfect = rng.random() < settings.imperfect_share
            if measured := library.rooms.get(split):
                index = number % len(measured)
                room: Callable[[MicArray | None], Room] = partial(_measured, measured[index])
            else:
                index = number // settings.scenes_per_room
                room = partial(Shoebox, (settings.seed, _FOLDS[split], index), own, imperfect)
            length, faulty = min(longest, frames - start), imperfect or (drawn and not a_format)
            scenes.append(
                ScenePlan(split, number, first_room + index, room, length, a_format, faulty, own)
            )
        first_room = max(scene.room_number for scene in scenes) + 1
    return scenes


def _measured(room: Room, _: MicArray | None) -> Room:
    return room


def _is_selected(number: int, fraction: float) -> bool:
    """Spreads a fraction of the scenes evenly: one is taken whenever it adds up to one more."""
    return int(fraction * (number + 1)) > int(fraction * number)
