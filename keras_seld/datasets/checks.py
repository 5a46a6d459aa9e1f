"""What a dataset holds, and everything that is wrong with it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from keras_seld.config import Config
from keras_seld.datasets.directions import check_directions
from keras_seld.datasets.layouts import SPLITS, Split
from keras_seld.datasets.loading import (
    Corpus,
    Datasets,
    Example,
    Problem,
    load_corpus,
    with_datasets,
)
from keras_seld.features import Inputs
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND
from keras_seld.utils.errors import SELDError, listed, warn

NO_DISTANCES = "no training label has a distance to learn from"

_CLIPPED_SHARE = 1e-4
_OVERHANG_FRAMES = 10  # labels that end this little after the audio are only rounded generously
_MOST_PROBLEMS_SHOWN = 20


@dataclass(frozen=True)
class SplitSummary:
    """What one split holds. The two shares are of the frames in which anything sounds."""

    recordings: int
    hours: float
    class_seconds: dict[str, float]
    overlap_share: float
    same_class_overlap_share: float


@dataclass(frozen=True)
class DatasetReport:
    """The result of `check_dataset`. `print` shows it as text.

    Attributes:
        direction_error_degrees: The median angle between labels and the audio's directions, in
            frames with one source; None if there are none.
    """

    splits: dict[Split, SplitSummary]
    direction_error_degrees: float | None
    errors: list[str]
    warnings: list[str]

    @property
    def ok(self) -> bool:
        return not self.errors

    def __str__(self) -> str:
        parts = list(self.splits.values())
        rows: list[tuple[str, list[str]]] = [
            ("", list(self.splits)),
            ("recordings", [str(part.recordings) for part in parts]),
            ("hours", [f"{part.hours:.2f}" for part in parts]),
            ("overlap", [f"{part.overlap_share:.0%}" for part in parts]),
            ("  within a class", [f"{part.same_class_overlap_share:.0%}" for part in parts]),
            ("seconds of", []),
            *(
                (f"  {name}", [f"{part.class_seconds[name]:.0f}" for part in parts])
                for name in (parts[0].class_seconds if parts else ())
            ),
        ]
        width = max(len(title) for title, _ in rows)
        lines = [
            f"{title:{width}}{''.join(f'{cell:>12}' for cell in cells)}".rstrip()
            for title, cells in (rows if parts else ())
        ]
        if self.direction_error_degrees is not None:
            angle = self.direction_error_degrees
            lines.append(f"Labels lie {angle:.0f}° from the directions in the audio (median).")
        lines += [f"warning: {text}" for text in self.warnings]
        lines += [f"error: {text}" for text in self.errors]
        return "\n".join([*lines, f"{len(self.errors)} errors, {len(self.warnings)} warnings"])


def check_dataset(datasets: Datasets, config: Config | None = None) -> DatasetReport:
    """Read one or more dataset folders whole, and report on them.

    The config gives the classes, splits and channel order, as it does for training. The features
    that are computed on the way go into the cache, where training finds them.
    """
    config = with_datasets(config or Config(), datasets)
    return _report(load_corpus(datasets, config), config)


def load_checked(
    datasets: Datasets,
    config: Config,
    splits: Collection[Split] = ("train", "validation"),
    *,
    inputs: Inputs = "features",
) -> Corpus:
    """Load some splits, pass warnings on, and raise with every error at once."""
    corpus = load_corpus(datasets, config, splits, inputs=inputs)
    report = _report(corpus, config)
    for message in _shortened(report.warnings):
        warn(message)
    if report.errors:
        raise SELDError("\n".join(_shortened(report.errors)))
    return corpus


def _shortened(messages: list[str]) -> list[str]:
    rest = len(messages) - _MOST_PROBLEMS_SHOWN
    more = [f"and {rest} more, which `keras-seld check` lists"] * (rest > 0)
    return messages[:_MOST_PROBLEMS_SHOWN] + more


def _report(corpus: Corpus, config: Config) -> DatasetReport:
    problems = [*corpus.problems, *_repeats(corpus)]
    for example in corpus.examples:
        problems += _recording_problems(example, config)
    angle = None
    if config.data.check_directions:
        angle, found = check_directions(corpus.examples)
        problems += found
    splits = {
        split: _summary(examples, corpus.classes)
        for split in SPLITS
        if (examples := corpus.split(split))
    }
    if "train" in splits:
        unseen = [name for name, seconds in splits["train"].class_seconds.items() if not seconds]
        if unseen:
            problems.append(Problem("warning", f"no training events of {listed(unseen)}"))
        if config.model.distance and not corpus.teaches_distance:
            problems.append(Problem("warning", NO_DISTANCES))
    return DatasetReport(
        splits,
        angle,
        errors=list(dict.fromkeys(p.message for p in problems if p.severity == "error")),
        warnings=list(dict.fromkeys(p.message for p in problems if p.severity == "warning")),
    )


def _recording_problems(example: Example, config: Config) -> Iterator[Problem]:
    audio, path = example.audio, example.recording.audio
    for note in audio.notes:
        yield Problem("warning", f"{path}: {note}")
    if audio.cut_off:
        yield Problem("error", f"{path}: is cut off: its header does not match its size")
    if audio.other_format:
        yield Problem(
            "warning" if config.data.channels else "error", f"{path}: {audio.other_format}"
        )
    if cause := config.microphone.rate_too_low(audio.sample_rate, config.features.sample_rate):
        yield Problem("error", f"{path}: {cause}; set array.sample_rate")
    if audio.silent and len(example.events):
        yield Problem("error", f"{path}: is digital silence, but has labels")
    if audio.dead_channels:
        yield Problem("warning", f"{path}: dead channel {listed(audio.dead_channels)}")
    if audio.clipped_share > _CLIPPED_SHARE:
        yield Problem("warning", f"{path}: {audio.clipped_share:.2%} of the samples are clipped")
    end = example.events.frame.max(initial=-1) + 1
    if end > audio.label_frames:
        yield Problem(
            "error" if end > audio.label_frames + _OVERHANG_FRAMES else "warning",
            f"{example.recording.labels}: labels run past the end, to "
            f"{end / LABEL_FRAMES_PER_SECOND} s of a recording of "
            f"{audio.label_frames / LABEL_FRAMES_PER_SECOND} s",
        )


def _repeats(corpus: Corpus) -> Iterator[Problem]:
    """The same audio twice. Of recordings that were not read, only the path can be compared."""
    copies = defaultdict(list)
    for example in corpus.examples:
        if not example.audio.silent:
            copies[example.audio.digest].append((example.split, example.recording.audio))
    digests = {e.recording.audio.resolve(): e.audio.digest for e in corpus.examples}
    for recording in corpus.unread:
        if (digest := digests.get(recording.audio.resolve())) is not None:
            copies[digest].append(("test", recording.audio))
    for found in copies.values():
        if len(found) > 1:
            places = listed(f"{path} ({split})" for split, path in found)
            if len({split for split, _ in found}) > 1:
                yield Problem("error", f"the same recording is in two splits: {places}")
            else:
                yield Problem("warning", f"the same recording is there twice: {places}")


def _summary(examples: Sequence[Example], classes: Sequence[str]) -> SplitSummary:
    rows, active, overlapped, doubled = np.zeros(len(classes)), 0, 0, 0
    for events in (example.events for example in examples):
        rows += np.bincount(events.class_index, minlength=len(classes))
        sources = np.unique_counts(events.frame).counts
        cells = np.unique_counts(events.frame * len(classes) + events.class_index)
        active += len(sources)
        overlapped += int(np.count_nonzero(sources > 1))
        doubled += len(np.unique(cells.values[cells.counts > 1] // len(classes)))
    frames = sum(example.audio.label_frames for example in examples)
    return SplitSummary(
        recordings=len(examples),
        hours=frames / LABEL_FRAMES_PER_SECOND / 3600,
        class_seconds=dict(zip(classes, (rows / LABEL_FRAMES_PER_SECOND).tolist(), strict=True)),
        overlap_share=overlapped / max(active, 1),
        same_class_overlap_share=doubled / max(active, 1),
    )
