"""The audio on which an export is calibrated and checked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soxr

from keras_seld.audio.acoustics import microphone_response, static_trajectory
from keras_seld.audio.microphones import AMBIX
from keras_seld.audio.reader import AudioReader
from keras_seld.datasets.layouts import Recording, find_audio
from keras_seld.inference.windows import read_spans
from keras_seld.model_spec import ModelInfo
from keras_seld.synthesis.generated import BUILT_IN_SOUNDS
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND, SAMPLE_RATE
from keras_seld.utils.errors import SELDError
from keras_seld.utils.geometry import FROM_AMBIX, normalize

_CALIBRATION_SECONDS = 300
_GENERATED_WINDOWS = 4


def recorded_windows(places: Sequence[Path], info: ModelInfo) -> list[np.ndarray]:
    """About five minutes of windows, spread over files and folders but not test folders."""
    files = []
    for place in places:
        if place.is_dir():
            found = (
                Recording(place, audio, None)
                for audio in find_audio(place, capsules=bool(info.microphone.array))
            )
            files += [recording.audio for recording in found if recording.folder_split != "test"]
        else:
            files.append(place)
    if not files:
        raise SELDError("the calibration audio is all in test folders; name training audio")
    wanted = max(_CALIBRATION_SECONDS * LABEL_FRAMES_PER_SECOND // info.window_label_frames, 4)
    files = files[:: -(-len(files) // wanted)]
    windows = []
    for audio in (AudioReader(file, default=info.microphone.array or AMBIX) for file in files):
        latest = max(audio.label_frames - info.window_label_frames, 0)
        count = min(wanted // len(files), latest // info.window_label_frames + 1)
        starts = ((np.arange(count) + 0.5) * latest / count).astype(int) * info.label_frame_samples
        spans = [(start, start + info.window_samples) for start in starts]
        windows += [
            _in_device_order(span, info)
            for span in read_spans(audio.blocks(info.sample_rate), spans)
        ]
        if cause := audio.stats.other_format:
            raise SELDError(f"{audio.name}: cannot calibrate this export, as it {cause}")
    return windows


def generated_windows(info: ModelInfo) -> list[np.ndarray]:
    """A few windows of built-in sounds from random directions, over faint noise."""
    rng, hearing = np.random.default_rng(0), microphone_response(info.microphone.array)
    samples = info.window_samples * SAMPLE_RATE // info.sample_rate
    windows = []
    for _ in range(_GENERATED_WINDOWS):
        scene = 1e-3 * rng.standard_normal((samples, 4))
        for make in BUILT_IN_SOUNDS.values():
            place = scene[rng.integers(samples) :]
            sound = 0.03 * make(rng)[: len(place)]
            place[: len(sound)] += hearing.render(
                sound, static_trajectory(normalize(rng.normal(size=3)))
            ).T
        resampled = soxr.resample(scene.astype(np.float32), SAMPLE_RATE, info.sample_rate)
        windows.append(_in_device_order(resampled, info))
    return windows


def _in_device_order(waveform: np.ndarray, info: ModelInfo) -> np.ndarray:
    return (waveform if info.microphone.array else waveform @ FROM_AMBIX[str(info.channels)])[None]
