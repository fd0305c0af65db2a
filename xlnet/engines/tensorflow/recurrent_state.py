"""The recurrent state in variables that differ from replica to replica."""

import numpy as np
import tensorflow as tf

from xlnet.arrays import Arrays, Tensors
from xlnet.engines.base import RecurrentState


class ReplicaState(RecurrentState):
    def __init__(self, strategy: tf.distribute.Strategy, initial: Tensors) -> None:
        super().__init__(initial, strategy.num_replicas_in_sync)
        self._strategy = strategy
        with strategy.scope():
            self.variables = {
                name: tf.Variable(
                    value,
                    trainable=False,
                    synchronization=tf.VariableSynchronization.ON_READ,
                    aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA,
                )
                for name, value in initial.items()
            }

    def read(self) -> Tensors:
        return {name: variable.read_value() for name, variable in self.variables.items()}

    def gather(self) -> Tensors:
        return self._read_all() if self.variables else {}

    def scatter(self, values: Arrays) -> None:
        def own_slots(context: tf.distribute.experimental.ValueContext) -> Tensors:
            count, index = context.num_replicas_in_sync, context.replica_id_in_sync_group
            return {name: tf.constant(np.split(values[name], count)[index]) for name in self.variables}

        if self.variables:
            self._write_all(self._strategy.experimental_distribute_values_from_function(own_slots))

    def clear(self) -> None:
        if self.variables:
            self._clear_all()

    @tf.function(autograph=False)
    def _read_all(self) -> Tensors:
        return gather_batch(self._strategy, self._strategy.run(self.read))

    @tf.function(autograph=False)
    def _write_all(self, values: Tensors) -> None:
        self._strategy.run(self.write, (values,))

    @tf.function(autograph=False)
    def _clear_all(self) -> None:
        self._strategy.run(self._write_zeros)

    def _write_zeros(self) -> None:
        self.write({name: tf.zeros(variable.shape) for name, variable in self.variables.items()})


def gather_batch(strategy: tf.distribute.Strategy, per_replica: Tensors) -> Tensors:
    with tf.device("/CPU:0"):
        return {name: strategy.gather(value, axis=0) for name, value in per_replica.items()}
