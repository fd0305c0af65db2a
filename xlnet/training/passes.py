"""Runs a model over data to evaluate or predict. No data is tokenized twice, and no step compiled twice."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xlnet.arrays import Arrays
from xlnet.errors import InputError
from xlnet.training.config import RunConfig
from xlnet.training.predict_step import PredictStep
from xlnet.training.task import Batches, Input, Mode, Task


class Pass(NamedTuple):
    """The outputs of one pass over some data."""

    data: Input
    checkpoints: list[str]
    examples: Any
    outputs: Arrays
    training_step: int | None = None  # if a hook asked for it


class Passes:
    """The passes of one task's model. `make_batches` tokenizes data for a mode.

    Attributes:
        last_evaluation: A pass that a later call may use again. Whoever changes the weights clears it.
    """

    def __init__(self, task: Task, run: RunConfig, make_batches: Callable[[Input, Mode], Batches]) -> None:
        self._task, self._run, self._make_batches = task, run, make_batches
        self._batches = weakref.WeakKeyDictionary[Input, dict[Mode, Batches]]()
        self._steps: dict[int, PredictStep] = {}
        self.last_evaluation: Pass | None = None

    def forget_model(self) -> None:
        self._steps, self.last_evaluation = {}, None

    def prepare(self, data: Input, mode: Mode = "eval") -> tuple[Batches, PredictStep]:
        by_mode = self._batches.setdefault(data, {})
        if mode not in by_mode:
            by_mode[mode] = self._make_batches(data, mode)
        batch_size = by_mode[mode].batch_size
        if batch_size not in self._steps:
            self._steps[batch_size] = PredictStep(self._task, self._run, batch_size)
        return by_mode[mode], self._steps[batch_size]

    def in_training(self, data: Input, step: int) -> Pass:
        batches, predict_step = self.prepare(data)
        self.last_evaluation = Pass(data, [], batches.examples, predict_step(batches, "Evaluating"), step)
        return self.last_evaluation

    def done_before(self, data: Input, mode: Mode, checkpoints: list[str], step: int | None) -> Pass | None:
        """Returns the last evaluation if training ended with it, or if predictions follow it."""
        done = self.last_evaluation
        if done and done.data is data and done.checkpoints == checkpoints:
            is_last_of_training = done.training_step is not None and done.training_step == step
            if is_last_of_training or (mode == "predict" and done.training_step is None):
                return done._replace(training_step=None)
        return None

    def run(self, data: Input, mode: Mode, checkpoints: list[str], load: Callable[[str], None]) -> Pass:
        """Makes a pass with each checkpoint, or with the default weights, and averages their logits."""
        members = []
        for checkpoint in checkpoints or [""]:
            load(checkpoint)
            batches, predict_step = self.prepare(data, mode)
            members.append(predict_step(batches, "Evaluating" if mode == "eval" else "Predicting"))
            if len(checkpoints) > 1 and "logits" not in members[0]:
                raise InputError("several checkpoints are combined by their logits, and this task has none.")
        outputs = members[0]
        if len(members) > 1:
            outputs["logits"] = np.mean([member["logits"] for member in members], axis=0)
        return Pass(data, checkpoints, batches.examples, outputs)
