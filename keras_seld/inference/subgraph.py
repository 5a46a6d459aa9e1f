"""Running only the network of a TFLite export, which then takes features from any microphone.

An export has one signature, from the waveform to detections. Its features and the network's output
are named tensors, so the operators between them can be picked out when the file is opened.
"""

from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import Model

FEATURES_TENSOR, NETWORK_TENSOR = b"features", b"network"
"""The second is named only where the output `accdoa` is turned, and so is not the network's own."""

_OPERATORS_FIELD = 10  # its place in the table of a SubGraph


def network_alone(content: bytes) -> bytes | None:
    """The flatbuffer with features as its input, or None if it does not name its features.

    It is edited in place, since unpacking and packing it would take longer than a prediction.
    """
    edited = bytearray(content)
    graph = Model.GetRootAs(edited).Subgraphs(0)
    tensors = {graph.Tensors(index).Name(): index for index in range(graph.TensorsLength())}
    if FEATURES_TENSOR not in tensors:
        return None
    first, last = tensors[FEATURES_TENSOR], tensors.get(NETWORK_TENSOR) or tensors[b"accdoa"]
    kept = np.array(_operators_between(graph, first, last))
    graph.InputsAsNumpy()[:], graph.OutputsAsNumpy()[:] = first, last
    # A vector is its length and then its entries, each an offset from its own place.
    start = graph._tab.Vector(graph._tab.Offset(_OPERATORS_FIELD))
    vector = np.frombuffer(edited, "<u4", graph.OperatorsLength() + 1, start - 4)
    vector[: len(kept) + 1] = len(kept), *(vector[1:][kept] + 4 * (kept - range(len(kept))))
    return bytes(edited)


def _operators_between(graph: Any, first: int, last: int) -> list[int]:
    needed, kept = {last}, []
    for index in reversed(range(graph.OperatorsLength())):
        operator = graph.Operators(index)
        if needed.intersection(map(operator.Outputs, range(operator.OutputsLength()))):
            kept.append(index)
            needed |= set(map(operator.Inputs, range(operator.InputsLength()))) - {first}
    return kept[::-1]
