"""Readers of measured rooms: TAU-SRIR, SOFA, and folders of responses with a CSV file."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from keras_seld.audio.array_file import require_array
from keras_seld.audio.microphones import AMBIX, MicArray, Microphone
from keras_seld.audio.reader import AudioReader
from keras_seld.labels.classes import class_key
from keras_seld.labels.formats import ANGLE_SPELLINGS, METRES_SPELLINGS
from keras_seld.synthesis.measured import MeasuredRoom, Measurements
from keras_seld.synthesis.responses import Responses
from keras_seld.synthesis.sofa import read_sofa
from keras_seld.synthesis.sounds import OtherFormatError
from keras_seld.utils.constants import AUDIO_SUFFIXES, SAMPLE_RATE
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.files import find_files
from keras_seld.utils.geometry import to_cartesian, to_polar
from keras_seld.utils.tables import read_table

_TAU_FILE = re.compile(r"rirs_(\d+)_(.+)\.mat", re.IGNORECASE)
_TAU_MISSING_NUMBER = 7
_SPELLINGS = {
    "file": ("file", "filename", "path", "response", "name"),
    **ANGLE_SPELLINGS,
    "metres": METRES_SPELLINGS,
    "room": ("room",),
}


def read_rooms(path: Path, microphone: Microphone = AMBIX) -> tuple[list[MeasuredRoom], list[str]]:
    """The rooms in a file, or at any depth of a folder; and why those of other formats are skipped.

    Only a few responses are read now, and the others when they are used.
    """
    files = [path] if path.is_file() else find_files(path, {".mat", ".sofa", ".csv"})
    rooms, skipped = [], []
    for file in files:
        for read in _room_readers(file, microphone):
            try:
                rooms.append(read())
            except OtherFormatError as error:
                skipped.append(str(error))
            except SELDError:
                raise
            except (OSError, KeyError, ValueError, IndexError, AttributeError, TypeError) as error:
                raise SELDError(
                    f"{file}: is damaged, or not in the expected layout ({error})"
                ) from None
    if skipped and not rooms:
        raise SELDError(
            f"{listed(skipped, most=3)}; give rooms in the format of the scenes, or choose that "
            "with `channels`"
        )
    if not rooms:
        raise SELDError(
            f"{path}: no rooms; expected TAU-SRIR files (rirs_NN_name.mat), SOFA files, or "
            "responses with a CSV file of file, azimuth and elevation"
        )
    return rooms, skipped


def _room_readers(file: Path, microphone: Microphone) -> list[Callable[[], MeasuredRoom]]:
    """A function for each room that a file describes."""
    if match := _TAU_FILE.fullmatch(file.name):
        return [partial(_tau_room, file, int(match[1]), match[2], microphone)]
    if file.suffix.lower() == ".sofa":
        return [partial(read_sofa, file, microphone)]
    if file.suffix.lower() == ".csv" and find_files(file.parent, AUDIO_SUFFIXES):
        return [partial(_listed_room, some, microphone) for some in _read_list(file, microphone)]
    return []


def _tau_room(path: Path, number: int, name: str, microphone: Microphone) -> MeasuredRoom:
    if microphone.array and not microphone.array.same_device(MicArray()):
        raise OtherFormatError(path, microphone, "being measured with DCASE's tetrahedron")
    places = [folder / "rirdata.mat" for folder in path.absolute().parents[:2]]
    index = next((place for place in places if place.is_file()), None)
    if index is None:
        raise SELDError(f"{path}: needs the database's rirdata.mat beside it, for the directions")
    rooms = scipy.io.loadmat(index, struct_as_record=False)["rirdata"].item().room.ravel()
    names = [str(room.name.item()).lower() for room in rooms]
    by_number = number - 2 if number > _TAU_MISSING_NUMBER else number - 1
    position = names.index(name.lower()) if name.lower() in names else by_number
    series = []
    with h5py.File(path) as file:
        cells = file["rirs/mic" if microphone.array else "rirs/foa"]
        # MATLAB's axes are reversed in HDF5, and a struct of one element holds its array itself.
        references = cells[()].T if cells.dtype == object else np.array([[cells.ref]])
        for (trajectory, height), entry in np.ndenumerate(rooms[position].rirs):
            directions = np.asarray(entry.doa_xyz, float).reshape(-1, 3)
            if count := len(directions):
                stored = file[references[trajectory, height]]
                if (1, *stored.shape)[-3:-1] != (count, microphone.channel_count):
                    raise SELDError(
                        f"{path}: expected {count} responses of {microphone.channel_count} "
                        f"channels, but the shape is {listed(stored.shape)}"
                    )
                responses = Responses(str(path), count, partial(_read_hdf5, path, stored.name))
                series.append(Measurements(responses, directions))
    return MeasuredRoom(str(path), series)


def _read_hdf5(path: Path, name: str, index: int) -> Any:
    with h5py.File(path) as file:
        return file[name][index] if file[name].ndim == 3 else file[name][()]


def _read_list(path: Path, microphone: Microphone) -> list[Measurements]:
    """The measurements of each room in a CSV file."""
    table = read_table(path, _SPELLINGS)
    columns = {"file": 0, "azimuth": 1, "elevation": 2}
    if table.header or table.width < len(columns):
        columns = table.find_columns(_SPELLINGS)
        table.require_columns(columns, ["file", "azimuth", "elevation"])
    elevations = table.numbers(columns["elevation"])
    table.require(np.abs(elevations) <= 90, columns["elevation"], "elevation {} is outside ±90")
    directions = to_cartesian(table.numbers(columns["azimuth"]), elevations)
    metres = np.full(len(table), np.nan)
    if "metres" in columns:
        metres = table.numbers(columns["metres"], blank=np.nan)
        cause = "the distance {} is not over 0; leave the cell empty if it is not known"
        table.require(~(metres <= 0), columns["metres"], cause)
    readers = []
    for row, name in enumerate(table.texts(columns["file"])):
        try:
            readers.append(AudioReader(path.parent / name.replace("\\", "/"), default=microphone))
            require_array(Path(readers[-1].name), microphone)
        except SELDError as error:
            table.fail(row, str(error))

    def read(rows: np.ndarray, index: int) -> np.ndarray:
        return np.concatenate(list(readers[rows[index]].blocks(SAMPLE_RATE, microphone))).T

    # In order of elevation and azimuth, neighbours on a circle follow each other.
    order = np.lexsort(np.round(to_polar(directions), 3))
    cells = table.texts(columns["room"]) if "room" in columns else [""] * len(table)
    spellings = {class_key(cell): cell for cell in cells}  # "Hall" and "hall" are one room
    names = np.array([spellings[class_key(cell)] for cell in cells])
    rooms = []
    for name in np.unique(names):
        rows = order[names[order] == name]
        responses = Responses(f"{path} {name}".strip(), len(rows), partial(read, rows))
        rooms.append(Measurements(responses, directions[rows], metres[rows]))
    return rooms


def _listed_room(measurements: Measurements, microphone: Microphone) -> MeasuredRoom:
    measurements.responses.require_format(microphone)
    return MeasuredRoom(measurements.responses.name, [measurements])
