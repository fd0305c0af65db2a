"""The recurrent state in arrays that are sharded like the batch."""

import jax
import keras
import numpy as np

from xlnet.arrays import Arrays, Tensors
from xlnet.engines.base import RecurrentState
from xlnet.engines.jax.placement import Placement, gathered, placed


class BatchVariable(keras.Variable):
    """A variable with a row for each slot of the global batch."""


class ShardedState(RecurrentState):
    def __init__(self, placement: Placement, initial: Tensors) -> None:
        super().__init__(initial, placement.mesh.size)
        self._placement = placement
        self._replica_shapes = {name: tuple(value.shape) for name, value in initial.items()}
        self.variables = {name: BatchVariable(self._zeros(name), trainable=False) for name in initial}

    def read(self) -> Tensors:
        return {name: variable.value for name, variable in self.variables.items()}

    def gather(self) -> Tensors:
        return {name: gathered(value) for name, value in self.read().items()}

    def scatter(self, values: Arrays) -> None:
        self.write({name: placed(values[name], self._placement.by_example) for name in self.variables})

    def clear(self) -> None:
        self.write({name: self._zeros(name) for name in self.variables})

    def _zeros(self, name: str) -> jax.Array:
        """No host could hold all of a pod's."""
        rows, *others = shape = self._replica_shapes[name]
        return jax.make_array_from_callback(
            (rows * self._placement.mesh.size, *others),
            self._placement.by_example,
            lambda _: np.zeros(shape, np.float32),
        )
