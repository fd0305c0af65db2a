"""An export appears whole or not at all, and what a killed one left is removed by the next."""

import contextlib
import fcntl
import os
import re
import tempfile
from collections.abc import Iterator

from xlnet import files
from xlnet.errors import InputError

UNFINISHED_FILE = "export_unfinished"  # lets a rerun write over what a killed export left in a bucket
_LAST_FILE = "saved_model.pb"
_PARTIAL = re.compile(r".+\.[0-9a-f]{8}\.partial")


def check_destination(folder: str) -> None:
    names = files.listdir(folder)
    if (names and UNFINISHED_FILE not in names) or (files.exists(folder) and not files.is_folder(folder)):
        raise InputError(f"{folder} exists and isn't an empty folder. Choose another, such as a new version.")
    files.check_writable(folder)


@contextlib.contextmanager
def staged_export(folder: str) -> Iterator[str]:
    """A disk renames a whole folder at once. A bucket gets the files one by one, and saved_model.pb last."""
    folder = folder.rstrip("/")
    if not files.is_remote(folder):
        _remove_abandoned(os.path.dirname(folder) or ".")
        with files.staged(folder) as partial:
            files.make_folder(partial)
            with _locked(partial):
                yield partial
        return
    files.make_folder(folder)
    with files.writing(mark := os.path.join(folder, UNFINISHED_FILE)), files.open_file(mark, "wb") as file:
        file.write(b"")
    with tempfile.TemporaryDirectory(prefix="xlnet-export-") as scratch:
        with files.writing(scratch):
            yield scratch
        files.publish(scratch, folder, last=_LAST_FILE)
    files.remove(mark)


def _remove_abandoned(parent: str) -> None:
    for name in filter(_PARTIAL.fullmatch, files.listdir(parent)):
        with contextlib.suppress(OSError, InputError), _locked(path := os.path.join(parent, name)) as is_ours:
            if is_ours and os.path.isdir(path):
                files.remove_folder(path)


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[bool]:
    """Gives whether this process has got the lock. The system drops that of an export that is killed."""
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            is_ours = False
        else:
            is_ours = True
        yield is_ours
