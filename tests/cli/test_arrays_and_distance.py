"""Arrays and distances on their whole way: synthesis, training, prediction, export and scores."""

import json

import numpy as np
import pytest
import soundfile

from keras_seld import (
    Config,
    MicArray,
    SELDError,
    SELDWarning,
    StreamingDetector,
    Tetrahedral,
    build_model,
    export_model,
    load_model,
    make_py_dataset,
    model_info,
    predict,
    read_labels,
    score,
    synthesize,
    train,
    tune,
)
from keras_seld.audio.acoustics import microphone_response
from keras_seld.cli import main
from keras_seld.synthesis.generated import write_built_in_sounds
from keras_seld.utils.geometry import to_cartesian
from tests.support import RATE, ROOT, TINY, assert_same_events, events_of, scene, tiny_config

SCENES = {"duration_minutes": 1, "scene_seconds": 6, "test_share": 0.2, "validation_share": 0.2}
pytestmark = pytest.mark.filterwarnings("ignore:no training")


def run(*words):
    return main(list(map(str, words)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arrays")
    write_built_in_sounds(folder / "sounds", clips_per_class=3)
    board = Config.load(ROOT / "recipes/flat_board.toml").array
    for name, array in (("foa", "foa"), ("mic", "mic"), ("board", board)):
        synthesize(folder / "sounds", folder / name, array=array, **SCENES)
    (folder / "tiny.toml").write_text(tiny_config(training={"epochs": 1}).to_toml())
    return folder


def first(folder, pattern):
    return min(folder.rglob(pattern))


def test_a_seed_gives_the_same_scenes_for_every_microphone(folder):
    foa, mic, board = (read_labels(first(folder / n, "*.csv")) for n in ("foa", "mic", "board"))
    assert_same_events(foa, mic)
    assert_same_events(foa.on_the_horizon(), board, atol=1e-3)
    assert foa.elevation_degrees.any()
    assert 0.5 < foa.distance_metres.min() < foa.distance_metres.max() <= 4
    assert soundfile.info(first(folder / "board/mic_dev", "*.wav")).samplerate == 16_000


@pytest.mark.parametrize(("data", "features"), [("board", "gcc_phat"), ("mic", "salsa_lite")])
def test_an_array_with_distances_from_training_to_tflite(folder, tmp_path, capsys, data, features):
    options = "--config", folder / "tiny.toml", "--features", features, "--distance"
    assert run("train", folder / data, "--out", tmp_path / "run", *options) == 0
    export_model(tmp_path / "run", model := tmp_path / "model.tflite", calibration=folder / data)
    info = model_info(model)
    assert (info.array.features, info.distance, info.channels) == (features, True, "mic")
    assert info.sample_rate == (16_000 if data == "board" else RATE)

    audio = folder / data / "mic_dev/dev-test"
    options = "--threshold", 0.01, "--swaps", "--events", "--plot"
    assert run("predict", model, audio, "--out", tmp_path / "out", *options) == 0
    events = read_labels(first(tmp_path / "out", "*1.csv"))
    assert len(events) and np.isfinite(events.distance_metres).all()
    assert events.elevation_degrees.any() == (data == "mic")
    assert "distance_m" in first(tmp_path / "out", "*.events.csv").read_text()
    capsys.readouterr()
    truth = folder / data / "metadata_dev/dev-test"
    assert run("evaluate", truth, tmp_path / "out", "--metric", "dcase2024", "--json") == 0
    assert json.loads(capsys.readouterr().out)["metric"] == "dcase2024"

    exported, own = (
        predict(one, first(audio, "*.wav"), threshold=0.01) for one in (model, tmp_path / "run")
    )
    assert np.median(exported.distance_metres) == pytest.approx(
        np.median(own.distance_metres), rel=0.01
    )

    samples, rate = soundfile.read(first(audio, "*.wav"))
    assert len(StreamingDetector(model, rate, threshold=0.01).push(samples))


def test_a_model_refuses_the_other_format(folder, dataset):
    for_array = build_model("crnn", classes=5, array="mic", **TINY["crnn"])
    foa, mic = (first(folder / name, "*.wav") for name in ("foa", "mic"))
    for model, audio, channels, cause in (
        (for_array, foa, None, "looks like ambisonics"),
        (for_array, first(folder / "board", "*.wav"), None, "another microphone array"),
        (for_array, mic, Tetrahedral(capsules="cardioid"), "another microphone array"),
        ([for_array, build_model("crnn", classes=5, **TINY["crnn"])], mic, None, "same microphone"),
    ):
        with pytest.raises(SELDError, match=cause):
            predict(model, audio, channels=channels)
    stated, given = (predict("office", mic, channels=channels) for channels in (None, "mic"))
    assert stated.frame.tolist() == given.frame.tolist()  # an ambisonic model takes any array
    with pytest.warns(SELDWarning, match="16000 Hz, but"):
        predict(for_array, *soundfile.read(first(folder / "board", "*.wav")))
    with pytest.raises(SELDError, match="states another array"):
        train(folder / "board", folder / "never", tiny_config(data={"channels": "tetrahedral"}))
    with pytest.raises(SELDError, match="another array"):
        make_py_dataset(folder / "board", for_array)
    with pytest.raises(SELDError, match="looks like ambisonics"):
        train(dataset, folder / "never", tiny_config(array="mic"))


def test_a_format_through_predict_and_through_an_exported_graph(trained, tmp_path):
    ambix, rows = scene(8, seed=5)
    ways = to_cartesian(rows[::4, 3], rows[::4, 4])
    capsules = microphone_response(MicArray()).render(
        ambix[:, 0],
        lambda times: ways[((times + 2400) // 14_400).astype(int).clip(max=len(ways) - 1)],
    )
    soundfile.write(audio := tmp_path / "a.wav", capsules.T, RATE, "FLOAT")
    device = "--channels", "tetrahedral", "--radius-metres", 0.042
    assert run("predict", trained, audio, "--out", tmp_path / "out", *device) == 0
    events = read_labels(tmp_path / "out/a.csv")
    low = score(events_of(rows), events, classes=2).per_class["0"]
    assert low.localization_recall > 0.8
    assert low.localization_error < 15
    export_model(trained, tmp_path / "a.tflite", channels="tetrahedral")
    assert score(events, predict(tmp_path / "a.tflite", audio), classes=2).seld_score < 0.05


def test_a_search_on_an_array(folder, tmp_path):
    space = {"model": {"filters": [[4, 4, 4]], "hidden_dim": [8], "num_blocks": [1]}}
    config = tiny_config(training={"epochs": 1}, search={"trials": 1, "space": space})
    assert tune(folder / "board", tmp_path, config).best_config.array.flat
    assert model_info(tmp_path).array.sample_rate == 16_000


@pytest.mark.backends
def test_fine_tuning_adds_distances_and_rows_without_them_train_too(folder, dataset, tmp_path):
    start = build_model("equivariant", classes=["low", "high"], **TINY["equivariant"])
    config = tiny_config("equivariant", model={"distance": True}, training={"epochs": 1})
    with pytest.raises(SELDError, match="no training label has a distance"):
        train(dataset, tmp_path, config, model=start)
    train([folder / "foa", dataset], tmp_path, config, model=start)
    assert load_model(tmp_path).output_shape[-1] == 4 * 4 * 7
    assert "val_relative_distance_error" in (tmp_path / "log.csv").read_text()
    with pytest.warns(SELDWarning, match="no training label has a distance"):
        assert make_py_dataset(dataset, load_model(tmp_path))[0][1].shape[-1] == 4
