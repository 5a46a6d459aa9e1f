"""Pictures of events and of training. They need no display, and leave pyplot's state alone."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from keras_seld.audio.channels import Channels, as_setup
from keras_seld.audio.reader import AudioReader
from keras_seld.features import spectral_extractor
from keras_seld.features.spectra import bin_frequencies, mel_bank
from keras_seld.labels.classes import Classes, class_names
from keras_seld.labels.events import Events
from keras_seld.utils.constants import FRAMES_PER_LABEL, LABEL_FRAMES_PER_SECOND
from keras_seld.utils.files import PathLike, atomic_output, refuse_to_replace

_COLOURS = np.array([*colormaps["tab10"](range(10)), *colormaps["tab20b"](range(0, 20, 2))])
_REFERENCE_SIZE, _REFERENCE_INK = 70, 0.3
_MOST_COLUMNS = 3000
_MOST_POINTS = 50_000
_MOST_CLASS_LABELS = 40


def plot_events(
    events: Events,
    path: PathLike | None = None,
    *,
    classes: Classes | None = None,
    audio: PathLike | np.ndarray | None = None,
    sample_rate: int | None = None,
    channels: Channels | None = None,
    reference: Events | None = None,
    title: str = "",
    overwrite: bool = False,
) -> Figure:
    """Draw class activity, azimuth, elevation and any distance over time, and a view from above.

    Args:
        events: The `Events` that were detected.
        path: Where to save the picture. Its suffix gives the format. By default it is not saved.
        classes: The class names, or their count. Defaults to the events' own; classes without
            names are shown by number.
        audio: The recording, for a spectrogram: a file, or samples (samples, channels).
        sample_rate: The rate in Hz of samples that are given as an array.
        channels: What the audio holds, as for `predict`.
        reference: The true `Events`, which are drawn as pale bands behind the detected ones. Their
            classes are matched by name.
        title: Text above the picture, which is shown as it is.
        overwrite: Whether to replace a file at `path`. Defaults to `False`.

    Returns:
        The matplotlib `Figure`.

    Raises:
        SELDError: If the file exists, the audio cannot be read, or `classes` lacks one of the
            events' classes.

    Example:
        >>> events = keras_seld.read_labels("recording.csv")
        >>> figure = keras_seld.plot_events(events, "recording.png")
        >>> [label.get_text() for label in figure.axes[0].get_yticklabels()]
        ['low', 'high']
    """
    if path is not None:
        refuse_to_replace([Path(path)], overwrite=overwrite)
    if classes:
        events = events.with_classes(classes)
    both = Events.concatenate([events, reference or Events()])
    shown = np.unique(both.class_index)
    names = both.classes or class_names(int(shown.max(initial=0)) + 1)
    frames = both.frame.max(initial=LABEL_FRAMES_PER_SECOND - 1) + 1

    figure = Figure(figsize=(13, 7.5), layout="constrained")
    figure.suptitle(title.encode(errors="replace").decode(), parse_math=False)
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[3, 1])[0]
    heights = {
        "spectrogram": 0 if audio is None else 1,
        "activity": np.clip(len(shown) / 8, 0.6, 2.5),
        "azimuth": 1.5,
        "elevation": 1,
        "distance": 1 if np.isfinite(events.distance_metres).any() else 0,
    }
    heights = {name: height for name, height in heights.items() if height}
    rows = left.subplots(len(heights), sharex=True, height_ratios=list(heights.values()))
    panels = dict(zip(heights, rows, strict=True)) | {"above": right.add_subplot(polar=True)}
    if audio is not None:
        source = audio if isinstance(audio, np.ndarray) else Path(audio)
        declared = as_setup(channels) if channels else None
        recording = AudioReader(source, sample_rate=sample_rate, declared=declared)
        _draw_spectrogram(panels["spectrogram"], recording)
        frames = max(frames, recording.label_frames)

    for table, size, ink in ((reference, _REFERENCE_SIZE, _REFERENCE_INK), (events, 7, 1.0)):
        if table:
            _draw_events(panels, table.with_classes(names), shown, size, ink)
    _label_panels(panels, [names[index] for index in shown])
    rows[-1].set(xlabel="seconds", xlim=(0, frames / LABEL_FRAMES_PER_SECOND))
    _label_view_from_above(panels["above"], with_reference=reference is not None)
    if path is not None:
        _save(figure, Path(path))
    return figure


def plot_learning_curves(history: Sequence[Mapping[str, float]], path: Path) -> None:
    """Draw the losses and the validation scores by epoch."""
    panels = {
        "loss": {"loss": "training", "val_loss": "validation"},
        "validation": {
            "val_seld_score": "SELD score",
            "val_error_rate": "error rate",
            "val_f_score": "F-score",
            "val_localization_recall": "localization recall",
        },
        "localization error (degrees)": {"val_localization_error": "validation"},
    }
    panels = {title: curves for title, curves in panels.items() if next(iter(curves)) in history[0]}
    figure = Figure(figsize=(4.2 * len(panels), 3.4), layout="constrained")
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, curves) in zip(row, panels.items(), strict=True):
        for key in (key for key in curves if key in history[0]):
            values = [logs[key] for logs in history]
            axes.plot([logs["epoch"] for logs in history], values, ".-", ms=3, label=curves[key])
        axes.set(title=title, xlabel="epoch", ylim=(0, None))
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.grid(alpha=0.25)
        axes.legend(frameon=False)
    _save(figure, path)


def _draw_events(
    panels: Mapping[str, Axes], events: Events, shown: np.ndarray, size: float, ink: float
) -> None:
    """Points, not lines, so that a source that passes behind the microphone draws no jump."""
    events = events[:: len(events) // _MOST_POINTS + 1]
    seconds = (events.frame + 0.5) / LABEL_FRAMES_PER_SECOND
    azimuth, elevation = events.azimuth_degrees, events.elevation_degrees
    row = np.searchsorted(shown, events.class_index)
    colours = 1 - ink * (1 - _COLOURS[row % len(_COLOURS)])
    style: dict[str, Any] = {"c": colours, "s": size, "linewidths": 0, "rasterized": True}
    panels["activity"].scatter(seconds, row, marker="s", **style)
    panels["azimuth"].scatter(seconds, azimuth, **style)
    panels["elevation"].scatter(seconds, elevation, **style)
    if "distance" in panels:
        panels["distance"].scatter(seconds, events.distance_metres, **style)
    panels["above"].scatter(np.radians(azimuth), 90 - abs(elevation), **style)


def _label_panels(panels: Mapping[str, Axes], names: Sequence[str]) -> None:
    """Name the axes of the panels over time. `names` are those of the rows of activity."""
    activity, azimuth, elevation = (panels[key] for key in ("activity", "azimuth", "elevation"))
    step = len(names) // _MOST_CLASS_LABELS + 1
    labels = [name[:30] for name in names[::step]]
    activity.set_yticks(range(0, len(names), step), labels, parse_math=False)
    activity.set_ylim(max(len(names), 1) - 0.4, -0.6)
    azimuth.set(ylabel="azimuth", ylim=(-190, 190))
    azimuth.set_yticks(
        range(-180, 181, 90), ["-180°", "right -90°", "front 0°", "left 90°", "180°"]
    )
    elevation.set(ylabel="elevation", ylim=(-95, 95))
    elevation.set_yticks([-90, -45, 0, 45, 90], ["-90°", "-45°", "0°", "45°", "up 90°"])
    if "distance" in panels:
        panels["distance"].set(ylabel="metres", ylim=(0, None))
    for key in panels.keys() - {"spectrogram"}:
        panels[key].grid(alpha=0.25)


def _draw_spectrogram(axes: Axes, audio: AudioReader) -> None:
    """The first channel. Where frames outnumber the columns, each shows the loudest of its own."""
    extractor = spectral_extractor()
    first_channel = np.zeros(extractor.microphone.channel_count, int)
    frames = audio.label_frames * FRAMES_PER_LABEL
    pooling = -(-frames // _MOST_COLUMNS)
    image = np.full((-(-frames // pooling), extractor.bands), -np.inf, np.float32)
    position = 0
    for features in extractor.stream(block[:, first_channel] for block in audio.blocks()):
        columns = np.minimum((position + np.arange(len(features))) // pooling, len(image) - 1)
        np.maximum.at(image, columns, features[..., 0])
        position += len(features)
    seconds = len(image) * pooling / FRAMES_PER_LABEL / LABEL_FRAMES_PER_SECOND
    axes.imshow(
        image.T,
        origin="lower",
        aspect="auto",
        cmap="magma",
        extent=(0, seconds, 0, extractor.bands),
        vmin=image.max() - 70,
    )
    centres_khz = (
        bin_frequencies(extractor.settings)[mel_bank(extractor.settings).argmax(axis=0)] / 1000
    )
    ticks = [0.5, 1, 2, 4, 8]
    axes.set_yticks(
        np.interp(ticks, centres_khz, np.arange(extractor.bands) + 0.5), map(str, ticks)
    )
    axes.set_ylabel("kHz")


def _label_view_from_above(axes: Axes, *, with_reference: bool) -> None:
    """Front is up, the horizon is the rim, and straight up or down is the centre."""
    axes.set_theta_zero_location("N")  # type: ignore[attr-defined]
    axes.set_xticks(np.radians([0, 90, 180, 270]), ["front", "left", "back", "right"])
    axes.set_yticks([30, 60, 90], ["±60°", "±30°", ""], fontsize=8, color="grey")
    axes.set(ylim=(0, 96), title="from above")
    if with_reference:
        marks = [
            Line2D([], [], ls="", marker="o", color="black", ms=8, alpha=0.25, label="reference"),
            Line2D([], [], ls="", marker="o", color="black", ms=3, label="detected"),
        ]
        axes.legend(handles=marks, loc="upper center", bbox_to_anchor=(0.5, -0.15), frameon=False)


def _save(figure: Figure, path: Path) -> None:
    with atomic_output(path) as draft:
        figure.savefig(draft, dpi=100, format=path.suffix[1:] or "png")
