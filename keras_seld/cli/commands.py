"""Each command hands its arguments to the API, and prints the result."""

import json
import os
from argparse import Namespace
from typing import Any

import keras_seld
from keras_seld.config import Config
from keras_seld.errors import SELDError
from keras_seld.io.files import refuse_to_replace
from keras_seld.progress import logger


def demo(arguments: Namespace) -> None:
    from keras_seld.demo import run_demo

    print(run_demo(arguments.out, minutes=arguments.minutes, overwrite=arguments.overwrite))


def check(arguments: Namespace) -> int:
    found = keras_seld.check_dataset(arguments.datasets, _config(arguments))
    print(found)
    return int(not found.ok)


def synthesize(arguments: Namespace) -> None:
    from keras_seld.synthesis import SceneSettings

    changes = _given(arguments, "duration_minutes", "validation_share", "test_share", "seed")
    summary = keras_seld.synthesize(
        arguments.sounds,
        arguments.out,
        **_given(arguments, "rooms", "interferers", "noise", "overwrite"),
        **dict(SceneSettings.load(arguments.config, **changes)),
    )
    print(summary)


def train(arguments: Namespace) -> None:
    config = _config(arguments)
    keras_seld.train(arguments.datasets, arguments.out, config, overwrite=arguments.overwrite)
    print(arguments.out / "model.keras")


def tune(arguments: Namespace) -> None:
    config = _config(arguments)
    options = _given(arguments, "workers", "overwrite")
    print(keras_seld.tune(arguments.datasets, arguments.out, config, **options))


def predict(arguments: Namespace) -> int:
    from keras_seld.inference.batch import EXTRAS, predict_files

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
        **_given(arguments, "channels", "label_format", "overwrite"),
    ):
        if isinstance(result, SELDError):
            report(result)
            failed += 1
        else:
            written += 1
    if written:
        print(f"Wrote the events of {written} of {written + failed} recordings to {arguments.out}")
    return int(failed > 0)


def evaluate(arguments: Namespace) -> None:
    options = _given(arguments, "folds", "classes", "label_format", "average", "intervals")
    scores = keras_seld.evaluate(arguments.references, arguments.predictions, **options)
    print(json.dumps(scores.to_dict(), indent=2) if arguments.json else scores)


def export(arguments: Namespace) -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"  # which spares export a second process
    names = ("quantize", "calibration", "window_seconds", "sample_rate", "channels", "overwrite")
    print(keras_seld.export_model(arguments.model, arguments.out, **_given(arguments, *names)))


def report(error: Exception) -> None:
    named = isinstance(error, OSError) and error.filename
    text = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and named else error
    for line in str(text).splitlines():
        logger.error("error: %s", line)


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def _config(arguments: Namespace) -> Config:
    """The config file's settings, with those of the command line on top."""
    out = getattr(arguments, "out", None)
    if out and arguments.config and (arguments.overwrite or not (out / "run.json").exists()):
        written = [out / "config.toml", out / "best.toml"]
        refuse_to_replace(written, overwrite=True, inputs=[arguments.config])
    model = {"name": arguments.model} if getattr(arguments, "model", None) else {}
    return Config.load(
        arguments.config,
        **_given(arguments, "seed", "classes"),
        model=model,
        data=_given(arguments, "channels", "label_format", "cache_dir"),
        training=_given(arguments, "epochs", "minutes", "start_from"),
        search=_given(arguments, "tuner", "trials", "max_parameters"),
    )
