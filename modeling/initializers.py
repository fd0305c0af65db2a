"""How new weights are drawn. A seed gives the same ones on either backend."""

import functools
import importlib.util
from typing import Any

import keras
import numpy as np

from xlnet.lazy_tensorflow import tf
from xlnet.modeling.config import XLNetOptions
from xlnet.scopes import Scope, Scoped

_ZEROS = Scoped()


def initializer(options: XLNetOptions) -> Any:
    """Returns `options.initializer()`. Each backend has random numbers of its own, so JAX takes TensorFlow's."""
    if zeros := _ZEROS.get():
        return lambda shape, dtype: zeros(tuple(shape), dtype)
    own = options.initializer()
    if keras.backend.backend() == "tensorflow" or not importlib.util.find_spec("tensorflow"):
        return own

    def draw(shape: tuple[int, ...], dtype: str) -> np.ndarray:
        if options.init == "uniform":
            return tf.random.stateless_uniform(shape, [own.seed, 0], own.minval, own.maxval).numpy()
        return tf.random.stateless_normal(shape, [own.seed, 0], own.mean, own.stddev).numpy()

    return draw


def to_be_loaded() -> Scope:
    """Leaves the weights that are made in the block at zero, in one array for each shape. Drawing takes seconds."""
    return _ZEROS.set_to(functools.cache(keras.ops.zeros))
