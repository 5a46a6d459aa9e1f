"""Whole events: one sound from its onset to its end, with the path that its source took."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_seld.labels.events import Events, rank_in_group
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND
from keras_seld.utils.errors import SELDError
from keras_seld.utils.geometry import normalize, to_polar


@dataclass(frozen=True, eq=False)
class WholeEvent:
    """One sound from its onset to its end. `Predictor.whole_events` and `EventTracker` give them.

    Attributes:
        id: A number that no other event of the recording or stream has, counted from 1.
        class_name: What sounded.
        first_frame: The label frame in which it begins.
        path: Unit vectors (label frames, 3) towards the source, for each frame of the event.
        confidence: The mean length of its detected vectors, from 0 to about 1.
        distance_metres: The mean distance, or NaN if that is not known.

    Example:
        >>> event = keras_seld.whole_events(keras_seld.read_labels("recording.csv"))[0]
        >>> event.id, event.class_name, event.onset_seconds, event.offset_seconds
        (1, 'low', 0.0, 0.4)
    """

    id: int
    class_name: str
    first_frame: int
    path: np.ndarray
    confidence: float = 1.0
    distance_metres: float = float("nan")

    @property
    def stop_frame(self) -> int:
        """The first label frame after the event."""
        return self.first_frame + len(self.path)

    @property
    def onset_seconds(self) -> float:
        """When it begins, from the start of the recording."""
        return self.first_frame / LABEL_FRAMES_PER_SECOND

    @property
    def offset_seconds(self) -> float:
        """When it ends, from the start of the recording."""
        return self.stop_frame / LABEL_FRAMES_PER_SECOND

    @property
    def direction(self) -> np.ndarray:
        """The mean direction, as a unit vector."""
        return normalize(self.path.sum(axis=0))

    @property
    def azimuth_degrees(self) -> float:
        """The azimuth of the mean direction: 0 in front and +90 on the left."""
        return float(to_polar(self.direction)[0])

    @property
    def elevation_degrees(self) -> float:
        """The elevation of the mean direction: positive above the microphone."""
        return float(to_polar(self.direction)[1])

    def to_dict(self) -> dict[str, Any]:
        """The event without its path, as rounded values that JSON and CSV can hold."""
        known = np.isfinite(self.direction).all()
        return {
            "class": self.class_name,
            "onset": self.onset_seconds,
            "offset": self.offset_seconds,
            "azimuth": round(self.azimuth_degrees) if known else None,
            "elevation": round(self.elevation_degrees) if known else None,
            "confidence": round(self.confidence, 2),
            "distance_m": None
            if np.isnan(self.distance_metres)
            else round(self.distance_metres, 2),
            "id": self.id,
        }


def whole_events(events: Events) -> list[WholeEvent]:
    """Make an event of each unbroken run of one source. That suits labels.

    For detections, `Predictor.whole_events` does better, since it bridges gaps.

    Args:
        events: The frame events of one recording, with class names.

    Returns:
        A list of `WholeEvent`, in order of their onsets.

    Raises:
        SELDError: If the classes have no names.

    Example:
        >>> events = keras_seld.Events([3, 4, 9], classes=["dog"])
        >>> [event.offset_seconds for event in keras_seld.whole_events(events)]
        [0.5, 1.0]
    """
    if (names := events.classes) is None:
        raise SELDError("the events have no class names; pass `classes`")
    return [
        WholeEvent(
            number,
            names[events.class_index[rows[0]]],
            int(events.frame[rows[0]]),
            events.direction[rows],
            float(events.confidence[rows].mean()),
            _known_mean(events.distance_metres[rows]),
        )
        for number, rows in enumerate(source_runs(events), 1)
    ]


def source_runs(events: Events) -> list[np.ndarray]:
    """The rows of each unbroken run of one source, in order of the onsets.

    Source numbers need not be unique, so rows that share one in a frame count as several sources.
    """
    keys = np.column_stack([events.class_index, events.source, events.frame])
    twin = rank_in_group(np.unique(keys, axis=0, return_inverse=True)[1].ravel())
    keys = np.column_stack([twin, keys])
    order = np.lexsort(keys.T[::-1])
    breaks = np.flatnonzero((np.diff(keys[order], axis=0) != [0, 0, 0, 1]).any(axis=1)) + 1
    return sorted(np.split(order, breaks) if len(order) else [], key=lambda rows: rows[0])


def _known_mean(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else float("nan")
