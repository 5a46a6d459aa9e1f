"""Settling what a recording holds, before it is processed."""

import math
import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

from keras_seld.audio.devices import DEVICES
from keras_seld.audio.mic_setup import MicSetup
from keras_seld.audio.microphones import AMBIX, Ambisonics, MicArray, Microphone, Tetrahedral
from keras_seld.audio.riff import WavHeader
from keras_seld.utils.constants import MAX_CAPSULES
from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.geometry import FOA_CHANNEL_COUNT

FormatOrigin: TypeAlias = Literal["user", "array file", "header", "suffix", "default"]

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
    channel_count: int | None,
    *,
    declared: MicSetup | None,
    default: Microphone,
    stated_array: MicArray | None = None,
    header: WavHeader | None = None,
    suffix: str = "",
) -> AudioFormat:
    """The format of a file, array or stream, as a model whose own format is `default` takes it.

    It is the user's, or that of an array file, the header or the suffix, or else the default.
    `channel_count` is None where the microphone is to decide it.

    Raises:
        SELDError: If the header or suffix states something that cannot stand in for the default,
            or the number of channels does not fit.
    """
    header = header or WavHeader()
    notes: list[str] = []
    origin: FormatOrigin
    if isinstance(declared, Microphone):
        microphone, origin = declared, "user"
    elif stated_array:
        microphone, origin = _own_device(stated_array, default), "array file"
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
    if origin not in ("user", "default"):
        try:
            microphone = default.adapt(microphone)
        except SELDError as error:
            raise SELDError(f"{name}: its {origin} states its format, and {error}") from None
    if declared and origin != "user":
        microphone = microphone.with_setup(declared)

    delivered = microphone.stream_channels or max(microphone.pick_channels or [0])
    channel_count = channel_count or delivered or microphone.channel_count
    check_channel_count(name, channel_count, microphone)
    unsure = origin == "default" and not microphone.pick_channels
    mask = header.speaker_mask if unsure and microphone.channel_count == FOA_CHANNEL_COUNT else 0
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
    if channel_count != microphone.channel_count and not microphone.pick_channels:
        notes.append(
            f"has {channel_count} channels: taken as ambisonics of order "
            f"{math.isqrt(channel_count) - 1}, of which the first four are used"
        )
    return AudioFormat(microphone, origin, bool(mask), tuple(notes))


def check_channel_count(name: str, count: int, microphone: Microphone) -> None:
    """Raise unless audio with that many channels can be from the microphone."""
    needed, picks = microphone.channel_count, microphone.pick_channels
    found = f"{name}: has " + ("1 channel" if count == 1 else f"{count} channels")
    if stream := microphone.stream_channels:
        if count not in (stream, needed):
            raise SELDError(
                f"{found}, but the device gives {stream}, of which {needed} are its capsules; "
                "if they are among these, name them with `pick_channels`"
            )
    elif picks:
        if count < max(picks):
            raise SELDError(f"{found}, so `pick_channels` cannot name channel {max(picks)}")
    elif count != needed and (microphone.array or count not in AMBISONIC_COUNTS):
        wanted = "the microphone array" if microphone.array else "first-order ambisonics"
        raise SELDError(f"{found}, but {wanted} needs {needed}{_remedy(count, microphone)}")


def option_for(microphone: Microphone) -> str:
    """The option that declares a format, as messages write it."""
    if isinstance(microphone, Ambisonics):
        return f'`channels="{microphone.order}"`'
    if isinstance(microphone, Tetrahedral):
        return '`channels="tetrahedral"`'
    return "`channels`" if microphone.gives_ambisonic_features else '`channels="mic"`'


def _remedy(count: int, microphone: Microphone) -> str:
    """What a recording with another number of channels may be."""
    if count == 1:
        return "; one channel tells no directions"
    remedies = ["choose some with `pick_channels`"] if count > microphone.channel_count else []
    if microphone.gives_ambisonic_features and count <= MAX_CAPSULES:
        known = [
            name
            for name, (_, device, _) in DEVICES.items()
            if count in (device.channel_count, device.stream_channels)
        ]
        choices = " or ".join([*known, "a TOML file of the capsules' positions"])
        remedies.insert(0, f"name the microphone with `channels`: {choices}")
    return f"; {', or '.join(remedies)}" if remedies else ""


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


def _own_device(stated: Tetrahedral | MicArray, default: Microphone) -> Microphone:
    """What a file states stands for a model's own device if that fits. A header gives no radius."""
    if default.array is None:
        return stated
    if isinstance(stated, MicArray):
        return default.with_setup(stated) if default.array.same_device(stated) else stated
    radius = float((default.array.offsets**2).sum(axis=1).mean() ** 0.5)
    scaled = stated.model_copy(update={"radius_metres": radius})
    return default if default.array.same_device(scaled.array) else stated
