"""The 2019 release's checkpoints: their names and shapes, and the folder that they come in."""

import collections
import dataclasses
import logging
import os
import re
from collections.abc import Mapping

import numpy as np

from xlnet import json_files, tf_checkpoints
from xlnet.arrays import Arrays
from xlnet.modeling.checkpoints import heads, native
from xlnet.modeling.config import LAYER_NORM_EPS
from xlnet.modeling.weights import Renaming

log = logging.getLogger(__name__)

CONFIG_FILE = "xlnet_config.json"
CHECKPOINT = "xlnet_model.ckpt"

_BACKBONE = "model/transformer"
_SUMMARY = "model/sequnece_summary"  # spelt so in every released checkpoint

_NAMES = {
    "backbone/embedding": _BACKBONE + "/word_embedding/lookup_table",
    "backbone/biases/content": _BACKBONE + "/r_w_bias",
    "backbone/biases/position": _BACKBONE + "/r_r_bias",
    "backbone/biases/segment": _BACKBONE + "/r_s_bias",
    "backbone/segments/embedding": _BACKBONE + "/seg_embed",
    "backbone/layer_{}/attention/query": _BACKBONE + "/layer_{}/rel_attn/q/kernel",
    "backbone/layer_{}/attention/key": _BACKBONE + "/layer_{}/rel_attn/k/kernel",
    "backbone/layer_{}/attention/value": _BACKBONE + "/layer_{}/rel_attn/v/kernel",
    "backbone/layer_{}/attention/position": _BACKBONE + "/layer_{}/rel_attn/r/kernel",
    "backbone/layer_{}/attention/output": _BACKBONE + "/layer_{}/rel_attn/o/kernel",
    "backbone/layer_{}/attention_norm/{}": _BACKBONE + "/layer_{}/rel_attn/LayerNorm/{}",
    "backbone/layer_{}/feed_forward/expand/{}": _BACKBONE + "/layer_{}/ff/layer_1/{}",
    "backbone/layer_{}/feed_forward/contract/{}": _BACKBONE + "/layer_{}/ff/layer_2/{}",
    "backbone/layer_{}/output_norm/{}": _BACKBONE + "/layer_{}/ff/LayerNorm/{}",
    "lm/mask_embedding": _BACKBONE + "/mask_emb/mask_emb",
    "lm/bias": "model/lm_loss/bias",
    "pooling/query_bias": _SUMMARY + "/summary_bias",
    "pooling/query": _SUMMARY + "/abs_attn/q/kernel",
    "pooling/key": _SUMMARY + "/abs_attn/k/kernel",
    "pooling/value": _SUMMARY + "/abs_attn/v/kernel",
    "pooling/output": _SUMMARY + "/abs_attn/o/kernel",
    "pooling/norm/{}": _SUMMARY + "/abs_attn/LayerNorm/{}",
    "projection/{}": _SUMMARY + "/summary/{}",
    "classification_{}/{}": "model/classification_{}/logit/{}",
    "regression_{}/{}": "model/regression_{}/logit/{}",
}
_OPTIMIZER_STATE = re.compile(r".*/(Adam|Adam_1|adam_m|adam_v)|(.*/)?(global_step|beta[12]_power)")

# The release stacks these over all layers: [L, ...].
_STACKED = re.compile(r"backbone/(biases/\w+|segments/embedding)")
_UNSTACKED = re.compile(r"backbone/layer_(\d+)/attention/(biases/\w+|segments/embedding)")


def is_weight(release_name: str) -> bool:
    """Returns whether a variable is a weight rather than the optimizer's state."""
    return not _OPTIMIZER_STATE.fullmatch(release_name)


def from_release(arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Converts the release's weights to native names and shapes.

    Unknown names are kept, so that loading reports them, and refuses those inside the backbone.
    """
    weights: Arrays = {}
    names = _renaming()
    for release_name, array in arrays.items():
        unknown_name = release_name.replace(_BACKBONE, "backbone").removeprefix("model/")
        name = names.to_native(release_name) or unknown_name
        stacked = _STACKED.fullmatch(name)
        if stacked and array.ndim > 2:
            weights |= {f"backbone/layer_{i}/attention/{stacked[1]}": part for i, part in enumerate(array)}
        else:
            weights[name] = array
    return weights


def to_release(weights: Mapping[str, np.ndarray]) -> Arrays:
    """Converts native weights to the release's names and shapes."""
    arrays, stacks = {}, collections.defaultdict[str, dict[int, np.ndarray]](dict)
    for name, array in weights.items():
        if unstacked := _UNSTACKED.fullmatch(name):
            stacks[f"backbone/{unstacked[2]}"][int(unstacked[1])] = array
        else:
            arrays[name] = array
    arrays |= {name: np.stack([layers[i] for i in sorted(layers)]) for name, layers in stacks.items()}
    names = _renaming()
    return {names.from_native(name) or name: array for name, array in arrays.items()}


def _renaming() -> Renaming:
    return Renaming(
        _NAMES | {name: own for head in heads.fixed_heads() for name, own in head.release_names.items()}
    )


def obstacles(description: native.ModelDescription, weights: Mapping[str, np.ndarray]) -> list[str]:
    """Returns what would make the release's outputs differ from ours without a word from it."""
    config = description.config
    assert config is not None
    found = {
        f"the release's commands ignore attn_type={config.attn_type}": config.attn_type != "bi",
        f"the release has no layer_norm_eps but {LAYER_NORM_EPS}": config.layer_norm_eps != LAYER_NORM_EPS,
        "the release knows no added tokens": description.tokenizer.get("added_tokens"),
        "the release reads <sep> and the like as mere text": description.tokenizer.get("parse_symbols"),
    }
    return [obstacle for obstacle, holds in found.items() if holds]


def write_model(folder: str, description: native.ModelDescription, weights: Mapping[str, np.ndarray]) -> None:
    """Writes a folder that the release loads, and says on which texts its outputs differ."""
    config, task = description.config, native.with_reading(description.task)
    assert config is not None
    content = dataclasses.asdict(config) | native.foreign_notes(description)
    if config.ff_activation == "gelu_exact":  # as transformers reads the published weights, trained with tanh
        log.warning(
            "The release has only the tanh form of gelu, so each activation may differ by up to 0.0005."
        )
        content |= {"ff_activation": "gelu"} | native.foreign_notes(description, ff_activation="gelu_exact")
    if description.tokenizer.get("keep_accents"):
        log.warning(
            "The release agrees on texts without accents. For others, give its preprocess_text keep_accents=True."
        )
    if task.get("long_text", "head") != "head":
        log.warning(
            f"The release agrees on inputs of up to {task.get('max_seq_length')} tokens, and cuts longer ones there."
        )
    for name, head in heads.fine_tuned_heads(weights).items():
        if not (head.is_pooled or head.release_names):
            log.warning(
                "The release has no head like %s, and can use only the backbone. It is kept for us.", name
            )
    defaults = {"clamp_len": -1, "uncased": False, "summary_type": "last", "use_summ_proj": True}
    settings = {**content, **description.tokenizer, **description.task}
    if flags := [
        f"--{key}={settings[key]}" for key in defaults if settings.get(key) not in (None, defaults[key])
    ]:
        log.info("The release reads these from its flags alone: %s", " ".join(flags))
    native.write_vocabulary(folder, description)
    json_files.write(os.path.join(folder, CONFIG_FILE), content)
    tf_checkpoints.write(os.path.join(folder, CHECKPOINT), to_release(weights))
