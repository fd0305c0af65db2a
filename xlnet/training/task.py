"""What the Estimator needs to know about a task. A task describes the work of one replica."""

from __future__ import annotations

import abc
import contextlib
import dataclasses
import functools
import os
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from xlnet import tf_checkpoints
from xlnet.arrays import Arrays, Tensor, Tensors
from xlnet.errors import InputError
from xlnet.lazy_tensorflow import tf
from xlnet.settings import check_range
from xlnet.training.optimizer import Weight

Mode = Literal["train", "eval", "predict"]
Direction = Literal["max", "min"]


class Loss(NamedTuple):
    """A sum and what to divide it by, so that replicas and micro-batches add up exactly."""

    total: Tensor
    size: Tensor
    state: Tensors = types.MappingProxyType({})  # the next values of the task's `initial_state`


@dataclasses.dataclass(frozen=True, eq=False)
class Input:
    """What `task.input` returns. The data is turned into batches only when an Estimator uses it."""

    data: Any
    batch_size: int
    options: Any = None

    def __post_init__(self) -> None:
        check_range("batch_size", self.batch_size, 1, None)


@dataclasses.dataclass(frozen=True)
class InputContext:
    """What an input pipeline must know about the run that reads it."""

    mode: Mode
    replicas: int = 1
    static_shapes: bool = False  # a TPU runs many steps in one call, at one shape
    may_write: bool = True  # false in a dry run, and on workers other than the chief
    model_dir: str | None = None  # where features may be cached; None asks for a temporary folder

    def fitted(self, batch_size: int, examples: int) -> int:
        """Returns a batch size for evaluation that fits the data and the devices. Padding changes no result."""
        return -(-min(batch_size, examples) // self.replicas) * self.replicas


@dataclasses.dataclass(frozen=True)
class Batches:
    """An input pipeline: `read(batch_size=, slots=)` gives one host's slots of each global batch.

    For training, `read` also takes `start_step` and `seed`, on which alone its endless batches may depend.
    Otherwise each example comes once, and `is_real` is false for those that only pad the last batches.
    """

    read: Callable[..., tf.data.Dataset]
    batch_size: int
    size: int  # examples in one pass
    examples: Any  # as `metrics` and `predictions` are to get them
    settings: Mapping[str, Any] = dataclasses.field(
        default_factory=dict
    )  # that a resumed run must agree with
    longest: int = 1  # along an axis whose length differs from batch to batch

    def largest(self, examples: int, **arguments: int) -> Arrays:
        """Returns zeros in the shapes of so many examples of the longest batch."""
        dataset = self.read(batch_size=self.batch_size, slots=range(examples), **arguments)
        return {
            name: np.zeros([examples, *(size or self.longest for size in spec.shape[1:])], spec.dtype.name)
            for name, spec in dataset.element_spec.items()
        }


class Task(abc.ABC):
    """A model with its loss, outputs and metrics, which an `xlnet.Estimator` trains, evaluates and runs.

    A subclass gives `build`, `loss`, `infer` and `metrics`, and its data is then a dict of arrays with an example
    a row. For a head on XLNet, subclass `xlnet.FineTuningTask` instead. Methods other than those four,
    `predictions` and `input` may change in a later release.
    """

    # For the fields that an OptimizerConfig leaves open.
    optimizer_defaults: ClassVar[Mapping[str, float]] = {"min_lr_ratio": 0.0, "adam_epsilon": 1e-8}
    weights: Mapping[str, Weight]  # set by the Estimator, from `build`

    @functools.cached_property
    def metric_directions(self) -> Mapping[str, Direction]:
        """Whether the best model has the "max" or the "min" of each metric. The first is the default one."""
        return {}

    @abc.abstractmethod
    def build(self, dtype_policy: str) -> Mapping[str, Any]:
        """Makes the model under a Keras dtype policy, and returns all of its variables by stable names.

        They are `keras.Variable`s or, on TensorFlow alone, `tf.Variable`s.
        """

    @abc.abstractmethod
    def loss(self, batch: Tensors, seed: Tensor) -> tuple[Any, ...]:
        """Returns the sum of a batch's losses and their number. `seed` must be the only source of randomness."""

    @abc.abstractmethod
    def infer(self, batch: Tensors) -> Tensors:
        """Returns the model's outputs for a batch, each with the examples along its first axis."""

    @abc.abstractmethod
    def metrics(self, examples: Any, outputs: Arrays) -> dict[str, Any]:
        """Returns scores by name, from all examples and their outputs of `infer`, in input order."""

    def predictions(self, examples: Any, outputs: Arrays) -> Sequence[Any]:
        """Returns a result for each example: by default, a dict of its outputs of `infer`."""
        return [dict(zip(outputs, values, strict=True)) for values in zip(*outputs.values(), strict=True)]

    def input(self, data: Any, *, batch_size: int) -> Input:
        """Returns `data` as an input for the Estimator. The batch size is over all devices."""
        return Input(data, batch_size)

    def batches(self, source: Input, context: InputContext) -> Batches:
        """Returns the input pipeline for a dict of arrays."""
        arrays = {name: np.asarray(values) for name, values in source.data.items()}
        if len(sizes := {len(values) for values in arrays.values()}) != 1 or not (size := sizes.pop()):
            raise InputError("the data must be a dict of arrays of one length, with at least one example.")

        def read(
            *, batch_size: int, slots: range, start_step: int = 0, seed: int | None = None
        ) -> tf.data.Dataset:
            def batch(step: tf.Tensor) -> Tensors:
                numbers = step * batch_size + np.array(slots)
                indices = numbers % size
                if seed is not None:
                    seeds = tf.stack([tf.zeros_like(numbers) + seed, numbers // size, 0 * numbers], axis=1)
                    indices = tf.random_index_shuffle(indices, seeds, tf.zeros_like(numbers) + size - 1)
                own = {name: tf.gather(values, indices) for name, values in arrays.items()}
                return own | {"is_real": numbers < size}

            return tf.data.Dataset.range(start_step, -(-size // batch_size) if seed is None else 2**31).map(
                batch
            )

        batch_size = source.batch_size if context.mode == "train" else context.fitted(source.batch_size, size)
        return Batches(read, batch_size, size, arrays)

    def initial_state(self, batch_size: int) -> Tensors:
        """Returns float32 zeros in the shapes of what each batch slot carries from one step to the next.

        These tensors come with each batch. `loss` and `infer` return their next values under the same names.
        """
        return {}

    @property
    def examples_kept_together(self) -> int:
        """How many neighbours in a batch must go into the same micro-batch."""
        return 1

    @property
    def recompute(self) -> bool | None:
        """Whether the backward pass computes the layers again. None leaves that to the Estimator."""
        return False

    def rough_bytes(self, example: Arrays, *, keeps_layers: bool) -> int:
        """Guesses the memory that a batch of one example takes, to spare the compiler's count where all is ample."""
        return 0

    def measuring_lookups(self, probe: Tensor) -> contextlib.AbstractContextManager[None]:
        """Returns a context in which the gradient of `probe` is the squared norm of the looked-up rows' gradients."""
        return contextlib.nullcontext()

    def settings(self) -> dict[str, Any]:
        """Returns what a resumed run must agree with, as JSON values."""
        return {}

    def resume(self, settings: Mapping[str, Any]) -> None:  # noqa: B027
        """Takes from the `settings` of the run in `model_dir` those that were left out, before the model is built."""

    def warm_start(self, *, for_training: bool) -> int:
        """Loads the weights to start from, if any, and returns their step. Not called on a resume."""
        if not for_training:
            raise InputError("there is no model to use. Train one, or name one with `init_checkpoint`.")
        return 0

    def save(self, folder: str, step: int | None, *, last_step: int | None = None) -> None:
        """Writes the model, with its weights last. Without a step, only what describes the checkpoints to come.

        `last_step` is where the run ended, if it has gone back to the better weights of `step`.
        """
        if step is not None and step not in tf_checkpoints.numbered(folder):
            weights = {
                tf_checkpoints.WEIGHTS_SCOPE + name: each.variable for name, each in self.weights.items()
            }
            tf_checkpoints.write(os.path.join(folder, f"model.ckpt-{step}"), weights)

    def load(self, path: str) -> int:
        """Loads a checkpoint, or a folder's newest, and returns its step."""
        prefix = max(tf_checkpoints.numbered(path).items(), default=(0, path))[1]
        arrays = tf_checkpoints.read(prefix)
        for name, weight in self.weights.items():
            weight.variable.assign(arrays[tf_checkpoints.WEIGHTS_SCOPE + name])
        return int(prefix.rpartition("-")[2])

    def check_weights(self, step: int) -> None:  # noqa: B027
        """Raises DivergenceError, before a checkpoint is written, if the last update has ruined the weights."""

    def after_evaluation(self, metrics: Mapping[str, Any], folder: str | None, step: int) -> None:  # noqa: B027
        """Keeps what an evaluation has found. `folder` holds the evaluated model, if that may be changed."""


def check_batch_size(task: Task, batch_size: int) -> None:
    """Raises InputError if one replica can't take this many examples at a time."""
    if batch_size % task.examples_kept_together:
        raise InputError(
            "with `bi_data` every second example is reversed, so each replica and micro-batch needs an even "
            f"number of examples, not {batch_size}. Change the batch size, or set `bi_data=False`."
        )
