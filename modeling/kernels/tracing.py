"""Lets an engine trace one layer for all, and the backward pass compute a layer again."""

import functools
from collections.abc import Callable
from typing import Any

import keras

from xlnet import engines
from xlnet.engines.micro_batch import MICRO_BATCH
from xlnet.modeling import Tensor
from xlnet.modeling.kernels.hashing import fold_in


class RepeatedLayer(keras.Layer):
    """One of `count` layers that differ only in the values of their weights."""

    def __init__(self, *, name: str, count: int, recompute: bool | None) -> None:
        super().__init__(name=name)
        self.count, self.recompute = count, recompute

    def __call__(
        self, streams: Tensor, memory: Tensor | None, context: Any, seed: Tensor, *, is_last: bool = False
    ) -> Tensor:
        """Returns `call` of these arguments, with dropout masks that are this layer's own."""
        call = functools.partial(super().__call__, context=context, is_last=is_last)
        seed, inputs = fold_in(seed, self.name), [streams] if memory is None else [streams, memory]

        def pure(seed: Tensor, *tensors: Tensor) -> Tensor:
            with keras.StatelessScope(zip(self.weights, tensors[len(inputs) :], strict=True)):
                return call(*tensors[: len(inputs)], seed=seed)

        def run(seed: Tensor, *tensors: Tensor) -> Tensor:
            return self._recomputed(functools.partial(pure, seed))(*tensors)

        # A trace holds the context's tensors, so it is kept there.
        if is_last not in context.traces:
            repeats = 1 if is_last else self.count - 1
            context.traces[is_last] = engines.shared_trace(run, repeats, seed, streams)
        if traced := context.traces[is_last]:
            return traced(seed, *inputs, *(weight.value for weight in self.weights))
        return self._recomputed(functools.partial(call, seed=seed))(*inputs)

    def _recomputed(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        is_chosen = self.recompute is None and (part := MICRO_BATCH.get()) and part.recompute
        return keras.remat(function) if self.recompute or is_chosen else function
