"""What a run shows of itself: lines on the terminal, a CSV file and TensorBoard events."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_seld.datasets.loading import Corpus
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND
from keras_seld.utils.errors import listed
from keras_seld.utils.files import write_text
from keras_seld.utils.progress import log
from keras_seld.utils.tables import format_rows


def log_split(corpus: Corpus) -> None:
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
    line = f"epoch {logs['epoch']:3.0f}  {logs['seconds']:5.0f} s  loss {logs['loss']:.4f}"
    if "val_seld_score" in logs:
        line += (
            f"  validation: loss {logs['val_loss']:.4f}  F {logs['val_f_score']:5.1%}  "
            f"LE {logs['val_localization_error']:5.1f}°  SELD {logs['val_seld_score']:.3f}"
        )
        if "val_relative_distance_error" in logs:
            line += f"  distance {logs['val_relative_distance_error']:.0%}"
        line += " *" * best
    log(line)


def write_csv(path: Path, history: Sequence[Mapping[str, float]]) -> None:
    rows = [
        [float(f"{value:.6g}") if value % 1 else int(value) for value in logs.values()]
        for logs in history
    ]
    write_text(path, format_rows([list(history[0]), *rows]))


class TensorBoardLog:
    """Scalars through TensorBoard's own writer, which needs no TensorFlow."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writer: Any = None

    def add(self, logs: Mapping[str, float]) -> None:
        from tensorboard.summary import Writer  # so that only its users need it installed

        self._writer = self._writer or Writer(str(self._folder))
        for name, value in logs.items():
            if name != "epoch":
                self._writer.add_scalar(name, value, step=int(logs["epoch"]))
        self._writer.flush()

    def close(self) -> None:
        if self._writer:
            self._writer.close()
