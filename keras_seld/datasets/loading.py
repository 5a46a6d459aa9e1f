"""From dataset folders to examples: recordings with their events, features and split."""

import hashlib
import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from keras_seld.audio.array_file import find_array, require_array
from keras_seld.config import Config
from keras_seld.datasets.cache import CachedAudio, FeatureCache
from keras_seld.datasets.layouts import SPLITS, Recording, Split, find_recordings, label_path
from keras_seld.datasets.splits import assign_splits, hold_out
from keras_seld.features import Inputs, feature_extractor
from keras_seld.labels.classes import (
    chosen_classes,
    class_key,
    class_positions,
    find_classes,
    renumbered,
)
from keras_seld.labels.events import Events
from keras_seld.labels.files import read_label_files
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import PathLike
from keras_seld.utils.parallel import map_in_threads

Datasets: TypeAlias = PathLike | Sequence[PathLike]


@dataclass(frozen=True)
class Problem:
    """Something wrong with a dataset. Errors stop training; warnings do not."""

    severity: Literal["error", "warning"]
    message: str


@dataclass(frozen=True)
class Example:
    recording: Recording
    split: Split
    events: Events
    audio: CachedAudio


@dataclass(frozen=True)
class Corpus:
    """The examples of one or more datasets, and the problems met in reading them."""

    classes: tuple[str, ...]
    examples: list[Example]
    unread: list[Recording]
    problems: list[Problem]

    def split(self, name: Split) -> list[Example]:
        return [example for example in self.examples if example.split == name]

    @property
    def teaches_distance(self) -> bool:
        return any(np.isfinite(e.events.distance_metres).any() for e in self.split("train"))

    def fingerprint(self, *, distances: bool = False) -> str:
        """A digest of all that training sees, which does not depend on where the files lie."""
        digest = hashlib.sha256()
        for example in self.examples:
            events = example.events
            digest.update(f"{example.split} {example.audio.label_frames}".encode())
            for column in (events.frame, events.class_index, events.direction.round(4) + 0.0):
                digest.update(column.tobytes())
            digest.update(events.distance_metres.tobytes() * distances)
            digest.update(example.audio.digest.encode())
        return digest.hexdigest()


def dataset_paths(datasets: Datasets) -> list[Path]:
    """Absolute paths, in the given order and without repeats."""
    given = [datasets] if isinstance(datasets, str | os.PathLike) else datasets
    if not given:
        raise SELDError("no dataset was named")
    return list(dict.fromkeys(Path(path).expanduser().resolve() for path in given))


def with_datasets(config: Config, datasets: Datasets) -> Config:
    """The config with these datasets, and with the array that they state, unless it has its own."""
    roots = dataset_paths(datasets)
    config = config.updated(data={"datasets": list(map(str, roots))})
    stated = next(filter(None, map(find_array, roots)), None)
    if stated and (
        config.array or not ("array" in config.model_fields_set or config.data.channels)
    ):
        own = config.array.model_dump(exclude_unset=True) if config.array else {}
        return config.updated(array=stated.model_dump(exclude_unset=True) | own)
    return config


def load_corpus(
    datasets: Datasets,
    config: Config,
    splits: Collection[Split] = SPLITS,
    *,
    inputs: Inputs = "features",
) -> Corpus:
    """Read labels and cache features. No file of another split than those named is opened."""
    roots = dataset_paths(datasets)
    cache = FeatureCache(config.data.cache_dir)
    extractor = feature_extractor(config.microphone, config.features, inputs)
    recordings, problems = [], []
    for root in roots:
        if config.microphone.array is not None or not (root / "foa_dev").is_dir():
            require_array(root, config.microphone)
        found, orphans = find_recordings(root, capsules=config.microphone.array is not None)
        recordings += found
        problems += [Problem("warning", f"{path}: labels with no recording") for path in orphans]
    assigned = assign_splits(recordings, config.split)
    wanted = [recording for recording, split in assigned.items() if split in splits]
    classes, own_classes = _resolve_classes(roots, config)

    labels: dict[Path, Events | SELDError] = {}
    for root, own in own_classes.items():
        paths = dict.fromkeys(r.labels for r in wanted if r.dataset == root and r.labels)
        labels |= read_label_files(
            paths,
            classes=own,
            label_format=config.data.label_format,
            distance_unit=config.data.distance_unit,
            need_unit=config.model.distance,
        )
    positions = {
        root: class_positions(own, classes, owner=root) for root, own in own_classes.items()
    }

    def load_audio(recording: Recording) -> CachedAudio | SELDError:
        try:
            return cache.load(recording.audio, config.declared_microphone, extractor)
        except SELDError as error:
            return error

    examples = []
    for recording, audio in zip(
        wanted, map_in_threads(load_audio, wanted, "features"), strict=True
    ):
        events = labels[recording.labels] if recording.labels else _no_labels(recording)
        if isinstance(events, Events) and isinstance(audio, CachedAudio):
            events = renumbered(events, positions[recording.dataset])
            events = events.on_the_horizon() if config.microphone.flat else events
            examples.append(Example(recording, assigned[recording], events, audio))
        elif recording.labels or {"foa_eval", "mic_eval"}.isdisjoint(recording.audio.parts):
            faults = [part for part in (audio, events) if isinstance(part, SELDError)]
            problems += [Problem("error", str(fault)) for fault in faults]

    if config.split.validation is None and "validation" not in assigned.values():
        examples = _with_validation(examples, roots[0], len(classes), config.split.validation_share)
    unread = [recording for recording, split in assigned.items() if split not in splits]
    return Corpus(classes, examples, unread, problems)


def _no_labels(recording: Recording) -> SELDError:
    return SELDError(
        f"{recording.audio}: no labels; expected {label_path(recording.audio)} "
        "(an empty file, if nothing sounds)"
    )


def _resolve_classes(
    roots: Sequence[Path], config: Config
) -> tuple[tuple[str, ...], dict[Path, tuple[str, ...]]]:
    """All classes, and those that the numbers in each dataset's label files stand for."""
    stated = {root: find_classes(root) for root in roots}
    everywhere = _union(names for names in stated.values() if names)
    classes = chosen_classes(config.classes, everywhere, owner=roots[0])
    return classes, {root: names or classes for root, names in stated.items()}


def _union(lists: Iterable[Sequence[str]]) -> tuple[str, ...]:
    names: dict[str, str] = {}
    for some in lists:
        for name in some:
            names.setdefault(class_key(name), name)
    return tuple(names.values())


def _with_validation(
    examples: list[Example], first_dataset: Path, classes: int, share: float
) -> list[Example]:
    pool = [e for e in examples if e.split == "train" and e.recording.dataset == first_dataset]
    if not pool:
        return examples
    held = hold_out(
        [example.recording for example in pool],
        np.array([example.audio.label_frames for example in pool]),
        np.array([np.bincount(example.events.class_index, minlength=classes) for example in pool]),
        share,
    )
    chosen = set(held)
    return [replace(e, split="validation") if e.recording in chosen else e for e in examples]
