"""The Conformer block (Gulati and others, 2020) and its modules.

Each layer takes and gives (batch, frames, width). The modules leave their residual connection
to the caller.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_seld.layers.convolution import batch_normalization
from keras_seld.layers.dense import FrameDense
from keras_seld.utils.tensors import Shape, Tensor

_MASKED_LOGIT = -3e4  # finite in float16 too


def _peaked_kernel(shape: Shape, dtype: Any = None) -> Tensor:
    """A depthwise kernel (frames, channels, 1) that weighs the nearest frames most."""
    apart = np.abs(np.arange(shape[0], dtype=np.float32) - (shape[0] - 1) // 2)[:, None, None]
    variation = ops.multiply(keras.random.normal(shape, stddev=0.15), np.exp(-apart / 3))
    return ops.cast(ops.add(variation, 0.3 * np.exp(-apart)), dtype or "float32")


def _silu(x: Tensor) -> Tensor:
    """TensorFlow's own registers a gradient, which keeps every graph that uses it alive."""
    return x * ops.sigmoid(x)


class _Module(keras.layers.Layer):
    """Layer norm, a transform that ends in a projection to the input's width, and dropout."""

    def __init__(self, *, dropout: float = 0.1, start_at_zero: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.dropout = dropout
        self.start_at_zero = start_at_zero

    def _build_frame(self, width: int, *, expanded: int, projected_from: int) -> None:
        policy = self.dtype_policy
        self.norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=policy, name="norm")
        self.expand = FrameDense(expanded, dtype=policy, name="expand")
        initializer = "zeros" if self.start_at_zero else "glorot_uniform"
        self.project = FrameDense(
            width, kernel_initializer=initializer, dtype=policy, name="project"
        )
        self.drop = keras.layers.Dropout(self.dropout, dtype=policy, name="drop")
        self.norm.build((None, None, width))
        self.expand.build((None, None, width))
        self.project.build((None, None, projected_from))

    def _transform(self, x: Tensor, mask: Tensor, training: bool | None) -> Tensor:
        raise NotImplementedError

    def call(self, inputs: Tensor, training: bool | None = None, mask: Tensor = None) -> Tensor:
        x = self._transform(self.expand(self.norm(inputs)), mask, training)
        return self.drop(self.project(x), training=training)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"dropout": self.dropout, "start_at_zero": self.start_at_zero}


@keras.saving.register_keras_serializable("keras_seld")
class FeedForwardModule(_Module):
    """The Conformer's feed-forward module: layer norm, and two dense layers with SiLU between.

    Args:
        factor: How many times as wide as the input it is inside. Defaults to 4.
        dropout: The fraction of the output that is dropped in training. Defaults to 0.1.
        start_at_zero: Whether the last projection starts with zero weights. Defaults to `False`.

    Call arguments:
        inputs: (batch, frames, width). The output has the same shape.
        mask: Optional booleans (batch, frames). A frame that is `False` affects no other.
        training: Whether to apply dropout, and to use the batch's own statistics.

    Example:
        >>> keras_seld.layers.FeedForwardModule(factor=2)(keras.Input((50, 32))).shape
        (None, 50, 32)
    """

    def __init__(self, *, factor: int = 4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.factor = factor

    def build(self, input_shape: Shape) -> None:
        inner = self.factor * input_shape[-1]
        self._build_frame(input_shape[-1], expanded=inner, projected_from=inner)

    def _transform(self, x: Tensor, mask: Tensor, training: bool | None) -> Tensor:
        return _silu(x)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"factor": self.factor}


@keras.saving.register_keras_serializable("keras_seld")
class SelfAttentionModule(_Module):
    """The Conformer's attention module: layer norm, and self-attention over all frames.

    Args:
        num_heads: The number of heads, which must divide the width. Defaults to 8.
        dropout: The fraction of the output that is dropped in training. Defaults to 0.1.
        start_at_zero: Whether the last projection starts with zero weights. Defaults to `False`.

    Call arguments:
        inputs: (batch, frames, width). The output has the same shape.
        mask: Optional booleans (batch, frames). A frame that is `False` affects no other.
        training: Whether to apply dropout, and to use the batch's own statistics.

    Example:
        >>> keras_seld.layers.SelfAttentionModule(num_heads=4)(keras.Input((50, 32))).shape
        (None, 50, 32)
    """

    def __init__(self, *, num_heads: int = 8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_heads = num_heads

    def build(self, input_shape: Shape) -> None:
        width = input_shape[-1]
        if width % self.num_heads:
            raise ValueError(f"num_heads {self.num_heads} must divide the width {width}")
        self._build_frame(width, expanded=3 * width, projected_from=width)

    def _transform(self, x: Tensor, mask: Tensor, training: bool | None) -> Tensor:
        frames, width = ops.shape(x)[1], x.shape[-1] // 3
        head_dim = width // self.num_heads
        heads = ops.reshape(x, (-1, frames, 3 * self.num_heads, head_dim))
        query, key, value = ops.split(ops.transpose(heads, (0, 2, 1, 3)), 3, axis=1)
        logits = ops.matmul(query * head_dim**-0.5, ops.swapaxes(key, -1, -2))
        if mask is not None:
            logits = ops.where(ops.cast(mask, "bool")[:, None, None], logits, _MASKED_LOGIT)
        attended = ops.matmul(ops.softmax(logits), value)
        return ops.reshape(ops.transpose(attended, (0, 2, 1, 3)), (-1, frames, width))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"num_heads": self.num_heads}


@keras.saving.register_keras_serializable("keras_seld")
class ConvolutionModule(_Module):
    """The Conformer's convolution module: a gated linear unit and a depthwise convolution.

    Layer norm comes before them, and batch norm, SiLU and a projection come after them. With
    `start_at_zero`, the depthwise kernel starts as a peak at the frame itself, and does not blur.

    Args:
        kernel_size: The length of the depthwise kernel, in frames. Defaults to 31.
        dropout: The fraction of the output that is dropped in training. Defaults to 0.1.
        start_at_zero: Whether the last projection starts with zero weights. Defaults to `False`.

    Call arguments:
        inputs: (batch, frames, width). The output has the same shape.
        mask: Optional booleans (batch, frames). A frame that is `False` affects no other.
        training: Whether to apply dropout, and to use the batch's own statistics.

    Example:
        >>> keras_seld.layers.ConvolutionModule(kernel_size=7)(keras.Input((50, 32))).shape
        (None, 50, 32)
    """

    def __init__(self, *, kernel_size: int = 31, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kernel_size = kernel_size

    def build(self, input_shape: Shape) -> None:
        width = input_shape[-1]
        self._build_frame(width, expanded=2 * width, projected_from=width)
        self.depthwise = keras.layers.DepthwiseConv1D(
            self.kernel_size,
            padding="same",
            data_format="channels_last",
            use_bias=False,
            depthwise_initializer=_peaked_kernel if self.start_at_zero else "glorot_uniform",
            dtype=self.dtype_policy,
            name="depthwise",
        )
        self.batch_norm = batch_normalization(dtype=self.dtype_policy, name="batch_norm")
        self.depthwise.build(input_shape)
        self.batch_norm.build(input_shape)

    def _transform(self, x: Tensor, mask: Tensor, training: bool | None) -> Tensor:
        # With time as the height of an image, not its width, oneDNN trains this 18 times as fast.
        kernel = ops.expand_dims(self.depthwise.kernel, 1)
        x = ops.glu(x)
        if mask is not None:
            x = ops.where(ops.cast(mask, "bool")[..., None], x, 0)
        image = ops.expand_dims(x, 2)
        x = ops.depthwise_conv(image, ops.cast(kernel, x.dtype), 1, "same", "channels_last")
        return _silu(self.batch_norm(ops.squeeze(x, 2), training=training, mask=mask))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"kernel_size": self.kernel_size}


@keras.saving.register_keras_serializable("keras_seld")
class ConformerBlock(keras.layers.Layer):
    """A Conformer block: half a feed-forward step, attention, convolution, another half step.

    Each of the four modules is added to its input, and a layer norm ends the block.

    Args:
        num_heads: The number of attention heads, which must divide the width. Defaults to 8.
        feed_forward_factor: How many times as wide the feed-forward modules are inside. Defaults
            to 4.
        kernel_size: The length of the depthwise kernel, in frames. Defaults to 31.
        dropout: The fraction of each module's output that is dropped in training. Defaults to 0.1.
        start_as_identity: Whether the modules start at zero, so that a new block only normalises
            its input. Short runs then learn much faster. Defaults to `False`.

    Call arguments:
        inputs: (batch, frames, width). The output has the same shape.
        mask: Optional booleans (batch, frames). A frame that is `False` affects no other.
        training: Whether to apply dropout, and to use the batch's own statistics.

    Raises:
        ValueError: If `num_heads` does not divide the width.

    Example:
        >>> keras_seld.layers.ConformerBlock(num_heads=4)(keras.Input((50, 32))).shape
        (None, 50, 32)

    Reference:
        Gulati and others, 2020: Conformer, convolution-augmented Transformer for speech
        recognition.
    """

    def __init__(
        self,
        *,
        num_heads: int = 8,
        feed_forward_factor: int = 4,
        kernel_size: int = 31,
        dropout: float = 0.1,
        start_as_identity: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.start_as_identity = start_as_identity
        self.num_heads = num_heads
        self.feed_forward_factor = feed_forward_factor
        self.kernel_size = kernel_size
        self.dropout = dropout

    def build(self, input_shape: Shape) -> None:
        shared = {
            "dropout": self.dropout,
            "start_at_zero": self.start_as_identity,
            "dtype": self.dtype_policy,
        }
        factor = self.feed_forward_factor
        self.first_half = FeedForwardModule(factor=factor, name="first_half", **shared)
        self.attention = SelfAttentionModule(num_heads=self.num_heads, name="attention", **shared)
        self.convolution = ConvolutionModule(
            kernel_size=self.kernel_size, name="convolution", **shared
        )
        self.second_half = FeedForwardModule(factor=factor, name="second_half", **shared)
        self.norm = keras.layers.LayerNormalization(
            epsilon=1e-5, dtype=self.dtype_policy, name="norm"
        )
        for part in (
            self.first_half,
            self.attention,
            self.convolution,
            self.second_half,
            self.norm,
        ):
            part.build(input_shape)

    def call(self, inputs: Tensor, training: bool | None = None, mask: Tensor = None) -> Tensor:
        x = inputs + 0.5 * self.first_half(inputs, training=training)
        x = x + self.attention(x, training=training, mask=mask)
        x = x + self.convolution(x, training=training, mask=mask)
        return self.norm(x + 0.5 * self.second_half(x, training=training))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "num_heads": self.num_heads,
            "feed_forward_factor": self.feed_forward_factor,
            "kernel_size": self.kernel_size,
            "dropout": self.dropout,
            "start_as_identity": self.start_as_identity,
        }


@keras.saving.register_keras_serializable("keras_seld")
class SinusoidalPositions(keras.layers.Layer):
    """Adds the Transformer's fixed encoding of each frame's position.

    Input shape:
        (batch, frames, width). The output has the same shape.

    Example:
        >>> keras_seld.layers.SinusoidalPositions()(keras.Input((50, 32))).shape
        (None, 50, 32)
    """

    def call(self, inputs: Tensor) -> Tensor:
        channels = np.arange(inputs.shape[-1])
        rates = (1e-4 ** (channels // 2 * 2 / len(channels))).astype(np.float32)
        phases = (channels % 2 * np.pi / 2).astype(np.float32)
        positions = ops.arange(ops.shape(inputs)[1], dtype="float32")
        return inputs + ops.cast(
            ops.sin(ops.add(ops.outer(positions, rates), phases)), inputs.dtype
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
