"""Runs a model over data to evaluate or predict. No data is tokenized twice, and no step compiled twice."""

import dataclasses
import logging
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xlnet.arrays import Arrays
from xlnet.errors import InputError
from xlnet.lazy_tensorflow import out_of_memory_errors
from xlnet.training.config import RunConfig
from xlnet.training.memory import Budget
from xlnet.training.predict_step import PredictStep
from xlnet.training.task import Batches, Input, Mode, Task

log = logging.getLogger(__name__)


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

    def start_over(self, budget: Budget) -> None:
        """Takes the budget of a model that was just built."""
        self._budget, self._steps, self.last_evaluation = budget, {}, None

    def prepare(self, data: Input, mode: Mode = "eval") -> tuple[Batches, PredictStep]:
        by_mode = self._batches.setdefault(data, {})
        if mode not in by_mode:
            by_mode[mode] = self._budget.fitted(self._make_batches(data, mode))
        batch_size = by_mode[mode].batch_size
        if batch_size not in self._steps:
            self._steps[batch_size] = PredictStep(self._task, self._run, batch_size)
        return by_mode[mode], self._steps[batch_size]

    def in_training(self, data: Input, step: int) -> Pass:
        self.last_evaluation = Pass(data, [], *self._one_pass(data, "eval"), step)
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
            examples, outputs = self._one_pass(data, mode)
            members.append(outputs)
            if len(checkpoints) > 1 and "logits" not in members[0]:
                raise InputError("several checkpoints are combined by their logits, and this task has none.")
        outputs = members[0]
        if len(members) > 1:
            outputs["logits"] = np.mean([member["logits"] for member in members], axis=0)
        return Pass(data, checkpoints, examples, outputs)

    def _one_pass(self, data: Input, mode: Mode) -> tuple[Any, Arrays]:
        """Returns the examples and their outputs. If the device runs out of memory, it halves the batches."""
        while True:
            batches, predict_step = self.prepare(data, mode)
            try:
                return batches.examples, predict_step(
                    batches, "Evaluating" if mode == "eval" else "Predicting"
                )
            except out_of_memory_errors():
                engine, sizes = self._run.connect(), self._budget.smaller_sizes(batches)
                if len(sizes) == 1 or engine.processes > 1:
                    raise
                log.info("The device ran out of memory, so it now reads %d examples at a time.", sizes[1])
                self._batches[data][mode] = dataclasses.replace(
                    batches, batch_size=sizes[1] * engine.replicas
                )
