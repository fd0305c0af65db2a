"""TensorFlow's name-based checkpoint files, which hold both the 2019 release's weights and our runs."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from xlnet import files, schemas
from xlnet.errors import InputError
from xlnet.lazy_tensorflow import tf
from xlnet.symbols import WEIGHTS_FILE

RUN_FORMAT_VERSION = 1
VERSION_KEY = "format_version"  # only our runs' checkpoints have it
WEIGHTS_SCOPE = "weights/"

_NUMBERED = re.compile(r"(.*\.ckpt-(\d+))\.index")
# TensorFlow's words for a failed checksum, and for an index that lacks its end.
_DAMAGE = re.compile(
    r"Checksum does not match|block checksum mismatch|not an sstable|too short to be an sstable|truncated block read"
)


class DamagedCheckpointError(InputError):
    """A checksum failed or a file is short. No other error may make a run give up a checkpoint."""


def check_folder(folder: str) -> None:
    if set(folder) & set("*?["):
        raise InputError(
            f"{folder}: TensorFlow can't read checkpoints from a path with *, ? or [ in it. Rename it."
        )


def exists(prefix: str) -> bool:
    return files.exists(f"{prefix}.index")


def numbered(folder: str) -> dict[int, str]:
    """The prefixes of the folder's checkpoints by step, oldest first."""
    matches = filter(None, map(_NUMBERED.fullmatch, files.listdir(folder)))
    return dict(sorted((int(match[2]), os.path.join(folder, match[1])) for match in matches))


def holds_model(folder: str) -> bool:
    """Returns whether a run has left a checkpoint or a finished model in the folder."""
    return bool(numbered(folder)) or files.exists(os.path.join(folder, WEIGHTS_FILE))


def is_native(prefix: str) -> bool:
    version = read(prefix, VERSION_KEY.__eq__).get(VERSION_KEY)
    if version is not None:
        schemas.check_version(int(version), RUN_FORMAT_VERSION, prefix)
    return version is not None


def read(prefix: str, wanted: Callable[[str], bool] = bool) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    read_each(prefix, arrays.__setitem__, wanted)
    return arrays


def read_each(
    prefix: str, use: Callable[[str, np.ndarray], None], wanted: Callable[[str], bool] = bool
) -> None:
    """Hands over one array at a time, once it is checked against its checksum. After an error it may begin again."""

    def attempt() -> None:
        for name, array in _arrays(prefix, wanted):
            use(name, array)

    with files.accessing(prefix, "read"):
        files.retried(attempt)


def write(prefix: str, tensors: Mapping[str, Any]) -> None:
    """The index, which makes a checkpoint count as present, is written last."""
    with files.writing(prefix):
        try:
            values = [tf.convert_to_tensor(value) for value in tensors.values()]
            tf.raw_ops.SaveV2(
                prefix=prefix, tensor_names=list(tensors), shape_and_slices=[""] * len(values), tensors=values
            )
        except tf.errors.OpError:
            with contextlib.suppress(InputError):
                remove(prefix)
            raise


def remove(prefix: str) -> None:
    for path in reversed(_parts(prefix)):  # the index goes before the data
        files.remove(path)


def _parts(prefix: str) -> list[str]:
    folder, name = os.path.split(prefix)
    return [
        os.path.join(folder, part) for part in files.listdir(folder or ".") if part.startswith(f"{name}.")
    ]


def _arrays(prefix: str, wanted: Callable[[str], bool]) -> Iterator[tuple[str, np.ndarray]]:
    try:
        # load_checkpoint mistakes some prefixes for folders.
        reader = tf.compat.v1.train.NewCheckpointReader(prefix)
        if names := reader.get_variable_to_shape_map():
            yield from ((name, reader.get_tensor(name)) for name in names if wanted(name))
            return
        is_short, reason = False, "its index lists no tensors"  # a failed read ends the listing in silence
    except (tf.errors.OpError, ValueError, IndexError, RuntimeError) as error:
        is_short, reason = isinstance(error, IndexError), files.reason_of(error)
    check_folder(prefix)
    if is_short or _DAMAGE.search(reason):
        raise DamagedCheckpointError(
            f"{prefix} is damaged or incomplete ({'a file is cut short' if is_short else reason}). "
            "Copy its .index and .data files again."
        )
    # The reader drops any other error's kind. Plain reads tell a missing file or permission from a transient one.
    data = [path for path in _parts(prefix) if path.startswith(f"{prefix}.data-")]
    for path in (f"{prefix}.index", *data):
        files.read_bytes(path, 1)
    if not data:
        raise InputError(
            f"{prefix}.data-* is missing. Copy it again, or delete {prefix}.index to do without this checkpoint."
        )
    raise tf.errors.UnknownError(None, None, reason)
