"""Do the labelled directions agree with the audio, and if not, why?"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from keras_seld.audio.microphones import Microphone
from keras_seld.datasets.loading import Example, Problem, Severity
from keras_seld.utils.constants import FRAMES_PER_LABEL
from keras_seld.utils.geometry import angle_degrees, normalize, to_cartesian, to_polar

_FRAMES_PER_RECORDING = 100
_FEWEST_FRAMES = 10
_FEWEST_FRAMES_IN_A_PART = 60
_FEWEST_DIRECTIONS_IN_A_PART = 5
_SHORTEST_VECTOR = 0.1
_SUSPECT_DEGREES = 20
_POOR_DEGREES = 30
_WRONG_DEGREES = 45


class _Cause(NamedTuple):
    """A usual mistake.

    Attributes:
        apparent: Where the audio would then seem to come from, given the labelled directions.
        read_as: If it is a mistake of the channel order, the orders for which it is possible.
    """

    description: str
    apparent: Callable[[np.ndarray], np.ndarray]
    read_as: Collection[str] = ()


_CAUSES = (
    _Cause("the azimuth is mirrored (left must be positive)", lambda v: v * [1, -1, 1]),
    _Cause("the elevation is mirrored (up must be positive)", lambda v: v * [1, 1, -1]),
    _Cause(
        'the channels are in FuMa order (pass `data.channels="fuma"`)',
        lambda v: v[:, [2, 0, 1]],
        read_as=("ambix", "n3d"),
    ),
    _Cause(
        'the channels are in AmbiX order, not FuMa (pass `data.channels="ambix"`)',
        lambda v: v[:, [1, 2, 0]],
        read_as=("fuma", "ambix"),  # with the default of AmbiX, a header may still say FuMa
    ),
    _Cause(
        "the azimuth and elevation columns are swapped", lambda v: to_cartesian(*to_polar(v)[::-1])
    ),
    _Cause(
        "the angles are in radians, not degrees", lambda v: to_cartesian(*np.degrees(to_polar(v)))
    ),
    _Cause("front and back are mirrored", lambda v: v * [-1, 1, 1]),
    _Cause("the microphone is upside down", lambda v: v * [1, -1, -1]),
    _Cause("the labels are turned by 180°", lambda v: v * [-1, -1, 1]),
    _Cause("the labels are turned by 90° to the right", lambda v: v[:, [1, 0, 2]] * [-1, 1, 1]),
    _Cause("the labels are turned by 90° to the left", lambda v: v[:, [1, 0, 2]] * [1, -1, 1]),
    _Cause("the x and y axes are swapped", lambda v: v[:, [1, 0, 2]]),
)


def check_directions(
    examples: Sequence[Example], microphone: Microphone
) -> tuple[float | None, list[Problem]]:
    """Compare labels with the directions in the features, in frames where one source is active.

    Each dataset is judged as a whole and, if it passes, room by room or else file by file.

    Returns:
        The median angle between the two in degrees, if there are such frames, and the problems.
    """
    arrays = (example.audio.extractor.microphone for example in examples)
    microphone = next((array for array in arrays if array.array), microphone)
    datasets: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for example in examples:
        recording = example.recording
        part = recording.name if recording.room is None else f"room {recording.room}"
        datasets[str(recording.dataset)][part].append(_labelled_and_estimated(example))

    problems, everything = [], [np.empty((0, 2, 3))]
    for dataset, parts in datasets.items():
        pairs = {f"{dataset}, {part}": np.concatenate(found) for part, found in parts.items()}
        everything.append(np.concatenate(list(pairs.values())))
        overall = _judge(dataset, everything[-1], microphone, whole=True)
        if overall:
            problems.append(overall)
        if not overall or overall.severity == "warning":
            verdicts = (_judge(part, some, microphone, whole=False) for part, some in pairs.items())
            problems += [p for p in verdicts if p and (not overall or p.severity == "error")]
    labelled, estimated = np.concatenate(everything).swapaxes(0, 1)
    return (_median_degrees(labelled, estimated) if len(estimated) else None), problems


def _labelled_and_estimated(example: Example) -> np.ndarray:
    """(frames, 2, 3) unit vectors, for a sample of the frames that have a clear direction."""
    events = example.events
    frames, rows, counts = np.unique(events.frame, return_index=True, return_counts=True)
    rows = rows[(counts == 1) & (frames < example.audio.label_frames)]
    rows = rows[:: max(len(rows) // _FRAMES_PER_RECORDING, 1)]
    if not len(rows):
        return np.empty((0, 2, 3))
    feature_frames = events.frame[rows, None] * FRAMES_PER_LABEL + np.arange(FRAMES_PER_LABEL)
    estimated = example.audio.extractor.estimate_doa(example.audio.planes(feature_frames))
    clear = np.linalg.norm(estimated, axis=-1) >= _SHORTEST_VECTOR
    return np.stack([events.direction[rows], normalize(estimated)], axis=1)[clear]


def _judge(where: str, pairs: np.ndarray, microphone: Microphone, *, whole: bool) -> Problem | None:
    """What is wrong with the labels of a whole dataset, or of one of its rooms or files."""
    if len(pairs) < (_FEWEST_FRAMES if whole else _FEWEST_FRAMES_IN_A_PART):
        return None
    labelled, estimated = pairs.swapaxes(0, 1)
    error = _median_degrees(labelled, estimated)
    if error <= _SUSPECT_DEGREES:
        return None
    finding = f"{where}: labelled directions lie {error:.0f}° from those in the audio (median)"
    is_array = microphone.network_input.array is not None
    if is_array:
        finding += "; compare the capsules' order with array.positions_metres"
    variety = len(np.unique(labelled.round(1), axis=0))
    spread = _median_degrees(normalize(estimated.mean(axis=0)), estimated)
    # Where all sound comes from about one place, that may be a fan which drowns the events.
    varied_enough = whole or (variety >= _FEWEST_DIRECTIONS_IN_A_PART and spread > _POOR_DEGREES)

    fits = {
        cause.description: _median_degrees(cause.apparent(labelled), estimated)
        for cause in _CAUSES
        if not cause.read_as or microphone.setting in cause.read_as
    }
    if varied_enough and (best := min(fits.values())) < min(error / 2, _SUSPECT_DEGREES):
        causes = ", or ".join(cause for cause, fit in fits.items() if fit <= best + 1)
        return Problem("error", f"{finding}; probably {causes}, which would leave {best:.0f}°")

    # An array's delays, and the few frames of a part, tell directions less surely.
    certain = whole and not is_array
    severity: Severity = "error" if certain and error > _WRONG_DEGREES else "warning"
    if variety == 1 and spread > _SUSPECT_DEGREES:
        remedy = "all labels have one direction, but the sounds do not; are the labels complete?"
    elif varied_enough and error > (_POOR_DEGREES if certain else _WRONG_DEGREES):
        remedy = "check the channel order, the axes and the timing of the labels"
    else:
        return None
    return Problem(severity, f"{finding}; {remedy}")


def _median_degrees(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.median(angle_degrees(first, second)))
