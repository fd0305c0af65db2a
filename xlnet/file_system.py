"""TensorFlow's errors, for `except` clauses that must not load TensorFlow."""

import sys

from xlnet.lazy_tensorflow import tf


def store_errors(*names: str) -> tuple[type[Exception], ...]:
    """Returns these classes of `tf.errors`. None can have been raised if TensorFlow isn't loaded."""
    return tuple(getattr(tf.errors, f"{name}Error") for name in names if "tensorflow" in sys.modules)


def out_of_memory_errors() -> tuple[type[Exception], ...]:
    return MemoryError, *store_errors("ResourceExhausted")
