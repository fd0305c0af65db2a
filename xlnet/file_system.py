"""`tf.io.gfile` and its errors. Until TensorFlow is loaded, local files go through Python's own functions."""

import glob
import os
import re
import shutil
import sys
import types
from collections.abc import Callable
from typing import Any

from xlnet.lazy_tensorflow import tf


def _glob(pattern: str) -> list[str]:
    """TensorFlow's patterns may have [^...] and backslashes, and match hidden names."""
    if "[:" in pattern:  # classes such as [[:digit:]]
        return tf.io.gfile.glob(pattern)
    pattern = re.sub(r"\\(.)|\[\^", lambda match: glob.escape(match[1]) if match[1] else "[!", pattern)
    return glob.glob(pattern.rstrip("/"), include_hidden=True)


_LOCAL: dict[str, Callable[..., Any]] = {
    "GFile": open,
    "exists": os.path.exists,
    "glob": _glob,
    "listdir": os.listdir,
    "makedirs": lambda path: os.makedirs(path, exist_ok=True),
    "remove": os.remove,
    "rename": lambda old, new, overwrite: os.replace(old, new),
    "rmtree": shutil.rmtree,
    "stat": lambda path: types.SimpleNamespace(
        is_directory=os.path.isdir(path), length=os.path.getsize(path)
    ),
}


class _GFile:
    def __getattr__(self, name: str) -> Any:
        if "tensorflow" in sys.modules or not (name in _LOCAL or name.startswith("__")):
            return getattr(tf.io.gfile, name)
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda path, *rest, **named: (
            getattr(tf.io.gfile, name) if "://" in os.fspath(path) else _LOCAL[name]
        )(path, *rest, **named)


gfile: Any = _GFile()


def store_errors(*names: str) -> tuple[type[Exception], ...]:
    """Returns these classes of `tf.errors`. None can have been raised if TensorFlow isn't loaded."""
    return tuple(getattr(tf.errors, f"{name}Error") for name in names if "tensorflow" in sys.modules)


def out_of_memory_errors() -> tuple[type[Exception], ...]:
    return MemoryError, *store_errors("ResourceExhausted")
