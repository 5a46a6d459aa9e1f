from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.signal
import soundfile

from keras_seld import MicArray, SELDError
from keras_seld.audio.microphones import AMBIX
from keras_seld.synthesis import SceneSettings
from keras_seld.synthesis.room_files import read_rooms
from keras_seld.synthesis.shoebox import Shoebox
from keras_seld.synthesis.sounds import Sound
from keras_seld.utils.geometry import angle_degrees, normalize, to_cartesian
from tests.support import RATE, delayed_wave, gains

AZIMUTHS = np.arange(-180, 180)


def responses(elevation, rate=RATE):
    """(360, 4, taps): the direct sound after 10 ms, and an echo from elsewhere 8 ms later."""
    result = np.zeros((360, 4, rate // 40))
    result[:, :, rate // 100] = [gains(azimuth, elevation) / 2 for azimuth in AZIMUTHS]
    result[:, :, rate // 55] = gains(0, 80) / 5
    return result


def write_tau(folder):
    elevations = [[-10, 20, 30], [0, 5, 40]]
    entries = np.empty((2, 3), [("doa_xyz", object)])
    with h5py.File(folder / "rirs_08_sa203.mat", "w", userblock_size=512) as file:
        foa = file.create_dataset("rirs/foa", (3, 2), h5py.ref_dtype)
        for (trajectory, height), elevation in np.ndenumerate(elevations):
            stored = file.create_dataset(f"#refs#/{trajectory}{height}", data=responses(elevation))
            foa[height, trajectory] = stored.ref
            entries[trajectory, height] = (to_cartesian(AZIMUTHS, elevation),)
    rooms = np.array(
        [[("gym", entries[:1]), ("sa203", entries)]], [("name", object), ("rirs", object)]
    )
    scipy.io.savemat(folder / "rirdata.mat", {"rirdata": {"room": rooms}})


def write_sofa(folder, kind="cartesian"):
    with h5py.File(folder / "hall.sofa", "w") as file:
        file["Data.IR"], file["Data.SamplingRate"] = responses(25, 48_000), [48_000]
        polar = np.column_stack([AZIMUTHS % 360, [25] * 360, [2] * 360])
        file["SourcePosition"] = 2 * to_cartesian(AZIMUTHS, 25) if kind == "cartesian" else polar
        file["SourcePosition"].attrs["Type"] = np.bytes_(kind)


def write_listed(folder):
    rows = ["Elevation;File;Azimuth"]
    for index in np.random.default_rng(0).permutation(np.arange(0, 360, 3)):
        soundfile.write(folder / f"at {index}.wav", responses(-15)[index].T, RATE, "FLOAT")
        rows.append(f"-15,0;at {index}.wav;{AZIMUTHS[index]}")
    (folder / "directions.csv").write_text("\n".join(rows))


@pytest.mark.parametrize("speed", [0, 40, -15])
@pytest.mark.parametrize(
    "write", [None, write_tau, write_sofa, lambda f: write_sofa(f, "spherical"), write_listed]
)
def test_the_direct_sound_comes_from_where_the_label_says(tmp_path, write, speed):
    if write:
        write(tmp_path)
    room = (
        read_rooms(tmp_path)[0][0]
        if write
        else Shoebox((1,), SceneSettings(rt60_seconds=(0.1, 0.1)))
    )
    clicks = np.zeros(30 * 2400, np.float32)
    clicks[1200::2400] = 1
    for seed in range(3):
        audio, labelled, _ = room.render(Sound.of(clicks), np.random.default_rng(seed), speed)
        direct = audio[:, 1200 : len(clicks) : 2400]
        assert direct[0].min() > 0.3 * np.abs(audio[0]).max()
        assert angle_degrees(normalize(direct[[3, 1, 2]].T), labelled).max() < 2
        travelled = angle_degrees(labelled[:-1], labelled[1:]).sum()
        assert travelled == pytest.approx(2.9 * abs(speed), rel=0.35, abs=1e-3)


def test_a_simulated_room_decays_as_its_rt60_says():
    room = Shoebox((3,), SceneSettings(rt60_seconds=(0.6, 0.6)))
    click = np.eye(1, 200, 100, dtype=np.float32)[0]
    response = room.render(Sound.of(click), np.random.default_rng(0), 0)[0][0]
    bass = scipy.signal.lfilter(*scipy.signal.butter(4, 1500, fs=RATE), response)
    left_db = 10 * np.log10(np.cumsum(bass[::-1] ** 2)[::-1])
    assert left_db[2400] - left_db[7200] == pytest.approx(20, abs=4)


def test_unusable_rooms_are_explained(tmp_path):
    with pytest.raises(SELDError, match="no rooms"):
        read_rooms(tmp_path)
    (tmp_path / "bad.sofa").write_text("?")
    with pytest.raises(SELDError, match=r"bad\.sofa: is damaged"):
        read_rooms(tmp_path)
    write_tau(tmp_path)
    (tmp_path / "rirdata.mat").unlink()
    with pytest.raises(SELDError, match=r"rirdata\.mat"):
        read_rooms(tmp_path / "rirs_08_sa203.mat")


def write_variables(path, responses, **variables):
    """Each variable is its values, or a pair of those and its Type."""
    with h5py.File(path, "w") as file:
        file["Data.IR"], file["Data.SamplingRate"] = responses, [RATE]
        for name, value in variables.items():
            file[name], coordinates = value if isinstance(value, tuple) else (value, None)
            if coordinates:
                file[name].attrs["Type"] = coordinates
    return path


def assert_labels(room, metres):
    """Each label points at the direct sound of an AmbiX room, and has the distance."""
    click = Sound.of(np.eye(1, 2400, 1200, dtype=np.float32)[0])
    for seed in range(8):
        audio, labelled, distances = room.render(click, np.random.default_rng(seed), 0)
        assert audio.shape[0] == 4
        np.testing.assert_allclose(audio[[3, 1, 2], 1200] / audio[0, 1200], labelled[0], atol=1e-4)
        np.testing.assert_allclose(distances, metres, atol=1e-4)


SOME = slice(None, None, 30)
OFFSETS = 2 * to_cartesian(AZIMUTHS[SOME], 25)
LISTENER = np.array([[3, 2, 1.5]])
FACING_Y = OFFSETS[:, [1, 0, 2]] * [-1, 1, 1]  # its front is the room's y, and its left -x
LAYOUTS = {
    "in the room": {"SourcePosition": LISTENER + OFFSETS, "ListenerPosition": LISTENER},
    "SpatialScaper": {"SourcePosition": OFFSETS, "ListenerPosition": LISTENER.repeat(12, 0)},
    "facing y": {"SourcePosition": FACING_Y, "ListenerView": [[0, 2, 0]]},
    "spherical": {
        "SourcePosition": FACING_Y + np.array([0, 3, 0]),
        "ListenerPosition": ([[90, 0, 3]], "spherical"),
        "ListenerView": ([[90, 0, 1]], "spherical"),
        "ListenerUp": [[0, 90, 1]],
    },
    "upside down": {"SourcePosition": OFFSETS * [1, -1, -1], "ListenerUp": [[0, 0, -1]]},
    "one source": {
        "SourcePosition": [[4, 4, 2]],
        "ListenerPosition": np.array([4, 4, 2]) - OFFSETS,
    },
    "turntable": {
        "SourcePosition": ([[0, 25, 2]], "spherical"),
        "ListenerView": ([[-azimuth, 0, 1] for azimuth in AZIMUTHS[SOME]], "spherical"),
        "ListenerUp": [[0, 0, 1]],
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sofa_sources_are_labelled_as_the_microphone_sees_them(tmp_path, layout):
    path = write_variables(tmp_path / "a.sofa", responses(25)[SOME], **LAYOUTS[layout])
    assert_labels(read_rooms(path)[0][0], 2)


def test_sofa_of_a_higher_order_gives_its_first_in_the_tagged_scaling(tmp_path):
    higher = np.random.default_rng(0).standard_normal((12, 12, RATE // 40))
    n3d = responses(25)[SOME] * np.sqrt([1, 3, 3, 3])[:, None]
    path = write_variables(tmp_path / "a.sofa", np.hstack([n3d, higher]), SourcePosition=OFFSETS)
    with h5py.File(path, "a") as file:
        file["Data.IR"].attrs["Normalization"] = np.bytes_("N3D")
    assert_labels(read_rooms(path)[0][0], 2)


def capsule_responses(offsets):
    click = np.eye(1, RATE // 40, RATE // 100)[0]
    positions = MicArray().positions_metres
    return np.array([delayed_wave(click, positions, unit).T for unit in normalize(offsets)])


@pytest.mark.parametrize("layout", ["in the room", "SpatialScaper"])
def test_an_arrays_delays_tell_how_sofa_is_read(tmp_path, layout):
    path = write_variables(tmp_path / "a.sofa", capsule_responses(OFFSETS), **LAYOUTS[layout])
    (room,), _ = read_rooms(path, MicArray())
    _, direction, metres = room.render(Sound.of(np.ones(100)), np.random.default_rng(0), 0)
    assert (direction[0, 2], metres[0]) == pytest.approx((np.sin(np.radians(25)), 2))


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"SourcePosition": -OFFSETS, "ListenerPosition": LISTENER / 9}, "the direct sound lies"),
        ({"SourcePosition": ([[10, 0, 0]], "spherical")}, "distance of 0 m"),
        ({"SourcePosition": ([[10, 0, -2]], "spherical")}, "distance of -2 m"),
        ({"SourcePosition": [[0, 0, 0]]}, "is at the microphone"),
        ({"SourcePosition": OFFSETS[:5]}, "one for each of the 12"),
        ({"SourcePosition": OFFSETS, "ListenerView": [[0, 0, 1]]}, "two different directions"),
        ({"SourcePosition": OFFSETS, "Data.Delay": [[0, 0, 0, 5]]}, "Data.Delay differs"),
    ],
)
def test_sofa_that_gives_no_true_labels_is_refused(tmp_path, variables, cause):
    with pytest.raises(SELDError, match=cause):
        read_rooms(write_variables(tmp_path / "a.sofa", responses(25)[SOME], **variables))


def test_rooms_of_another_format_are_skipped(tmp_path):
    rows = ["file,azimuth,elevation,room"]
    for name, stored in (("foa", responses(25)[SOME]), ("mic", capsule_responses(OFFSETS))):
        write_variables(tmp_path / f"{name}.sofa", stored, SourcePosition=OFFSETS)
        for azimuth, response in zip(AZIMUTHS[SOME], stored, strict=True):
            soundfile.write(tmp_path / f"{name}{azimuth}.wav", response.T, RATE, "FLOAT")
            rows.append(f"{name}{azimuth}.wav,{azimuth},25,{name.upper() if azimuth < 0 else name}")
    (tmp_path / "list.csv").write_text("\n".join(rows))
    for name, microphone in (("foa", AMBIX), ("mic", MicArray())):
        rooms, skipped = read_rooms(tmp_path, microphone)
        assert {Path(room.name).name for room in rooms} == {f"{name}.sofa", f"list.csv {name}"}
        assert len(skipped) == 2
    with pytest.raises(SELDError, match="does not hold ambisonics"):
        read_rooms(tmp_path / "mic.sofa")


@pytest.mark.parametrize(
    ("cell", "metres"), [("1.5", 1.5), ("", np.nan), ("0", None), ("-1", None)]
)
def test_a_listed_distance_is_over_zero_or_unknown(tmp_path, cell, metres):
    soundfile.write(tmp_path / "a.wav", responses(0)[270].T, RATE, "FLOAT")
    (tmp_path / "a.csv").write_text(f"file,azimuth,elevation,distance_m\na.wav,90,0,{cell}")
    if metres is None:
        with pytest.raises(SELDError, match=f"line 2: the distance {cell} is not over 0"):
            read_rooms(tmp_path)
    else:
        assert_labels(read_rooms(tmp_path)[0][0], metres)
