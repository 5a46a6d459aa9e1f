"""Each command hands its arguments to the API, and prints the result."""

import json
import os
import signal
import sys
from argparse import Namespace
from io import BufferedReader
from typing import Any, TypeVar, cast

import keras_seld
from keras_seld.audio.microphones import Channels, Tetrahedral
from keras_seld.config import Config
from keras_seld.model_spec import ModelInfo
from keras_seld.utils.errors import SELDError, as_flags
from keras_seld.utils.files import refuse_to_replace
from keras_seld.utils.progress import get_logger
from keras_seld.utils.settings import Settings

Group = TypeVar("Group", bound=Settings)


def demo(arguments: Namespace) -> None:
    from keras_seld.cli.demo import run_demo

    print(run_demo(arguments.out, minutes=arguments.minutes, overwrite=arguments.overwrite))


def check(arguments: Namespace) -> int:
    found = keras_seld.check_dataset(arguments.datasets, _config(arguments))
    print(as_flags(found))
    return int(not found.ok)


def synthesize(arguments: Namespace) -> None:
    from keras_seld.synthesis import SceneSettings

    names = ("duration_minutes", "validation_share", "test_share", "seed", "label_format")
    settings = SceneSettings.load(arguments.config, **_given(arguments, *names))
    summary = keras_seld.synthesize(
        arguments.sounds,
        arguments.out,
        **_given(arguments, "rooms", "interferers", "noise", "overwrite"),
        **dict(_with_array(settings, arguments)),
    )
    print(summary)


def train(arguments: Namespace) -> None:
    config = _config(arguments)
    if hosts := _given(arguments, "coordinator", "processes", "process_id"):
        from keras_seld.training.devices import join_hosts

        join_hosts(**hosts)
    keras_seld.train(arguments.datasets, arguments.out, config, overwrite=arguments.overwrite)
    print(arguments.out / "model.keras")


def tune(arguments: Namespace) -> None:
    config = _config(arguments)
    options = _given(arguments, "workers", "overwrite")
    print(keras_seld.tune(arguments.datasets, arguments.out, config, **options))


def predict(arguments: Namespace) -> int:
    from keras_seld.inference.folders import EXTRAS, predict_files

    predictor = keras_seld.Predictor(
        [arguments.model, *arguments.ensemble],
        **_given(arguments, "threshold", "smoothing_frames", "swaps"),
    )
    written = failed = 0
    for result in predict_files(
        predictor,
        arguments.audio,
        arguments.out,
        extras=[extra for extra in EXTRAS if getattr(arguments, extra)],
        channels=_declared(arguments, predictor.info),
        **_given(arguments, "label_format", "overwrite"),
    ):
        if isinstance(result, SELDError):
            report(result)
            failed += 1
        else:
            written += 1
    if written:
        print(f"Wrote the events of {written} of {written + failed} recordings to {arguments.out}")
    return int(failed > 0)


def stream(arguments: Namespace) -> None:
    from keras_seld.audio.pcm_stream import PcmStream
    from keras_seld.inference.live import stream_to_json
    from keras_seld.inference.runners import open_runner

    def end_input(*_: Any) -> None:
        """The read that the signal interrupts is tried again, and then finds nothing more."""
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        stopped.append(True)

    if sys.stdin.isatty():
        raise SELDError("pipe audio in, as in: arecord -c 4 -r 48000 -f S16_LE | keras-seld stream")
    stopped: list[bool] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, end_input)
    model = open_runner(arguments.model)
    channels = _declared(arguments, model.info)
    options = _given(arguments, "delay_seconds", "threshold", "smoothing_frames")
    try:
        audio = PcmStream(
            cast(BufferedReader, sys.stdin.buffer),
            sample_rate=arguments.sample_rate,
            sample_type=arguments.sample_type,
        )
    except SELDError:
        if stopped:
            return
        raise
    stream_to_json(model, audio, sys.stdout, channels=channels, **options)


def evaluate(arguments: Namespace) -> None:
    names = ("folds", "classes", "label_format", "distance_unit", "metric", "average", "intervals")
    options = _given(arguments, *names)
    scores = keras_seld.evaluate(arguments.references, arguments.predictions, **options)
    print(json.dumps(scores.to_dict(), indent=2) if arguments.json else scores)


def export(arguments: Namespace) -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"  # which spares export a second process
    names = ("quantize", "calibration", "window_seconds", "sample_rate", "overwrite")
    options = _given(arguments, *names)
    options["channels"] = _channels(arguments)
    print(keras_seld.export_model(arguments.model, arguments.out, **options))


def report(error: Exception) -> None:
    named = isinstance(error, OSError) and error.filename
    text = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and named else error
    for line in as_flags(text).splitlines():
        get_logger().error("error: %s", line)


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def _config(arguments: Namespace) -> Config:
    """The config file's settings, with those of the command line on top."""
    out = getattr(arguments, "out", None)
    if out and arguments.config and (arguments.overwrite or not (out / "run.json").exists()):
        written = [out / "config.toml", out / "best.toml"]
        refuse_to_replace(written, overwrite=True, inputs=[arguments.config])
    model = {"name": arguments.model} if getattr(arguments, "model", None) else {}
    data = _given(arguments, "label_format", "distance_unit", "cache_dir")
    config = Config.load(
        arguments.config,
        **_given(arguments, "seed", "classes"),
        model=model | _given(arguments, "distance"),
        data=data,
        training=_given(arguments, "epochs", "minutes", "start_from"),
        search=_given(arguments, "tuner", "trials", "max_parameters"),
    )
    config = _with_array(config, arguments)
    channels = _channels(arguments, config.data.channels)
    return config.updated(data={"channels": channels}) if channels else config


def _with_array(settings: Group, arguments: Namespace) -> Group:
    """`--array mic` and `--features` keep what a config says of the array."""
    features = _given(arguments, "features")
    if arguments.array == "foa" and features:
        raise SELDError("--features is for --array mic")
    if arguments.array == "foa":
        return settings.updated(array=None)
    if features or (arguments.array and getattr(settings, "array", None) is None):
        return settings.updated(array=features or "mic")
    return settings


def _channels(arguments: Namespace, configured: Channels | None = None) -> Channels | None:
    device = _given(arguments, "radius_metres", "capsules", "directions_degrees")
    if angles := device.get("directions_degrees"):
        device["directions_degrees"] = list(zip(angles[::2], angles[1::2], strict=True))
    channels = arguments.channels or configured
    if channels == "tetrahedral":
        channels = configured if isinstance(configured, Tetrahedral) else Tetrahedral()
    if isinstance(channels, Tetrahedral):
        return channels.updated(**device)
    if device:
        raise SELDError("the radius, capsules and directions are for --channels tetrahedral")
    return channels


def _declared(arguments: Namespace, info: ModelInfo) -> Channels | None:
    """What `--array` and `--channels` say that the audio holds."""
    channels = _channels(arguments)
    if arguments.array == "foa" and info.array:
        raise SELDError("the model takes the signals of a microphone array, not ambisonics")
    if arguments.array == "mic" and channels:
        raise SELDError("give --array mic for an array's own signals, or else --channels")
    by_array: dict[str, Channels] = {"foa": "ambix", "mic": "mic"}
    return channels or by_array.get(arguments.array)
