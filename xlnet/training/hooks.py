"""Code that runs between training steps."""

import abc
import logging
import math
import os
from collections.abc import Callable
from typing import Any

from xlnet.errors import InputError
from xlnet.settings import check_range
from xlnet.training.best_model import BestModel, find_metric
from xlnet.training.resuming import finished_otherwise
from xlnet.training.task import Batches, Input

log = logging.getLogger(__name__)


class HookContext:
    """What a hook can see of a run, and ask of it. Only an Estimator makes one.

    Attributes:
        step: The number of finished steps.
        train_steps: The step at which training ends.
        steps_per_epoch: The steps of one pass over the data, rounded up.
        loss: The last step's training loss; on a TPU, the mean over the last call. NaN before the first step.
    """

    def __init__(
        self,
        best: BestModel,
        steps: range,
        steps_per_epoch: int,
        prepare: Callable[[Input], tuple[Batches, object]],
        evaluate: Callable[[Input, int], dict[str, Any]],
    ) -> None:
        self.step, self.train_steps, self.loss = steps.start, steps.stop, math.nan
        self._prepare, self._evaluate = prepare, evaluate
        self.steps_per_epoch, self._best = steps_per_epoch, best
        self._should_save = self._should_stop = self._should_restore_best = False
        self._is_finished = False  # whether an earlier call took the last step, and saved the model

    def evaluate(self, data: Input) -> dict[str, Any]:
        """Returns the task's metrics on `data` for the present weights, and records them in `model_dir`."""
        return self._evaluate(data, self.step)

    def save(self) -> None:
        """Has a checkpoint of this step written, once all hooks have run."""
        self._should_save = True

    def stop(self) -> None:
        """Ends training after this step, with a checkpoint and a model folder."""
        self._should_stop = True


class Hook(abc.ABC):
    """Is called every `every` steps, and after the last. Pass instances to `Estimator.train`.

    A TPU's call ends at each of those steps, so choose a large `every` there. With several workers, each calls
    its own hooks, and all must ask the same of the context.
    """

    every: int = 1

    def before_training(self, context: HookContext) -> None:  # noqa: B027
        """Is called once, when the weights to start or resume from are in place."""

    @abc.abstractmethod
    def after_step(self, context: HookContext) -> None:
        """Does the hook's work."""


class Evaluate(Hook):
    """Evaluates during training, and can keep the best model in best/ inside `model_dir`.

    Args:
        data: What `task.input` returns for the held-out data.
        every: The steps between evaluations. By default, those of an epoch.
        metric_for_best_model: The metric that decides, such as "eval_accuracy". The task's `metric_directions` says
            which way is better.
        early_stopping_patience: Training ends after this many evaluations in a row without a better score. With no
            metric named, it goes by the task's first, as the flag does.
        restore_best: Whether a run with such a metric ends with the best weights, in the Estimator and in `model_dir`.
    """

    def __init__(
        self,
        data: Input,
        *,
        every: int | None = None,
        metric_for_best_model: str | None = None,
        early_stopping_patience: int | None = None,
        restore_best: bool = True,
    ) -> None:
        for name, value in (("every", every), ("early_stopping_patience", early_stopping_patience)):
            check_range(name, 1 if value is None else value, 1, None)
        self.data, self._every, self.metric = data, every, metric_for_best_model
        self.patience, self.restore_best = early_stopping_patience, restore_best

    def before_training(self, context: HookContext) -> None:
        self.every = self._every or context.steps_per_epoch
        batches, _ = context._prepare(self.data)  # so that bad data stops the run now
        if self.metric or self.patience:
            self.metric, self._sign = find_metric(context._best.task, self.metric)
            causes: dict[str, Any] = {
                "evaluation_data": batches.settings,
                "metric": self.metric.removeprefix("eval_"),
            }
            if self.restore_best and context._is_finished and not context._best.was_chosen_by(**causes):
                change = f"its model wasn't chosen by {self.metric} on this evaluation data"
                raise finished_otherwise(os.path.dirname(context._best.folder), [change])
            context._best.require(**causes)
            context._should_restore_best |= self.restore_best
        if context.step and (context.step % self.every == 0 or context.step == context.train_steps):
            self.after_step(context)  # it follows the checkpoint, so a kill may have cut it short

    def after_step(self, context: HookContext) -> None:
        metrics = context.evaluate(self.data)
        if not self.metric:
            return
        metric = self.metric if self.metric in metrics else f"eval_{self.metric}"
        if metric not in metrics:
            raise InputError(f"`metric_for_best_model` is {self.metric!r}; use one of {', '.join(metrics)}.")
        context._best.offer(context.step, metrics, metric, self._sign)
        # Counting from the best step needs no state, so it survives a resume.
        waited = (context.step - (context._best.step or 0)) // self.every
        if self.patience and waited >= self.patience and context.step < context.train_steps:
            log.info(
                "Stopping early at step %d: %s was best at step %s.", context.step, metric, context._best.step
            )
            context.stop()
