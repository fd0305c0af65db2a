"""What protects a long run: a lock on its folder, deferred signals, and plain words for device errors."""

import contextlib
import fcntl
import logging
import os
import re
import signal
import threading
from collections.abc import Iterator
from typing import Any

from xlnet import files, tf_checkpoints
from xlnet.errors import SHARD_COMPLAINT, InputError, OutOfMemoryError
from xlnet.lazy_tensorflow import out_of_memory_errors, store_errors, tf

log = logging.getLogger(__name__)


@contextlib.contextmanager
def exclusive_use(folder: str) -> Iterator[None]:
    """The system drops this lock with its process, so it can't block a restart. Remote stores get none."""
    tf_checkpoints.check_folder(folder)
    files.check_permissions(folder)
    if files.is_remote(folder):
        yield
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another run is using {folder}. Stop it, or choose another `model_dir`."
            ) from None
        except OSError:
            log.warning("The file system of %s has no locks: start only one run there at a time.", folder)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def deferred_stop() -> Iterator[threading.Event]:
    """SIGTERM and Ctrl-C set the event, so that the loop can save first. A second Ctrl-C stops at once."""
    asked = threading.Event()

    def on_signal(number: int, _: Any) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def explained_failures() -> Iterator[None]:
    try:
        yield
    except out_of_memory_errors():
        raise OutOfMemoryError(
            "the device ran out of memory. Leave out `grad_accum_steps` and `recompute`, so that they are chosen. "
            "`lora_rank=8`, `precision=bfloat16` and shorter sequences need less, and a lower `max_memory` leaves more "
            "to spare."
        ) from None
    except store_errors("Op") as error:
        if not isinstance(error, tf.errors.DataLossError) and "IteratorGetNext" not in str(error):
            raise
        reason = files.reason_of(error).rpartition("assertion failed: ")[2].strip("[] .")
        path, is_shard, count = reason.rpartition(SHARD_COMPLAINT)
        if is_shard:
            fault = _fault_of_shard(re.sub(r"\\(.)", r"\1", path), int(re.split(r"\D", count)[0]))
        else:
            fault = f"the input can't be read: {reason}."
        raise InputError(f"{fault} The same command then resumes from the last checkpoint.") from None


def _fault_of_shard(path: str, expected: int) -> str:
    """A pipeline can give a shard's name or its error, but not both. So the shard is read again for the error."""
    try:
        with files.accessing(path, "read"):
            try:
                count = sum(len(records) for records in tf.data.TFRecordDataset(path).batch(1024))
            except tf.errors.DataLossError as error:
                return f"{path} is damaged ({files.reason_of(error)}). Copy or prepare it again."
    except InputError as error:
        return str(error)
    if count < expected:
        return f"{path} is cut short: it has {count:,} of its {expected:,} records. Copy or prepare it again."
    return (
        f"a read of {path} failed, but the file is whole and readable now. Check its store, and that every "
        "host may read it; with TF_CPP_MIN_LOG_LEVEL=1 the host that reads it logs the error."
    )
