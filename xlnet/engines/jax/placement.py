"""How arrays lie on a mesh whose one axis runs over the batch."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "batch"


@dataclasses.dataclass(frozen=True)
class Placement:
    mesh: Mesh
    shard_state: bool = False

    @classmethod
    def on(cls, devices: Sequence[jax.Device], *, shard_state: bool = False) -> Self:
        """A host's devices stand side by side, so that its slots of the batch do."""
        in_order = sorted(devices, key=lambda device: (device.process_index, device.id))
        return cls(Mesh(np.array(in_order), (AXIS,)), shard_state)

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    @property
    def by_example(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec(AXIS))

    def of_weight(self, shape: tuple[int, ...]) -> NamedSharding:
        """With `shard_state`, a matrix is cut along its first axis that the devices divide. Vectors stay whole."""
        even_axes = [axis for axis, size in enumerate(shape) if size % self.mesh.size == 0]
        if not (self.shard_state and len(shape) > 1 and even_axes):
            return self.replicated
        return NamedSharding(self.mesh, PartitionSpec(*[None] * even_axes[0], AXIS))

    def whole(self, weight: jax.Array) -> jax.Array:
        """Has a step gather a sharded weight. The compiler would rather cut up the activations, at every matmul."""
        return jax.lax.with_sharding_constraint(weight, self.replicated) if self.shard_state else weight

    def sharded(self, gradient: jax.Array) -> jax.Array:
        """Has each device keep only its part of a gradient."""
        sharding = self.of_weight(gradient.shape)
        return jax.lax.with_sharding_constraint(gradient, sharding) if self.shard_state else gradient

    def from_hosts(self, own_examples: np.ndarray) -> jax.Array:
        """Returns the global batch of which each host gives its own part."""
        return jax.make_array_from_process_local_data(self.by_example, own_examples)

    def from_each_device(self, value: np.ndarray | np.generic) -> jax.Array:
        """Returns [devices, ...], in which each device gives its host's value."""
        return self.from_hosts(np.stack([value] * len(self.mesh.local_devices)))


def placed(value: jax.Array | np.ndarray, sharding: NamedSharding) -> jax.Array:
    """Puts an array that every host has onto the devices. Each takes its own part, so nothing is sent."""
    if sharding.is_fully_addressable:
        # A step can overwrite only an array that shares its memory with no other.
        return jax.device_put(jax.device_put(value, sharding), sharding, may_alias=False)
    return jax.make_array_from_callback(value.shape, sharding, np.asarray(value).__getitem__)


def gathered(value: jax.Array) -> np.ndarray:
    """Returns the whole of an array. If other hosts hold parts of it, all must call this."""
    if value.is_fully_addressable or value.is_fully_replicated:
        return np.asarray(value)
    return multihost_utils.process_allgather(value, tiled=True)
