"""The names and shapes of the weights in transformers' XLNet classes."""

import logging
import re
from collections.abc import Iterable, Mapping

import numpy as np

from xlnet.arrays import Arrays
from xlnet.errors import InputError
from xlnet.modeling.checkpoints.heads import StoredHead, dense_names, fixed_heads, norm_names
from xlnet.modeling.config import XLNetConfig
from xlnet.modeling.weights import Renaming

log = logging.getLogger(__name__)

MASK_EMBEDDING = "lm/mask_embedding"
_EMBEDDING = "backbone/embedding"
_MOST_PARTS = 8  # of a name, without its prefix
_BIASES = ("content", "position", "segment")


# Under "transformer." in a model with a head.
_BACKBONE = {
    _EMBEDDING: "word_embedding.weight",
    MASK_EMBEDDING: "mask_emb",
    "backbone/layer_{}/attention/query": "layer.{}.rel_attn.q",
    "backbone/layer_{}/attention/key": "layer.{}.rel_attn.k",
    "backbone/layer_{}/attention/value": "layer.{}.rel_attn.v",
    "backbone/layer_{}/attention/position": "layer.{}.rel_attn.r",
    "backbone/layer_{}/attention/output": "layer.{}.rel_attn.o",
    "backbone/layer_{}/attention/biases/content": "layer.{}.rel_attn.r_w_bias",
    "backbone/layer_{}/attention/biases/position": "layer.{}.rel_attn.r_r_bias",
    "backbone/layer_{}/attention/biases/segment": "layer.{}.rel_attn.r_s_bias",
    "backbone/layer_{}/attention/segments/embedding": "layer.{}.rel_attn.seg_embed",
    **norm_names("backbone/layer_{}/attention_norm", "layer.{}.rel_attn.layer_norm"),
    **dense_names("backbone/layer_{}/feed_forward/expand", "layer.{}.ff.layer_1"),
    **dense_names("backbone/layer_{}/feed_forward/contract", "layer.{}.ff.layer_2"),
    **norm_names("backbone/layer_{}/output_norm", "layer.{}.ff.layer_norm"),
}


def from_huggingface(arrays: Mapping[str, np.ndarray], head: StoredHead | None, source: str) -> Arrays:
    """Converts weights with PyTorch's names, under any prefix, to native names and shapes.

    `head` is the one that the config announces.
    Unknown names are kept, so that loading reports them, and refuses those inside the backbone.
    """
    table = dict(_BACKBONE)
    for each in fixed_heads():
        if not (each.is_pooled or each.has_labels or each.implies):  # its weights say all there is to know
            table |= each.hf_names
    names = Renaming(table | dict(head.hf_names if head else {}))
    weights: Arrays = {}
    for hf_name, array in arrays.items():
        name = next(filter(None, map(names.to_native, _endings(hf_name))), None) or _unknown(hf_name)
        array = _transposed_if_kernel(name, array)
        if weights.setdefault(name, array) is not array and not np.array_equal(weights[name], array):
            raise InputError(f"{source} holds two different values of {name}. Save one XLNet model alone.")
    _merge_output_table(weights, source)
    if "lm/bias" not in weights and MASK_EMBEDDING in weights and not weights[MASK_EMBEDDING].any():
        del weights[MASK_EMBEDDING]  # a mere placeholder
    return weights


def outside_backbone(names: Iterable[str]) -> set[str]:
    """Returns those of PyTorch's names that belong to a fine-tuned head, without the prefix of a known one."""
    known = [name for head in fixed_heads() for name in head.hf_names.values()]
    backbone = Renaming(_BACKBONE | {"lm/{}": "lm_loss.{}"})
    return {
        next((ending for ending in _endings(name) if ending in known), name)
        for name in names
        if not any(map(backbone.to_native, _endings(name)))
    }


def to_huggingface(
    weights: Mapping[str, np.ndarray], config: XLNetConfig, head: StoredHead | None
) -> tuple[Arrays, Arrays]:
    """Returns what the class with `head` loads, under its names, and the other heads, under native ones."""
    weights = dict(weights) if config.untie_r else _untied(weights, config)
    if MASK_EMBEDDING not in weights:
        log.info(
            "The model has no mask_emb. transformers asks for one even where it is unused, and gets zeros."
        )
        weights[MASK_EMBEDDING] = np.zeros((1, 1, config.d_model), np.float32)
    table = {native: f"transformer.{hf}" for native, hf in _BACKBONE.items()}
    names = Renaming(table | dict(head.hf_names if head else {}))
    arrays, others = {}, {}
    for name, array in weights.items():
        if hf_name := names.from_native(name):
            arrays[hf_name] = _transposed_if_kernel(name, array)
        else:
            others[name] = array
    return arrays, others


def tied(weights: Mapping[str, np.ndarray], config: XLNetConfig) -> Arrays:
    """Merges the layers' copies of tied biases. One that has changed stays, so that loading refuses it."""
    weights = dict(weights)
    for bias in _BIASES:
        for name in _copies(bias, config):
            if name in weights and np.array_equal(
                weights.setdefault(f"backbone/biases/{bias}", weights[name]), weights[name]
            ):
                del weights[name]
    return weights


def _untied(weights: Mapping[str, np.ndarray], config: XLNetConfig) -> Arrays:
    log.info("transformers can't tie the attention biases, so each layer gets a copy of them.")
    weights = dict(weights)
    for bias in _BIASES:
        weights |= dict.fromkeys(_copies(bias, config), weights.pop(f"backbone/biases/{bias}"))
    return weights


def _copies(bias: str, config: XLNetConfig) -> list[str]:
    return [f"backbone/layer_{layer}/attention/biases/{bias}" for layer in range(config.n_layer)]


def _merge_output_table(weights: Arrays, source: str) -> None:
    """Drops the language model's output matrix, which some files hold as a copy of the embedding."""
    if "lm_loss/weight" not in weights:
        return
    if np.array_equal(weights["lm_loss/weight"], weights.get(_EMBEDDING, ())):
        del weights["lm_loss/weight"]
    elif "lm/bias" in weights:
        log.info("%s has an output table apart from its embedding, so its LM head will be refused.", source)
        weights["lm_loss/bias"] = weights.pop("lm/bias")


def _endings(name: str) -> list[str]:
    parts = name.split(".")[-_MOST_PARTS:]
    return [".".join(parts[start:]) for start in range(len(parts))]


def _unknown(name: str) -> str:
    return re.sub(r"^(.*transformer/|.*(?=layer/\d))", "backbone/", name.replace(".", "/"))


def _transposed_if_kernel(name: str, array: np.ndarray) -> np.ndarray:
    """PyTorch keeps a dense layer as [outputs, inputs]."""
    return array.T if name.endswith("/kernel") else array
