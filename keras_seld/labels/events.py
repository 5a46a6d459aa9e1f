"""The table of events that label files, the decoder, the scorer and the plots all speak."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from keras_seld.utils.errors import SELDError
from keras_seld.utils.geometry import normalize, to_cartesian, to_polar


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Events:
    """One row for each source that sounds in each label frame of 100 ms.

    Rows are sorted by frame, and keep their given order within a frame. Indexing with a mask,
    a slice or row numbers gives a table of those rows. One value stands for a whole column.

    Attributes:
        frame: (rows,) label frames, counted from 0.
        class_index: (rows,) positions in the list of class names.
        source: (rows,) numbers that tell the sources of one class apart.
        direction: (rows, 3) unit vectors: x front, y left, z up.
        confidence: (rows,) the length of the detected vector; 1 in references.
        distance_metres: (rows,) NaN where it is not known.
    """

    frame: np.ndarray
    class_index: np.ndarray
    source: np.ndarray
    direction: np.ndarray
    confidence: np.ndarray
    distance_metres: np.ndarray

    def __init__(
        self,
        frame: ArrayLike = (),
        class_index: ArrayLike = 0,
        source: ArrayLike = 0,
        direction: ArrayLike = (1.0, 0.0, 0.0),
        confidence: ArrayLike = 1.0,
        distance_metres: ArrayLike = np.nan,
    ) -> None:
        frames = np.asarray(frame, np.int64).reshape(-1)
        order = np.argsort(frames, kind="stable") if (frames[1:] < frames[:-1]).any() else None

        def store(name: str, values: ArrayLike, dtype: DTypeLike, *row_shape: int) -> None:
            try:
                column = np.broadcast_to(np.asarray(values, dtype), (len(frames), *row_shape))
            except ValueError:
                raise SELDError(
                    f"{name} has shape {np.shape(values)}, but there are {len(frames)} frames"
                ) from None
            object.__setattr__(self, name, column.copy() if order is None else column[order])

        store("frame", frames, np.int64)
        store("class_index", class_index, np.int64)
        store("source", source, np.int64)
        store("direction", normalize(np.asarray(direction, float).reshape(-1, 3)), float, 3)
        store("confidence", confidence, float)
        store("distance_metres", distance_metres, float)

    @classmethod
    def from_polar(
        cls,
        frame: ArrayLike,
        class_index: ArrayLike,
        source: ArrayLike,
        azimuth_degrees: ArrayLike,
        elevation_degrees: ArrayLike,
    ) -> "Events":
        """A table from the five columns of a DCASE label file."""
        return cls(frame, class_index, source, to_cartesian(azimuth_degrees, elevation_degrees))

    @classmethod
    def concatenate(cls, tables: Iterable["Events"]) -> "Events":
        columns = [table._columns().values() for table in [cls(), *tables]]
        return cls(*map(np.concatenate, zip(*columns, strict=True)))

    @property
    def azimuth_degrees(self) -> np.ndarray:
        """(rows,) in [-180, 180]: 0 in front, +90 on the left."""
        return to_polar(self.direction)[0]

    @property
    def elevation_degrees(self) -> np.ndarray:
        """(rows,) in [-90, 90]: positive above the microphone."""
        return to_polar(self.direction)[1]

    def replace(self, **columns: ArrayLike) -> "Events":
        """A copy with other values in the named columns."""
        return Events(**{**self._columns(), **columns})

    def on_the_horizon(self) -> "Events":
        """A copy with the same azimuths, and elevations of 0."""
        return self.replace(direction=to_cartesian(self.azimuth_degrees, 0))

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: Any) -> "Events":
        return Events(*(column[rows] for column in self._columns().values()))

    def __repr__(self) -> str:
        span = f" in frames {self.frame[0]} to {self.frame[-1]}" if len(self) else ""
        return f"<Events: {len(self)} rows{span}>"

    def _columns(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def rank_in_group(keys: np.ndarray) -> np.ndarray:
    """For each of the integer keys (rows,), how many earlier rows have the same key."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks
