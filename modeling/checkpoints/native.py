"""The native model folder: config.json, weights.safetensors and the vocabulary."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import numpy as np

from xlnet import files, schemas
from xlnet.arrays import Arrays
from xlnet.errors import InputError
from xlnet.modeling.checkpoints.lora import FACTORS_FILE, Lora, factors_in, merged
from xlnet.modeling.config import XLNetConfig
from xlnet.symbols import VOCABULARY_FILE, WEIGHTS_FILE

FORMAT = "xlnet-tf2"
FORMAT_VERSION = 1
CONFIG_FILE = "config.json"
NOTES_KEY = "xlnet_tf2"  # in another format's config, the metadata that it has no keys for

_FLOATS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16", "F64": "float64"}


@dataclasses.dataclass(frozen=True)
class ModelDescription:
    """A model's architecture, vocabulary and task. What a source doesn't say is None or empty."""

    config: XLNetConfig | None = None
    vocabulary: bytes | None = dataclasses.field(default=None, repr=False)
    tokenizer: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Tokenizer's keyword arguments
    task: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # a `kind`, and what that task stores
    step: int | None = None  # the run's step that the weights are from
    last_step: int | None = None  # where the run ended, if that was later
    lora: Lora | None = None


AddedTokens = dict[Annotated[str, msgspec.Meta(min_length=1)], Annotated[int, msgspec.Meta(ge=0)]]


class _TokenizerSettings(msgspec.Struct, forbid_unknown_fields=True):
    uncased: bool = False
    keep_accents: bool = False
    added_tokens: AddedTokens = {}
    parse_symbols: bool = False


class _Metadata(msgspec.Struct):
    tokenizer: _TokenizerSettings
    task: dict
    step: int | None = None
    last_step: int | None = None
    lora: Lora | None = None


class _StoredTensor(msgspec.Struct):
    dtype: str
    shape: list[Annotated[int, msgspec.Meta(ge=0)]]
    data_offsets: tuple[Annotated[int, msgspec.Meta(ge=0)], int]


def write_description(folder: str, description: ModelDescription) -> None:
    """Writes config.json and the vocabulary."""
    assert description.config is not None
    write_vocabulary(folder, description)
    content = {"format": FORMAT, **dataclasses.asdict(description.config), **_metadata(description)}
    files.write_json(os.path.join(folder, CONFIG_FILE), content)


def write_vocabulary(folder: str, description: ModelDescription) -> None:
    if description.vocabulary is not None:
        files.write_bytes(os.path.join(folder, VOCABULARY_FILE), description.vocabulary)


def write_model(folder: str, description: ModelDescription, weights: Mapping[str, np.ndarray]) -> None:
    """Writes a model folder from a description and weights under their native names."""
    path = os.path.join(folder, WEIGHTS_FILE)
    # The old weights go before the description changes and the new come after, so a kill can't mix them.
    with files.staged(path) as partial:
        _write_safetensors(partial, merged(weights, description.lora.alpha) if description.lora else weights)
        files.remove(path)
        if description.lora:
            write_safetensors(os.path.join(folder, FACTORS_FILE), factors_in(weights))
        write_description(folder, description)


def parse_description(content: Mapping[str, Any], path: str) -> ModelDescription:
    """Parses the content of a native config.json. `path` names it in errors."""
    schemas.check_version(content.get("format_version"), FORMAT_VERSION, path)
    metadata = schemas.validated(content, _Metadata, path)
    return ModelDescription(
        XLNetConfig.from_dict(content, path),
        None,
        content["tokenizer"],
        metadata.task,
        metadata.step,
        metadata.last_step,
        metadata.lora,
    )


def foreign_notes(description: ModelDescription, **others: Any) -> dict[str, Any]:
    """Returns the metadata entry for another format's config. `others` may correct its architecture."""
    return {NOTES_KEY: _metadata(description) | others}


def parse_foreign(architecture: Mapping[str, Any], notes: Any, path: str) -> ModelDescription:
    """Parses another format's config. `notes` is its metadata entry, or None."""
    if notes is None:
        return ModelDescription(XLNetConfig.from_dict(architecture, path))
    return parse_description(
        {**architecture, **schemas.validated(notes, dict, f"{NOTES_KEY} in {path}")}, path
    )


def _metadata(description: ModelDescription) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "tokenizer": description.tokenizer,
        "task": description.task,
        "step": description.step,
        **({"last_step": description.last_step} if description.last_step else {}),
        **({"lora": msgspec.to_builtins(description.lora)} if description.lora else {}),
    }


def with_reading(task: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a task's description with its `reading`: the lengths that another format's tokenizer gave."""
    reading = task.get("reading")
    return {**(reading if isinstance(reading, dict) else {}), **task}


def has_own_config(folder: str) -> bool:
    path = os.path.join(folder, CONFIG_FILE)
    return files.exists(path) and schemas.read(path, dict).get("format") == FORMAT


def read_safetensors(path: str) -> Arrays:
    """Reads one array at a time, as float32. The library would hold a second copy of them all."""
    import ml_dtypes  # noqa: F401 - teaches NumPy bfloat16

    size = files.size_of(path)

    def read() -> Arrays:
        with files.open_file(path, "rb") as file:
            start = 8 + int.from_bytes(file.read(8), "little")
            if start > min(size, files.MAX_JSON_BYTES):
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
            return files.retried(read)
    except InputError:
        raise
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise InputError(f"{path} is damaged or incomplete ({error}). Copy it again.") from None


def write_safetensors(path: str, weights: Mapping[str, np.ndarray], **metadata: str) -> None:
    with files.staged(path) as partial:
        _write_safetensors(partial, weights, **metadata)


def _write_safetensors(path: str, weights: Mapping[str, np.ndarray], **metadata: str) -> None:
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
