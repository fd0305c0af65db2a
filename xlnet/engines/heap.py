"""The memory of this process: how much it may have and, under glibc, when freed memory goes back to the system."""

import contextlib
import ctypes
import functools
import mmap
import os
import platform
import threading
from collections.abc import Iterator
from pathlib import Path

from xlnet.lazy import required

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4  # the parameters of mallopt
_NEVER, _USUAL_MMAP_THRESHOLD, _USUAL_MMAP_MAX = -1, 32 << 20, 65_536
_ALL_OF_THE_TOP = ctypes.c_size_t(1 << 50)
_SECONDS_BETWEEN_LOOKS = 0.1
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_COMPILER_BYTES = 700_000_000  # what tracing and compiling Base leave behind
_resident_at_first: list[int] = []


@contextlib.contextmanager
def trimmed_as_it_grows() -> Iterator[None]:
    """Hands the heap's free holes back whenever the process reaches a new peak in the block.

    glibc would keep the third of a gigabyte that compiling frees, while the same call claims the step's buffers.
    """
    is_over = threading.Event()

    def watch(peak: int) -> None:
        while _GLIBC and not is_over.wait(_SECONDS_BETWEEN_LOOKS):
            if peak < (peak := _peak()):
                _GLIBC.malloc_trim(_ALL_OF_THE_TOP)

    threading.Thread(target=watch, args=[_peak()], daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


@functools.cache
def keep_large_buffers() -> None:
    """Grows the heap by untouched huge pages, from which the main thread's large buffers then come, and stay.

    JAX takes a step's working memory from malloc, which would map it anew each time. Faulting it in again costs a
    fifth of the step.
    """
    if not _GLIBC:
        return
    size = ctypes.c_size_t(physical_bytes() * 9 // 10 // mmap.PAGESIZE * mmap.PAGESIZE)
    _GLIBC.mallopt(_M_TRIM_THRESHOLD, _NEVER)
    _GLIBC.mallopt(_M_MMAP_THRESHOLD, _USUAL_MMAP_THRESHOLD)  # it no longer rises to that by itself
    _GLIBC.mallopt(_M_MMAP_MAX, 0)
    _GLIBC.valloc.restype = ctypes.c_void_p
    if start := ctypes.c_void_p(_GLIBC.valloc(size)):
        _GLIBC.madvise(start, size, mmap.MADV_HUGEPAGE)
        _GLIBC.free(start)
    _GLIBC.mallopt(_M_MMAP_MAX, _USUAL_MMAP_MAX)


def physical_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE


def allowed_bytes() -> int:
    """Returns what the process has and what is free besides, within its container's limit.

    It counts on half of the machine, since other programs' memory comes and goes.
    """
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    psutil = required("psutil", extra="")
    free = psutil.Process().memory_info().rss + psutil.virtual_memory().available
    own = min(max(free, physical_bytes() // 2), physical_bytes())
    return min([own, *(int(each) for each in limits if each.isdecimal())])


def program_bytes(weights: int) -> int:
    """Returns what the process needs beside a model's arrays. Later calls would count what steps have freed."""
    if not _resident_at_first:
        _resident_at_first.append(max(required("psutil", extra="").Process().memory_info().rss - weights, 0))
    return _resident_at_first[0] + _COMPILER_BYTES


def _peak() -> int:
    import resource  # Windows, where an ONNX export may be served, lacks it

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
