"""Training as people see it: a progress bar, the log, metrics.jsonl and TensorBoard."""

import contextlib
import dataclasses
import functools
import json
import logging
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xlnet import files, json_files
from xlnet.engines.base import StepResult
from xlnet.lazy_tensorflow import tf
from xlnet.progress import progress_bar
from xlnet.training.config import STEPS_A_CALL
from xlnet.training.optimizer import OptimizerConfig

log = logging.getLogger(__name__)

METRICS_FILE = "metrics.jsonl"
RESULTS_FILE = "eval_results.json"
MISTAKES_FILE = "mistakes.tsv"
EVAL_FOLDER = "eval"
CURVE_POINTS = 100


@dataclasses.dataclass
class Interval:
    """Sums since the last report. Checkpoints hold them, so a resumed run reports the same means."""

    steps: int = 0
    loss: float = 0.0
    seconds: float = 0.0


class Reporter:
    def __init__(
        self,
        folder: str | None,
        steps: range,
        interval: Interval,
        every: int | None,
        schedule: OptimizerConfig,
    ) -> None:
        """`folder` is None on workers that don't write. `every` is the steps between points of the curve."""
        self.folder, self.interval, self.schedule = folder, interval, schedule
        self.every = every or min(max(round(steps.stop / CURVE_POINTS), 1), STEPS_A_CALL)
        self.logs_every = every or min(10 * self.every, STEPS_A_CALL // self.every * self.every)
        self.grad_norm = math.nan
        self.bar = progress_bar(
            "Training", total=steps.stop, initial=steps.start, unit="step", smoothing=0.05
        )
        self.clock = time.monotonic()
        _summary_writer.cache_clear()  # the files of an earlier run in this process may be gone
        if folder:  # steps past the checkpoint will be taken, and reported, again
            for each in (folder, os.path.join(folder, EVAL_FOLDER)):
                _keep_lines(os.path.join(each, METRICS_FILE), lambda step: step <= steps.start)

    def add(self, results: Sequence[StepResult], first_step: int) -> None:
        """Takes the results of one call, whose points of the curve are then written together."""
        seconds, self.clock = (time.monotonic() - self.clock) / len(results), time.monotonic()
        points = []
        for step, result in enumerate(results, first_step + 1):
            interval, self.grad_norm = self.interval, result.grad_norm
            interval.steps += 1
            interval.loss += result.loss
            interval.seconds += seconds
            if step % self.every == 0 or step == self.schedule.train_steps:
                points.append(self._point(step))
        speed = f", {result.tokens / seconds:,.0f} tokens/s" if result.tokens else ""
        self.bar.set_postfix_str(f"loss {interval.loss / interval.steps:.3f}{speed}", refresh=False)
        self.bar.update(len(results))
        self._write(points)

    def report(self, step: int) -> None:
        """Ends the curve of a run that stops between two points."""
        self._write([self._point(step)])

    def _point(self, step: int) -> dict[str, Any]:
        loss, seconds = self.interval.loss / self.interval.steps, self.interval.seconds
        self.interval, rate = Interval(), float(self.schedule.learning_rate_at(step - 1))
        if step % self.logs_every == 0:
            log.info("step %d: loss %.4f, rate %.3g, gradient norm %.3g", step, loss, rate, self.grad_norm)
        grad_norm = self.grad_norm if math.isfinite(self.grad_norm) else None  # a skipped float16 step
        return {"step": step, "loss": loss, "learning_rate": rate, "grad_norm": grad_norm, "seconds": seconds}

    def _write(self, points: list[dict[str, Any]]) -> None:
        if self.folder and points:
            path = os.path.join(self.folder, METRICS_FILE)
            with files.writing(path), files.open_file(path, "a") as file:
                file.write("".join(json.dumps(point) + "\n" for point in points))
            for point in points:
                write_summaries(self.folder, point["step"], point)

    def close(self) -> None:
        self.bar.close()


def write_results(folder: str, step: int, metrics: Mapping[str, Any]) -> None:
    json_files.write(os.path.join(folder, RESULTS_FILE), {**metrics, "global_step": step})
    folder = os.path.join(folder, EVAL_FOLDER)
    write_summaries(folder, step, metrics)
    scores = {name: value for name, value in metrics.items() if isinstance(value, float)}
    _keep_lines(os.path.join(folder, METRICS_FILE), lambda other: other != step, {"step": step, **scores})


def write_summaries(folder: str, step: int, values: Mapping[str, Any]) -> None:
    with files.writing(folder), _summary_writer(folder).as_default(step):
        for name, value in values.items():
            if isinstance(value, float):
                tf.summary.scalar(name, value)


@functools.cache
def _summary_writer(folder: str) -> "tf.summary.SummaryWriter":
    """Returns the one writer of a folder and process."""
    return tf.summary.create_file_writer(folder)


def _keep_lines(path: str, is_kept: Callable[[int], bool], *added: Mapping[str, Any]) -> None:
    """Rewrites a metrics file with the lines of some steps. A killed run may have left half a line."""
    if not (added or files.exists(path)):
        return
    lines = list(added)
    for line in files.read_bytes(path).splitlines() if files.exists(path) else ():
        with contextlib.suppress(ValueError, KeyError, TypeError):
            if is_kept(int((values := json.loads(line))["step"])):
                lines.append(values)
    lines.sort(key=lambda values: int(values["step"]))
    files.write_bytes(path, "".join(json.dumps(values) + "\n" for values in lines).encode())
