"""The audio on which an export is calibrated and checked."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soxr

from keras_seld.audio.acoustics import microphone_response, static_trajectory
from keras_seld.audio.array_file import is_device
from keras_seld.audio.mic_setup import MicSetup
from keras_seld.audio.microphones import AMBIX, MicArray, Microphone
from keras_seld.audio.reader import AudioReader
from keras_seld.audio.spans import read_spans
from keras_seld.datasets.layouts import Recording, find_audio
from keras_seld.model_spec import ModelInfo
from keras_seld.synthesis.generated import BUILT_IN_SOUNDS
from keras_seld.utils.constants import LABEL_FRAME_SAMPLES, LABEL_FRAMES_PER_SECOND, SAMPLE_RATE
from keras_seld.utils.errors import SELDError
from keras_seld.utils.geometry import normalize

_CALIBRATION_SECONDS = 300
_FEWEST_WINDOWS = 4


def recorded_windows(
    places: Sequence[Path], info: ModelInfo, *, declared: MicSetup | None
) -> list[np.ndarray]:
    """About five minutes of windows, spread over files and folders but not test folders."""
    if not places:
        return []
    files = [file for place in places for file in _training_audio(place, info.microphone)]
    if not files:
        raise SELDError("the calibration audio is all in test folders; name training audio")
    wanted = _CALIBRATION_SECONDS * LABEL_FRAMES_PER_SECOND // info.window_label_frames
    wanted = max(wanted, _FEWEST_WINDOWS)
    files = files[:: math.ceil(len(files) / wanted)]
    target = info.microphone if info.microphone.array else AMBIX
    readers = [AudioReader(file, declared=declared, default=info.microphone) for file in files]
    fitting = [audio for audio in readers if _can_calibrate(audio.microphone, target)]
    # A dataset may mix microphones, so only a file that was named has to fit.
    for audio, file in zip(readers, files, strict=True):
        if audio not in fitting and (file in places or not fitting):
            raise SELDError(f"{audio.name}: cannot calibrate an export for another microphone")
    windows = []
    for audio in fitting:
        audio.check_format()
        latest = max(audio.label_frames - info.window_label_frames, 0)
        count = min(wanted // len(fitting), latest // info.window_label_frames + 1)
        starts = ((np.arange(count) + 0.5) * latest / count).astype(int) * info.label_frame_samples
        spans = [(start, start + info.window_samples) for start in starts]
        blocks = audio.blocks(info.sample_rate, target)
        windows += [_as_input(span, info.microphone) for span in read_spans(blocks, spans)]
    return windows


def _can_calibrate(recorded: Microphone, target: Microphone) -> bool:
    if target.array:
        return is_device(recorded, target.array)
    return not isinstance(recorded, MicArray)


def generated_windows(info: ModelInfo) -> list[np.ndarray]:
    """A few windows of built-in sounds from random directions, over faint noise."""
    rng, response = np.random.default_rng(0), microphone_response(info.microphone.array)
    samples = info.window_label_frames * LABEL_FRAME_SAMPLES
    windows = []
    for _ in range(_FEWEST_WINDOWS):
        scene = np.zeros((samples, info.microphone.channel_count), np.float32)
        for make in BUILT_IN_SOUNDS.values():
            rest = scene[rng.integers(samples) :]
            sound = 0.03 * make(rng)[: len(rest)]
            trajectory = static_trajectory(normalize(rng.normal(size=3)))
            rest[: len(sound)] += response.render(sound, trajectory).T
        scene = soxr.resample(scene, SAMPLE_RATE, info.sample_rate)
        scene += 1e-3 * rng.standard_normal(scene.shape, np.float32)
        windows.append(_as_input(scene, info.microphone))
    return windows


def _training_audio(place: Path, microphone: Microphone) -> list[Path]:
    if not place.is_dir():
        return [place]
    found = find_audio(place, capsules=microphone.array is not None)
    return [audio for audio in found if Recording(place, audio, None).folder_split != "test"]


def _as_input(waveform: np.ndarray, microphone: Microphone) -> np.ndarray:
    """(1, samples, channels) as the device delivers them, from AmbiX or capsules' signals."""
    mixing = microphone.mixing_matrix(microphone.delivered_channels("the export"))
    return waveform[None] @ np.linalg.pinv(mixing)
