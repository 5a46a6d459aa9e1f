"""Do the labelled directions agree with the audio, and if not, why?"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from keras_seld.datasets.loading import Example, Problem
from keras_seld.utils.constants import FRAMES_PER_LABEL
from keras_seld.utils.geometry import angle_degrees, normalize, to_cartesian, to_polar

_FRAMES_PER_RECORDING = 100
_FEWEST_FRAMES = 10
_FEWEST_FRAMES_IN_A_PART = 60
_FEWEST_DIRECTIONS_IN_A_PART = 5
_SHORTEST_VECTOR = 0.1
_SUSPECT_DEGREES = 20
_WRONG_DEGREES = 45

_CAUSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "the azimuth is mirrored (left must be positive)": lambda v: v * [1, -1, 1],
    "the elevation is mirrored (up must be positive)": lambda v: v * [1, 1, -1],
    "the channels are in FuMa order (pass --channels fuma)": lambda v: v[:, [2, 0, 1]],
    "the channels are in AmbiX order, not FuMa": lambda v: v[:, [1, 2, 0]],
    "the azimuth and elevation columns are swapped": lambda v: to_cartesian(*to_polar(v)[::-1]),
    "the angles are in radians, not degrees": lambda v: to_cartesian(*np.degrees(to_polar(v))),
    "front and back are mirrored": lambda v: v * [-1, 1, 1],
    "the microphone is upside down": lambda v: v * [1, -1, -1],
    "the labels are turned by 180°": lambda v: v * [-1, -1, 1],
    "the labels are turned by 90° to the right": lambda v: v[:, [1, 0, 2]] * [-1, 1, 1],
    "the labels are turned by 90° to the left": lambda v: v[:, [1, 0, 2]] * [1, -1, 1],
    "the x and y axes are swapped": lambda v: v[:, [1, 0, 2]],
}
"""Each cause, with where the audio would then seem to come from, given the labels."""


def check_directions(examples: Sequence[Example]) -> tuple[float | None, list[Problem]]:
    """Compare labels with the directions in the features, in frames where one source is active.

    Each dataset is judged as a whole and, if it passes, room by room or else file by file.

    Returns:
        The median angle between the two in degrees, if there are such frames, and the problems.
    """
    datasets: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for example in examples:
        recording = example.recording
        part = recording.name if recording.room is None else f"room {recording.room}"
        datasets[str(recording.dataset)][part].append(_labelled_and_heard(example))

    array = any(
        example.audio.extractor.microphone.array for example in examples
    )  # whose delays are less sure
    problems, everything = [], [np.empty((0, 2, 3))]
    for dataset, parts in datasets.items():
        pairs = {part: np.concatenate(found) for part, found in parts.items()}
        whole = np.concatenate(list(pairs.values()))
        everything.append(whole)
        found = (
            list(_judge(dataset, whole, certain=not array, array=array))
            if len(whole) >= _FEWEST_FRAMES
            else []
        )
        for part, some in pairs.items() if not found else ():
            if len(some) >= _FEWEST_FRAMES_IN_A_PART:
                variety = len(np.unique(some[:, 0].round(1), axis=0))
                if variety >= _FEWEST_DIRECTIONS_IN_A_PART:
                    found += _judge(f"{dataset}, {part}", some, certain=False, array=array)
        problems += found
    labelled, heard = np.concatenate(everything).swapaxes(0, 1)
    return (_median_degrees(labelled, heard) if len(heard) else None), problems


def _labelled_and_heard(example: Example) -> np.ndarray:
    """(frames, 2, 3) unit vectors, for a sample of the frames that have a clear direction."""
    events = example.events
    frames, rows, counts = np.unique(events.frame, return_index=True, return_counts=True)
    rows = rows[(counts == 1) & (frames < example.audio.label_frames)]
    rows = rows[:: max(len(rows) // _FRAMES_PER_RECORDING, 1)]
    if not len(rows):
        return np.empty((0, 2, 3))
    feature_frames = events.frame[rows, None] * FRAMES_PER_LABEL + np.arange(FRAMES_PER_LABEL)
    heard = example.audio.extractor.estimate_doa(example.audio.planes(feature_frames))
    clear = np.linalg.norm(heard, axis=-1) >= _SHORTEST_VECTOR
    return np.stack([events.direction[rows], normalize(heard)], axis=1)[clear]


def _judge(where: str, pairs: np.ndarray, *, certain: bool, array: bool) -> Iterator[Problem]:
    labelled, heard = pairs.swapaxes(0, 1)
    error = _median_degrees(labelled, heard)
    if error <= _SUSPECT_DEGREES:
        return
    fits = {
        cause: _median_degrees(seems(labelled), heard)
        for cause, seems in _CAUSES.items()
        if not (array and "FuMa" in cause)
    }
    best = min(fits.values())
    finding = f"{where}: labelled directions lie {error:.0f}° from those in the audio (median)"
    finding += "; compare the capsules' order with array.positions_metres" * array
    if best < min(error / 2, _SUSPECT_DEGREES):
        causes = ", or ".join(cause for cause, fit in fits.items() if fit <= best + 1)
        yield Problem("error", f"{finding}; probably {causes}, which would leave {best:.0f}°")
    elif error > _WRONG_DEGREES:
        yield Problem(
            "error" if certain else "warning",
            f"{finding}; check the channel order, the axes and the timing of the labels",
        )


def _median_degrees(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.median(angle_degrees(first, second)))
