"""Running a written file against the Keras model."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from keras_seld.audio.conversion import convert
from keras_seld.inference.runners import ExportedRunner, KerasRunner
from keras_seld.labels.accdoa import AccdoaLayout
from keras_seld.model_spec import ModelInfo
from keras_seld.utils.errors import SELDError

Quantize: TypeAlias = Literal["float16", "int8"]

# The largest RMS deviation, and the largest fraction of frames and classes with other detections.
_TOLERANCES = {"float32": (1e-3, 0.005), "float16": (5e-3, 0.02), "int8": (0.05, 0.15)}
_RESAMPLING_TOLERANCE = (5e-3, 0.02)
_SAME_DETECTION = 0.15


@dataclass(frozen=True)
class ExportReport:
    """How an export compares with the Keras model. `export_model` returns it.

    `print` shows it as text.

    Attributes:
        path: The file or folder that was written.
        precision: How the weights are stored, such as `"float32"` or `"int8"`.
        size_bytes: The size of the file, or of the SavedModel's files together.
        window_seconds: The length of the input.
        largest_deviation: The largest difference in any value of `accdoa`. For a distance of over
            a metre, the difference is relative.
        rms_deviation: The root of the mean square of those differences.
        differing_share: The fraction of label frames and classes whose merged detections differ.
        latency_ms: The median time for one window; for TFLite, on one thread.

    Example:
        >>> model = keras_seld.build_model("crnn", classes=2, hidden_dim=8, num_blocks=1)
        >>> report = keras_seld.export_model(model, "saved_model", window_seconds=1)
        >>> report.rms_deviation < 1e-4
        True
        >>> print(report)
        saved_model: float32, ... MB
        deviation from Keras: ...
        latency: ... ms for 1 s (...x real time)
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
    """Compare the two on windows (1, samples, channels) as exported. Raise if they disagree."""
    info, network_rate = exported.info, source.info.sample_rate
    outputs, seconds = [], []
    for window in windows:
        start = time.perf_counter()
        outputs.append(exported.outputs(window))
        seconds.append(time.perf_counter() - start)
    accdoa, directions, confidences = (
        np.concatenate([output[name] for output in outputs])
        for name in ("accdoa", "directions", "confidences")
    )
    microphone, own = info.microphone, source.own_microphone
    extractor, rates = source.extractor(microphone), (info.sample_rate, network_rate)
    waveforms = (convert(window[0], microphone, *rates, extractor.microphone) for window in windows)
    expected = source.run(list(map(extractor.extract, waveforms)))
    if own.array:
        expected = info.layout.rotate(expected, microphone.rotation @ own.rotation.T)
    deviations = _deviations(accdoa, expected, info.layout)
    detections = directions * confidences[..., None]
    files = [draft] if draft.is_file() else [file for file in draft.rglob("*") if file.is_file()]
    report = ExportReport(
        path=str(path),
        precision=info.precision,
        size_bytes=sum(file.stat().st_size for file in files),
        window_seconds=info.window_samples / info.sample_rate,
        largest_deviation=float(np.abs(deviations).max()),
        rms_deviation=float(np.sqrt(np.mean(np.square(deviations)))),
        differing_share=_differing_fraction(detections, _decode(expected, info)),
        latency_ms=1000 * float(np.median(seconds)),
    )
    limits = np.array(_TOLERANCES[quantize or "float32"])
    if info.sample_rate != network_rate:
        limits = np.maximum(limits, _RESAMPLING_TOLERANCE)
    # Whatever quantisation does to `accdoa`, the file must decode that as the host would.
    decodes = _differing_fraction(detections, _decode(accdoa, info)) <= _TOLERANCES["float32"][1]
    if (
        not decodes
        or not (np.array([report.rms_deviation, report.differing_share]) <= limits).all()
    ):
        raise SELDError(
            f"the exported model disagrees with Keras, so nothing was written\n{report}"
        )
    return report


def _deviations(accdoa: np.ndarray, expected: np.ndarray, layout: AccdoaLayout) -> np.ndarray:
    """The differences. Those of distances over a metre are relative."""
    is_distance = np.zeros(layout.target_shape(1), bool)
    is_distance[..., 3:] = True
    scales = np.where(layout.to_output(is_distance), np.maximum(np.abs(expected), 1), 1)
    return (accdoa - expected) / scales


def _decode(accdoa: np.ndarray, info: ModelInfo) -> np.ndarray:
    merged = info.detect(accdoa)
    return merged["directions"] * merged["confidences"][..., None]


def _differing_fraction(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Detections are compared as sums, since which of several tracks holds one is arbitrary."""
    distances = np.linalg.norm(ours.sum(axis=-2) - theirs.sum(axis=-2), axis=-1)
    return float(np.mean(~(distances <= _SAME_DETECTION)))
