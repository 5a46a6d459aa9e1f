"""The model `office`, in both of its files."""

import json
import zipfile

import numpy as np
import pytest

from keras_seld import Predictor, SELDError, model_info, predict
from keras_seld.bundled.lookup import model_path
from keras_seld.synthesis.voices import babble
from keras_seld.utils.geometry import angle_degrees, to_cartesian
from tests.support import RATE, assert_same_events, gains, plane_wave

TALKERS = [(70, 20), (-130, -25)]
TFLITE = model_path("office", ".tflite")


@pytest.fixture(scope="module")
def found():
    """By file: the events of 12 s in which one voice talks from 1 to 4 s, and one from 7 to 10."""
    rng = np.random.default_rng(0)
    audio = 1e-4 * rng.standard_normal((12 * RATE, 4))
    for start, angles in zip((1, 7), TALKERS, strict=True):
        voice = np.resize(babble(rng), 3 * RATE)
        audio[start * RATE :][: 3 * RATE] += 0.03 / voice.std() * voice[:, None] * gains(*angles)
    paths = {suffix: model_path("office", suffix) for suffix in (".keras", ".tflite")}
    return {suffix: Predictor(path)(audio, RATE) for suffix, path in paths.items()}


@pytest.mark.parametrize("suffix", [".keras", ".tflite"])
def test_it_finds_speech_when_and_where_it_is(found, suffix):
    events = found[suffix]
    speech = events[events.class_index == events.classes.index("speech")]
    talking = {*range(10, 40), *range(70, 100)}
    assert len(talking.intersection(speech.frame)) >= 48
    assert len(events) - len(talking.intersection(speech.frame)) <= 8
    truth = to_cartesian(*np.transpose(TALKERS))[(speech.frame > 55).astype(int)]
    assert angle_degrees(speech.direction, truth).max() < 10


def test_its_two_files_agree(found):
    """After the first window they differ a little: a graph has no audio from before its window."""
    ours, theirs = found.values()
    assert_same_events(ours, theirs, atol=1e-3)
    difference = np.abs(ours.confidence - theirs.confidence)
    assert difference[ours.frame < 38].max() < 1e-4
    assert difference.max() < 5e-3


@pytest.mark.parametrize("sound", ["silence", "white", "brown", "one direction"])
def test_it_finds_nothing_in_silence_and_steady_noise(sound):
    white = 0.02 * np.random.default_rng(1).standard_normal((12 * RATE, 4))
    brown = np.fft.irfft(
        np.fft.rfft(white, axis=0) / (1 + np.arange(6 * RATE + 1)[:, None] / 1200), axis=0
    )
    audio = {
        "silence": 0 * white,
        "white": white,
        "brown": brown,
        "one direction": plane_wave(70, 20, 12),
    }
    assert not predict("office", audio[sound], RATE)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"window_label_frames": 0}, "window_label_frames"),
        ({"smoothing_frames": 1e8}, "smoothing_frames"),
        ({"format_version": "new"}, "format_version"),
        ({"format_version": 99}, "upgrade"),
        ({"window_label_frames": 40}, "in the graph it has"),
        ({"window_label_frames": 25, "sample_rate": 48_000}, "in the graph it has"),
        ({"classes": ["a"], "thresholds": [0.5]}, "in the graph it has"),
        ({"tracks": 2}, "in the graph it has"),
        ({"distance": True}, "in the graph it has"),
        ("[1, 2]", "not a JSON object"),
        ("{", "damaged"),
        ("[" * 10**5, "damaged"),
        (" " * 2**21, "far too long"),
    ],
    ids=lambda value: "",
)
def test_an_edited_description_is_refused(tmp_path, edit, cause):
    with zipfile.ZipFile(TFLITE) as archive:
        values, graph_size = (
            json.loads(archive.read("seld.json")),
            archive.filelist[0].header_offset,
        )
    (path := tmp_path / "a.tflite").write_bytes(TFLITE.read_bytes()[:graph_size])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("seld.json", edit if isinstance(edit, str) else json.dumps(values | edit))
    with pytest.raises(SELDError, match=cause):
        model_info(path)
