import struct

import numpy as np
import pytest
import soundfile
import soxr

from keras_seld import SELDError
from keras_seld.audio.channel_stats import ChannelStats
from keras_seld.audio.reader import AudioReader
from tests.support import RATE, gains, plane_wave, scene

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


def test_a_b_format_header_declares_fuma(tmp_path):
    path = tmp_path / "a.amb"
    soundfile.write(
        path, AUDIO[:, [0, 3, 1, 2]] * [0.5**0.5, 1, 1, 1], RATE, "FLOAT", format="WAVEX"
    )
    plain, b_format = (
        bytes.fromhex("00001000800000aa00389b71"),
        bytes.fromhex("2107d3118644c8c1ca000000"),
    )
    path.write_bytes(path.read_bytes().replace(plain, b_format, 1))
    np.testing.assert_allclose(read(path), AUDIO, atol=1e-6)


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


def stats_of(audio):
    stats = ChannelStats(RATE)
    stats.add(audio.astype(np.float32), last=True)
    return stats


def test_arrays_of_capsules_are_told_from_ambisonics(reference):
    source = plane_wave(0, 0)[:, :1]
    capsules = np.array([gains(*way) for way in ((45, 35), (-45, -35), (135, -35), (-135, 35))])
    assert "does not look like" in stats_of(source + 0.05 * plane_wave(45, 35, seed=1)).other_format
    assert stats_of(scene()[0] @ (capsules * [0.6, 0.4, 0.4, 0.4]).T).other_format
    assert stats_of(plane_wave(45, 35)).other_format is None
    assert stats_of(soundfile.read(reference / "starss22/excerpt.wav")[0]).other_format is None
