"""Copies of a model that differ from it in one respect."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from keras_seld.config import class_key
from keras_seld.errors import SELDError
from keras_seld.io.classes import are_numbered
from keras_seld.layers import AccdoaOutput, DirectionAttention, FrameDense
from keras_seld.models.storage import describe

_HEAD = "accdoa"


def with_precision(model: keras.Model, policy: str = "float32") -> keras.Model:
    """A copy without an optimizer, whose layers compute under the dtype policy."""

    def edit(class_name: str, config: dict[str, Any]) -> None:
        if "dtype" in config and class_name != "InputLayer":
            config["dtype"] = "float32" if config.get("name") == _HEAD else policy

    copy = _from_edited_config(model, edit)
    copy.set_weights(model.get_weights())
    return copy


def with_classes(
    model: keras.Model, classes: Sequence[str], window_label_frames: int
) -> keras.Model:
    """A copy to fine-tune. Classes that the model knows by name keep their output weights."""
    info = describe(model)
    head = next((layer for layer in model.layers if layer.name == _HEAD), None)
    known = {class_key(name): index for index, name in enumerate(info.classes)}
    origins = np.array([known.get(class_key(name), -1) for name in classes])
    if len(known) == len(classes) and (are_numbered(info.classes) or are_numbered(classes)):
        origins = np.arange(len(classes))
    unchanged = np.array_equal(origins, range(len(known)))
    if not unchanged and not isinstance(head, FrameDense | DirectionAttention):
        raise SELDError(
            f"{model.name} has other classes than the data, and no last FrameDense "
            f'named "{_HEAD}" to replace'
        )

    def edit(class_name: str, config: dict[str, Any]) -> None:
        if class_name == "AccdoaOutput":
            config.update(classes=list(classes), window_label_frames=window_label_frames)
        elif class_name == "DirectionAttention":
            config["classes"] = len(classes)
        elif config.get("name") == _HEAD:
            config["units"] = info.tracks * 3 * len(classes)

    copy = _from_edited_config(model, edit)
    for old, new in zip(model.layers, copy.layers, strict=True):
        if old is head and not unchanged:
            _copy_head(old, new, origins, len(known))
        elif not isinstance(old, AccdoaOutput):
            new.set_weights(old.get_weights())
    return copy


def _from_edited_config(
    model: keras.Model, edit: Callable[[str, dict[str, Any]], None]
) -> keras.Model:
    def walk(value: Any) -> None:
        if isinstance(value, dict):
            if "class_name" in value and "name" in value.get("config", ()):
                value["config"] = dict(value["config"])
                edit(value["class_name"], value["config"])
                if value["class_name"] == "AccdoaOutput":
                    value.pop("build_config", None)  # its width may have changed
            value = list(value.values())
        for item in value if isinstance(value, list | tuple) else ():
            walk(item)

    config = model.get_config()
    walk(config)
    return type(model).from_config(config)


def _copy_head(old: keras.Layer, new: keras.Layer, origins: np.ndarray, old_classes: int) -> None:
    """Copy all that the classes share, and the output columns of the known ones."""
    kept = np.flatnonzero(origins >= 0)
    for source, target in zip(old.weights, new.weights, strict=True):
        before, after = source.numpy(), target.numpy().copy()
        old_columns = _class_columns(old, source, old_classes)
        new_columns = _class_columns(new, target, len(origins))
        if old_columns is None or new_columns is None:
            after = before
        else:
            shared = old_columns.min()
            after[..., :shared] = before[..., :shared]
            after[..., new_columns[kept]] = before[..., old_columns[origins[kept]]]
        target.assign(after)


def _class_columns(head: keras.Layer, weight: keras.Variable, classes: int) -> np.ndarray | None:
    """(classes, n): the columns of a weight that each class has for itself, if it has any."""
    if isinstance(head, DirectionAttention):
        return head.class_columns(weight)
    return np.arange(weight.shape[-1]).reshape(-1, classes).T
