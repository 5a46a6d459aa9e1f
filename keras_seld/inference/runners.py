"""One interface to the model formats. Each imports its framework only when it is opened."""

import json
import os
import threading
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from keras_seld.audio.microphones import AMBIX, MicArray, Microphone
from keras_seld.bundled.lookup import model_path
from keras_seld.features import (
    WAVEFORM_ONLY,
    FeatureExtractor,
    WaveformExtractor,
    feature_extractor,
)
from keras_seld.model_spec import INFO_FILE, ModelInfo, check_model_format
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import PathLike

if TYPE_CHECKING:
    import keras

Model: TypeAlias = "keras.Model | PathLike | Runner"

BATCH_WINDOWS = 4
"""How many windows are best given at once. Those of a minute then spread evenly over cores."""

_LARGEST_INFO_BYTES = 2**20


class Runner(ABC):
    """A network that is ready to run, whatever its format.

    Attributes:
        file: The file that holds its weights, if it was opened from one.
    """

    info: ModelInfo
    file: Path | None = None

    @property
    def device_rate(self) -> int:
        """The sample rate of the device that the model was made for."""
        return self.info.sample_rate

    @property
    def own_microphone(self) -> Microphone:
        """The format that the network itself is for: AmbiX, or one array."""
        return self.info.array or AMBIX

    def extractor(self, microphone: Microphone) -> FeatureExtractor:
        """What gives `run` its input, from a microphone that `own_microphone` has adapted."""
        info = self.info
        return feature_extractor(info.array or microphone, info.feature_settings, info.inputs)

    @abstractmethod
    def run(self, windows: Sequence[np.ndarray]) -> np.ndarray:
        """Multi-ACCDOA (windows, label frames, width). Several threads may call this at once."""


class KerasRunner(Runner):
    def __init__(self, model: "keras.Model") -> None:
        from keras_seld.models.building import with_output
        from keras_seld.models.storage import describe

        self.model = with_output(model)
        self.info = describe(self.model)
        self._in_use = threading.Lock()  # a Keras model has state; features need not wait for it

    @property
    def device_rate(self) -> int:
        microphone = self.info.microphone
        return (microphone if isinstance(microphone, MicArray) else self.info).sample_rate

    def run(self, windows: Sequence[np.ndarray]) -> np.ndarray:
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
    """It runs the network alone if the export allows that, and else the whole graph."""

    _takes_features: bool

    @property
    def own_microphone(self) -> Microphone:
        """A whole graph that takes the signals of capsules takes nothing else."""
        if self._takes_features:
            return super().own_microphone
        array = self.info.microphone.array
        return array.updated(features="gcc_phat") if array else AMBIX

    def extractor(self, microphone: Microphone) -> FeatureExtractor:
        if self._takes_features:
            return super().extractor(microphone)
        if isinstance(microphone, MicArray) and microphone.gives_ambisonic_features:
            raise SELDError(WAVEFORM_ONLY)
        settings = self.info.feature_settings.model_copy(
            update={"sample_rate": self.info.sample_rate}
        )
        return WaveformExtractor(self.own_microphone, settings)

    def run(self, windows: Sequence[np.ndarray]) -> np.ndarray:
        if self._takes_features:
            return np.concatenate([self._network(window[None]) for window in windows])
        microphone = self.info.microphone
        unmixing = np.linalg.pinv(microphone.mixing_matrix(microphone.delivered_channels("export")))
        return np.concatenate([self.outputs(w[None] @ unmixing)["accdoa"] for w in windows])

    @abstractmethod
    def outputs(self, waveform: np.ndarray) -> dict[str, np.ndarray]:
        """All outputs for one window (1, samples, channels), as the device delivers it."""

    @abstractmethod
    def _network(self, features: np.ndarray) -> np.ndarray: ...

    def _require_shapes(self, path: Path, shapes: Mapping[str, Sequence[int]]) -> None:
        """Raise unless the graph's input and outputs, by name, are what its `info` says."""
        info = self.info
        slots = (1, info.window_label_frames, len(info.classes), info.tracks)
        expected = {
            "waveform": (1, info.window_samples, info.microphone.delivered_channels(path)),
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
        from keras_seld.inference.subgraph import network_alone

        self.info, content = _exported_info(path), path.read_bytes()
        self._whole = _Interpreters(content)
        try:
            with self._whole.borrow() as interpreter:
                detect = interpreter.get_signature_runner()
        except (ValueError, RuntimeError) as error:
            raise SELDError(f"{path}: cannot be opened: {error}") from None
        details = detect.get_input_details() | detect.get_output_details()
        self._require_shapes(path, {name: detail["shape"] for name, detail in details.items()})
        network = network_alone(content)
        self._takes_features, self._part = bool(network), _Interpreters(network or content)

    def outputs(self, waveform: np.ndarray) -> dict[str, np.ndarray]:
        with self._whole.borrow() as interpreter:
            return interpreter.get_signature_runner()(waveform=np.ascontiguousarray(waveform))

    def _network(self, features: np.ndarray) -> np.ndarray:
        with self._part.borrow() as interpreter:
            interpreter.allocate_tensors()
            interpreter.set_tensor(interpreter.get_input_details()[0]["index"], features)
            interpreter.invoke()
            return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


class _Interpreters:
    """As many interpreters of one flatbuffer as are in use at a time."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._idle: SimpleQueue[Any] = SimpleQueue()

    @contextmanager
    def borrow(self) -> Iterator[Any]:
        from ai_edge_litert.interpreter import Interpreter

        try:
            interpreter = self._idle.get_nowait()
        except Empty:
            interpreter = Interpreter(model_content=self._content, num_threads=1)
        yield interpreter
        self._idle.put(interpreter)


class SavedModelRunner(ExportedRunner):
    def __init__(self, path: Path) -> None:
        import tensorflow as tf

        self.info = _exported_info(path)
        self._loaded = tf.saved_model.load(str(path))  # the signature alone would free the weights
        signature = self._loaded.signatures["serving_default"]
        specs = signature.structured_input_signature[1] | signature.structured_outputs
        self._require_shapes(path, {name: spec.shape for name, spec in specs.items()})
        self._takes_features = hasattr(self._loaded, "network")

    def outputs(self, waveform: np.ndarray) -> dict[str, np.ndarray]:
        outputs = self._loaded.signatures["serving_default"](waveform=waveform)
        return {name: tensor.numpy() for name, tensor in outputs.items()}

    def _network(self, features: np.ndarray) -> np.ndarray:
        return self._loaded.network(features).numpy()


def open_runner(model: Model) -> Runner:
    """Open a Keras model, a stored model in any format, or a bundled one."""
    if isinstance(model, Runner):
        return model
    if not isinstance(model, str | os.PathLike):
        return KerasRunner(model)
    path = model_path(model, ".tflite")
    runner: Runner
    if path.is_dir():
        runner, path = SavedModelRunner(path), path / "variables" / "variables.index"
    elif path.suffix.lower() == ".tflite":
        runner = TFLiteRunner(path)
    else:
        from keras_seld.models.storage import load_model

        runner = KerasRunner(load_model(path))
    runner.file = path
    return runner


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
