"""The table of architectures, and what an entry in it holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Annotated, Any

from pydantic import Field

from keras_seld.labels.accdoa import DEFAULT_TRACKS, AccdoaLayout
from keras_seld.utils.constants import MAX_TRACKS
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.settings import Range, Settings
from keras_seld.utils.tensors import Tensor

DEFAULT_ARCHITECTURE = "conv_conformer"
CUSTOM_ARCHITECTURE = "custom"

_MODULES = {
    "conv_conformer": "keras_seld.models.conv_conformer",
    "crnn": "keras_seld.models.crnn",
    "equivariant": "keras_seld.models.equivariant",
    "custom": "keras_seld.models.custom",
}
"""The module whose `ARCHITECTURE` each name stands for.

Settings are read where Keras is not wanted, so these modules import it only in their builders.
"""

COMMON_SEARCH_SPACE: Mapping[str, Range | list[Any]] = {
    "training.learning_rate": Range(min=3e-4, max=6e-3, log=True),
    "augment.frequency_masks": [0, 1, 2],
    "augment.mix": [0.0, 0.3, 0.6],
    "augment.frequency_warp": [0.0, 0.04, 0.08],
}


class ModelSettings(Settings):
    """The `[model]` table. Each architecture adds its own keys in a subclass.

    Args:
        name: The name of the architecture.
        tracks: How many sources of one class can be active at a time, from 1 to 6. Defaults to 3.
        distance: Whether the model tells distances. Defaults to `False`.
        spatial_gain: The factor by which `FeatureScaling` multiplies the intensity planes.
            Defaults to 1.

    Example:
        >>> keras_seld.Config(model={"name": "crnn", "tracks": 2}).model.hidden_dim
        128
    """

    identifying_keys = ("name",)

    name: str
    tracks: Annotated[int, Field(ge=1, le=MAX_TRACKS)] = DEFAULT_TRACKS
    distance: bool = False
    spatial_gain: Annotated[float, Field(gt=0)] = 1.0


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """All that the package knows of one type of network. `register_architecture` adds one.

    Args:
        settings: The class of its `[model]` table, a subclass of `ModelSettings`.
        build: A function of the scaled features (batch, 5n, bands, planes), the settings and the
            `AccdoaLayout`, which returns multi-ACCDOA (batch, n, layout.width).
        defaults: The values of `[training]` and `[augment]` that suit it, as nested dicts.
        search_space: What `tune` tries, as a list or `Range` for each dotted key. Defaults to the
            learning rate and a few augmentations.
        size_settings: The keys of `[model]` that `search.max_parameters` steps down, in order.
        float_layers: Patterns, such as `"gru_*"`, for the names of the layers whose activations
            stay in float in an int8 export.
        needs_ambisonics: Whether it is unable to take an array's own signals.

    Example:
        >>> keras_seld.get_architecture("crnn").float_layers
        ('gru_*', 'accdoa')
    """

    settings: type[ModelSettings] = ModelSettings
    build: Callable[[Tensor, Any, AccdoaLayout], Tensor]
    defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    search_space: Mapping[str, Range | list[Any]] = field(
        default_factory=lambda: COMMON_SEARCH_SPACE
    )
    size_settings: Sequence[str] = ()
    float_layers: Sequence[str] = ()
    needs_ambisonics: bool = False


_registered: dict[str, Architecture] = {}


def architecture_names() -> list[str]:
    """The names of the package's own architectures, and then of the registered ones."""
    return [*_MODULES, *_registered]


def get_architecture(name: str) -> Architecture:
    """Look an architecture up.

    Args:
        name: Its name, as in `[model]`.

    Returns:
        Its `Architecture`.

    Raises:
        SELDError: If there is none of that name.

    Example:
        >>> keras_seld.get_architecture("equivariant").needs_ambisonics
        True
    """
    if name not in architecture_names():
        choices = (other for other in architecture_names() if other != CUSTOM_ARCHITECTURE)
        raise SELDError(f"there is no model named {name!r}; choose from {listed(choices)}")
    return _registered.get(name) or import_module(_MODULES[name]).ARCHITECTURE


def register_architecture(name: str, architecture: Architecture) -> None:
    """Make an architecture known to `build_model`, `Config`, `train` and `tune` in this process.

    Args:
        name: The name by which `[model]` will ask for it.
        architecture: Its entry.

    Raises:
        SELDError: If one of the package's own architectures has that name.

    Example:
        >>> def build(features, settings, layout):
        ...     x = keras_seld.layers.ConvolutionBlock(8, pool_size=(5, 64))(features)
        ...     return keras.layers.Dense(layout.width, "tanh")(keras.layers.Reshape((-1, 8))(x))
        >>> keras_seld.register_architecture("small", keras_seld.Architecture(build=build))
        >>> keras_seld.build_model("small", classes=2).output_shape
        (None, None, 18)
    """
    if name in _MODULES:
        raise SELDError(f"{name} is one of the package's own models; choose another name")
    _registered[name] = architecture
