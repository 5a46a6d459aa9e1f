"""From detections in single frames to whole events, for files and streams alike."""

import itertools
import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from keras_seld.labels.accdoa import DEFAULT_THRESHOLD
from keras_seld.labels.events import Events
from keras_seld.labels.whole_events import WholeEvent
from keras_seld.utils.errors import SELDError
from keras_seld.utils.geometry import normalize
from keras_seld.utils.settings import Settings

_NEAREST_COSINE = math.cos(math.radians(30))
_UPDATE_FRAMES = 5
_COLUMNS = 6  # frame, x, y, z, confidence, metres


class TrackerSettings(Settings):
    """How detections are joined into whole events. `train` fits these, and the model stores them.

    Args:
        start_factor: An event needs one detection of so many times its class's threshold.
            Defaults to 1.
        release_factor: It goes on while detections reach so many times the threshold. Defaults
            to 0.7.
        least_frames: It needs detections in so many label frames. Defaults to 2.
        gap_frames: It outlasts so many label frames without a detection. Defaults to 3.

    Example:
        >>> keras_seld.TrackerSettings(gap_frames=10).least_frames
        2
    """

    start_factor: Annotated[float, Field(ge=1, le=3)] = 1.0
    release_factor: Annotated[float, Field(gt=0, le=1)] = 0.7
    least_frames: Annotated[int, Field(ge=1, le=600)] = 2
    gap_frames: Annotated[int, Field(ge=0, le=600)] = 3


class EventChange(NamedTuple):
    """News of an event, from an `EventTracker`.

    Attributes:
        type: `"start"` once it is sure, `"update"` every half second after that, and `"end"`.
        event: The `WholeEvent`. An update holds only the frames since the last change.

    Example:
        >>> tracker = keras_seld.EventTracker(["dog"])
        >>> [change.type for change in tracker.push(keras_seld.Events([0, 1, 2]), 10)]
        ['start', 'end']
    """

    type: Literal["start", "update", "end"]
    event: WholeEvent


@dataclass
class _Track:
    """A source that may become an event. It has an id once it is sure."""

    class_index: int
    rows: array = field(default_factory=lambda: array("d"))
    last_frame: int = 0
    direction: Sequence[float] = ()
    peak: float = 0.0
    id: int = 0
    reported_rows: int = 0


class EventTracker:
    """Joins detections into whole events, with hysteresis, a least length and gap bridging.

    A detection continues the nearest open event of its class within 30 degrees. The events do not
    depend on how the detections are cut into parts.

    Args:
        classes: The class names.
        thresholds: The model's thresholds: one, or one for each class. Defaults to 0.5.
        settings: The `TrackerSettings`, such as `model_info(model).tracker`.

    Example:
        >>> frames = keras_seld.Events([0, 1, 4, 5, 20], confidence=[0.9, 0.4, 0.4, 0.4, 0.9])
        >>> [(e.onset_seconds, e.offset_seconds) for e in keras_seld.EventTracker(["dog"])(frames)]
        [(0.0, 0.6)]
    """

    def __init__(
        self,
        classes: Sequence[str],
        thresholds: ArrayLike = DEFAULT_THRESHOLD,
        settings: TrackerSettings | None = None,
    ) -> None:
        self._classes, self._settings = tuple(classes), settings or TrackerSettings()
        thresholds = np.broadcast_to(thresholds, len(classes))
        self.release_thresholds = thresholds * self._settings.release_factor
        sure = np.minimum(thresholds * self._settings.start_factor, (1 + thresholds) / 2)
        self._start_thresholds = np.maximum(sure, thresholds).tolist()
        self._open: list[_Track] = []
        self._ids = itertools.count(1)
        self._final_frames = 0

    def __call__(self, events: Events) -> list[WholeEvent]:
        """Track all detections of a recording, and return its events in order of their onsets."""
        return ended_events(self.push(events) + self.finish())

    def push(self, events: Events, final_frames: int | None = None) -> list[EventChange]:
        """Take the next detections.

        Args:
            events: The detections of the next frames, down to `release_thresholds`.
            final_frames: For how many frames all detections have now been given. Defaults to the
                frames up to the last of `events`.

        Returns:
            The `EventChange`s that they bring.

        Raises:
            SELDError: If a detection lies in a frame that was already final.
        """
        events = events.with_classes(self._classes)
        if events.frame.min(initial=self._final_frames) < self._final_frames:
            raise SELDError(f"the tracker is already past frame {events.frame.min()}")
        self._final_frames = max(self._final_frames, events.frame.max(initial=-1) + 1)
        self._final_frames = max(self._final_frames, final_frames or 0)
        events = events[events.confidence >= self.release_thresholds[events.class_index]]
        table = [events.frame, events.direction, events.confidence, events.distance_metres]
        rows = zip(np.column_stack(table).tolist(), events.class_index.tolist(), strict=True)
        changes = []
        for frame, group in itertools.groupby(rows, key=lambda pair: pair[0][0]):
            changes += self._end_before(frame)
            changes += self._extend(list(group))
        return changes + self._end_before(self._final_frames)

    def finish(self) -> list[EventChange]:
        """End the events that are still open, and return those changes."""
        return self._end_before(math.inf)

    def _end_before(self, frame: float) -> list[EventChange]:
        oldest = frame - self._settings.gap_frames - 1
        ended = [track for track in self._open if track.last_frame < oldest and track.id]
        self._open = [track for track in self._open if track.last_frame >= oldest]
        ended.sort(key=lambda track: track.last_frame)
        return [EventChange("end", self._event(track)) for track in ended]

    def _extend(self, detections: list[tuple[list[float], int]]) -> list[EventChange]:
        candidates = sorted(
            (-sum(a * b for a, b in zip(row[1:4], track.direction, strict=True)), index, place)
            for index, (row, class_index) in enumerate(detections)
            for place, track in enumerate(self._open)
            if track.class_index == class_index
        )
        matched: dict[int, int] = {}
        for negated, index, place in candidates:
            if (
                -negated > _NEAREST_COSINE
                and index not in matched
                and place not in matched.values()
            ):
                matched[index] = place
        changes = []
        for index, (row, class_index) in enumerate(detections):
            if index not in matched:
                self._open.append(_Track(class_index))
            track = self._open[matched.get(index, -1)]
            track.rows.extend(row)
            track.last_frame, track.direction = int(row[0]), row[1:4]
            track.peak = max(track.peak, row[4])
            changes += self._news(track)
        return changes

    def _news(self, track: _Track) -> list[EventChange]:
        count, since = len(track.rows) // _COLUMNS, track.reported_rows
        if not track.id:
            faint = track.peak < self._start_thresholds[track.class_index]
            if faint or count < self._settings.least_frames:
                return []
            track.id = next(self._ids)
        elif count - since < _UPDATE_FRAMES:
            return []
        track.reported_rows = count
        return [EventChange("update" if since else "start", self._event(track, since))]

    def _event(self, track: _Track, first_row: int = 0) -> WholeEvent:
        rows = np.reshape(track.rows[first_row * _COLUMNS :], (-1, _COLUMNS))
        frames, path = rows[:, 0], rows[:, 1:4]
        if frames[-1] - frames[0] >= len(frames):
            every = np.arange(frames[0], frames[-1] + 1)
            path = normalize(np.column_stack([np.interp(every, frames, axis) for axis in path.T]))
        confidence, metres = rows[:, 4:].mean(axis=0).tolist()
        name = self._classes[track.class_index]
        return WholeEvent(track.id, name, int(frames[0]), path, confidence, metres)


def ended_events(changes: Sequence[EventChange]) -> list[WholeEvent]:
    """The events that have ended, in order of their onsets."""
    ended = [change.event for change in changes if change.type == "end"]
    return sorted(ended, key=lambda event: (event.first_frame, event.id))
