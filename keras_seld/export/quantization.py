"""Quantising the network of a TFLite graph, and nothing else in it.

The converter's own options take the whole graph. But spectra span 100 dB, and a floor of 1e-10
is zero in float16. So operators are chosen here, by their place in the graph and by the marks in
their tensors' names. Graphs are the flatbuffer's objects.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.tools import flatbuffer_utils

from keras_seld.export.graph import DECODING_SCOPE, NETWORK_SCOPE
from keras_seld.export.layers import FLOAT_MARK, LEARNED_MARK

_OPERATOR = schema.BuiltinOperator
_WEIGHTED = (_OPERATOR.CONV_2D, _OPERATOR.DEPTHWISE_CONV_2D, _OPERATOR.FULLY_CONNECTED)
_FEWEST_WEIGHTS = 1024


def quantized_graph(content: bytes, precision: str, calibration: Sequence[np.ndarray]) -> Any:
    """A graph with "float16" or "int8" kernels; given calibration windows, int8 activations too."""
    graph = flatbuffer_utils.read_model_from_bytearray(content)
    if calibration:
        graph = _quantize_activations(graph, calibration)
    _compress_kernels(graph, precision)
    return graph


def _quantize_activations(graph: Any, calibration: Sequence[np.ndarray]) -> Any:
    """A graph with integer weights and activations, calibrated on windows (1, samples, channels).

    Loops and the marked layers go on computing in float, but for their large matrix products. So
    does the first convolution, which is slower in integers.
    """
    # The public converter neither takes ranges from elsewhere nor leaves chosen operators out.
    from tensorflow.lite.python.convert import mlir_quantize

    main = graph.subgraphs[0]
    network = _network_operators(graph, main)
    weighted = [operator for operator in network if _has_large_kernel(graph, main, operator)]
    plain = [
        operator
        for operator in network
        if _made_in(NETWORK_SCOPE, main, operator) and not _made_in(FLOAT_MARK, main, operator)
    ]
    integer = {*plain, *weighted} - set(weighted[:1])
    in_float = {tensor.name for subgraph in graph.subgraphs[1:] for tensor in subgraph.tensors}
    for operator in set(main.operators) - integer:
        in_float.update(main.tensors[index].name for index in operator.outputs)
    _record_ranges(graph, {i for op in integer for i in (*op.inputs, *op.outputs)}, calibration)
    content = mlir_quantize(
        _as_bytes(graph),
        denylisted_nodes=sorted(name.decode() for name in in_float),
        disable_per_channel_for_dense_layers=True,  # their scales would be a tenth of the file
    )
    return flatbuffer_utils.read_model_from_bytearray(content)


def _compress_kernels(graph: Any, precision: str) -> None:
    """Store the network's float32 kernels as "float16" or "int8", to be widened on loading."""
    graph.operatorCodes.append(
        schema.OperatorCodeT(
            deprecatedBuiltinCode=_OPERATOR.DEQUANTIZE, builtinCode=_OPERATOR.DEQUANTIZE, version=5
        )
    )
    for subgraph in graph.subgraphs:
        is_loop = subgraph is not graph.subgraphs[0]
        for operator in (
            list(subgraph.operators) if is_loop else _network_operators(graph, subgraph)
        ):
            if not _has_large_kernel(graph, subgraph, operator):
                continue
            kernel = subgraph.tensors[operator.inputs[1]]
            values = np.frombuffer(graph.buffers[kernel.buffer].data, np.float32)
            axis = 3 if _code(graph, operator) == _OPERATOR.DEPTHWISE_CONV_2D else 0
            # The rows of a recurrent kernel are alike, so one scale does for them all.
            stored, narrow = _narrowed(
                values.reshape(kernel.shape), precision, None if is_loop else axis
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


def _network_operators(graph: Any, main: Any) -> list[Any]:
    """The operators between the front end and the decoding, in their order.

    The front end is all that no trained weight has touched. Since it may be trained itself, it
    also takes in all that leads up to a first logarithm, or to a division before one.
    """
    learned: set[int] = set()
    logarithmic: set[int] = set()
    for operator in main.operators:
        if _made_in(LEARNED_MARK, main, operator) or learned.intersection(operator.inputs):
            learned.update(operator.outputs)
        if _code(graph, operator) == _OPERATOR.LOG or logarithmic.intersection(operator.inputs):
            logarithmic.update(operator.outputs)
    front_end: set[int] = set()
    for operator in reversed(main.operators):
        compresses = _code(graph, operator) in (_OPERATOR.LOG, _OPERATOR.DIV)
        if front_end.intersection(operator.outputs) or (
            compresses
            and logarithmic.isdisjoint(operator.inputs)
            and not _made_in(FLOAT_MARK, main, operator)
            and not _made_in(DECODING_SCOPE, main, operator)
        ):
            front_end.update(operator.inputs, operator.outputs)
    network = learned - front_end
    return [
        operator
        for operator in main.operators
        if operator.outputs[0] in network and not _made_in(DECODING_SCOPE, main, operator)
    ]


def _made_in(scope: str, subgraph: Any, operator: Any) -> bool:
    return scope.encode() in subgraph.tensors[operator.outputs[0]].name


def _code(graph: Any, operator: Any) -> int:
    code = graph.operatorCodes[operator.opcodeIndex]
    return flatbuffer_utils.get_builtin_code_from_operator_code(code)


def _as_bytes(graph: Any) -> bytes:
    return bytes(flatbuffer_utils.convert_object_to_bytearray(graph))


def _has_large_kernel(graph: Any, subgraph: Any, operator: Any) -> bool:
    """Whether it is a convolution or a dense layer with many constant float32 weights."""
    if _code(graph, operator) not in _WEIGHTED:
        return False
    kernel = subgraph.tensors[operator.inputs[1]]
    return (
        kernel.type == schema.TensorType.FLOAT32
        and graph.buffers[kernel.buffer].data is not None
        and np.prod(kernel.shape) >= _FEWEST_WEIGHTS
    )


def _record_ranges(graph: Any, indexes: set[int], windows: Sequence[np.ndarray]) -> None:
    """Note the extremes of some activations. TensorFlow's calibrator crashes on a loop."""
    interpreter = Interpreter(
        model_content=_as_bytes(graph),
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
