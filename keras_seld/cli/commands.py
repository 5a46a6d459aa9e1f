"""Each command hands its arguments to the API, and prints the result."""

import json
import os
import signal
import sys
from argparse import Namespace
from io import BufferedReader
from typing import Any, TypeVar, cast

import keras_seld
from keras_seld.audio.microphones import AMBIX, Channels, Microphone, Tetrahedral
from keras_seld.cli.messages import report, spelt
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import refuse_to_replace
from keras_seld.utils.settings import Settings

Group = TypeVar("Group", bound=Settings)

_PIPE_HINT = (
    "pipe audio in, as in: arecord -t raw -c 4 -r 48000 -f S16_LE | "
    "keras-seld stream MODEL --sample-rate 48000 --sample-type int16"
)


def demo(arguments: Namespace) -> None:
    from keras_seld.cli.demo import run_demo

    _show(run_demo(arguments.out, **_given(arguments, "minutes", "overwrite")), arguments)


def check(arguments: Namespace) -> int:
    found = keras_seld.check_dataset(arguments.datasets, _config(arguments))
    _show(found, arguments)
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
    _show(summary, arguments)


def train(arguments: Namespace) -> None:
    config = _config(arguments)
    if hosts := _given(arguments, "coordinator", "processes", "process_id"):
        from keras_seld.training.devices import join_hosts

        join_hosts(**hosts)
    keras_seld.train(arguments.datasets, arguments.out, config, overwrite=arguments.overwrite)
    _show(arguments.out / "model.keras", arguments)


def tune(arguments: Namespace) -> None:
    config = _config(arguments)
    options = _given(arguments, "workers", "overwrite")
    _show(keras_seld.tune(arguments.datasets, arguments.out, config, **options), arguments)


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
        channels=_declared(arguments, predictor.info.microphone),
        **_given(arguments, "label_format", "overwrite"),
    ):
        if isinstance(result, SELDError):
            report(result)
            failed += 1
        else:
            written += 1
    if written:
        total = written + failed
        _show(f"Wrote the events of {written} of {total} recordings to {arguments.out}", arguments)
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
        raise SELDError(_PIPE_HINT)
    stopped: list[bool] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, end_input)
    model = open_runner(arguments.model)
    channels = _declared(arguments, model.info.microphone)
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
    if arguments.json:
        print(json.dumps(scores.to_dict(), indent=2))
    else:
        _show(scores, arguments)


def export(arguments: Namespace) -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"  # which spares export a second process
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # TensorFlow would take all of a GPU's memory
    names = ("quantize", "calibration", "window_seconds", "sample_rate", "overwrite")
    options = _given(arguments, *names)
    known: Microphone = AMBIX
    if _tetrahedron(arguments) is not None:
        known = keras_seld.model_info(arguments.model).microphone
    options["channels"] = _channels(arguments, known)
    _show(keras_seld.export_model(arguments.model, arguments.out, **options), arguments)


def _show(result: object, arguments: Namespace) -> None:
    print(spelt(result, arguments))


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def _config(arguments: Namespace) -> "keras_seld.Config":
    """The config file's settings, with those of the command line on top."""
    out = getattr(arguments, "out", None)
    if out and arguments.config and (arguments.overwrite or not (out / "run.json").exists()):
        written = [out / "config.toml", out / "best.toml"]
        refuse_to_replace(written, overwrite=True, inputs=[arguments.config])
    model = {"name": arguments.model} if getattr(arguments, "model", None) else {}
    data = _given(arguments, "label_format", "distance_unit", "cache_dir")
    config = keras_seld.Config.load(
        arguments.config,
        **_given(arguments, "seed", "classes"),
        model=model | _given(arguments, "distance"),
        data=data,
        training=_given(arguments, "epochs", "minutes", "start_from"),
        search=_given(arguments, "tuner", "trials", "max_parameters"),
    )
    config = _with_array(config, arguments)
    channels = _channels(arguments, config.microphone)
    return config.updated(data={"channels": channels}) if channels else config


def _with_array(settings: Group, arguments: Namespace) -> Group:
    """`--array mic` and `--features` keep what a config says of the array."""
    features = _given(arguments, "features")
    if arguments.array == "foa":
        if features:
            raise SELDError("--features is for --array mic")
        return settings.updated(array=None)
    if features or (arguments.array and not getattr(settings, "array", None)):
        return settings.updated(array=features or "mic")
    return settings


def _tetrahedron(arguments: Namespace) -> dict[str, Any] | None:
    """The keys of a `Tetrahedral` that the flags give, or None if they do not speak of one."""
    keys = _given(arguments, "radius_metres", "capsules", "directions_degrees")
    if angles := keys.get("directions_degrees"):
        keys["directions_degrees"] = list(zip(angles[::2], angles[1::2], strict=True))
    return keys if keys or arguments.channels == "tetrahedral" else None


def _channels(arguments: Namespace, known: Microphone) -> Channels | None:
    """What `--channels` declares. A tetrahedron is the config's or the model's, but for flags."""
    if (keys := _tetrahedron(arguments)) is None:
        return arguments.channels
    if isinstance(known, Tetrahedral) and arguments.channels in (None, "tetrahedral"):
        return known.updated(**keys)
    if arguments.channels != "tetrahedral":
        raise SELDError("the radius, capsules and directions are for --channels tetrahedral")
    return Tetrahedral.parse(keys)


def _declared(arguments: Namespace, model: Microphone) -> Channels | None:
    """What the flags say that the audio holds. `--array foa` leaves the channel order open."""
    channels = _channels(arguments, model)
    if arguments.array == "mic":
        if channels:
            raise SELDError("give --array mic for an array's own signals, or else --channels")
        return "mic"
    if arguments.array == "foa":
        model.network_input.require_convertible(AMBIX)
        if model.array and not channels:
            raise SELDError(
                "the model was made for A-format, and knows no order of ambisonics; name one, as "
                "in --channels ambix"
            )
    return channels
