"""What benchmark.py times. A case prepares its input, and returns the work to measure."""

import itertools
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
import soxr

import keras_seld
from keras_seld import Config
from keras_seld.cli import prefer_onednn

_REAL_TIME = "x real time"
_BATCH_SIZE = 32
_BACKENDS = ("tensorflow", "jax", "torch")
_CONFORMER_GIGAFLOP_PER_CLIP = 4.82  # convolutions and dense layers, forward and backward
_FORMATS: dict[str, dict[str, Any]] = {
    "foa": {},
    "gcc": {"array": {"features": "gcc_phat"}},
    "salsa": {"array": {"features": "salsa_lite"}},
    "a-format": {"data": {"channels": "tetrahedral"}},
}


class Work(NamedTuple):
    run: Callable[[], object]
    amount: float = 0.0
    unit: str = _REAL_TIME
    once: bool = False


class Command:
    """Runs `keras-seld` from a cold start, and notes the most memory that it took."""

    def __init__(self, *arguments: object, stdin: Path | None = None) -> None:
        self._line = [sys.executable, "-m", "keras_seld", *map(str, arguments)]
        self._stdin, self.megabytes = stdin or Path(os.devnull), 0.0

    def __call__(self) -> None:
        with self._stdin.open("rb") as stdin:
            process = subprocess.Popen(self._line, stdin=stdin, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{' '.join(self._line[3:])} failed")
        self.megabytes = usage.ru_maxrss / 1000


@dataclass(frozen=True)
class Inputs:
    """Files for the cases, each made when it is first needed."""

    data: Path
    work: Path
    scoring: list[Path] | None

    @property
    def cache(self) -> Path:
        return self.work / "cache"

    def scenes(self, audio_format: str = "foa") -> Path:
        """Twenty recordings of a minute."""
        if audio_format == "foa":
            return self.data / "foa_dev" / "dev-test"
        if not (self.work / "mic").exists():
            from keras_seld.synthesis.generated import write_built_in_sounds

            write_built_in_sounds(self.work / "sounds")
            shares: dict[str, Any] = {"validation_share": 0, "test_share": 0}
            sounds, out = self.work / "sounds", self.work / "mic"
            keras_seld.synthesize(sounds, out, array="mic", duration_minutes=20, **shares)
        return self.work / "mic"

    def recording(self, seconds: int, rate: int = 24_000, audio_format: str = "foa") -> Path:
        path = self.work / f"{audio_format}-{seconds}s-{rate}.wav"
        if not path.exists():
            scenes = itertools.cycle(sorted(self.scenes(audio_format).rglob("*.wav")))
            self.work.mkdir(parents=True, exist_ok=True)
            with soundfile.SoundFile(path, "w", rate, 4, "PCM_16") as file:
                while missing := seconds * rate - file.frames:
                    audio = soundfile.read(next(scenes), dtype="int16")[0]
                    file.write(soxr.resample(audio, 24_000, rate)[:missing])
        return path

    def many_hours(self, hours: int) -> Path:
        """A dataset that links to the training fold's hour again and again, with its cache."""
        folder = self.work / f"{hours}-hours"
        if not folder.exists():
            for hour, kind in itertools.product(range(hours), ("foa", "metadata")):
                source, target = self.data / f"{kind}_dev/dev-train", folder / f"{kind}/{hour}"
                shutil.copytree(source, target, copy_function=os.link)
            shutil.copy(self.data / "classes.txt", folder)
            Command("check", folder, "--config", self.without_validation())()
        return folder

    def without_validation(self) -> Path:
        """Copies of one recording cannot be split."""
        path = self.work / "no-validation.toml"
        path.write_text('split.validation = "none"\n')
        return path

    def tflite(self, name: str, quantize: Any = None) -> Path:
        path = self.work / f"{name}-{quantize or 'float32'}.tflite"
        if not path.exists():
            source = self.work / f"{name}.keras"
            model = (
                keras_seld.load_model(name) if name == "office" else keras_seld.build_model(name)
            )
            model.save(source)
            options = ["--quantize", quantize, "--calibration", self.recording(60)] * bool(quantize)
            Command("export", source, "--out", path, *options)()
        return path

    def score_folders(self) -> list[Path]:
        return self.scoring or [self.data / "metadata_dev" / "dev-test"] * 2


def stft(inputs: Inputs) -> Work:
    import librosa

    audio = soundfile.read(inputs.recording(60), dtype="float32")[0].T.copy()
    return Work(partial(librosa.stft, audio, n_fft=1024, hop_length=480, win_length=960), 60)


def matmul(_: Inputs) -> Work:
    matrix = np.random.default_rng(0).random((3000, 3000), np.float32)
    return Work(partial(np.matmul, matrix, matrix), 2 * len(matrix) ** 3 / 1e9, "GFLOP/s")


def cache(audio_format: str, inputs: Inputs, *, cli: bool = False) -> Work:
    scenes, folder = inputs.scenes(audio_format), inputs.work / "new-cache"
    config = Config(**_FORMATS[audio_format]).updated(data={"cache_dir": str(folder)})
    shutil.rmtree(folder, ignore_errors=True)
    if cli:
        return Work(Command("check", scenes, "--cache-dir", folder), 1200, once=True)

    def build() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        assert keras_seld.check_dataset(scenes, config).ok

    return Work(build, 1200)


def predict(model: str, audio_format: str, seconds: int, inputs: Inputs) -> Work:
    config = Config(**_FORMATS[audio_format])
    if model == "tflite":
        predictor = keras_seld.Predictor("office")
    elif model == "equivariant":
        predictor = keras_seld.Predictor(keras_seld.load_model("office"))
    else:
        name, *options = model.split("+")
        built = keras_seld.build_model(name, array=config.array, distance=bool(options))
        predictor = keras_seld.Predictor(built)
    audio = inputs.recording(seconds, audio_format="foa" if audio_format == "foa" else "mic")
    return Work(partial(predictor, audio, channels=config.data.channels), seconds)


def predict_cli(seconds: int, rate: int, inputs: Inputs) -> Work:
    audio, out = inputs.recording(seconds, rate), inputs.work / "out"
    command = Command("predict", "office", audio, "--out", out, "--overwrite")
    return Work(command, seconds, once=seconds > 60)


def stream(inputs: Inputs) -> Work:
    audio = soundfile.read(inputs.recording(60), dtype="int16")[0]

    def listen() -> None:
        detector = keras_seld.StreamingDetector("office")
        for block in audio.reshape(-1, 480, 4):
            detector.push(block)

    return Work(listen, 60)


def stream_cli(seconds: int, inputs: Inputs) -> Work:
    return Work(Command("stream", "office", stdin=inputs.recording(seconds)), seconds, once=True)


def score(inputs: Inputs, *, intervals: bool = False) -> Work:
    return Work(partial(keras_seld.evaluate, *inputs.score_folders(), intervals=intervals))


def adpit(_: Inputs) -> Work:
    import keras

    rng = np.random.default_rng(0)
    cells = rng.integers([6400, 13], size=(12_000, 2))
    events = keras_seld.Events(cells[:, 0], cells[:, 1], direction=rng.normal(size=(len(cells), 3)))
    targets = (
        keras_seld.AccdoaLayout(13).encode(events, label_frames=6400).reshape(128, 50, 13, 3, 3)
    )
    outputs = rng.uniform(-1, 1, (128, 50, 117)).astype(np.float32)
    loss = keras_seld.ADPITLoss()
    tensors = list(map(keras.ops.convert_to_tensor, (targets, outputs)))
    if keras.backend.backend() == "torch":
        return Work(lambda: loss(tensors[0], tensors[1].requires_grad_()).backward())
    if keras.backend.backend() == "jax":
        import jax

        step = jax.jit(jax.value_and_grad(loss, argnums=1))
        return Work(lambda: jax.block_until_ready(step(*tensors)))
    import tensorflow as tf

    def with_gradient(y_true: Any, y_pred: Any) -> Any:
        return (value := loss(y_true, y_pred)), tf.gradients(value, y_pred)

    return Work(partial(tf.function(with_gradient), *tensors))


def train(name: str, inputs: Inputs) -> Work:
    prefer_onednn()  # as the command does
    from keras_seld.training.compiling import UserParts, compile_model

    config = Config.for_model(name).updated(training={"batch_size": _BATCH_SIZE})
    model = keras_seld.build_model(name, classes=11)
    batch = keras_seld.make_py_dataset(inputs.data, model, config=config)[0]
    compile_model(model, config.training, UserParts())
    step = partial(model.train_on_batch, *batch)
    if name == "conv_conformer":
        return Work(step, _BATCH_SIZE * _CONFORMER_GIGAFLOP_PER_CLIP, "GFLOP/s")
    return Work(step, _BATCH_SIZE, "clips/s")


def train_cli(hours: int, inputs: Inputs) -> Work:
    """All but the half minute of training is starting up and finishing."""
    options = ["--model", "equivariant", "--minutes", 0.5, "--out", inputs.work / "run"]
    options += ["--config", inputs.without_validation(), "--overwrite"]
    return Work(Command("train", inputs.many_hours(hours), *options), once=True)


def pipeline(audio_format: str, inputs: Inputs) -> Work:
    augment = Config.for_model("equivariant").augment.model_dump()
    config = Config(**_FORMATS[audio_format]).updated(
        augment=augment | {"time_masks": 1, "grid_mask": 0.5}, training={"batch_size": _BATCH_SIZE}
    )
    data = inputs.data if audio_format == "foa" else inputs.scenes(audio_format)
    model = keras_seld.build_model(
        "crnn", classes=11 if audio_format == "foa" else 5, array=config.array
    )
    dataset = keras_seld.make_dataset(data, model, config=config).repeat(2)
    start = time.monotonic()
    while time.monotonic() - start < 8:  # until the worker processes are ready
        sum(1 for _ in dataset)
    return Work(lambda: sum(1 for _ in dataset), len(dataset) * _BATCH_SIZE, "clips/s")


def tflite(name: str, quantize: str | None, inputs: Inputs) -> Work:
    from ai_edge_litert.interpreter import Interpreter

    detect = Interpreter(str(inputs.tflite(name, quantize)), num_threads=1).get_signature_runner()
    waveform = soundfile.read(inputs.recording(5), dtype="float32")[0][None]
    return Work(partial(detect, waveform=waveform), 5)


def synthesize_cli(array: str, inputs: Inputs) -> Work:
    inputs.scenes("mic")
    options = ["--array", array, "--duration-minutes", 20, "--out", inputs.work / "scenes"]
    return Work(
        Command("synthesize", inputs.work / "sounds", *options, "--overwrite"), 1200, once=True
    )


def export_cli(inputs: Inputs) -> Work:
    out = inputs.work / "export.tflite"
    return Work(Command("export", "office", "--out", out, "--overwrite"), once=True)


CASES: dict[str, Callable[[Inputs], Work]] = {
    "stft": stft,
    "matmul": matmul,
    **{f"cache-{audio_format}": partial(cache, audio_format) for audio_format in _FORMATS},
    "cache-cli": partial(cache, "foa", cli=True),
    **{
        f"predict-{model}-{audio_format}-{seconds}s": partial(predict, model, audio_format, seconds)
        for model, audio_format, seconds in (
            ("equivariant", "foa", 5),
            ("equivariant", "foa", 60),
            ("tflite", "foa", 5),
            ("tflite", "foa", 60),
            ("tflite", "a-format", 60),
            ("crnn", "foa", 60),
            ("crnn+distance", "foa", 60),
            ("crnn", "gcc", 60),
            ("crnn", "salsa", 60),
        )
    },
    **{
        f"predict-cli-{seconds}s-{rate}": partial(predict_cli, seconds, rate)
        for rate in (24_000, 48_000)
        for seconds in (60, 7200)
    },
    "stream": stream,
    **{f"stream-cli-{seconds}s": partial(stream_cli, seconds) for seconds in (60, 3600)},
    "score": score,
    "score-intervals": partial(score, intervals=True),
    "score-cli": lambda inputs: Work(Command("evaluate", *inputs.score_folders(), "--intervals")),
    **{f"adpit-{backend}": adpit for backend in _BACKENDS},
    **{f"train-crnn-{backend}": partial(train, "crnn") for backend in _BACKENDS},
    **{f"train-{name}": partial(train, name) for name in ("conv_conformer", "equivariant")},
    **{f"train-cli-{hours}h": partial(train_cli, hours) for hours in (1, 25)},
    **{
        f"pipeline-{audio_format}": partial(pipeline, audio_format)
        for audio_format in ("foa", "gcc")
    },
    **{
        f"tflite-{name}-{quantize or 'float32'}": partial(tflite, name, quantize)
        for name in ("office", "conv_conformer")
        for quantize in (None, "int8")
    },
    **{f"synthesize-cli-{array}": partial(synthesize_cli, array) for array in ("foa", "mic")},
    "export-cli": export_cli,
    "help-cli": lambda _: Work(Command("--help")),
}
