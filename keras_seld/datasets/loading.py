"""From dataset folders to examples: recordings with their events, features and split."""

import hashlib
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from keras_seld.audio.microphones import Microphone
from keras_seld.config import Config
from keras_seld.datasets.arrays import require_microphone, stated_microphone, with_stated_array
from keras_seld.datasets.cache import CachedAudio, FeatureCache
from keras_seld.datasets.copies import find_copies
from keras_seld.datasets.layouts import SPLITS, Recording, Split, find_recordings, label_path
from keras_seld.datasets.locating import fill_directions
from keras_seld.datasets.splits import assign_splits, hold_out, uncut_names
from keras_seld.features import Inputs, feature_extractor
from keras_seld.labels.annotations import has_predicted_directions
from keras_seld.labels.class_files import find_classes
from keras_seld.labels.classes import chosen_classes, class_positions, merge_classes, rename_classes
from keras_seld.labels.events import Events
from keras_seld.labels.files import classes_named_in, read_label_files
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import PathLike
from keras_seld.utils.parallel import map_in_threads

Datasets: TypeAlias = PathLike | Sequence[PathLike]
Severity: TypeAlias = Literal["error", "warning"]


@dataclass(frozen=True)
class Problem:
    """Something wrong with a dataset. Errors stop training; warnings do not."""

    severity: Severity
    message: str


@dataclass(frozen=True)
class Example:
    """A recording with its split, its labels and its features.

    Attributes:
        model_labelled: Whether any of its directions were estimated from the audio, or predicted.
    """

    recording: Recording
    split: Split
    events: Events
    audio: CachedAudio
    model_labelled: bool = False


@dataclass(frozen=True)
class Corpus:
    """The examples of one or more datasets, and the problems met in reading them.

    Attributes:
        unread: The recordings of the splits that were not asked for.
    """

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
            if distances:
                digest.update(events.distance_metres.tobytes())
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
    return with_stated_array(config.updated(data={"datasets": list(map(str, roots))}), roots)


def load_corpus(
    datasets: Datasets,
    config: Config,
    splits: Collection[Split] = SPLITS,
    *,
    inputs: Inputs = "features",
) -> Corpus:
    """Read the labels of some splits, and cache their features.

    Recordings of the other splits are opened only to find out whether they are copies of these.
    """
    roots = dataset_paths(datasets)
    recordings, problems = [], []
    for root in roots:
        require_microphone(root, config)
        found, orphans = find_recordings(root, capsules=config.microphone.array is not None)
        recordings += found
        problems += [Problem("warning", f"{path}: labels with no recording") for path in orphans]
    assigned = assign_splits(recordings, config.split)
    wanted = [recording for recording, split in assigned.items() if split in splits]
    unread = [recording for recording, split in assigned.items() if split not in splits]
    readable = [r for r in recordings if assigned.get(r) != "test" or "test" in splits]
    classes, own_classes = _resolve_classes(roots, readable or recordings, config)
    labels = _read_labels(wanted, own_classes, classes, config)

    cache = FeatureCache(config.data.cache_dir)
    feature_extractor(config.microphone, config.features, inputs)  # a misfit is said only once

    # An array is only the default for its files. `data.channels` overrides their headers too.
    declared = config.microphone if isinstance(config.setup, Microphone) else config.setup

    def load_audio(recording: Recording) -> CachedAudio | SELDError:
        try:
            stated = stated_microphone(recording.audio, config)
            extractor = feature_extractor(stated or config.microphone, config.features, inputs)
            return cache.load(recording.audio, stated or declared, extractor)
        except SELDError as error:
            return error

    examples = []
    loaded = map_in_threads(load_audio, wanted, "features")
    for recording, audio in zip(wanted, loaded, strict=True):
        events = labels[recording]
        if isinstance(events, Events) and isinstance(audio, CachedAudio):
            if estimated := bool(np.isnan(events.direction).any()):
                events = fill_directions(events, audio)
            elif recording.labels:
                estimated = has_predicted_directions(recording.labels)
            events = events.folded(audio.extractor.microphone.ambiguity)
            examples.append(Example(recording, assigned[recording], events, audio, estimated))
        elif recording.needs_labels or recording.labels:
            faults = [part for part in (audio, events) if isinstance(part, SELDError)]
            problems += [Problem("error", str(fault)) for fault in faults]

    if config.split.validation is None:
        examples, shortfall = _with_validation(examples, assigned, classes, config)
        problems += shortfall
    assigned |= {example.recording: example.split for example in examples}
    copies = find_copies({e.recording: e.audio for e in examples}, unread, load_audio)
    problems += [_copy_problem(same, assigned) for same in copies]
    cache.keep_within_limit()
    return Corpus(classes, examples, unread, problems)


def _resolve_classes(
    roots: Sequence[Path], recordings: Sequence[Recording], config: Config
) -> tuple[tuple[str, ...], dict[Path, tuple[str, ...]]]:
    """All classes, and those that the numbers in each dataset's label files stand for."""
    stated = {root: find_classes(root) for root in roots}
    for root, labels in {r.dataset: r.labels for r in recordings if r.labels}.items():
        if not stated[root] and not labels.is_relative_to(root):
            stated[root] = find_classes(labels)
        if not stated[root] and config.classes is None:
            files = [r.labels for r in recordings if r.dataset == root and r.labels]
            stated[root] = classes_named_in(files)
    known, renaming = merge_classes(stated.values()), config.data.rename_classes or {}
    class_positions(list(renaming), known or (), owner="data.rename_classes")
    renamed = known and rename_classes(known, renaming)[0]
    classes = chosen_classes(config.classes, renamed, owner=roots[0])
    unstated = known if known and renaming else classes
    return classes, {root: names or unstated for root, names in stated.items()}


def _read_labels(
    recordings: Sequence[Recording],
    own_classes: Mapping[Path, tuple[str, ...]],
    classes: tuple[str, ...],
    config: Config,
) -> dict[Recording, Events | SELDError]:
    """Each recording's events, numbered as `classes`, or what is wrong with its labels."""
    labels = {}
    for root, own in own_classes.items():
        some = [recording for recording in recordings if recording.dataset == root]
        tables = read_label_files(
            dict.fromkeys(recording.labels for recording in some if recording.labels),
            classes=own,
            label_format=config.data.label_format,
            distance_unit=config.data.distance_unit,
            need_unit=config.model.distance,
        )
        for recording in some:
            table = tables[recording.labels] if recording.labels else _no_labels(recording)
            if isinstance(table, Events):
                table = table.renamed(config.data.rename_classes or {})
                table = table.with_classes(classes, owner=root)
            labels[recording] = table
    return labels


def _no_labels(recording: Recording) -> SELDError:
    if recording.predictions:
        return SELDError(
            f"{recording.audio}: no labels; {recording.predictions} was written by predict, and "
            f"predictions are never taken for labels. Write labels to {label_path(recording.audio)}"
        )
    return SELDError(
        f"{recording.audio}: no labels; expected {label_path(recording.audio)} "
        "(an empty file, if nothing sounds)"
    )


def _with_validation(
    examples: list[Example],
    assigned: Mapping[Recording, Split],
    classes: Sequence[str],
    config: Config,
) -> tuple[list[Example], list[Problem]]:
    """Hold out some of the first dataset that is no test set, unless it has validation data."""
    first = next((r.dataset for r, split in assigned.items() if split != "test"), None)
    validating = {r.dataset for r, split in assigned.items() if split == "validation"}
    training = [example for example in examples if example.split == "train"]
    in_first = np.array([example.recording.dataset == first for example in training], bool)
    if first in validating or not in_first.any():
        return examples, []
    frames = np.array([np.bincount(e.events.class_index, minlength=len(classes)) for e in training])
    pool = list(compress(training, in_first))
    held = hold_out(
        [example.recording for example in pool],
        np.array([example.audio.label_frames for example in pool]),
        frames[in_first],
        config.split.validation_share,
        frames[~in_first].sum(axis=0),
    )
    if validating and not held:
        shortfall = (
            f"{first}: has too few recordings to spare one, so only the other datasets validate; "
            "add recordings, or choose some with split.validation in the config"
        )
        return examples, [Problem("warning", shortfall)]
    chosen = _with_relatives(set(held), training)
    return [replace(e, split="validation") if e.recording in chosen else e for e in examples], []


def _with_relatives(held: set[Recording], examples: Sequence[Example]) -> set[Recording]:
    """The recordings with their copies, and with the parts that other datasets cut from them."""
    uncut = uncut_names([example.recording.audio for example in examples])
    names = {uncut.get(recording.audio) for recording in held} - {None}
    digests = {e.audio.digest for e in examples if e.recording in held and not e.audio.silent}
    return held | {
        e.recording
        for e in examples
        if e.audio.digest in digests
        or ("__" in e.recording.audio.stem and uncut.get(e.recording.audio) in names)
    }


def _copy_problem(copies: Sequence[Recording], splits: Mapping[Recording, Split]) -> Problem:
    places = listed(f"{recording.audio} ({splits[recording]})" for recording in copies)
    if len({splits[recording] for recording in copies}) > 1:
        return Problem("error", f"the same recording is in two splits: {places}; keep only one")
    return Problem("warning", f"the same recording is there twice: {places}")
