"""Conversion to TFLite's builtin operators. This needs the TensorFlow backend."""

import io
import zipfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import flatbuffers
import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

from keras_seld.export.graph import Detector
from keras_seld.inference.subgraph import FEATURES_TENSOR, NETWORK_TENSOR
from keras_seld.model_spec import INFO_FILE, ModelInfo
from keras_seld.utils.errors import SELDError


def write_tflite(
    model: keras.Model,
    info: ModelInfo,
    path: Path,
    *,
    quantize: str | None,
    calibration: Sequence[np.ndarray],
) -> None:
    """Write the flatbuffer, with the model's description zipped onto its end."""
    content = _convert(Detector(model, info, taps=info.inputs == "features"))
    if quantize:
        from keras_seld.export.quantization import quantized_graph

        graph = quantized_graph(content, quantize, calibration)
    else:
        graph = schema.ModelT.InitFromPackedBuf(content)
    _tidy(graph)
    builder = flatbuffers.Builder()
    builder.Finish(graph.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(zipfile.ZipInfo(INFO_FILE), info.model_dump_json(indent=1))


def _convert(detector: Detector) -> bytes:
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [detector.detect.get_concrete_function()], detector
    )
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    try:
        with redirect_stdout(io.StringIO()):
            return converter.convert()
    except Exception as error:  # the converter's own type is not public
        causes = [
            line.split("error: ")[-1] for line in str(error).splitlines() if "error: " in line
        ]
        if not causes:
            raise
        raise SELDError(
            f"the network does not convert to TFLite's builtin operators: {causes[0]}"
        ) from error


def _tidy(graph: Any) -> None:
    """Name the inputs and outputs as the signature does, and drop a tenth of a small file."""
    for subgraph in graph.subgraphs:
        for tensor in subgraph.tensors:
            tensor.name = b""
            if tensor.quantization is not None and tensor.quantization.scale is None:
                tensor.quantization = None
            elif tensor.quantization is not None:
                tensor.quantization.min = tensor.quantization.max = None
    for signature in graph.signatureDefs:
        for entry in (*signature.inputs, *signature.outputs):
            graph.subgraphs[signature.subgraphIndex].tensors[entry.tensorIndex].name = entry.name
        _drop_taps(signature, graph.subgraphs[signature.subgraphIndex])
    filled = [index for index, buffer in enumerate(graph.buffers) if buffer.data is not None]
    renumbered = {old: new for new, old in enumerate(filled, 1)}
    graph.buffers = [schema.BufferT(), *(_AlignedBuffer(graph.buffers[i].data) for i in filled)]
    for user in (*(t for subgraph in graph.subgraphs for t in subgraph.tensors), *graph.metadata):
        user.buffer = renumbered.get(user.buffer, 0)


def _drop_taps(signature: Any, subgraph: Any) -> None:
    """The features and the network's output keep their names, but are no outputs of the graph."""
    taps = {e.tensorIndex for e in signature.outputs if e.name in (FEATURES_TENSOR, NETWORK_TENSOR)}
    signature.outputs = [entry for entry in signature.outputs if entry.tensorIndex not in taps]
    subgraph.outputs = [index for index in subgraph.outputs if index not in taps]


class _AlignedBuffer(schema.BufferT):
    """The schema asks for 16-byte alignment, which its Python writer leaves out."""

    def Pack(self, builder: Any) -> int:
        assert self.data is not None
        builder.Prep(16, len(self.data))
        return super().Pack(builder)
