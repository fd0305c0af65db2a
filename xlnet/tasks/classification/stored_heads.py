"""How a stored model's classification heads are matched to a task: by the head's name, and by the labels' names."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from xlnet.arrays import Arrays
from xlnet.errors import InputError
from xlnet.tasks.classification.builtin import OWN_TASK
from xlnet.tasks.classification.labels import Labels, label_key, spelling

log = logging.getLogger(__name__)

Described = Mapping[str, Any]  # the `task` of a config.json

_MNLI_TASKS = ("mnli_matched", "mnli_mismatched", "ax")  # one training set, so one head serves all
_MNLI_HEADS = [f"classification_{name}" for name in _MNLI_TASKS]


def about_head(stored: Described, head: str) -> dict[str, Any]:
    """Returns what a description says of one head. A jointly trained model has an entry for each."""
    heads = stored.get("heads")
    if isinstance(heads, dict) and isinstance(heads.get(head), dict):
        return {**stored, **heads[head]}
    return dict(stored)


def joint_task_names(stored: Described) -> list[str]:
    heads = stored["heads"] if isinstance(stored["heads"], dict) else ()
    return [str(about_head(stored, head).get("task_name")) for head in heads]


def has_labels(stored: Described, names: Iterable[Any]) -> bool:
    """Returns whether the model has just these labels, in any order."""
    own = stored.get("labels")
    return isinstance(own, list) and sorted(_keys(own)) == sorted(_keys(names))


def stored_labels(
    stored: Described, names: Sequence[Any] | None = None, problem: str | None = None
) -> Labels:
    """Returns the model's labels. `names` replace its own, and `problem` counts where it states none."""
    kind, own = stored.get("problem", problem or "classes"), stored.get("labels")
    if kind == "regression" and not (own or names):
        return Labels(kind)
    if names is None and not (isinstance(own, list) and all(isinstance(name, str) for name in own)):
        raise InputError(
            "the model doesn't say what its labels are. If it was fine-tuned elsewhere, name them with `labels`, "
            "or its task with `task_name`; if it is only pretrained, train it first."
        )
    return Labels(kind, tuple(map(str, stored["labels"] if names is None else names)))


def what_still_holds(stored: Described, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the description, without what belongs to another task than that of `settings`."""
    labels, name = settings["labels"], stored.get("task_name")
    is_same = settings["task_name"] == name if "task_name" in settings else has_labels(stored, labels)
    is_same = is_same and stored.get("problem") == labels.problem
    dropped = set() if is_same else {"task_name", "is_pair", "columns"}
    if not (is_same and name and stored.get("head")) or "cls_scope" in settings:
        dropped.add("head")
    if not (is_same or "task_name" in settings):
        dropped.add("formulation")
    return {key: value for key, value in stored.items() if key not in dropped}


def source_of(head: str, weights: Arrays) -> str | None:
    """Returns the stored head that `head` starts from: the one of its name, or another of MNLI's."""
    candidates = [head, *_MNLI_HEADS] if head in _MNLI_HEADS else [head]
    return next((name for name in candidates if f"{name}/kernel" in weights), None)


def own_head(stored: Described, task_name: str) -> str | None:
    """Returns the head that a model was trained with, to predict for a task that it may not know."""
    trained_for = stored.get("task_name", task_name)
    if OWN_TASK not in (trained_for, task_name) and trained_for != task_name:
        log.warning("The model was trained for %s, and is now used for %s.", trained_for, task_name)
    return stored.get("head") and str(stored["head"])


def with_head(weights: Arrays, stored: Described, source: str | None, head: str, labels: Labels) -> Arrays:
    """Returns the weights with `source` as `head`, in the order of `labels`, or without it if it has others."""
    names = [name for name in weights if name.startswith(f"{source}/")]
    own = {f"{head}/{name.partition('/')[2]}": weights.pop(name) for name in names}
    columns = _columns_in(about_head(stored, source), labels) if source and own else None
    return (
        weights if columns is None else weights | {name: array[..., columns] for name, array in own.items()}
    )


def _columns_in(stored: Described, labels: Labels) -> list[int] | slice | None:
    names = stored.get("labels")
    ours, theirs = _keys(labels), _keys(names or ())
    if stored.get("problem", labels.problem) != labels.problem:
        return None
    if not stored or ours == theirs or (not ours and len(theirs) == 1):  # one number needs no name
        return slice(None)
    if sorted(ours) == sorted(theirs):
        return [theirs.index(key) for key in ours]
    if "task_name" in stored or len(theirs) not in (0, len(ours)):
        return None
    log.warning("The model's labels, %s, are taken to be %s in this order.", names or "unnamed", list(labels))
    return slice(None)


def _keys(names: Iterable[Any]) -> list[str]:
    """Case counts only where it alone tells two labels apart."""
    spellings = [spelling(str(name)) for name in names]
    keys = [*map(label_key, spellings)]
    return keys if len(set(keys)) == len(keys) else spellings
