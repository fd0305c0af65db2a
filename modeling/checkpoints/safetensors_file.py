"""Reads and writes a safetensors file, in any store."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import numpy as np

from xlnet import files, json_files
from xlnet.arrays import Arrays
from xlnet.errors import InputError

_FLOATS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16", "F64": "float64"}


class _StoredTensor(msgspec.Struct):
    dtype: str
    shape: list[Annotated[int, msgspec.Meta(ge=0)]]
    data_offsets: tuple[Annotated[int, msgspec.Meta(ge=0)], int]


def read(path: str) -> Arrays:
    """Reads one array at a time, as float32. The library would hold a second copy of them all."""
    import ml_dtypes  # noqa: F401 - teaches NumPy bfloat16

    size = files.size_of(path)

    def attempt() -> Arrays:
        with files.open_file(path, "rb") as file:
            start = 8 + int.from_bytes(file.read(8), "little")
            if start > min(size, json_files.MAX_BYTES):
                raise ValueError("its header is cut short")
            header = msgspec.json.decode(file.read(start - 8), type=dict[str, msgspec.Raw])
            # position_ids is no weight, but a range that transformers saves with BERT.
            names = [name for name in header if not name.endswith(("__metadata__", "position_ids"))]
            tensors = {name: msgspec.json.decode(header[name], type=_StoredTensor) for name in names}
            arrays, done = {}, 0
            for name, tensor in sorted(tensors.items(), key=lambda item: item[1].data_offsets):
                first, end = tensor.data_offsets
                if tensor.dtype not in _FLOATS:
                    raise InputError(
                        f"{path}: {name} is of type {tensor.dtype}. Use a model that isn't quantized."
                    )
                if not done <= first <= (done := end) <= size - start:
                    raise ValueError(f"{name} is out of place")
                file.seek(start + first)
                values = np.frombuffer(bytearray(file.read(end - first)), _FLOATS[tensor.dtype])
                arrays[name] = values.reshape(tensor.shape).astype(np.float32, copy=False)
            return arrays

    try:
        with files.reading(path):
            return files.retried(attempt)
    except InputError:
        raise
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise InputError(f"{path} is damaged or incomplete ({error}). Copy it again.") from None


def write(path: str, weights: Mapping[str, np.ndarray], **metadata: str) -> None:
    with files.staged(path) as partial:
        write_in_place(partial, weights, **metadata)


def write_in_place(path: str, weights: Mapping[str, np.ndarray], **metadata: str) -> None:
    """Writes one array at a time. The library would hold two more copies of them all, or needs a local path."""
    header: dict[str, Any] = {"__metadata__": metadata} if metadata else {}
    names, end = sorted(weights), 0
    for name in names:
        start, end = end, end + 4 * weights[name].size
        header[name] = {"dtype": "F32", "shape": weights[name].shape, "data_offsets": [start, end]}
    encoded = msgspec.json.encode(header)
    encoded += b" " * (-len(encoded) % 8)
    with files.open_file(path, "wb") as file:
        file.write(len(encoded).to_bytes(8, "little") + encoded)
        for name in names:
            file.write(weights[name].astype("<f4", copy=False).tobytes())
