"""The settings of a stack of Conformer blocks."""

from typing import Any, Self

from pydantic import model_validator

from keras_seld.architectures import ModelSettings
from keras_seld.utils.settings import Count, Range

CONFORMER_SEARCH_SPACE: dict[str, Range | list[Any]] = {
    "model.num_blocks": [1, 2, 3],
    "model.dropout": [0.0, 0.05, 0.1, 0.2],
    "model.num_heads": [2, 4, 8],
    "model.kernel_size": [7, 15, 31],
}


class ConformerSettings(ModelSettings):
    """What the architectures with Conformer blocks share. `ConformerBlock` explains the keys."""

    hidden_dim: Count = 512
    num_blocks: Count = 2
    num_heads: Count = 8
    feed_forward_factor: Count = 4
    kernel_size: Count = 31

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.hidden_dim % self.num_heads:
            raise ValueError(f"num_heads {self.num_heads} must divide hidden_dim {self.hidden_dim}")
        return self
