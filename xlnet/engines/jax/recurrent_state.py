"""The recurrent state in arrays that are sharded like the batch."""

import jax
import keras

from xlnet.arrays import Arrays, Tensors
from xlnet.engines.base import RecurrentState
from xlnet.engines.jax.placement import Placement, gathered, placed


class BatchVariable(keras.Variable):
    """A variable with a row for each slot of the global batch."""


class ShardedState(RecurrentState):
    def __init__(self, placement: Placement, initial: Tensors) -> None:
        super().__init__(initial, placement.mesh.size)
        self._placement = placement
        self.variables = {}
        for name, value in initial.items():
            shape = (value.shape[0] * placement.mesh.size, *value.shape[1:])
            self.variables[name] = BatchVariable(self._zeros(shape), trainable=False)

    def read(self) -> Tensors:
        return {name: variable.value for name, variable in self.variables.items()}

    def gather(self) -> Tensors:
        return {name: gathered(value) for name, value in self.read().items()}

    def scatter(self, values: Arrays) -> None:
        self.write({name: placed(values[name], self._placement.by_example) for name in self.variables})

    def clear(self) -> None:
        self.write({name: self._zeros(variable.shape) for name, variable in self.variables.items()})

    def _zeros(self, shape: tuple[int, ...]) -> jax.Array:
        """Each device makes its own rows. No host could hold all of a pod's."""
        return jax.numpy.zeros(shape, "float32", device=self._placement.by_example)
