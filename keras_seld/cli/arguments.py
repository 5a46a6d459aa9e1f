"""The command line's grammar. It imports nothing heavy, so `--help` is instant."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path

from keras_seld import __version__
from keras_seld.cli.wildcards import expand

SAMPLE_TYPES = ("int16", "int24", "int32", "float32")
LABEL_FORMATS = (
    *("polar", "polar-distance", "submission", "submission-distance"),
    *("cartesian", "cartesian-distance", "dcase2025"),
)
_MODEL_HELP = "a .keras or .tflite file, a SavedModel or run folder, or 'everyday' or 'office'"
_CAPSULES = "1234"
_INPUTS = (
    *("audio", "calibration", "config", "datasets", "ensemble", "interferers", "model", "noise"),
    *("predictions", "references", "rooms", "sounds", "start_from", "against", "dataset"),
)


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    """The arguments, with wildcards expanded. `flags` names the options that the command has."""
    parser = ArgumentParser(
        prog="keras-seld",
        description="Tells what sounded, when and from where, in multichannel recordings.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for define in (
        *(_sample, _predict, _stream, _devices, _calibrate),
        *(_synthesize, _make_stereo, _check, _train, _tune, _evaluate, _export, _cache, _demo),
    ):
        summary, name = define.__doc__, define.__name__[1:].replace("_", "-")
        command = commands.add_parser(name, help=summary, description=summary)
        define(command)
        command.add_argument(
            "--debug", action="store_true", help="show tracebacks and the frameworks' own messages"
        )
    arguments = parser.parse_args(argv)
    command = commands.choices[arguments.command]
    flags = re.findall(r"--([a-z-]+)", command.format_usage())
    arguments.flags = {flag.replace("-", "_") for flag in flags}
    _expand_inputs(arguments, command)
    return arguments


def _expand_inputs(arguments: Namespace, command: ArgumentParser) -> None:
    def matches(given: str | Path) -> list[str | Path]:
        found = expand(Path(given))
        return [given] if found == [Path(given)] else [type(given)(path) for path in found]

    for name in _INPUTS:
        given = getattr(arguments, name, None)
        if isinstance(given, list):
            setattr(arguments, name, [path for item in given for path in matches(item)])
        elif given:
            first, *others = matches(given)
            if others:
                command.error(f"{given} matches {first} and {len(others)} more; name only one")
            setattr(arguments, name, first)


def _demo(parser: ArgumentParser) -> None:
    """Make a small dataset, train on it, score, export and plot."""
    parser.add_argument("out", nargs="?", type=Path, default=Path("seld-demo"), metavar="OUT")
    parser.add_argument("--minutes", type=float, default=1.5, metavar="N", help="of training")
    _add_overwrite(parser)


def _sample(parser: ArgumentParser) -> None:
    """Generate a short ambisonic recording to try the other commands on."""
    parser.add_argument("out", nargs="?", type=Path, default=Path("sample.wav"), metavar="FILE")


def _devices(parser: ArgumentParser) -> None:
    """List the microphones that --channels knows by name."""


def _calibrate(parser: ArgumentParser) -> None:
    """Check a microphone on a few claps from the front, and then from the left."""
    add = parser.add_argument
    add("audio", nargs="?", type=Path, metavar="AUDIO", help="default: standard input")
    add("--seconds", type=float, default=15, metavar="N", help="of standard input to use (15)")
    _add_raw_samples(parser)
    _add_channels(parser)


def _cache(parser: ArgumentParser) -> None:
    """Show how much the feature cache holds, or clear it."""
    parser.add_argument("--clear", action="store_true", help="remove all cached features")
    _add_cache_dir(parser)


def _make_stereo(parser: ArgumentParser) -> None:
    """Cut an ambisonic dataset into rotated stereo clips, as for DCASE 2025."""
    add = parser.add_argument
    add("dataset", type=Path, metavar="DATASET")
    add("--out", type=Path, required=True, metavar="DIR", help="the new dataset")
    add("--rotations", type=int, metavar="N", help="how many clips each stretch gives (3)")
    add("--clip-seconds", type=float, metavar="N", help="default: 5")
    add("--seed", type=int, metavar="N")
    _add_channels(parser)
    _add_classes(parser)
    _add_overwrite(parser)


def _check(parser: ArgumentParser) -> None:
    """Report what a dataset holds, and all that is wrong with it."""
    _add_data(parser)


def _synthesize(parser: ArgumentParser) -> None:
    """Turn folders of ordinary clips into a labelled spatial dataset."""
    add = parser.add_argument
    add("sounds", type=Path, metavar="SOUNDS", help="holds a folder of clips for each class")
    add("--out", type=Path, required=True, metavar="DIR", help="the new dataset")
    add("--rooms", type=Path, metavar="PATH", help="measured responses; default: simulated rooms")
    add("--interferers", type=Path, metavar="DIR", help="clips of no class; default: generated")
    add("--noise", type=Path, metavar="DIR", help="background recordings; default: diffuse noise")
    add("--duration-minutes", type=float, metavar="N", help="of all splits together (60)")
    add("--validation-share", type=float, metavar="X", help="of the clips, rooms and time (0.1)")
    add("--test-share", type=float, metavar="X", help="likewise (0.1)")
    _add_array(parser, "the microphone; mic is DCASE's tetrahedron, or the config's array")
    _add_channels(parser, "the microphone to render, or random for a new array in each scene")
    add("--label-format", choices=LABEL_FORMATS[:2], help="default: polar-distance")
    add("--seed", type=int, metavar="N")
    add("--config", type=Path, metavar="FILE", help="a TOML file with further scene settings")
    _add_overwrite(parser)


def _train(parser: ArgumentParser) -> None:
    """Train a model. The same command resumes a run; a higher limit extends it."""
    _add_run(parser)
    limit = parser.add_mutually_exclusive_group()
    limit.add_argument("--epochs", type=int, metavar="N", help="default: 100, stopping early")
    limit.add_argument("--minutes", type=float, metavar="N", help="train by the clock")
    hosts = parser.add_argument_group("on several hosts, with jax").add_argument
    hosts("--coordinator", metavar="HOST:PORT", help="of process 0, which writes the run")
    hosts("--processes", type=int, metavar="N", help="how many there are")
    hosts("--process-id", type=int, metavar="N", help="which this is, from 0")


def _tune(parser: ArgumentParser) -> None:
    """Search for the best settings with keras-tuner. The same command resumes."""
    _add_run(parser)
    add = parser.add_argument
    add("--tuner", choices=("random", "bayesian", "hyperband"), help="default: random")
    add("--trials", type=int, metavar="N", help="default: 10; for hyperband, one full round")
    add("--epochs", type=int, metavar="N", help="of a trial; for hyperband, the most (10)")
    add("--max-parameters", type=int, metavar="N", help="try only models up to this size")
    add("--workers", type=int, default=1, metavar="N", help="processes that run trials")


def _predict(parser: ArgumentParser) -> None:
    """Find the events in recordings, and write a CSV file for each."""
    add = parser.add_argument
    add("model", metavar="MODEL", help=_MODEL_HELP)
    add("audio", nargs="+", type=Path, metavar="AUDIO", help="files or folders")
    add("--out", type=Path, required=True, metavar="DIR")
    _add_detection(parser)
    add("--ensemble", action="append", default=[], metavar="MODEL", help="average with this, too")
    add("--swaps", action="store_true", help="average over the channel swaps")
    _add_label_format(parser, "the format to write (polar, or polar-distance)")
    add("--plot", action="store_true", help="also draw <stem>.png")
    add("--events", action="store_true", help="also list whole events in <stem>.events.csv")
    add("--audacity", action="store_true", help="also write labels to <stem>.audacity.txt")
    add("--raven", action="store_true", help="also write a selection table for Raven")
    add("--clips", action="store_true", help="also write a WAV file for each event to <stem>.clips")
    add("--review", action="store_true", help="also write review.html, with the events and clips")
    add("--heading-degrees", type=float, metavar="X", help="the compass bearing of the front")
    _add_overwrite(parser)


def _stream(parser: ArgumentParser) -> None:
    """Read live audio from standard input, and print each detection as a line of JSON."""
    add = parser.add_argument
    add("model", metavar="MODEL", help=_MODEL_HELP)
    add("--delay-seconds", type=float, metavar="X", help="the longest wait for context (0.5)")
    add("--events", action="store_true", help="print whole events as they start, go on and end")
    _add_raw_samples(parser)
    _add_detection(parser)


def _evaluate(parser: ArgumentParser) -> None:
    """Score predictions with the DCASE metrics."""
    add = parser.add_argument
    add("references", type=Path, metavar="REFERENCES", help="a folder of label files, or one")
    add("predictions", type=Path, metavar="PREDICTIONS", help="likewise; paired by name")
    add("--folds", nargs="+", type=int, default=[], metavar="N", help="score only these folds")
    _add_classes(parser)
    _add_label_format(parser, "the predictions' format, and the references' if that is unclear")
    _add_distance_unit(parser)
    add(
        "--metric",
        choices=("dcase2022", "dcase2024", "dcase2025", "detection"),
        help="score exactly by that year's official rule (2023 used that of 2022), or without "
        "directions; by default, "
        "the metrics are those of 2022 and every prediction counts",
    )
    add("--average", choices=("macro", "micro"), default="macro")
    add("--intervals", action="store_true", help="add 95%% jackknife intervals")
    add("--merge-into", metavar="CLASS", help="what references count as if the model lacks theirs")
    add("--against", type=Path, metavar="OTHER", help="compare with another system's predictions")
    add("--report", type=Path, metavar="FILE.html", help="write a page on where the errors lie")
    _add_channels(parser, "score only what this microphone can tell; default: predict's")
    _add_overwrite(parser)
    add("--json", action="store_true", help="print JSON only")


def _export(parser: ArgumentParser) -> None:
    """Write a TFLite file or a SavedModel that goes from waveform to detections."""
    add = parser.add_argument
    add("model", metavar="MODEL", help="a .keras file, a run folder, 'everyday' or 'office'")
    add("--out", type=Path, required=True, metavar="PATH", help="NAME.tflite, or a folder NAME")
    add("--quantize", choices=("float16", "int8"))
    add(
        "--calibration",
        nargs="+",
        type=Path,
        default=[],
        metavar="AUDIO",
        help="typical recordings or a dataset: calibrates int8, and checks any export",
    )
    add("--window-seconds", type=float, metavar="N", help="default: the training clips' length")
    add("--sample-rate", type=int, metavar="HZ", help="the device's; default: the model's")
    _add_channels(parser)
    _add_overwrite(parser)


def _add_data(parser: ArgumentParser) -> None:
    parser.add_argument("datasets", nargs="+", type=Path, metavar="DATASET")
    parser.add_argument("--config", type=Path, metavar="FILE", help="settings, as TOML")
    _add_classes(parser)
    _add_array(parser, "the format to read; mic is DCASE's tetrahedron, or the config's array")
    parser.add_argument("--features", choices=("gcc_phat", "salsa_lite"), help="of an array")
    _add_channels(parser)
    _add_label_format(parser, "the format of the label files that have as many columns")
    parser.add_argument("--distance", action="store_true", default=None, help="learn distances too")
    _add_distance_unit(parser)
    _add_cache_dir(parser)


def _add_cache_dir(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--cache-dir", metavar="DIR", help="for features; default: the user's cache"
    )


def _add_raw_samples(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--sample-rate", type=int, metavar="HZ", help="of raw samples; a WAV header gives its own")
    add("--sample-type", choices=SAMPLE_TYPES, help="likewise; little-endian")


def _add_run(parser: ArgumentParser) -> None:
    _add_data(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="RUN", help="the run folder")
    parser.add_argument(
        "--model",
        metavar="NAME",
        help="an architecture, such as equivariant (the default), conv_conformer or crnn",
    )
    parser.add_argument(
        "--start-from", metavar="MODEL", help="fine-tune a .keras file or 'everyday'"
    )
    parser.add_argument("--seed", type=int, metavar="N")
    _add_overwrite(parser)


def _add_classes(parser: ArgumentParser) -> None:
    parser.add_argument("--classes", type=int, metavar="N", help="where there is no classes.txt")


def _add_detection(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_array(parser, "asserts that the audio is ambisonics, or from the model's array")
    _add_channels(parser)
    add("--threshold", type=float, metavar="X", help="in place of the model's own")
    add("--smoothing-frames", type=int, metavar="N", help="likewise; 0 switches it off")
    add("--only", type=_comma_separated, metavar="A,B", help="report only these classes")
    add("--any-sound", action="store_true", help="give directions, and no classes")


def _add_array(parser: ArgumentParser, text: str) -> None:
    parser.add_argument("--array", choices=("foa", "mic"), help=text)


def _comma_separated(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _channel_numbers(text: str) -> list[int]:
    if not all(map(str.isdecimal, parts := _comma_separated(text))):
        raise ArgumentTypeError(f"expected numbers with commas between them, not {text!r}")
    return list(map(int, parts))


def _add_channels(
    parser: ArgumentParser, purpose: str = "default: what the file or the model says, or ambix"
) -> None:
    add = parser.add_argument_group("the microphone").add_argument
    add(
        "--channels",
        metavar="NAME",
        help="ambix, fuma, n3d, tetrahedral, stereo, a name from `keras-seld devices`, or a TOML "
        f"file with an [array] table; {purpose}",
    )
    add("--pick-channels", type=_channel_numbers, metavar="2,3,4,5", help="its own, counted from 1")
    add("--stream-channels", type=int, metavar="N", help="how many to pick from, if no header says")
    add("--mount", choices=("upright", "upside-down", "end-fire"))
    add("--rotate-degrees", type=float, metavar="X", help="the azimuth that its front points to")
    title = "with --channels tetrahedral; by default the model's own, or else DCASE's"
    add = parser.add_argument_group(title).add_argument
    add("--radius-metres", type=float, metavar="X", help="from the centre to a capsule")
    add("--capsules", choices=("rigid_sphere", "cardioid"))
    add(
        "--directions-degrees",
        nargs=2 * len(_CAPSULES),
        type=float,
        metavar=tuple(f"{angle}{capsule}" for capsule in _CAPSULES for angle in ("AZ", "EL")),
        help="of each channel's capsule",
    )


def _add_distance_unit(parser: ArgumentParser) -> None:
    parser.add_argument("--distance-unit", choices=("m", "cm"), help="of files that leave it open")


def _add_label_format(parser: ArgumentParser, text: str) -> None:
    parser.add_argument(
        "--label-format",
        choices=LABEL_FORMATS,
        metavar="NAME",
        help=f"{text}: {', '.join(LABEL_FORMATS)}",
    )


def _add_overwrite(parser: ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
