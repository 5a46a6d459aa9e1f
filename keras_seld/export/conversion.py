"""Writing and checking an export on the TensorFlow backend, in another process if need be."""

import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np

from keras_seld.export.verification import ExportReport, Quantize, verify
from keras_seld.inference.runners import KerasRunner, SavedModelRunner, TFLiteRunner
from keras_seld.model_spec import ModelInfo
from keras_seld.models.storage import load_model, save_model
from keras_seld.utils.errors import SELDError

_MODEL_FILE, _JOB_FILE, _RESULT_FILE = "source.keras", "job.pickle", "result.pickle"


@dataclass(frozen=True, kw_only=True)
class ExportJob:
    """All that a conversion needs beside the model.

    Attributes:
        path: Where the export will go. Only messages use it.
        draft: Where to write it: a `.tflite` file, or a folder for a SavedModel.
        info: What the export will say of itself.
        float_layers: Patterns for the names of the layers that go on computing in float.
        calibration: Windows (1, samples, channels) in the export's format, for int8 activations.
        test_windows: Such windows, on which the export is compared with the model.
    """

    path: Path
    draft: Path
    info: ModelInfo
    quantize: Quantize | None
    float_layers: Sequence[str]
    calibration: Sequence[np.ndarray]
    test_windows: Sequence[np.ndarray]


def convert_model(model: keras.Model, job: ExportJob) -> ExportReport:
    """Write the draft and check it. The model must be a copy, since its layers are changed."""
    if keras.backend.backend() != "tensorflow":
        return _convert_in_subprocess(model, job)

    from keras_seld.export.graph import write_saved_model
    from keras_seld.export.layers import prepare_layers
    from keras_seld.export.tflite import write_tflite

    source = KerasRunner(model)
    source.info = source.info.updated(window_label_frames=job.info.window_label_frames)
    prepare_layers(model, job.float_layers)
    exported: TFLiteRunner | SavedModelRunner
    if job.draft.suffix:
        write_tflite(model, job.info, job.draft, quantize=job.quantize, calibration=job.calibration)
        exported = TFLiteRunner(job.draft)
    else:
        write_saved_model(model, job.info, job.draft)
        exported = SavedModelRunner(job.draft)
    return verify(
        exported, source, job.test_windows, quantize=job.quantize, draft=job.draft, path=job.path
    )


def convert_stored_job(folder: Path) -> None:
    """The other process's part: leave the report, or the error, beside the job."""
    job = pickle.loads((folder / _JOB_FILE).read_bytes())
    result: ExportReport | Exception
    try:
        result = convert_model(load_model(folder / _MODEL_FILE), job)
    except (SELDError, OSError) as error:
        result = error
    (folder / _RESULT_FILE).write_bytes(pickle.dumps(result))


def _convert_in_subprocess(model: keras.Model, job: ExportJob) -> ExportReport:
    """Keras cannot change its backend once it is imported."""
    folder = job.draft.parent
    save_model(model, folder / _MODEL_FILE)
    (folder / _JOB_FILE).write_bytes(pickle.dumps(job))
    process = subprocess.run(
        [sys.executable, "-m", "keras_seld.export", folder],
        env=os.environ | {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "-1"},
        capture_output=True,
        text=True,
        errors="backslashreplace",
    )
    if process.returncode:
        raise SELDError(
            f"export on TensorFlow failed with status {process.returncode}: "
            f"{process.stderr.strip()[-500:]}"
        )
    result = pickle.loads((folder / _RESULT_FILE).read_bytes())
    if isinstance(result, Exception):
        raise result
    return result
