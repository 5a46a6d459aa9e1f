"""Quantising the network of a TFLite graph, and nothing else in it.

The converter's own options take the whole graph. But spectra span 100 dB, and a floor of 1e-10
is zero in float16. So operators are chosen here, by the name scope that they were made in.
Graphs are the flatbuffer's object form.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.python.convert import mlir_quantize
from tensorflow.lite.tools import flatbuffer_utils

_FRONT_OR_BACK = re.compile(rb"front_end/|decoding/|/scaling/|/invariants/")
_NEEDS_FLOAT = re.compile(rb"conformer_\d+/|/accdoa/|/distance/|gru|lstm|rnn|/while")
_OPERATOR = schema.BuiltinOperator
_WEIGHTED = (_OPERATOR.CONV_2D, _OPERATOR.DEPTHWISE_CONV_2D, _OPERATOR.FULLY_CONNECTED)
_FEWEST_WEIGHTS = 1024


def quantize_network(graph: Any, calibration: Sequence[np.ndarray]) -> Any:
    """A graph with integer weights and activations, calibrated on windows (1, samples, 4).

    Recurrent loops and the geometry of directions go on computing in float. So do the steps between
    a Conformer's matrix products, and the first convolution, which are slower in integers.
    """
    main = graph.subgraphs[0]
    ranges: set[int] = set()
    in_float = {tensor.name for subgraph in graph.subgraphs[1:] for tensor in subgraph.tensors}
    first = next((op for op in main.operators if _has_network_kernel(graph, main, op)), None)
    for operator in main.operators:
        name = main.tensors[operator.outputs[0]].name
        plain = (
            b"network/" in name
            and not _FRONT_OR_BACK.search(name)
            and not _NEEDS_FLOAT.search(name)
        )
        if operator is not first and (plain or _has_network_kernel(graph, main, operator)):
            ranges.update(operator.inputs, operator.outputs)
        else:
            in_float.update(main.tensors[index].name for index in operator.outputs)
    _record_ranges(graph, ranges, calibration)
    content = mlir_quantize(
        flatbuffer_utils.convert_object_to_bytearray(graph),
        denylisted_nodes=sorted(name.decode() for name in in_float),
        disable_per_channel_for_dense_layers=True,  # their scales would be a tenth of the file
    )
    return flatbuffer_utils.read_model_from_bytearray(content)


def compress_weights(graph: Any, precision: str) -> None:
    """Store the network's float32 kernels as "float16" or "int8", to be widened on loading."""
    graph.operatorCodes.append(
        schema.OperatorCodeT(
            deprecatedBuiltinCode=_OPERATOR.DEQUANTIZE, builtinCode=_OPERATOR.DEQUANTIZE, version=5
        )
    )
    for subgraph in graph.subgraphs:
        for operator in list(subgraph.operators):
            if not _has_network_kernel(graph, subgraph, operator):
                continue
            kernel = subgraph.tensors[operator.inputs[1]]
            values = np.frombuffer(graph.buffers[kernel.buffer].data, np.float32).reshape(
                kernel.shape
            )
            axis = 3 if _code(graph, operator) == _OPERATOR.DEPTHWISE_CONV_2D else 0
            # The rows of a recurrent kernel are alike, so one scale does for them all.
            stored, narrow = _narrowed(
                values, precision, axis if subgraph is graph.subgraphs[0] else None
            )
            stored.buffer, kernel.buffer = len(graph.buffers), 0
            graph.buffers.append(schema.BufferT(data=narrow.reshape(-1).view(np.uint8)))
            subgraph.tensors.append(stored)
            widen = schema.OperatorT(
                opcodeIndex=len(graph.operatorCodes) - 1,
                inputs=[len(subgraph.tensors) - 1],
                outputs=[operator.inputs[1]],
            )
            subgraph.operators.insert(0, widen)
    used = {tensor.buffer for subgraph in graph.subgraphs for tensor in subgraph.tensors}
    used |= {entry.buffer for entry in graph.metadata or ()}
    for index, buffer in enumerate(graph.buffers):
        buffer.data = buffer.data if index in used else None


def _code(graph: Any, operator: Any) -> int:
    code = graph.operatorCodes[operator.opcodeIndex]
    return max(code.builtinCode, code.deprecatedBuiltinCode)


def _has_network_kernel(graph: Any, subgraph: Any, operator: Any) -> bool:
    """Whether it is a convolution or dense layer of the network, with a large float32 kernel."""
    if _code(graph, operator) not in _WEIGHTED:
        return False
    kernel = subgraph.tensors[operator.inputs[1]]
    return (
        kernel.type == schema.TensorType.FLOAT32
        and graph.buffers[kernel.buffer].data is not None
        and np.prod(kernel.shape) >= _FEWEST_WEIGHTS
        and not _FRONT_OR_BACK.search(subgraph.tensors[operator.outputs[0]].name)
    )


def _record_ranges(graph: Any, indexes: set[int], windows: Sequence[np.ndarray]) -> None:
    """Note the extremes of some activations. TensorFlow's calibrator crashes on a loop."""
    interpreter = Interpreter(
        model_content=flatbuffer_utils.convert_object_to_bytearray(graph),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    main = graph.subgraphs[0]
    computed = {index for operator in main.operators for index in operator.outputs}
    extremes = {
        i: [0.0] for i in indexes & computed if main.tensors[i].type == schema.TensorType.FLOAT32
    }
    for window in windows:
        interpreter.set_tensor(main.inputs[0], window)
        interpreter.invoke()
        for index, seen in extremes.items():
            values = interpreter.get_tensor(index)
            seen += [values.min(), values.max()]
    for index, seen in extremes.items():
        main.tensors[index].quantization = schema.QuantizationParametersT(
            min=[min(seen)], max=[max(seen)]
        )


def _narrowed(values: np.ndarray, precision: str, axis: int | None) -> tuple[Any, np.ndarray]:
    """The tensor and its data. In int8, each place along the axis has a scale of its own."""
    tensor = schema.TensorT(shape=list(values.shape), name=b"")
    if precision == "float16":
        tensor.type = schema.TensorType.FLOAT16
        return tensor, values.astype(np.float16)
    others = tuple(other for other in range(values.ndim) if other != axis)
    scales = np.maximum(np.abs(values).max(axis=others, keepdims=True), 1e-12) / 127
    tensor.type = schema.TensorType.INT8
    tensor.quantization = schema.QuantizationParametersT(
        scale=scales.ravel(),
        zeroPoint=np.zeros(scales.size, np.int64),
        quantizedDimension=axis or 0,
    )
    return tensor, np.rint(values / scales).astype(np.int8)
