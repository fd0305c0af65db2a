"""TensorFlow and Keras, imported on first use.

An ONNX export is run by the same code that tokenizes and decodes for TensorFlow, on machines that may lack it.
Modules on that path take `tf` and `keras` from here, and import Keras layers only where they build a model.
"""

import importlib
import importlib.metadata
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from xlnet.errors import InputError
from xlnet.symbols import ONNX_FILE

__all__ = [
    "LOADERS",
    "import_tensorflow_alone",
    "install_command",
    "is_onnx_export",
    "keras",
    "required",
    "tf",
]

LOADERS: dict[str, Callable[[], object]] = {}  # a command's own way to load a module, if it comes to be used


def install_command(extra: str) -> str:
    """pip finds the project by its name only once it is installed. Until then, it is the checkout."""
    project = "xlnet-tf2" if any(importlib.metadata.distributions(name="xlnet-tf2")) else "."
    return f"pip install '{project}[{extra}]'" if extra else f"pip install {project}"


def required(name: str, extra: str | None = None) -> Any:
    """Imports a module, or says how to install it: alone, with an extra or, for "", with the project."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name.partition(".")[0]:
            raise
        command = f"pip install {name}" if extra is None else install_command(extra)
        raise InputError(f"this needs {error.name}, which isn't installed. Run: {command}") from None


def is_onnx_export(path: str) -> bool:
    """Returns whether a path names a model that runs without TensorFlow, which is then left unloaded."""
    return os.path.isfile(os.path.join(os.path.expanduser(path), ONNX_FILE))


def import_tensorflow_alone() -> None:
    """TensorFlow imports Keras, and Keras most of SciPy, scikit-learn and Matplotlib. That doubles the wait."""
    is_stated = "TF_USE_LEGACY_KERAS" in os.environ
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")  # it then looks for the old Keras, and does without
    try:
        importlib.import_module("tensorflow")
    finally:
        if not is_stated:
            del os.environ["TF_USE_LEGACY_KERAS"]


class _OnFirstUse:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # tools that inspect a module's globals must not load it
            raise AttributeError(attribute)
        if self._name in LOADERS and self._name not in sys.modules:
            LOADERS[self._name]()
        return getattr(required(self._name), attribute)


if TYPE_CHECKING:
    import keras
    import tensorflow as tf
else:
    keras, tf = _OnFirstUse("keras"), _OnFirstUse("tensorflow")
