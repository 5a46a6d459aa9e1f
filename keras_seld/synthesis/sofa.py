"""SOFA files (AES69) of room responses."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from keras_seld.audio.formats import AMBISONIC_COUNTS
from keras_seld.audio.microphones import Microphone
from keras_seld.synthesis.measured import MeasuredRoom, Measurements
from keras_seld.synthesis.responses import Responses
from keras_seld.synthesis.sounds import OtherFormatError
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.geometry import TO_AMBIX, angle_degrees, normalize, to_cartesian

_UNITS = re.compile(r"((deg(rees?)?|m(et(re|er)s?)?)\b[, ]*)*")
_ORDERS = {("acn", "sn3d"): "ambix", ("acn", "n3d"): "n3d", ("fuma", "fuma"): "fuma"}
_FRONT, _UP = (1.0, 0.0, 0.0), (0.0, 0.0, 1.0)
_NEAREST_METRES = 1e-3
_CLEARLY_BETTER_DEGREES = 2
_WORST_FIT_DEGREES = 30


def read_sofa(path: Path, microphone: Microphone) -> MeasuredRoom:
    """The room in a file, with directions and distances as seen from the microphone."""
    with h5py.File(path) as file:
        responses = _responses(path, file, microphone)
        readings = _source_readings(path, file, responses.count)
    responses.require_format(microphone)
    offsets = _best_reading(readings, responses, microphone)
    metres = np.linalg.norm(offsets, axis=1)
    if (too_near := metres < _NEAREST_METRES).any():
        raise SELDError(
            f"{path}: the source of measurement {too_near.argmax() + 1} is at the microphone, so "
            "it has no direction; correct its SourcePosition"
        )
    known = None if np.allclose(metres, 1, atol=1e-3) else metres  # those are only directions
    return MeasuredRoom(str(path), [Measurements(responses, offsets, known)])


def _responses(path: Path, file: h5py.File, microphone: Microphone) -> Responses:
    """Of higher-order ambisonics, the first order is taken."""
    shape = file["Data.IR"].shape
    if len(shape) not in (2, 3):
        raise SELDError(
            f"{path}: Data.IR must be (measurements, channels, samples), not ({listed(shape)})"
        )
    count, channel_count, _ = (1, *shape)[-3:]
    if channel_count not in ([microphone.channel_count] if microphone.array else AMBISONIC_COUNTS):
        raise OtherFormatError(path, microphone, f"by its {channel_count} channels")
    if "Data.Delay" in file and np.ptp(np.atleast_1d(file["Data.Delay"]), axis=-1).any():
        raise SELDError(f"{path}: Data.Delay differs among the channels; apply it to Data.IR")
    mixer = np.eye(channel_count, dtype=np.float32) if microphone.array else _to_ambix(path, file)
    sample_rate = float(np.ravel(file["Data.SamplingRate"])[0])
    return Responses(str(path), count, partial(_read_response, path, mixer), sample_rate)


def _to_ambix(path: Path, file: h5py.File) -> np.ndarray:
    """The matrix for the channel order that the tags state. Without tags, that is AmbiX."""

    def tag(name: str) -> str:
        return _text(file["Data.IR"].attrs.get(name, file.attrs.get(f"Ambisonics{name}")))

    ordering = tag("ChannelOrdering") or "acn"
    normalization = tag("Normalization") or ("fuma" if ordering == "fuma" else "sn3d")
    if (ordering, normalization) not in _ORDERS:
        raise SELDError(
            f"{path}: its channels are tagged {ordering} and {normalization}; convert them to "
            "AmbiX (acn and sn3d)"
        )
    return TO_AMBIX[_ORDERS[ordering, normalization]]


def _read_response(path: Path, mixer: np.ndarray, index: int) -> np.ndarray:
    with h5py.File(path) as file:
        stored = file["Data.IR"]
        return mixer.T @ (stored[index, : len(mixer)] if stored.ndim == 3 else stored[: len(mixer)])


def _source_readings(path: Path, file: h5py.File, count: int) -> list[np.ndarray]:
    """Where the sources (count, 3) may lie in the microphone's axes, by each distinct reading.

    The standard's reading comes first: sources and listener are in the room's coordinates.
    SpatialScaper and others store the listener's place too, but the sources relative to it.
    """
    sources = _points(path, file, "SourcePosition", count)
    listener = _points(path, file, "ListenerPosition", count, (0.0, 0.0, 0.0))
    front = normalize(_points(path, file, "ListenerView", count, _FRONT))
    left = np.cross(normalize(_points(path, file, "ListenerUp", count, _UP)), front)
    if np.linalg.norm(left, axis=1).min(initial=1) < 1e-3:
        raise SELDError(f"{path}: ListenerView and ListenerUp must be two different directions")
    left = normalize(left)
    axes = np.stack([front, left, np.cross(front, left)], axis=1)
    rotated = [np.einsum("mij,mj->mi", axes, points) for points in (sources - listener, sources)]
    readings: list[np.ndarray] = []
    for reading in (*rotated, sources):
        if not any(np.allclose(reading, other, atol=_NEAREST_METRES) for other in readings):
            readings.append(reading)
    return readings


def _points(
    path: Path, file: h5py.File, name: str, count: int, default: tuple[float, ...] | None = None
) -> np.ndarray:
    """A variable that has one point, or one for each measurement, as Cartesian (count, 3)."""
    if default and name not in file:
        return np.tile(default, (count, 1))
    points, tags = np.asarray(file[name], float).reshape(-1, 3), file[name].attrs
    if len(points) not in (1, count) or not np.isfinite(points).all():
        raise SELDError(
            f"{path}: {name} must hold one finite point, or one for each of the {count} "
            f"measurements; it has {len(points)}"
        )
    # ListenerUp has the coordinates of ListenerView, unless it was left at its Cartesian default.
    if name == "ListenerUp" and "Type" not in tags and (points != _UP).any():
        tags = file.get("ListenerView", file[name]).attrs
    if not _UNITS.fullmatch(units := _text(tags.get("Units"))):
        raise SELDError(f"{path}: {name} must be in metres and degrees, not in {units}")
    if _text(tags.get("Type")) == "spherical":
        azimuth, elevation, radius = points.T
        if name == "SourcePosition" and (radius <= 0).any():
            raise SELDError(
                f"{path}: SourcePosition has a distance of {radius.min():g} m; it must be over 0, "
                "or 1 throughout if it is not known"
            )
        points = to_cartesian(azimuth, elevation) * radius[:, None]
    return np.broadcast_to(points, (count, 3))


def _best_reading(
    readings: list[np.ndarray], responses: Responses, microphone: Microphone
) -> np.ndarray:
    """The first reading that agrees with the direct sound about as well as any does."""
    if len(readings) == 1:
        return readings[0]
    estimated = responses.estimate_doa(microphone)
    told = microphone.ambiguity.fold(normalize(np.array(readings)[:, responses.probed]))
    errors = np.median(angle_degrees(told, estimated), axis=1)
    if errors.min() > _WORST_FIT_DEGREES:
        raise SELDError(
            f"{responses.name}: the direct sound lies {errors[0]:.0f}° from SourcePosition if that "
            f"is in the room's coordinates, and {errors[1:].min():.0f}° if it is relative to the "
            "listener; check ListenerPosition, ListenerView and the order of the channels"
        )
    return readings[int(np.argmax(errors <= errors.min() + _CLEARLY_BETTER_DEGREES))]


def _text(attribute: Any) -> str:
    """An HDF5 attribute in lower case. It may be bytes, text, an array of one, or empty."""
    if attribute is None or isinstance(attribute, h5py.Empty):
        return ""
    return "".join(np.ravel(attribute).astype(str)).strip().lower()
