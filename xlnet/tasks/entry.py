"""What the rest of the program knows of a fine-tuning task."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xlnet import files
from xlnet.arrays import Tensors
from xlnet.modeling.checkpoints.heads import StoredHead
from xlnet.registry import BUILT_IN_TASKS, built_in_entry
from xlnet.settings import check_choice
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.tasks.finetuning_config import FineTuningConfig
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
