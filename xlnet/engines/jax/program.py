"""Turns a function that reads and assigns Keras variables into a pure one, which JAX compiles."""

import contextlib
import re
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import keras

from xlnet.engines import cpu_tuning
from xlnet.engines.base import Function, Variables
from xlnet.engines.jax.placement import Placement, placed
from xlnet.engines.jax.recurrent_state import BatchVariable
from xlnet.errors import AccessError, InputError

_REMEDY = "or run it with KERAS_BACKEND=tensorflow"


class _KnownVariables(keras.StatelessScope):
    """Any other variable would be compiled in as a constant, and a later change to it lost."""

    def get_current_value(self, variable: keras.Variable) -> jax.Array:
        if (value := super().get_current_value(variable)) is None:
            raise InputError(
                f"the task reads the variable {variable.path}, which isn't among those of its `build`. On JAX, "
                f"return it there, and take all randomness from `seed`, {_REMEDY}."
            )
        return value


class Program:
    """A call doesn't wait for the devices. The assigned variables are updated in place, and results are replicated."""

    def __init__(
        self, function: Function, read: Variables, assigned: Variables, placement: Placement
    ) -> None:
        self._function, self._assigned, self._variables = function, assigned, [*assigned, *read]
        self._placement = placement
        if not all(isinstance(variable, keras.Variable) for variable in self._variables):
            raise InputError(
                f"on JAX, a task's `build` must return keras.Variables, not tf.Variables. Change it, {_REMEDY}."
            )
        self._shardings = [
            placement.by_example if isinstance(each, BatchVariable) else placement.of_weight(each.shape)
            for each in self._variables
        ]
        is_on_cpu = placement.mesh.devices.flat[0].platform == "cpu"
        self.jitted = jax.jit(
            self._pure,
            donate_argnums=0,
            out_shardings=(self._shardings[: len(assigned)], placement.replicated),
            compiler_options=cpu_tuning.xla_options() if is_on_cpu else None,
        )

    def __call__(self, *arguments: Any) -> Any:
        with device_errors():
            values, result = self.jitted(*self.values(), *arguments)
        for variable, value in zip(self._assigned, values, strict=True):
            variable.assign(value)
        return result

    def values(self) -> tuple[list[jax.Array], list[jax.Array]]:
        """Returns those of the assigned variables and of the others. What was just loaded moves to the devices."""
        for variable, sharding in zip(self._variables, self._shardings, strict=True):
            if variable.value.sharding != sharding:
                variable.assign(placed(variable.value, sharding))
        values = [variable.value for variable in self._variables]
        return values[: len(self._assigned)], values[len(self._assigned) :]

    def _pure(self, assigned: list[jax.Array], read: list[jax.Array], *arguments: Any) -> Any:
        read = [*map(self._placement.whole, read)]
        with _KnownVariables(zip(self._variables, [*assigned, *read], strict=True)), _without_tensorflow():
            result = self._function(*arguments)
            return [variable.value for variable in self._assigned], result


@contextlib.contextmanager
def with_values(variables: Variables, values: Sequence[jax.Array]) -> Iterator[None]:
    """Gives the variables these values in the block. JAX would lose an assignment there, so that is refused."""
    with _KnownVariables(zip(variables, values, strict=True)) as scope:
        before = dict(scope.state_mapping)
        yield
        if any(before.get(key) is not value for key, value in scope.state_mapping.items()):
            raise InputError(
                "the task's `loss` changes a variable, as Keras's BatchNormalization does with "
                f"training=True, and JAX can't keep that. Leave that out, {_REMEDY}."
            )


@contextlib.contextmanager
def device_errors() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error):
            raise MemoryError from error
        if re.search("Gloo|NCCL", str(error)):
            raise AccessError(
                f"this host has lost another host or device ({str(error).strip().splitlines()[0]:.200}). Repeat the "
                "command on every host, which resumes from the last checkpoint."
            ) from None
        raise


@contextlib.contextmanager
def _without_tensorflow() -> Iterator[None]:
    """TensorFlow's ops fail on JAX's traced arrays, in many ways. Names the line that called one."""
    try:
        yield
    except Exception as error:
        caller = None
        for frame, line in traceback.walk_tb(error.__traceback__):
            if caller and frame.f_globals.get("__name__", "").startswith("tensorflow."):
                raise InputError(
                    f"{caller} calls TensorFlow, which can't run on the JAX engine. Use keras.ops there, {_REMEDY}."
                ) from None
            caller = f"{frame.f_code.co_filename}:{line}: {frame.f_code.co_name}"
        raise
