"""No command changes a file that it did not write, with or without `--overwrite`."""

import os
import random
import shutil
import zipfile
from pathlib import Path

import pytest

from keras_seld import build_model
from keras_seld.cli import main
from keras_seld.synthesis.generated import write_built_in_sounds
from tests.support import TINY, tiny_config, write_dataset, write_recording

SEEDS = range(6)
BYSTANDERS = (
    *(".git/HEAD", ".git/objects/ab/cdef", ".lock", ".partial-x/draft.csv", ".partial-y", ".demo"),
    *(".hidden", "notes.md", "assets/logo.bin", "nested/deeper/model.keras", "cache/a.planes"),
)


def run(*words):
    return main(list(map(str, words)))


def files_in(folder):
    """The names of all files, but for the package's records of what it wrote."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(name for name in names if ".keras-seld" not in str(name))


class Planted:
    """A user's files in a folder, and what each of them holds."""

    def __init__(self, folder, seed):
        self.folder, self.random, self.contents = folder, random.Random(seed), {}

    def add(self, names):
        for path in (self.folder / name for name in names):
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self.random.randbytes(30).hex().encode())
                self.keep(path)

    def add_beside(self, outputs):
        """Bystanders in each folder that holds an output, and backups of a few outputs."""
        for parent in sorted({parent for name in outputs for parent in name.parents}):
            self.add(parent / name for name in self.random.sample(BYSTANDERS[:8], 3))
        self.add(f"{name}.bak" for name in self.some(outputs))

    def edit(self, names):
        for path in (self.folder / name for name in names):
            if path.suffix == ".tflite":
                with zipfile.ZipFile(path, "a") as archive:
                    archive.writestr("labels.txt", "mine")
            else:
                path.write_bytes(path.read_bytes() + b"\n\n")
            self.keep(path)

    def keep(self, path):
        self.contents[path] = path.read_bytes()

    def some(self, names):
        return self.random.sample(names, self.random.randint(1, min(len(names), 3)))

    def survive(self, *words):
        """Run a command, check the files, and return its status."""
        status = run(*words)
        changed = [
            path.relative_to(self.folder)
            for path, content in self.contents.items()
            if not path.is_file() or path.read_bytes() != content
        ]
        assert not changed, words
        return status


def check_clashes(command, out, outputs, seeds):
    """Edit some earlier outputs, or put foreign files in their places in a new folder."""
    for seed in seeds:
        edited, taken = (Planted(out.with_name(f"{name}{seed}"), seed) for name in ("old", "new"))
        shutil.copytree(out, edited.folder)
        edited.edit(edited.some(outputs))
        taken.add([*taken.some(outputs), *BYSTANDERS])
        for planted in (edited, taken):
            planted.survive(*command(planted.folder))
            planted.survive(*command(planted.folder), "--overwrite")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_dataset(folder / "data", train=3, test=1, seconds=1)
    write_built_in_sounds(folder / "sounds", clips_per_class=3)
    (folder / "scenes.toml").write_text("scene_seconds = 2\nduration_minutes = 0.1")
    small = TINY["conv_conformer"]
    build_model("conv_conformer", classes=1, **small).save(folder / "model.keras")
    config = tiny_config(
        model={"num_blocks": 1},
        training={"epochs": 1, "optimizer": "adamw"},
        search={
            "trials": 1,
            "space": {"model": {"filters": [[4, 4, 4]], "hidden_dim": [8], "num_blocks": [1]}},
        },
    )
    (folder / "run.toml").write_text(config.to_toml())
    return folder


@pytest.mark.parametrize(
    ("words", "name", "seeds"),
    [
        ("predict office data --events --audacity", "", SEEDS),
        ("synthesize sounds --config scenes.toml", "", SEEDS),
        ("export model.keras --window-seconds 0.2", "model.tflite", SEEDS[:1]),
        ("export model.keras --window-seconds 0.2", "", SEEDS),
        ("train data --config run.toml", "", SEEDS[:3]),
        ("tune data --config run.toml", "", SEEDS[:3]),
    ],
    ids=["predict", "synthesize", "tflite", "saved_model", "train", "tune"],
)
def test_foreign_files_stay(inputs, tmp_path, monkeypatch, words, name, seeds):
    def command(folder):
        return *words.split(), "--out", folder / name

    monkeypatch.chdir(inputs)
    planted = Planted(tmp_path / "out", seed=0)
    planted.add(BYSTANDERS)
    assert planted.survive(*command(planted.folder)) == 0
    outputs = [
        name for name in files_in(planted.folder) if planted.folder / name not in planted.contents
    ]
    planted.add_beside(outputs)
    planted.survive(*command(planted.folder))
    assert planted.survive(*command(planted.folder), "--overwrite") == 0
    present = [name for name in outputs if (planted.folder / name).exists()]
    check_clashes(command, planted.folder, present, seeds)


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_foreign_files_stay_in_the_cache(tmp_path, seed):
    data, planted = write_dataset(tmp_path / "data", seconds=2), Planted(tmp_path / "cache", seed)
    planted.add(BYSTANDERS)
    command = "check", data, "--cache-dir", planted.folder
    assert planted.survive(*command) == 0
    entries = [
        name for name in files_in(planted.folder) if planted.folder / name not in planted.contents
    ]
    planted.add_beside(entries)
    planted.add(name.with_stem("mine") for name in entries)
    for audio in data.rglob("*.wav"):
        os.utime(audio, (0, 0))  # which makes its entry outdated
    assert planted.survive(*command) == 0
    assert any(not (planted.folder / name).exists() for name in entries)


def test_the_demo(tmp_path, capsys):
    def command(folder):
        return "demo", folder, "--minutes", 0.02

    planted = Planted(tmp_path / "out", seed=0)
    planted.add(BYSTANDERS)
    assert planted.survive(*command(planted.folder)) == 0
    assert "SELD score" in capsys.readouterr().out
    outputs = [
        name for name in files_in(planted.folder) if planted.folder / name not in planted.contents
    ]
    assert {name.parts[0] for name in outputs} == {"sounds", "data", "run", "predictions"}
    assert list(planted.folder.glob("predictions/*.png"))

    planted.add_beside(outputs)
    for clip in ("sounds/bird/my_own.wav", "sounds/dog/my_own.wav"):
        write_recording(planted.folder / clip, tmp_path / "unused.csv")
        planted.keep(planted.folder / clip)
    assert planted.survive(*command(planted.folder)) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert planted.survive(*command(planted.folder), "--overwrite") == 0
    for text in (path.read_text() for path in planted.folder.glob("data/*.[jt]*")):
        assert "my_own" not in text and "dog" not in text

    # Clashes in these folders are found before any scene is made.
    early = [name for name in outputs if name.parts[0] in ("sounds", "data")]
    check_clashes(command, planted.folder, early, SEEDS[:1])
    check_clashes(command, planted.folder, [Path("run/model.tflite")], SEEDS[1:2])
