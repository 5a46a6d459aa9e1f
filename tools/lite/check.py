"""Run the commands of keras-seld-lite as a device does, on sounds from known directions.

Run this with the Python of an environment that has nothing else installed: `make test-lite`.
"""

import json
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

import keras_seld

RATE = 16_000
SOUND_SPEED = 343.0
AZIMUTHS_DEGREES = (0, 0, 0, 90, 90)
CAPSULES_METRES = 0.032 * np.array([(-1, 0), (0, -1), (1, 0), (0, 1)])
BOARD = ("--channels", "respeaker-usb")


def record(path: Path, sound: np.ndarray) -> Path:
    """A second from each azimuth, in the six channels of a ReSpeaker USB. 2 to 5 are capsules."""
    audio = 2e-3 * np.random.default_rng(0).standard_normal((len(AZIMUTHS_DEGREES), RATE, 6))
    for second, azimuth in zip(audio, np.radians(AZIMUTHS_DEGREES), strict=True):
        lead_seconds = CAPSULES_METRES @ (np.cos(azimuth), np.sin(azimuth)) / SOUND_SPEED
        shifts = np.exp(2j * np.pi * np.outer(np.fft.rfftfreq(RATE, 1 / RATE), lead_seconds - 0.4))
        second[:, 1:5] += np.fft.irfft(np.fft.rfft(0.2 * sound)[:, None] * shifts, axis=0)
    soundfile.write(path, audio.reshape(-1, 6), RATE)
    return path


def vowels(time: np.ndarray) -> np.ndarray:
    """Two syllables, with a falling pitch and three gliding formants."""
    pitch, glide = 150 - 60 * time, np.sin(2 * np.pi * 3 * time)
    harmonics = np.arange(1, 40)[:, None]
    formants = (550 + 200 * glide, 1500 - 400 * glide, 2600 + 100 * glide)
    gains = sum(1 / (1 + ((harmonics * pitch - centre) / 90) ** 2) for centre in formants)
    waves = np.sin(2 * np.pi * harmonics * np.cumsum(pitch) / RATE) * (gains + 0.1) / harmonics
    return 2 * waves.sum(axis=0) * np.abs(np.sin(2 * np.pi * time / 0.55)) * (time < 0.55)


def run(*words: object, stdin: bytes = b"", status: int = 0) -> str:
    """What a command prints, or its error message if it is meant to fail."""
    command = [str(word) for word in (Path(sys.executable).with_name("keras-seld"), *words)]
    result = subprocess.run(command, input=stdin, capture_output=True)
    assert result.returncode == status, f"{' '.join(command)}\n{result.stderr.decode()}"
    return (result.stderr if status else result.stdout).decode()


def require_both_directions(azimuths_degrees: list[float]) -> None:
    errors = np.abs(np.subtract.outer(azimuths_degrees, AZIMUTHS_DEGREES))
    assert (errors < 15).any(axis=0).all(), f"found the azimuths {azimuths_degrees}"


def check_model(model: str, voices: Path) -> None:
    options = (*BOARD, "--any-sound")
    out = voices.with_name(model)
    run("predict", model, voices, *options, "--events", "--out", out)
    for name in ("voices.csv", "voices.events.csv"):
        require_both_directions(keras_seld.read_labels(out / name).azimuth_degrees.tolist())

    frames = run("stream", model, *options, stdin=voices.read_bytes()).splitlines()
    require_both_directions([json.loads(line)["azimuth"] for line in frames])
    changes = run("stream", model, *options, "--events", stdin=voices.read_bytes()).splitlines()
    require_both_directions([json.loads(line)["azimuth"] for line in changes])


def main(folder: Path) -> None:
    assert not any(map(find_spec, ("keras", "tensorflow", "scipy")))
    assert version("keras-seld-lite") == keras_seld.__version__
    time = np.arange(RATE) / RATE
    clap = np.random.default_rng(1).standard_normal(RATE) * np.exp(-40 * time)
    claps, voices = record(folder / "claps.wav", clap), record(folder / "voices.wav", vowels(time))
    assert "respeaker-usb" in run("devices")
    assert "positions fit" in run("calibrate", claps, *BOARD)

    models = sorted(Path(keras_seld.__file__).parent.glob("bundled/*.tflite"))
    assert models
    for model in models:
        check_model(model.stem, voices)

    for words in (("train", folder), ("export", "office")):
        (line,) = run(*words, "--out", folder / "new.tflite", status=1).splitlines()
        assert "install the full package" in line
    print("keras-seld-lite works")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(temporary))
