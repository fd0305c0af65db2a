"""Hugging Face's config.json: the architecture, and the class that stands for a task."""

import dataclasses
import logging
from collections.abc import Mapping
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
_ACTIVATIONS = {"gelu": "gelu_new", "gelu_exact": "gelu", "relu": "relu"}
_NATIVE_ACTIVATIONS = {hf_name: name for name, hf_name in _ACTIVATIONS.items()} | {
    "gelu_fast": "gelu",
    "gelu_pytorch_tanh": "gelu",
    "gelu_python": "gelu_exact",
}
_CLASSIFIER = "classification_huggingface"


class _Schema(msgspec.Struct):
    """The types of the keys that XLNetConfig doesn't check."""

    architectures: list | None = None
    ff_activation: str | None = None
    id2label: dict | None = None
    layer_norm_eps: float | None = None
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


def parse(content: Settings, path: str) -> tuple[ModelDescription, StoredHead | None]:
    """Returns the description, and the head among the weights, if it is usable."""
    metadata = native_metadata(content)
    description = native.parse_foreign(_architecture(content, path), metadata, path)
    task = _task(content, path)
    if metadata is None:
        if not task and type(mem_len := content.get("mem_len")) is int and mem_len > 0:
            task = {"kind": "pretraining", "mem_len": mem_len}
        return dataclasses.replace(description, task=task), heads.head_of(task)
    if task.get("labels") and description.task.get("labels"):  # people rename classes by editing id2label
        description = dataclasses.replace(description, task={**description.task, "labels": task["labels"]})
    return description, heads.head_named(str(metadata.get("head")))


def native_metadata(content: Settings) -> Any:
    """Returns the metadata entry, or None once transformers has saved the model again and so outdated it."""
    return None if "transformers_version" in content else content.get(native.NOTES_KEY)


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
        if len(fine_tuned) > 1:
            log.warning(
                "transformers takes one head a model; `head` chooses among %s.", ", ".join(fine_tuned)
            )
    summary = task.get("summary_type") or ("attn" if "pooling/query" in weights else "last")
    if head and head.is_pooled and summary == "attn":
        log.warning("transformers has no attn summary, so it gets the backbone without %s.", head.name)
        return None
    return head


def _summary_settings(task: Settings, *, is_projected: bool) -> dict[str, Any]:
    summary = task.get("summary_type", "last")
    if "summary_type" not in task:
        log.info("The model doesn't name its summary. Taking `last`; `summary_type` names another.")
    if summary != "last":
        log.warning(
            "transformers' `%s` summary takes in padding, so it agrees only on unpadded sequences.", summary
        )
    # Its activation comes with or without the projection, unless it is turned off.
    activation = "tanh" if is_projected else ""
    return {"summary_type": summary, "summary_use_proj": is_projected, "summary_activation": activation}


def _architecture(content: Settings, path: str) -> dict[str, Any]:
    check(content, path)
    activation = content.get("ff_activation", "gelu")
    if content.get("layer_norm_eps", 1e-12) != 1e-12:
        log.warning("%s has layer_norm_eps %s, and we use 1e-12.", path, content["layer_norm_eps"])
    # Whatever untie_r says, transformers gives each layer its own biases.
    values = {**content, "ff_activation": _NATIVE_ACTIVATIONS[activation], "untie_r": True}
    return values | ({"n_token": content["vocab_size"]} if "vocab_size" in content else {})


def _task(content: Settings, path: str) -> dict[str, Any]:
    hf_class, *_ = content.get("architectures") or [None]
    known = {each.hf_class: each for each in (*heads.fixed_heads(), heads.head_named(_CLASSIFIER)) if each}
    if not (head := known.get(str(hf_class).removeprefix("TF"))):
        return {}
    if not head.is_pooled:
        return head.task | (_labels(content, path) if head.has_labels else {})
    summary, is_projected = content.get("summary_type", "last"), content.get("summary_use_proj", True)
    activation = content.get("summary_activation", "tanh") or "linear"
    if summary not in ("last", "first", "mean") or activation != ("tanh" if is_projected else "linear"):
        log.warning(
            "%s: we have no %r summary with activation %r, and can use only the backbone.",
            path,
            summary,
            activation,
        )
        return {}
    task = {"kind": head.kind, "summary_type": summary, "use_summ_proj": is_projected}
    return task | _classes(content, path) if head.has_labels else task


def _labels(content: Settings, path: str) -> dict[str, Any]:
    """Returns the `labels`, if the config names them."""
    by_id = content.get("id2label") or {}
    if set(by_id) != set(map(str, range(len(by_id)))):
        raise InputError(f"{path}: the keys of id2label must count from 0, without gaps. Repair the file.")
    labels = [str(by_id[str(index)]) for index in range(len(by_id))]
    return {} if labels == _placeholders(len(labels)) else {"labels": labels}


def _classes(content: Settings, path: str) -> dict[str, Any]:
    named, count = _labels(content, path), len(content.get("id2label") or ()) or content.get("num_labels")
    problem = _key_of(content.get("problem_type"), _PROBLEMS) or ("regression" if count == 1 else "classes")
    if problem == "regression":
        return {"head": "regression_huggingface", "problem": problem, "labels": []}
    return {"head": _CLASSIFIER, "problem": problem, **named}


def _placeholders(count: int) -> list[str]:
    return [f"LABEL_{index}" for index in range(count)]


def _key_of(value: Any, table: Mapping[str, str]) -> str | None:
    return next((key for key in table if table[key] == value), None)
