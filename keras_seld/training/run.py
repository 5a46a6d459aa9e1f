"""`train`: from datasets to a run folder with the best model."""

import tempfile
import zlib
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_seld.config import Config
from keras_seld.datasets.loading import Corpus, Datasets, with_datasets
from keras_seld.models import (
    describe,
    load_model,
    save_model,
    with_precision,
)
from keras_seld.training.checkpoint import Progress, load_checkpoint, save_checkpoint
from keras_seld.training.decoding import store_decoding
from keras_seld.training.devices import Devices
from keras_seld.training.fitting import fit, on_one_device
from keras_seld.training.folder import RunFolder
from keras_seld.training.logs import TensorBoardLog, log_epoch, write_csv
from keras_seld.training.preparation import initial_model, load_training_corpus, starting_point
from keras_seld.training.validation import Validation
from keras_seld.utils.files import PathLike
from keras_seld.utils.progress import log

_RESULTS = ("model.keras", "checkpoint.npz", "log.csv", "curves.png", "tensorboard")
_LIMITS = ("training.epochs", "training.minutes", "training.patience")


def train(
    datasets: Datasets,
    out: PathLike,
    config: Config | None = None,
    *,
    model: keras.Model | None = None,
    overwrite: bool = False,
) -> keras.Model:
    """Train on one or more datasets, and return the best model, which is `out/model.keras`.

    The same call resumes a run that was stopped, and one with a higher limit extends it.
    On TensorFlow and jax it uses all local accelerators, and after `jax.distributed.initialize`
    those of all hosts.

    Args:
        datasets: Dataset folders. Their test recordings are never opened.
        out: The run folder.
        config: By default, the settings that suit the model.
        model: A network to start from, in place of the one that the config describes. It may be
            your own, from features (batch, 5n, 64, 7) to (batch, n, tracks * 3 * classes). A copy
            is trained.
        overwrite: Whether to discard a run that is in the folder.
    """
    config, model, inputs = starting_point(with_datasets(config or Config(), datasets), model)
    folder = RunFolder(Path(out), "train", _RESULTS, limits=_LIMITS)
    devices = Devices()
    with ExitStack() as stack:
        held = folder.held(config, overwrite=overwrite, inputs=inputs)
        devices.on_chief(lambda: stack.enter_context(held))
        corpus = devices.on_all(partial(load_training_corpus, config, model))
        devices.require_same(_what_hosts_share(config, corpus))
        with devices.scope():
            model = initial_model(config, corpus.classes, model)
        shapes = repr([tuple(weight.shape) for weight in model.weights])
        devices.on_chief(lambda: folder.begin(config, corpus, f"{zlib.crc32(shapes.encode()):08x}"))
        log(f"{'model:':12}{model.name}, {model.count_params():,} parameters")
        if devices.count > 1:
            size = devices.batch_size(config.training.batch_size)
            log(f"{'devices:':12}{devices.count}, which share batches of {size}")
        return _Run(folder.path, model, corpus, config, devices).complete()


def _what_hosts_share(config: Config, corpus: Corpus) -> dict[str, Any]:
    """Paths may differ between hosts, and so may the last bit of a feature."""
    lengths = [(e.split, e.audio.label_frames, len(e.events)) for e in corpus.examples]
    settings = config.model_dump(mode="json", exclude={"data": {"datasets", "cache_dir"}})
    return {"their settings": settings, "their data": [corpus.classes, lengths]}


class _Run(keras.callbacks.Callback):
    """Keeps the best model, the weight average, the logs and the checkpoint of each epoch.

    The checkpoint is written last. After a kill, whatever came before it is simply done again.
    """

    def __init__(
        self, folder: Path, model: keras.Model, corpus: Corpus, config: Config, devices: Devices
    ) -> None:
        super().__init__()
        self.set_model(model)
        self._folder, self._corpus, self._config = folder, corpus, config
        self._devices = devices
        self._kept = with_precision(model, "float32")
        self._board = TensorBoardLog(folder / "tensorboard")
        self._progress, self._average = Progress(), list[np.ndarray]()
        path = folder / "checkpoint.npz"
        if devices.on_chief(path.exists):
            self._progress, self._average = load_checkpoint(
                path, devices.read_on_chief(path), model
            )

    def complete(self) -> keras.Model:
        settings, progress = self._config.training, self._progress
        limits = [settings.epoch_limit, settings.minutes, settings.epochs_of_patience]
        done = len(progress.history)
        room = settings.allows_more(done, progress.seconds)
        if progress.finished_at and (progress.finished_at == limits or not room):
            log(f"The run is complete, after {done} epochs. A higher limit extends it.")
            return self._result()
        if progress.finished_at:
            progress.finished_at, progress.waited = None, 0
        if room and not self._out_of_patience():
            if done:
                log(f"Resuming after epoch {done}.")
            with closing(self._board):
                fit(
                    self.model,
                    self._corpus,
                    self._config,
                    callbacks=[self],
                    first_epoch=done,
                    seconds_used=progress.seconds,
                    devices=self._devices,
                )
        self._devices.on_chief(lambda: self._finish(limits))
        return self._kept if self._devices.shard[1] == 1 else self._result()

    def _result(self) -> keras.Model:
        content = self._devices.read_on_chief(self._folder / "model.keras")
        if self._devices.chief:
            return load_model(self._folder / "model.keras")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.keras").write_bytes(content)
            return load_model(folder)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        progress, weights = self._progress, self.model.get_weights()
        row = {"epoch": epoch + 1, **{key: float(value) for key, value in (logs or {}).items()}}
        progress.history.append(row)
        if decay := self._config.training.weight_averaging:
            earlier = zip(self._average or weights, weights, strict=True)
            self._average = [
                (decay * old + (1 - decay) * new).astype(new.dtype) for old, new in earlier
            ]
        best = self._improves(row)
        progress.waited = 0 if best else progress.waited + 1
        self._devices.on_chief(lambda: self._write_epoch(weights if best else None))
        if self._out_of_patience():
            log(f"Stopping early: no better score in {progress.waited} epochs.")
            self.model.stop_training = True

    def _write_epoch(self, best_weights: list[np.ndarray] | None) -> None:
        progress = self._progress
        if best_weights:
            self._kept.set_weights(best_weights)
            save_model(self._kept, self._folder / "model.keras")
        log_epoch(progress.history[-1], best=bool(best_weights))
        write_csv(self._folder / "log.csv", progress.history)
        if self._config.training.tensorboard:
            self._board.add(progress.history[-1])
        save_checkpoint(self._folder / "checkpoint.npz", self.model, progress, self._average)

    def _improves(self, logs: dict[str, float]) -> bool:
        """Whether these are the best scores yet, which are then noted. The loss breaks a tie."""
        if "val_seld_score" not in logs:
            return True
        result = [logs["val_seld_score"], logs["val_loss"]]
        if self._progress.best is not None and result >= self._progress.best:
            return False
        self._progress.best = result
        return True

    def _out_of_patience(self) -> bool:
        return 0 < self._config.training.epochs_of_patience <= self._progress.waited

    def _finish(self, limits: list[float | None]) -> None:
        """Take the averaged weights if they score better, and fit the decoding."""
        from keras_seld.reports.plots import plot_learning_curves

        self._kept.load_weights(self._folder / "model.keras")
        if examples := self._corpus.split("validation"):
            model = on_one_device(self.model, self._devices)  # if it is the same, it is compiled
            last = model.get_weights()
            if self._average:
                model.set_weights(self._average)
                if self._improves(Validation(model, examples, overlap=False).logs()):
                    log("The average of the last epochs' weights scores best.")
                    self._kept.set_weights(self._average)
            model.set_weights(self._kept.get_weights())
            validation = Validation(model, examples, overlap=True)
            model.set_weights(last)
            if self._config.training.fit_decoding:
                store_decoding(self._kept, validation)
            validation.info = describe(self._kept)
            log(f"Validation SELD score of the kept model: {validation.scores().seld_score:.3f}")
            save_model(self._kept, self._folder / "model.keras")
        plot_learning_curves(self._progress.history, self._folder / "curves.png")
        self._progress.finished_at = limits
        save_checkpoint(self._folder / "checkpoint.npz", self.model, self._progress, self._average)
