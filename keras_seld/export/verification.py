"""Running a written file against the Keras model."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_seld.audio.conversion import convert
from keras_seld.inference.runners import ExportedRunner, KerasRunner
from keras_seld.model_spec import ModelInfo
from keras_seld.utils.constants import SAMPLE_RATE
from keras_seld.utils.errors import SELDError

# The largest root-mean-square deviation, and share of frames and classes with other detections.
_TOLERANCES = {"float32": (1e-3, 0.005), "float16": (5e-3, 0.02), "int8": (0.05, 0.15)}
_RESAMPLING_TOLERANCE = (5e-3, 0.02)
_SAME_DETECTION = 0.15


@dataclass(frozen=True)
class ExportReport:
    """How a written file compares with the Keras model. `print` shows it as text.

    Attributes:
        largest_deviation: Of any value of `accdoa`; relative, for distances over a metre.
        rms_deviation: Likewise, as the root of the mean square.
        differing_share: The share of frames and classes whose merged detections differ.
        latency_ms: For one window; for TFLite, on one thread.
    """

    path: str
    precision: str
    size_bytes: int
    window_seconds: float
    largest_deviation: float
    rms_deviation: float
    differing_share: float
    latency_ms: float

    def __str__(self) -> str:
        speed = 1000 * self.window_seconds / self.latency_ms
        return (
            f"{self.path}: {self.precision}, {self.size_bytes / 1e6:.2f} MB\n"
            f"deviation from Keras: {self.largest_deviation:.2g} at most, "
            f"{self.rms_deviation:.2g} RMS; other detections in {self.differing_share:.2%} of "
            "frames and classes\n"
            f"latency: {self.latency_ms:.1f} ms for {self.window_seconds:g} s "
            f"({speed:.0f}x real time)"
        )


def verify(
    exported: ExportedRunner,
    source: KerasRunner,
    windows: Sequence[np.ndarray],
    *,
    quantize: str | None,
    draft: Path,
    path: Path,
) -> ExportReport:
    """Compare the two on windows (1, samples, 4) in the file's format. Raise if they disagree."""
    info = exported.info
    outputs, seconds = [], []
    for window in windows:
        start = time.perf_counter()
        outputs.append(exported.outputs(window))
        seconds.append(time.perf_counter() - start)
    accdoa, directions, confidences = (
        np.concatenate([output[name] for output in outputs])
        for name in ("accdoa", "directions", "confidences")
    )
    inputs = (convert(w[0], info.microphone, info.sample_rate, SAMPLE_RATE) for w in windows)
    expected = np.concatenate([source.run(waveform, [0]) for waveform in inputs])
    deviations = accdoa - expected
    if info.distance:
        deviations /= np.maximum(np.abs(expected), 1)
    detections = directions * confidences[..., None]
    files = [draft] if draft.is_file() else [file for file in draft.rglob("*") if file.is_file()]
    report = ExportReport(
        path=str(path),
        precision=info.precision,
        size_bytes=sum(file.stat().st_size for file in files),
        window_seconds=info.window_samples / info.sample_rate,
        largest_deviation=float(np.abs(deviations).max()),
        rms_deviation=float(np.sqrt(np.mean(np.square(deviations)))),
        differing_share=_differing_share(detections, _decode(expected, info)),
        latency_ms=1000 * float(np.median(seconds)),
    )
    limits = np.array(_TOLERANCES[quantize or "float32"])
    limits = (
        np.maximum(limits, _RESAMPLING_TOLERANCE) if info.sample_rate != SAMPLE_RATE else limits
    )
    # Whatever quantisation does to `accdoa`, the file must decode that as the host would.
    decodes = _differing_share(detections, _decode(accdoa, info)) <= _TOLERANCES["float32"][1]
    if (
        not decodes
        or not (np.array([report.rms_deviation, report.differing_share]) <= limits).all()
    ):
        raise SELDError(
            f"the exported model disagrees with Keras, so nothing was written\n{report}"
        )
    return report


def _decode(accdoa: np.ndarray, info: ModelInfo) -> np.ndarray:
    merged = info.layout.detect(accdoa, info.thresholds, info.smoothing_frames)
    return merged["directions"] * merged["confidences"][..., None]


def _differing_share(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Detections are compared as sums, since which of several tracks holds one is arbitrary."""
    distances = np.linalg.norm(ours.sum(axis=-2) - theirs.sum(axis=-2), axis=-1)
    return float(np.mean(~(distances <= _SAME_DETECTION)))
