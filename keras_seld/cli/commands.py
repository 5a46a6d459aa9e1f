"""Each command hands its arguments to the API, and prints the result."""

import json
import os
import signal
import sys
from argparse import Namespace
from io import BufferedReader
from typing import Any, cast

import numpy as np

import keras_seld
from keras_seld.audio.channels import as_microphone
from keras_seld.audio.microphones import AMBIX, Microphone
from keras_seld.audio.pcm_stream import PcmStream
from keras_seld.cli.messages import report, spelt
from keras_seld.cli.options import (
    TETRAHEDRON_FLAGS,
    channels_from,
    config_from,
    declared_channels,
    given,
    with_array,
)
from keras_seld.utils.errors import SELDError

_DETECTION = ("threshold", "smoothing_frames", "only", "any_sound")
_PIPE_HINT = (
    "pipe audio in, as in: arecord -t raw -c 4 -r 48000 -f S16_LE | "
    "keras-seld {} --sample-rate 48000 --sample-type int16"
)


def demo(arguments: Namespace) -> None:
    from keras_seld.cli.demo import run_demo

    _show(run_demo(arguments.out, **given(arguments, "minutes", "overwrite")), arguments)


def sample(arguments: Namespace) -> None:
    from keras_seld.synthesis.sample import write_sample

    _show(write_sample(arguments.out), arguments)


def devices(arguments: Namespace) -> None:
    from keras_seld.audio.devices import describe_devices

    _show(describe_devices(), arguments)


def calibrate(arguments: Namespace) -> int:
    channels = channels_from(arguments, AMBIX)
    if arguments.audio:
        found = keras_seld.calibrate(arguments.audio, channels=channels)
    else:
        source = _standard_input(arguments, as_microphone(channels or AMBIX))
        channels = source.microphone(channels)
        blocks, wanted = [np.empty((0, source.channel_count), np.float32)], arguments.seconds
        for block in source.blocks():
            blocks.append(block)
            if (wanted := wanted - len(block) / source.sample_rate) <= 0:
                break
        found = keras_seld.calibrate(np.concatenate(blocks), source.sample_rate, channels=channels)
    _show(found, arguments)
    return int(bool(found.problems))


def cache(arguments: Namespace) -> None:
    from keras_seld.datasets.cache_space import CacheSpace

    space = CacheSpace(arguments.cache_dir)
    if arguments.clear:
        _show(f"Removed {space.shrink(0, spare_recent=False) / 1e9:.2f} GB.", arguments)
    _show(space, arguments)


def make_stereo(arguments: Namespace) -> None:
    options = given(arguments, "rotations", "clip_seconds", "seed", "classes", "overwrite")
    channels = channels_from(arguments, AMBIX)
    count = keras_seld.make_stereo(arguments.dataset, arguments.out, channels=channels, **options)
    _show(f"Wrote {count} clips to {arguments.out}", arguments)


def check(arguments: Namespace) -> int:
    found = keras_seld.check_dataset(arguments.datasets, config_from(arguments))
    _show(found, arguments)
    return int(not found.ok)


def synthesize(arguments: Namespace) -> None:
    from keras_seld.synthesis import SceneSettings

    names = ("duration_minutes", "validation_share", "test_share", "seed", "label_format")
    settings = SceneSettings.load(arguments.config, **given(arguments, *names))
    if arguments.channels == "random":
        settings = settings.updated(random_array_share=1, a_format_share=0)
    elif channels := channels_from(arguments, settings.recording_microphone):
        named = isinstance(channels, Microphone)
        microphone = channels if named else settings.recording_microphone.with_setup(channels)
        settings = settings.updated(array=None, channels=None).updated(channels=microphone)
    summary = keras_seld.synthesize(
        arguments.sounds,
        arguments.out,
        **given(arguments, "rooms", "interferers", "noise", "overwrite"),
        **dict(with_array(settings, arguments)),
    )
    _show(summary, arguments)


def train(arguments: Namespace) -> None:
    config = config_from(arguments)
    if hosts := given(arguments, "coordinator", "processes", "process_id"):
        from keras_seld.training.devices import join_hosts

        join_hosts(**hosts)
    keras_seld.train(arguments.datasets, arguments.out, config, overwrite=arguments.overwrite)
    _show(arguments.out / "model.keras", arguments)


def tune(arguments: Namespace) -> None:
    config = config_from(arguments)
    options = given(arguments, "workers", "overwrite")
    _show(keras_seld.tune(arguments.datasets, arguments.out, config, **options), arguments)


def predict(arguments: Namespace) -> int:
    from keras_seld.inference.folders import OUTPUTS, predict_files

    predictor = keras_seld.Predictor(
        [arguments.model, *arguments.ensemble],
        **given(arguments, *_DETECTION, "swaps"),
    )
    written = skipped = failed = 0
    for result in predict_files(
        predictor,
        arguments.audio,
        arguments.out,
        extras=[extra for extra in OUTPUTS if getattr(arguments, extra)],
        channels=declared_channels(arguments, predictor.info.microphone),
        **given(arguments, "label_format", "heading_degrees", "overwrite"),
    ):
        if isinstance(result, SELDError):
            report(result)
            failed += 1
        elif result.earlier:
            skipped += 1
        else:
            written += 1
    if written or skipped:
        line = f"Wrote the events of {written} of {written + skipped + failed} recordings to "
        _show(
            f"{line}{arguments.out}" + (f"; {skipped} had theirs already" if skipped else ""),
            arguments,
        )
    return int(failed > 0)


def stream(arguments: Namespace) -> None:
    from keras_seld.inference.ensemble import Ensemble
    from keras_seld.inference.live import stream_to_json
    from keras_seld.inference.runners import open_runner

    def end_input(*_: Any) -> None:
        """The read that the signal interrupts is tried again, and then finds nothing more."""
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        stopped.append(True)

    stopped: list[bool] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, end_input)
    model = open_runner(arguments.model)
    channels = declared_channels(arguments, model.info.microphone)
    options = given(arguments, "delay_seconds", "events", *_DETECTION)
    microphone = Ensemble(model).microphone(channels)
    try:
        audio = _standard_input(arguments, microphone)
    except SELDError:
        if stopped:
            return
        raise
    stream_to_json(model, audio, sys.stdout, channels=channels, **options)


def evaluate(arguments: Namespace) -> None:
    names = ("folds", "classes", "label_format", "distance_unit", "metric", "average", "intervals")
    options = given(arguments, *names, "merge_into", "against", "report", "overwrite")
    options["channels"] = channels_from(arguments, AMBIX)
    scores = keras_seld.evaluate(arguments.references, arguments.predictions, **options)
    if arguments.json:
        print(json.dumps(scores.to_dict(), indent=2))
    else:
        _show(scores, arguments)


def export(arguments: Namespace) -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"  # which spares export a second process
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # TensorFlow would take all of a GPU's memory
    names = ("quantize", "calibration", "window_seconds", "sample_rate", "overwrite")
    options = given(arguments, *names)
    known: Microphone = AMBIX
    if arguments.channels in ("tetrahedral", "mic") or given(arguments, *TETRAHEDRON_FLAGS):
        known = keras_seld.model_info(arguments.model).microphone
    options["channels"] = channels_from(arguments, known)
    _show(keras_seld.export_model(arguments.model, arguments.out, **options), arguments)


def _standard_input(arguments: Namespace, microphone: Microphone) -> PcmStream:
    if sys.stdin.isatty():
        raise SELDError(
            _PIPE_HINT.format(f"{arguments.command} {getattr(arguments, 'model', '')}".strip())
        )
    source = cast(BufferedReader, sys.stdin.buffer)
    return PcmStream(
        source, microphone, sample_rate=arguments.sample_rate, sample_type=arguments.sample_type
    )


def _show(result: object, arguments: Namespace) -> None:
    print(spelt(result, arguments))
