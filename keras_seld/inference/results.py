"""What `predict` writes for people: lists of events, clips, pictures and the review page."""

import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

import soundfile

from keras_seld.datasets.layouts import label_path
from keras_seld.inference.extraction import extract_pieces
from keras_seld.inference.prediction_folder import EXTRAS, SUMMARIES, PredictionFolder, clip_path
from keras_seld.inference.predictor import Analysis
from keras_seld.labels.class_files import find_classes
from keras_seld.labels.event_lists import event_rows, format_event_list, parse_event_list
from keras_seld.labels.events import Events
from keras_seld.labels.files import read_labels
from keras_seld.utils.constants import SAMPLE_RATE
from keras_seld.utils.errors import SELDError, warn
from keras_seld.utils.files import read_text
from keras_seld.utils.outputs import written_by

_MOST_ATTEMPTS = 5


def write_extras(
    folder: PredictionFolder,
    table: Path,
    analysis: Analysis,
    extras: Collection[str],
    heading_degrees: float | None,
) -> None:
    """Write one recording's extras beside its label file."""
    events, start_time = analysis.whole_events, analysis.recording.start_time
    rows = event_rows(events, heading_degrees=heading_degrees, start_time=start_time)
    if "clips" in extras:
        _write_clips(folder, table, analysis)
        for row, event in zip(rows, events, strict=True):
            row["clip"] = _as_text(clip_path(table, event).relative_to(table.parent).as_posix())
    for extra in {"events", "audacity", "raven"}.intersection(extras):
        path = table.with_suffix(EXTRAS[extra])
        folder.write_text(path, format_event_list(path.name, rows))
    if "plot" in extras:
        with folder.write(table.with_suffix(EXTRAS["plot"])) as draft:
            _plot(draft, analysis)


def write_summaries(folder: PredictionFolder, extras: Collection[str]) -> None:
    """Write the table and the page of all recordings, or renew those of an earlier call.

    They are written again if another process has finished a recording in the meantime.
    """
    listed = None
    for _ in range(_MOST_ATTEMPTS):
        folder.read_record()
        if folder.remarks == listed:
            return
        listed = dict(folder.remarks)
        _write_summaries(folder, extras)


def _write_summaries(folder: PredictionFolder, extras: Collection[str]) -> None:
    paths = {extra: folder.path / name for extra, name in SUMMARIES.items()}
    wanted = [extra for extra, path in paths.items() if extra in extras or folder.owns(path)]
    if not wanted:
        return
    rows, names = [], []
    for table, made in sorted(folder.remarks.items()):
        listing, inner = table.with_suffix(EXTRAS["events"]), table.relative_to(folder.path)
        if not made or not folder.owns(listing):
            if made and listing.exists():
                warn(f"{listing}: was edited, so it is left out of {paths[wanted[0]].name}")
            continue
        names.append(_as_text(inner.with_suffix(made["suffix"]).as_posix()))
        for row in parse_event_list(read_text(listing)):
            clip = (
                {"clip": _as_text((inner.parent / row["clip"]).as_posix())} if "clip" in row else {}
            )
            rows.append({"file": names[-1], **row, **clip})
    if "events" in wanted:
        folder.write_text(paths["events"], format_event_list(SUMMARIES["events"], rows))
    if "review" in wanted:
        from keras_seld.reports.pages import review_page

        folder.write_text(
            paths["review"], review_page(_as_text(folder.path.resolve().name), names, rows)
        )


def _write_clips(folder: PredictionFolder, table: Path, analysis: Analysis) -> None:
    """Each clip is written while it is made, since an event may last for hours."""
    writing: dict[int, tuple[ExitStack, soundfile.SoundFile]] = {}
    gain = 1 / max(analysis.recording.stats.peak, 1)  # floats may exceed full scale
    with ExitStack() as unfinished:
        for piece, samples in extract_pieces(analysis.recording, analysis.whole_events):
            if piece.event not in writing:
                stack = unfinished.enter_context(ExitStack())
                path = clip_path(table, analysis.whole_events[piece.event])
                target = stack.enter_context(stack.enter_context(folder.write(path)).open("wb"))
                file = soundfile.SoundFile(target, "w", SAMPLE_RATE, 1, "PCM_24", format="WAV")
                writing[piece.event] = stack, stack.enter_context(file)
            writing[piece.event][1].write((gain * samples).clip(-1, 1))
            if piece.last:
                writing.pop(piece.event)[0].close()


def _as_text(name: str) -> str:
    """A file's name may be any bytes, which UTF-8 text cannot hold."""
    return os.fsencode(name).decode(errors="replace")


def _plot(path: Path, analysis: Analysis) -> None:
    from keras_seld.reports.plots import plot_events  # matplotlib takes half a second to import

    audio, microphone = Path(analysis.recording.name), analysis.recording.microphone
    reference = _reference(audio, analysis.events.classes or ())
    plot_events(
        analysis.events,
        path,
        audio=audio,
        channels=microphone,
        reference=reference and reference.folded(microphone.ambiguity),
        title=_as_text(audio.name),
    )


def _reference(audio: Path, classes: Sequence[str]) -> Events | None:
    """The recording's own labels, if it has any, with the model's class numbers."""
    path = label_path(audio)
    if not path.is_file() or written_by("predict", [path]):
        return None
    try:
        return read_labels(path, classes=find_classes(path) or classes).with_classes(classes)
    except SELDError as error:
        warn(f"{path}: is left out of the plot: {error}")
        return None
