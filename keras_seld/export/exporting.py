"""`export_model`: from a request to a checked file in its place."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import keras
from pydantic import Field

from keras_seld.architectures import CUSTOM_ARCHITECTURE, architecture_names, get_architecture
from keras_seld.audio.channels import Channels
from keras_seld.audio.microphones import MicArray, Microphone
from keras_seld.bundled.lookup import model_path
from keras_seld.export.conversion import ExportJob, convert_model
from keras_seld.export.destination import install, require_destination
from keras_seld.export.sample_audio import generated_windows, recorded_windows
from keras_seld.export.verification import ExportReport, Quantize
from keras_seld.inference.ensemble import Ensemble, Listener
from keras_seld.model_spec import ModelInfo
from keras_seld.models.building import with_output
from keras_seld.models.copies import with_precision
from keras_seld.models.storage import load_model
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND, MAX_WINDOW_SECONDS
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import PathLike
from keras_seld.utils.settings import Settings

_WINDOWS_TO_VERIFY = 12


class _Request(Settings):
    path: Path
    quantize: Quantize | None
    calibration: tuple[Path, ...]
    window_seconds: Annotated[float, Field(ge=0.1, le=MAX_WINDOW_SECONDS)] | None
    sample_rate: Annotated[int, Field(ge=8000, le=192_000, multiple_of=50)] | None


def export_model(
    model: keras.Model | PathLike,
    path: PathLike,
    *,
    quantize: Quantize | None = None,
    calibration: PathLike | Sequence[PathLike] = (),
    window_seconds: float | None = None,
    sample_rate: int | None = None,
    channels: Channels | None = None,
    overwrite: bool = False,
) -> ExportReport:
    """Write a TFLite file or a SavedModel that takes the raw waveform and gives merged detections.

    The export is run against the Keras model first, and is not written if they disagree.

    Args:
        model: A Keras model of any backend and precision, or anything that `load_model` opens.
            It may take features or the waveform.
        path: A name that ends in `.tflite`, or a folder with no suffix for a SavedModel. Other
            files in that folder stay as they are.
        quantize: `"float16"` or `"int8"`, for TFLite. Without calibration audio, `"int8"`
            quantises the weights only. Defaults to `None`, for float32.
        calibration: Typical recordings, or folders of them. They set the ranges of int8
            activations, and any export is checked on them. Their format is `channels`, or else
            what their header or suffix says, or else the model's. By default, the check is on
            generated sounds.
        window_seconds: The fixed length of the input, from 0.1 to 120 s. Defaults to that of the
            training clips.
        sample_rate: The rate of the input in Hz, a multiple of 50 from 8000 to 192000. Resampling
            is built in. Defaults to the rate of the model's array, or else of its features.
        channels: The microphone that the input comes from, as `keras_seld.microphone` takes it.
            Its conversion is built in. Defaults to the one that the model was trained on.
        overwrite: Whether to replace an earlier export. No other file is ever replaced. Defaults
            to `False`.

    Returns:
        An `ExportReport`, with the size, the latency and the deviation from Keras.

    Raises:
        SELDError: If an option does not fit the model, the path is taken or cannot be written, the
            network does not convert, or the export disagrees with it.

    Example:
        >>> model = keras_seld.build_model("crnn", classes=2, hidden_dim=8, num_blocks=1)
        >>> report = keras_seld.export_model(model, "model.tflite", sample_rate=48000)
        >>> report.precision, keras_seld.model_info("model.tflite").window_samples
        ('float32', 240000)
    """
    values = {
        "path": path,
        "quantize": quantize,
        "calibration": [calibration] if isinstance(calibration, str | os.PathLike) else calibration,
        "window_seconds": window_seconds,
        "sample_rate": sample_rate,
    }
    request = _Request.parse(values, origin="export")
    path, suffix = request.path, request.path.suffix.lower()
    if suffix not in (".tflite", ""):
        raise SELDError(f"{path}: must end in .tflite, or have no suffix for a SavedModel")
    if request.quantize and not suffix:
        raise SELDError(f"{path}: only TFLite files can be quantised")
    sources = [] if isinstance(model, keras.Model) else [model_path(model, ".keras")]
    require_destination(path, overwrite=overwrite, inputs=[*sources, *request.calibration])

    with keras.device("cpu"), tempfile.TemporaryDirectory() as folder:
        copy = with_precision(with_output(load_model(sources[0]) if sources else model), "float32")
        job = _plan(request, channels, copy, Path(folder) / f"model{suffix}")
        try:
            report = convert_model(copy, job)
        except OSError as error:
            raise SELDError(
                f"{path}: cannot be prepared in {tempfile.gettempdir()}: {error.strerror or error}"
                "; free some space there, or name another folder in TMPDIR"
            ) from error
        try:
            install(job.draft, path, overwrite=overwrite)
        except OSError as error:
            raise SELDError(f"{path}: cannot be written: {error.strerror or error}") from error
    return report


def _plan(
    request: _Request, channels: Channels | None, model: keras.Model, draft: Path
) -> ExportJob:
    ensemble = Ensemble(model)
    source, microphone = ensemble.info, ensemble.microphone(channels)
    Listener(ensemble, microphone)  # which refuses a microphone that the network cannot take
    microphone.delivered_channels("the export")
    info = _exported_info(request, microphone, source)
    info.warn_of_rate("the export", microphone, info.sample_rate)
    recorded = recorded_windows(request.calibration, info, declared=ensemble.declared(channels))
    known = source.architecture in architecture_names()
    architecture = get_architecture(source.architecture if known else CUSTOM_ARCHITECTURE)
    return ExportJob(
        path=request.path,
        draft=draft,
        info=info,
        quantize=request.quantize,
        float_layers=tuple(architecture.float_layers),
        calibration=recorded if request.quantize == "int8" else (),
        test_windows=recorded[:: len(recorded) // _WINDOWS_TO_VERIFY + 1]
        or generated_windows(info),
    )


def _exported_info(request: _Request, microphone: Microphone, source: ModelInfo) -> ModelInfo:
    precision: str = request.quantize or "float32"
    if precision == "int8" and not request.calibration:
        precision = "int8 weights only, for want of calibration audio"
    device = microphone if isinstance(microphone, MicArray) else source
    frames = round((request.window_seconds or 0) * LABEL_FRAMES_PER_SECOND)
    return source.model_copy(
        update={
            "window_label_frames": frames or source.window_label_frames,
            "sample_rate": request.sample_rate or device.sample_rate,
            "channels": microphone.setting,
            "precision": precision,
        }
    )
