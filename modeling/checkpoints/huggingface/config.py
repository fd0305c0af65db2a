"""Hugging Face's config.json: the architecture, and the class that stands for a task."""

import dataclasses
import logging
import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np

from xlnet import schemas
from xlnet.errors import InputError
from xlnet.modeling.checkpoints import heads, native
from xlnet.modeling.checkpoints.heads import StoredHead
from xlnet.modeling.checkpoints.native import ModelDescription

log = logging.getLogger(__name__)

Settings = Mapping[str, Any]

# From native names to Hugging Face's.
_PROBLEMS = {
    "classes": "single_label_classification",
    "multi_label": "multi_label_classification",
    "regression": "regression",
}
_NATIVE_PROBLEMS = {hf_name: name for name, hf_name in _PROBLEMS.items()}
_ACTIVATIONS = {"gelu": "gelu_new", "gelu_exact": "gelu", "relu": "relu"}
_NATIVE_ACTIVATIONS = {hf_name: name for name, hf_name in _ACTIVATIONS.items()} | {
    "gelu_fast": "gelu",
    "gelu_pytorch_tanh": "gelu",
    "gelu_python": "gelu_exact",
}
_CLASSIFIER = "classification_huggingface"
_MOST_TARGETS = 100_000
_READING = (
    "max_seq_length",
    "long_text",
    "max_text_length",
    "max_query_length",
    "doc_stride",
    "max_qa_length",
)
# Keys that change what transformers computes, in ways that we don't follow.
_UNFOLLOWED = {
    "auto_map": "names code of the model's own, which we never run",
    "quantization_config": "is for quantized weights",
    "pruned_heads": "removes attention heads",
    "bi_data": "reverses the positions in half of each batch, as only pretraining needs",
}
# The keys of transformers' XLNetConfig in any version. Its own classes read no others, but a subclass may.
_USUAL_KEYS = re.compile(
    r"_.*|summary_.*|.*_token_id|(output|is|return|tie|no_repeat|forced|chunk)_.*|use_(cache|bfloat16|mems_.*)"
    r"|num_(labels|beams|beam_groups|return_sequences)|n_(head|layer|token)|d_(head|inner|model)|top_[kp]"
    r"|(max|min)_length|max_position_embeddings|do_sample|pruned_heads"
    r"|.*_(penalty|n_top|len|version|class|ids|tokens|range)|(torch_)?dtype|architectures|attn_type|bi_data|dropatt"
    r"|dropout|ff_activation|finetuning_task|id2label|label2id|init|init_std|layer_norm_eps|model_type|problem_type"
    r"|same_length|task_specific_params|torchscript|untie_r|vocab_size|temperature|early_stopping|prefix|xlnet_tf2"
    r"|add_cross_attention|cross_attention_hidden_size|tf_legacy_loss|typical_p|remove_invalid_values|encoder_no_.*"
    r"|gradient_checkpointing|xla_device"
)


class _Schema(msgspec.Struct):
    """The types of the keys that XLNetConfig doesn't check."""

    architectures: list | None = None
    ff_activation: str | None = None
    id2label: dict | None = None
    layer_norm_eps: float | None = None
    num_labels: int | None = None
    problem_type: str | None = None
    summary_type: str | None = None
    summary_use_proj: bool | None = None


def is_hf_config(content: Settings) -> bool:
    return "model_type" in content or "vocab_size" in content or "summary_use_proj" in content


def check(content: Settings, path: str) -> None:
    """Raises InputError unless the config describes an XLNet that can be loaded."""
    if content.get("model_type", "xlnet") != "xlnet":
        raise InputError(f"{path} describes a model of type {content['model_type']!r}. Name an XLNet model.")
    schemas.validated(content, _Schema, path)
    activation = content.get("ff_activation", "gelu")
    if activation not in _NATIVE_ACTIVATIONS:
        raise InputError(
            f"{path}: ff_activation is {activation!r}; we have {', '.join(_NATIVE_ACTIVATIONS)}."
        )
    for key, effect in _UNFOLLOWED.items():
        if content.get(key):
            raise InputError(
                f"{path}: {key} is {content[key]!r:.80}. It {effect}. Remove that key if the model doesn't need it."
            )


def parse(
    content: Settings, path: str, head_weights: Callable[[], set[str]] = set
) -> tuple[ModelDescription, StoredHead | None]:
    """Returns the description, and the head among the weights, if it is usable.

    `head_weights` gives the names of those outside the backbone. It is asked if the config names no known head.
    """
    metadata = native_metadata(content)
    description = native.parse_foreign(_architecture(content, path), metadata, path)
    task = _task(content, path, head_weights if metadata is None else set)
    if metadata is None:
        if "kind" not in task and type(mem_len := content.get("mem_len")) is int and mem_len > 0:
            task |= {"kind": "pretraining", "mem_len": mem_len}
        symbols = {"parse_symbols": True} if _noted(content, "tokenizer").get("parse_symbols") is True else {}
        return dataclasses.replace(description, task=task, tokenizer=symbols), heads.head_of(task)
    if task.get("labels") and description.task.get("labels"):  # people rename classes by editing id2label
        description = dataclasses.replace(description, task={**description.task, "labels": task["labels"]})
    return description, heads.head_named(str(metadata.get("head")))


def native_metadata(content: Settings) -> Any:
    """Returns the metadata entry, or None once transformers has saved the model again and so outdated it."""
    return None if "transformers_version" in content else content.get(native.NOTES_KEY)


def reading(content: Settings, task: Settings, truncation: Settings) -> dict[str, Any]:
    """Returns how a fine-tuned model reads long texts: as it did with us, if it is ours, or as its tokenizer cuts."""
    ours = native.with_reading(_noted(content, "task"))
    has_same_length = ours.get("max_seq_length") == truncation.get("max_seq_length")
    if ours.get("kind") == task.get("kind") and has_same_length:
        return {key: ours[key] for key in _READING if key in ours}
    return dict(truncation) if task.get("kind") in ("classification", "tagging") else {}


def _noted(content: Settings, key: str) -> Settings:
    """Returns a part of our notes, outdated or not. Training doesn't change how texts are read."""
    notes = content.get(native.NOTES_KEY)
    part = notes.get(key) if isinstance(notes, dict) else None
    return part if isinstance(part, dict) else {}


def compose(
    description: ModelDescription, weights: Mapping[str, np.ndarray], head: StoredHead | None
) -> dict[str, Any]:
    """Returns the content of config.json for the class that has `head`."""
    config, task = description.config, description.task
    assert config is not None
    if config.n_head * config.d_head != config.d_model:
        raise InputError(
            f"transformers needs n_head * d_head = d_model, and this model has {config.n_head} * "
            f"{config.d_head} and {config.d_model}. Convert it to another format."
        )
    content: dict[str, Any] = {
        "model_type": "xlnet",
        "architectures": [head.hf_class if head else "XLNetModel"],
        **vars(config),
    }
    content["vocab_size"] = content.pop("n_token")
    content |= {"ff_activation": _ACTIVATIONS[config.ff_activation], "untie_r": True}
    content["mem_len"] = task.get("mem_len") or None
    if head not in (None, heads.LANGUAGE_MODEL):
        content["use_mems_eval"] = False  # its pipelines fail on a batch whose outputs include the memory
    if head and head.is_pooled:
        content |= _summary_settings(task, is_projected="projection/kernel" in weights)
    if head and head.kind == "classification":
        content["problem_type"] = _PROBLEMS[task.get("problem") or head.task["problem"]]
    if head and head.has_labels:
        labels = task.get("labels") or _placeholders(weights[f"{head.name}/kernel"].shape[-1])
        content["id2label"] = dict(enumerate(labels))
        content["label2id"] = {label: index for index, label in enumerate(labels)}
    corrections = {} if config.untie_r else {"untie_r": False}
    return content | native.foreign_notes(description, head=head and head.name, **corrections)


def choose_head(task: Settings, weights: Mapping[str, np.ndarray]) -> StoredHead | None:
    """Returns the one head that transformers gets: the task's, or the only fine-tuned one, or the LM's."""
    fine_tuned, head = heads.fine_tuned_heads(weights), heads.head_of(task)
    language_model = heads.LANGUAGE_MODEL if "lm/bias" in weights else None
    if not head or head not in (language_model, *fine_tuned.values()):
        head = next(iter(fine_tuned.values())) if len(fine_tuned) == 1 else language_model
    return None if head and head.is_pooled and has_attention_summary(task, weights) else head


def has_attention_summary(task: Settings, weights: Mapping[str, np.ndarray]) -> bool:
    return task.get("summary_type", "attn" if "pooling/query" in weights else "last") == "attn"


def _summary_settings(task: Settings, *, is_projected: bool) -> dict[str, Any]:
    summary = task.get("summary_type", "last")
    if "summary_type" not in task:
        log.info("The model doesn't name its summary. Taking `last`; `summary_type` names another.")
    # Its activation comes with or without the projection, unless it is turned off.
    activation = "tanh" if is_projected else ""
    return {"summary_type": summary, "summary_use_proj": is_projected, "summary_activation": activation}


def _architecture(content: Settings, path: str) -> dict[str, Any]:
    check(content, path)
    activation = content.get("ff_activation", "gelu")
    # Whatever untie_r says, transformers gives each layer its own biases.
    values = {**content, "ff_activation": _NATIVE_ACTIVATIONS[activation], "untie_r": True}
    values["layer_norm_eps"] = float(
        1e-12 if content.get("layer_norm_eps") is None else content["layer_norm_eps"]
    )
    return values | ({"n_token": content["vocab_size"]} if "vocab_size" in content else {})


def _task(content: Settings, path: str, head_weights: Callable[[], set[str]]) -> dict[str, Any]:
    """Returns what the config says of the task. A head that we can't compute is named under `unread_head`."""
    stated, *_ = content.get("architectures") or [""]
    hf_class = str(stated).removeprefix("TF")
    known = {each.hf_class: each for each in (heads.head_named(_CLASSIFIER), *heads.fixed_heads()) if each}
    head = known.get(hf_class)
    if head in (None, heads.LANGUAGE_MODEL) and (names := head_weights()):
        if not (head := _shown_head(content, hf_class, names, list(known.values()))):
            return {"unread_head": f"the weights {', '.join(sorted(names)):.200}"}
        is_subclass = hf_class not in ("", "XLNetModel", *known)
        if is_subclass and (keys := [key for key in content if not _USUAL_KEYS.fullmatch(key)]):
            return {"unread_head": f"the key {keys[0]} in {path}, which {stated} may read"}
    if not head:
        return {}
    if not head.is_pooled:
        return head.task | (_labels(content, path) if head.has_labels else {})
    summary, is_projected = content.get("summary_type", "last"), content.get("summary_use_proj", True)
    activation = content.get("summary_activation", "tanh") or "linear"
    if summary not in ("last", "first", "mean") or activation != ("tanh" if is_projected else "linear"):
        return {"unread_head": f"the summary_type {summary!r} with the summary_activation {activation!r}"}
    task = {"kind": head.kind, "summary_type": summary, "use_summ_proj": is_projected}
    return task | _classes(content, path, hf_class) if head.has_labels else task


def _shown_head(
    content: Settings, hf_class: str, names: set[str], known: list[StoredHead]
) -> StoredHead | None:
    """Returns the head that has just these weights. Where they can't tell, the class's name or the labels must."""
    if not content.get("summary_use_proj", True) and "logits_proj.weight" in names:
        names = names | {"sequence_summary.summary.weight", "sequence_summary.summary.bias"}
    # Subclasses give the name `classifier` to layers on any pooling too.
    is_tagger = "Token" in hf_class or "O" in (content.get("id2label") or {}).values()
    is_choice = "Choice" in hf_class
    is_possible = {"classification": not is_choice, "race": is_choice, "tagging": is_tagger}
    fitting = (head for head in known if set(head.hf_names.values()) == names)
    return next((head for head in fitting if is_possible.get(head.kind, True)), None)


def _labels(content: Settings, path: str) -> dict[str, Any]:
    """Returns the `labels`, if the config names them."""
    by_id = content.get("id2label") or {}
    if set(by_id) != set(map(str, range(len(by_id)))):
        raise InputError(f"{path}: the keys of id2label must count from 0, without gaps. Repair the file.")
    labels = [str(by_id[str(index)]) for index in range(len(by_id))]
    return {} if labels == _placeholders(len(labels)) else {"labels": labels}


def _classes(content: Settings, path: str, hf_class: str) -> dict[str, Any]:
    named, count = _labels(content, path), len(content.get("id2label") or ()) or content.get("num_labels")
    usual = "multi_label" if "multilabel" in hf_class.lower() else "regression" if count == 1 else "classes"
    problem = _NATIVE_PROBLEMS.get(content.get("problem_type", ""), usual)
    if problem == "regression":
        count = min(count or 2, _MOST_TARGETS)  # transformers leaves out an id2label of two placeholders
        labels = [] if count == 1 else named.get("labels") or _placeholders(count)
        return {"head": "regression_huggingface", "problem": problem, "labels": labels}
    return {"head": _CLASSIFIER, "problem": problem, **named}


def _placeholders(count: int) -> list[str]:
    return [f"LABEL_{index}" for index in range(count)]
