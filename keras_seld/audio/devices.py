"""Microphones that are known by name, each with the source of its figures."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from keras_seld.audio.microphones import MicArray, Microphone, Tetrahedral
from keras_seld.utils.geometry import to_cartesian

STEREO = MicArray(
    positions_metres=((0, 0, 0), (0, 0, 0)),
    directions_degrees=((90, 0), (-90, 0)),
    features="steering",
)
"""Coincident stereo as in DCASE 2025: L = W + Y and R = W - Y, which are opposed cardioids."""


class Device(NamedTuple):
    title: str
    microphone: Microphone
    source: str


def _board(positions: Iterable[Iterable[float]], **options: Any) -> MicArray:
    points = [(*np.round(list(point), 5).tolist(), 0.0) for point in positions]
    return MicArray.parse({"positions_metres": points, "features": "steering", **options})


def _circle(radius_metres: float, *azimuths_degrees: float) -> list[list[float]]:
    return (radius_metres * to_cartesian(azimuths_degrees, 0)[:, :2]).tolist()


def _cardioids(radius_metres: float) -> Tetrahedral:
    return Tetrahedral(capsules="cardioid", radius_metres=radius_metres)


_ODAS = "the configuration files of introlab/odas"
_SAF = "the array2sh presets of leomccormack/Spatial_Audio_Framework"

DEVICES = {
    "stereo": Device("Coincident stereo", STEREO, "the description of DCASE 2025, task 3"),
    "respeaker-usb": Device(
        "ReSpeaker USB Mic Array, Mic Array v2",
        _board(
            _circle(0.032, 180, 270, 0, 90),
            sample_rate=16_000,
            pick_channels=(2, 3, 4, 5),
            stream_channels=6,
        ),
        _ODAS,
    ),
    "respeaker-2mic": Device(
        "ReSpeaker 2-Mics Pi HAT",
        _board(_circle(0.029, 90, -90)),
        "doa_respeaker_2mic_hat.py in voice-engine/voice-engine",
    ),
    "respeaker-4mic": Device(
        "ReSpeaker 4-Mic HAT", _board(_circle(0.0405, 180, 90, 0, 270)), _ODAS
    ),
    "respeaker-6mic": Device(
        "ReSpeaker 6-Mic Circular Array",
        _board(
            _circle(0.0463, 120, 180, 240, 300, 0, 60),
            pick_channels=(1, 2, 3, 4, 5, 6),
            stream_channels=8,
        ),
        _ODAS,
    ),
    "uma-8": Device(
        "miniDSP UMA-8",
        _board(
            [[0, 0], *_circle(0.043, 90, 30, -30, -90, -150, 150)],
            sample_rate=48_000,
            pick_channels=(1, 2, 3, 4, 5, 6, 7),
            stream_channels=8,
        ),
        _ODAS,
    ),
    "playstation-eye": Device(
        "PlayStation Eye", _board((0, y) for y in (-0.03, 0.01, -0.01, 0.03)), _ODAS
    ),
    "h3-vr-a-format": Device("Zoom H3-VR, recording A-format", _cardioids(0.012), _SAF),
    "ambeo": Device("Sennheiser Ambeo VR", _cardioids(0.014), _SAF),
}


def describe_devices() -> str:
    """A table of the devices, and the sources of their figures."""
    rows = [("name", "device", "channels", "tells")]
    for name, (title, microphone, _) in DEVICES.items():
        channels = str(microphone.channel_count)
        if picks := microphone.pick_channels:
            channels = f"{picks[0]} to {picks[-1]} of {microphone.stream_channels}"
        rows.append((name, title, channels, str(microphone.ambiguity)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] + [""]
    for source in dict.fromkeys(device.source for device in DEVICES.values()):
        names = ", ".join(name for name, device in DEVICES.items() if device.source == source)
        lines.append(f"{names}: from {source}.")
    return "\n".join(lines)
