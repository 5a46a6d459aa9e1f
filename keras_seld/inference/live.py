"""From audio in a pipe to one line of JSON for each detection."""

import json
import time
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np

from keras_seld.audio.microphones import Channels, Microphone
from keras_seld.audio.pcm_stream import PcmStream
from keras_seld.inference.runners import Runner
from keras_seld.inference.streaming import StreamingDetector
from keras_seld.labels.events import Events
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND
from keras_seld.utils.errors import warn

_BEHIND_SECONDS = 1.0


def stream_to_json(
    model: Runner,
    audio: PcmStream,
    out: TextIO,
    *,
    channels: Channels | Microphone | None = None,
    **options: Any,
) -> None:
    """Write and flush lines until the audio ends. Options are those of `StreamingDetector`."""
    detector = StreamingDetector(
        model, audio.sample_rate, channels=channels, header=audio.header, **options
    )

    def write(events: Events) -> None:
        out.writelines(f"{json.dumps(row)}\n" for row in _rows(events, detector.info.classes))
        out.flush()

    behind = reported = 0.0
    for block in audio.blocks():
        began = time.monotonic()
        if len(events := detector.push(block)):
            write(events)
        behind = max(behind + time.monotonic() - began - len(block) / audio.sample_rate, 0)
        reported = reported if behind else 0.0
        if behind > max(_BEHIND_SECONDS, 2 * reported):
            warn(
                f"falling behind: {behind:.1f} s slower than the audio, so a recorder may drop "
                "samples; try a longer `delay_seconds` or a smaller model"
            )
            reported = behind
    write(detector.finish())


def _rows(events: Events, classes: tuple[str, ...]) -> Iterator[dict[str, Any]]:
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
