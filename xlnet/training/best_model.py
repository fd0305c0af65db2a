"""The folder best/ in `model_dir`: the model that has scored best in this run, on this data."""

import hashlib
import json
import logging
import math
import os
from collections.abc import Mapping
from typing import Any

from xlnet import files, json_files
from xlnet.engines.base import Engine
from xlnet.errors import InputError
from xlnet.symbols import WEIGHTS_FILE
from xlnet.training.reporting import RESULTS_FILE
from xlnet.training.task import Task

log = logging.getLogger(__name__)

SCORE_FILE = "score_to_beat.json"  # a file of its own, so that it outlives restarts and later evaluations
# A task needn't declare these.
_USUAL_DIRECTIONS = dict.fromkeys(("accuracy", "f1", "precision", "recall"), "max")
_USUAL_DIRECTIONS |= dict.fromkeys(("loss", "perplexity", "error", "mse", "rmse", "mae"), "min")


def find_metric(task: Task, name: str | None) -> tuple[str, int]:
    """Returns the name of a metric, by default the task's first, and 1 if more is better or else -1."""
    declared = task.metric_directions
    if not (name := name or next(iter(declared), None)):
        raise InputError("`early_stopping_patience` needs `metric_for_best_model`, the metric to go by.")
    plain = name.removeprefix("eval_")
    name = next((each for each in (name, f"eval_{plain}", plain) if each in declared), name)
    direction = declared.get(name) if declared else _USUAL_DIRECTIONS.get(plain)
    if direction not in ("max", "min"):
        remedy = f"use one of {', '.join(declared)}"
        if name in declared or not declared:
            remedy = f'say which way is better in the task: metric_directions = {{"{name}": "max"}}, or "min"'
        raise InputError(f"`metric_for_best_model` is {name!r}; {remedy}.")
    return name, 1 if direction == "max" else -1


class BestModel:
    """Every worker follows the score to beat, so that all stop together. Only the chief writes."""

    def __init__(self, task: Task, model_dir: str, engine: Engine) -> None:
        self.task, self.folder, self.engine = task, os.path.join(model_dir, "best"), engine
        self._staging, self._previous = (
            os.path.join(model_dir, name) for name in ("next_best", "previous_best")
        )
        self._causes: dict[str, str] = {}
        if engine.is_chief:
            _move(self._staging, self.folder)  # what a killed run had staged
        engine.wait_for_all()
        path = os.path.join(self.folder, SCORE_FILE)
        self._to_beat: dict[str, Any] = json_files.read(path) if files.exists(path) else {}
        engine.wait_for_all()  # the chief may go on to move it

    @property
    def step(self) -> int | None:
        return self._to_beat.get("global_step")

    def was_chosen_by(self, **causes: Any) -> bool:
        """Returns whether there is a best model, and `require` would keep it."""
        stored = self._to_beat.get("data", {})
        return bool(self._to_beat) and all(
            stored.get(name, _digest(value)) == _digest(value) for name, value in causes.items()
        )

    def require(self, *, is_new_run: bool = False, **causes: Any) -> None:
        """Sets the model aside if it was trained or scored on other data than these JSON values stand for."""
        self._causes |= {name: _digest(value) for name, value in causes.items()}
        if is_new_run or not self.was_chosen_by(**causes):
            if self._to_beat and self.engine.is_chief:
                log.info(
                    "%s is from another run, metric or data, and is moved to %s.", self.folder, self._previous
                )
                _move(self.folder, self._previous)
            self._to_beat = {}

    def offer(self, step: int, metrics: Mapping[str, Any], metric: str, sign: int) -> None:
        """Keeps the task's present model, if `sign` times its score is higher."""
        if not sign * metrics[metric] > sign * self._to_beat.get(metric, -sign * math.inf):
            return
        self._to_beat = {metric: metrics[metric], "global_step": step, "data": self._causes}
        self.engine.gather(weight.variable for weight in self.task.weights.values())
        if self.engine.is_chief:
            json_files.write(os.path.join(self._staging, RESULTS_FILE), {**metrics, "global_step": step})
            json_files.write(os.path.join(self._staging, SCORE_FILE), self._to_beat)
            self.task.save(self._staging, step)
            _move(self._staging, self.folder)
            log.info("That is the best %s so far, and its model is kept in %s.", metric, self.folder)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def _move(source: str, folder: str) -> None:
    # The weights are written last, so a folder that has them is complete.
    for name in files.listdir(source):
        if name == WEIGHTS_FILE or name.endswith(".index"):
            files.publish(source, folder, last=name)
    if files.exists(source):
        files.remove_folder(source)
