"""`export_model`: checking the request, and writing a verified file on the TensorFlow backend."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import keras
from pydantic import Field

from keras_seld.audio.microphones import Channels, ChannelsSetting, as_microphone
from keras_seld.bundled.lookup import model_path
from keras_seld.export.sample_audio import generated_windows, recorded_windows
from keras_seld.export.verification import ExportReport, verify
from keras_seld.inference.runners import KerasRunner, SavedModelRunner, TFLiteRunner
from keras_seld.models.building import with_output
from keras_seld.models.copies import with_precision
from keras_seld.models.storage import load_model, save_model
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import PathLike, atomic_output, refuse_to_replace
from keras_seld.utils.settings import Settings

_WINDOWS_TO_VERIFY = 12


class ExportRequest(Settings):
    path: Path
    quantize: Literal["float16", "int8"] | None
    calibration: tuple[Path, ...]
    window_seconds: Annotated[float, Field(ge=0.1, le=120)] | None
    sample_rate: Annotated[int, Field(ge=8000, le=192_000, multiple_of=50)] | None
    channels: ChannelsSetting | None


def export_model(
    model: keras.Model | PathLike,
    path: PathLike,
    *,
    quantize: Literal["float16", "int8"] | None = None,
    calibration: PathLike | Sequence[PathLike] = (),
    window_seconds: float | None = None,
    sample_rate: int | None = None,
    channels: Channels | None = None,
    overwrite: bool = False,
) -> ExportReport:
    """Write a model that takes the raw waveform and gives merged detections.

    The file is run against the Keras model first, and is not written if they disagree.

    Args:
        model: A Keras model of any backend and precision, or anything that `load_model` opens.
        path: Ends in `.tflite` for TFLite, or has no suffix for a SavedModel folder.
        quantize: For TFLite. "int8" without calibration audio quantises the weights only.
        calibration: Typical recordings or folders of them, which also serve for the check. They
            are AmbiX, unless the input is an array's signals.
        window_seconds: The fixed length of the input; by default that of the training clips.
        sample_rate: Of the input, in Hz; by default 24 kHz, or the array's. Resampling is built in.
        channels: What the input of an ambisonic model holds, as for `predict`; by default AmbiX.
        overwrite: Whether to replace an earlier export.
    """
    request = ExportRequest.parse(
        {
            "path": path,
            "quantize": quantize,
            "calibration": [calibration]
            if isinstance(calibration, str | os.PathLike)
            else calibration,
            "window_seconds": window_seconds,
            "sample_rate": sample_rate,
            "channels": channels,
        },
        origin="export",
    )
    sources = [] if isinstance(model, keras.Model) else [model_path(model, ".keras")]
    _check_path(request, [*sources, *request.calibration], overwrite=overwrite)
    model = with_precision(with_output(load_model(sources[0]) if sources else model), "float32")
    if keras.backend.backend() == "tensorflow":
        return export_on_tensorflow(model, request)
    return _export_in_subprocess(model, request)


def export_on_tensorflow(model: keras.Model, request: ExportRequest) -> ExportReport:
    from keras_seld.export.graph import write_saved_model
    from keras_seld.export.tflite import write_tflite

    source = KerasRunner(model)
    if request.window_seconds:
        frames = round(request.window_seconds * LABEL_FRAMES_PER_SECOND)
        source.info = source.info.model_copy(update={"window_label_frames": frames})
    microphone = as_microphone(request.channels or source.info.channels, source.info.array)
    source.input_microphone.require_convertible(microphone)
    weights_only = request.quantize == "int8" and not request.calibration
    precision = (
        "int8 weights only, for want of calibration audio" if weights_only else request.quantize
    )
    info = source.info.model_copy(
        update={
            "sample_rate": request.sample_rate or source.device_rate,
            "channels": microphone.setting,
            "precision": precision or "float32",
        }
    )
    info.warn_of_rate("the export", info.sample_rate)
    recorded = recorded_windows(request.calibration, info) if request.calibration else []
    windows = recorded[:: len(recorded) // _WINDOWS_TO_VERIFY + 1] or generated_windows(info)
    with atomic_output(request.path) as draft:
        if request.path.suffix:
            write_tflite(model, info, draft, quantize=request.quantize, calibration=recorded)
        else:
            write_saved_model(model, info, draft)
        exported = TFLiteRunner(draft) if draft.is_file() else SavedModelRunner(draft)
        report = verify(
            exported, source, windows, quantize=request.quantize, draft=draft, path=request.path
        )
        del exported  # Windows cannot move a file that is open
    return report


def _check_path(request: ExportRequest, inputs: Sequence[Path], *, overwrite: bool) -> None:
    path = request.path
    if path.suffix.lower() not in (".tflite", ""):
        raise SELDError(f"{path}: must end in .tflite, or have no suffix for a SavedModel")
    if request.quantize and not path.suffix:
        raise SELDError(f"{path}: only TFLite files can be quantised")
    refuse_to_replace([path], overwrite=overwrite, inputs=inputs)
    own = {"saved_model.pb", "fingerprint.pb", "variables", "assets", "assets.extra"}
    if path.exists() and path.is_dir() == bool(path.suffix):
        raise SELDError(f"{path}: is not an earlier export, so it is not replaced")
    if path.is_dir() and not {entry.name for entry in path.iterdir()} <= own:
        raise SELDError(f"{path}: holds more than a SavedModel, so it is not replaced")


def _export_in_subprocess(model: keras.Model, request: ExportRequest) -> ExportReport:
    """Keras cannot change its backend once it is imported."""
    with tempfile.TemporaryDirectory() as folder:
        source, answer = Path(folder) / "model.keras", Path(folder) / "answer.json"
        save_model(model, source)
        process = subprocess.run(
            [sys.executable, "-m", "keras_seld.export", source, request.model_dump_json(), answer],
            env=os.environ | {"KERAS_BACKEND": "tensorflow"},
            capture_output=True,
            text=True,
        )
        result = json.loads(answer.read_text()) if answer.exists() else None
    if not isinstance(result, dict):
        raise SELDError(result or f"export on TensorFlow failed: {process.stderr.strip()[-500:]}")
    return ExportReport(**result)
