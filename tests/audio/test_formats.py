import struct

import numpy as np
import pytest
import soundfile

from keras_seld import Ambisonics, MicArray, SELDError, Tetrahedral
from keras_seld.audio.array_file import find_array, require_array, write_array
from keras_seld.audio.reader import AudioReader
from tests.support import RATE, SQUARE, scene

AUDIO = scene(1.5)[0]
IN_FUMA = AUDIO[:, [0, 3, 1, 2]] * [0.5**0.5, 1, 1, 1]
AMBIX, FUMA = Ambisonics(), Ambisonics(order="fuma")
CARDIOIDS = Tetrahedral(capsules="cardioid", radius_metres=0.015)


def with_chunk(content, name, text, *, at_end=False):
    chunk = name + struct.pack("<I", len(text)) + text + b"\0" * (len(text) % 2)
    body = content[12:] + chunk if at_end else chunk + content[12:]
    return b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body


def track_tags(names):
    return "".join(f"zTRK{n}={name}\r\n" for n, name in enumerate(names, 1)).encode().ljust(602)


def tagged(path, text, name=b"bext", **options):
    soundfile.write(path, AUDIO, RATE)
    path.write_bytes(with_chunk(path.read_bytes(), name, text, **options))
    return path


def masked(path, audio, mask):
    soundfile.write(path, audio, RATE, format="WAVEX")
    content = path.read_bytes()
    path.write_bytes(content[:40] + struct.pack("<I", mask) + content[44:])
    return path


def resolved(path, **options):
    reader = AudioReader(path, **options)
    return reader.microphone, reader.format_origin


def test_the_b_format_guid_means_fuma_unless_the_user_says_otherwise(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", IN_FUMA, RATE, "FLOAT", format="WAVEX")
    guids = map(bytes.fromhex, ("00001000800000aa00389b71", "2107d3118644c8c1ca000000"))
    path.write_bytes(path.read_bytes().replace(*guids, 1))
    np.testing.assert_allclose(np.concatenate(list(AudioReader(path).blocks())), AUDIO, atol=1e-6)
    assert resolved(path) == (FUMA, "header")
    assert resolved(path, declared=AMBIX) == (AMBIX, "user")
    with pytest.raises(SELDError, match=r"its header states .* not ambisonics"):
        AudioReader(path, default=MicArray())


def test_the_suffix_comes_after_the_header_and_before_the_default(tmp_path):
    soundfile.write(path := tmp_path / "a.AMB", IN_FUMA, RATE, "FLOAT", format="WAV")
    assert resolved(path, default=Ambisonics(order="n3d")) == (FUMA, "suffix")
    path.write_bytes(with_chunk(path.read_bytes(), b"bext", track_tags("WYZX")))
    assert resolved(path) == (AMBIX, "header")


def test_paths_and_comments_say_nothing(tmp_path):
    (folder := tmp_path / "Ambisonic Birds lacks an end-of-stream").mkdir()
    for path in (folder / "fuma.wav", folder / "b.amb.flac"):
        with soundfile.SoundFile(path, "w", RATE, 4) as file:
            file.comment = "Ambisonic B, zTRK1=W zTRK2=X zTRK3=Y zTRK4=Z"
            file.write(AUDIO)
        assert (*resolved(path), AudioReader(path).cut_off) == (AMBIX, "default", False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (track_tags("WXYZ"), FUMA),
        (track_tags("WYZX"), AMBIX),
        (track_tags(["FLU", "FRD", "BLD", "BRU"]), CARDIOIDS),
        (bytes(602) + b"A=PCM,F=48000,W=24,M=4ch,T=H3-VR; Rec Mode=FuMa; Mic Position=", FUMA),
        (bytes(602) + b"T=H3-VR; Rec Mode=Ambisonics A;", CARDIOIDS),
    ],
    ids=lambda value: "",
)
def test_a_recorders_tags_give_the_format(tmp_path, text, expected):
    path = tagged(tmp_path / "a.wav", text)
    assert resolved(path, default=Ambisonics(order="n3d")) == (expected, "header")


def test_track_names_count_in_ixml_after_the_samples_and_in_any_order(tmp_path):
    tracks = "".join(
        f"<TRACK><INTERLEAVE_INDEX>{n}</INTERLEAVE_INDEX>\n<NAME>{name}</NAME></TRACK>"
        for n, name in ((2, "FLU"), (1, "FRD"), (3, "BLD"), (4, "BRU"))
    )
    microphone, _ = resolved(tagged(tmp_path / "a.wav", tracks.encode(), b"iXML", at_end=True))
    assert microphone.directions_degrees[:2] == ((-45, -35), (45, 35))
    assert resolved(tagged(tmp_path / "a.wav", track_tags(["Tr1", "Tr2"])))[1] == "default"
    with pytest.raises(SELDError, match="neither AmbiX nor FuMa"):
        AudioReader(tagged(tmp_path / "a.wav", track_tags("XYZW")))


def test_an_a_format_header_stands_for_the_models_own_cardioids(tmp_path):
    path, own = tagged(tmp_path / "a.wav", b"Rec Mode=Ambisonics A"), {"radius_metres": 0.021}
    for default in (CARDIOIDS.updated(**own), CARDIOIDS.updated(**own).array):
        assert resolved(path, default=default) == (default, "header")
    assert resolved(path, default=Tetrahedral())[0] == CARDIOIDS


@pytest.mark.parametrize(("count", "mask"), [(4, 0x603), (4, 0xF), (9, 0x73F), (16, 0xFFFF)])
def test_surround_files_are_refused_unless_declared(tmp_path, count, mask):
    path = masked(tmp_path / "a.wav", np.pad(AUDIO, [(0, 0), (0, count - 4)]), mask)
    with pytest.raises(SELDError, match=r'surround sound.*`channels="ambix"`'):
        AudioReader(path)
    assert resolved(path, declared=AMBIX) == (AMBIX, "user")


@pytest.mark.parametrize("mask", [0x33, 0x107])
def test_the_mask_that_converters_write_leaves_it_to_the_audio(tmp_path, mask):
    ambisonics = AudioReader(masked(tmp_path / "a.wav", AUDIO, mask))
    assert ambisonics.check_format() is None
    assert "four loudspeakers" in ambisonics.notes[0]
    speakers = np.column_stack([scene(1.5, 2 * seed)[0][:, 0] for seed in range(4)])
    for surround in (speakers, speakers * [1, 0, 0, 0], speakers * [0, 0, 1, 1]):
        with pytest.raises(SELDError, match="surround sound"):
            AudioReader(masked(tmp_path / "a.wav", surround, mask)).check_format()


def test_an_array_file_counts_only_in_the_datasets_own_folder(tmp_path):
    board = MicArray(positions_metres=SQUARE)
    for name in ("own/mic_dev/dev-train/site", "other/mic_dev", "plain"):
        (tmp_path / name).mkdir(parents=True)
    write_array(tmp_path / "array.toml", MicArray())
    write_array(tmp_path / "own/array.toml", board)
    for name in ("own", "own/mic_dev", "own/mic_dev/dev-train/site/a.wav"):
        assert find_array(tmp_path / name) == board
    for name in ("other", "other/mic_dev/a.wav", "plain", "plain/a.wav", "own/../plain"):
        assert find_array(tmp_path / name) is None


def test_a_dataset_of_another_array_is_refused(tmp_path):
    write_array(tmp_path / "array.toml", MicArray(positions_metres=SQUARE))
    with pytest.raises(SELDError, match="another array than ambisonics; give that file"):
        require_array(tmp_path, AMBIX)
    write_array(tmp_path / "array.toml", CARDIOIDS.array)
    with pytest.raises(SELDError, match="another array than that of the model"):
        require_array(tmp_path, Tetrahedral())
    require_array(tmp_path, CARDIOIDS)
