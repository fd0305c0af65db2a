"""One update: gradients on each replica and micro-batch, their sum, and the optimizer."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from xlnet.arrays import Tensor, Tensors
from xlnet.engines.base import StepResult, Variable
from xlnet.engines.micro_batch import MICRO_BATCH, MicroBatch
from xlnet.errors import InputError
from xlnet.lazy import keras, ops
from xlnet.training.config import RunConfig
from xlnet.training.loss_scale import LossScale
from xlnet.training.optimizer import Gradients, Optimizer, OptimizerConfig
from xlnet.training.task import Loss, Task, check_batch_size


class Sums(NamedTuple):
    """What adds up over micro-batches and replicas."""

    gradients: Gradients
    loss: Tensor
    size: Tensor


class Split(NamedTuple):
    """How a device takes its part of the batch. No result depends on it."""

    recompute: bool = False
    grad_accum_steps: int = 1

    def __str__(self) -> str:
        return f"`grad_accum_steps={self.grad_accum_steps}`" + " and `recompute`" * self.recompute


def possible_splits(task: Task, run: RunConfig, batch_size: int) -> list[Split]:
    """Returns those that agree with the settings that are given, the fastest first."""
    examples, given = run.connect().replica_batch_size(batch_size), run.grad_accum_steps
    if examples % (given or 1):
        raise InputError(
            f"`grad_accum_steps={given}` doesn't divide the {examples} examples of each device; change it or the "
            "batch size."
        )
    check_batch_size(task, examples // (given or 1))
    groups = examples // task.examples_kept_together
    counts = [given] if given else [count for count in range(1, groups + 1) if groups % count == 0]
    recomputing = (False, True) if task.recompute is None else (task.recompute,)
    return [Split(recompute, count) for recompute in recomputing for count in counts]


class TrainStep:
    """Its `split` may be changed until the first step."""

    def __init__(self, task: Task, optimizer: OptimizerConfig, run: RunConfig, batch_size: int) -> None:
        self.task, self.run, self.batch_size = task, run, batch_size
        self.engine = engine = run.connect()
        self.split = possible_splits(task, run, batch_size)[0]
        self.state = engine.recurrent_state(task.initial_state(engine.replica_batch_size(batch_size)))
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
        sums, state = self._accumulate(batch, self.state.read(), _seed(self.run, step))
        self.state.write(state)
        sums, requests = self.engine.all_reduce((sums, requests))
        loss, norm, is_finite = self._update(sums, step)
        tokens = ops.size(batch["token_ids"][0]) * self.batch_size if "token_ids" in batch else 0
        return StepResult(loss, norm, is_finite, ops.convert_to_tensor(tokens), requests[0], requests[1])

    def _accumulate(self, batch: Tensors, state: Tensors, seed: Tensor) -> tuple[Sums, Tensors]:
        """Sums the gradients of the micro-batches, each of which has its own slots of the state."""
        count, together = self.split.grad_accum_steps, self.task.examples_kept_together
        first = ops.convert_to_tensor(self.engine.replica_id() * _examples(batch), "int32")
        if count == 1:
            return self._compute_gradients(batch, state, seed, first)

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
            own = _map(lambda x: x[index], (batches, states))
            sums, new_state = self._compute_gradients(*own, seed, first + index * together)
            at = ops.reshape(index, (1, 1))
            states = {name: ops.scatter_update(states[name], at, new_state[name][None]) for name in states}
            return _map(ops.add, total, sums), states

        zero = ops.zeros((), "float32")
        dense = [ops.zeros(tuple(variable.shape), "float32") for variable in self.optimizer.variables]
        total, states = self.engine.loop(count, advance, (Sums(Gradients(dense, zero), zero, zero), states))
        return total, _map(collected, states)

    def compute_gradients(
        self, batch: Tensors, state: Tensors, seed: Tensor, first: Tensor
    ) -> tuple[Sums, Tensors]:
        """Returns those of a micro-batch, whose `first` example has that number in the global batch."""
        # Each has a seed of its own, for the randomness of a user's loss.
        offset, together = ops.cast(first, "uint32") * _multiplier(), self.task.examples_kept_together
        stride = together * self.split.grad_accum_steps
        part = MicroBatch(first, _examples(batch), together, stride, offset, self.split.recompute)

        def scaled_loss(probe: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor, Tensors]]:
            with (
                self.task.measuring_lookups(probe) if self.optimizer.has_lookups else contextlib.nullcontext()
            ):
                loss = Loss(*self.task.loss({**batch, **state}, seed + offset))
            scaled = loss.total * scale if self.loss_scale else loss.total
            return scaled, (loss.total, ops.cast(loss.size, "float32"), dict(loss.state))

        scale = self.loss_scale and ops.convert_to_tensor(self.loss_scale.scale)
        with MICRO_BATCH.set_to(part):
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


def _seed(run: RunConfig, step: Tensor) -> Tensor:
    """It is plain arithmetic, which gives the same numbers on any engine."""
    seed = ops.zeros((), "uint32")
    for part in (run.seed, step, 0, 0):  # stored runs go on with the masks that this gives
        seed = (seed + ops.cast(ops.convert_to_tensor(part), "uint32")) * _multiplier()
    return seed


def _multiplier() -> Tensor:
    """Returns an odd number that is large enough to carry a small one into all 32 bits."""
    return ops.convert_to_tensor(np.uint32(0x2C9277B5))


def _examples(batch: Tensors) -> int:
    return next(iter(batch.values())).shape[0]


def _map(function: Any, *structures: Any) -> Any:
    return keras.tree.map_structure(function, *structures)
