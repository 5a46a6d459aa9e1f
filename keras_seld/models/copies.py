"""Copies of a model that differ from it in one respect."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from keras_seld.audio.microphones import Microphone
from keras_seld.labels.classes import are_numbered, class_key
from keras_seld.layers import AccdoaOutput, DirectionAttention, DistanceHead, FrameDense, SourceHead
from keras_seld.models.building import output_layer
from keras_seld.models.storage import describe
from keras_seld.utils.errors import SELDError

_HEAD = "accdoa"
_EQUIVARIANT_HEADS = (SourceHead, DirectionAttention)


def with_precision(model: keras.Model, policy: str = "float32") -> keras.Model:
    """A copy without an optimizer, whose layers compute under the dtype policy."""

    def edit(class_name: str, config: dict[str, Any]) -> None:
        if "dtype" in config and class_name != "InputLayer":
            config["dtype"] = "float32" if config.get("name") == _HEAD else policy

    copy = _from_edited_config(model, edit)
    copy.set_weights(model.get_weights())
    return copy


def with_classes(
    model: keras.Model,
    classes: Sequence[str],
    window_label_frames: int,
    microphone: Microphone | None = None,
) -> keras.Model:
    """A copy to fine-tune. Classes that the model knows by name keep their output weights."""
    info = describe(model)
    head = next((layer for layer in model.layers if layer.name == _HEAD), None)
    known = {class_key(name): index for index, name in enumerate(info.classes)}
    origins = np.array([known.get(class_key(name), -1) for name in classes])
    if len(known) == len(classes) and (are_numbered(info.classes) or are_numbered(classes)):
        origins = np.arange(len(classes))
    unchanged = np.array_equal(origins, range(len(known)))
    if not unchanged and not isinstance(head, (FrameDense, *_EQUIVARIANT_HEADS)):
        raise SELDError(
            f"{model.name} has other classes than the data, and no last FrameDense "
            f'named "{_HEAD}" to replace'
        )

    def edit(class_name: str, config: dict[str, Any]) -> None:
        if microphone and not microphone.gives_ambisonic_features and "array" in config:
            config["array"] = microphone.to_dict()
        if class_name == "AccdoaOutput":
            config.update(
                classes=list(classes), window_label_frames=window_label_frames, tracker=None
            )
            if microphone:
                config["channels"] = microphone.setting
        elif unchanged:
            return
        elif class_name in ("SourceHead", "DirectionAttention"):
            config["classes"] = len(classes)
        elif config.get("name") == _HEAD:
            config["units"] = info.tracks * 3 * len(classes)

    copy = _from_edited_config(model, edit)
    for old, new in zip(model.layers, copy.layers, strict=True):
        if (old is head or isinstance(old, DistanceHead)) and not unchanged:
            _copy_head(old, new, origins, len(known))
        elif not isinstance(old, AccdoaOutput):
            new.set_weights(old.get_weights())
    return copy


def with_distance(model: keras.Model) -> keras.Model:
    """The model if it tells distances, else one with the same weights that can learn to."""
    output = output_layer(model)
    assert output is not None
    if output.layout.distance:
        return model
    head = next((layer for layer in model.layers if layer.name == _HEAD), None)
    if isinstance(head, _EQUIVARIANT_HEADS):
        wider = type(head).from_config(head.get_config() | {"distance": True})
        accdoa = wider(*head.input)
        wider.set_weights(head.get_weights() + wider.get_weights()[len(head.weights) :])
    elif isinstance(head, FrameDense):
        accdoa = DistanceHead(tracks=output.layout.tracks, name="distance")(head.output, head.input)
    else:
        raise SELDError(f'{model.name} has no last FrameDense named "{_HEAD}" to add distances to')
    last = AccdoaOutput.from_config(output.get_config() | {"distance": True})
    return keras.Model(model.input, last(accdoa), name=model.name)


def _from_edited_config(
    model: keras.Model, edit: Callable[[str, dict[str, Any]], None]
) -> keras.Model:
    def walk(value: Any) -> None:
        if isinstance(value, dict):
            if "class_name" in value and "name" in value.get("config", ()):
                value["config"] = dict(value["config"])
                edit(value["class_name"], value["config"])
                if value["class_name"] in ("AccdoaOutput", "DistanceHead"):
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
    if isinstance(head, _EQUIVARIANT_HEADS):
        return head.class_columns(weight)
    return np.arange(weight.shape[-1]).reshape(-1, classes).T
