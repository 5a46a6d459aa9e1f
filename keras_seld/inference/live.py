"""From audio in a pipe to lines of JSON: for each detection, or for news of whole events."""

import json
import time
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np

from keras_seld.audio.channels import Channels
from keras_seld.audio.pcm_stream import PcmStream
from keras_seld.inference.runners import Runner
from keras_seld.inference.streaming import StreamingDetector
from keras_seld.labels.events import Events
from keras_seld.labels.tracker import EventChange
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND
from keras_seld.utils.errors import SELDError, warn

_BEHIND_SECONDS = 1.0
_HEARTBEAT_FRAMES = 10


def stream_to_json(
    model: Runner,
    audio: PcmStream,
    out: TextIO,
    *,
    channels: Channels | None = None,
    events: bool = False,
    **options: Any,
) -> None:
    """Write and flush lines until the audio ends: for frames, or with `events` for whole events.

    The other options are those of `StreamingDetector`.
    """
    changes: list[EventChange] = []
    detector = StreamingDetector(
        model,
        audio.sample_rate,
        channels=channels,
        header=audio.header,
        on_change=changes.append if events else None,
        **options,
    )
    last_line = 0

    def write(found: Events) -> None:
        nonlocal last_line
        now = detector.final_frames
        rows = list(map(_change_row, changes) if events else _frame_rows(found, detector.classes))
        changes.clear()
        if events and not rows and now - last_line >= _HEARTBEAT_FRAMES:
            rows = [{"type": "heartbeat", "time": now / LABEL_FRAMES_PER_SECOND}]
        if rows:
            out.writelines(f"{json.dumps(row)}\n" for row in rows)
            out.flush()
            last_line = now

    behind = reported = 0.0
    for block in audio.blocks():
        began = time.monotonic()
        try:
            write(detector.push(block))
        except SELDError:
            write(detector.finish())  # so that each event that has started also ends
            raise
        behind = max(behind + time.monotonic() - began - len(block) / audio.sample_rate, 0)
        reported = reported if behind else 0.0
        if behind > max(_BEHIND_SECONDS, 2 * reported):
            warn(
                f"falling behind: {behind:.1f} s slower than the audio, so a recorder may drop "
                "samples; try a longer `delay_seconds` or a smaller model"
            )
            reported = behind
    write(detector.finish())


def _change_row(change: EventChange) -> dict[str, Any]:
    """A start and an end speak of the whole event so far, and an update of its last half second."""
    event = change.event
    row = {"type": change.type, "id": event.id, "time": event.offset_seconds} | event.to_dict()
    left_out = {"start": ["offset"], "update": ["onset", "offset"], "end": []}[change.type]
    return {key: value for key, value in row.items() if key not in left_out and value is not None}


def _frame_rows(events: Events, classes: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    if not len(events):
        return
    columns = {
        "time": events.frame / LABEL_FRAMES_PER_SECOND,
        "frame": events.frame,
        "class": np.take(classes, events.class_index),
        "class_index": events.class_index,
        "source": events.source,
        "azimuth": events.azimuth_degrees.round(2) + 0.0,
        "elevation": events.elevation_degrees.round(2) + 0.0,
        "confidence": events.confidence.round(3),
    }
    if np.isfinite(events.distance_metres).all():
        columns["distance"] = events.distance_metres.round(2)
    for row in zip(*(column.tolist() for column in columns.values()), strict=True):
        yield dict(zip(columns, row, strict=True))
