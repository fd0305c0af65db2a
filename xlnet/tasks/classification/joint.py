"""Several classification tasks on one backbone, with a head each (appendix A.3).

All examples are shuffled together, so each task comes up in proportion to its size. The classes are numbered
through all tasks, so an example's label also says whose head it is for.
"""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from xlnet.arrays import Arrays, Tensor, Tensors
from xlnet.errors import InputError
from xlnet.lazy import ops
from xlnet.symbols import MASKED_LOGIT
from xlnet.tasks.classification.builtin import find_task
from xlnet.tasks.classification.data import Dataset
from xlnet.tasks.classification.labels import Example, Labels
from xlnet.tasks.classification.task import ClassificationTask
from xlnet.tasks.finetuning import Prediction
from xlnet.training.task import Direction, Loss, Mode

MEAN_SCORE = "eval_mean"  # of each task's first metric


class _JointExamples(list[Example]):
    by_task: list[list[Example]]


@dataclasses.dataclass(kw_only=True, eq=False)
class JointTask(ClassificationTask):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cls_scope or self.formulation != "classes":
            name = "cls_scope" if self.cls_scope else "formulation"
            raise InputError(
                f"`{name}` is for a single task, and `task_name={self.task_name}` names several."
            )
        shared = {"predict_threshold": self.predict_threshold}
        self._parts = [
            ClassificationTask.from_setup(self.setup, {}, task_name=name, **shared)
            for name in self.task_name.split(",")
        ]
        self._task_of_label = np.repeat(
            range(len(self._parts)), [part.labels.outputs for part in self._parts]
        )

    @staticmethod
    def labels_of(task_name: str) -> Labels:
        tasks = [find_task(name) for name in task_name.split(",")]
        if len({task.paths["train"] for task in tasks}) < len(tasks):
            raise InputError(f"`task_name={task_name}` names one training set twice; leave one out.")
        for task in tasks:
            if task.labels.problem != "classes":
                raise InputError(
                    f"{task.name} has no classes, so it can't be trained jointly. Fine-tune on it afterwards."
                )
        return Labels("classes", tuple(f"{task.name}: {name}" for task in tasks for name in task.labels))

    @property
    def parts(self) -> Sequence[ClassificationTask]:
        return self._parts

    def describe_heads(self) -> dict[str, Any]:
        return {"heads": {part.head: part.describe_heads() for part in self.parts}}

    def loss(self, batch: Tensors, seed: Tensor) -> Loss:
        label, tasks = ops.cast(batch["label"], "int32"), ops.convert_to_tensor(self._task_of_label, "int32")
        is_own = ops.equal(ops.take(tasks, label)[:, None], tasks)
        logits = ops.where(is_own, self.model(batch, seed=seed), MASKED_LOGIT)
        losses = ops.sparse_categorical_crossentropy(label, logits, from_logits=True)
        return Loss(ops.sum(losses), ops.size(losses))

    def examples(self, data: Any, mode: Mode) -> _JointExamples:
        """Returns all tasks' examples in turn. One without a label gets its task's first."""
        if not (
            isinstance(data, Sequence)
            and len(data) == len(self.parts)
            and all(isinstance(each, Dataset) for each in data)
        ):
            raise InputError(f"joint training takes a list of Datasets, one for each of {self.task_name}.")
        joined = _JointExamples()
        joined.by_task = [part.examples(each, mode) for part, each in zip(self.parts, data, strict=True)]
        for number, examples in enumerate(joined.by_task):
            first = int(self._task_of_label.searchsorted(number))
            joined += [example._replace(label=first + (example.label or 0)) for example in examples]  # type: ignore[operator]
        return joined

    def adapt(self, examples: Any) -> None:
        for part, own in zip(self.parts, examples.by_task, strict=True):
            part.adapt(own)

    @functools.cached_property
    def metric_directions(self) -> Mapping[str, Direction]:
        directions: dict[str, Direction] = {MEAN_SCORE: "max"}
        for part in self.parts:
            directions |= _named(part, part.metric_directions)
        return directions

    def metrics(self, examples: Any, outputs: Arrays) -> dict[str, Any]:
        metrics, firsts = dict[str, Any](), []
        for part, own, logits in self._by_task(examples, outputs):
            scores = part.metrics(own, logits)
            firsts.append(scores[part.metric_names[0]])
            metrics |= _named(part, scores)
        return metrics | {MEAN_SCORE: float(np.mean(firsts))}

    def predictions(self, examples: Any, outputs: Arrays) -> list[Prediction]:
        return [
            each
            for part, own, logits in self._by_task(examples, outputs)
            for each in part.predictions(own, logits)
        ]

    def _by_task(
        self, examples: _JointExamples, outputs: Arrays
    ) -> Iterator[tuple[ClassificationTask, list[Example], Arrays]]:
        all_logits = np.split(outputs["logits"], np.cumsum([len(own) for own in examples.by_task])[:-1])
        for number, (part, own, logits) in enumerate(
            zip(self.parts, examples.by_task, all_logits, strict=True)
        ):
            yield part, own, {"logits": logits[:, self._task_of_label == number]}


def _named(part: ClassificationTask, by_metric: Mapping[str, Any]) -> dict[str, Any]:
    """Puts the task's name into those of its metrics."""
    return {
        name.replace("eval", f"eval_{part.task_name}", 1): by_metric[name] for name in part.metric_directions
    }
