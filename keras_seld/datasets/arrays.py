"""Which microphone applies to a dataset: the config's, or the array that the dataset states."""

from collections.abc import Sequence
from pathlib import Path

from keras_seld.audio.array_file import find_array, require_array
from keras_seld.audio.microphones import Microphone
from keras_seld.config import Config


def with_stated_array(config: Config, datasets: Sequence[Path]) -> Config:
    """The config with the first array that a dataset states, under the keys that it sets itself.

    A config that asks for ambisonics, or declares its channels and no array, stays as it is.
    """
    stated = next(filter(None, map(find_array, datasets)), None)
    declined = not config.array and ("array" in config.model_fields_set or config.data.channels)
    if stated is None or declined:
        return config
    own = config.array.model_dump(exclude_unset=True) if config.array else {}
    return config.updated(array=stated.model_dump(exclude_unset=True) | own)


def require_microphone(dataset: Path, microphone: Microphone) -> None:
    """Raise if a dataset states another array, unless it has the ambisonics that are wanted too."""
    if microphone.array or not (dataset / "foa_dev").is_dir():
        require_array(dataset, microphone)
