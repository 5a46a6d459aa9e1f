"""Names for the values of code that runs on NumPy and in a Keras graph alike."""

from typing import Any, TypeAlias

Tensor: TypeAlias = Any
"""A NumPy array, or a tensor of the Keras backend."""

Ops: TypeAlias = Any
"""The module that works on such values: `numpy` or `keras.ops`."""

Shape: TypeAlias = tuple[Any, ...]
"""A Keras shape, with None for a free dimension."""
