"""Every recipe, on tiny data in the layout of STARSS and its synthetic set."""

import runpy
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import soundfile
import tomli_w

from keras_seld import (
    Config,
    MicArray,
    check_dataset,
    load_model,
    microphone,
    model_info,
    synthesize,
    train,
)
from keras_seld.datasets.layouts import label_path
from keras_seld.synthesis import SceneSettings
from keras_seld.synthesis.generated import write_built_in_sounds
from keras_seld.utils.geometry import to_cartesian
from tests.support import (
    RATE,
    ROOT,
    delayed_wave,
    scene,
    tiny_config,
    write_dataset,
    write_recording,
)

pytestmark = pytest.mark.filterwarnings("ignore:no training events")

RECIPES = ROOT / "recipes"
SCENES = RECIPES / "office_scenes.toml"
STEREO = RECIPES / "dcase2025_stereo.toml"
EVERYDAY = RECIPES / "everyday.toml"
FOR_SYNTHESIS = (*RECIPES.glob("*_scenes.toml"), RECIPES / "flat_board.toml")


@pytest.fixture(scope="module")
def starss(tmp_path_factory):
    folder = tmp_path_factory.mktemp("starss")
    write_recording(
        folder / "synth/foa/fold1_room1_mix001.wav",
        folder / "synth/metadata/fold1_room1_mix001.csv",
        seed=9,
    )
    real = write_dataset(folder / "STARSS", site="-sony")
    for labels in real.rglob("*.csv"):
        labels.write_text(labels.read_text().replace("\n", ",150\n"))
    for audio in list(real.rglob("*.wav")):
        twin = real / "mic_dev" / audio.relative_to(real / "foa_dev")
        twin.parent.mkdir(parents=True, exist_ok=True)
        rows = np.loadtxt(label_path(audio), delimiter=",")[::4]
        ways, sound = to_cartesian(rows[:, 3], rows[:, 4]), soundfile.read(audio)[0][:, 0]
        parts = np.split(sound, 14_400 * np.arange(1, len(ways)))
        waves = map(delayed_wave, parts, [MicArray().positions_metres] * len(ways), ways)
        soundfile.write(twin, np.concatenate(list(waves)), RATE)
    return [real, folder / "synth"]


@pytest.fixture
def run_script(tmp_path, monkeypatch, capsys):
    (tmp_path / "tiny.toml").write_text(
        tiny_config(training={"epochs": 1}, search={"trials": 1}).to_toml()
    )
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(RECIPES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "path",
    sorted(set(RECIPES.glob("*.toml")) - {STEREO, EVERYDAY, *FOR_SYNTHESIS}),
    ids=lambda path: path.stem,
)
def test_settings(starss, tmp_path, path):
    config = Config.load(path, data={"clip_seconds": 1}, training={"epochs": 1, "batch_size": 6})
    model = train(starss[:1] if config.array else starss, tmp_path, config)
    assert (model.name, model.output_shape[-1]) == (
        config.model.name,
        13 * config.model.tracks * (3 + config.model.distance),
    )


def test_stereo_settings(tmp_path):
    for seed, site in enumerate(["sony", "sony", "tau", "tau"]):
        audio, rows = scene(seconds=5, seed=seed)
        name = f"dev-train-{site}/fold3_room{seed}_mix001_deg000_start0000"
        paths = tmp_path / f"data/stereo_dev/{name}.wav", tmp_path / f"data/metadata_dev/{name}.csv"
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(paths[0], audio[:, :2] @ [[1, 1], [1, -1]], RATE)
        rows[:, 3] = np.degrees(np.arcsin(np.sin(np.radians(rows[:, 3])))).round()
        rows = np.column_stack([rows[:, :4], np.tile([150, 0], (len(rows), 1))])
        header = "frame,class,source,azimuth,distance,onscreen"
        np.savetxt(paths[1], rows, "%d", ",", header=header, comments="")
    config = Config.load(STEREO, training={"epochs": 1, "batch_size": 3})
    model = train(tmp_path / "data", tmp_path / "run", config)
    assert model.output_shape[-1] == 13 * config.model.tracks * 4
    assert model_info(model).microphone == microphone("stereo")


def test_scene_settings(tmp_path):
    write_built_in_sounds(tmp_path / "sounds", clips_per_class=1)
    (tmp_path / "sounds/spray").rename(tmp_path / "sounds/speech")
    settings = SceneSettings.load(SCENES, duration_minutes=1.5, scene_seconds=10)
    summary = synthesize(tmp_path / "sounds", tmp_path / "data", **dict(settings))
    assert summary.minutes == pytest.approx({"train": 1.5})
    assert check_dataset(tmp_path / "data").ok


def test_train_then_export(run_script, starss):
    assert "SELD score" in run_script("train.py", "tiny.toml", "run", *starss)
    run_script("export.py", "run/model.keras", "out", starss[0])
    assert [model_info(f"out/{name}.tflite").precision for name in ("float32", "int8")] == [
        "float32",
        "int8",
    ]


def test_tune(run_script, starss):
    run_script("tune.py", "tiny.toml", "run", *starss)
    assert Config.load("run/best.toml").model.name == "crnn"


def test_own_network(run_script, starss):
    run_script("own_network.py", "tiny.toml", "run", *starss)
    assert model_info("run/model.tflite").classes[0] == "female speech"


def test_waveform_backbone(run_script, starss):
    audio = keras.Input((None,))
    frames = keras.layers.Reshape((-1, 1))(audio)
    backbone = keras.Model(audio, keras.layers.Conv1D(8, 320, 320, activation="relu")(frames))
    backbone.save("backbone.keras")
    config = Config(
        features={"sample_rate": 16000}, data={"clip_seconds": 1}, training={"epochs": 1}
    )
    Path("waveform.toml").write_text(tomli_w.dumps(config.given()))
    run_script("waveform_backbone.py", "waveform.toml", "backbone.keras", "run", *starss)
    info = model_info("run/model.tflite")
    assert (info.inputs, info.sample_rate) == ("waveform", 16000)
    kernel = backbone.get_weights()[0]
    assert any(np.array_equal(kernel, weight) for weight in load_model("run").get_weights())


def test_everyday_has_the_classes_that_its_recipe_leaves():
    renamed, classes = Config.load(EVERYDAY).data.rename_classes, model_info("everyday").classes
    assert set(renamed.values()) == {"other"} <= set(classes)
    assert len(set(renamed) | set(classes)) == len(renamed) + len(classes) == 27
