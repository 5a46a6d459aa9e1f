import shutil
import tracemalloc

import keras
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from keras_seld import (
    Events,
    Predictor,
    SELDError,
    SELDWarning,
    StreamingDetector,
    build_model,
    model_info,
    predict,
    score,
)
from keras_seld.audio.spans import read_spans
from keras_seld.inference.runners import Runner
from keras_seld.inference.tracking import SourceTracker
from keras_seld.inference.windows import plan_windows
from keras_seld.model_spec import ModelInfo
from tests.support import RATE, TINY, assert_same_events, events_of, plane_wave, scene

AUDIO, ROWS = scene(12.35, seed=77)


class Intensity(Runner):
    """No network: its given track points where the sound of each label frame comes from."""

    def __init__(self, track=0, bias=(0, 0, 0), classes=("any",), **info):
        self.info = ModelInfo(
            architecture="",
            classes=classes,
            tracks=2,
            thresholds=[0.5],
            parameters=0,
            inputs="waveform",
            **info,
        )
        self.track, self.bias = track, bias

    def run(self, windows):
        frames = np.reshape(windows, (-1, 2400, 4))
        output = np.zeros((len(frames), 2, 3))
        power = np.square(frames[..., 0]).sum(axis=1, keepdims=True)
        output[:, self.track] = (frames[..., :1] * frames[..., [3, 1, 2]]).sum(axis=1) / (
            power + 0.01
        )
        output[:, self.track] += self.bias
        return output.reshape(len(windows), 50, 6)


@given(st.integers(1, 400), st.integers(1, 60), st.floats(0, 1))
def test_each_frame_comes_from_the_window_whose_centre_is_nearest(frames, size, hop):
    windows = plan_windows(frames, size, max(int(hop * size), 1))
    owners = np.concatenate([np.full(w.stop - w.first, w.start) for w in windows])
    starts = np.array([window.start for window in windows])
    nearest = np.abs(np.arange(frames)[:, None] + 0.5 - (starts + size / 2)).argmin(axis=1)
    np.testing.assert_array_equal(owners, starts[nearest])
    assert starts[-1] == max(frames - size, 0)


@given(st.lists(st.integers(0, 100), max_size=6), st.lists(st.integers(0, 120), max_size=5))
def test_spans_do_not_depend_on_the_blocks(cuts, starts):
    audio = np.arange(400, dtype=np.float32).reshape(100, 4)
    spans = [(start, start + 15) for start in sorted(starts)]
    padded = np.pad(audio, [(0, 50), (0, 0)])
    for found, (start, stop) in zip(
        read_spans(np.split(audio, sorted(cuts)), spans), spans, strict=True
    ):
        np.testing.assert_array_equal(found, padded[start:stop])


@pytest.mark.parametrize("seconds", [0.45, 5, 12.35, 47])
def test_every_frame_of_any_length_lands_in_its_place(seconds):
    audio, rows = scene(seconds)
    rows[:, 1] = 0
    assert_same_events(predict(Intensity(), audio, RATE), events_of(rows), atol=0.01)


def test_the_begun_last_frame_is_included():
    assert predict(Intensity(), plane_wave(30, 10, 5.05), RATE).frame[-1] == 50


def test_ensembles_align_their_tracks_and_swaps_cancel_a_bias():
    audio = plane_wave(30, 10)
    alone = predict(Intensity(), audio, RATE)
    together = predict([Intensity(0), Intensity(1)], audio, RATE)
    np.testing.assert_allclose(together.confidence, alone.confidence)
    assert_same_events(
        predict(Intensity(bias=(0.2, 0.1, 0.2)), audio, RATE, swaps=True), alone, 1e-5
    )


def test_memory_does_not_grow_with_the_length(tmp_path):
    peaks = []
    for minutes in (1, 6):
        with soundfile.SoundFile(tmp_path / "a.wav", "w", 16_000, 4) as file:
            for _ in range(minutes):
                file.write(np.zeros((60 * 16_000, 4), np.int16))
        tracemalloc.start()
        assert not predict(Intensity(), tmp_path / "a.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_source_numbers_follow_sources_across_the_back_and_over_gaps():
    moving = [(frame, 0, 0, 170 + 2 * frame, 0) for frame in range(12) if frame not in (6, 7)]
    still = [(frame, 0, 0, 0, 0) for frame in range(3, 12)]
    events, tracker = events_of(still + moving), SourceTracker()
    numbered = Events.concatenate([tracker.number(events[:5]), tracker.number(events[5:])])
    assert numbered.source.tolist() == (np.abs(events.azimuth_degrees) < 90).tolist()


def test_audio_that_is_not_ambisonics_is_refused_unless_declared():
    omnis = plane_wave(0, 0)[:, [0, 0, 0, 0]]
    with pytest.raises(SELDError, match="does not look like"):
        predict(Intensity(), omnis, RATE)
    with pytest.warns(SELDWarning, match="does not look like"):
        assert predict(Intensity(), omnis, RATE, channels="ambix")


def test_the_format_is_checked_before_the_model_runs():
    model = Intensity()
    model.run = None
    late_omnis = np.r_[np.zeros((40 * RATE, 4)), plane_wave(0, 0, 20)[:, [0, 0, 0, 0]]]
    with pytest.raises(SELDError, match="does not look like"):
        predict(model, late_omnis, RATE)


def test_a_wrong_format_between_the_checked_stretches_is_refused_too():
    audio = np.zeros((60 * RATE, 4))
    audio[RATE : 4 * RATE] = plane_wave(0, 0, 3)[:, [0, 0, 0, 0]]
    with pytest.raises(SELDError, match="does not look like"):
        predict(Intensity(), audio, RATE)


def test_a_model_reads_audio_in_its_own_order_unless_told_otherwise():
    model, expected = Intensity(channels="fuma"), predict(Intensity(), AUDIO, RATE)
    fuma = AUDIO[:, [0, 3, 1, 2]] * [0.5**0.5, 1, 1, 1]
    assert_same_events(predict(model, fuma, RATE), expected, atol=1e-5)
    assert_same_events(predict(model, AUDIO, RATE, channels="ambix"), expected)
    assert_same_events(StreamingDetector(model).push(fuma)[:20], expected[:20], atol=1e-5)


def test_telephone_audio_gets_a_warning():
    with pytest.warns(SELDWarning, match="8000 Hz, so it lacks the sound from 4 to 12 kHz"):
        assert predict(Intensity(), soxr.resample(AUDIO, RATE, 8000), 8000.0)


def test_no_events_still_have_the_classes():
    detector, silence = StreamingDetector(Intensity()), np.full((100, 4), 1e-6)
    results = [predict(Intensity(), silence, RATE), detector.push(silence)]
    results += [detector.finish(), detector.finish()]
    assert {(len(events), events.classes) for events in results} == {(0, ("any",))}


def test_a_cut_off_file_is_used_with_a_warning(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", plane_wave(30, 10, 2), RATE)
    path.write_bytes(path.read_bytes()[: -8 * RATE])
    with pytest.warns(SELDWarning, match=r"cut off; the 1\.0 s"):
        assert len(predict(Intensity(), path)) == 10


@pytest.fixture(scope="module")
def predictor(trained):
    return Predictor(trained / "model.keras")


def test_the_model_file_alone_finds_the_events(predictor, trained, tmp_path):
    moved = shutil.copy(trained / "model.keras", tmp_path / "moved.keras")
    events = predict(moved, AUDIO, RATE)
    assert score(events_of(ROWS), events, classes=2).seld_score < 0.1
    assert_same_events(events, predictor(AUDIO, RATE))
    assert not predictor(np.zeros((3 * RATE, 4)), RATE)


def test_declared_channel_orders_give_the_same_events(predictor):
    expected = predictor(AUDIO, RATE)
    fuma, n3d = AUDIO[:, [0, 3, 1, 2]] * [0.5**0.5, 1, 1, 1], AUDIO * [1, *[3**0.5] * 3]
    assert_same_events(predictor(fuma, RATE, channels="fuma"), expected, atol=1e-4)
    assert_same_events(predictor(n3d, RATE, channels="n3d"), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("rate", "name", "subtype"), [(44_100, "a.flac", "PCM_24"), (48_000, "a.wav", "FLOAT")]
)
def test_other_rates_and_formats_give_the_same_events(predictor, tmp_path, rate, name, subtype):
    soundfile.write(tmp_path / name, soxr.resample(AUDIO, RATE, rate), rate, subtype)
    assert score(predictor(AUDIO, RATE), predictor(tmp_path / name), classes=2).seld_score < 0.01


def test_a_bare_network_is_taken_to_have_three_tracks():
    network = keras.Sequential(
        [
            keras.Input((None, 64, 7)),
            keras.layers.AveragePooling2D((5, 64)),
            keras.layers.Reshape((-1, 7)),
            keras.layers.Dense(18),
        ]
    )
    assert model_info(network).classes == ("0", "1")
    assert predict(network, AUDIO, RATE).frame.max() == 123


def test_other_feature_settings_give_the_frames_that_the_network_does():
    features = {"sample_rate": 32_000, "mel_bands": 128}
    model = build_model("crnn", classes=2, features=features, **TINY["crnn"])
    audio = soxr.resample(AUDIO[: 5 * RATE], RATE, 32_000)
    output = model.predict_on_batch(model_info(model).extractor.extract(audio)[None])[0]
    expected = model_info(model).layout.decode(output, 1e-4)
    assert set(expected.frame) == set(range(50))
    assert_same_events(predict(model, AUDIO[: 5 * RATE], RATE, threshold=1e-4), expected, 1e-2)
    detector = StreamingDetector(model, delay_seconds=9, threshold=1e-4)
    assert set(Events.concatenate([detector.push(audio), detector.finish()]).frame) == set(
        range(50)
    )


def test_a_network_that_takes_the_waveform():
    waveform = keras.Input((None, 4))
    products = waveform[..., :1] * keras.ops.take(waveform, [3, 1, 2], axis=-1)
    vectors = keras.layers.AveragePooling1D(2400)(products)
    vectors /= keras.layers.AveragePooling1D(2400)(waveform[..., :1] ** 2) + 1e-5
    network = keras.Model(waveform, keras.ops.tile(vectors, (1, 1, 3)))
    expected = events_of(ROWS * [1, 0, 1, 1, 1])
    assert_same_events(predict(network, AUDIO, RATE), expected, atol=0.01)
    detector = StreamingDetector(network, delay_seconds=3)
    assert_same_events(
        Events.concatenate([detector.push(AUDIO), detector.finish()]), expected, 0.01
    )
