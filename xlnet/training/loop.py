"""The training loop: from the newest checkpoint up to an absolute step."""

import array
import dataclasses
import logging
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any

from xlnet.errors import DivergenceError, Preempted
from xlnet.training import guards
from xlnet.training.checkpoints import Checkpoints
from xlnet.training.config import STEPS_A_CALL
from xlnet.training.hooks import Hook, HookContext
from xlnet.training.profiling import Profiler
from xlnet.training.reporting import CURVE_POINTS, Reporter
from xlnet.training.train_step import TrainStep

log = logging.getLogger(__name__)

SECONDS_BETWEEN_SAVES = 600  # unless save_steps is set
_STEPS_TO_JUDGE = 20


class TrainingLoop:
    def __init__(
        self,
        train_step: TrainStep,
        checkpoints: Checkpoints,
        reporter: Reporter,
        hooks: Sequence[Hook],
        context: HookContext,
    ) -> None:
        self.train_step, self.checkpoints, self.reporter = train_step, checkpoints, reporter
        self.hooks, self.context = hooks, context
        self.run, self.engine = train_step.run, train_step.engine
        self.saved_at = time.monotonic()

    def run_steps(self, batches: Iterator[Any], steps: range) -> int:
        """Takes the steps, or fewer if a hook stops the run, and returns the step that it reached."""
        step, losses = steps.start, array.array("f")
        folder = self.run.model_dir if self.engine.is_chief else None
        with (
            guards.deferred_stop() as stop,
            Profiler(self.engine, folder, self.run.profile_steps, steps) as profiler,
        ):
            while step < steps.stop and not self.context._should_stop:
                profiler.before(step)
                requests = {"should_stop": stop.is_set(), "should_save": self._save_is_due()}
                count = self._steps_until_pause(step, steps, profiler.steps)
                if any(requests.values()) and self.engine.processes == 1:  # the others don't know of them yet
                    count = 1
                results = self.train_step(batches, step, count, **requests)
                for number, result in enumerate(results, step + 1):
                    if not result.is_finite:
                        raise DivergenceError(
                            f"the loss or its gradient is not finite at step {number}, so the run has stopped. "
                            "Its checkpoints are from before that. Lower `learning_rate`, and set "
                            "`allow_changed_settings` to resume from the newest."
                        )
                self.reporter.add(results, step)
                losses.extend(each.loss for each in results)
                step += count
                is_last = step == steps.stop
                is_save_step = self.run.save_steps and step % self.run.save_steps == 0
                is_saved = bool(is_last or is_save_step or result.should_save or result.should_stop)
                if is_saved:
                    self._save(step)
                if result.should_stop and not is_last:
                    log.info("Stopped and saved at step %d. The same command resumes the run.", step)
                    self.engine.wait_for_all()  # no worker may leave while the chief writes
                    raise Preempted
                self._call_hooks(step, statistics.fmean(losses[-count:]), is_saved=is_saved)
        last_loss = statistics.fmean(losses[-max(step // CURVE_POINTS, 1) :])
        log.info("Training ends at step %d with a loss of %.4f.", step, last_loss)
        if not steps.start and step >= _STEPS_TO_JUDGE:
            _warn_if_flat(losses)
        return step

    def _call_hooks(self, step: int, loss: float, *, is_saved: bool) -> None:
        context = self.context
        context.step, context.loss, context._should_save = step, loss, False
        for hook in self.hooks:
            if step == context.train_steps or step % hook.every == 0:
                hook.after_step(context)
        if context._should_stop and self.reporter.interval.steps:
            self.reporter.report(step)
            self._save(step)
        elif (context._should_stop or context._should_save) and not is_saved:
            self._save(step)

    def _steps_until_pause(self, step: int, *ranges: range) -> int:
        periods = (
            self.run.iterations or STEPS_A_CALL,
            self.run.save_steps,
            *(hook.every for hook in self.hooks),
        )
        ends = [end - step for steps in ranges for end in (steps.start, steps.stop) if end > step]
        pauses = [period - step % period for period in periods if period]
        return int(min(self.engine.max_steps_per_call, *ends, *pauses))

    def _save_is_due(self) -> bool:
        return not self.run.save_steps and time.monotonic() - self.saved_at > SECONDS_BETWEEN_SAVES

    def _save(self, step: int) -> None:
        self.engine.gather(weight.variable for weight in self.train_step.task.weights.values())
        self.train_step.task.check_weights(step)
        metadata = {"interval": dataclasses.asdict(self.reporter.interval)}
        self.checkpoints.save(step, metadata)
        self.saved_at = time.monotonic()


def _warn_if_flat(losses: Sequence[float]) -> None:
    fifth = max(len(losses) // 5, 1)
    first, last = statistics.fmean(losses[:fifth]), statistics.fmean(losses[-fifth:])
    if first - last < 0.02 * abs(first):
        log.warning(
            f"The loss has hardly moved: {first:.3f} in the first fifth of the run, and {last:.3f} in the last. "
            "Try another `learning_rate`, ten times higher or lower, with `warmup_ratio=0.1`, or more steps."
        )
