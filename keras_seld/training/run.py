"""`train`: from datasets to a run folder with the best model."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_seld.config import Config
from keras_seld.datasets.loading import Corpus, Datasets, with_datasets
from keras_seld.models.copies import with_precision
from keras_seld.models.storage import describe, load_model
from keras_seld.training.checkpoint import Progress, load_checkpoint, save_checkpoint
from keras_seld.training.compiling import Loss, Optimizer, UserParts
from keras_seld.training.decoding import store_decoding
from keras_seld.training.devices import Devices
from keras_seld.training.fitting import fit, on_one_device
from keras_seld.training.folder import RunFolder
from keras_seld.training.identity import start_identity, weight_shapes
from keras_seld.training.logs import TensorBoardLog, history_as_csv, log_epoch, report_axes
from keras_seld.training.pipeline.batches import Augmentation
from keras_seld.training.preparation import initial_model, load_training_corpus, starting_point
from keras_seld.training.validation import Validation
from keras_seld.utils.files import PathLike
from keras_seld.utils.progress import log


def train(
    datasets: Datasets,
    out: PathLike,
    config: Config | None = None,
    *,
    model: keras.Model | None = None,
    loss: Loss | None = None,
    optimizer: Optimizer | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    augment: Augmentation | None = None,
    overwrite: bool = False,
) -> keras.Model:
    """Train on one or more datasets, and keep the best model as `out/model.keras`.

    The same call resumes a run that was stopped, and one with a higher limit extends it. On
    TensorFlow and jax it uses all local accelerators, and after `jax.distributed.initialize` those
    of all hosts.

    Args:
        datasets: One or more dataset folders. Their test recordings are never trained or scored on.
        out: The run folder.
        config: The `Config`. Defaults to the settings that suit the model.
        model: A network to start from, in place of the one that the config describes. It takes
            features (batch, 5n, bands, planes) or the waveform (batch, samples, channels), and
            gives multi-ACCDOA (batch, n, tracks * 3 * classes). A copy is trained. If it is
            compiled, its loss and optimizer are the defaults of the next two arguments.
        loss: A Keras loss, or a function of the targets (batch, n, classes, tracks, axes) and the
            output that returns a loss for each label frame. Defaults to `ADPITLoss`.
        optimizer: A Keras optimizer or its name. A fresh copy is used, at its own learning rate or
            schedule. Defaults to the one that `[training]` describes.
        callbacks: Keras callbacks. Each epoch's logs hold `val_seld_score` and its parts.
        augment: A function `(inputs, targets, rng)` that returns new inputs and targets for one
            training clip, after the built-in augmentations. If it draws only from `rng`, a NumPy
            generator, then resuming stays exact.
        overwrite: Whether to discard a run that is in the folder. Defaults to `False`.

    Returns:
        The best `keras.Model`, uncompiled, with its thresholds fitted on the validation data.

    Raises:
        SELDError: If the data has faults, the folder holds another run or files that the package
            did not write, or the loss stops being finite.

    Example:
        >>> config = keras_seld.Config(
        ...     model={"name": "crnn", "filters": [4, 4, 4], "num_blocks": 1},
        ...     training={"epochs": 1, "optimizer": "adamw"},
        ... )
        >>> keras_seld.model_info(keras_seld.train("dataset", "run", config)).classes
        ('low', 'high')
    """
    folder, devices = RunFolder(Path(out), "train", overwrite=overwrite), Devices()
    given = with_datasets(config or Config(), datasets)
    version = devices.on_chief(lambda: folder.in_stored_format(given).format_version)
    config, start, inputs = starting_point(given.updated(format_version=version), model)
    parts = UserParts(loss, optimizer, augment)
    if config.format_version > 1:  # runs of format 1 have the package's own loss and optimizer
        parts = parts.with_compiled(start)
    with ExitStack() as stack:
        devices.on_chief(lambda: stack.enter_context(folder.held(config, inputs=inputs)))
        split = devices.on_chief(lambda: folder.with_stored_split(config).split.to_dict())
        corpus = devices.on_all(partial(load_training_corpus, config.updated(split=split), start))
        devices.require_same(_what_hosts_share(config, corpus))
        with devices.scope():
            model = initial_model(config, corpus.classes, start, parts)
        devices.on_chief(
            lambda: folder.begin(
                config, corpus, parts, weight_shapes(model), start and start_identity(start, model)
            )
        )
        log(f"{'model:':12}{model.name}, {model.count_params():,} parameters")
        size = devices.batch_size(config.training.batch_size)
        log(f"{'device:':12}{devices}, in batches of {size}")
        return _Run(folder, model, corpus, config, devices).complete(parts, callbacks)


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
        self,
        folder: RunFolder,
        model: keras.Model,
        corpus: Corpus,
        config: Config,
        devices: Devices,
    ) -> None:
        super().__init__()
        self.set_model(model)
        self._folder, self._corpus, self._config = folder, corpus, config
        self._devices = devices
        self._kept = with_precision(model, "float32")
        self._board = TensorBoardLog(folder)
        self._progress, self._average = Progress(), list[np.ndarray]()
        self._model_file = folder.path / "model.keras"
        path = self._checkpoint_file = folder.path / "checkpoint.npz"
        if devices.on_chief(path.exists):
            self._progress, self._average = load_checkpoint(
                path, devices.read_on_chief(path), model
            )

    def complete(
        self, parts: UserParts, callbacks: Sequence[keras.callbacks.Callback]
    ) -> keras.Model:
        """Train as far as the limit allows, and return the best model."""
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
                    parts,
                    callbacks=[*callbacks, self],
                    first_epoch=done,
                    seconds_used=progress.seconds,
                    devices=self._devices,
                )
        self._devices.on_chief(lambda: self._finish(limits))
        return self._kept if self._devices.shard[1] == 1 else self._result()

    def _result(self) -> keras.Model:
        if self._devices.shard[1] == 1:
            return load_model(self._model_file)
        content = self._devices.read_on_chief(self._model_file)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.keras").write_bytes(content)
            return load_model(folder)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        progress, weights = self._progress, self.model.get_weights()
        numbers = {key: value for key, value in (logs or {}).items() if isinstance(value, Real)}
        row = {"epoch": epoch + 1, **{key: float(value) for key, value in numbers.items()}}
        progress.history.append(row)
        if decay := self._config.training.weight_averaging:
            earlier = zip(self._average or weights, weights, strict=True)
            self._average = [(new + decay * (old - new)).astype(new.dtype) for old, new in earlier]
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
            self._save_kept()
        log_epoch(progress.history[-1], best=bool(best_weights))
        self._folder.write_text(self._folder.path / "log.csv", history_as_csv(progress.history))
        if self._config.training.tensorboard:
            self._board.add(progress.history[-1])
        self._save_checkpoint()

    def _save_kept(self) -> None:
        with self._folder.write(self._model_file) as draft:
            self._kept.save(draft)

    def _save_checkpoint(self) -> None:
        with self._folder.write(self._checkpoint_file) as draft:
            save_checkpoint(draft, self.model, self._progress, self._average)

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

        self._kept.load_weights(self._model_file)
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
            if self._config.training.fit_decoding:
                store_decoding(self._kept, validation)
            validation.info = describe(self._kept)
            if validation.info.unnamed_as_other:  # which sources are unnamed depends on thresholds
                model.set_weights(self._kept.get_weights())
                validation = Validation(model, examples, overlap=True)
            model.set_weights(last)
            log(f"Validation SELD score of the kept model: {validation.scores().seld_score:.3f}")
            self._save_kept()
            report_axes(validation.axis_correlations())
        with self._folder.write(self._folder.path / "curves.png") as draft:
            plot_learning_curves(self._progress.history, draft)
        self._progress.finished_at = limits
        self._save_checkpoint()
