"""Fits a batch into a device's memory, by the compiler's count of a step's buffers."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from xlnet.engines import heap
from xlnet.errors import OutOfMemoryError
from xlnet.training.config import RunConfig
from xlnet.training.task import Batches, Task
from xlnet.training.train_step import Split, TrainStep

log = logging.getLogger(__name__)

Choice = TypeVar("Choice", int, Split)

_USABLE = 0.9  # of the memory. An allocator leaves gaps.
_AMPLE = 2  # times a rough guess, beyond which the compiler isn't asked


class Budget:
    """The memory of one device. Make it once the task is built, and before its optimizer is."""

    def __init__(self, task: Task, run: RunConfig) -> None:
        self.task, self.run, self.engine = task, run, run.connect()
        self.variables = [weight.variable for weight in task.weights.values()]
        self.weights, self.optimizer_state = _bytes(self.variables), 0
        self.total = 1e9 * run.max_memory if run.max_memory else self.engine.memory_limit()
        self._buffers, self.compile_seconds = dict[Split, int | None](), 0.0
        self.program, self.sharers, self.copies = 0, 1, 1
        if self.engine.kind == "CPU":  # its devices share the memory with each other, and with the program
            self.sharers = self.engine.replicas // self.engine.hosts
            self.program = heap.program_bytes(self.weights * self.sharers)
            self.copies = (
                2  # of a step's working memory: once a small array splits the freed block, it takes another
            )

    def check_weights_fit(self) -> None:
        """Says so now, since the optimizer's moments are made before a step can be counted."""
        least = self.weights + 2 * self._trained  # their gradients, and one moment
        if not self.run.shard_state and self.needed(least) > self.total:
            raise self._too_little("the weights, their gradients and the optimizer's state take over", least)

    def split(self, train_step: TrainStep, batches: Batches, splits: Sequence[Split]) -> Split:
        """Returns the first that fits."""
        self._buffers.clear()  # they were counted for an earlier call's batches
        examples = self.engine.replica_batch_size(batches.batch_size)
        self.optimizer_state = _bytes(train_step.variables.values())
        self.optimizer_state //= self.engine.replicas if self.run.shard_state else 1
        self.optimizer_state += _bytes(self.task.initial_state(examples).values())
        example, least = batches.largest(1, start_step=0, seed=0), math.inf
        for recompute in sorted({each.recompute for each in splits}):
            sizes = {
                each: examples // each.grad_accum_steps for each in splits if each.recompute == recompute
            }
            split, least = self._first_to_fit(
                sizes,
                self._held_in_training,
                self.task.rough_bytes(example, keeps_layers=not recompute),
                lambda split: self.count(train_step, batches, split),
            )
            if split:
                return split
        raise self._too_little(f"a step on {min(sizes.values())} of the longest inputs takes", least)

    def count(self, train_step: TrainStep, batches: Batches, split: Split) -> int | None:
        """Returns the bytes of a device's arrays at the height of a step, if XLA tells."""
        if split not in self._buffers:
            log.info("Compiling a step with %s, to count its memory.", split)
            size = self.engine.replica_batch_size(batches.batch_size) // split.grad_accum_steps
            batch, state = batches.largest(size, start_step=0, seed=0), self.task.initial_state(size)
            train_step.split, start = split, time.monotonic()
            self._buffers[split] = self.engine.planned_bytes(
                train_step.compute_gradients, self.variables, batch, state, np.uint32(0), np.int32(0)
            )
            self.compile_seconds = time.monotonic() - start
        if not (buffers := self._buffers[split]):
            return None
        return self._held_in_training(split) + self.copies * max(buffers - self.weights - self._trained, 0)

    def fitted(self, batches: Batches) -> Batches:
        """Returns batches to evaluate or predict, which are smaller if they must be."""

        def count(size: int) -> int | None:
            batch = batches.largest(size) | dict(self.task.initial_state(size))
            buffers = self.engine.planned_bytes(self.task.infer, self.variables, batch)
            return buffers and self.weights + self.optimizer_state + self.copies * (buffers - self.weights)

        sizes = self.smaller_sizes(batches)
        size, least = self._first_to_fit(
            dict(zip(sizes, sizes, strict=True)),
            lambda _: self.weights + self.optimizer_state,
            self.task.rough_bytes(batches.largest(1), keeps_layers=False),
            count,
        )
        if not size:
            raise self._too_little(f"reading {sizes[-1]} of the longest inputs takes", least)
        if size < sizes[0]:
            log.info("To fit the memory, each device reads %d examples at a time.", size)
        return dataclasses.replace(batches, batch_size=size * self.engine.replicas)

    def smaller_sizes(self, batches: Batches) -> list[int]:
        """Returns a device's examples, half of those, and so on."""
        size, together = self.engine.replica_batch_size(batches.batch_size), self.task.examples_kept_together
        return [
            size,
            *(together * (size // together >> n) for n in range(1, (size // together).bit_length())),
        ]

    def needed(self, arrays: float) -> float:
        """Returns the bytes of the budget that so many of a device's arrays call for."""
        return arrays * self.sharers / _USABLE + self.program

    @property
    def _trained(self) -> int:
        return _bytes(weight.variable for weight in self.task.weights.values() if not weight.frozen)

    def _held_in_training(self, split: Split) -> int:
        """Micro-batches need a sum of the gradients beside their own."""
        return self.weights + self.optimizer_state + self._trained * min(split.grad_accum_steps, 2)

    def _first_to_fit(
        self,
        sizes: Mapping[Choice, int],
        held: Callable[[Choice], int],
        per_example: float,
        count: Callable[[Choice], int | None],
    ) -> tuple[Choice | None, float]:
        """Returns the first choice that fits, and the least bytes that any was counted at.

        A choice takes what is `held`, and about `per_example` times its size. Each count corrects that figure.
        """
        room = (self.total - self.program) * _USABLE / self.sharers
        room = min(self.engine.from_all_workers(int(min(room / 1e3, 1e9)))) * 1e3  # so that all hosts agree
        first, counted = next(iter(sizes)), dict[Choice, float]()
        per_example *= self.copies
        if held(first) + _AMPLE * per_example * sizes[first] <= room:
            return first, 0
        while True:
            guesses = {each: held(each) + per_example * size for each, size in sizes.items()}
            choice = next(
                (each for each in sizes if guesses[each] <= room), min(sizes, key=guesses.__getitem__)
            )
            if choice in counted:
                return next((each for each in sizes if counted.get(each, math.inf) <= room), None), min(
                    counted.values()
                )
            counted[choice] = count(choice) or guesses[choice]
            per_example = (counted[choice] - held(choice)) / sizes[choice]

    def _too_little(self, what: str, arrays: float) -> OutOfMemoryError:
        source = "`max_memory` allows" if self.run.max_memory else f"the {self.engine.kind} has"
        return OutOfMemoryError(
            f"{what} {self.needed(arrays) / 1e9:.3g} GB, and {source} {self.total / 1e9:.3g}. Give it that much, or "
            "need less: with `lora_rank=8`, `precision=bfloat16`, a lower `max_seq_length`, `shard_state` on several "
            "devices, or by leaving out `grad_accum_steps` and `recompute`."
        )


def _bytes(arrays: Iterable[Any]) -> int:
    return sum(
        math.prod(each.shape) * np.dtype(getattr(each.dtype, "name", each.dtype)).itemsize for each in arrays
    )
