import tomllib

import numpy as np
import soundfile

from keras_seld import __version__, check_dataset
from tests.support import ROOT, python


def test_the_benchmark_is_built_from_a_download_and_passes_the_check(tmp_path):
    (tmp_path / "download").mkdir()
    for name in (
        f"{kind}{number:03d}.wav" for kind in ("keysDrop", "phone") for number in range(5)
    ):
        samples = np.random.default_rng(list(name.encode())).uniform(-0.5, 0.5, 44_100)
        soundfile.write(tmp_path / "download" / name, samples, 44_100)
    python(ROOT / "tools/prepare_sounds.py", tmp_path / "download", tmp_path / "sounds")
    held_out = sorted((tmp_path / "sounds/test").glob("*/*"))
    assert [path.name for path in held_out] == ["keysdrop003.flac", "phone003.flac"]
    assert soundfile.info(held_out[0]).frames == 24_000

    options = "--sounds", tmp_path / "sounds", "--train", 1, "--test", 1
    python(ROOT / "tools/make_scenes.py", tmp_path / "data", *options)
    report = check_dataset(tmp_path / "data")
    assert report.ok
    assert list(report.splits["test"].class_seconds) == ["keysdrop", "phone"]


def test_the_speed_benchmark_reports_its_cases(dataset, tmp_path):
    lines = python(ROOT / "tools/benchmark.py", dataset, tmp_path, "help-cli").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["case", "stft", "matmul", "help-cli"]
    assert all(float(line.split()[2]) > 0 for line in lines[1:])


def test_the_light_distribution_has_the_version_and_the_bounds_of_the_full_one():
    full, light = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "tools/lite")
    )
    assert full["version"] == __version__  # from which the light one takes its own
    needed = {*light["dependencies"], *light["optional-dependencies"]["sample"]}
    assert needed < set(full["dependencies"])
    for key in ("requires-python", "scripts", "license"):
        assert light[key] == full[key]
