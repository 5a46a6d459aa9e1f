"""What a run shows of itself: lines on the terminal, a CSV file and TensorBoard events."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from keras_seld.datasets.loading import Corpus
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND
from keras_seld.utils.errors import listed, warn
from keras_seld.utils.outputs import OutputFolder
from keras_seld.utils.progress import log
from keras_seld.utils.tables import format_rows

_AXES = {"x": "front from back", "y": "left from right", "z": "up from down (the elevation)"}
_LEARNT = 0.5


def log_split(corpus: Corpus) -> None:
    """Show how many recordings train, validate and test."""
    for split in ("train", "validation"):
        examples = corpus.split(split)
        minutes = sum(e.audio.label_frames for e in examples) / LABEL_FRAMES_PER_SECOND / 60
        line = f"{split + ':':12}{len(examples)} recordings, {minutes:.1f} min"
        if split == "validation":
            names = listed((example.recording.audio.stem for example in examples), most=4)
            line += f" ({names})" if examples else "; the last epoch will be kept"
        log(line)
    if corpus.unread:
        log(f"{'test:':12}{len(corpus.unread)} recordings, not read")


def log_epoch(logs: Mapping[str, float], *, best: bool) -> None:
    """Show an epoch's loss and scores, with a star if they are the best so far."""
    line = f"epoch {logs['epoch']:3.0f}  {logs['seconds']:5.0f} s  loss {logs['loss']:.4f}"
    if "val_seld_score" in logs:
        line += (
            f"  validation: loss {logs['val_loss']:.4f}  F {logs['val_f_score']:5.1%}  "
            f"LE {logs['val_localization_error']:5.1f}°  SELD {logs['val_seld_score']:.3f}"
        )
        if not math.isnan(logs.get("val_relative_distance_error", math.nan)):
            line += f"  distance {logs['val_relative_distance_error']:.0%}"
        line += " *" if best else ""
    log(line)


def history_as_csv(history: Sequence[Mapping[str, float]]) -> str:
    """A row for each epoch. A cell is empty where a callback logged nothing in that epoch."""
    columns = list(dict.fromkeys(key for logs in history for key in logs))
    rows = [[_rounded(logs[key]) if key in logs else "" for key in columns] for logs in history]
    return format_rows([columns, *rows])


def _rounded(value: float) -> float:
    return float(f"{value:.6g}") if value % 1 else int(value)


def report_axes(correlations: Mapping[str, float]) -> None:
    """Show how well each axis was learnt, and warn of any that was not."""
    if correlations:
        values = ", ".join(f"{axis} {value:.2f}" for axis, value in correlations.items())
        log(f"Correlation of detected and true directions: {values}")
    if unlearnt := [_AXES[axis] for axis, value in correlations.items() if value < _LEARNT]:
        warn(
            f"the model has not learnt to tell {listed(unlearnt)}: on the validation data, its "
            "directions hardly follow the true ones there. Train for longer or on more data"
        )


class TensorBoardLog:
    """Scalars through TensorBoard's own writer, which needs no TensorFlow."""

    def __init__(self, folder: OutputFolder) -> None:
        self._folder = folder
        self._writer: Any = None

    def add(self, logs: Mapping[str, float]) -> None:
        from tensorboard.summary import Writer  # so that only its users need it installed

        if self._writer is None:
            events = self._folder.path / "tensorboard"
            before = set(events.glob("*"))
            self._writer = Writer(str(events))
            self._folder.claim(set(events.glob("*")) - before)
        for name, value in logs.items():
            if name != "epoch":
                self._writer.add_scalar(name, value, step=int(logs["epoch"]))
        self._writer.flush()

    def close(self) -> None:
        if self._writer:
            self._writer.close()
