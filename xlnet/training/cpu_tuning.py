"""Settings of the process that make steps on a CPU faster or leaner. What the user's environment says is kept."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path

# XLA's other kernels, presets and schedulers are no faster, and oneDNN's are much slower.
_XLA_FLAGS = {
    "--xla_cpu_prefer_vector_width": "512",  # XLA stops at 256 bits, even where the CPU has 512
    "--xla_llvm_disable_expensive_passes": "true",  # compiles a fifth sooner, and steps are no slower
}
_SECONDS_BETWEEN_TRIMS = 0.5
_BFLOAT16_FEATURES = {"avx512_bf16", "amx_bf16", "bf16"}


def set_defaults() -> None:
    """These are read once, so call this before TensorFlow runs an op."""
    # By default a step's working memory goes back to the system, and the next step faults it in again.
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    os.environ.setdefault(
        "TF_CPU_BFC_MEM_LIMIT_IN_MB", str(3 * _memory_bytes() >> 20)
    )  # reserved, not touched
    stated = os.environ.get("XLA_FLAGS", "").strip()
    if stated[:1] in "-":  # it may also name a file
        ours = [f"{flag}={value}" for flag, value in _XLA_FLAGS.items() if flag not in stated]
        os.environ["XLA_FLAGS"] = " ".join([*ours, stated]).strip()


@contextlib.contextmanager
def freed_memory_returned() -> Iterator[None]:
    """Hands freed memory back to the system while the block runs, where the C library is glibc.

    It would keep the third of a gigabyte that compiling frees, and the same call goes on to claim the step's buffers.
    """
    trim, is_over = getattr(ctypes.CDLL(None), "malloc_trim", None), threading.Event()

    def keep_trimming() -> None:
        while trim and not is_over.wait(_SECONDS_BETWEEN_TRIMS):
            trim(0)

    threading.Thread(target=keep_trimming, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


def lacks_bfloat16() -> bool:
    """False where the system doesn't say."""
    info = Path("/proc/cpuinfo")
    features = re.search(r"^(?:flags|Features)\s*:(.*)", info.read_text(), re.M) if info.exists() else None
    return bool(features and _BFLOAT16_FEATURES.isdisjoint(features[1].split()))


def _memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
