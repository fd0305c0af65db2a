"""Settings of the process that make steps on a CPU faster or leaner. What the user's environment says is kept."""

import os
import re
from pathlib import Path

from xlnet.engines import heap

# XLA's other kernels, presets and schedulers are no faster, and oneDNN's are much slower.
_XLA_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,  # XLA stops at 256 bits, even where the CPU has 512
    "xla_llvm_disable_expensive_passes": True,  # compiles a fifth sooner, and steps are no slower
}
_BFLOAT16_FEATURES = {"avx512_bf16", "amx_bf16", "bf16"}


def xla_options() -> dict[str, int | bool]:
    return {
        name: value for name, value in _XLA_OPTIONS.items() if name not in os.environ.get("XLA_FLAGS", "")
    }


def set_tensorflow_defaults() -> None:
    """These are read once, so call this before TensorFlow runs an op."""
    # By default a step's working memory goes back to the system, and the next step faults it in again.
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    reserved = 3 * heap.physical_bytes()  # but not touched
    os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(reserved >> 20))
    stated = os.environ.get("XLA_FLAGS", "").strip()
    if stated[:1] in "-":  # it may also name a file
        ours = [f"--{name}={str(value).lower()}" for name, value in xla_options().items()]
        os.environ["XLA_FLAGS"] = " ".join([*ours, stated]).strip()


def lacks_bfloat16() -> bool:
    """False where the system doesn't say."""
    info = Path("/proc/cpuinfo")
    features = re.search(r"^(?:flags|Features)\s*:(.*)", info.read_text(), re.M) if info.exists() else None
    return bool(features and _BFLOAT16_FEATURES.isdisjoint(features[1].split()))
