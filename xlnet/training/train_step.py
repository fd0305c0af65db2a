"""One update: gradients on each replica and micro-batch, their sum, and the optimizer."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from xlnet.arrays import Tensor, Tensors
from xlnet.engines.base import StepResult, Variable
from xlnet.errors import InputError
from xlnet.lazy import keras, ops
from xlnet.training.config import RunConfig
from xlnet.training.loss_scale import LossScale
from xlnet.training.optimizer import Gradients, Optimizer, OptimizerConfig
from xlnet.training.task import Loss, Task, check_batch_size

_SEED_MULTIPLIER = 0x2C9277B5  # odd, and large enough to carry each part into all 32 bits


class Sums(NamedTuple):
    """What adds up over micro-batches and replicas."""

    gradients: Gradients
    loss: Tensor
    size: Tensor


class TrainStep:
    def __init__(self, task: Task, optimizer: OptimizerConfig, run: RunConfig, batch_size: int) -> None:
        self.task, self.run, self.batch_size = task, run, batch_size
        self.engine = engine = run.connect()
        replica_batch_size = engine.replica_batch_size(batch_size)
        if replica_batch_size % run.grad_accum_steps:
            raise InputError(
                f"`grad_accum_steps={run.grad_accum_steps}` doesn't divide the {replica_batch_size} examples of "
                "each device; change it or the batch size."
            )
        check_batch_size(task, replica_batch_size // run.grad_accum_steps)
        self.state = engine.recurrent_state(task.initial_state(replica_batch_size))
        defaults: dict[str, Any] = {
            name: value for name, value in task.optimizer_defaults.items() if getattr(optimizer, name) is None
        }
        self.optimizer = Optimizer(
            dataclasses.replace(optimizer, **defaults), task.weights, engine, run.precision
        )
        self.loss_scale = LossScale(engine) if run.precision == "float16" else None
        self._frozen = [weight.variable for weight in task.weights.values() if weight.frozen]
        self._compute_gradients = engine.compile_part(self.compute_gradients)
        assigned = [*self.optimizer.variables, *self.variables.values(), *self.state.variables.values()]
        self._steps = engine.compile_training(self._step, self._frozen, assigned)

    @property
    def variables(self) -> Mapping[str, Variable]:
        """The optimizer's state."""
        return self.optimizer.slots | (self.loss_scale.variables if self.loss_scale else {})

    def __call__(
        self,
        batches: Iterator[Any],
        step: int,
        count: int = 1,
        *,
        should_stop: bool = False,
        should_save: bool = False,
    ) -> list[StepResult]:
        return self._steps(batches, step, count, np.array([should_stop, should_save], np.float32))

    def _step(self, batch: Tensors, step: Tensor, requests: Tensor) -> StepResult:
        seeds = _seeds(self.run, step, self.engine.replica_id())
        sums, state = self._accumulate(batch, self.state.read(), seeds)
        self.state.write(state)
        sums, requests = self.engine.all_reduce((sums, requests))
        loss, norm, is_finite = self._update(sums, step)
        tokens = ops.size(batch["token_ids"][0]) * self.batch_size if "token_ids" in batch else 0
        return StepResult(loss, norm, is_finite, ops.convert_to_tensor(tokens), requests[0], requests[1])

    def _accumulate(self, batch: Tensors, state: Tensors, seeds: Tensor) -> tuple[Sums, Tensors]:
        """Sums the gradients of the micro-batches, each of which has its own slots of the state."""
        count, together = self.run.grad_accum_steps, self.task.examples_kept_together
        if count == 1:
            return self._compute_gradients(batch, state, seeds[0])

        # Examples are dealt out in turn, so none leaves its device, and the number of devices changes no micro-batch.
        def dealt(x: Tensor) -> Tensor:
            by_turn = ops.reshape(x, (-1, count, together, *x.shape[1:]))
            return ops.reshape(ops.swapaxes(by_turn, 0, 1), (count, -1, *x.shape[1:]))

        def collected(x: Tensor) -> Tensor:
            by_turn = ops.reshape(x, (count, -1, together, *x.shape[2:]))
            return ops.reshape(ops.swapaxes(by_turn, 0, 1), (-1, *x.shape[2:]))

        batches, states = _map(dealt, (batch, state))

        def advance(index: Tensor, so_far: tuple[Sums, Tensors]) -> tuple[Sums, Tensors]:
            total, states = so_far
            sums, new_state = self._compute_gradients(*_map(lambda x: x[index], (batches, states, seeds)))
            at = ops.reshape(index, (1, 1))
            states = {name: ops.scatter_update(states[name], at, new_state[name][None]) for name in states}
            return _map(ops.add, total, sums), states

        zero = ops.zeros((), "float32")
        dense = [ops.zeros(tuple(variable.shape), "float32") for variable in self.optimizer.variables]
        total, states = self.engine.loop(count, advance, (Sums(Gradients(dense, zero), zero, zero), states))
        return total, _map(collected, states)

    def compute_gradients(self, batch: Tensors, state: Tensors, seed: Tensor) -> tuple[Sums, Tensors]:
        def scaled_loss(probe: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor, Tensors]]:
            with (
                self.task.measuring_lookups(probe) if self.optimizer.has_lookups else contextlib.nullcontext()
            ):
                loss = Loss(*self.task.loss({**batch, **state}, seed))
            scaled = loss.total * scale if self.loss_scale else loss.total
            return scaled, (loss.total, ops.cast(loss.size, "float32"), dict(loss.state))

        scale = self.loss_scale and ops.convert_to_tensor(self.loss_scale.scale)
        (total, size, new_state), lookup_squares, dense = self.engine.gradients(
            scaled_loss, ops.zeros((), "float32"), self.optimizer.variables, self._frozen
        )
        return Sums(Gradients(dense, lookup_squares), total, size), new_state

    def _update(self, sums: Sums, step: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        count = ops.maximum(sums.size, 1.0)
        norm = self.optimizer.update(
            sums.gradients, self.loss_scale.scale * count if self.loss_scale else count, step
        )
        is_finite = ops.isfinite(norm)
        if self.loss_scale:
            is_finite = self.loss_scale.update(is_finite)
        return sums.loss / count, norm, ops.cast(is_finite & ops.isfinite(sums.loss), "int32")


def _seeds(run: RunConfig, step: Tensor, replica: Tensor) -> Tensor:
    """Returns a seed for each micro-batch. It is plain arithmetic, which gives the same numbers on any engine."""
    seeds, multiplier = ops.zeros((), "uint32"), ops.convert_to_tensor(np.uint32(_SEED_MULTIPLIER))
    for part in (run.seed, step, replica, ops.arange(run.grad_accum_steps, dtype="int32")):
        seeds = (seeds + ops.cast(ops.convert_to_tensor(part), "uint32")) * multiplier
    return seeds


def _map(function: Any, *structures: Any) -> Any:
    return keras.tree.map_structure(function, *structures)
