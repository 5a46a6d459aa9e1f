import os
import struct

import numpy as np
import pytest
import soundfile
import soxr

from keras_seld import SELDError
from keras_seld.audio.audio_file import AudioFile
from keras_seld.audio.reader import AudioReader
from tests.support import RATE, gains, scene

AUDIO = scene(1.5)[0]


def read(path, **options):
    return np.concatenate(list(AudioReader(path, **options).blocks()))


@pytest.mark.parametrize(
    ("name", "container", "subtype", "tolerance"),
    [
        ("a.wav", "WAV", "PCM_16", 1e-3),
        ("a.WAV", "WAV", "PCM_24", 1e-5),
        ("a.wav", "WAV", "PCM_32", 1e-5),
        ("a.wav", "WAV", "FLOAT", 0),
        ("a.wav", "WAVEX", "PCM_24", 1e-5),
        ("a.wav", "RF64", "PCM_24", 1e-5),
        ("a.FLAC", "FLAC", "PCM_24", 1e-5),
        ("a.ogg", "OGG", "VORBIS", 0.5),
    ],
)
def test_formats(tmp_path, name, container, subtype, tolerance):
    soundfile.write(tmp_path / name, AUDIO, RATE, subtype, format=container)
    assert np.linalg.norm(read(tmp_path / name) - AUDIO) <= tolerance * np.linalg.norm(AUDIO)
    assert not AudioReader(tmp_path / name).cut_off


@pytest.mark.parametrize("rate", [16_000, 44_100, 48_000])
def test_other_rates_are_resampled_across_blocks(rate):
    audio = np.sin(2 * np.pi * 440 * np.arange(11 * RATE) / RATE)[:, None] * gains(30, 10) / 2
    result = read(soxr.resample(audio, RATE, rate), sample_rate=rate)
    np.testing.assert_allclose(result[500:-500], audio[500:-500], atol=1e-4)


@pytest.mark.parametrize("container", ["WAV", "RF64"])
@pytest.mark.parametrize("stale_size", [None, 0, 8000])
def test_a_cut_off_file_is_noticed_and_read(tmp_path, container, stale_size):
    path = tmp_path / "a.wav"
    soundfile.write(path, AUDIO, RATE, "PCM_16", format=container)
    content = bytearray(path.read_bytes()[: -8 * 1000 + 3])
    if stale_size is not None:
        size = 28 if container == "RF64" else content.index(b"data") + 4
        content[size : size + 4] = struct.pack("<I", stale_size)
    path.write_bytes(content)
    assert AudioReader(path).cut_off
    np.testing.assert_allclose(read(path), AUDIO[:-1000], atol=1e-4)
    assert path.read_bytes() == content


@pytest.mark.parametrize("name", ["a.ogg", "a.aiff", "a.w64"])
def test_other_containers_are_noticed_when_cut_off(tmp_path, name):
    soundfile.write(path := tmp_path / name, scene(4)[0], RATE)
    assert not AudioReader(path).cut_off
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert AudioReader(path).cut_off


def test_a_long_chunk_after_the_samples_is_not_audio(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", AUDIO, RATE)
    path.write_bytes(path.read_bytes() + b"iXML" + struct.pack("<I", 5000) + b" " * 5000)
    assert (AudioReader(path).cut_off, len(read(path))) == (False, len(AUDIO))


def test_higher_orders_give_their_first_four_channels(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.pad(AUDIO, [(0, 0), (0, 12)]), RATE, "FLOAT")
    np.testing.assert_array_equal(read(tmp_path / "a.wav"), AUDIO)
    assert "order 3" in AudioReader(tmp_path / "a.wav").notes[0]


@pytest.mark.parametrize("count", [1, 2, 6])
def test_a_wrong_channel_count_names_the_file_and_both_counts(tmp_path, count):
    soundfile.write(tmp_path / "a.wav", np.zeros((100, count)), RATE)
    with pytest.raises(SELDError, match=rf"a.wav: has {count} channel.* needs 4"):
        AudioReader(tmp_path / "a.wav")


def test_unusable_files_name_their_cause(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("not audio at all")
    soundfile.write(tmp_path / "short.wav", np.zeros((0, 4)), RATE)
    soundfile.write(tmp_path / "nan.wav", np.insert(AUDIO, RATE, np.nan, 0), RATE, "FLOAT")
    soundfile.write(tmp_path / "cut.flac", AUDIO, RATE)
    (tmp_path / "cut.flac").write_bytes((tmp_path / "cut.flac").read_bytes()[:30_000])
    causes = {
        "missing.wav": "No such file",
        "empty.wav": "empty",
        "text.wav": "not audio",
        "short.wav": "no samples",
        "nan.wav": r"NaN.* 1\.00 s",
        "cut.flac": "cut off",
    }
    for name, cause in causes.items():
        with pytest.raises(SELDError, match=f"{name}: .*{cause}"):
            read(tmp_path / name)


def test_arrays_of_integers_are_scaled_and_transposed_ones_refused():
    np.testing.assert_allclose(
        read((AUDIO * 2**15).astype(np.int16), sample_rate=RATE), AUDIO, atol=1e-4
    )
    with pytest.raises(SELDError, match=r"\(samples, channels\)"):
        AudioReader(AUDIO.T, sample_rate=RATE)
    with pytest.raises(SELDError, match="sample_rate"):
        AudioReader(AUDIO)


@pytest.mark.parametrize(
    ("samples", "both_readings"),
    [
        ((AUDIO * 2**15).astype(np.int64), "16-bit samples or very quiet 64-bit"),
        ((AUDIO * 2**15).astype(np.int32), "16-bit samples or very quiet 32-bit"),
        ((AUDIO * 2**23).astype(np.int32), "24-bit samples or very quiet 32-bit"),
        ((AUDIO * 2**31).astype(np.int64), "32-bit samples or very quiet 64-bit"),
        (AUDIO * 2**15, "integer samples or far too loud"),
        ((AUDIO * 2**7).round(), "integer samples or far too loud"),
    ],
    ids=lambda value: "",
)
def test_an_array_of_unclear_scale_is_refused(samples, both_readings):
    with pytest.raises(SELDError, match=f"{both_readings}.*floats within"):
        AudioReader(samples, sample_rate=RATE)


def test_arrays_of_clear_scale_are_read_however_loud_or_quiet():
    quiet = (AUDIO * 2**23 / 1000).astype(np.int32) << 8
    cases = [(quiet, AUDIO / 1000), ((AUDIO * 2**31).astype(np.int32), AUDIO), (9 * AUDIO,) * 2]
    for samples, expected in [*cases, (np.zeros(AUDIO.shape, np.int64), 0)]:
        np.testing.assert_allclose(read(samples, sample_rate=RATE), expected, atol=2e-7)


def test_a_float_file_of_integer_samples_fails_the_check_but_can_be_read(tmp_path):
    soundfile.write(tmp_path / "a.wav", AUDIO * 2**15, RATE, "FLOAT")
    np.testing.assert_array_equal(read(tmp_path / "a.wav"), AUDIO * 2**15)
    with pytest.raises(SELDError, match="integer samples"):
        AudioReader(tmp_path / "a.wav").check_format()


def test_a_sample_rate_may_be_any_whole_number():
    for rate in (24000.0, np.float32(RATE), np.int16(RATE)):
        np.testing.assert_array_equal(read(AUDIO, sample_rate=rate), AUDIO)
    for rate in (24000.5, "24000", np.nan, np.inf, 48, True, 1e12):
        with pytest.raises(SELDError, match="Hz"):
            AudioReader(AUDIO, sample_rate=rate)


def test_a_name_that_is_not_utf_8(tmp_path):
    soundfile.write(tmp_path / "a.flac", AUDIO, RATE)
    path = (tmp_path / "a.flac").rename(tmp_path / os.fsdecode(b"k\xfcche.flac"))
    np.testing.assert_allclose(read(path), AUDIO, atol=1e-4)


@pytest.mark.parametrize("states_length", [False, True])
@pytest.mark.parametrize("skipped_frames", [0, 3])
def test_flac_from_a_pipe_or_a_segmenter(tmp_path, states_length, skipped_frames):
    """A segment's frames are numbered on from the one before, and its header is the whole's."""
    path, skipped = tmp_path / "a.flac", 4096 * skipped_frames
    soundfile.write(path, AUDIO[: skipped or 4096], RATE)
    head_size = path.stat().st_size
    soundfile.write(path, AUDIO, RATE)
    content = bytearray(path.read_bytes())
    if skipped:
        del content[content.index(b"\xff\xf8", 42) : head_size]
    if not states_length:
        content[22:42] = bytes(20)
    path.write_bytes(content)
    reader = AudioReader(path)
    assert (reader.samples, reader.check_format()) == (len(AUDIO) - skipped, None)
    np.testing.assert_allclose(read(path), AUDIO[skipped:], atol=1e-4)


def test_bw64(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", AUDIO, RATE, "PCM_24", format="RF64")
    path.write_bytes(b"BW64" + path.read_bytes()[4:] + b"axml\x10\0\0\0" + 16 * b"x")
    assert not AudioReader(path).cut_off
    np.testing.assert_allclose(read(path), AUDIO, atol=1e-6)


@pytest.mark.parametrize(
    ("stated", "tags"),
    [("wrapped", b""), ("wrapped", b"LIST\4\0\0\0INFO"), (2**32 - 1, b""), (2**31, b"")],
)
def test_a_plain_wav_over_4_gib_keeps_its_end(tmp_path, stated, tags):
    ending, size = (AUDIO[:4096] * 2**15).astype("<i2"), 2**32 + 2**20
    soundfile.write(path := tmp_path / "a.wav", ending[:0], RATE)
    with path.open("rb+") as file:
        file.seek(40)
        file.write(struct.pack("<I", size % 2**32 if stated == "wrapped" else stated))
        file.seek(44 + size - ending.nbytes)  # which leaves a hole that takes no room
        file.write(ending.tobytes() + tags)
    audio = AudioFile(path)
    assert (audio.shape, audio.cut_off) == ((size // 8, 4), False)
    np.testing.assert_array_equal(*audio.stretches([size // 8 // 4096 - 1], 4096), ending)
    path.unlink()
