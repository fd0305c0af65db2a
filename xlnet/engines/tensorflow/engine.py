"""Runs steps under a `tf.distribute` strategy."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from xlnet.arrays import Arrays, Tensors
from xlnet.engines import heap
from xlnet.engines.base import Engine, Function, StepResult, TrainSteps, Variable, Variables, host_slots
from xlnet.engines.tensorflow.recurrent_state import ReplicaState, gather_batch

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TensorFlowEngine(Engine):
    strategy: tf.distribute.Strategy = dataclasses.field(default_factory=tf.distribute.get_strategy)
    jit_compile: bool | None = None

    def distribute(self, read: Function, batch_size: int, **arguments: Any) -> Iterable[Any]:
        per_replica = self.replica_batch_size(batch_size)

        def read_on_host(context: tf.distribute.InputContext) -> tf.data.Dataset:
            slots = host_slots(batch_size, context.input_pipeline_id, context.num_input_pipelines)
            dataset = read(batch_size=batch_size, slots=slots, **arguments)
            if len(slots) > per_replica:
                dataset = dataset.rebatch(per_replica, drop_remainder=True)
            return dataset.prefetch(2 * len(slots) // per_replica)

        return self.strategy.distribute_datasets_from_function(read_on_host)

    def from_all_workers(self, number: int) -> set[int]:
        if self.processes == 1:
            return {number}
        numbers = self.strategy.run(lambda: tf.constant([number], tf.int64))
        return set(self.strategy.gather(numbers, axis=0).numpy().tolist())

    def memory_limit(self) -> float:
        if self.kind != "GPU":
            return super().memory_limit()
        from tensorflow.python.client import device_lib  # private, but nothing public tells a card's memory

        cards = [each.memory_limit for each in device_lib.list_local_devices() if each.device_type == "GPU"]
        return min(cards, default=super().memory_limit())

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return self.strategy.scope()

    def variable(self, shape: Sequence[int], value: float = 0, dtype: str = "float32") -> tf.Variable:
        with self.scope():
            return tf.Variable(tf.fill(tf.constant(shape, tf.int32), tf.cast(value, dtype)), trainable=False)

    def recurrent_state(self, initial: Tensors) -> ReplicaState:
        return ReplicaState(self.strategy, initial)

    def replica_id(self) -> tf.Tensor:
        return tf.distribute.get_replica_context().replica_id_in_sync_group

    def all_reduce(self, values: Any) -> Any:
        if self.replicas == 1:
            return values
        return tf.distribute.get_replica_context().all_reduce("sum", values)

    def gradients(
        self, function: Function, x: tf.Tensor, trained: Variables, frozen: Variables
    ) -> tuple[Any, tf.Tensor, list[tf.Tensor]]:
        sources = [x, *map(_unwrapped, trained)]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            scalar, more = function(x)
        gradients = tape.gradient(scalar, sources, unconnected_gradients="zero")
        of_x, *others = map(tf.convert_to_tensor, gradients)
        return more, of_x, others

    def loop(self, count: int, body: Function, carried: Any) -> Any:
        return tf.while_loop(
            lambda index, _: index < count,
            lambda index, carried: (index + 1, body(index, carried)),
            (0, carried),
            parallel_iterations=1,
        )[1]

    def compile_part(self, function: Function) -> Function:
        """The all-reduce can't be compiled off a TPU, so it stands between such parts."""
        # A TPU's strategy compiles each replica's whole step, and refuses a part that says jit_compile=False.
        jit_compile = None if self.kind == "TPU" else self.jit_compile is not False and self.can_compile
        return tf.function(function, jit_compile=jit_compile, autograph=False)

    def compile_update(self, rule: Function) -> Function:
        """One program for all weights takes seconds to compile. Any variable of its shape can stand for a handle."""

        @self.compile_part
        def update(handles: list[tf.Tensor], *arguments: Any) -> None:
            values = [tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32) for handle in handles]
            for handle, value in zip(handles, rule(values, *arguments), strict=True):
                tf.raw_ops.AssignVariableOp(resource=handle, value=value)

        return lambda variables, *arguments: update(
            [_unwrapped(each).handle for each in variables], *arguments
        )

    def compile_training(self, step: Function, read: Variables, assigned: Variables) -> TrainSteps:
        def on_replica(batch: Tensors, number: tf.Tensor, requests: tf.Tensor) -> StepResult:
            return step(batch, number, tf.identity(requests))

        def one_step(batch: Any, number: tf.Tensor, requests: tf.Tensor) -> tf.Tensor:
            result = self.strategy.run(on_replica, (batch, number, requests))
            values = [self.strategy.experimental_local_results(value)[0] for value in result]
            return tf.stack([tf.cast(value, tf.float32) for value in values])

        def many_steps(
            batches: Iterator[Any], first: tf.Tensor, count: tf.Tensor, requests: tf.Tensor
        ) -> Any:
            """The results gather on the host, so a curve of the loss needs no call of its own."""

            def advance(done: tf.Tensor, _: tf.Tensor, results: tf.Tensor) -> tuple[tf.Tensor, ...]:
                result = one_step(next(batches), first + done, requests)
                is_finite = StepResult(*tf.unstack(result)).is_finite > 0
                return done + 1, is_finite, tf.tensor_scatter_nd_update(results, [[done]], [result])

            def goes_on(done: tf.Tensor, is_finite: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
                return (done < count) & is_finite

            start = (0, True, tf.zeros([count, len(StepResult._fields)]))
            return tf.while_loop(goes_on, advance, start, parallel_iterations=1)[2]

        take_one, take_many = _as_graph(one_step), tf.function(many_steps, autograph=False)

        def steps(batches: Iterator[Any], first: int, count: int, requests: np.ndarray) -> list[StepResult]:
            if self.kind == "TPU":
                results = take_many(batches, tf.constant(first), tf.constant(count), tf.constant(requests))
            else:
                results = take_one(next(batches), tf.constant(first), tf.constant(requests))
            return [StepResult(*result) for result in np.atleast_2d(results.numpy()).tolist()]

        return steps

    def compile_prediction(
        self, step: Function, read: Variables, assigned: Variables
    ) -> Callable[[Any], Arrays]:
        @_as_graph
        def one_step(batch: Any) -> Tensors:
            return gather_batch(self.strategy, self.strategy.run(step, (batch,)))

        return lambda batch: {name: value.numpy() for name, value in one_step(batch).items()}

    def compile(self, function: Function, read: Variables, assigned: Variables = ()) -> Function:
        return tf.function(function, jit_compile=True, autograph=False)

    def trace(self, function: Function, read: Variables, assigned: Variables = ()) -> Function:
        """A plain graph serves all shapes."""

        def spec(array: np.ndarray) -> tf.TensorSpec:
            width = array.shape[-1] if array.dtype.kind == "f" and array.ndim > 1 else None  # of a vector
            return tf.TensorSpec([*[None] * (array.ndim - 1), width], array.dtype)

        @functools.cache
        def graph(**specs: tf.TensorSpec) -> Function:
            return tf.function(function, [specs], autograph=False)

        return lambda batch: graph(**{name: spec(array) for name, array in batch.items()})(batch)

    @property
    def can_compile(self) -> bool:
        return self.kind == "GPU" or xla_works_on_cpu()

    def planned_bytes(self, function: Function, read: Variables, *arguments: Any) -> int | None:
        from tensorflow.compiler.xla.service import hlo_pb2  # private, so only a plan depends on it

        compiled = tf.function(function, jit_compile=True, autograph=False)
        arguments = tf.nest.map_structure(tf.convert_to_tensor, arguments)
        if not xla_works_on_cpu():
            compiled.get_concrete_function(*arguments)
            return None
        lowered = compiled.experimental_get_compiler_ir(*arguments)
        program = hlo_pb2.HloProto.FromString(lowered(stage="optimized_hlo_proto_serialized"))
        return sum(allocation.size for allocation in program.buffer_assignment.buffer_allocations)

    def profiling(self, folder: str) -> contextlib.AbstractContextManager[Any]:
        return tf.profiler.experimental.Profile(folder)


@functools.cache
def xla_works_on_cpu() -> bool:
    """It doesn't in the tensorflow-tpu build."""
    try:
        tf.function(tf.square, jit_compile=True, autograph=False)(tf.ones(()))
    except tf.errors.OpError:
        log.warning("This build of TensorFlow can't compile for the CPU, so steps will be slower.")
        return False
    return True


def _as_graph(function: Function) -> Function:
    return heap.trimmed_as_it_grows()(tf.function(function, autograph=False))


def _unwrapped(variable: Variable) -> tf.Variable:
    return variable.value if isinstance(variable, keras.Variable) else variable
