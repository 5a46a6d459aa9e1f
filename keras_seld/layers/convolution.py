"""The block that the convolutional front of every model is stacked from."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from keras_seld.utils.tensors import Shape, Tensor


def batch_normalization(**kwargs: Any) -> keras.layers.BatchNormalization:
    """Keras's own defaults leave inference far from training for hundreds of steps.

    Over several devices, statistics are those of the whole batch, as jax gives them by itself.
    """
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        kwargs["synchronized"] = tf.distribute.has_strategy()
    return keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5, **kwargs)


@keras.saving.register_keras_serializable("keras_seld")
class ConvolutionBlock(keras.layers.Layer):
    """Convolution, batch norm, ReLU, max pooling and dropout.

    Args:
        filters: The number of output channels.
        kernel_size: Two ints, the kernel's extent over frames and bands. Defaults to `(3, 3)`.
        strides: Two ints, the steps over frames and bands. Defaults to `(1, 1)`.
        pool_size: Two ints, how many frames and bands are pooled into one. Defaults to `(1, 1)`.
        dropout: The fraction of the output that is dropped in training. Defaults to 0.
        drop_channels: Whether to drop whole channels in place of single values. Defaults to
            `False`.
        pool_first: Whether to pool before the batch norm, which then has less to do. Defaults to
            `False`.

    Input shape:
        (batch, frames, bands, channels).

    Output shape:
        (batch, frames, bands, filters), with frames and bands divided by the strides and pooling.

    Example:
        >>> block = keras_seld.layers.ConvolutionBlock(32, pool_size=(5, 4))
        >>> block(keras.Input((250, 64, 7))).shape
        (None, 50, 16, 32)
    """

    def __init__(
        self,
        filters: int,
        *,
        kernel_size: Sequence[int] = (3, 3),
        strides: Sequence[int] = (1, 1),
        pool_size: Sequence[int] = (1, 1),
        dropout: float = 0.0,
        drop_channels: bool = False,
        pool_first: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters = filters
        self.kernel_size = tuple(kernel_size)
        self.strides = tuple(strides)
        self.pool_size = tuple(pool_size)
        self.dropout = dropout
        self.drop_channels = drop_channels
        self.pool_first = pool_first

    def build(self, input_shape: Shape) -> None:
        policy = self.dtype_policy
        self.convolution = keras.layers.Conv2D(
            self.filters,
            self.kernel_size,
            self.strides,
            padding="same",
            data_format="channels_last",
            use_bias=False,  # the batch norm would take it out again
            dtype=policy,
            name="convolution",
        )
        self.convolution.build(input_shape)
        self.norm = batch_normalization(dtype=policy, name="norm")
        self.norm.build((None, None, None, self.filters))
        noise_shape = (None, 1, 1, None) if self.drop_channels else None
        self.drop = keras.layers.Dropout(self.dropout, noise_shape, dtype=policy, name="drop")

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        pools_after_norm = self.pool_size != (1, 1) and not self.pool_first
        if pools_after_norm and training and self.norm.trainable and not self.norm.synchronized:
            x = self._train_with_pooling_moved(inputs)
        elif pools_after_norm:
            x = self._pool(
                self.norm(self._convolve(self.convolution, inputs, training), training=training)
            )
        else:
            x = self.norm(
                self._pool(self._convolve(self.convolution, inputs, training)), training=training
            )
        return self.drop(ops.relu(x), training=training)  # ReLU commutes with the maximum

    def _train_with_pooling_moved(self, inputs: Tensor) -> Tensor:
        """Batch norm and then pooling, exactly, but only the statistics see the unpooled values.

        The maximum commutes with a positive scale, so the sign of each goes into the kernel.
        """
        norm = self.norm
        gamma, beta = ops.cast(norm.gamma, "float32"), ops.cast(norm.beta, "float32")
        sign = ops.where(gamma < 0, -1.0, 1.0)
        kernel = ops.cast(ops.cast(self.convolution.kernel, "float32") * sign, inputs.dtype)
        x = self._convolve(
            lambda x: ops.conv(x, kernel, self.strides, "same", "channels_last"), inputs, True
        )
        rows = ops.cast(ops.reshape(x, (-1, self.filters)), "float32")
        count = ops.cast(ops.shape(rows)[0], "float32")
        mean = ops.sum(rows, axis=0) / count
        variance = ops.relu(ops.sum(rows * rows, axis=0) / count - mean * mean)
        for moving, value in ((norm.moving_mean, sign * mean), (norm.moving_variance, variance)):
            moving.assign(norm.momentum * ops.cast(moving, "float32") + (1 - norm.momentum) * value)
        pooled = ops.cast(self._pool(x), "float32")
        y = ops.batch_normalization(pooled, mean, variance, -1, beta, sign * gamma, norm.epsilon)
        return ops.cast(y, self.compute_dtype)

    def _convolve(
        self, convolution: Callable[[Tensor], Tensor], x: Tensor, training: bool | None
    ) -> Tensor:
        """On TensorFlow, a batch of one is trained as two halves that overlap, to the same result.

        With a kernel that can change, oneDNN takes 300 times as long for one example as for two.
        """
        batch, frames = x.shape[:2]
        if not (training and keras.backend.backend() == "tensorflow" and batch == 1 and frames):
            return convolution(x)
        stride = self.strides[0]
        steps = max(frames // 2 - self.kernel_size[0], 0) // stride  # that each half lacks
        if not steps:
            return convolution(x)
        cut = steps * stride
        halves = convolution(ops.concatenate([x[:, :-cut], x[:, cut:]]))
        middle = (halves.shape[1] + steps) // 2
        return ops.concatenate([halves[:1, :middle], halves[1:, middle - steps :]], axis=1)

    def _pool(self, x: Tensor) -> Tensor:
        if self.pool_size == (1, 1):
            return x
        if keras.backend.backend() == "jax":  # where the gradient of max_pool is very slow
            (batch, frames, bands, channels), (height, width) = x.shape, self.pool_size
            rows, columns = frames // height, bands // width
            x = x[:, : rows * height, : columns * width]
            windows = ops.reshape(x, (batch, rows, height, columns, width, channels))
            return ops.max(windows, axis=(2, 4))
        return ops.max_pool(x, self.pool_size, self.pool_size, data_format="channels_last")

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        sizes = zip(input_shape[1:3], self.strides, self.pool_size, strict=True)
        pooled = [size and -(-size // stride) // pool for size, stride, pool in sizes]
        return (input_shape[0], *pooled, self.filters)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "filters": self.filters,
            "kernel_size": self.kernel_size,
            "strides": self.strides,
            "pool_size": self.pool_size,
            "dropout": self.dropout,
            "drop_channels": self.drop_channels,
            "pool_first": self.pool_first,
        }
