"""The learning rate's schedule and the call to `fit`: what training and tuning share."""

import math
import time
from collections.abc import Sequence
from typing import Any

import keras

from keras_seld.config import Config, TrainingSettings
from keras_seld.datasets.loading import Corpus
from keras_seld.models.copies import with_precision
from keras_seld.models.storage import describe
from keras_seld.training.compiling import UserParts
from keras_seld.training.devices import Devices
from keras_seld.training.pipeline.batches import Batches
from keras_seld.training.pipeline.loaders import training_stream
from keras_seld.training.validation import MONITOR_MODES, Validation
from keras_seld.utils.errors import SELDError
from keras_seld.utils.progress import progress_bar

_EPOCHS_WITHOUT_END = 10**7
_LONGEST_INTERVAL_STEPS = 20
_FEWEST_RATES_IN_AN_EPOCH = 15
_SET_THE_RATE = (keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau)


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
    parts: UserParts,
    *,
    callbacks: Sequence[keras.callbacks.Callback],
    first_epoch: int = 0,
    seconds_used: float = 0.0,
    devices: Devices | None = None,
) -> keras.callbacks.History:
    """Train a compiled model up to the config's limit.

    The callbacks find `learning_rate`, `seconds` and the validation scores in each epoch's logs.
    """
    devices, info = devices or Devices(all_of_them=False), describe(model)
    batches = Batches(
        corpus.split("train"),
        config.updated(training={"batch_size": devices.batch_size(config.training.batch_size)}),
        info.layout,
        augmentation=parts.augment,
        shard=devices.shard,
    )
    epochs = range(first_epoch, config.training.epoch_limit or _EPOCHS_WITHOUT_END)
    driver = _Driver(
        on_one_device(model, devices), corpus, config, devices, len(batches), seconds_used
    )
    driver.sets_rate = parts.optimizer is None and not any(
        isinstance(callback, _SET_THE_RATE) for callback in callbacks
    )
    for callback in callbacks:  # Keras does not know whether less of these scores is better
        if hasattr(callback, "monitor") and getattr(callback, "mode", None) == "auto":
            callback.mode = MONITOR_MODES.get(callback.monitor, "auto")
    with devices.fitting():
        return model.fit(
            training_stream(batches, epochs),
            initial_epoch=epochs.start,
            epochs=epochs.stop,
            steps_per_epoch=len(batches),
            shuffle=False,
            verbose=0,
            callbacks=[driver, *callbacks],
        )


def on_one_device(model: keras.Model, devices: Devices) -> keras.Model:
    """The model, or if it is mirrored on several devices, a plain copy to validate with."""
    if devices.count == 1:
        return model
    copy = with_precision(model, "float32")
    copy.loss = model.loss
    return copy


class _Driver(keras.callbacks.Callback):
    """Sets the learning rate, watches the loss and the clock, and validates.

    The first three happen only every few steps, so that an accelerator need not wait for the host.
    Keras reads each step's loss on another thread.

    Attributes:
        sets_rate: Whether the rate follows the settings. Else it is the user's to set.
    """

    sets_rate = True
    async_safe = True

    def __init__(
        self,
        validated: keras.Model,
        corpus: Corpus,
        config: Config,
        devices: Devices,
        steps: int,
        seconds_used: float,
    ) -> None:
        super().__init__()
        self._validated, self._examples = validated, corpus.split("validation")
        self._settings, self._seed = config.training, config.seed
        self._devices, self._steps = devices, steps
        self._interval = min(max(steps // _FEWEST_RATES_IN_AN_EPOCH, 1), _LONGEST_INTERVAL_STEPS)
        self._loss, self._has_stepped = 0.0, False
        self._cached = [example.audio for example in corpus.examples]
        self._origin, self._seconds = time.monotonic() - seconds_used, seconds_used
        # A new run's schedule starts when the first step, which compiles the model, is over.
        self._startup_seconds: float | None = 0.0 if seconds_used else None

    def _progress(self, steps: float) -> float:
        if self._settings.epoch_limit:
            return (self._epoch + steps / self._steps) / self._settings.epoch_limit
        if self._startup_seconds is None:
            return 0.0
        assert self._settings.minutes
        usable = max(60 * self._settings.minutes - self._startup_seconds, 1e-9)
        return (self._seconds - self._startup_seconds) / usable

    def on_epoch_begin(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        self._epoch = epoch
        for audio in self._cached:
            audio.mark_used()
        self._bar = progress_bar(None, f"epoch {epoch + 1}", total=self._steps, unit="step")

    def on_train_batch_begin(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        if batch == 0 and keras.backend.backend() == "torch":  # its dropout has a global seed
            keras.utils.set_random_seed((self._seed + 7919 * self._epoch) % 2**31)
        self._bar.update()
        first_is_over = self._startup_seconds is None and self._has_stepped
        self._has_stepped = True
        if batch % self._interval and not first_is_over:
            return
        if self._devices.shard[1] == 1:  # hosts would see it at different steps, and part ways
            self._require_finite(self._loss)
        self._bar.set_postfix_str(f"loss {self._loss:.4f}", refresh=False)
        if self._settings.minutes:
            self._read_clock()
        if first_is_over:
            self._startup_seconds = self._seconds
        if self.sets_rate:
            start = batch - batch % self._interval
            middle = (start + min(start + self._interval, self._steps)) / 2
            self.model.optimizer.learning_rate = learning_rate(
                self._settings, self._progress(middle)
            )

    def on_train_batch_end(self, batch: int, logs: dict[str, Any] | None = None) -> None:
        assert logs is not None
        self._loss = logs["loss"]

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        assert logs is not None
        self._bar.close()
        self._require_finite(logs["loss"])
        self._require_finite(sum(float(weight.sum()) for weight in self.model.get_weights()))
        if self._examples:
            logs.update(self._devices.on_chief(self._validate))
            self._require_finite(logs["val_loss"])
        self._read_clock()
        rate = keras.ops.convert_to_numpy(self.model.optimizer.learning_rate)
        logs.update(learning_rate=float(rate), seconds=self._seconds)

    def _validate(self) -> dict[str, float]:
        if self._validated is not self.model:
            self._validated.set_weights(self.model.get_weights())
        return Validation(self._validated, self._examples, overlap=False).logs()

    def _read_clock(self) -> None:
        """The chief's, so that all processes keep to one schedule and stop together."""
        self._seconds = self._devices.on_chief(lambda: time.monotonic() - self._origin)
        if not self._settings.allows_more(self._epoch, self._seconds):
            self.model.stop_training = True

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            self._bar.close()
            raise SELDError(
                f"the loss became non-finite (NaN or infinite) in epoch {self._epoch + 1}; "
                "the best earlier epoch, if any, is kept. Try a lower training.learning_rate"
            )
