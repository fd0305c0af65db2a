"""How heads are named in stored models: ours, the 2019 release's and Hugging Face's."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from xlnet.registry import BUILT_IN_TASKS, built_in_entry


@dataclasses.dataclass(frozen=True, kw_only=True)
class StoredHead:
    name: str  # what its weights' names begin with
    kind: str  # of its task
    hf_class: str
    hf_names: Mapping[str, str]
    release_names: Mapping[str, str] = dataclasses.field(default_factory=dict)  # {} matches any text
    is_pooled: bool = False  # it has a `summary_type`
    has_labels: bool = False
    word_pattern: str = ""  # if its task splits a text into words, and tokenizes each apart
    implies: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # in a description, beside `kind`

    @property
    def task(self) -> dict[str, Any]:
        """What the head alone tells of its task."""
        return {"kind": self.kind, **self.implies}


def dense_names(native: str, hf: str) -> dict[str, str]:
    return {f"{native}/kernel": f"{hf}.weight", f"{native}/bias": f"{hf}.bias"}


def norm_names(native: str, hf: str) -> dict[str, str]:
    return {f"{native}/gamma": f"{hf}.weight", f"{native}/beta": f"{hf}.bias"}


def pooled_names(head: str) -> dict[str, str]:
    return dense_names("projection", "sequence_summary.summary") | dense_names(head, "logits_proj")


LANGUAGE_MODEL = StoredHead(
    name="lm", kind="pretraining", hf_class="XLNetLMHeadModel", hf_names={"lm/bias": "lm_loss.bias"}
)


def fixed_heads() -> list[StoredHead]:
    """Returns all heads but the classifiers', each of which is named after its data."""
    return [LANGUAGE_MODEL, *(head for kind in BUILT_IN_TASKS for head in built_in_entry(kind).heads)]


def head_named(name: str | None) -> StoredHead | None:
    if name and name.startswith(("classification_", "regression_")):
        return StoredHead(
            name=name,
            kind="classification",
            hf_class="XLNetForSequenceClassification",
            hf_names=pooled_names(name),
            is_pooled=True,
            has_labels=True,
            implies={"head": name, "problem": "regression" if name.startswith("regression_") else "classes"},
        )
    return next((head for head in fixed_heads() if head.name == name), None)


def head_of(task: Mapping[str, Any]) -> StoredHead | None:
    """Returns the head that a description names, or else the first of its kind."""
    if task.get("head"):
        return head_named(str(task["head"]))
    return next((head for head in fixed_heads() if head.kind == task.get("kind")), None)


def fine_tuned_heads(weights: Mapping[str, Any]) -> dict[str, StoredHead]:
    """Returns the heads among `weights` that each serve one fine-tuning task, by name."""
    names = sorted({name.partition("/")[0] for name in weights if name.endswith("/bias")})
    return {head.name: head for head in map(head_named, names) if head and head is not LANGUAGE_MODEL}
