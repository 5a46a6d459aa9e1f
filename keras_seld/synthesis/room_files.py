"""Readers of measured rooms: TAU-SRIR, SOFA, and folders of responses with a CSV file."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from keras_seld.audio.microphones import MicArray
from keras_seld.audio.reader import AUDIO_SUFFIXES, AudioReader
from keras_seld.labels.formats import ANGLE_SPELLINGS, METRES_SPELLINGS
from keras_seld.synthesis.measured import MeasuredRoom, Measurements
from keras_seld.utils.constants import SAMPLE_RATE
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import find_files
from keras_seld.utils.geometry import to_cartesian, to_polar
from keras_seld.utils.tables import read_table

_TAU_FILE = re.compile(r"rirs_(\d+)_(.+)\.mat", re.IGNORECASE)
_SPELLINGS = {
    "file": ("file", "filename", "path", "response", "name"),
    **ANGLE_SPELLINGS,
    "metres": METRES_SPELLINGS,
    "room": ("room",),
}


def read_rooms(path: Path, array: MicArray | None = None) -> list[MeasuredRoom]:
    """The rooms in a file, or at any depth of a folder. Responses are read when they are used.

    They are taken to be AmbiX, or else those of the array.
    """
    files = [path] if path.is_file() else find_files(path, {".mat", ".sofa", ".csv"})
    rooms = []
    for file in files:
        try:
            if match := _TAU_FILE.fullmatch(file.name):
                rooms.append(_tau_room(file, int(match[1]), match[2], array))
            elif file.suffix.lower() == ".sofa":
                rooms.append(_sofa_room(file))
            elif file.suffix.lower() == ".csv" and find_files(file.parent, AUDIO_SUFFIXES):
                rooms += _listed_rooms(file)
        except SELDError:
            raise
        except (OSError, KeyError, ValueError, IndexError, AttributeError, TypeError) as error:
            raise SELDError(
                f"{file}: is damaged, or not in the expected layout ({error})"
            ) from None
    if not rooms:
        raise SELDError(
            f"{path}: no rooms; expected TAU-SRIR files (rirs_NN_name.mat), SOFA files, or "
            "responses with a CSV file of file, azimuth and elevation"
        )
    return rooms


def _tau_room(path: Path, number: int, name: str, array: MicArray | None) -> MeasuredRoom:
    if array and not array.same_device(MicArray()):
        raise SELDError(f"{path}: was measured with DCASE's tetrahedron, not with this array")
    places = [folder / "rirdata.mat" for folder in path.absolute().parents[:2]]
    index = next((place for place in places if place.is_file()), None)
    if index is None:
        raise SELDError(f"{path}: needs the database's rirdata.mat beside it, for the directions")
    rooms = scipy.io.loadmat(index, struct_as_record=False)["rirdata"].item().room.ravel()
    names = [str(room.name.item()).lower() for room in rooms]
    position = names.index(name.lower()) if name.lower() in names else number - 1 - (number > 7)
    series = []
    with h5py.File(path) as file:
        cells = file["rirs/mic" if array else "rirs/foa"]
        # MATLAB's axes are reversed in HDF5, and a struct of one element holds its array itself.
        references = cells[()].T if cells.dtype == object else np.array([[cells.ref]])
        for (trajectory, height), entry in np.ndenumerate(rooms[position].rirs):
            directions = np.asarray(entry.doa_xyz, float).reshape(-1, 3)
            if len(directions):
                stored = file[references[trajectory, height]]
                _check_responses(path, stored.shape, len(directions))
                series.append(Measurements(directions, partial(_read_hdf5, path, stored.name)))
    return MeasuredRoom(str(path), series)


def _sofa_room(path: Path) -> MeasuredRoom:
    with h5py.File(path) as file:
        shape, rate = file["Data.IR"].shape, float(np.ravel(file["Data.SamplingRate"])[0])
        positions = np.asarray(file["SourcePosition"], float).reshape(-1, 3)
        kind = file["SourcePosition"].attrs.get("Type", "cartesian")
    metres = np.linalg.norm(positions, axis=1)
    if "spherical" in str(kind).lower():
        metres = positions[:, 2]
        positions = to_cartesian(positions[:, 0], positions[:, 1])
    _check_responses(path, shape, len(positions))
    known = None if np.allclose(metres, 1, atol=1e-3) else metres  # those are only directions
    read = partial(_read_hdf5, path, "Data.IR")
    return MeasuredRoom(str(path), [Measurements(positions, read, rate, known)])


def _listed_rooms(path: Path) -> list[MeasuredRoom]:
    table = read_table(path)
    columns = {"file": 0, "azimuth": 1, "elevation": 2}
    if table.header or table.width < len(columns):
        columns = table.find_columns(_SPELLINGS)
        table.require_columns(columns, ["file", "azimuth", "elevation"])
    elevations = table.numbers(columns["elevation"])
    table.require(np.abs(elevations) <= 90, columns["elevation"], "elevation {} is outside ±90")
    directions = to_cartesian(table.numbers(columns["azimuth"]), elevations)
    metres = (
        table.numbers(columns["metres"]) if "metres" in columns else np.full(len(table), np.nan)
    )
    responses = []
    for row, name in enumerate(table.texts(columns["file"])):
        try:
            responses.append(AudioReader(path.parent / name.replace("\\", "/")))
        except SELDError as error:
            table.fail(row, str(error))

    def read(rows: np.ndarray, index: int) -> np.ndarray:
        return np.concatenate(list(responses[rows[index]].blocks(SAMPLE_RATE))).T

    # In order of elevation and azimuth, neighbours on a circle follow each other.
    order = np.lexsort(np.round(to_polar(directions), 3))
    names = np.array(table.texts(columns["room"]) if "room" in columns else [""] * len(table))
    rooms = []
    for name in np.unique(names):
        rows = order[names[order] == name]
        series = Measurements(directions[rows], partial(read, rows), metres=metres[rows])
        rooms.append(MeasuredRoom(f"{path} {name}".strip(), [series]))
    return rooms


def _check_responses(path: Path, shape: tuple[int, ...], count: int) -> None:
    if (1,) * (3 - len(shape)) + shape[:-1] != (count, 4):
        raise SELDError(
            f"{path}: expected {count} responses of 4 channels, but the shape is {listed(shape)}"
        )


def _read_hdf5(path: Path, name: str, index: int) -> Any:
    with h5py.File(path) as file:
        return file[name][index] if file[name].ndim == 3 else file[name][()]
