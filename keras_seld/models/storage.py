"""Keras models to and from `.keras` files."""

import zipfile
from pathlib import Path

import keras
import numpy as np

from keras_seld.bundled.lookup import model_path
from keras_seld.labels.unnamed import OTHER
from keras_seld.layers import SourceHead
from keras_seld.model_spec import ModelInfo
from keras_seld.models.building import model_inputs, output_layer, with_output
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import PathLike, atomic_output


def load_model(model: PathLike) -> keras.Model:
    """Open a stored Keras model, on any backend.

    Args:
        model: A `.keras` file, a run folder, or the name of a bundled model.

    Returns:
        The `keras.Model`, uncompiled.

    Raises:
        SELDError: If there is no such model, or it is damaged or of a later release.

    Example:
        >>> keras_seld.load_model("office").name
        'equivariant'
    """
    path = model_path(model, ".keras")
    if path.suffix != ".keras":
        raise SELDError(f"{path}: only a .keras file can be opened as a Keras model")
    if not zipfile.is_zipfile(path):
        raise SELDError(f"{path}: is cut off, or not a Keras model")
    try:
        return keras.saving.load_model(path, compile=False)
    except (TypeError, ValueError, KeyError, OSError, zipfile.BadZipFile) as error:
        cause: BaseException = error
        while (deeper := cause.__cause__ or cause.__context__) is not None:
            cause = deeper
        raise SELDError(f"{path}: cannot be opened: {str(cause).splitlines()[0][:300]}") from error


def save_model(model: keras.Model, path: Path) -> None:
    """Replace the file, all at once."""
    with atomic_output(path) as draft:
        model.save(draft)


def describe(model: keras.Model) -> ModelInfo:
    """What a Keras model's last layer says of it."""
    output = output_layer(with_output(model))
    assert output is not None
    values = {
        "architecture": model.name,
        "classes": output.layout.classes,
        "tracks": output.layout.tracks,
        "distance": output.layout.distance,
        "thresholds": output.thresholds.numpy().astype(float).round(6).tolist(),
        "smoothing_frames": int(np.round(output.smoothing_frames.numpy())),
        "tracker": output.tracker,
        "unnamed_as_other": OTHER in output.layout.classes
        and any(isinstance(layer, SourceHead) for layer in model.layers),
        "window_label_frames": output.window_label_frames,
        "window_overlap": output.window_overlap,
        "sample_rate": output.features.sample_rate,
        "channels": output.microphone.setting,
        "array": output.array,
        "inputs": model_inputs(model),
        "features": output.features.to_stored(),
        "parameters": model.count_params(),
    }
    return ModelInfo.parse(values, origin=model.name)
