"""A checkpoint holds the whole run. The data position and dropout follow from its step."""

import contextlib
import dataclasses
import json
import logging
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from xlnet import files, tf_checkpoints
from xlnet.engines.base import RecurrentState, Variable
from xlnet.errors import InputError
from xlnet.training.config import RunConfig
from xlnet.training.resuming import AFRESH, START, changed_settings
from xlnet.training.task import Batches
from xlnet.training.train_step import TrainStep

log = logging.getLogger(__name__)

_STATE_SCOPE = "state/"
_METADATA_KEY = "notes"
_TIMED_CHECKPOINTS_KEPT = 2


class Checkpoints:
    """The files model.ckpt-STEP in `model_dir`."""

    def __init__(
        self,
        run: RunConfig,
        variables: Mapping[str, Variable],
        state: RecurrentState,
        settings: Mapping[str, Any],
    ) -> None:
        assert run.model_dir is not None
        self.folder, self.run, self.engine = run.model_dir, run, run.connect()
        self.variables, self.state = variables, state
        self.settings = json.loads(json.dumps(settings))
        self.timed_steps: list[int] = []  # of the checkpoints that no `save_steps` asked for
        self.changes: list[str] = []  # from the settings of the restored checkpoint

    @classmethod
    def of(cls, train_step: TrainStep, batches: Batches) -> "Checkpoints":
        task, run = train_step.task, train_step.run
        variables = {
            tf_checkpoints.WEIGHTS_SCOPE + name: each.variable
            for name, each in task.weights.items()
            if each.is_saved
        }
        # Users' checkpoints hold these names, and a name that one lacks goes unchecked.
        settings = task.settings() | dataclasses.asdict(train_step.optimizer.config)
        settings |= {"train_batch_size": batches.batch_size, "seed": run.seed, **batches.settings}
        return cls(run, {**variables, **train_step.variables}, train_step.state, settings)

    def save(self, step: int, metadata: Mapping[str, Any]) -> None:
        """`metadata` are JSON values that `restore` gives back. Every worker must call this."""
        self.engine.gather(self.variables.values())
        slots = self.state.gather() if self.state.can_be_saved else {}
        state = {_STATE_SCOPE + name: value for name, value in slots.items()}
        if not self.state.can_be_saved:
            self.state.clear()  # so that the run goes on from here as a resumed one would
        if not self.engine.is_chief:
            return
        if not self.run.save_steps:
            self.timed_steps = sorted({*self.timed_steps, step})
        own = {"settings": self.settings, "timed_steps": self.timed_steps, "chosen": self.run.chosen}
        header = {
            tf_checkpoints.VERSION_KEY: tf_checkpoints.RUN_FORMAT_VERSION,
            _METADATA_KEY: json.dumps({**metadata, **own}),
        }
        tf_checkpoints.write(
            os.path.join(self.folder, f"model.ckpt-{step}"), {**header, **self.variables, **state}
        )
        if self.run.max_save:
            for prefix in list(tf_checkpoints.numbered(self.folder).values())[: -self.run.max_save]:
                tf_checkpoints.remove(prefix)
        elif old := self.timed_steps[:-_TIMED_CHECKPOINTS_KEPT]:
            for prefix in filter(None, map(tf_checkpoints.numbered(self.folder).get, old)):
                tf_checkpoints.remove(prefix)
            del self.timed_steps[: len(old)]

    def restore(self) -> tuple[int, dict[str, Any]] | None:
        """Restores the newest valid checkpoint, and returns its step and metadata. Every worker must call this."""
        damaged, step, metadata = [], 0, None
        for number, prefix in reversed(tf_checkpoints.numbered(self.folder).items()):
            try:
                step, metadata = number, self._restore(prefix)
                break
            except tf_checkpoints.DamagedCheckpointError as error:
                log.warning("%s Trying the checkpoint before it.", str(error).rpartition(" Copy")[0])
                damaged.append(prefix)
        if len(steps := self.engine.from_all_workers(step)) > 1:
            raise InputError(
                f"the hosts find different checkpoints in {self.folder}, of steps {sorted(steps)}. "
                "Put `model_dir` in a bucket or on a disk that they share."
            )
        if metadata is not None:
            if self.engine.is_chief:
                self._clear_away(damaged)
            self.timed_steps = metadata.pop("timed_steps", [])
            return step, metadata
        if damaged:
            raise InputError(
                f"every checkpoint in {self.folder} is damaged. Restore one from a copy, "
                "or choose another `model_dir` to start again."
            )
        return None

    def resumable_step(self) -> int | None:
        """Returns the step of the newest checkpoint, once its settings are checked. Nothing is loaded."""
        numbered = tf_checkpoints.numbered(self.folder)
        if not numbered:
            return None
        self._checked_metadata(numbered[max(numbered)])
        return max(numbered)

    def _checked_metadata(self, prefix: str) -> dict[str, Any]:
        if not tf_checkpoints.is_native(prefix):
            raise InputError(
                f"{prefix} is a checkpoint of the 2019 release, whose run can't be resumed. "
                "Start from its weights with `init_checkpoint` and a new `model_dir`."
            )
        metadata = _metadata_of(prefix)
        metadata.pop("chosen", None)
        self._compare_settings(metadata.pop("settings"), int(prefix.rpartition("-")[2]))
        return metadata

    def _restore(self, prefix: str) -> dict[str, Any]:
        metadata, missing, state = self._checked_metadata(prefix), dict(self.variables), {}

        def use(name: str, array: np.ndarray) -> None:
            if name in self.variables and np.shape(array) == tuple(self.variables[name].shape):
                self.engine.load(self.variables[name], array)
                missing.pop(name, None)
            elif name.startswith(_STATE_SCOPE):
                state[name.removeprefix(_STATE_SCOPE)] = array

        tf_checkpoints.read_each(prefix, use)
        for name, variable in missing.items():
            raise InputError(f"{prefix} has no {name} of shape {variable.shape}; use a new `model_dir`.")
        try:
            if self.state.can_be_saved:
                self.state.scatter(state)
        except (KeyError, ValueError):
            raise InputError(
                f"{prefix} holds the memory of another batch shape; use a new `model_dir`."
            ) from None
        return metadata

    def _compare_settings(self, saved: Mapping[str, Any], step: int) -> None:
        start = self.settings.get("init_checkpoint")
        if saved.get("lora_rank") and self.settings.get("lora_rank"):  # its factors mean nothing otherwise
            if saved[START] != self.settings.get(START):
                raise InputError(
                    f"{self.folder} holds a run with LoRA on {saved['init_checkpoint']}, and {start} is another base "
                    "model. Name the same one with `init_checkpoint`, or choose another `model_dir`."
                )
            if saved["lora_alpha"] != self.settings["lora_alpha"]:
                raise InputError(
                    f"{self.folder} holds a run with `lora_alpha={saved['lora_alpha']}`, which can't change. {AFRESH}"
                )
        # The starting model is gone, or the run's own stands in for it.
        if start and (START not in self.settings or os.path.dirname(start) == self.folder.rstrip("/")):
            self.settings = {name: value for name, value in self.settings.items() if name != START}
            self.settings |= {name: saved[name] for name in (START, "init_checkpoint") if name in saved}
        self.changes = changed_settings(
            self.folder, saved, self.settings, step, self.run.allow_changed_settings
        )

    def _clear_away(self, damaged: list[str]) -> None:
        """Keeps damaged checkpoints from passing as the newest, and removes what a killed save left."""
        for prefix in damaged:
            files.rename(f"{prefix}.index", f"{prefix}.index.damaged")
        for name in files.listdir(self.folder):
            if ".tempstate" in name or name.endswith(files.PARTIAL_SUFFIX):
                path = os.path.join(self.folder, name)
                (files.remove_folder if files.is_folder(path) else files.remove)(path)


def newest_metadata(folder: str) -> dict[str, Any] | None:
    """Returns the `settings` of the run in a folder, and what was `chosen` for it, if there is such a run."""
    for prefix in reversed(tf_checkpoints.numbered(folder).values()):
        with contextlib.suppress(tf_checkpoints.DamagedCheckpointError):
            return _metadata_of(prefix) if tf_checkpoints.is_native(prefix) else None
    return None


def _metadata_of(prefix: str) -> dict[str, Any]:
    return json.loads(bytes(tf_checkpoints.read(prefix, _METADATA_KEY.__eq__)[_METADATA_KEY]))
