"""TensorFlow, imported on first use. Whichever engine trains, it reads the input and stores the checkpoints."""

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from xlnet.backends import keras_backend
from xlnet.lazy import OnFirstUse, required

LOADERS: dict[str, Callable[[], object]] = {}  # a command's own way to load a module, if it comes to be used
BLOCK_SIZE_VARIABLE = "GCS_READ_CACHE_BLOCK_SIZE_MB"


def read_buckets_in_small_blocks() -> None:
    """TensorFlow would fetch 64 MB, or 512 on a TPU, for each span of 1 MB. It reads these settings as it loads."""
    if "tensorflow" not in sys.modules:
        os.environ.setdefault(BLOCK_SIZE_VARIABLE, "4")
        os.environ.setdefault("GCS_READ_CACHE_MAX_SIZE_MB", "0")


def import_tensorflow_alone() -> None:
    """TensorFlow imports Keras, and Keras most of SciPy, scikit-learn and Matplotlib. That doubles the wait."""
    is_stated = "TF_USE_LEGACY_KERAS" in os.environ
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")  # it then looks for the old Keras, and does without
    try:
        importlib.import_module("tensorflow")
    finally:
        if not is_stated:
            del os.environ["TF_USE_LEGACY_KERAS"]


def leave_accelerators_to_jax() -> None:
    """Hides the GPUs and TPUs from TensorFlow, if it is loaded and Keras runs on JAX. Its first op would take them."""
    if (tensorflow := sys.modules.get("tensorflow")) and keras_backend() == "jax":
        with contextlib.suppress(RuntimeError):  # the program has already started TensorFlow
            for kind in ("GPU", "TPU"):
                tensorflow.config.set_visible_devices([], kind)


@functools.cache
def _load() -> Any:
    read_buckets_in_small_blocks()
    if "tensorflow" in LOADERS and "tensorflow" not in sys.modules:
        LOADERS["tensorflow"]()
    tensorflow = required("tensorflow")
    leave_accelerators_to_jax()
    return tensorflow


def store_errors(*names: str) -> tuple[type[Exception], ...]:
    """Returns these classes of `tf.errors`. None can have been raised if TensorFlow isn't loaded."""
    return tuple(getattr(tf.errors, f"{name}Error") for name in names if "tensorflow" in sys.modules)


def out_of_memory_errors() -> tuple[type[Exception], ...]:
    return MemoryError, *store_errors("ResourceExhausted")


if TYPE_CHECKING:
    import tensorflow as tf
else:
    tf = OnFirstUse(_load)
