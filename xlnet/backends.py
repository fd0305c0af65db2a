"""Chooses Keras's backend, and with it the engine. Keras reads that once, as it is imported."""

import contextlib
import importlib.metadata
import importlib.util
import json
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from xlnet.errors import InputError
from xlnet.lazy import install_command

log = logging.getLogger(__name__)

BACKENDS = ("tensorflow", "jax")
NVIDIA_DRIVER_FILES = ("/proc/driver/nvidia/version", "/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1")
PCI_DEVICES = Path("/sys/bus/pci/devices")
_GOOGLE = "0x1ae0"
_TPU_CHIPS = {"0x0027", "0x0056", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076"}  # v2 to TPU7x


def keras_backend() -> str:
    """Returns the backend that Keras has or, if it isn't imported yet, would take."""
    if keras := sys.modules.get("keras"):
        return keras.backend.backend()
    if stated := os.environ.get("KERAS_BACKEND"):
        return stated
    with contextlib.suppress(OSError, ValueError):
        settings = Path(os.environ.get("KERAS_HOME", "~/.keras"), "keras.json").expanduser()
        return json.loads(settings.read_text()).get("backend", "tensorflow")
    return "tensorflow"


def choose(backend: str | None, *, use_tpu: bool = False, tpu: str | None = None) -> str:
    """Returns the backend for these settings, and has Keras take it if that is still possible."""
    if not backend and use_tpu and _only_jax_has_the_tpu(tpu):
        backend = "jax"
    backend = backend or (keras_backend() if keras_backend() in BACKENDS else "tensorflow")
    if backend == "jax" and not _has_jax():
        raise InputError(f"the JAX engine needs jax, which isn't installed. Run: {install_command('jax')}")
    if "keras" not in sys.modules:
        os.environ["KERAS_BACKEND"] = backend
    if backend != keras_backend():
        raise InputError(
            f"this needs Keras on {backend}, but the program has imported it on {keras_backend()}. Set "
            f"KERAS_BACKEND={backend} before Keras is imported; in a notebook, restart the runtime."
        )
    return backend


def warn_of_idle_accelerators(*, tensorflow_gpus: Callable[[], Sequence[object]]) -> None:
    """Says how to use the machine's GPU or TPU, for work that is about to run on the CPU."""
    backend = keras_backend()
    if backend == "jax" and os.environ.get("JAX_PLATFORMS") == "cpu":
        return
    if _has_tpu_chips():
        engine = "tensorflow" if _is_installed("tensorflow-tpu") else "jax"
        install = "" if _is_installed("libtpu") else " after `pip install 'jax[tpu]'`"
        log.warning(
            f"This machine has a TPU, but the CPU does the work. Set `backend={engine}` and, to train, "
            f"`use_tpu`{install}."
        )
    if not any(map(os.path.exists, NVIDIA_DRIVER_FILES)) or _gpus_are_hidden():
        return
    if backend == "jax":
        name, remedy = "JAX", "Install its CUDA build with `pip install 'jax[cuda12]'`"
        other = "tensorflow" if _is_installed("tensorflow") and tensorflow_gpus() else None
    else:
        name, remedy = "TensorFlow", f"Install the CUDA libraries with `{install_command('cuda')}`"
        other = "jax" if _is_installed("jax-cuda") else None
    log.warning(
        f"This machine has an NVIDIA driver, but {name} sees no GPU, so the CPU does the work. "
        + (f"`backend={other}` would use the GPU. " if other else f"{remedy}. ")
        + "CUDA_VISIBLE_DEVICES=-1 chooses the CPU without this warning."
    )


def _only_jax_has_the_tpu(tpu: str | None) -> bool:
    """It goes by the installed packages, since the first library to open a TPU keeps it."""
    is_remote = (tpu or os.environ.get("TPU_NAME") or "local") != "local" and not _has_tpu_chips()
    return _is_installed("libtpu") and not _is_installed("tensorflow-tpu") and not is_remote and _has_jax()


def _has_jax() -> bool:
    return importlib.util.find_spec("jax") is not None


def _is_installed(prefix: str) -> bool:
    """Returns whether the name of an installed package starts so, as jax-cuda12-plugin does with jax-cuda."""
    names = (package.name or "" for package in importlib.metadata.distributions())
    return any(name.lower().replace("_", "-").startswith(prefix) for name in names)


def _has_tpu_chips() -> bool:
    return any(
        vendor.read_text().strip() == _GOOGLE and vendor.with_name("device").read_text().strip() in _TPU_CHIPS
        for vendor in PCI_DEVICES.glob("*/vendor")
    )


def _gpus_are_hidden() -> bool:
    """CUDA reads its list up to the first entry that names no card, such as -1."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
    return not (first.isdecimal() or first.startswith(("GPU-", "MIG-")))
