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
from xlnet.modeling.config import XLNetConfig
from xlnet.symbols import VOCABULARY_FILE, WEIGHTS_FILE

FORMAT = "xlnet-tf2"
FORMAT_VERSION = 1
CONFIG_FILE = "config.json"
NOTES_KEY = "xlnet_tf2"  # in another format's config, the metadata that it has no keys for


@dataclasses.dataclass(frozen=True)
class ModelDescription:
    """A model's architecture, vocabulary and task. What a source doesn't say is None or empty."""

    config: XLNetConfig | None = None
    vocabulary: bytes | None = dataclasses.field(default=None, repr=False)
    tokenizer: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Tokenizer's keyword arguments
    task: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # a `kind`, and what that task stores
    step: int | None = None  # the run's step that the weights are from
    last_step: int | None = None  # where the run ended, if that was later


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
        _write_safetensors(partial, weights)
        files.remove(path)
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
    }


def with_reading(task: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a task's description with its `reading`: the lengths that another format's tokenizer gave."""
    reading = task.get("reading")
    return {**(reading if isinstance(reading, dict) else {}), **task}


def has_own_config(folder: str) -> bool:
    path = os.path.join(folder, CONFIG_FILE)
    return files.exists(path) and schemas.read(path, dict).get("format") == FORMAT


def read_safetensors(path: str) -> Arrays:
    """Reads a safetensors file, with every kind of float converted to float32."""
    import ml_dtypes
    import safetensors

    floats = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16, "F64": np.float64}
    try:
        tensors = safetensors.deserialize(files.read_bytes(path))
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged or incomplete ({error}). Copy it again.") from None
    arrays = {}
    for name, tensor in tensors:
        if name.endswith("position_ids"):  # no weight, but a range that transformers saves with BERT
            continue
        if tensor["dtype"] not in floats:
            raise InputError(
                f"{path}: {name} is of type {tensor['dtype']}. Use a model that isn't quantized."
            )
        values = np.frombuffer(tensor["data"], floats[tensor["dtype"]])
        arrays[name] = values.reshape(tensor["shape"]).astype(np.float32, copy=False)
    return arrays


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
