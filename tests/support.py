"""Scenes, datasets and models that are small enough for tests, and whose truth is known."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile

from keras_seld import Config, Events
from keras_seld.audio.microphones import AMBIX
from keras_seld.features import DEFAULT_FEATURES, spectral_extractor

RATE = 24_000
CLASSES = ["low", "high"]
ROOT = Path(__file__).parent.parent

SQUARE = [(0.03, 0.03, 0), (-0.03, 0.03, 0), (-0.03, -0.03, 0), (0.03, -0.03, 0)]

TINY = {
    "conv_conformer": {
        "filters": [4, 4, 4],
        "hidden_dim": 8,
        "num_blocks": 1,
        "num_heads": 2,
        "kernel_size": 3,
        "dense_dim": 8,
    },
    "crnn": {"filters": [4, 4, 4], "hidden_dim": 8, "dense_dim": 8},
    "equivariant": {
        "filters": [8, 8, 8],
        "hidden_dim": 16,
        "num_blocks": 1,
        "num_heads": 2,
        "kernel_size": 3,
    },
}


def tiny_config(name="crnn", **changes):
    base = Config(
        model={"name": name, **TINY[name]},
        data={"clip_seconds": 1},
        training={"epochs": 2, "batch_size": 4},
    )
    return base.updated(**changes)


def extract_features(waveform, microphone=AMBIX, settings=DEFAULT_FEATURES):
    return spectral_extractor(microphone, settings).extract(waveform)


def gains(azimuth, elevation):
    """W, Y, Z, X of a plane wave, written out apart from the package's own geometry."""
    a, e = np.radians(azimuth), np.radians(elevation)
    return np.array([1, np.sin(a) * np.cos(e), np.sin(e), np.cos(a) * np.cos(e)])


def plane_wave(azimuth, elevation, seconds=1.0, seed=0):
    noise = np.random.default_rng(seed).standard_normal((round(seconds * RATE), 1))
    return (0.05 * noise * gains(azimuth, elevation)).astype(np.float32)


def delayed_wave(sound, positions, direction):
    """(samples, capsules) at omnidirectional capsules: the nearer to the source, the earlier."""
    seconds = (np.array(positions) - np.mean(positions, axis=0)) @ direction / 343
    shifts = np.exp(2j * np.pi * np.outer(np.fft.rfftfreq(len(sound), 1 / RATE), seconds))
    return np.fft.irfft(np.fft.rfft(sound)[:, None] * shifts, axis=0).astype(np.float32)


def scene(seconds=4.0, seed=0):
    """Bursts of low or high noise, one at a time: the audio, and rows as in a DCASE file."""
    rng = np.random.default_rng(seed)
    audio = 3e-4 * rng.standard_normal((round(seconds * RATE), 4))
    rows = []
    for number, start in enumerate(range(0, int(seconds * 10) - 3, 6)):
        label, azimuth, elevation = (
            (number + seed) % 2,
            rng.integers(-179, 180),
            rng.integers(-60, 61),
        )
        spectrum = np.fft.rfft(rng.standard_normal(9600))
        spectrum[slice(0, 1600) if label else slice(1600, None)] = 0
        spectrum[3000:] = 0
        audio[start * 2400 :][:9600] += (
            0.1 * np.fft.irfft(spectrum)[:, None] * gains(azimuth, elevation)
        )
        rows += [(start + k, label, 0, azimuth, elevation) for k in range(4)]
    return audio.astype(np.float32), np.array(rows, int).reshape(-1, 5)


def write_recording(audio_path, labels_path=None, seconds=4.0, seed=0):
    audio, rows = scene(seconds, seed)
    labels_path = labels_path or audio_path.with_suffix(".csv")
    for path in (audio_path, labels_path):
        path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(audio_path, audio, RATE)
    np.savetxt(labels_path, rows, fmt="%d", delimiter=",")


def write_dataset(root, train=4, test=2, seconds=4.0, site="", first_seed=0):
    """The DCASE 2022 layout, with a room for each recording."""
    for number in range(train + test):
        fold, folder = (3, f"dev-train{site}") if number < train else (4, f"dev-test{site}")
        name = f"{folder}/fold{fold}_room{number}_mix001"
        paths = root / f"foa_dev/{name}.wav", root / f"metadata_dev/{name}.csv"
        write_recording(*paths, seconds, first_seed + number)
    if not site:
        (root / "classes.txt").write_text("\n".join(CLASSES))
    return root


def events_of(rows):
    return Events.from_polar(*np.reshape(rows, (-1, 5)).T)


def assert_same_events(first, second, atol=1e-6):
    np.testing.assert_array_equal(first.frame, second.frame)
    np.testing.assert_array_equal(first.class_index, second.class_index)
    np.testing.assert_allclose(first.direction, second.direction, atol=atol)


def python(*arguments, without=(), **environment):
    """Run Python in a new process, in which the named packages seem not to be installed."""
    arguments = list(map(str, arguments))
    if without:
        hide = f"import sys; sys.modules.update(dict.fromkeys({list(without)}))\n"
        if arguments[0] == "-m":
            hide += f"import runpy; runpy.run_module({arguments[1]!r}, run_name='__main__')"
        arguments = ["-c", hide + (arguments[1] if arguments[0] == "-c" else ""), *arguments[2:]]
    return subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
