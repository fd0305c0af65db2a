"""Merges a PEFT adapter that lies beside a model into its weights, as transformers applies it on loading."""

import math
import os
import re
from collections.abc import Callable

import msgspec

from xlnet import files, schemas
from xlnet.arrays import Arrays
from xlnet.errors import InputError

CONFIG_FILE = "adapter_config.json"
WEIGHTS_FILES = ("adapter_model.safetensors", "adapter_model.bin")

_REMEDY = "Load it with PEFT, and call merge_and_unload() and save_pretrained(FOLDER)."
_FACTOR = re.compile(r"(.+)\.lora_(A\.weight|embedding_A)")
# These say how it was trained, or what its weights show anyway. Any other setting must be off.
_HARMLESS = re.compile(
    r"auto_mapping|base_model_name_or_path|bias|(exclude|target)_modules|modules_to_save|inference_mode|layers_pattern"
    r"|layers_to_transform|lora_dropout|megatron_core|peft_version|qalora_group_size|rank_pattern|revision|task_type"
    r"|r|eva_config|fan_in_fan_out"
)
_STARTS_THAT_LEAVE_THE_MODEL = (True, False, "gaussian", "eva", "orthogonal")


class _Lora(msgspec.Struct):
    peft_type: str = "LORA"
    lora_alpha: float = 8
    use_rslora: bool = False
    init_lora_weights: bool | str = True


def check_has_base(folder: str, name: str) -> None:
    """For a folder without weights. Raises InputError if it holds an adapter."""
    if files.exists(path := os.path.join(folder, CONFIG_FILE)):
        base = schemas.read(path, dict).get("base_model_name_or_path") or "its base model"
        raise InputError(f"{name} holds a PEFT adapter, without the weights of {base}. {_REMEDY}")


def merged(arrays: Arrays, folder: str, read: Callable[[str], Arrays]) -> Arrays:
    """Returns the arrays, which have PyTorch's names, with the folder's adapter if it has one."""
    paths = [path for name in WEIGHTS_FILES if files.exists(path := os.path.join(folder, name))]
    config_path = os.path.join(folder, CONFIG_FILE)
    if not (paths or files.exists(config_path)):
        return arrays
    if not (paths and files.exists(config_path)):
        raise InputError(f"{folder} has only one of {CONFIG_FILE} and {WEIGHTS_FILES[0]}. Copy it again.")
    lora, arrays = _read_config(config_path), dict(arrays)
    own = {name.removeprefix("base_model.model."): array for name, array in read(paths[0]).items()}
    for match in [*filter(None, map(_FACTOR.fullmatch, own))]:
        module, ending = match.groups()
        try:
            down, up = own.pop(match[0]), own.pop(f"{module}.lora_{ending.replace('A', 'B')}")
            change = up @ down * (lora.lora_alpha / (math.sqrt(len(down)) if lora.use_rslora else len(down)))
            change = change.T if "embedding" in ending else change
            name = _name_in(arrays, f"{module}.weight")
            if arrays[name].shape != change.shape:
                raise ValueError
        except (KeyError, TypeError, ValueError, ZeroDivisionError):
            raise InputError(f"{paths[0]}: {module} doesn't fit the model beside it. {_REMEDY}") from None
        arrays[name] = own.pop(f"{module}.base_layer.weight", arrays[name]) + change
    for name, array in own.items():  # whole weights, such as a head's
        if "lora_" in name:
            raise InputError(f"{paths[0]} holds {name}, which plain LoRA doesn't have. {_REMEDY}")
        arrays[_name_in(arrays, name.replace(".base_layer", ""))] = array
    return arrays


def _name_in(arrays: Arrays, name: str) -> str:
    """Only a model with a head has the prefix."""
    spellings = (name, name.removeprefix("transformer."), f"transformer.{name}")
    return next((each for each in spellings if each in arrays), name)


def _read_config(path: str) -> _Lora:
    content = schemas.read(path, dict)
    lora = schemas.validated(content, _Lora, path)
    unknown = [
        key
        for key, value in content.items()
        if value and key not in _Lora.__struct_fields__ and not _HARMLESS.fullmatch(key)
    ]
    if lora.init_lora_weights not in _STARTS_THAT_LEAVE_THE_MODEL:
        unknown.insert(0, "init_lora_weights")
    if lora.peft_type != "LORA":
        unknown.insert(0, "peft_type")
    if unknown:
        raise InputError(
            f"{path}: {unknown[0]} is {content[unknown[0]]!r:.80}, and we merge plain LoRA. {_REMEDY}"
        )
    return lora
