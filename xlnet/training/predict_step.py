"""Runs a task's `infer` on all replicas, and joins the outputs of all batches."""

from typing import Any

import numpy as np
import tensorflow as tf

from xlnet.arrays import Arrays, Tensors, checked_finite, join
from xlnet.progress import progress_bar
from xlnet.training import execution
from xlnet.training.config import RunConfig
from xlnet.training.recurrent_state import RecurrentState, gather_batch
from xlnet.training.task import Batches, Task


class PredictStep:
    def __init__(self, task: Task, run: RunConfig, batch_size: int) -> None:
        self.devices = run.connect()
        replica_batch_size = self.devices.replica_batch_size(batch_size)
        task.check_batch_size(replica_batch_size)
        self.state = RecurrentState(self.devices.strategy, task.initial_state(replica_batch_size))
        self.infer = execution.compiler(run)(task.infer)
        self.one_step = execution.whole_step(self._one_step)

    def __call__(self, batches: Batches, description: str) -> Arrays:
        """Returns the outputs for all examples, sorted by their `index` if the batches have one."""
        self.state.clear()
        parts = []
        with progress_bar(description, total=batches.size, unit="example", leave=False) as bar:
            for batch in self.devices.distribute(batches.read, batches.batch_size):
                outputs = {name: value.numpy() for name, value in self.one_step(batch).items()}
                is_real = outputs.pop("is_real").astype(bool)
                parts.append({name: value[is_real] for name, value in outputs.items()})
                bar.update(is_real.sum())
        outputs = checked_finite(join(parts))
        order = np.argsort(outputs.pop("index")) if "index" in outputs else slice(None)
        return {name: values[order] for name, values in outputs.items()}

    def _one_step(self, batch: Any) -> Tensors:
        return gather_batch(self.devices.strategy, self.devices.strategy.run(self._on_replica, (batch,)))

    def _on_replica(self, batch: Tensors) -> Tensors:
        state = self.state.read()
        outputs = dict(self.infer({**batch, **state}))
        self.state.write({name: outputs.pop(name) for name in state})
        # Workers can't gather booleans.
        return outputs | {
            name: tf.cast(batch[name], tf.int32) for name in ("is_real", "index") if name in batch
        }
