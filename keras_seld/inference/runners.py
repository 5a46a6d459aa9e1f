"""One interface to the model formats. Each imports its framework only when it is opened."""

import json
import os
import threading
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from keras_seld.audio.microphones import AMBIX, Ambisonics, Microphone
from keras_seld.bundled.lookup import model_path
from keras_seld.model_spec import INFO_FILE, ModelInfo, check_model_format
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import PathLike
from keras_seld.utils.geometry import FROM_AMBIX

if TYPE_CHECKING:
    import keras

Model: TypeAlias = "keras.Model | PathLike | Runner"

BATCH_WINDOWS = 6
"""How many windows are best given at once. Those of a minute then spread evenly over cores."""

_LARGEST_INFO_BYTES = 2**20


class Runner(ABC):
    """A model that is ready to run, whatever its format."""

    info: ModelInfo

    @property
    def device_rate(self) -> int:
        """The sample rate of the device that the model was made for."""
        return self.info.sample_rate

    @property
    def input_microphone(self) -> Microphone:
        """The format of the waveform that `run` takes."""
        return self.info.microphone.network_input

    @abstractmethod
    def run(self, waveform: np.ndarray, starts: Sequence[int]) -> np.ndarray:
        """Multi-ACCDOA (windows, label frames, width) for the windows at those label frames.

        The waveform is (samples, channels) at the model's rate, and holds every window whole. Its
        format is `input_microphone`. Several threads may call this at once.
        """


class KerasRunner(Runner):
    def __init__(self, model: "keras.Model") -> None:
        from keras_seld.models.building import with_output
        from keras_seld.models.storage import describe

        self.model = with_output(model)
        self.info = describe(self.model)
        self._in_use = threading.Lock()  # a Keras model has state; features need not wait for it

    @property
    def device_rate(self) -> int:
        return (self.info.array or self.info).sample_rate

    def run(self, waveform: np.ndarray, starts: Sequence[int]) -> np.ndarray:
        extractor = self.info.extractor
        features, step = extractor.extract(waveform), extractor.steps_per_label
        length = self.info.window_label_frames * step
        return self.run_features([features[start * step :][:length] for start in starts])

    def run_features(self, windows: Sequence[np.ndarray]) -> np.ndarray:
        """Batches come in two sizes only, since each new shape is compiled anew.

        The smaller is two: oneDNN convolves a single example a hundred times as slowly.
        """
        outputs, size = [], BATCH_WINDOWS if len(windows) > 2 else 2
        for start in range(0, len(windows), BATCH_WINDOWS):
            some = list(windows[start : start + BATCH_WINDOWS])
            filler = some[:1] * (size - len(some))
            batch = np.stack(some + filler)
            with self._in_use:
                output = self.model.predict_on_batch(batch)
            outputs.append(np.asarray(output, np.float32)[: len(some)])
        return np.concatenate(outputs)


class ExportedRunner(Runner):
    @property
    def input_microphone(self) -> Microphone:
        """A graph that converts A-format takes nothing else."""
        return AMBIX if isinstance(self.info.microphone, Ambisonics) else self.info.microphone

    @abstractmethod
    def outputs(self, waveform: np.ndarray) -> dict[str, np.ndarray]:
        """All outputs for one window (1, samples, channels) in the model's own channel order."""

    def run(self, waveform: np.ndarray, starts: Sequence[int]) -> np.ndarray:
        if isinstance(microphone := self.info.microphone, Ambisonics) and microphone != AMBIX:
            waveform = waveform @ FROM_AMBIX[microphone.order]
        firsts = [start * self.info.label_frame_samples for start in starts]
        windows = [waveform[None, first : first + self.info.window_samples] for first in firsts]
        return np.concatenate([self.outputs(window)["accdoa"] for window in windows])

    def _require_shapes(self, path: Path, shapes: Mapping[str, Sequence[int]]) -> None:
        """Raise unless the graph's input and outputs, by name, are what its `info` says."""
        info = self.info
        slots = (1, info.window_label_frames, len(info.classes), info.tracks)
        expected = {
            "waveform": (1, info.window_samples, info.microphone.channel_count),
            "accdoa": (1, info.window_label_frames, info.layout.width),
            "confidences": slots,
        }
        for name, shape in expected.items():
            if (found := tuple(map(int, shapes.get(name, ())))) != shape:
                raise SELDError(
                    f"{path}: by its {INFO_FILE}, {name} has the shape {shape}, but in the graph "
                    f"it has {found}; export the model again"
                )


class TFLiteRunner(ExportedRunner):
    """Each thread that calls it gets an interpreter, which scales better than one on all cores."""

    def __init__(self, path: Path) -> None:
        self.info, self._content = _exported_info(path), path.read_bytes()
        self._idle: SimpleQueue[Any] = SimpleQueue()
        try:
            detect = self._new_interpreter()
        except (ValueError, RuntimeError) as error:
            raise SELDError(f"{path}: cannot be opened: {error}") from None
        details = detect.get_input_details() | detect.get_output_details()
        self._require_shapes(path, {name: detail["shape"] for name, detail in details.items()})
        self._idle.put(detect)

    def outputs(self, waveform: np.ndarray) -> dict[str, np.ndarray]:
        try:
            detect = self._idle.get_nowait()
        except Empty:
            detect = self._new_interpreter()
        outputs = detect(waveform=np.ascontiguousarray(waveform))
        self._idle.put(detect)
        return outputs

    def _new_interpreter(self) -> Any:
        from ai_edge_litert.interpreter import Interpreter

        return Interpreter(model_content=self._content, num_threads=1).get_signature_runner()


class SavedModelRunner(ExportedRunner):
    def __init__(self, path: Path) -> None:
        import tensorflow as tf

        self.info = _exported_info(path)
        self._loaded = tf.saved_model.load(str(path))  # the signature alone would free the weights
        signature = self._loaded.signatures["serving_default"]
        specs = signature.structured_input_signature[1] | signature.structured_outputs
        self._require_shapes(path, {name: spec.shape for name, spec in specs.items()})

    def outputs(self, waveform: np.ndarray) -> dict[str, np.ndarray]:
        outputs = self._loaded.signatures["serving_default"](waveform=waveform)
        return {name: tensor.numpy() for name, tensor in outputs.items()}


def open_runner(model: Model) -> Runner:
    """Open a Keras model, a stored model in any format, or a bundled one."""
    if isinstance(model, Runner):
        return model
    if not isinstance(model, str | os.PathLike):
        return KerasRunner(model)
    path = model_path(model, ".tflite")
    if path.is_dir():
        return SavedModelRunner(path)
    if path.suffix.lower() == ".tflite":
        return TFLiteRunner(path)
    from keras_seld.models.storage import load_model

    return KerasRunner(load_model(path))


def model_info(model: Model) -> ModelInfo:
    """Tell a model's classes, thresholds and input.

    Args:
        model: A Keras model, the path of a model in any format, a run folder, or a bundled name.

    Returns:
        The `ModelInfo`.

    Raises:
        SELDError: If there is no such model, or it is damaged or of a later release.

    Example:
        >>> info = keras_seld.model_info("office")
        >>> len(info.classes), info.sample_rate, info.channels
        (11, 24000, 'ambix')
    """
    return open_runner(model).info


def _exported_info(path: Path) -> ModelInfo:
    try:
        folder: Any = path / "assets.extra" if path.is_dir() else zipfile.Path(path)
        with (folder / INFO_FILE).open("rb") as file:
            content = file.read(_LARGEST_INFO_BYTES + 1)
    except (OSError, KeyError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise SELDError(f"{path}: is cut off, or was not exported by keras_seld") from None
    if len(content) > _LARGEST_INFO_BYTES:
        raise _damaged(path, "it is far too long")
    try:
        values = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise _damaged(path, error) from None
    if not isinstance(values, dict):
        raise _damaged(path, "it is not a JSON object")
    if isinstance(version := values.get("format_version"), int):
        check_model_format(version)
    return ModelInfo.parse(values, origin=f"{path}: {INFO_FILE}")


def _damaged(path: Path, cause: object) -> SELDError:
    return SELDError(f"{path}: its {INFO_FILE} is damaged ({cause}); export the model again")
