"""Checking a microphone's wiring and mount on claps from the front, and then from the left."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_seld.audio.acoustics import channel_spectra
from keras_seld.audio.channels import Channels, as_setup
from keras_seld.audio.claps import HERTZ, find_claps, signatures
from keras_seld.audio.mic_setup import MOUNTS, MicSetup
from keras_seld.audio.microphones import AMBIX, Ambisonics, MicArray, Microphone
from keras_seld.audio.reader import AudioReader
from keras_seld.utils.constants import SAMPLE_RATE
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import PathLike
from keras_seld.utils.geometry import (
    TO_AMBIX,
    fibonacci_sphere,
    rotation_about_vertical,
    to_cartesian,
)

LONGEST_SECONDS = 120

_GRID = fibonacci_sphere(3000)
_DEAD_POWER_RATIO = 0.005
_GOOD_FIT = 0.6  # of the way from what any signature reaches by chance, to a perfect fit
_CLEARLY_BETTER = 0.6  # as a factor on the misfit
_SAME_MISFIT = 0.02
_MOST_CAPSULES_IN_ANY_ORDER = 4
_SCALES = (0.5, 0.7, 1.4, 2.0)
_WORST_DEGREES = 22
_CLAP_ELEVATIONS = np.arange(-30, 46, 5)


@dataclass(frozen=True)
class Calibration:
    """What `calibrate` found. `print` shows it as text.

    Attributes:
        claps: How many claps came from the front, and how many from the left.
        fit: How well plane waves explain them: 1 is perfect, and 0 is chance.
        problems: What is wrong with the channels or the positions. It is empty if they fit.
        setup: The `MicSetup` with the mount and the rotation to use, if those could be told.

    Example:
        >>> print(keras_seld.Calibration((3, 3), 0.9, [], keras_seld.MicSetup(rotate_degrees=90)))
        3 claps from the front and 3 from the left; they fit plane waves to 90%.
        The channel order and the positions fit.
        Use `rotate_degrees=90`.
    """

    claps: tuple[int, int]
    fit: float
    problems: list[str]
    setup: MicSetup | None

    def __str__(self) -> str:
        lines = [
            f"{self.claps[0]} claps from the front and {self.claps[1]} from the left; they fit "
            f"plane waves to {self.fit:.0%}.",
            *(self.problems or ["The channel order and the positions fit."]),
        ]
        if setup := self.setup:
            mount = "" if setup.mount == "upright" else f'`mount="{setup.mount}"` '
            then = "With that corrected, use" if self.problems else "Use"
            lines.append(f"{then} {mount}`rotate_degrees={setup.rotate_degrees:g}`.")
            if setup.mount == "upside-down":
                lines.append("If it is not upside down, its channels are in mirrored order.")
        return "\n".join(lines)


class _Reading(NamedTuple):
    """One explanation of the claps: what is wrong, how well it fits, and where the claps lie."""

    problem: str
    misfit: float
    directions: np.ndarray


def calibrate(
    audio: PathLike | np.ndarray,
    sample_rate: float | None = None,
    *,
    channels: Channels | None = None,
) -> Calibration:
    """Check a microphone on a recording of a few claps from the front, and then from the left.

    Args:
        audio: A file or an array (samples, channels), of up to two minutes.
        sample_rate: The rate of an array, in Hz. A file states its own.
        channels: The microphone, as `keras_seld.microphone` takes it. Its mount is what is found.

    Returns:
        A `Calibration`.

    Raises:
        SELDError: If the audio cannot be read, is too long, or has fewer than two claps.

    Example:
        >>> audio = np.zeros((48000, 4))
        >>> audio[10000], audio[30000] = [0.5, 0.5, 0, 0], [0.5, 0, 0, -0.5]  # left, and behind
        >>> keras_seld.calibrate(audio, 24000, channels="ambix").setup
        MicSetup(rotate_degrees=-90.0)
    """
    source = audio if isinstance(audio, np.ndarray) else Path(audio)
    setup = as_setup(channels) if channels else MicSetup()
    upright = setup.with_setup(MicSetup(mount="upright", rotate_degrees=0))
    reader = AudioReader(source, sample_rate=sample_rate, declared=upright)
    if reader.seconds > LONGEST_SECONDS:
        raise SELDError(f"{reader.name}: is over {LONGEST_SECONDS} s long; record only the claps")
    microphone = reader.microphone
    if reader.channel_count < max(microphone.pick_channels or [0]):  # the capsules alone
        microphone = microphone.updated(pick_channels=None, stream_channels=None)
    target = microphone.array or AMBIX
    claps = find_claps(np.concatenate(list(reader.blocks(SAMPLE_RATE, target))))
    if len(claps) < 2:
        raise SELDError(
            f"{reader.name}: has {len(claps)} claps; clap a few times from the front and then from "
            "the left, about a metre away and a second apart"
        )
    powers = np.square(claps).sum(axis=(0, 2))
    live = powers > _DEAD_POWER_RATIO * np.median(powers[powers >= np.median(powers)])
    return _judge(microphone, signatures(claps * live[:, None]), live)


def _judge(microphone: Microphone, claps: np.ndarray, live: np.ndarray) -> Calibration:
    picks = microphone.pick_channels if microphone.array else None
    names = list(map(str, picks or microphone.channel_names))
    # Claps on the horizon leave Z silent, which says nothing of that channel.
    dead = [name for name, alive in zip(names, live, strict=True) if not alive and name != "Z"]
    problems = [f"Channel {listed(dead)} is dead."] if dead else []
    count = _front_claps(claps)
    groups = np.stack([_common_signature(some) for some in np.split(claps, [count])])
    steering = _steering(microphone, live)
    given = best = _read("", groups, steering)
    if not dead:
        # An explanation in which the claps are not at right angles is none.
        def cost(reading: _Reading) -> float:
            return reading.misfit + 0.02 + (_mounting(microphone, reading.directions) is None)

        others = list(_other_readings(microphone, names, groups, steering))
        costs = np.array([cost(o) if o.misfit < given.misfit + _SAME_MISFIT else 2 for o in others])
        # On a symmetric board several orders fit alike, and the first is the smallest change.
        plainest = int(np.argmax(costs < costs.min() + _SAME_MISFIT))
        best = others[plainest] if costs[plainest] < _CLEARLY_BETTER * cost(given) else given
    fit = 1 - given.misfit / (1 - 1 / max(live.sum(), 2))
    setup = _mounting(microphone, best.directions)
    if best.problem:
        problems.append(best.problem)
    elif fit < _GOOD_FIT:
        problems.append("The positions do not fit: check them, or clap nearer and away from walls.")
    elif setup is None:
        problems.append("The claps do not seem to come from two directions at right angles.")
    return Calibration((count, len(claps) - count), max(float(fit), 0), problems, setup)


def _front_claps(claps: np.ndarray) -> int:
    """Where the claps divide into two groups that are each most alike."""
    alike = np.mean(np.abs(np.einsum("afc,bfc->abf", claps, claps.conj())) ** 2, axis=-1)
    counts = range(1, len(claps))
    return max(
        counts, key=lambda n: alike[:n, :n].sum() / n + alike[n:, n:].sum() / (len(claps) - n)
    )


def _common_signature(claps: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(np.einsum("nfa,nfb->fab", claps, claps.conj()))[1][..., -1]


def _steering(microphone: Microphone, live: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """(frequencies, directions, channels): the conjugates of plane waves' signatures."""
    spectra = channel_spectra(microphone, HERTZ * scale, _GRID).transpose(2, 0, 1)
    spectra = spectra * (live if microphone.array else 1)
    return (spectra.conj() / np.linalg.norm(spectra, axis=-1, keepdims=True)).astype(np.complex64)


def _read(problem: str, groups: np.ndarray, steering: np.ndarray) -> _Reading:
    response = np.mean(np.abs(steering @ groups.transpose(1, 2, 0)) ** 2, axis=0)
    return _Reading(problem, 1 - float(response.max(axis=0).mean()), _GRID[response.argmax(axis=0)])


def _other_readings(
    microphone: Microphone, names: list[str], groups: np.ndarray, steering: np.ndarray
) -> Iterator[_Reading]:
    """The usual mistakes: another ambisonic order, channels in another order, another size."""
    if isinstance(microphone, Ambisonics):
        for other in TO_AMBIX.keys() - {microphone.order}:
            converted = groups @ (np.linalg.inv(TO_AMBIX[microphone.order]) @ TO_AMBIX[other])
            unit = converted / np.linalg.norm(converted, axis=-1, keepdims=True)
            yield _read(f'The channels fit `channels="{other}"` better.', unit, steering)
        return
    for order in _orders(len(names)):
        moved = [name for index, name in enumerate(names) if order[index] != index]
        fault = (
            f"Channels {' and '.join(moved)} are swapped"
            if len(moved) == 2
            else "The order is wrong"
        )
        picks = ",".join(names[index] for index in order)
        yield _read(f"{fault}; pass `pick_channels={picks}`.", groups[..., order], steering)
    for scale in _SCALES if isinstance(microphone, MicArray) else ():
        problem = f"The capsules seem to lie about {scale:g} times as far apart as stated."
        yield _read(problem, groups, _steering(microphone, np.ones(len(names)), scale))


def _orders(count: int) -> Iterable[list[int]]:
    """Other orders of the channels, with the smallest changes first."""
    for first, second in itertools.combinations(range(count), 2):
        order = list(range(count))
        order[first], order[second] = second, first
        yield order
    if count <= _MOST_CAPSULES_IN_ANY_ORDER:
        yield from map(list, itertools.islice(itertools.permutations(range(count)), 1, None))


def _mounting(microphone: Microphone, directions: np.ndarray) -> MicSetup | None:
    """The plainest setup under which the two directions are the front and the left, if any."""
    ambiguity = microphone.ambiguity
    along = np.outer(ambiguity.axis, ambiguity.axis)
    told = along if ambiguity.shape == "line" else np.eye(3) - along
    turns = np.array(sorted(range(-179, 181), key=abs))
    # A line cannot tell a clap's elevation from its azimuth.
    in_room = to_cartesian([[0], [90]], [0] if ambiguity.shape == "line" else _CLAP_ELEVATIONS)
    rotations = np.array(list(map(rotation_about_vertical, turns)))
    for mount, matrix in MOUNTS.items():
        expected = in_room @ (rotations @ matrix @ told)[:, None]
        errors = np.linalg.norm(expected - (directions @ told)[:, None], axis=-1).min(axis=-1)
        best = np.square(errors).sum(axis=1).round(4).argmin()
        if errors[best].max() < np.radians(_WORST_DEGREES):
            return MicSetup.parse({"mount": mount, "rotate_degrees": turns[best]})
    return None
