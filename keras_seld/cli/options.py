"""From the flags of a command to the settings and the microphone that they describe."""

import json
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import keras_seld
from keras_seld.audio.channels import as_setup
from keras_seld.audio.mic_setup import MicSetup
from keras_seld.audio.microphones import AMBIX, Microphone, Tetrahedral
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import refuse_to_replace
from keras_seld.utils.settings import Settings, read_toml

Group = TypeVar("Group", bound=Settings)

TETRAHEDRON_FLAGS = ("radius_metres", "capsules", "directions_degrees")

_DEFAULT_MODEL = "equivariant"


def given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def config_from(arguments: Namespace) -> "keras_seld.Config":
    """The config file's settings, with those of the command line on top."""
    out = getattr(arguments, "out", None)
    if out and arguments.config and (arguments.overwrite or not (out / "run.json").exists()):
        written = [out / "config.toml", out / "best.toml"]
        refuse_to_replace(written, overwrite=True, inputs=[arguments.config])
    model = {"name": arguments.model} if getattr(arguments, "model", None) else {}
    data = given(arguments, "label_format", "distance_unit", "cache_dir")
    config = keras_seld.Config.load(
        arguments.config,
        **given(arguments, "seed", "classes"),
        model=model | given(arguments, "distance"),
        data=data,
        training=given(arguments, "epochs", "minutes", "start_from"),
        search=given(arguments, "tuner", "trials", "max_parameters"),
    )
    config = with_array(config, arguments)
    if not (model or _describes_network(config, arguments.config)):
        config = config.with_architecture(_model_of_run(arguments) or _DEFAULT_MODEL)
    channels = channels_from(arguments, config.microphone)
    if channels and config.setup and not isinstance(channels, Microphone):
        channels = config.setup.with_setup(channels)
    return config.with_channels(channels) if channels else config


def _describes_network(config: "keras_seld.Config", path: Path | None) -> bool:
    """Whether the settings say anything that belongs to one architecture."""
    values = read_toml(path)
    tables = {**values.get("model", {}), **config.search.space.get("model", {})}
    return bool(tables.keys() - {"distance"} or config.array or config.format_version == 1)


def _model_of_run(arguments: Namespace) -> str | None:
    """The architecture of the run that the command would resume."""
    if not hasattr(arguments, "out") or arguments.overwrite:
        return None
    with suppress(OSError, ValueError, KeyError, TypeError):  # the run folder reports its faults
        return json.loads((arguments.out / "run.json").read_bytes())["config"]["model"]["name"]
    return None


def with_array(settings: Group, arguments: Namespace) -> Group:
    """`--array mic` and `--features` keep what a config says of the array."""
    features = given(arguments, "features")
    if arguments.array == "foa":
        if features:
            raise SELDError("--features is for --array mic")
        return settings.updated(array=None)
    if features or (arguments.array and not getattr(settings, "array", None)):
        return settings.updated(array=features or "mic")
    return settings


def channels_from(arguments: Namespace, known: Microphone) -> MicSetup | None:
    """What the microphone's flags declare. A tetrahedron is the known one, but for flags."""
    setup = MicSetup.parse(given(arguments, *MicSetup.model_fields), origin="the microphone")
    keys = given(arguments, *TETRAHEDRON_FLAGS)
    if angles := keys.get("directions_degrees"):
        keys["directions_degrees"] = list(zip(angles[::2], angles[1::2], strict=True))
    named = as_setup(arguments.channels, known.array) if arguments.channels else None
    own = arguments.channels == "tetrahedral" or (keys and not named)
    if own and isinstance(known, Tetrahedral):
        named = known
    if keys and not isinstance(named, Tetrahedral):
        raise SELDError("the radius, capsules and directions are for --channels tetrahedral")
    return named.updated(**keys).with_setup(setup) if named else setup if setup.given() else None


def declared_channels(arguments: Namespace, model: Microphone) -> MicSetup | None:
    """What the flags say that the audio holds. `--array foa` leaves the channel order open."""
    channels = channels_from(arguments, model)
    named = isinstance(channels, Microphone)
    if arguments.array == "mic":
        if named:
            raise SELDError("give --array mic for an array's own signals, or else --channels")
        return as_setup("mic", model.array).with_setup(channels or MicSetup())
    if arguments.array == "foa":
        model.adapt(AMBIX)
        if model.array and not named:
            raise SELDError(
                "the model was made for capsules, and knows no order of ambisonics; name one, as "
                "in --channels ambix"
            )
    return channels
