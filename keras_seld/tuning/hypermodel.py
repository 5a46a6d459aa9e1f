"""The package's models and training, as keras-tuner wants them."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import keras
import keras_tuner

from keras_seld.audio.microphones import MicArray
from keras_seld.config import Config, ModelSettings
from keras_seld.datasets.loading import Datasets, with_datasets
from keras_seld.models import build_from_settings
from keras_seld.training.fitting import fit
from keras_seld.training.preparation import initial_model, load_training_corpus, starting_point
from keras_seld.tuning.space import ascending, draw, search_space, with_values
from keras_seld.utils.errors import SELDError

DEFAULT_TRIAL_EPOCHS = 10
_SIZES = (
    "model.hidden_dim",
    "model.filters",
    "model.num_blocks",
    "model.feed_forward_factor",
    "model.dense_dim",
)


class SELDHyperModel(keras_tuner.HyperModel):
    """Builds and trains a model for each trial. All trials share one feature cache and split.

    Give the tuner `objective=SELDHyperModel.objective`, the validation SELD score. Its `search`
    needs no arguments, and takes `epochs` and `callbacks`.

    Args:
        config: The settings that do not vary. Its `search.space` overrides the default space,
            and its `search.max_parameters` shrinks the models that would be too large.
        datasets: One or more dataset folders; by default the config's `data.datasets`.
    """

    objective = keras_tuner.Objective("val_seld_score", "min")

    def __init__(self, config: Config | None = None, datasets: Datasets | None = None) -> None:
        super().__init__()
        config = config or Config()
        config = with_datasets(config, datasets or config.data.datasets)
        self.config, self._start, _ = starting_point(config)
        self.space = search_space(self.config)
        self.corpus = load_training_corpus(self.config, self._start)
        if not self.corpus.split("validation"):
            raise SELDError("a search needs validation recordings, and the split has none")
        self._within_limit({key: ascending(values)[0] for key, values in self.space.items()})

    def trial_values(self, hp: keras_tuner.HyperParameters) -> dict[str, Any]:
        """The value that each searched setting takes in a trial, by its dotted key."""
        settings = self.trial_config(hp).to_dict()
        return {key: settings[key.split(".")[0]][key.split(".")[1]] for key in self.space}

    def trial_config(self, hp: keras_tuner.HyperParameters) -> Config:
        """A trial's settings, which `train` accepts."""
        return self._within_limit(draw(self.space, hp))

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        return initial_model(self.trial_config(hp), self.corpus.classes, self._start)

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
        """`verbose` is there because `search` passes it on; it concerns only the tuner."""
        config = self.trial_config(hp)
        if epochs or not config.training.minutes:
            limit = epochs or config.training.epochs or DEFAULT_TRIAL_EPOCHS
            config = config.updated(training={"epochs": limit})
            # Hyperband's rounding can ask a trial to go on for no epochs at all.
            initial_epoch = min(initial_epoch, limit - 1)
        return fit(model, self.corpus, config, callbacks=callbacks, first_epoch=initial_epoch)

    def parameters(self, config: Config) -> int:
        """The size of the model that a trial's settings give."""
        if self._start is not None:
            return self._start.count_params()
        return _count_parameters(config.model, len(self.corpus.classes), config.array)

    def _within_limit(self, values: dict[str, Any]) -> Config:
        """Step the sizes down in turn, through the space's own values, until the model fits."""
        limit = self.config.search.max_parameters
        sizes = [key for key in _SIZES if key in values]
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


@cache
def _count_parameters(settings: ModelSettings, classes: int, array: MicArray | None) -> int:
    return build_from_settings(settings, classes, array).count_params()
