"""Runs a task's `infer` on all replicas, and joins the outputs of all batches."""

import numpy as np

from xlnet.arrays import Arrays, Tensors, checked_finite, join
from xlnet.lazy import ops
from xlnet.progress import progress_bar
from xlnet.training.config import RunConfig
from xlnet.training.task import Batches, Task, check_batch_size


class PredictStep:
    def __init__(self, task: Task, run: RunConfig, batch_size: int) -> None:
        self.engine = engine = run.connect()
        replica_batch_size = engine.replica_batch_size(batch_size)
        check_batch_size(task, replica_batch_size)
        self.state = engine.recurrent_state(task.initial_state(replica_batch_size))
        self._infer = engine.compile_part(task.infer)
        weights = [weight.variable for weight in task.weights.values()]
        self.one_step = engine.compile_prediction(self._step, weights, [*self.state.variables.values()])

    def __call__(self, batches: Batches, description: str) -> Arrays:
        """Returns the outputs for all examples, sorted by their `index` if the batches have one."""
        self.state.clear()
        parts = []
        with progress_bar(description, total=batches.size, unit="example", leave=False) as bar:
            for batch in self.engine.distribute(batches.read, batches.batch_size):
                outputs = self.one_step(batch)
                is_real = outputs.pop("is_real").astype(bool)
                parts.append({name: value[is_real] for name, value in outputs.items()})
                bar.update(is_real.sum())
        outputs = checked_finite(join(parts))
        order = np.argsort(outputs.pop("index")) if "index" in outputs else slice(None)
        return {name: values[order] for name, values in outputs.items()}

    def _step(self, batch: Tensors) -> Tensors:
        state = self.state.read()
        outputs = dict(self._infer({**batch, **state}))
        self.state.write({name: outputs.pop(name) for name in state})
        # Workers can't gather booleans.
        return outputs | {
            name: ops.cast(batch[name], "int32") for name in ("is_real", "index") if name in batch
        }
