"""Runs functions of one object in several processes, and gives their results in order."""

import atexit
import collections
import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from tqdm import tqdm

from xlnet import files
from xlnet.errors import InputError
from xlnet.lazy_tensorflow import import_tensorflow_alone

BYTES_WORTH_A_WORKER = 8 << 20  # about what one process does while another loads TensorFlow

# map(function, items) yields function(owner, item) for each item, and reads only a few items ahead.
OrderedMap = Callable[[Callable[[Any, Any], Any], Iterable[Any]], Iterator[Any]]

_owner: Any = None  # a worker's own copy


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def workers_for(paths: Iterable[str]) -> int:
    cores, size = available_cores(), 0
    for path in dict.fromkeys(paths):
        size += files.size_of(path)
        if size >= cores * BYTES_WORTH_A_WORKER:
            break
    return min(cores, 1 + size // BYTES_WORTH_A_WORKER)


def in_this_process(owner: Any) -> OrderedMap:
    return lambda method, items: (method(owner, item) for item in items)


def load_tensorflow() -> None:
    """Loads it for a worker, which has one core and no use for a GPU or for Keras."""
    if "tensorflow" not in sys.modules:
        os.environ.update(CUDA_VISIBLE_DEVICES="-1", TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1")
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # it prints a notice as it loads
        import_tensorflow_alone()


@contextlib.contextmanager
def worker_pool(owner: Any, workers: int) -> Iterator[OrderedMap]:
    """Gives a map over processes that each hold a copy of `owner`. With one worker, none is started."""
    if workers == 1:
        yield in_this_process(owner)
        return

    # Forking after TensorFlow is loaded can hang. The owner travels as bytes because unpacking it imports
    # modules, and the parent would wait for that before it started the next worker.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start, (pickle.dumps(owner),))

    def ordered_map(method: Callable[[Any, Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        pending: collections.deque[Future[Any]] = collections.deque()
        for item in items:
            pending.append(pool.submit(_call, method, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    try:
        for _ in range(workers):
            pool.submit(os.getpid)  # a pool starts a process only when it has work for one
        yield ordered_map
    except BrokenProcessPool:
        raise InputError(
            f"one of the {workers} workers died, most likely for lack of memory. "
            "Run the command again with fewer `workers`."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(packed_owner: bytes) -> None:
    global _owner
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    tqdm.set_lock(threading.RLock())  # its own lock is a semaphore, which the exit below would leak
    load_tensorflow()
    atexit.register(os._exit, 0)  # unloading TensorFlow takes a second, and a worker has nothing to save
    _owner = pickle.loads(packed_owner)


def _end_with_parent() -> None:
    """Exits when the parent does, since a parent that is killed can't stop its workers."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(method: Callable[[Any, Any], Any], item: Any) -> Any:
    return method(_owner, item)
