"""The plain layers. All are built at once, so that weights can be loaded."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from xlnet.modeling import Tensor, kernels
from xlnet.modeling.config import LAYER_NORM_EPS, XLNetOptions
from xlnet.modeling.initializers import initializer


def new_weight(
    layer: keras.Layer, name: str, shape: tuple[int, ...], options: XLNetOptions, dtype: str | None = None
) -> keras.Variable:
    """Adds a random weight to `layer`. Keras files store a layer's weights in the order of these calls."""
    return layer.add_weight(shape=shape, initializer=initializer(options), dtype=dtype, name=name)


def matrix_dtype(layer: keras.Layer, options: XLNetOptions) -> str | None:
    """Returns the type of a block's matrices. Frozen ones need no more digits than their matmuls read."""
    return "bfloat16" if options.lora_rank and layer.compute_dtype == "bfloat16" else None


class Dense(keras.Layer):
    """Computes `x @ kernel + bias`."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        options: XLNetOptions,
        *,
        name: str,
        use_bias: bool = True,
        kernel_dtype: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.kernel = new_weight(self, "kernel", (inputs, outputs), options, kernel_dtype)
        self.bias = self.add_weight(shape=(outputs,), initializer="zeros", name="bias") if use_bias else None
        self.built = True

    def call(self, x: Tensor) -> Tensor:
        projected = kernels.linear(x, self.kernel)
        return projected if self.bias is None else projected + self.bias


class LayerNorm(keras.Layer):
    """Layer normalization in float32. Keras's own leaves the backward pass more arrays to keep."""

    def __init__(self, width: int, epsilon: float = LAYER_NORM_EPS, *, name: str = "norm") -> None:
        super().__init__(name=name)
        self.epsilon = epsilon
        self.gamma = self.add_weight(shape=(width,), initializer="ones", autocast=False, name="gamma")
        self.beta = self.add_weight(shape=(width,), initializer="zeros", autocast=False, name="beta")
        self.built = True

    def call(self, x: Tensor) -> Tensor:
        normal = kernels.standardized(ops.cast(x, "float32"), epsilon=self.epsilon)
        return ops.cast(normal * ops.cast(self.gamma, "float32") + ops.cast(self.beta, "float32"), x.dtype)


class NumberedWeights(keras.Layer):
    """Wraps a user's layer, whose weights are named by their order. Keras's own names differ from run to run."""

    has_numbered_weights = True

    def __init__(self, layer: keras.Layer, name: str) -> None:
        super().__init__(name=name)
        self.layer = layer
        self.built = True

    def call(self, inputs: Any) -> Any:
        return self.layer(inputs)


@contextlib.contextmanager
def dtype_policy_scope(policy: str | keras.DTypePolicy) -> Iterator[None]:
    """Gives every layer made inside the block this dtype policy."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
