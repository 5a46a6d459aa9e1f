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

_MOST_CLIPPED_FRACTION = 1e-4
_OVERHANG_FRAMES = 10  # labels that end this little after the audio are only rounded generously
_MOST_PROBLEMS_SHOWN = 20


@dataclass(frozen=True)
class SplitSummary:
    """What one split of a dataset holds. `DatasetReport.splits` has one for each split.

    Attributes:
        recordings: The number of recordings.
        hours: Their total duration.
        class_seconds: For each class name, the seconds that it sounds, summed over its sources.
        overlap_share: Of the label frames in which anything sounds, the fraction with several
            sources.
        same_class_overlap_share: Of the same frames, the fraction with several sources of one
            class.

    Example:
        >>> summary = keras_seld.check_dataset("dataset").splits["test"]
        >>> summary.recordings, list(summary.class_seconds)
        (2, ['low', 'high'])
    """

    recordings: int
    hours: float
    class_seconds: dict[str, float]
    overlap_share: float
    same_class_overlap_share: float


@dataclass(frozen=True)
class DatasetReport:
    """The result of `check_dataset`. `print` shows it as text.

    Attributes:
        splits: A `SplitSummary` for each of `"train"`, `"validation"` and `"test"` that has
            recordings.
        direction_error_degrees: The median angle between labels and the audio's directions, in
            frames with one source. It is `None` if there are none, or if the check is off.
        errors: The problems that would stop training. Each names its file and its cause.
        warnings: The problems that would not.

    Example:
        >>> report = keras_seld.check_dataset("dataset")
        >>> list(report.splits), report.errors
        (['train', 'validation', 'test'], [])
    """

    splits: dict[Split, SplitSummary]
    direction_error_degrees: float | None
    errors: list[str]
    warnings: list[str]

    @property
    def ok(self) -> bool:
        """Whether there are no errors."""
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
        lines.append(f"{len(self.errors)} errors, {len(self.warnings)} warnings")
        return "\n".join(lines).encode(errors="backslashreplace").decode()  # paths may be any bytes


def check_dataset(datasets: Datasets, config: Config | None = None) -> DatasetReport:
    """Read one or more dataset folders whole, and report on them.

    The features that are computed for this go into the cache, where training finds them.

    Args:
        datasets: A dataset folder, or a list of them that are used together.
        config: The `Config` that gives the classes, the splits and the format of the audio, as it
            does for training. By default, the datasets decide.

    Returns:
        A `DatasetReport`. Faults of single files are listed in it, and not raised.

    Raises:
        SELDError: If a folder has no audio, or if the classes, the splits or the microphone array
            are unknown or do not fit the config.

    Example:
        >>> report = keras_seld.check_dataset("dataset")
        >>> report.ok, report.direction_error_degrees < 5
        (True, True)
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
    more = [f"and {rest} more, which `keras-seld check` lists"] if rest > 0 else []
    return messages[:_MOST_PROBLEMS_SHOWN] + more


def _report(corpus: Corpus, config: Config) -> DatasetReport:
    problems = [*corpus.problems, *_channel_order_problems(corpus.examples)]
    for example in corpus.examples:
        problems += _recording_problems(example, config)
    if estimated := [e.recording.labels for e in corpus.examples if e.model_labelled]:
        message = (
            f"{listed(estimated, most=2)}: some directions are model-labelled: they are "
            "estimated from the audio, or were kept from a prediction"
        )
        problems.append(Problem("warning", message))
    angle = None
    if config.data.check_directions:
        angle, found = check_directions(
            [e for e in corpus.examples if not e.model_labelled], config.microphone
        )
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
        stated = audio.format_origin != "default"
        yield Problem("warning" if stated else "error", f"{path}: {audio.other_format}")
    if cause := audio.extractor.microphone.rate_too_low(
        audio.sample_rate, config.features.sample_rate
    ):
        if config.array:
            yield Problem("error", f"{path}: {cause}; set array.sample_rate")
        else:
            yield Problem("warning", f"{path}: {cause}")
    if audio.silent and len(example.events):
        yield Problem("error", f"{path}: is digital silence, but has labels")
    if audio.dead_channels:
        yield Problem("warning", f"{path}: dead channel {listed(audio.dead_channels)}")
    if audio.clipped_fraction > _MOST_CLIPPED_FRACTION:
        yield Problem("warning", f"{path}: {audio.clipped_fraction:.2%} of the samples are clipped")
    end = example.events.frame.max(initial=-1) + 1
    if end > audio.label_frames:
        yield Problem(
            "error" if end > audio.label_frames + _OVERHANG_FRAMES else "warning",
            f"{example.recording.labels}: labels run past the end, to "
            f"{end / LABEL_FRAMES_PER_SECOND} s of a recording of "
            f"{audio.label_frames / LABEL_FRAMES_PER_SECOND} s",
        )


def _channel_order_problems(examples: Sequence[Example]) -> Iterator[Problem]:
    """A tone in a room can mimic another channel order, so most of a folder must show it."""
    folders = defaultdict(list)
    for example in examples:
        folders[example.recording.audio.parent].append(example)
    for some in folders.values():
        suspects = [e for e in some if e.audio.format_warning and not e.audio.other_format]
        if len(suspects) > len(some) / 2:
            names = listed((example.recording.audio for example in suspects), most=1)
            yield Problem("warning", f"{names}: {suspects[0].audio.format_warning}")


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
