"""One update: gradients on each replica and micro-batch, their sum, and the optimizer."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from xlnet.arrays import Tensors
from xlnet.errors import InputError
from xlnet.training import execution
from xlnet.training.config import RunConfig
from xlnet.training.loss_scale import LossScale
from xlnet.training.optimizer import Gradients, Optimizer, OptimizerConfig
from xlnet.training.recurrent_state import RecurrentState
from xlnet.training.task import Loss, Task

_SEED_MULTIPLIER = 0x2C9277B5  # odd, and large enough to carry each part into all 32 bits


class Sums(NamedTuple):
    """What adds up over micro-batches and replicas."""

    gradients: Gradients
    loss: tf.Tensor
    size: tf.Tensor


class StepResult(NamedTuple):
    loss: Any  # summed over the steps
    grad_norm: Any  # of the last step, before clipping
    finite_steps: Any  # fewer than were asked for if a loss or gradient wasn't finite
    tokens: Any  # in the last step's global batch, padding too
    # Stop and save requests are all-reduced with the gradients, so that every worker acts at the same step.
    should_stop: Any
    should_save: Any


class TrainStep:
    def __init__(self, task: Task, optimizer: OptimizerConfig, run: RunConfig, batch_size: int) -> None:
        self.task, self.run, self.devices = task, run, run.connect()
        replica_batch_size = self.devices.replica_batch_size(batch_size)
        if replica_batch_size % run.grad_accum_steps:
            raise InputError(
                f"`grad_accum_steps={run.grad_accum_steps}` doesn't divide the {replica_batch_size} examples of "
                "each device; change it or the batch size."
            )
        task.check_batch_size(replica_batch_size // run.grad_accum_steps)
        self.state = RecurrentState(self.devices.strategy, task.initial_state(replica_batch_size))
        defaults: dict[str, Any] = {
            name: value for name, value in task.optimizer_defaults.items() if getattr(optimizer, name) is None
        }
        with self.devices.strategy.scope():
            self.optimizer = Optimizer(dataclasses.replace(optimizer, **defaults), task.weights, run)
            self.loss_scale = LossScale() if run.precision == "float16" else None
        # The all-reduce can't be compiled off a TPU, so it stands between this and the optimizer's programs.
        self.compute_gradients = execution.compiler(run)(self._compute_gradients)
        self.one_step = execution.whole_step(self._one_step)
        self.many_steps = tf.function(self._many_steps, autograph=False)

    @property
    def variables(self) -> Mapping[str, tf.Variable]:
        """The optimizer's state."""
        return self.optimizer.slots | (self.loss_scale.variables if self.loss_scale else {})

    @property
    def runs_many_steps(self) -> bool:
        """A call to a TPU is costly. Elsewhere, one step a call keeps progress and signals prompt."""
        return self.devices.kind == "TPU"

    def __call__(
        self,
        batches: Iterator[Any],
        step: int,
        count: int = 1,
        *,
        should_stop: bool = False,
        should_save: bool = False,
    ) -> StepResult:
        first, requests = tf.constant(step), tf.constant([float(should_stop), float(should_save)])
        if self.runs_many_steps:
            result = self.many_steps(batches, first, tf.constant(count), requests)
        else:
            result = self.one_step(next(batches), first, requests)
        return StepResult(*(value.numpy().item() for value in result))

    def _many_steps(
        self, batches: Iterator[Any], first: tf.Tensor, count: tf.Tensor, requests: tf.Tensor
    ) -> Any:
        def advance(done: tf.Tensor, so_far: StepResult) -> tuple[tf.Tensor, StepResult]:
            result = self._one_step(next(batches), first + done, requests)
            sums = {
                "loss": so_far.loss + result.loss,
                "finite_steps": so_far.finite_steps + result.finite_steps,
            }
            return done + 1, result._replace(**sums)

        def goes_on(done: tf.Tensor, so_far: StepResult) -> tf.Tensor:
            return (done < count) & tf.equal(so_far.finite_steps, done)

        return tf.while_loop(
            goes_on, advance, (0, StepResult(0.0, 0.0, 0, 0, 0.0, 0.0)), parallel_iterations=1
        )[1]

    def _one_step(self, batch: Any, step: tf.Tensor, requests: tf.Tensor) -> StepResult:
        strategy = self.devices.strategy
        result = strategy.run(self._on_replica, (batch, step, requests))
        return StepResult(*(strategy.experimental_local_results(value)[0] for value in result))

    def _on_replica(self, batch: Tensors, step: tf.Tensor, requests: tf.Tensor) -> StepResult:
        context = tf.distribute.get_replica_context()
        seeds = _seeds(self.run, step, context.replica_id_in_sync_group)
        sums, state = self._accumulate(batch, self.state.read(), seeds)
        self.state.write(state)
        if self.devices.replicas > 1:
            sums, requests = context.all_reduce("sum", (sums, tf.identity(requests)))
        loss, norm, is_finite = self._update(sums, step)
        tokens = tf.size(batch.get("token_ids", [])) * self.devices.replicas
        return StepResult(loss, norm, is_finite, tokens, requests[0], requests[1])

    def _accumulate(self, batch: Tensors, state: Tensors, seeds: tf.Tensor) -> tuple[Sums, Tensors]:
        """Sums the gradients of the micro-batches, each of which has its own slots of the state."""
        micro_batches = self.run.grad_accum_steps
        if micro_batches == 1:
            return self.compute_gradients(batch, state, seeds[0])
        batches, states = tf.nest.map_structure(
            lambda x: tf.reshape(x, [micro_batches, -1, *x.shape[1:]]), (batch, state)
        )

        def advance(index: tf.Tensor, total: Sums, states: Tensors) -> tuple[tf.Tensor, Sums, Tensors]:
            part = tf.nest.map_structure(lambda x: x[index], (batches, states, seeds))
            sums, new_state = self.compute_gradients(*part)
            states = {
                k: tf.tensor_scatter_nd_update(states[k], [[index]], new_state[k][None]) for k in states
            }
            return index + 1, tf.nest.map_structure(tf.add, total, sums), states

        zeros = Sums(
            Gradients([tf.zeros(variable.shape) for variable in self.optimizer.variables], 0.0), 0.0, 0.0
        )
        _, total, states = tf.while_loop(
            lambda index, *_: index < micro_batches, advance, (0, zeros, states), parallel_iterations=1
        )
        return total, {name: tf.reshape(states[name], state[name].shape) for name in state}

    def _compute_gradients(self, batch: Tensors, state: Tensors, seed: tf.Tensor) -> tuple[Sums, Tensors]:
        variables = self.optimizer.variables
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(variables)
            loss = Loss(*self.task.loss({**batch, **state}, seed))
            scaled = loss.total * self.loss_scale.scale if self.loss_scale else loss.total
        gradients = tape.gradient(scaled, variables, unconnected_gradients="zero")
        return Sums(self.optimizer.densify(gradients), loss.total, tf.cast(loss.size, tf.float32)), dict(
            loss.state
        )

    def _update(self, sums: Sums, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        count = tf.maximum(sums.size, 1.0)
        norm = self.optimizer.update(
            sums.gradients, count * self.loss_scale.scale if self.loss_scale else count, step
        )
        is_finite = tf.math.is_finite(norm)
        if self.loss_scale:
            is_finite = self.loss_scale.update(is_finite)
        return sums.loss / count, norm, tf.cast(is_finite & tf.math.is_finite(sums.loss), tf.int32)


def _seeds(run: RunConfig, step: tf.Tensor, replica: tf.Tensor) -> tf.Tensor:
    """Returns a seed for each micro-batch. It is plain arithmetic, since random ops give other numbers under XLA."""
    seeds = tf.zeros((), tf.uint32)
    for part in (run.seed, step, replica, tf.range(run.grad_accum_steps)):
        seeds = (seeds + tf.cast(part, tf.uint32)) * tf.constant(_SEED_MULTIPLIER, tf.uint32)
    return seeds
