"""The optimizer, its schedule and the call to `fit`: what training and tuning share."""

import math
import time
from collections.abc import Sequence
from typing import Any

import keras

from keras_seld.config import Config, TrainingSettings
from keras_seld.corpus.loading import Corpus
from keras_seld.data.batches import Batches
from keras_seld.data.datasets import training_stream
from keras_seld.errors import SELDError
from keras_seld.losses import ADPITLoss
from keras_seld.models import describe
from keras_seld.progress import progress_bar
from keras_seld.training.muon import Muon
from keras_seld.training.validation import Validation

_EPOCHS_WITHOUT_END = 10**7


def dtype_policy(settings: TrainingSettings) -> str:
    """Mixed precision on an accelerator and float32 on a CPU, unless the settings choose."""
    if settings.precision != "auto":
        return settings.precision
    if keras.backend.backend() == "torch":
        import torch

        kinds = {"gpu"} if torch.cuda.is_available() else set()
    else:
        kinds = {device.split(":")[0] for device in keras.distribution.list_devices()}
    return "mixed_bfloat16" if "tpu" in kinds else "mixed_float16" if "gpu" in kinds else "float32"


def compile_model(model: keras.Model, settings: TrainingSettings) -> None:
    """The optimizer and ADPIT. Only matrices and kernels decay."""
    optimizer = {"adamw": keras.optimizers.AdamW, "muon": Muon}[settings.optimizer](
        settings.learning_rate, weight_decay=settings.weight_decay, beta_2=0.98
    )
    optimizer.exclude_from_weight_decay([w for w in model.trainable_weights if w.ndim < 2])
    if dtype_policy(settings) == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    optimizer.build(model.trainable_variables)
    model.compile(optimizer, ADPITLoss(settings.activity_weight))


def learning_rate(settings: TrainingSettings, progress: float) -> float:
    """A linear warm-up and then a cosine decay, as progress goes from 0 to 1."""
    if progress < settings.warmup_share:
        return settings.learning_rate * max(progress / settings.warmup_share, 0.01)
    decayed = min((progress - settings.warmup_share) / (1 - settings.warmup_share), 1)
    floor = settings.final_rate_share
    return settings.learning_rate * (floor + (1 - floor) * (1 + math.cos(math.pi * decayed)) / 2)


def fit(
    model: keras.Model,
    corpus: Corpus,
    config: Config,
    *,
    callbacks: Sequence[keras.callbacks.Callback],
    first_epoch: int = 0,
    seconds_used: float = 0.0,
) -> keras.callbacks.History:
    """Train a compiled model up to the config's limit.

    The callbacks find `learning_rate`, `seconds` and the validation scores in each epoch's logs.
    """
    info = describe(model)
    batches = Batches(corpus.split("train"), config, classes=len(info.classes), tracks=info.tracks)
    epochs = range(first_epoch, config.training.epoch_limit or _EPOCHS_WITHOUT_END)
    return model.fit(
        training_stream(batches, epochs),
        initial_epoch=epochs.start,
        epochs=epochs.stop,
        steps_per_epoch=len(batches),
        shuffle=False,
        verbose=0,
        callbacks=[_Driver(corpus, config, len(batches), seconds_used), *callbacks],
    )


class _Driver(keras.callbacks.Callback):
    """Sets the learning rate, watches the loss and the clock, and validates."""

    def __init__(self, corpus: Corpus, config: Config, steps: int, seconds_used: float) -> None:
        super().__init__()
        self._examples = corpus.split("validation")
        self._settings, self._seed, self._steps = config.training, config.seed, steps
        self._origin = time.monotonic() - seconds_used
        # A new run's schedule starts when the first step, which compiles the model, is over.
        self._startup_seconds: float | None = 0.0 if seconds_used else None

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._origin

    def _progress(self, batch: int) -> float:
        if self._settings.epoch_limit:
            return (self._epoch + (batch + 0.5) / self._steps) / self._settings.epoch_limit
        if self._startup_seconds is None:
            return 0.0
        assert self._settings.minutes
        usable = max(60 * self._settings.minutes - self._startup_seconds, 1e-9)
        return (self._seconds - self._startup_seconds) / usable

    def on_epoch_begin(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        self._epoch = epoch
        self._bar = progress_bar(None, f"epoch {epoch + 1}", total=self._steps, unit="step")

    def on_train_batch_begin(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        if batch == 0 and keras.backend.backend() == "torch":  # its dropout has a global seed
            keras.utils.set_random_seed((self._seed + 7919 * self._epoch) % 2**31)
        self._rate = learning_rate(self._settings, self._progress(batch))
        self.model.optimizer.learning_rate = self._rate

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        assert logs is not None
        self._require_finite(logs["loss"])
        self._bar.set_postfix_str(f"loss {logs['loss']:.4f}", refresh=False)
        self._bar.update()
        if self._startup_seconds is None:
            self._startup_seconds = self._seconds
        self._stop_on_time()

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        assert logs is not None
        self._bar.close()
        self._require_finite(sum(float(weight.sum()) for weight in self.model.get_weights()))
        if self._examples:
            logs.update(Validation(self.model, self._examples, overlap=False).logs())
            self._require_finite(logs["val_loss"])
        logs.update(learning_rate=self._rate, seconds=self._seconds)
        self._stop_on_time()

    def _stop_on_time(self) -> None:
        if not self._settings.allows_more(self._epoch, self._seconds):
            self.model.stop_training = True

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            self._bar.close()
            raise SELDError(
                f"the loss became non-finite (NaN or infinite) in epoch {self._epoch + 1}; "
                "the best earlier epoch, if any, is kept. Try a lower training.learning_rate"
            )
