import h5py
import numpy as np
import pytest
import scipy.io
import scipy.signal
import soundfile

from keras_seld import SELDError
from keras_seld.synthesis import SceneSettings
from keras_seld.synthesis.clips import Sound
from keras_seld.synthesis.room_files import read_rooms
from keras_seld.synthesis.shoebox import Shoebox
from keras_seld.utils.geometry import angle_degrees, normalize, to_cartesian
from tests.support import RATE, gains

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
        read_rooms(tmp_path)[0] if write else Shoebox((1,), SceneSettings(rt60_seconds=(0.1, 0.1)))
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
