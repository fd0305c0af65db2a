"""Keras and the optional packages, imported on first use.

An ONNX export is run by the same code that tokenizes and decodes for Keras, on machines that may lack it.
Modules on that path take `keras` and `ops` from here, and import Keras layers only where they build a model.
"""

import functools
import importlib
import importlib.metadata
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from xlnet.errors import InputError
from xlnet.symbols import ONNX_FILE

__all__ = ["OnFirstUse", "install_command", "is_onnx_export", "keras", "ops", "required"]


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
        package = "scikit-learn" if error.name == "sklearn" else error.name
        command = f"pip install {package}" if extra is None else install_command(extra)
        raise InputError(f"this needs {package}, which isn't installed. Run: {command}") from None


def is_onnx_export(path: str) -> bool:
    """Returns whether a path names a model that runs without TensorFlow, which is then left unloaded."""
    return os.path.isfile(os.path.join(os.path.expanduser(path), ONNX_FILE))


class OnFirstUse:
    """Stands for the module that `load` returns."""

    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # tools that inspect a module's globals must not load it
            raise AttributeError(attribute)
        return getattr(self._load(), attribute)


if TYPE_CHECKING:
    import keras
    from keras import ops
else:
    keras, ops = (OnFirstUse(functools.partial(required, name)) for name in ("keras", "keras.ops"))
