"""How a microphone is mounted, and which channels of a recording are its own."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_serializer, model_validator

from keras_seld.utils.constants import MAX_FILE_CHANNELS
from keras_seld.utils.geometry import rotation_about_vertical
from keras_seld.utils.settings import Settings

MOUNTS = {
    "upright": np.eye(3),
    "upside-down": np.diag([1.0, -1, -1]),
    "end-fire": np.array([[0.0, 0, 1], [0, 1, 0], [-1, 0, 0]]),
}
_Channel = Annotated[int, Field(ge=1, le=MAX_FILE_CHANNELS)]


class MicSetup(Settings):
    """How a microphone is mounted and wired. Every `Microphone` takes these arguments too.

    Passed as `channels` on its own, it leaves the format to the file or the model.

    Args:
        mount: `"upright"`, which is the default; `"upside-down"`, with the front still forward; or
            `"end-fire"`, which is tipped forward so that the top points to the front.
        rotate_degrees: The azimuth in the room to which the microphone's front points. It is added
            to every azimuth. Defaults to 0.
        pick_channels: The channels of a recording that are the microphone's, in its own order and
            counted from 1. Defaults to all.
        stream_channels: How many channels the device delivers, of which `pick_channels` are some.
            Raw streams and exports need it, since nothing else tells them.

    Example:
        >>> setup = keras_seld.MicSetup(mount="upside-down", rotate_degrees=90)
        >>> (setup.rotation @ [1, 0, 0]).round() + 0  # its front is the room's left
        array([0., 1., 0.])
    """

    mount: Literal["upright", "upside-down", "end-fire"] = "upright"
    rotate_degrees: Annotated[float, Field(ge=-360, le=360)] = 0.0
    pick_channels: tuple[_Channel, ...] | None = None
    stream_channels: _Channel | None = None

    @model_validator(mode="after")
    def _picks_exist_once(self) -> Self:
        picks = self.pick_channels or ()
        if len(set(picks)) < len(picks):
            raise ValueError("`pick_channels` names a channel twice")
        if self.stream_channels and not 0 < max(picks, default=0) <= self.stream_channels:
            raise ValueError("`stream_channels` needs `pick_channels` that are among them")
        return self

    @model_serializer(mode="wrap")
    def _without_default_setup(self, serialize: Callable[[Self], Any]) -> Any:
        return dict(_not_default(serialize(self).items()))

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        return _not_default(super().__repr_args__())

    @property
    def rotation(self) -> np.ndarray:
        """The (3, 3) matrix that turns a direction at the microphone into one in the room."""
        return rotation_about_vertical(self.rotate_degrees) @ MOUNTS[self.mount]

    @property
    def setup(self) -> "MicSetup":
        """The mount and the wiring alone, as far as they were given."""
        given = self.model_fields_set & MicSetup.model_fields.keys()
        return MicSetup(**{key: getattr(self, key) for key in given})

    @property
    def placement(self) -> "MicSetup":
        """The mount and the rotation alone, which would hold for another device in its place."""
        given = self.model_fields_set & {"mount", "rotate_degrees"}
        return MicSetup(**{key: getattr(self, key) for key in given})

    def with_setup(self, setup: "MicSetup") -> Self:
        """A copy with the values that `setup` was given. New picks are of an unknown stream."""
        changes = setup.setup.given()
        forgotten = {"stream_channels": None} if "pick_channels" in changes else {}
        return self.updated(**forgotten | changes) if changes else self


def _not_default(pairs: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    fields = MicSetup.model_fields
    return [(k, v) for k, v in pairs if k not in fields or v != fields[k].default]
