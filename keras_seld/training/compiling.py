"""The optimizer and the loss of a run: the package's, or those that the user brings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import keras

from keras_seld.config import TrainingSettings
from keras_seld.layers.losses import ADPITLoss
from keras_seld.layers.muon import Muon
from keras_seld.training.devices import accelerator
from keras_seld.training.pipeline.batches import Augmentation
from keras_seld.utils.errors import SELDError
from keras_seld.utils.tensors import Tensor

Loss: TypeAlias = keras.losses.Loss | Callable[[Tensor, Tensor], Tensor]
Optimizer: TypeAlias = keras.optimizers.Optimizer | str


@dataclass(frozen=True)
class UserParts:
    """What the user puts in place of the package's own, or adds to it. `train` explains them."""

    loss: Loss | None = None
    optimizer: Optimizer | None = None
    augment: Augmentation | None = None

    def with_compiled(self, model: keras.Model | None) -> Self:
        """With the loss and optimizer that a model was compiled with, where these are not given."""
        return replace(
            self,
            loss=self.loss or getattr(model, "loss", None),
            optimizer=self.optimizer or getattr(model, "optimizer", None),
        )

    def identity(self) -> dict[str, Any]:
        """Their names and plain settings, by which a run is told from another."""
        identity: dict[str, Any] = {}
        for role, part in vars(self).items():
            identity[role] = part and getattr(part, "__name__", type(part).__name__)
            values = part.get_config() if hasattr(part, "get_config") else {}
            identity |= {f"{role}.{k}": v for k, v in values.items() if isinstance(v, int | float)}
            if isinstance(part, str):
                identity[role] = part
        return identity


def dtype_policy(settings: TrainingSettings) -> str:
    """Mixed precision on an accelerator and float32 on a CPU, unless the settings choose."""
    if settings.precision != "auto":
        return settings.precision
    return {"tpu": "mixed_bfloat16", "gpu": "mixed_float16", None: "float32"}[accelerator()]


def compile_model(model: keras.Model, settings: TrainingSettings, parts: UserParts) -> None:
    """Give the model its loss, and an optimizer that is built and has no history."""
    if parts.optimizer is None:
        optimizer = {"adamw": keras.optimizers.AdamW, "muon": Muon}[settings.optimizer](
            settings.learning_rate, weight_decay=settings.weight_decay, beta_2=0.98
        )
        optimizer.exclude_from_weight_decay([w for w in model.trainable_weights if w.ndim < 2])
    else:
        given = keras.optimizers.get(parts.optimizer)
        given = getattr(given, "inner_optimizer", given)
        optimizer = type(given).from_config(given.get_config())
    if dtype_policy(settings) == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    optimizer.build(model.trainable_variables)
    adpit = ADPITLoss(settings.activity_weight, distance_weight=settings.distance_weight)
    model.compile(optimizer, as_loss(parts.loss or adpit))


def as_loss(loss: Loss) -> keras.losses.Loss:
    """A loss that takes the weights of frames, also from a plain function."""
    if not callable(loss):
        raise SELDError(
            f"the loss {loss!r} cannot compare targets (batch, label frames, classes, tracks, "
            "axes) with multi-ACCDOA; use keras_seld.ADPITLoss(), or a function of the two"
        )
    return loss if isinstance(loss, keras.losses.Loss) else _FunctionLoss(loss)


class _FunctionLoss(keras.losses.Loss):
    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__(reduction="mean_with_sample_weight")
        self._function = function

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return self._function(y_true, y_pred)
