"""What the rest of the program knows of a fine-tuning task, and which task a stored model is for."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xlnet import files
from xlnet.arrays import Arrays, Tensors
from xlnet.errors import InputError
from xlnet.modeling.checkpoints.heads import StoredHead, fine_tuned_heads, head_of
from xlnet.modeling.checkpoints.native import with_reading
from xlnet.registry import BUILT_IN_TASKS, built_in_entry
from xlnet.settings import check_choice, fields_in
from xlnet.tasks.base import XLNetTask
from xlnet.tasks.finetuning import IMPORTED_CLASSES, FineTuningTask
from xlnet.tasks.finetuning_config import FineTuningConfig
from xlnet.tasks.setup import ModelOverrides, ModelSetup, opened
from xlnet.tasks.signatures import TextSignature


def _as_json(prediction: Any) -> str:
    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else getattr(value, "__dict__", str(value))

    return json.dumps(prediction, default=plain)


def _write_json_lines(task: FineTuningTask, folder: str, data: Any, predictions: Sequence[Any]) -> list[str]:
    path = os.path.join(folder, "predictions.jsonl")
    files.write_bytes(path, "".join(_as_json(each) + "\n" for each in predictions).encode())
    return [path]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Entry:
    """A task with its flags, reader, output files and exports. A user's task gets these defaults.

    Attributes:
        config: The flags that name its files, and how those are read.
        defaults: For flags that it shares with other tasks.
        heads: How its heads are named in stored models.
        write_predictions: `(task, folder, data, predictions)` writes the output files, and returns their paths.
        output_files: A pattern for the names of those, which `overwrite_model_dir` deletes.
        columns: `(prediction)` returns the cells that `xlnet predict` adds to a row, by name.
        mistakes: `(task, examples, outputs)` returns a header and the rows of mistakes.tsv, and warns of failure.
        serve: `(task, inputs)` returns a SavedModel's outputs for token ids.
        text_signatures: `(task, tokenizer, from_ids)` returns a SavedModel's signatures that take strings.
        onnx_outputs: `(task, heads)` adds the head to an ONNX graph, and returns the outputs of `infer`.
    """

    task: type[FineTuningTask]
    config: type[FineTuningConfig] = FineTuningConfig
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    heads: Sequence[StoredHead] = ()
    write_predictions: Callable[..., list[str]] = _write_json_lines
    output_files: str = r"predictions\.(jsonl|tsv|conll)"
    columns: Callable[[Any], dict[str, Any]] = lambda each: {"prediction": json.loads(_as_json(each))}
    mistakes: Callable[..., list[Sequence[Any]]] = lambda task, examples, outputs: []
    serve: Callable[..., Tensors] = lambda task, inputs: task.infer(inputs)
    text_signatures: Callable[..., dict[str, TextSignature]] = lambda task, tokenizer, from_ids: {}
    onnx_outputs: Callable[..., Any] | None = None


def entry_of(task: str | FineTuningTask | type[FineTuningTask]) -> Entry:
    """Returns the entry of a task, of its class, or of a built-in task's name."""
    if isinstance(task, FineTuningTask):
        task = type(task)
    if not (isinstance(task, type) and issubclass(task, FineTuningTask)):
        check_choice("task", task, BUILT_IN_TASKS)
        return built_in_entry(task)
    if task.kind in BUILT_IN_TASKS:
        return dataclasses.replace(built_in_entry(task.kind), task=task)
    return Entry(task=task)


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
