"""Files through `tf.io.gfile`, so that any path may be remote. Files appear whole or not at all."""

import contextlib
import errno
import io
import json
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec

from xlnet.errors import AccessError, DiskFullError, InputError
from xlnet.file_system import gfile, store_errors

PARTIAL_SUFFIX = ".partial"
MAX_JSON_BYTES = 1 << 30
RETRY_SECONDS = (0.5, 2.0, 5.0)

REFUSALS = ("PermissionDenied", "Unauthenticated")
# What reading and parsing a TFRecord file raise when its content is at fault.
_BAD_RECORDS = ("DataLoss", "InvalidArgument", "OutOfRange")
_MAY_PASS = ("Aborted", "DeadlineExceeded", "Internal", "Unavailable", "Unknown")  # the last for a disk's EIO
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_DONE = {"read": "read", "list": "listed", "write": "written", "delete": "deleted"}

Result = TypeVar("Result")


def retried(read: Callable[..., Result], *arguments: Any) -> Result:
    """Calls `read` again after an error that may pass."""
    for seconds in RETRY_SECONDS:
        with contextlib.suppress(*store_errors(*_MAY_PASS)):
            return read(*arguments)
        time.sleep(seconds)
    return read(*arguments)


def _failures() -> tuple[type[Exception], ...]:
    return *store_errors("Op"), OSError


def _not_found() -> tuple[type[Exception], ...]:
    return *store_errors("NotFound"), FileNotFoundError


def reason_of(error: BaseException) -> str:
    """The cause in one line, without the names of TensorFlow's functions and nodes."""
    message = getattr(error, "message", None) or getattr(error, "strerror", None) or str(error)
    message = re.sub(r"\{\{.*?\}\}|\[\[.*?\]\]|\[Op:.*", "", message, flags=re.DOTALL)
    return " ".join(message.split()).rstrip(".") or type(error).__name__


@contextlib.contextmanager
def accessing(path: str, right: str) -> Iterator[None]:
    """Turns the store's complaints into an InputError that names `path` and the `right` in use."""
    try:
        yield
    except BrokenPipeError:
        raise
    except _failures() as error:
        if isinstance(error, _not_found()) and right in ("read", "list"):
            raise InputError(f"{path} does not exist; check the path.") from None
        is_full = isinstance(error, store_errors("ResourceExhausted")) or reason_of(error).endswith(
            tuple(map(os.strerror, NO_SPACE))
        )
        if isinstance(error, (*store_errors(*REFUSALS), PermissionError)):
            remedy = f"Give this account the right to {right} there."
        elif right == "write":
            remedy = "Check the free space and the rights there."
        else:
            remedy = "Check the path and its store, and try again."
        kind = DiskFullError if is_full and right == "write" else AccessError
        raise kind(f"{path} can't be {_DONE[right]}: {reason_of(error)}. {remedy}") from None


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    if is_folder(path):
        raise InputError(f"{path} is a folder; give the path of a file.")
    with accessing(path, "read"):
        yield


@contextlib.contextmanager
def reading_records(path: str, complaint: str) -> Iterator[None]:
    """For TFRecord files. The `complaint` is made only where the content is at fault, and not the store."""
    with accessing(path, "read"):
        try:
            yield
        except store_errors(*_BAD_RECORDS):
            raise InputError(f"{path} {complaint}") from None


def writing(path: str) -> contextlib.AbstractContextManager[None]:
    return accessing(path, "write")


@contextlib.contextmanager
def staged(path: str) -> Iterator[str]:
    """Gives a temporary path for a file or folder, which becomes `path` if the block ends without an error."""
    partial = f"{path}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}"
    make_folder(os.path.dirname(path))
    try:
        with writing(path):
            yield partial
            gfile.rename(partial, path, overwrite=True)
    finally:
        with contextlib.suppress(InputError):
            (remove_folder if is_folder(partial) else remove)(partial)


def publish(source: str, folder: str, *, last: str) -> None:
    """Moves a folder's files one by one, since a bucket can't rename a folder in one step.

    `last` is a file that readers can't do without. It is absent until all the others are in place, so old and
    new are never read together. While `source` has it, another call finishes what a killed one began.
    """
    move = gfile.rename if ("://" in source) == ("://" in folder) else gfile.copy

    def move_all(source: str, folder: str) -> None:
        make_folder(folder)
        for name in sorted(listdir(source), key=last.__eq__):
            old, new = os.path.join(source, name), os.path.join(folder, name)
            if is_folder(old):
                move_all(old, new)
            elif not name.endswith(PARTIAL_SUFFIX):
                remove(new)  # TensorFlow 2.18's ram:// would append to it
                with writing(new):
                    move(old, new, overwrite=True)

    remove(os.path.join(folder, last))
    move_all(source, folder)


@contextlib.contextmanager
def created(path: str) -> Iterator[Any]:
    """A file to write bytes to. It is opened at once, so that a wrong path fails before the work."""
    if is_folder(path):
        raise InputError(f"{path} is a folder; give the path of a file.")
    if is_pipe_or_device(path):
        with writing(path), open(path, "wb") as pipe:
            yield pipe
        return
    with staged(path) as partial, gfile.GFile(partial, "wb") as file:
        file.write(b"")
        yield file


class RawReader(io.RawIOBase):
    """Lets the standard library's buffers and decoders, and pyarrow, read a GFile, which ends at `stop`."""

    def __init__(self, file: Any, stop: int | None = None) -> None:
        self._file, self._stop = file, stop

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if offset or whence != io.SEEK_CUR:
            self._file.seek(offset, whence)
        return self._file.tell()

    def readinto(self, buffer: Any) -> int:
        left = len(buffer) if self._stop is None else max(0, self._stop - self._file.tell())
        content = self._file.read(min(len(buffer), left))
        buffer[: len(content)] = content
        return len(content)


def is_pipe_or_device(path: str) -> bool:
    """/dev/stdout counts even where it leads to a file, since it must not be replaced."""
    is_plain = os.path.isfile(path) or os.path.isdir(path)
    return path.startswith(("/dev/std", "/dev/fd/")) or (os.path.exists(path) and not is_plain)


def check_scheme(path: str) -> None:
    scheme, is_url, _ = path.partition("://")
    if is_url and scheme.isalnum() and scheme not in (*gfile.get_registered_schemes(), "hf"):
        raise InputError(f"{path}: TensorFlow has no file system for {scheme}://. Use a local path or gs://.")


def check_writable(folder: str) -> None:
    """For a local folder, which need not exist yet. Nothing is made."""
    if "://" in folder:
        return
    nearest = os.path.abspath(folder)
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK)):
        raise InputError(
            f"{folder} can't be written: {nearest} is a file, or is read-only. Name another folder."
        )


def check_rights(folder: str) -> None:
    """Uses each right that a run needs, since a bucket grants them one by one."""
    make_folder(folder)
    listdir(folder)
    probe = os.path.join(folder, f"rights.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    with writing(folder), gfile.GFile(probe, "wb") as file:
        file.write(b"?")
    try:
        read_bytes(probe)
    finally:
        remove(probe)


def exists(path: str) -> bool:
    with accessing(path, "read"):
        if retried(gfile.exists, path):
            return True
        if "://" not in path:  # on a disk, TensorFlow takes a folder that it may not enter for an empty one
            try:
                os.stat(path)
            except PermissionError:
                raise
            except (OSError, ValueError):
                pass
        return False


def is_folder(path: str) -> bool:
    # gfile.isdir answers False to any error.
    with accessing(path, "read"), contextlib.suppress(*_not_found()):
        return exists(path) and retried(gfile.stat, path).is_directory
    return False


def size_of(path: str) -> int:
    with reading(path):
        return retried(gfile.stat, path).length


def listdir(folder: str) -> list[str]:
    """The sorted names in a folder, which need not exist."""
    if not is_folder(folder):
        return []
    with accessing(folder, "list"):
        return sorted(name.rstrip("/") for name in retried(gfile.listdir, folder))


def glob(pattern: str) -> list[str]:
    with accessing(pattern, "list"), contextlib.suppress(*_not_found()):
        return retried(gfile.glob, pattern)
    return []


def remove(path: str) -> None:
    """The file need not exist."""
    with accessing(path, "delete"), contextlib.suppress(*_not_found()):
        gfile.remove(path)


def remove_folder(folder: str) -> None:
    if exists(folder):
        with accessing(folder, "delete"):
            gfile.rmtree(folder)


def make_folder(path: str) -> None:
    if not path:
        return
    with writing(path):
        gfile.makedirs(path)
    if not is_folder(path):
        raise InputError(f"{path} is a file, but a folder is needed there; choose another path.")


def read_bytes(path: str, size: int = -1) -> bytes:
    def read() -> bytes:
        with gfile.GFile(path, "rb") as file:
            return file.read(size)

    with reading(path):
        return retried(read)


def write_bytes(path: str, content: bytes) -> None:
    with created(path) as file:
        file.write(content)


def read_json(path: str) -> Any:
    """Reads UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    if (size := size_of(path)) > MAX_JSON_BYTES:
        raise InputError(f"{path} has {size:,} bytes; a JSON file may have {MAX_JSON_BYTES:,}. Split it.")
    content = read_bytes(path)
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}:{error.lineno}: broken JSON at column {error.colno} ({error.msg}). Repair the file."
        ) from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start:,} is not valid text. Save the file as UTF-8.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: the JSON is nested too deeply or holds too long a number.") from None


def convert_json(content: Any, kind: type[Result]) -> Result:
    """Returns parsed JSON as a `kind`. If it doesn't fit, an InputError names the key and its value."""
    try:
        return msgspec.convert(content, kind)
    except (msgspec.ValidationError, ValueError) as error:
        complaint, _, location = str(error).partition(" - at `$")
        location = location.strip("`").partition("[...]")[0]  # msgspec doesn't name a dict's key
        for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", location):
            content = content[key or int(index)]
        name = location.lstrip(".") or "the content"
        raise InputError(f"{name} is {content!r:.80} ({complaint.rstrip('.')})") from None


def write_json(path: str, content: Any) -> None:
    write_bytes(path, (json.dumps(content, indent=2) + "\n").encode())
