"""What an engine gives to the steps, which are written once, in Keras ops on variables.

TensorFlow runs a step on each replica's part of the batch, and sums over the replicas where the step says so.
JAX runs it on the whole batch, as if on one device, and its compiler shards the work.
"""

import abc
import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from xlnet.arrays import Arrays, Tensor, Tensors
from xlnet.engines import heap
from xlnet.errors import InputError

# Recurrent state passes through one host on its way to a checkpoint. The paper's recipe has 309 GB.
MAX_SAVED_BYTES = 32 << 30

Variable: TypeAlias = Any  # a keras.Variable or, on TensorFlow, a tf.Variable
Variables: TypeAlias = Sequence[Variable]
Function: TypeAlias = Callable[..., Any]


class StepResult(NamedTuple):
    loss: Any
    grad_norm: Any  # before clipping
    is_finite: Any  # the loss and the gradient
    tokens: Any  # in the global batch, padding too
    # Stop and save requests are all-reduced with the gradients, so that every worker acts at the same step.
    should_stop: Any
    should_save: Any


TrainSteps: TypeAlias = Callable[[Iterator[Any], int, int, np.ndarray], list[StepResult]]


class RecurrentState(abc.ABC):
    """State that each slot of a batch carries from step to step, such as the Transformer-XL memory.

    Each replica holds its own slots. Checkpoints hold the global batch, so they fit any replica count.
    """

    variables: dict[str, Variable]

    def __init__(self, initial: Tensors, replicas: int) -> None:
        floats = replicas * sum(math.prod(value.shape) for value in initial.values())
        self.can_be_saved = 4 * floats <= MAX_SAVED_BYTES

    @abc.abstractmethod
    def read(self) -> Tensors:
        """Returns, inside a step, the slots of its batch."""

    def write(self, values: Tensors) -> None:
        for name, variable in self.variables.items():
            variable.assign(values[name])

    @abc.abstractmethod
    def gather(self) -> Tensors:
        """Returns all slots. Every worker must call this at the same step."""

    @abc.abstractmethod
    def scatter(self, values: Arrays) -> None:
        """Sets all slots. Raises KeyError or ValueError if `values` are of another batch."""

    @abc.abstractmethod
    def clear(self) -> None: ...


@dataclasses.dataclass(frozen=True, kw_only=True)
class Engine(abc.ABC):
    """The devices of a run, and how gradients are taken and functions compiled for them."""

    kind: str = "CPU"
    replicas: int = 1  # a dry run counts devices that aren't there
    hosts: int = 1
    processes: int = 1  # one of TensorFlow's drives a whole pod, and JAX has one on each host
    is_chief: bool = True  # only the chief writes files
    tpu_steps_per_call: ClassVar[float] = math.inf
    compiles_every_shape: ClassVar[bool] = False  # even in `trace`, so that batches should come in few shapes

    # Devices.

    def replica_batch_size(self, batch_size: int) -> int:
        if batch_size % self.replicas:
            raise InputError(
                f"a batch of {batch_size} examples can't be split evenly among {self.replicas} devices; "
                f"make the batch size a multiple of {self.replicas}."
            )
        return batch_size // self.replicas

    @abc.abstractmethod
    def distribute(self, read: Function, batch_size: int, **arguments: Any) -> Iterable[Any]:
        """Has each host read its own slots of the global batch, and deals them out to its replicas."""

    @abc.abstractmethod
    def from_all_workers(self, number: int) -> set[int]:
        """Waits until every process of the run has called this, and returns their numbers."""

    def wait_for_all(self) -> None:
        self.from_all_workers(0)

    def memory_limit(self) -> float:
        """Returns the bytes that a device can give this process, or infinity if it doesn't say."""
        return heap.allowed_bytes() if self.kind == "CPU" else math.inf

    # Variables.

    @abc.abstractmethod
    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """Returns the context in which variables are made."""

    def loading(self) -> contextlib.AbstractContextManager[Any]:
        """Returns the context in which they are assigned stored values."""
        return contextlib.nullcontext()

    @abc.abstractmethod
    def variable(self, shape: Sequence[int], value: float = 0, dtype: str = "float32") -> Variable:
        """Returns a new variable that is filled with one value."""

    def load(self, variable: Variable, array: np.ndarray) -> None:
        variable.assign(array)

    @abc.abstractmethod
    def recurrent_state(self, initial: Tensors) -> RecurrentState:
        """Returns the state of a batch, from that of one replica's slots."""

    def gather(self, variables: Iterable[Variable]) -> None:  # noqa: B027
        """Lets the chief read these variables, until the next step. Every worker must call this."""

    # Inside a step.

    def replica_id(self) -> Tensor:
        """Returns which part of the batch the step sees."""
        return 0

    def all_reduce(self, values: Any) -> Any:
        """Returns the sum of nested tensors over the parts of the batch."""
        return values

    def whole(self, x: Tensor) -> Tensor:
        """Gives every device all of a tensor that is sharded like a weight."""
        return x

    @abc.abstractmethod
    def gradients(
        self, function: Function, x: Tensor, trained: Variables, frozen: Variables
    ) -> tuple[Any, Tensor, list[Tensor]]:
        """For a `function(x)` that returns a scalar and more, returns the latter and the scalar's dense gradients.

        They are those of `x` and of the `trained` variables. The function may also read the `frozen` ones.
        """

    @abc.abstractmethod
    def loop(self, count: int, body: Function, carried: Any) -> Any:
        """Applies `carried = body(index, carried)`, strictly in turn, so that one pass's memory is in use."""

    def compile_part(self, function: Function) -> Function:
        """Returns a part of a step, compiled once for each shape, unless the whole step is one program."""
        return function

    @abc.abstractmethod
    def compile_update(self, rule: Function) -> Function:
        """For `rule(values, *arguments)` that returns new values, returns `update(variables, *arguments)`."""

    # Compiling. Each function reads the variables `read`, and may also change those that are `assigned`.

    @property
    def max_steps_per_call(self) -> float:
        """A call to a TPU is costly. Elsewhere, one step a call keeps progress and signals prompt."""
        return self.tpu_steps_per_call if self.kind == "TPU" else 1

    @abc.abstractmethod
    def compile_training(self, step: Function, read: Variables, assigned: Variables) -> TrainSteps:
        """For `step(batch, number, requests)`, returns `steps(batches, first, count, requests)`.

        That gives each step's result, at least up to the first that isn't finite.
        """

    @abc.abstractmethod
    def compile_prediction(
        self, step: Function, read: Variables, assigned: Variables
    ) -> Callable[[Any], Arrays]:
        """For `step(batch)`, returns the function that gives every worker the outputs of the whole batch."""

    @abc.abstractmethod
    def compile(self, function: Function, read: Variables, assigned: Variables = ()) -> Function:
        """Returns a function for one device, which XLA compiles for each shape."""

    @abc.abstractmethod
    def trace(self, function: Function, read: Variables, assigned: Variables = ()) -> Function:
        """Returns a function of a batch for one device, in the form that is ready soonest for new shapes."""

    @property
    def can_compile(self) -> bool:
        return True

    @abc.abstractmethod
    def planned_bytes(self, function: Function, read: Variables, *arguments: Any) -> int | None:
        """Compiles a function for one device here, and returns the bytes of all its buffers, if XLA tells."""

    @abc.abstractmethod
    def profiling(self, folder: str) -> contextlib.AbstractContextManager[Any]:
        """Returns a context whose work is profiled for TensorBoard."""


def host_slots(batch_size: int, host: int, hosts: int) -> range:
    """Returns the positions in the global batch that one host reads."""
    return range(host * batch_size // hosts, (host + 1) * batch_size // hosts)
