import io
import json
import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from keras_seld import Events, SELDError, SELDWarning, StreamingDetector, predict, score
from keras_seld.audio.pcm_stream import PcmStream
from keras_seld.inference.live import stream_to_json
from tests.audio.test_formats import track_tags, with_chunk
from tests.inference.test_predictor import Intensity
from tests.support import CLASSES, RATE, assert_same_events, events_of, plane_wave, scene

AUDIO, ROWS = scene(8.35, seed=3)
AT_44_KHZ = soxr.resample(AUDIO[: 3 * RATE], RATE, 44_100)


def streamed(detector, blocks):
    return Events.concatenate([*map(detector.push, blocks), detector.finish()])


def wav(audio, subtype="PCM_16", **options):
    soundfile.write(file := io.BytesIO(), audio, RATE, subtype, **{"format": "WAV"} | options)
    return file.getvalue()


def piped(content, sample_rate=None, sample_type=None):
    source = io.BufferedReader(io.BytesIO(content), 1001)
    return PcmStream(source, sample_rate=sample_rate, sample_type=sample_type)


@given(st.lists(st.integers(0, len(AT_44_KHZ)), max_size=8))
def test_events_do_not_depend_on_the_blocks(cuts):
    whole, cut = (
        streamed(StreamingDetector(Intensity(), 44_100), np.split(AT_44_KHZ, sorted(places)))
        for places in ([], cuts)
    )
    assert len(whole) > 15
    assert_same_events(whole, cut, atol=0)
    np.testing.assert_array_equal(whole.source, cut.source)


@pytest.mark.parametrize("delay", [0, 0.1, 0.25, 0.5, 2, 60])
def test_every_frame_comes_once_and_within_the_delay(delay):
    detector, found = StreamingDetector(Intensity(), delay_seconds=delay), []
    for frames, start in enumerate(range(0, len(AUDIO), 2400), 1):
        before = detector.final_frames
        found.append(events := detector.push(AUDIO[start : start + 2400]))
        assert set(events.frame) <= set(range(before, detector.final_frames))
        assert detector.final_frames >= min(frames, len(AUDIO) // 2400) - 10 * delay
    found.append(detector.finish())
    assert_same_events(Events.concatenate(found), predict(Intensity(), AUDIO, RATE))
    with pytest.raises(SELDError, match="finished"):
        detector.push(AUDIO)


def test_keras_and_tflite_score_about_as_offline(trained, tflite):
    offline = score(events_of(ROWS), predict(tflite, AUDIO, RATE), classes=2).seld_score
    for model in (trained, tflite):
        events = streamed(StreamingDetector(model), [(AUDIO * 32767).astype(np.int16)])
        assert score(events_of(ROWS), events, classes=2).seld_score < offline + 0.05


def test_memory_stays_flat():
    detector, held = StreamingDetector(Intensity(), delay_seconds=3), []
    tracemalloc.start()
    for _ in range(12):
        detector.push(AUDIO)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(held[6:]) < max(held[:6]) + 500_000


def test_bad_audio_is_reported():
    detector = StreamingDetector(Intensity())
    for block, cause in ((AUDIO[:, :2], "2 channels"), (np.nan * AUDIO, "NaN"), (b"ab", "floats")):
        with pytest.raises(SELDError, match=cause):
            detector.push(block)
    detector.push(AUDIO)
    with pytest.warns(SELDWarning, match="channel Y is dead at 12 s") as warnings:
        detector.push(AUDIO * [1, 0, 1, 1])
    assert len(warnings) == 1


def test_a_guess_at_the_format_warns_once_and_never_ends_the_stream():
    hiss = 1e-4 * np.random.default_rng(0).standard_normal((3 * RATE, 4))
    for seconds in (0.5, 9):
        omnis = np.tile(plane_wave(0, 0, seconds)[:, :1], 4)
        with pytest.warns(SELDWarning, match="does not look like") as warnings:
            events = streamed(StreamingDetector(Intensity()), [hiss, omnis])
        assert (len(warnings), len(events)) == (1, 10 * seconds)


def test_the_scale_is_judged_on_the_first_sound():
    for samples in (AUDIO * 2**15, (AUDIO * 2**15).astype(np.int32)):
        blocks = [np.zeros_like(samples[:RATE]), *np.split(samples[:RATE], 100)]
        with pytest.raises(SELDError, match="floats within"):
            streamed(StreamingDetector(Intensity(), 24000.0), blocks)
    with pytest.warns(SELDWarning, match="24-bit samples or very quiet"):
        StreamingDetector(Intensity()).push((AUDIO * 2**23).astype(np.int32))


def test_a_stream_takes_its_format_from_its_header():
    fuma = plane_wave(60, 20)[:, [0, 3, 1, 2]] * [0.5**0.5, 1, 1, 1]
    tagged = with_chunk(wav(fuma), b"bext", track_tags("WXYZ"))
    stream_to_json(Intensity(), piped(tagged), out := io.StringIO())
    assert json.loads(out.getvalue().splitlines()[0])["azimuth"] == pytest.approx(60, abs=0.1)


def test_a_stream_goes_on_past_the_2_gib_that_arecord_states():
    class Recorder(io.RawIOBase):
        header, left = with_size(wav(AUDIO[:0]), 2**31), 2**31 + 2**20

        def readable(self):
            return True

        def readinto(self, buffer):
            if count := len(self.header):
                buffer[:count], self.header = self.header, b""
                return count
            self.left -= (count := min(len(buffer), self.left))
            buffer[:count] = bytes(count)
            return count

    stream = PcmStream(io.BufferedReader(Recorder()), sample_rate=None, sample_type=None)
    assert sum(map(len, stream._sample_bytes())) == 2**31 + 2**20


def with_size(content, size):
    start = content.index(b"data") + 4
    return content[:start] + size.to_bytes(4, "little") + content[start + 4 :]


SHORT = AUDIO[:3000]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        *((wav(SHORT, subtype), ()) for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT")),
        *((wav(SHORT, format=container), ()) for container in ("WAVEX", "RF64")),
        (b"BW64" + wav(SHORT, format="RF64")[4:], ()),
        (wav(SHORT[:1000], format="RF64") + wav(SHORT[1000:]), ()),
        *((with_size(wav(SHORT), size), ()) for size in (0, 800, 0x7FFFF000, 2**31, 2**32 - 1)),
        (wav(SHORT) + b"LIST\x0c\0\0\0INFOtitle..\0", ()),
        (wav(SHORT[:1000]) + wav(SHORT[1000:]), ()),
        (wav(SHORT), (RATE, "int16")),
        (wav(SHORT, "PCM_24", format="RAW") + b"\1", (RATE, "int24")),
        (SHORT.tobytes(), (RATE, "float32")),
    ],
    ids=lambda value: "",
)
def test_every_type_of_stream_gives_the_same_samples(content, options):
    stream = piped(content, *options)
    assert stream.sample_rate == RATE
    np.testing.assert_allclose(np.concatenate(list(stream.blocks())), SHORT, atol=1e-4)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (b"", (), "empty"),
        (SHORT.tobytes(), (RATE,), "`sample_type`"),
        (wav(SHORT)[:30], (), "within its WAV header"),
        (wav(SHORT), (48_000, "int16"), "contradict"),
        (wav(SHORT, "PCM_32").replace(b"\x10\0\x20\0", b"\x10\0\x18\0", 1), (), "padded"),
        (wav(SHORT, "ULAW"), (), "not plain samples"),
        (wav(SHORT, format="FLAC"), (RATE, "int16"), "neither WAV nor raw"),
    ],
    ids=lambda value: "",
)
def test_a_stream_that_cannot_be_read_is_explained(content, options, cause):
    with pytest.raises(SELDError, match=cause):
        piped(content, *options)


def test_falling_behind_is_reported(monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    with pytest.warns(SELDWarning, match="falling behind"):
        stream_to_json(Intensity(), piped(wav(AUDIO)), io.StringIO())


@pytest.mark.parametrize("ending", ["end of input", "SIGTERM", "closed pipe"])
def test_the_command_prints_while_it_listens_and_ends_cleanly(tflite, ending):
    command = [sys.executable, "-m", "keras_seld", "stream", tflite]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        process.stdin.write(with_size(wav(AUDIO[: RATE * 33 // 10]), 2**31))
        line = json.loads(process.stdout.readline())
        assert (line["time"], line["class"]) == (0, CLASSES[ROWS[0, 1]])
        assert line["azimuth"] == pytest.approx(ROWS[0, 3], abs=10)
        if ending == "SIGTERM":
            process.send_signal(signal.SIGTERM)
        else:
            if ending == "closed pipe":
                process.stdout.close()
            process.stdin.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")
        if ending == "end of input":
            assert json.loads(process.stdout.readlines()[-1])["frame"] == 32


def test_an_open_event_ends_when_bad_audio_ends_the_stream():
    audio, out = plane_wave(30, 0, seconds=12), io.StringIO()
    audio[-1] = np.nan
    with pytest.raises(SELDError, match="NaN"):
        stream_to_json(Intensity(), piped(wav(audio, "FLOAT")), out, events=True)
    types = [json.loads(line)["type"] for line in out.getvalue().splitlines()]
    assert types.count("start") == types.count("end") > 0


def test_calibration_takes_the_format_from_the_header_of_a_stream():
    content = with_chunk(wav(AUDIO[:RATE]), b"bext", track_tags("WXYZ"))
    assert piped(content).microphone(None).order == "fuma"
