"""The plain layers. All are built at once, so that weights can be loaded."""

import contextlib
import contextvars
import random
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from xlnet.modeling import Tensor, kernels
from xlnet.modeling.config import XLNetOptions

_IS_TO_BE_LOADED = contextvars.ContextVar("is_to_be_loaded", default=False)


def initializer(options: XLNetOptions) -> Callable[..., np.ndarray]:
    """Draws as `options.initializer()` does, but in NumPy, so that a seed gives the same weights on every backend."""
    generator = np.random.default_rng(random.getrandbits(64))  # keras.utils.set_random_seed seeds this

    def draw(shape: tuple[int, ...], dtype: str) -> np.ndarray:
        if _IS_TO_BE_LOADED.get():
            return np.zeros(shape, np.float32)
        if options.init == "uniform":
            return generator.uniform(-options.init_range, options.init_range, shape).astype(np.float32)
        values = generator.standard_normal(shape, np.float32)
        return np.multiply(values, options.init_std, out=values)

    return draw


@contextlib.contextmanager
def to_be_loaded() -> Iterator[None]:
    """Leaves the weights that are made in the block at zero. Drawing Base's takes two seconds."""
    token = _IS_TO_BE_LOADED.set(True)
    try:
        yield
    finally:
        _IS_TO_BE_LOADED.reset(token)


def new_weight(
    layer: keras.Layer, name: str, shape: tuple[int, ...], options: XLNetOptions
) -> keras.Variable:
    """Adds a random weight to `layer`. Keras files store a layer's weights in the order of these calls."""
    return layer.add_weight(shape=shape, initializer=initializer(options), name=name)


class Dense(keras.Layer):
    """Computes `x @ kernel + bias`."""

    def __init__(
        self, inputs: int, outputs: int, options: XLNetOptions, *, name: str, use_bias: bool = True
    ) -> None:
        super().__init__(name=name)
        self.kernel = new_weight(self, "kernel", (inputs, outputs), options)
        self.bias = self.add_weight(shape=(outputs,), initializer="zeros", name="bias") if use_bias else None
        self.built = True

    def call(self, x: Tensor) -> Tensor:
        projected = kernels.linear(x, self.kernel)
        return projected if self.bias is None else projected + self.bias


class LayerNorm(keras.Layer):
    """Layer normalization in float32. Keras's own leaves the backward pass more arrays to keep."""

    def __init__(self, width: int, *, name: str = "norm") -> None:
        super().__init__(name=name)
        self.gamma = self.add_weight(shape=(width,), initializer="ones", autocast=False, name="gamma")
        self.beta = self.add_weight(shape=(width,), initializer="zeros", autocast=False, name="beta")
        self.built = True

    def call(self, x: Tensor) -> Tensor:
        normal = kernels.standardized(ops.cast(x, "float32"), epsilon=1e-12)
        return ops.cast(normal * self.gamma + self.beta, x.dtype)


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
