"""Multi-ACCDOA: events to training targets, and network outputs back to events."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from keras_seld.labels.classes import Classes, class_names
from keras_seld.labels.events import Events, rank_in_group
from keras_seld.labels.tracks import merge_tracks, smooth_tracks, track_lengths
from keras_seld.utils.constants import MAX_TRACKS
from keras_seld.utils.errors import SELDError
from keras_seld.utils.tensors import Ops, Tensor

DEFAULT_THRESHOLD = 0.5
DEFAULT_TRACKS = 3


@dataclass(frozen=True, init=False)
class AccdoaLayout:
    """How events are laid out in a network's targets and in its output.

    In each label frame, each class has a few tracks. A track is a vector that points at a source,
    and whose length says that the source is active. `model_info(model).layout` is a model's own.

    Args:
        classes: The class names, or their count.
        tracks: How many sources of one class can be active at a time. Defaults to 3.
        distance: Whether each track has a fourth value, the distance in metres. Defaults to
            `False`.

    Raises:
        SELDError: If the classes are not valid, or `tracks` is not from 1 to 6.

    Example:
        >>> layout = keras_seld.AccdoaLayout(["dog", "door"])
        >>> events = keras_seld.Events.from_polar([4], [1], [0], [90], [0])
        >>> targets = layout.encode(events, label_frames=10)
        >>> targets.shape, layout.width
        ((10, 2, 3, 3), 18)
        >>> found = layout.decode(layout.to_output(targets))
        >>> found.frame, found.class_index, found.azimuth_degrees.round()
        (array([4]), array([1]), array([90.]))
    """

    classes: tuple[str, ...]
    tracks: int
    distance: bool

    def __init__(
        self, classes: Classes, tracks: int = DEFAULT_TRACKS, distance: bool = False
    ) -> None:
        if not 1 <= tracks <= MAX_TRACKS:
            raise SELDError(f"there must be 1 to {MAX_TRACKS} tracks, not {tracks}")
        vars(self).update(classes=class_names(classes), tracks=tracks, distance=distance)

    @property
    def axes(self) -> int:
        """How many values a track has: x, y and z, and with `distance` the metres."""
        return 4 if self.distance else 3

    @property
    def width(self) -> int:
        """How many values a network gives for a label frame, ordered by track, axis and class."""
        return self.tracks * self.axes * len(self.classes)

    def target_shape(self, label_frames: int) -> tuple[int, int, int, int]:
        """The shape of what `encode` returns."""
        return (label_frames, len(self.classes), self.tracks, self.axes)

    def encode(self, events: Events, *, label_frames: int, first_frame: int = 0) -> np.ndarray:
        """Turn events into the targets that `ADPITLoss` takes.

        Args:
            events: The events. If they carry class names, these are matched with the layout's.
            label_frames: How many label frames of 100 ms to encode.
            first_frame: The label frame at which the targets begin. Defaults to 0.

        Returns:
            A float32 array (label frames, classes, tracks, axes). The sources of a class fill its
            tracks in the order of their rows, as far as the tracks go. The other tracks are zero,
            and so is a distance that is not known.

        Raises:
            SELDError: If the events have a class that the layout lacks.
        """
        if events.classes not in (None, self.classes):
            events = events.with_classes(self.classes)
        rows = slice(*np.searchsorted(events.frame, [first_frame, first_frame + label_frames]))
        frame, class_index = events.frame[rows] - first_frame, events.class_index[rows]
        if len(frame) and not 0 <= class_index.min() <= class_index.max() < len(self.classes):
            raise SELDError(f"the events have a class outside 0 to {len(self.classes) - 1}")
        track = rank_in_group(frame * len(self.classes) + class_index)
        kept = track < self.tracks
        values = events.direction[rows]
        if np.isnan(values).any():
            raise SELDError("the events have no directions; `train` estimates them from the audio")
        if self.distance:
            values = np.column_stack([values, np.nan_to_num(events.distance_metres[rows])])
        targets = np.zeros(self.target_shape(label_frames), np.float32)
        targets[frame[kept], class_index[kept], track[kept]] = values[kept]
        return targets

    def to_output(self, targets: np.ndarray) -> np.ndarray:
        """Reorder targets (..., classes, tracks, axes) into a network's output (..., width)."""
        return np.moveaxis(targets, -3, -1).reshape(*targets.shape[:-3], self.width)

    def decode(
        self,
        output: ArrayLike,
        thresholds: ArrayLike = DEFAULT_THRESHOLD,
        *,
        smoothing_frames: int = 0,
    ) -> Events:
        """Turn a network's output for one recording into events.

        Active tracks of one class that lie under 15 degrees apart are merged into one source.

        Args:
            output: An array (label frames, width).
            thresholds: The length above which a track is active: one, or one for each class.
                Defaults to 0.5.
            smoothing_frames: How many label frames to each side are averaged first. Defaults
                to 0.

        Returns:
            The `Events`, in which a row's source is the number of its track.

        Raises:
            SELDError: If the output has another shape.
        """
        output = np.asarray(output, np.float32)
        if output.shape[1:] != (self.width,):
            raise SELDError(f"the output must be (label frames, {self.width}), not {output.shape}")
        return self.to_events(smooth_tracks(self.split(output), smoothing_frames), thresholds)

    def split(self, output: Tensor, ops: Ops = np) -> Tensor:
        """The tracks, as `labels.tracks` describes them, in a network's output (..., width)."""
        classes = len(self.classes)
        by_class = ops.reshape(output, (-1, self.tracks * self.axes, classes))
        values = ops.reshape(
            ops.transpose(by_class, (0, 2, 1)),
            (*output.shape[:-1], classes, self.tracks, self.axes),
        )
        if not self.distance:
            return values
        length = track_lengths(values, ops)
        return ops.concatenate([values[..., :3], values[..., 3:] * length, length], axis=-1)

    def rotate(self, output: Tensor, rotation: np.ndarray, ops: Ops = np) -> Tensor:
        """A network's output (..., width), with its directions rotated by a (3, 3) matrix."""
        matrix = np.eye(self.axes, dtype=np.float32)
        matrix[:3, :3] = rotation
        by_axis = ops.reshape(output, (-1, self.axes, len(self.classes)))
        return ops.reshape(ops.matmul(matrix, by_axis), output.shape)

    def to_events(
        self, tracks: np.ndarray, thresholds: ArrayLike = DEFAULT_THRESHOLD, *, first_frame: int = 0
    ) -> Events:
        """The events in tracks (label frames, classes, tracks, ...) as `split` gives them."""
        limits = np.broadcast_to(np.asarray(thresholds, np.float32), len(self.classes))
        # Most classes are silent most of the time, so merge only where a track may be active.
        squares = np.einsum("...i,...i->...", tracks[..., :3], tracks[..., :3])
        frame, class_index = np.nonzero((squares > 0.99 * limits[:, None] ** 2).any(axis=-1))
        merged = merge_tracks(
            tracks[frame, class_index], limits[class_index], distance=self.distance
        )
        row, track = np.nonzero(merged["confidences"])
        return Events(
            frame[row] + first_frame,
            class_index[row],
            track,
            merged["directions"][row, track],
            merged["confidences"][row, track],
            merged["distances"][row, track] if self.distance else np.nan,
            classes=self.classes,
        )
