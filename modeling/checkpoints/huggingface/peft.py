"""Writes the factors and the head of a run with LoRA as an adapter that PEFT loads onto the base model."""

import logging
import os
import re
from collections.abc import Mapping

import numpy as np

from xlnet import json_files
from xlnet.errors import InputError
from xlnet.modeling.checkpoints import heads, lora, native, safetensors_file
from xlnet.modeling.checkpoints.huggingface import adapter
from xlnet.modeling.checkpoints.huggingface import config as hf_config
from xlnet.modeling.checkpoints.huggingface import names as hf_names
from xlnet.modeling.checkpoints.huggingface import tokenizer as hf_tokenizer

log = logging.getLogger(__name__)

MODEL_CONFIG_FILE = "model_config.json"  # as config.json, it would make transformers look for weights here
_MODULES = {"expand": "layer_1", "contract": "layer_2"}


def write_adapter(
    folder: str, description: native.ModelDescription, weights: Mapping[str, np.ndarray]
) -> None:
    """`weights` are the merged model's, and its factors."""
    if not (description.lora and description.config):
        raise InputError("only a model that was trained with LoRA has an adapter. Use `to=huggingface`.")
    arrays, targets = {}, set()
    for name, factor in lora.factors_in(weights).items():
        layer, _, target, letter = lora.FACTOR.findall(name)[0]
        if target not in _MODULES:
            raise InputError(
                f"PEFT has no low-rank update for the attention's {target} matrix. Write the merged model with "
                "`to=huggingface`, or train with the default `lora_targets`."
            )
        targets.add(_MODULES[target])
        arrays[f"transformer.layer.{layer}.ff.{_MODULES[target]}.lora_{letter.upper()}.weight"] = factor.T
    head = hf_config.choose_head(description.task, weights)
    fine_tuned = None if head is heads.LANGUAGE_MODEL else head
    whole, _ = hf_names.to_huggingface(weights, description.config, fine_tuned)
    own = {name: array for name, array in whole.items() if not name.startswith("transformer.")}
    on_hub = re.search(r"/models--([^/]+)/snapshots/", description.lora.base)
    config = {
        "peft_type": "LORA",
        "base_model_name_or_path": on_hub and on_hub[1].replace("--", "/"),
        "r": next(len(each) for name, each in arrays.items() if "lora_A" in name),
        "lora_alpha": description.lora.alpha,
        "target_modules": sorted(targets),
        "modules_to_save": sorted({name.partition(".")[0] for name in own}) or None,
    }
    content = hf_config.compose(description, weights, head)
    del content[native.NOTES_KEY]
    hf_tokenizer.write_tokenizer(folder, description, head)
    json_files.write(os.path.join(folder, MODEL_CONFIG_FILE), content)
    json_files.write(os.path.join(folder, adapter.CONFIG_FILE), config)
    arrays = {f"base_model.model.{name}": array for name, array in (arrays | own).items()}
    safetensors_file.write(os.path.join(folder, adapter.WEIGHTS_FILES[0]), arrays, format="pt")
    log.info(
        "PEFT loads it onto the base model as %s, with %s.", content["architectures"][0], MODEL_CONFIG_FILE
    )
