"""The package's models and training, as keras-tuner wants them."""

import copy
from collections.abc import Sequence
from typing import Any

import keras
import keras_tuner

from keras_seld.config import Config
from keras_seld.datasets.loading import Datasets, with_datasets
from keras_seld.models.building import build_from_config, model_inputs
from keras_seld.models.copies import with_precision
from keras_seld.training.compiling import Loss, Optimizer, UserParts
from keras_seld.training.decoding import store_decoding
from keras_seld.training.fitting import fit
from keras_seld.training.pipeline.batches import ONLY_FOR_FEATURES, Augmentation
from keras_seld.training.preparation import initial_model, load_training_corpus, starting_point
from keras_seld.training.validation import Validation
from keras_seld.tuning.space import ascending, draw, search_space, with_values
from keras_seld.utils.errors import SELDError

DEFAULT_TRIAL_EPOCHS = 10


class SELDHyperModel(keras_tuner.HyperModel):
    """Builds and trains a model for each trial. All trials share one feature cache and split.

    Give the tuner `objective=SELDHyperModel.objective`, the validation SELD score. Its `search`
    needs no arguments, and takes `epochs` and `callbacks`.

    Args:
        config: The `Config` with the settings that do not vary. Its `search.space` overrides the
            default space, and its `search.max_parameters` shrinks the models that would be too
            large.
        datasets: One or more dataset folders. Defaults to the config's `data.datasets`.
        loss: The loss of every trial, as for `train`. Defaults to `ADPITLoss`.
        optimizer: The optimizer that every trial gets a fresh copy of, as for `train`. The
            learning rate is then not searched.
        callbacks: Keras callbacks, of which every trial gets its own copies.
        augment: A function that changes each training clip, as for `train`.

    Raises:
        SELDError: If the data has faults or no validation recordings, or the space is not valid.

    Example:
        >>> import keras_tuner
        >>> config = keras_seld.Config(model={"name": "crnn"})
        >>> hypermodel = keras_seld.SELDHyperModel(config, "dataset")
        >>> hypermodel.trial_values(keras_tuner.HyperParameters())["model.hidden_dim"]
        32
    """

    objective = keras_tuner.Objective("val_seld_score", "min")

    def __init__(
        self,
        config: Config | None = None,
        datasets: Datasets | None = None,
        *,
        loss: Loss | None = None,
        optimizer: Optimizer | None = None,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        augment: Augmentation | None = None,
    ) -> None:
        super().__init__()
        config = config or Config()
        config = with_datasets(config, datasets or config.data.datasets)
        self.config, self._start, _ = starting_point(config)
        self._parts, self._callbacks = UserParts(loss, optimizer, augment), callbacks
        self._parameter_counts: dict[str, int] = {}
        self.space = search_space(self.config, self._parts)
        if self._start is not None and model_inputs(self._start) == "waveform":
            self.space = {
                key: values
                for key, values in self.space.items()
                if key.removeprefix("augment.") not in ONLY_FOR_FEATURES
            }
        self.corpus = load_training_corpus(self.config, self._start)
        if not self.corpus.split("validation"):
            raise SELDError("a search needs validation recordings, and the split has none")
        self._within_limit({key: ascending(values)[0] for key, values in self.space.items()})

    def fitted_model(self, model: keras.Model) -> keras.Model:
        """Finish a trial's model as `train` would.

        Args:
            model: A trained model of this search, as from the tuner's `get_best_models`.

        Returns:
            A copy in float32, with its thresholds and smoothing fitted on the validation data.
        """
        model = with_precision(model, "float32")
        store_decoding(model, Validation(model, self.corpus.split("validation"), overlap=True))
        return model

    def trial_values(self, hp: keras_tuner.HyperParameters) -> dict[str, Any]:
        """The value that each searched setting takes in a trial, by its dotted key."""
        settings = self.trial_config(hp).to_dict()
        return {key: settings[key.split(".")[0]][key.split(".")[1]] for key in self.space}

    def trial_config(self, hp: keras_tuner.HyperParameters) -> Config:
        """A trial's settings, which `train` accepts."""
        return self._within_limit(draw(self.space, hp))

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        """A trial's model, seeded and compiled."""
        return initial_model(self.trial_config(hp), self.corpus.classes, self._start, self._parts)

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: keras.Model,
        *,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        epochs: int | None = None,
        initial_epoch: int = 0,
        verbose: int | str = 0,
    ) -> keras.callbacks.History:
        """Train a trial's model. `search` passes `verbose` on, but it concerns only the tuner."""
        config = self.trial_config(hp)
        if epochs or not config.training.minutes:
            limit = epochs or config.training.epochs or DEFAULT_TRIAL_EPOCHS
            config = config.updated(training={"epochs": limit})
            # Hyperband's rounding can ask a trial to go on for no epochs at all.
            initial_epoch = min(initial_epoch, limit - 1)
        callbacks = [*copy.deepcopy(self._callbacks), *callbacks]
        return fit(
            model, self.corpus, config, self._parts, callbacks=callbacks, first_epoch=initial_epoch
        )

    def parameters(self, config: Config) -> int:
        """The size of the model that a trial's settings give."""
        if self._start is not None:
            return self._start.count_params()
        if (key := config.model.model_dump_json()) not in self._parameter_counts:
            model = build_from_config(config, self.corpus.classes)
            self._parameter_counts[key] = model.count_params()
        return self._parameter_counts[key]

    def _within_limit(self, values: dict[str, Any]) -> Config:
        """Step the sizes down in turn, through the space's own values, until the model fits."""
        limit = self.config.search.max_parameters
        sizes = [f"model.{name}" for name in self.config.architecture.size_settings]
        sizes = [key for key in sizes if key in values]
        while limit and (count := self.parameters(with_values(self.config, values))) > limit:
            if not sizes:
                raise SELDError(
                    f"the smallest model in the space has {count:,} parameters, "
                    f"over the limit of {limit:,}"
                )
            key = sizes.pop(0)
            if smaller := [value for value in ascending(self.space[key]) if value < values[key]]:
                values = values | {key: smaller[-1]}
                sizes.append(key)
        return with_values(self.config, values)
