"""Settling what a recording holds, before it is processed."""

import math
import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

from keras_seld.audio.microphones import AMBIX, Ambisonics, Microphone, Tetrahedral
from keras_seld.audio.riff import WavHeader
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.geometry import FOA_CHANNEL_COUNT

FormatOrigin: TypeAlias = Literal["user", "header", "suffix", "default"]

AMBISONIC_COUNTS = [(order + 1) ** 2 for order in range(1, 8)]

_FUMA = Ambisonics(order="fuma")
_A_FORMAT = Tetrahedral(capsules="cardioid", radius_metres=0.015)
_CAPSULE_DIRECTIONS = dict(
    zip(("FLU", "FRD", "BLD", "BRU"), _A_FORMAT.directions_degrees, strict=True)
)
_BY_TRACK_NAMES: dict[str, Microphone] = {"WYZX": AMBIX, "WXYZ": _FUMA}
_BY_MODE: dict[str, Microphone] = {"ambix": AMBIX, "fuma": _FUMA, "ambisonics a": _A_FORMAT}

_BEXT_TRACK = re.compile(r"\b[a-z]TRK(\d{1,3})=(\w*)")
_IXML_TRACK = re.compile(r"<INTERLEAVE_INDEX>(\d{1,3})</INTERLEAVE_INDEX>\s*<NAME>(\w*)</NAME>")
_MODE = re.compile(rf"\bRec Mode=({'|'.join(_BY_MODE)})\b", re.IGNORECASE)

_ROUTINE_MASKS = (0x33, 0x107)
"""Quad and 4.0, which libsndfile, sox and ffmpeg write for any four channels."""


@dataclass(frozen=True)
class AudioFormat:
    """What a recording is taken to hold, and on whose word.

    Attributes:
        routine_mask: Whether the header names loudspeakers, in the way that converters do by
            routine. The audio must then bear the microphone out.
        notes: What the user should be told about this reading.
    """

    microphone: Microphone
    origin: FormatOrigin = "default"
    routine_mask: bool = False
    notes: tuple[str, ...] = ()


def resolve_format(
    name: str,
    channel_count: int,
    *,
    declared: Microphone | None,
    default: Microphone,
    header: WavHeader | None = None,
    suffix: str = "",
) -> AudioFormat:
    """The format of a file, array or stream: the user's, the header's, the suffix's or the default.

    Raises:
        SELDError: If the header or suffix states something that cannot stand in for the default,
            or the number of channels does not fit.
    """
    header = header or WavHeader()
    notes: list[str] = []
    origin: FormatOrigin
    if declared:
        microphone, origin = declared, "user"
    elif stated := _stated_in(header, name):
        microphone, origin = stated, "header"
    elif suffix.lower() == ".amb":
        microphone, origin = _FUMA, "suffix"
    else:
        microphone, origin = default, "default"

    if origin == "header" and isinstance(microphone, Tetrahedral):
        microphone = _own_device(microphone, default)
        if microphone is not default:
            notes.append(
                f"its header says A-format: taken as cardioids {_A_FORMAT.radius_metres} m from "
                'the centre; `channels="tetrahedral"` with `radius_metres` describes others'
            )
    if origin in ("header", "suffix"):
        try:
            default.network_input.require_convertible(microphone)
        except SELDError as error:
            raise SELDError(f"{name}: its {origin} states its format, and {error}") from None

    check_channel_count(name, channel_count, microphone)
    mask = header.speaker_mask if origin == "default" else 0
    if mask and (mask not in _ROUTINE_MASKS or channel_count != FOA_CHANNEL_COUNT):
        raise SELDError(
            f"{name}: is surround sound by its header (speaker mask {mask:#x}), which tells no "
            f"directions; if the mask is wrong, say what it holds, as in {option_for(microphone)}"
        )
    if mask:
        notes.append(
            "its header names four loudspeakers, but converters write that for any four "
            f"channels, so it is read as {option_for(microphone)}; pass that to confirm it"
        )
    if channel_count != microphone.channel_count:
        notes.append(
            f"has {channel_count} channels: taken as ambisonics of order "
            f"{math.isqrt(channel_count) - 1}, of which the first four are used"
        )
    return AudioFormat(microphone, origin, bool(mask), tuple(notes))


def check_channel_count(name: str, count: int, microphone: Microphone) -> None:
    """Raise unless audio with that many channels can be from the microphone."""
    if count != microphone.channel_count and (microphone.array or count not in AMBISONIC_COUNTS):
        wanted = "a microphone array" if microphone.array else "first-order ambisonics"
        found = "1 channel" if count == 1 else f"{count} channels"
        raise SELDError(f"{name}: has {found}, but {wanted} needs {microphone.channel_count}")


def option_for(microphone: Microphone) -> str:
    """The option that declares a format, as messages write it."""
    name = "tetrahedral" if isinstance(microphone, Tetrahedral) else microphone.setting
    return f'`channels="{name}"`'


def _stated_in(header: WavHeader, name: str) -> Microphone | None:
    """From the B-format GUID, a recorder's names for its tracks, or Zoom's recording mode."""
    if header.b_format:
        return _FUMA
    tags = header.tags
    tracks = _BEXT_TRACK.findall(tags) or _IXML_TRACK.findall(tags)
    names = [track.upper() for _, track in sorted(tracks, key=lambda track: int(track[0]))]
    names = names[:FOA_CHANNEL_COUNT]
    if sorted(names) == sorted(_CAPSULE_DIRECTIONS):
        return _A_FORMAT.updated(directions_degrees=[_CAPSULE_DIRECTIONS[n] for n in names])
    if sorted(names) == sorted(AMBIX.channel_names):
        if "".join(names) not in _BY_TRACK_NAMES:
            raise SELDError(
                f"{name}: its header names the channels {listed(names)}, which is neither AmbiX "
                "nor FuMa; reorder them, or if the header is wrong, pass `channels`"
            )
        return _BY_TRACK_NAMES["".join(names)]
    mode = _MODE.search(tags)
    return _BY_MODE[mode[1].lower()] if mode else None


def _own_device(a_format: Tetrahedral, default: Microphone) -> Microphone:
    """A header does not give the radius, so it stands for a model's own device if that fits."""
    if default.array is None:
        return a_format
    radius = float((default.array.offsets**2).sum(axis=1).mean() ** 0.5)
    scaled = a_format.model_copy(update={"radius_metres": radius})
    return default if default.array.same_device(scaled.array) else a_format
