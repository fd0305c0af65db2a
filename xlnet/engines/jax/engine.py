"""Runs steps on a mesh of JAX's devices."""

import contextlib
import dataclasses
import weakref
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from typing import Any

import jax
import keras
import numpy as np

from xlnet.arrays import Arrays, Tensors
from xlnet.engines import heap
from xlnet.engines.base import Engine, Function, StepResult, TrainSteps, Variable, Variables, host_slots
from xlnet.engines.jax.placement import Placement, gathered, placed
from xlnet.engines.jax.program import Program, device_errors, with_values
from xlnet.engines.jax.recurrent_state import ShardedState
from xlnet.errors import InputError


@dataclasses.dataclass(frozen=True, kw_only=True)
class JaxEngine(Engine):
    tpu_steps_per_call = 16  # they are queued without waiting, so the TPU is idle only between calls
    compiles_every_shape = True

    placement: Placement
    _fills: MutableMapping[Any, jax.Array] = dataclasses.field(
        default_factory=weakref.WeakValueDictionary, compare=False
    )

    def distribute(self, read: Function, batch_size: int, **arguments: Any) -> Iterable[Any]:
        slots = host_slots(batch_size, jax.process_index(), jax.process_count())
        for batch in read(batch_size=batch_size, slots=slots, **arguments):
            yield {name: self.placement.from_hosts(_in_32_bits(name, value)) for name, value in batch.items()}

    @device_errors()
    def from_all_workers(self, number: int) -> set[int]:
        if self.processes == 1:
            return {number}
        return set(gathered(self.placement.from_each_device(np.int32(number))).tolist())

    def memory_limit(self) -> float:
        device = self.placement.mesh.local_devices[0]
        is_here = device.platform.upper() == self.kind  # a dry run may plan for others
        return (is_here and (device.memory_stats() or {}).get("bytes_limit")) or super().memory_limit()

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """Variables begin in the host's memory, since one device may have no room for them all."""
        try:
            return jax.default_device(jax.local_devices(backend="cpu")[0])
        except RuntimeError:  # JAX_PLATFORMS leaves the CPU out
            return contextlib.nullcontext()

    loading = scope

    def variable(self, shape: Sequence[int], value: float = 0, dtype: str = "float32") -> keras.Variable:
        """Until a step or a checkpoint gives them arrays of their own, like variables share one."""
        with self.scope():
            if (array := self._fills.get(key := (tuple(shape), value, dtype))) is None:
                array = self._fills[key] = jax.numpy.full(*key)
            return keras.Variable(array, dtype=dtype, trainable=False, autocast=False)

    def load(self, variable: Variable, array: np.ndarray) -> None:
        variable.assign(placed(np.asarray(array), self.placement.of_weight(variable.shape)))

    def recurrent_state(self, initial: Tensors) -> ShardedState:
        return ShardedState(self.placement, initial)

    @device_errors()
    def gather(self, variables: Iterable[Variable]) -> None:
        for variable in variables:
            if not variable.value.is_fully_addressable:
                whole = gathered(variable.value)
                with self.scope():
                    variable.assign(whole)

    def whole(self, x: jax.Array) -> jax.Array:
        return self.placement.whole(x)

    def gradients(
        self, function: Function, x: jax.Array, trained: Variables, frozen: Variables
    ) -> tuple[Any, jax.Array, list[jax.Array]]:
        constants = [variable.value for variable in frozen]

        def of_values(x: jax.Array, values: list[jax.Array]) -> Any:
            with with_values([*trained, *frozen], [*map(self.whole, values), *constants]):
                return function(x)

        values = [variable.value for variable in trained]
        (of_x, others), more = jax.grad(of_values, argnums=(0, 1), has_aux=True)(x, values)
        return more, of_x, [*map(self.placement.sharded, others)]

    def loop(self, count: int, body: Function, carried: Any) -> Any:
        return jax.lax.fori_loop(0, count, body, carried)

    def compile_update(self, rule: Function) -> Function:
        traced_once_a_shape = jax.jit(rule)

        def update(variables: Variables, *arguments: Any) -> None:
            values = traced_once_a_shape([variable.value for variable in variables], *arguments)
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)

        return update

    def compile_training(self, step: Function, read: Variables, assigned: Variables) -> TrainSteps:
        def one_step(batch: Tensors, number: jax.Array, requests: jax.Array) -> StepResult:
            return step(batch, number, requests.sum(axis=0))

        program = self._whole_step(one_step, read, assigned)

        def steps(batches: Iterator[Any], first: int, count: int, requests: np.ndarray) -> list[StepResult]:
            of_devices = self.placement.from_each_device(requests)
            queued = [program(next(batches), np.int32(first + done), of_devices) for done in range(count)]
            with device_errors():
                return [StepResult(*(value.item() for value in result)) for result in jax.device_get(queued)]

        return steps

    def compile_prediction(
        self, step: Function, read: Variables, assigned: Variables
    ) -> Callable[[Any], Arrays]:
        program = self._whole_step(step, read, assigned)
        return device_errors()(lambda batch: jax.device_get(program(batch)))

    def _whole_step(self, step: Function, read: Variables, assigned: Variables) -> Function:
        return heap.trimmed_as_it_grows()(Program(step, read, assigned, self.placement).__call__)

    def compile(self, function: Function, read: Variables, assigned: Variables = ()) -> Function:
        program = Program(function, read, assigned, self.placement)
        return device_errors()(lambda *arguments: jax.block_until_ready(program(*arguments)))

    trace = compile

    def planned_bytes(self, function: Function, read: Variables, *arguments: Any) -> int | None:
        program = Program(function, read, (), self.placement)
        shapes = [jax.ShapeDtypeStruct(variable.shape, variable.dtype) for variable in read]
        lowered = program.jitted.lower([], shapes, *jax.tree.map(np.asarray, arguments))
        plan = lowered.compile().memory_analysis()
        return plan and plan.argument_size_in_bytes + plan.output_size_in_bytes + plan.temp_size_in_bytes

    def profiling(self, folder: str) -> contextlib.AbstractContextManager[Any]:
        return jax.profiler.trace(folder)


def _in_32_bits(name: str, value: Any) -> np.ndarray:
    """JAX would cut larger integers short in silence."""
    array = np.asarray(value)
    narrow = array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
    if array.dtype.kind in "iu" and not np.array_equal(narrow, array):
        raise InputError(
            f"{name} holds {array[narrow != array][0]}, and JAX's integers have 32 bits. Use smaller ones."
        )
    return narrow
