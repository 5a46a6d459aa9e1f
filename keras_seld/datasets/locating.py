"""Estimating the directions of events whose labels give only a class and a time.

Each label frame gets a map of where its sound comes from. An event's path is the one that is
strong on those maps while the event lasts, weak just before and after it, and not taken by another
event. The result is model-labelled: nobody has checked it.
"""

from functools import cache

import numpy as np

from keras_seld.datasets.cache import CachedAudio
from keras_seld.features import IntensityExtractor, WaveformExtractor
from keras_seld.labels.events import Events
from keras_seld.labels.whole_events import source_runs
from keras_seld.utils.constants import FRAMES_PER_LABEL
from keras_seld.utils.geometry import DIPOLE_AXES, fibonacci_sphere, normalize

_GRID = fibonacci_sphere(500).astype(np.float32)
_SHARPNESS = 30
_NEIGHBOURS = 7
_STEP_COST = 0.6
_CONTRAST = 1.5
_EDGE_FRAMES = 4
_TAKEN_SHARPNESS = 15
_SMOOTHING_FRAMES = 4
_LONGEST_FRAMES = 600
_LOOKUP_STEPS = 16


def fill_directions(events: Events, audio: CachedAudio) -> Events:
    """The events, with a direction from the audio in each row that has none."""
    unknown = np.isnan(events.direction[:, 0])
    directions = events.direction.copy()
    frames = events.frame.clip(max=audio.label_frames - 1)
    runs = [
        part
        for rows in source_runs(events)
        if len(open_rows := rows[unknown[rows]])
        for part in np.array_split(open_rows, -(-len(open_rows) // _LONGEST_FRAMES))
    ]
    if not isinstance(getattr(audio.extractor, "spectral", audio.extractor), IntensityExtractor):
        for rows in runs:  # an array's own features tell only the strongest direction
            planes = audio.planes(_feature_frames(frames[rows]).reshape(1, -1))
            directions[rows] = audio.extractor.estimate_doa(planes) + 1e-9
        return events.replace(direction=directions)

    crowd = np.bincount(frames)
    runs.sort(
        key=lambda rows: (-np.count_nonzero(crowd[frames[rows]] == 1) / len(rows), -len(rows))
    )
    maps = _Maps(audio)
    for rows in runs * 2:  # the second round knows where all the others are
        first, stop = frames[rows[0]], frames[rows[-1]] + 1
        directions[rows] = np.nan
        others = np.arange(*np.searchsorted(frames, [first, stop]))
        others = others[np.isfinite(directions[others, 0])]
        path = maps.path(first, stop, frames[others] - first, directions[others])
        directions[rows] = path[frames[rows] - first]
    return events.replace(direction=directions)


class _Maps:
    """For each label frame of a recording, the fraction of its direct sound near each direction."""

    def __init__(self, audio: CachedAudio) -> None:
        self._fractions = np.empty((audio.label_frames, len(_GRID)), np.float16)
        for first in range(0, audio.label_frames, _LONGEST_FRAMES):
            frames = np.arange(first, min(first + _LONGEST_FRAMES, audio.label_frames))
            self._fractions[frames] = _direction_maps(audio, frames)

    def path(self, first: int, stop: int, offsets: np.ndarray, taken: np.ndarray) -> np.ndarray:
        """Directions (frames, 3). Other events are at `taken`, so many frames after the first."""
        own = self._fractions[first:stop].astype(np.float32)
        np.multiply.at(own, offsets, 1 - 0.9 * np.exp(_TAKEN_SHARPNESS * (taken @ _GRID.T - 1)))
        scores = np.log1p(own)
        for row, around in (
            (0, slice(max(first - _EDGE_FRAMES, 0), first)),
            (-1, slice(stop + 1, stop + 1 + _EDGE_FRAMES)),
        ):
            if len(outside := self._fractions[around].astype(np.float32)):
                scores[row] -= _CONTRAST * np.log1p(outside).mean(axis=0) * len(scores) ** 0.5
        rough = _GRID[_best_path(scores)]
        near = own**2 * np.exp(_SHARPNESS * (rough @ _GRID.T - 1))
        vectors = np.pad(near @ _GRID + 1e-3 * rough, [(_SMOOTHING_FRAMES,) * 2, (0, 0)])
        window = np.hanning(2 * _SMOOTHING_FRAMES + 3)[1:-1]
        return normalize(np.column_stack([np.convolve(v, window, "valid") for v in vectors.T]))


def _direction_maps(audio: CachedAudio, frames: np.ndarray) -> np.ndarray:
    """(frames, grid), with a mean of about 1 where there is sound from somewhere."""
    planes, extractor = audio.planes(_feature_frames(frames).ravel()), audio.extractor
    if isinstance(extractor, WaveformExtractor) and (spectral := extractor.spectral):
        planes = spectral.to_planes(spectral.extract(extractor.to_features(planes)))
    levels = planes[:, 0]
    vectors = planes[:, 4 + np.argsort(DIPOLE_AXES)].swapaxes(1, 2)
    above_noise = np.clip((levels - np.percentile(levels, 10, axis=0) - 4) / 10, 0.05, 1)
    rising = np.clip(1 + np.diff(levels, axis=0, prepend=levels[:1]) / 4, 0.3, 3)
    weights = np.square(vectors).sum(axis=-1) ** 2 * above_noise * rising
    x, y, z = np.rint((normalize(vectors) + 1) * _LOOKUP_STEPS).astype(int).transpose(2, 0, 1)
    nearest, smoothing, _ = _grid_tables()
    cells = np.arange(len(planes))[:, None] // FRAMES_PER_LABEL * len(_GRID) + nearest[x, y, z]
    counts = np.bincount(cells.ravel(), weights.ravel(), len(frames) * len(_GRID))
    maps = counts.reshape(len(frames), -1).astype(np.float32) @ smoothing
    means = maps.mean(axis=1, keepdims=True)
    return maps / (means + 0.2 * means.mean() + 1e-12)


def _best_path(scores: np.ndarray) -> np.ndarray:
    """Viterbi: the grid points with the highest sum of scores, less a cost for each step."""
    _, _, neighbours = _grid_tables()
    costs = np.float32(_STEP_COST) * (np.arange(_NEIGHBOURS) > 0)
    totals, steps = scores[0], []
    for row in scores[1:]:
        reachable = totals[neighbours] - costs
        steps.append(reachable.argmax(axis=1))
        totals = row + reachable.max(axis=1)
    path = [int(totals.argmax())]
    for step in reversed(steps):
        path.append(neighbours[path[-1], step[path[-1]]])
    return np.array(path[::-1])


def _feature_frames(label_frames: np.ndarray) -> np.ndarray:
    return label_frames[:, None] * FRAMES_PER_LABEL + np.arange(FRAMES_PER_LABEL)


@cache
def _grid_tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nearest grid point for each point of a cube; a smoothing; and each point's neighbours."""
    axis = np.linspace(-1, 1, 2 * _LOOKUP_STEPS + 1, dtype=np.float32)
    cube = np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), axis=-1)
    cosines = _GRID @ _GRID.T
    nearest = np.array([(layer @ _GRID.T).argmax(axis=-1) for layer in cube])
    return nearest, np.exp(_SHARPNESS * (cosines - 1)), np.argsort(-cosines)[:, :_NEIGHBOURS]
