"""Which microphone applies to a recording: the config's, or an array that its dataset states."""

from collections.abc import Sequence
from pathlib import Path

from keras_seld.audio.array_file import beside_own_array, find_array, own_array, require_array
from keras_seld.audio.mic_setup import MicSetup
from keras_seld.audio.microphones import Microphone
from keras_seld.config import Config


def with_stated_array(config: Config, datasets: Sequence[Path]) -> Config:
    """The config with the array that the datasets state, under the keys that it sets itself.

    A config that asks for ambisonics, or names a microphone and no array, stays as it is. So does
    one for ambisonic features if the datasets differ, since each recording can then have its own.
    """
    arrays = list(map(find_array, datasets))
    stated = next(filter(None, arrays), None)
    declined = "array" in config.model_fields_set or config.declared_microphone
    if stated is None or (declined and not config.array):
        return config
    if config.array or (stated.suits_own_model and not config.architecture.needs_ambisonics):
        own = config.array.model_dump(exclude_unset=True) if config.array else {}
        return config.updated(array=stated.model_dump(exclude_unset=True) | own)
    if all(array and array.same_device(stated) for array in arrays):
        return config.with_channels(stated.steered.with_setup(config.setup or MicSetup()))
    return config


def require_microphone(dataset: Path, config: Config) -> None:
    """Raise if a dataset states another array than the config, and has no ambisonics for it."""
    named = config.declared_microphone or "array" in config.model_fields_set
    if named and (config.microphone.array or not (dataset / "foa_dev").is_dir()):
        require_array(dataset, config.microphone)


def stated_microphone(audio: Path, config: Config) -> Microphone | None:
    """The array of one recording, where it is not simply the config's microphone."""
    stated = own_array(audio) if config.declared_microphone else find_array(audio)
    if stated is None:
        return None
    setup = beside_own_array(config.setup or MicSetup(), stated)
    return config.microphone.adapt(stated).with_setup(setup)
