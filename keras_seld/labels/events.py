"""The table of events that label files, the decoder, the scorer and the plots all speak."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from keras_seld.labels.classes import (
    Classes,
    are_numbered,
    class_names,
    class_positions,
    merge_classes,
    rename_classes,
)
from keras_seld.utils.ambiguity import Ambiguity
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.geometry import normalize, to_cartesian, to_polar

BLOCK_ROWS = 100_000
"""Long tables are worked through so many rows at a time, which keeps temporary arrays small."""

_COLUMNS = ("frame", "class_index", "source", "direction", "confidence", "distance_metres")


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Events:
    """A table with one row for each source that sounds in each label frame of 100 ms.

    Each argument but `classes` becomes a column of the same name, as a NumPy array. A single
    value stands for a whole column, which is then read-only and takes no memory; `replace` gives
    it other values. Rows are sorted by frame, and keep their given order within a frame. Indexing
    with a mask, a slice or row numbers gives a table of those rows.

    Args:
        frame: Ints of shape (rows,), the label frames, counted from 0. Defaults to no rows.
        class_index: Ints of shape (rows,), the positions in `classes`. Defaults to 0.
        source: Ints of shape (rows,) that tell the sources of one class apart. Defaults to 0.
        direction: Vectors of shape (rows, 3), with x to the front, y to the left and z up. They
            are scaled to unit length. Defaults to the front.
        confidence: Floats of shape (rows,), the lengths of the detected vectors. Defaults to 1,
            as in references.
        distance_metres: Floats of shape (rows,). Defaults to NaN, which means "not known".
        classes: The names that `class_index` stands for, or only their count. The attribute is a
            tuple of names. Defaults to `None`, for a table whose classes have no names.

    Raises:
        SELDError: If a column has another length than `frame`, or a class number has no name.

    Example:
        >>> events = keras_seld.Events([3, 4, 4], [0, 0, 1], classes=["dog", "door"])
        >>> events
        <Events: 3 rows in frames 3 to 4>
        >>> events[events.class_index == events.classes.index("dog")].frame
        array([3, 4])
    """

    frame: np.ndarray
    class_index: np.ndarray
    source: np.ndarray
    direction: np.ndarray
    confidence: np.ndarray
    distance_metres: np.ndarray
    classes: tuple[str, ...] | None

    def __init__(
        self,
        frame: ArrayLike = (),
        class_index: ArrayLike = 0,
        source: ArrayLike = 0,
        direction: ArrayLike = (1.0, 0.0, 0.0),
        confidence: ArrayLike = 1.0,
        distance_metres: ArrayLike = np.nan,
        *,
        classes: Classes | None = None,
    ) -> None:
        frames = np.array(frame, np.int64).reshape(-1)
        order = np.argsort(frames, kind="stable") if (frames[1:] < frames[:-1]).any() else None

        def store(name: str, values: np.ndarray, *row_shape: int) -> None:
            shape = (len(frames), *row_shape)
            try:
                column = values if values.shape == shape else np.broadcast_to(values, shape)
            except ValueError:
                raise SELDError(
                    f"{name} has shape {values.shape}, but there are {len(frames)} frames"
                ) from None
            in_order = order is None or not column.strides[0]
            object.__setattr__(self, name, column if in_order else column[order])

        store("frame", frames)
        store("direction", normalize(np.asarray(direction, float).reshape(-1, 3)), 3)
        store("class_index", _compact_copy(class_index, np.int64))
        store("source", _compact_copy(source, np.int64))
        store("confidence", _compact_copy(confidence, float))
        store("distance_metres", _compact_copy(distance_metres, float))
        names = None if classes is None else class_names(classes)
        if names and (outside := (self.class_index < 0) | (self.class_index >= len(names))).any():
            raise SELDError(
                f"the events have the class {self.class_index[outside][0]}, which is outside "
                f"0 to {len(names) - 1}"
            )
        object.__setattr__(self, "classes", names)

    @classmethod
    def from_polar(
        cls,
        frame: ArrayLike,
        class_index: ArrayLike,
        source: ArrayLike,
        azimuth_degrees: ArrayLike,
        elevation_degrees: ArrayLike,
        *,
        classes: Classes | None = None,
    ) -> "Events":
        """Make a table from the five columns of a DCASE label file.

        Args:
            frame: Ints of shape (rows,), the label frames.
            class_index: Ints of shape (rows,), or one for all rows.
            source: Ints of shape (rows,), or one for all rows.
            azimuth_degrees: Floats of shape (rows,), or one: 0 in front and +90 on the left.
            elevation_degrees: Floats of shape (rows,), or one: positive above the microphone.
            classes: The class names, or their count. Defaults to `None`.

        Returns:
            The table, with confidences of 1 and unknown distances.

        Example:
            >>> keras_seld.Events.from_polar([0], 0, 0, 90, 0).direction.round()
            array([[0., 1., 0.]])
        """
        direction = to_cartesian(azimuth_degrees, elevation_degrees)
        return cls(frame, class_index, source, direction, classes=classes)

    @classmethod
    def concatenate(cls, tables: Iterable["Events"]) -> "Events":
        """Join tables into one, matching their classes by name.

        Args:
            tables: The tables. One without names is taken to have those of the others.

        Returns:
            All rows, sorted by frame. The classes are those of the first table, followed by the
            names that only later ones have.

        Raises:
            SELDError: If a table has no names while the others number their classes differently.

        Example:
            >>> dog = keras_seld.Events([0], classes=["dog"])
            >>> door = keras_seld.Events([1], classes=["door"])
            >>> both = keras_seld.Events.concatenate([dog, door])
            >>> both.classes, both.class_index
            (('dog', 'door'), array([0, 1]))
        """
        parts = [cls(), *tables]
        if names := merge_classes(part.classes for part in parts):
            require_one_numbering(parts, names)
            parts = [part.with_classes(names) if len(part) else part for part in parts]
        columns = (np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS)
        return cls(*columns, classes=names)

    @property
    def azimuth_degrees(self) -> np.ndarray:
        """The azimuths, of shape (rows,), in [-180, 180]: 0 in front and +90 on the left."""
        return to_polar(self.direction)[0]

    @property
    def elevation_degrees(self) -> np.ndarray:
        """The elevations, of shape (rows,), in [-90, 90]: positive above the microphone."""
        return to_polar(self.direction)[1]

    def replace(self, **changes: Any) -> "Events":
        """Copy the table, with other values in some columns.

        Args:
            **changes: Arguments of `Events`. Passing `classes` renames the classes and leaves
                their numbers alone; `with_classes` keeps the names and changes the numbers.

        Returns:
            The new table.

        Example:
            >>> events = keras_seld.Events([0, 1])
            >>> events.replace(frame=events.frame + 10).frame
            array([10, 11])
        """
        return Events(**{name: getattr(self, name) for name in (*_COLUMNS, "classes")} | changes)

    def with_classes(self, names: Classes, *, owner: object = "the table of events") -> "Events":
        """Number the classes as another list does, matching names in any letter case.

        A table without names keeps its numbers, and gains these names. So does a table whose
        classes were given as a count, if the list has that length.

        Args:
            names: The class names in their new order, or a count.
            owner: What an error calls the events, such as the path that they came from.

        Returns:
            A table of the same events whose `classes` are `names`.

        Raises:
            SELDError: If one of the table's classes is not in the list.

        Example:
            >>> events = keras_seld.Events([0, 1], [0, 1], classes=["dog", "door"])
            >>> events.with_classes(["bell", "door", "dog"]).class_index
            array([2, 1])
        """
        names = class_names(names)
        if names == self.classes:
            return self
        if self.classes is None:
            return self.replace(classes=names)
        positions = class_positions(self.classes, names, owner=owner)
        return self.replace(class_index=positions[self.class_index], classes=names)

    def on_the_horizon(self) -> "Events":
        """Copy the table, with all elevations set to 0.

        Returns:
            The new table, which has the same azimuths.

        Example:
            >>> keras_seld.Events.from_polar([0], 0, 0, 90, 30).on_the_horizon().elevation_degrees
            array([0.])
        """
        return self.replace(direction=to_cartesian(self.azimuth_degrees, 0))

    def folded(self, ambiguity: Ambiguity) -> "Events":
        """Copy the table, with the directions that a microphone reports for the true ones.

        Args:
            ambiguity: The microphone's `ambiguity`.

        Returns:
            The new table.

        Example:
            >>> behind = keras_seld.Events.from_polar([0], 0, 0, 150, 20)
            >>> behind.folded(keras_seld.microphone("stereo").ambiguity).azimuth_degrees.round()
            array([30.])
        """
        if ambiguity.shape == "none":
            return self
        return self.replace(direction=ambiguity.fold(self.direction))

    def renamed(self, names: Mapping[str, str]) -> "Events":
        """Copy the table, with other names for some classes. Classes that share a name are merged.

        Args:
            names: The new name for each old one, in any letter case.

        Returns:
            The new table, in which no two sources of a merged class have the same number.

        Example:
            >>> events = keras_seld.Events([0, 0], [0, 1], classes=["cat", "dog"])
            >>> animals = events.renamed({"cat": "animal", "dog": "animal"})
            >>> animals.classes, animals.source
            (('animal',), array([0, 1]))
        """
        new, positions = rename_classes(self.classes or (), names)
        if not names or not new:
            return self
        merged = np.bincount(positions)[positions[self.class_index]] > 1
        apart = self.source * len(positions) + rank_in_group(positions)[self.class_index]
        source = np.where(merged, apart, self.source)
        return self.replace(class_index=positions[self.class_index], source=source, classes=new)

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: Any) -> "Events":
        part = Events(*(getattr(self, name)[rows] for name in _COLUMNS), classes=self.classes)
        if isinstance(rows, slice) and rows.step is None:
            # Scaled to unit length twice, an error of exactly 20° could round the other way.
            object.__setattr__(part, "direction", self.direction[rows].copy())
        return part

    def __repr__(self) -> str:
        span = f" in frames {self.frame[0]} to {self.frame[-1]}" if len(self) else ""
        return f"<Events: {len(self)} rows{span}>"


def _compact_copy(values: ArrayLike, dtype: DTypeLike) -> np.ndarray:
    """A copy, in which a single value that stands for a whole column is still held only once."""
    array = np.asarray(values)
    if array.strides == (0,):
        return np.broadcast_to(array[:1].astype(dtype), array.shape)
    return array.astype(dtype)


def require_one_numbering(tables: Sequence[Events], names: Sequence[str]) -> None:
    """Refuse to give `names` to a table of bare numbers if another table numbers them otherwise."""
    lists = {table.classes for table in tables if table.classes}
    bare = any(len(t) and (t.classes is None or are_numbered(t.classes)) for t in tables)
    for own in lists if bare else ():
        if (class_positions(own, names, owner="a table of events") != range(len(own))).any():
            raise SELDError(
                f"some events have no class names, and their numbers could stand for {listed(own)} "
                f"or for {listed(names)}; name them with their method with_classes"
            )


def rank_in_group(keys: np.ndarray) -> np.ndarray:
    """For each of the integer keys (rows,), how many earlier rows have the same key."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks
