"""What a command settles for its whole process, which the import of a library must not."""

import contextlib
import gc
import importlib.util
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from xlnet import backends
from xlnet.errors import BAD_INPUT_STATUS, InputError
from xlnet.lazy import is_onnx_export
from xlnet.lazy_tensorflow import LOADERS, import_tensorflow_alone, read_buckets_in_small_blocks


def prepare(flags: Mapping[str, Any]) -> None:
    """Chooses the engine that the flags ask for, and loads it quietly if the command has a model."""
    if is_onnx_export(flags.get("model") or ""):
        return
    if not importlib.util.find_spec("tensorflow"):
        raise InputError("this needs TensorFlow. Install xlnet-tf2 with its dependencies.")
    gc.set_threshold(100_000, 50, 100)  # tracing makes millions of objects that stay
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or any op would claim each card's memory
    read_buckets_in_small_blocks()
    if "backend" not in flags:  # on local files, this process may never need TensorFlow
        LOADERS["tensorflow"] = lambda: _load_quietly(import_tensorflow_alone)
        with contextlib.suppress(InputError):
            backends.choose(None)
        return
    if flags.get("use_tpu") and flags.get("dry_run") and "keras" not in sys.modules:
        os.environ["JAX_PLATFORMS"] = "cpu"  # a pod's host would wait for the others
    tpu = flags.get("tpu") or flags.get("master")
    backends.choose(flags["backend"], use_tpu=bool(flags.get("use_tpu")), tpu=tpu)
    _load_quietly(lambda: importlib.import_module("tensorflow"))


def exit_with(status: int) -> NoReturn:
    """JAX waits for the other hosts as Python ends. After an error they may never come, so this one leaves at once."""
    jax = sys.modules.get("jax")
    if status == BAD_INPUT_STATUS and jax and jax.distributed.is_initialized():
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def _load_quietly(import_tensorflow: Callable[[], object]) -> None:
    """Its libraries print notices as they load, before they have read their log level."""
    with contextlib.ExitStack() as stack:
        if os.environ["TF_CPP_MIN_LOG_LEVEL"] != "0" and sys.stderr and "tensorflow" not in sys.modules:
            sys.stderr.flush()
            stack.callback(os.close, terminal := os.dup(2))
            stack.callback(os.dup2, terminal, 2)
            os.dup2(stack.enter_context(open(os.devnull, "w")).fileno(), 2)
        import_tensorflow()
