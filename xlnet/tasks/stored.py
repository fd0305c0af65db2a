"""Which task a stored model is for."""

from collections.abc import Mapping
from typing import Any

from xlnet.arrays import Arrays
from xlnet.errors import InputError
from xlnet.modeling.checkpoints.heads import StoredHead, fine_tuned_heads, head_of
from xlnet.modeling.checkpoints.native import with_reading
from xlnet.registry import BUILT_IN_TASKS, built_in_entry
from xlnet.settings import fields_in
from xlnet.tasks.base import XLNetTask
from xlnet.tasks.finetuning import IMPORTED_CLASSES, FineTuningTask
from xlnet.tasks.setup import ModelOverrides, ModelSetup, opened


def stored_task(path: str) -> XLNetTask:
    """Returns the task that a model was last trained for."""
    from xlnet.tasks import pretraining

    stored = opened(path)
    described = stored.description.task
    if described.get("kind") != pretraining.Task.kind:
        task_type = _task_type(described, path)
        if task_type and "max_seq_length" in described:  # other formats say less
            return task_type.from_pretrained(stored)
        if fine_tuned := task_of_head(ModelOverrides().setup(stored), stored.read_weights()):
            return fine_tuned
    return pretraining.Task.from_pretrained(stored)


def task_of_head(
    setup: ModelSetup,
    weights: Arrays | None,
    *,
    head: str | None = None,
    max_seq_length: int | None = None,
    own: type[FineTuningTask] | None = None,
) -> FineTuningTask | None:
    """Returns the task that predicts with one fine-tuned head, an example at a time, or None if there is no head.

    Weights say what another format's description doesn't. An export has none, and its description says all.
    """
    assert setup.start is not None
    described, path = dict(setup.start.description.task), setup.start.path
    if reason := described.get("unread_head"):
        raise InputError(
            f"{path} has a head that we can't compute, because of {reason}. Its backbone can be fine-tuned, "
            "asked for vectors, or exported with `encoder`."
        )
    says_all = "max_seq_length" in described and has_one_head(described)
    if weights is not None and (head or not says_all):
        if not (chosen := _chosen_head(weights, head, described, path)):
            return None
        described = _about_head(chosen, described, weights)
    if not (task_type := own or _task_type(described, path)):
        return None
    described.pop("formulation", None)  # those compare the examples of a file
    pinned = fields_in(task_type, {"head": described["head"]}) if "head" in described else {}
    if "max_seq_length" not in described:  # another format's model, which may have read as many as any
        usual = {} if max_seq_length else {"max_seq_length": 512, "long_text": "memory"}
        described = with_reading(described if "reading" in described else described | {"reading": usual})
    if max_seq_length:
        pinned["max_seq_length"] = max_seq_length
    return task_type.from_setup(setup, described, **pinned)


def has_one_head(described: Mapping[str, Any]) -> bool:
    return "heads" not in described and described.get("head", "") is not None


def _task_type(described: Mapping[str, Any], path: str) -> type[FineTuningTask] | None:
    kind, name = described.get("kind"), described.get("class")
    if not name and kind != XLNetTask.kind:
        return built_in_entry(kind).task if kind in BUILT_IN_TASKS else None
    found = {module: each for (module, own), each in IMPORTED_CLASSES.items() if own == name}
    if len(found) == 1:
        return found.popitem()[1]
    remedy = (
        f"Import the class {name} first" if name and not found else "Give its class to xlnet.load as `task`"
    )
    raise InputError(f"{path} was trained for a task of your own. {remedy}.")


def _chosen_head(
    weights: Arrays, wanted: str | None, described: Mapping[str, Any], path: str
) -> StoredHead | None:
    heads = fine_tuned_heads(weights)
    if wanted:
        chosen = [head for name, head in heads.items() if wanted in (name, name.partition("_")[2])]
    else:
        chosen = [head for head in heads.values() if head == head_of(described)] or [*heads.values()]
    if len(chosen) > 1 or (wanted and not chosen):
        raise InputError(
            f"{path} has {f'no head {wanted!r}' if wanted else 'several heads'}. "
            f"Set `head` to one of: {', '.join(heads) or 'none, since it is only pretrained'}."
        )
    return chosen[0] if chosen else None


def _about_head(head: StoredHead, described: dict[str, Any], weights: Arrays) -> dict[str, Any]:
    """Returns the description that a model with this head alone would have."""
    by_head = described.pop("heads", None)  # of a jointly trained model
    own = by_head.get(head.name) if isinstance(by_head, dict) else None
    about = {"summary_type": "attn" if "pooling/query" in weights else "last", **head.task, **described}
    about |= own if isinstance(own, dict) else {}
    about |= {"kind": head.kind, "head": head.name, "use_summ_proj": "projection/kernel" in weights}
    if head.has_labels and not about.get("labels"):  # the release stores no names
        count = len(weights[f"{head.name}/bias"])
        is_one_number = about.get("problem") == "regression" and count == 1
        about["labels"] = [] if is_one_number else [str(number) for number in range(count)]
    return about
