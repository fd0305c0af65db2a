"""What a process settles about NVIDIA GPUs before TensorFlow first uses one."""

from __future__ import annotations

import contextlib
import logging
import os

from xlnet.lazy import install_command, tf

log = logging.getLogger(__name__)

DRIVER_FILES = ("/proc/driver/nvidia/version", "/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1")


def set_up(*, tf32: bool = True) -> None:
    """`tf32` only allows it, so a program that has turned TF32 off keeps it off."""
    grow_memory()
    if not tf32:
        tf.config.experimental.enable_tensor_float_32_execution(False)
    has_driver = any(map(os.path.exists, DRIVER_FILES))
    if has_driver and not tf.config.list_physical_devices("GPU") and not _are_hidden():
        log.warning(
            "This machine has an NVIDIA driver, but TensorFlow sees no GPU, so the CPU does the work. Install "
            f"the CUDA libraries with `{install_command('cuda')}`. "
            "CUDA_VISIBLE_DEVICES=-1 chooses the CPU without this warning."
        )


def grow_memory() -> None:
    """TensorFlow would otherwise take all of each card's memory at once. The user's own choice stands."""
    gpus = tf.config.list_physical_devices("GPU")
    is_chosen = "TF_FORCE_GPU_ALLOW_GROWTH" in os.environ or any(
        tf.config.get_logical_device_configuration(gpu)
        or tf.config.experimental.get_memory_growth(gpu) is not None
        for gpu in gpus
    )
    if not is_chosen:
        with contextlib.suppress(RuntimeError):  # the program has already started TensorFlow
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)


def _are_hidden() -> bool:
    """CUDA reads its list up to the first entry that names no card, such as -1."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
    return not (first.isdecimal() or first.startswith(("GPU-", "MIG-")))
