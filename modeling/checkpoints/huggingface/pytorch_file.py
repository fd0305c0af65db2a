"""Reads the tensors of a pytorch_model.bin, without PyTorch.

The file is a pickle, which is a program. We never run it: we follow the few instructions that describe a dict of
tensors, and refuse all others. Since PyTorch 1.6, the pickle and each storage are the members of a zip archive.
Before that, the storages followed the pickle.
"""

import dataclasses
import io
import math
import pickletools
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from xlnet import files
from xlnet.arrays import Arrays
from xlnet.errors import InputError

MAX_FILE_BYTES = 1 << 35
MAX_INSTRUCTIONS = 1_000_000  # XLNet-Large has 15,000
MAX_NESTING = 16
MAX_AXES = 8
MAX_EXPANSION = 4  # of the file's size, by compression or by tensors that share a storage

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_STORAGES = {
    "torch FloatStorage": "float32",
    "torch HalfStorage": "float16",
    "torch BFloat16Storage": "bfloat16",
    "torch DoubleStorage": "float64",
    "torch LongStorage": "int64",  # for BERT's position_ids alone, which are no weight
}
_LITERALS = (
    "BININT",
    "BININT1",
    "BININT2",
    "LONG1",
    "BINUNICODE",
    "SHORT_BINUNICODE",
    "SHORT_BINSTRING",
    "NONE",
)
_EMPTY = {"EMPTY_DICT": dict, "EMPTY_LIST": list, "EMPTY_TUPLE": tuple, "NEWFALSE": bool}
_OPERANDS = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    Warning,
)


class _ForbiddenError(Exception):
    """The pickle holds something that is no tensor of floats."""


@dataclasses.dataclass(frozen=True)
class _Storage:
    key: str
    dtype: np.dtype


@dataclasses.dataclass(frozen=True)
class _Tensor:
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def __post_init__(self) -> None:
        if not (isinstance(self.storage, _Storage) and len(self.shape) == len(self.strides) <= MAX_AXES):
            raise ValueError("a tensor lacks its storage or its shape")
        if not all(type(size) is int and size >= 0 for size in (self.offset, *self.shape, *self.strides)):
            raise ValueError("a tensor has a size that is no count")

    def array(self, content: bytes | memoryview) -> np.ndarray:
        values = np.frombuffer(content, self.storage.dtype)[self.offset :]
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        if last >= len(values):
            raise ValueError("a tensor reaches past its storage")
        strides = [stride * values.itemsize for stride in self.strides]
        view = np.lib.stride_tricks.as_strided(values, self.shape, strides, writeable=False)
        return np.array(view, np.float32, order="C")


def _dict(pairs: Any = ()) -> dict[str, Any]:
    if not all(isinstance(key, str) for key, _ in pairs):
        raise _ForbiddenError("a key that is no string")
    return dict(pairs)


# What stands in for each function that a pickle may name.
_BUILDERS: dict[str, Callable[..., Any]] = {
    "collections OrderedDict": _dict,
    "torch._utils _rebuild_tensor": _Tensor,
    "torch._utils _rebuild_tensor_v2": lambda *arguments: _Tensor(*arguments[:4]),
    "torch._utils _rebuild_parameter": lambda tensor, *_: tensor,
}


def read(path: str) -> Arrays:
    """Returns the file's tensors by name, in float32."""
    if (size := files.size_of(path)) > MAX_FILE_BYTES:
        raise InputError(
            f"{path} has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}. Save it in shards."
        )
    return parse(files.read_bytes(path), path)


def parse(content: bytes, path: str) -> Arrays:
    """Parses the content of such a file. `path` names it in errors."""
    try:
        tensors, storages = (_unzip if content.startswith(b"PK") else _split)(content)
        if not isinstance(tensors, dict):
            raise _ForbiddenError("no dict of tensors")
        tensors = {name: each for name, each in tensors.items() if not name.endswith("position_ids")}
        for name, each in tensors.items():
            if not isinstance(each, _Tensor) or each.storage.dtype == "int64":
                raise _ForbiddenError(f"the entry {name!r:.80}")
        sizes = (math.prod(each.shape) * each.storage.dtype.itemsize for each in tensors.values())
        if sum(sizes) > MAX_EXPANSION * len(content):
            raise ValueError(f"its tensors are over {MAX_EXPANSION} times its size")
        return {name: each.array(storages[each.storage.key]) for name, each in tensors.items()}
    except _ForbiddenError as error:
        raise InputError(
            f"{path} holds {error}. We read only tensors of floats from it, since anything else in a pickle can run "
            "code. If you trust it, load it with transformers and call save_pretrained(FOLDER)."
        ) from None
    except (*_DAMAGE, OSError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged or incomplete ({error!s:.100}). Copy it again.") from None


def _unzip(content: bytes) -> tuple[Any, dict[str, Any]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        infos = archive.infolist()
        if sum(info.file_size for info in infos) > MAX_EXPANSION * len(content):
            raise ValueError(f"it unpacks to over {MAX_EXPANSION} times its size")
        if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in infos):
            raise ValueError("it is compressed as PyTorch never does")
        members = {info.filename.partition("/")[2]: archive.open(info).read(info.file_size) for info in infos}
    if members.get("byteorder", b"little") != b"little":
        raise _ForbiddenError("big-endian numbers")
    tensors = _Machine().run(io.BytesIO(members["data.pkl"]))
    return tensors, {name.removeprefix("data/"): member for name, member in members.items()}


def _split(content: bytes) -> tuple[Any, dict[str, Any]]:
    file, machine, storages = io.BytesIO(content), _Machine(), {}
    if not content.startswith(b"\x80") or machine.run(file) != _MAGIC_NUMBER:
        raise ValueError("it doesn't begin as PyTorch's files do")
    _version, _system, tensors, keys = (machine.run(file) for _ in range(4))
    start = file.tell()
    for key in keys:
        count = int.from_bytes(content[start : start + 8], "little")
        end = start + 8 + count * machine.storages[_key(key)].dtype.itemsize
        if end > len(content):
            raise ValueError("a storage is cut short")
        storages[key], start = memoryview(content)[start + 8 : end], end
    return tensors, storages


def _key(value: Any) -> str:
    """Hashing anything but a string might recurse without bound."""
    if not isinstance(value, str):
        raise ValueError("a name is no string")
    return value


class _Machine:
    """Follows a pickle's instructions, as far as they describe data."""

    def __init__(self) -> None:
        self.storages: dict[str, _Storage] = {}
        self._work = 0

    def run(self, file: io.BytesIO) -> Any:
        self._stacks: list[list[Any]] = [[]]  # a mark begins a new one
        self._memo: dict[int, Any] = {}
        for opcode, argument, _ in pickletools.genops(file):
            self._spend(1)
            self._step(opcode.name, argument)
        return self._stacks[-1].pop()

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > MAX_INSTRUCTIONS or len(self._stacks) > MAX_NESTING:
            raise ValueError(f"it is past the limits of {MAX_INSTRUCTIONS:,} steps and {MAX_NESTING} levels")

    def _step(self, name: str, argument: Any) -> None:
        stack = self._stacks[-1]
        if name in _LITERALS:
            stack.append(argument)
        elif name in _EMPTY or name == "NEWTRUE":
            stack.append(name == "NEWTRUE" or _EMPTY[name]())
        elif name == "MARK":
            self._stacks.append([])
        elif name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            self._memo[len(self._memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(self._memo[argument])
        elif name.startswith(("TUPLE", "APPEND", "SETITEM")):
            self._collect(name)
        elif name in ("GLOBAL", "STACK_GLOBAL"):
            wanted = argument or f"{_key(stack.pop(-2))} {_key(stack.pop())}"
            if wanted not in _BUILDERS and wanted not in _STORAGES:
                raise _ForbiddenError(repr(wanted.replace(" ", ".")[:80]))
            stack.append(wanted)
        elif name == "REDUCE":
            arguments = stack.pop()
            self._spend(len(arguments) + sum(len(each) for each in arguments if hasattr(each, "__len__")))
            stack.append(_BUILDERS[_key(stack.pop())](*arguments))
        elif name == "BINPERSID":
            stack.append(self._storage(*stack.pop()[1:6]))
        elif name == "BUILD":
            stack.pop()  # a state dict's attributes, which only give the modules' versions
        elif name not in ("PROTO", "FRAME", "STOP"):
            raise _ForbiddenError(f"the instruction {name}")

    def _collect(self, name: str) -> None:
        count = _OPERANDS.get(name)
        items = [self._stacks[-1].pop() for _ in range(count)][::-1] if count else self._stacks.pop()
        stack = self._stacks[-1]
        if name.startswith("TUPLE"):
            stack.append(tuple(items))
        elif name.startswith("APPEND"):
            stack[-1].extend(items)
        else:
            stack[-1].update(_dict([*zip(items[::2], items[1::2], strict=True)]))

    def _storage(self, kind: Any, key: Any, _device: Any, _size: Any, view: Any = None) -> _Storage:
        import ml_dtypes  # noqa: F401 - gives NumPy its bfloat16

        if view is not None:
            raise _ForbiddenError("a view of a storage")
        return self.storages.setdefault(_key(key), _Storage(key, np.dtype(_STORAGES[_key(kind)])))
