"""The native model folder: config.json, weights.safetensors and the vocabulary."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import numpy as np

from xlnet import files, json_files, schemas
from xlnet.modeling.checkpoints import safetensors_file
from xlnet.modeling.checkpoints.lora import FACTORS_FILE, Lora, factors_in, merged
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


def write_description(folder: str, description: ModelDescription) -> None:
    """Writes config.json and the vocabulary."""
    assert description.config is not None
    write_vocabulary(folder, description)
    content = {"format": FORMAT, **dataclasses.asdict(description.config), **_metadata(description)}
    json_files.write(os.path.join(folder, CONFIG_FILE), content)


def write_vocabulary(folder: str, description: ModelDescription) -> None:
    if description.vocabulary is not None:
        files.write_bytes(os.path.join(folder, VOCABULARY_FILE), description.vocabulary)


def write_model(folder: str, description: ModelDescription, weights: Mapping[str, np.ndarray]) -> None:
    """Writes a model folder from a description and weights under their native names."""
    path = os.path.join(folder, WEIGHTS_FILE)
    # The old weights go before the description changes and the new come after, so a kill can't mix them.
    with files.staged(path) as partial:
        safetensors_file.write_in_place(
            partial, merged(weights, description.lora.alpha) if description.lora else weights
        )
        files.remove(path)
        if description.lora:
            safetensors_file.write(os.path.join(folder, FACTORS_FILE), factors_in(weights))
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
