"""Local files through Python's own functions, and URLs through `tf.io.gfile`. Files appear whole or not at all."""

import contextlib
import errno
import glob as local_glob
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from xlnet.errors import AccessError, DiskFullError, InputError, MissingError
from xlnet.lazy import OnFirstUse
from xlnet.lazy_tensorflow import store_errors, tf

PARTIAL_SUFFIX = ".partial"
RETRY_SECONDS = (0.5, 2.0, 5.0)

REFUSALS = ("PermissionDenied", "Unauthenticated")
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TRANSIENT = ("Aborted", "DeadlineExceeded", "Internal", "Unavailable", "Unknown")
_TRANSIENT_ON_DISK = (errno.EIO, errno.EAGAIN, errno.EBUSY, errno.ESTALE, errno.ETIMEDOUT)
_DONE = {"read": "read", "list": "listed", "write": "written", "delete": "deleted"}
_GFILE_PATTERN = re.compile(r"://|\[\^|\[:|\\")  # Python's glob has no URLs, [^a], [[:digit:]] or escapes

Result = TypeVar("Result")

gfile: Any = OnFirstUse(lambda: tf.io.gfile)


def is_remote(path: str) -> bool:
    return "://" in os.fspath(path)


def retried(read: Callable[..., Result], *arguments: Any) -> Result:
    """Calls `read`, and again after a transient error."""
    for seconds in RETRY_SECONDS:
        try:
            return read(*arguments)
        except store_errors(*_TRANSIENT):
            pass
        except OSError as error:
            if error.errno not in _TRANSIENT_ON_DISK:
                raise
        time.sleep(seconds)
    return read(*arguments)


def _failures() -> tuple[type[Exception], ...]:
    return *store_errors("Op"), OSError


def _not_found() -> tuple[type[Exception], ...]:
    return *store_errors("NotFound"), FileNotFoundError


def reason_of(error: BaseException) -> str:
    """Returns the cause in one line, without the names of TensorFlow's functions and nodes."""
    message = getattr(error, "message", None) or getattr(error, "strerror", None) or str(error)
    message = re.sub(r"\{\{.*?\}\}|\[\[.*?\]\]|\[Op:.*", "", message, flags=re.DOTALL)
    return " ".join(message.split()).rstrip(".") or type(error).__name__


@contextlib.contextmanager
def accessing(path: str, action: str) -> Iterator[None]:
    """Turns a store's errors into an InputError that names `path` and the action: read, list, write or delete."""
    try:
        yield
    except BrokenPipeError:
        raise
    except _failures() as error:
        reason = reason_of(error)
        failure = f"{path} can't be {_DONE[action]}: {reason}."
        if isinstance(error, _not_found()) and action in ("read", "list"):
            raise MissingError(f"{path} does not exist; check the path.") from None
        if isinstance(error, (*store_errors(*REFUSALS), PermissionError)):
            raise AccessError(f"{failure} Give this account permission to {action} there.") from None
        if action != "write":
            raise AccessError(f"{failure} Check the path and its store, and try again.") from None
        no_space = tuple(map(os.strerror, NO_SPACE))
        is_full = isinstance(error, store_errors("ResourceExhausted")) or reason.endswith(no_space)
        kind = DiskFullError if is_full else AccessError
        raise kind(f"{failure} Check the free space and the permissions there.") from None


def reading(path: str) -> contextlib.AbstractContextManager[None]:
    _check_is_no_folder(path)
    return accessing(path, "read")


@contextlib.contextmanager
def reading_records(path: str, complaint: str) -> Iterator[None]:
    """Reports a TFRecord file's errors: with `complaint` if its content is at fault, and not the store."""
    with accessing(path, "read"):
        try:
            yield
        except store_errors("DataLoss", "InvalidArgument", "OutOfRange"):
            raise InputError(f"{path} {complaint}") from None


def writing(path: str) -> contextlib.AbstractContextManager[None]:
    return accessing(path, "write")


def open_file(path: str, mode: str) -> Any:
    """Opens a file in place. Use it inside `reading` or `writing`."""
    return gfile.GFile(path, mode) if is_remote(path) else open(path, mode)


@contextlib.contextmanager
def staged(path: str) -> Iterator[str]:
    """Gives a temporary path for a file or folder, which becomes `path` if the block ends without an error."""
    partial = partial_path(path)
    make_folder(os.path.dirname(path))
    try:
        with writing(path):
            yield partial
        rename(partial, path)
    finally:
        with contextlib.suppress(InputError):
            (remove_folder if is_folder(partial) else remove)(partial)


def partial_path(stem: str) -> str:
    """Returns a new path for an unfinished file, which a later run may remove."""
    return f"{stem}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}"


@contextlib.contextmanager
def created(path: str) -> Iterator[Any]:
    """Gives a file to write bytes to. It is opened at once, so that a wrong path fails before the work."""
    _check_is_no_folder(path)
    if is_pipe_or_device(path):
        with writing(path), open(path, "wb") as pipe:
            yield pipe
        return
    with staged(path) as partial, open_file(partial, "wb") as file:
        file.write(b"")
        yield file


def publish(source: str, folder: str, *, last: str) -> None:
    """Moves a folder's files one by one, since a bucket can't rename a folder in one step.

    `last` is a file that readers can't do without. It is absent until all the others are in place, so old and
    new are never read together. While `source` has it, another call finishes what a killed one began.
    """
    remove(os.path.join(folder, last))
    _move_files(source, folder, last)


def _move_files(source: str, folder: str, last: str) -> None:
    make_folder(folder)
    for name in sorted(listdir(source), key=lambda name: name == last):
        old, new = os.path.join(source, name), os.path.join(folder, name)
        if is_folder(old):
            _move_files(old, new, last)
        elif not name.endswith(PARTIAL_SUFFIX):
            if new.startswith("ram://"):  # TensorFlow 2.18 would append to it. Others must never be absent.
                remove(new)
            rename(old, new)


def is_pipe_or_device(path: str) -> bool:
    """/dev/stdout counts even where it leads to a file, since it must not be replaced."""
    is_plain = os.path.isfile(path) or os.path.isdir(path)
    return path.startswith(("/dev/std", "/dev/fd/")) or (os.path.exists(path) and not is_plain)


def check_scheme(path: str) -> None:
    scheme, is_url, _ = path.partition("://")
    if is_url and scheme.isalnum() and scheme not in (*gfile.get_registered_schemes(), "hf"):
        raise InputError(f"{path}: TensorFlow has no file system for {scheme}://. Use a local path or gs://.")


def check_writable(folder: str) -> None:
    """Checks a local folder, which need not exist yet. Nothing is made."""
    if is_remote(folder):
        return
    nearest = os.path.abspath(folder)
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK)):
        raise InputError(
            f"{folder} can't be written: {nearest} is a file, or is read-only. Name another folder."
        )


def check_permissions(folder: str) -> None:
    """Uses each permission that a run needs, since a bucket grants them one by one."""
    make_folder(folder)
    listdir(folder)
    probe = partial_path(os.path.join(folder, "probe"))
    with writing(folder), open_file(probe, "wb") as file:
        file.write(b"?")
    try:
        read_bytes(probe)
    finally:
        remove(probe)


def _check_is_no_folder(path: str) -> None:
    if is_folder(path):
        raise InputError(f"{path} is a folder; give the path of a file.")


def exists(path: str) -> bool:
    with accessing(path, "read"):
        if is_remote(path):
            return retried(gfile.exists, path)
        try:
            os.stat(path)
        except PermissionError:  # which os.path.exists would take for absence
            raise
        except (OSError, ValueError):
            return False
        return True


def is_folder(path: str) -> bool:
    with accessing(path, "read"), contextlib.suppress(*_not_found()):
        if exists(path):  # gfile.isdir would answer False to any error
            return retried(gfile.stat, path).is_directory if is_remote(path) else os.path.isdir(path)
    return False


def size_of(path: str) -> int:
    with reading(path):
        return retried(gfile.stat, path).length if is_remote(path) else retried(os.path.getsize, path)


def stamp_of(path: str) -> tuple[int, ...]:
    """Returns what changes when a file is replaced."""
    with reading(path):
        if is_remote(path):
            return (found := retried(gfile.stat, path)).length, found.mtime_nsec
        return (status := os.stat(path)).st_size, status.st_mtime_ns, status.st_ino


def listdir(folder: str) -> list[str]:
    """Returns the sorted names in a folder, which need not exist."""
    if not is_folder(folder):
        return []
    with accessing(folder, "list"):
        names = retried(gfile.listdir if is_remote(folder) else os.listdir, folder)
    return sorted(name.rstrip("/") for name in names)


def glob(pattern: str) -> list[str]:
    if not _GFILE_PATTERN.search(pattern):
        return local_glob.glob(pattern.rstrip("/"), include_hidden=True)
    with accessing(pattern, "list"), contextlib.suppress(*_not_found()):
        return retried(gfile.glob, pattern)
    return []


def rename(old: str, new: str) -> None:
    """Replaces `new`. Between a disk and a bucket it can only copy, and `old` stays."""
    with writing(new):
        if is_remote(old) != is_remote(new):
            gfile.copy(old, new, overwrite=True)
        elif is_remote(new):
            gfile.rename(old, new, overwrite=True)
        else:
            os.replace(old, new)


def remove(path: str) -> None:
    """Deletes a file, which need not exist."""
    with accessing(path, "delete"), contextlib.suppress(*_not_found()):
        (gfile.remove if is_remote(path) else os.remove)(path)


def remove_folder(folder: str) -> None:
    if exists(folder):
        with accessing(folder, "delete"):
            (gfile.rmtree if is_remote(folder) else shutil.rmtree)(folder)


def make_folder(path: str) -> None:
    if not path:
        return
    with writing(path), contextlib.suppress(FileExistsError):
        if os.fspath(path).startswith("gs://"):
            gfile.mkdir(path)  # it needs no parents, and makedirs would ask for storage.buckets.get
        elif is_remote(path):
            gfile.makedirs(path)
        else:
            os.makedirs(path, exist_ok=True)
    if not is_folder(path):
        raise InputError(f"{path} is a file, but a folder is needed there; choose another path.")


def read_bytes(path: str, size: int = -1) -> bytes:
    def read() -> bytes:
        with open_file(path, "rb") as file:
            return file.read(size)

    with reading(path):
        return retried(read)


def write_bytes(path: str, content: bytes) -> None:
    with created(path) as file:
        file.write(content)
