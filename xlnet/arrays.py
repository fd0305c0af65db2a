"""The two kinds of named arrays that pass between the layers."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from xlnet.errors import DivergenceError

Tensor: TypeAlias = Any  # of whichever backend Keras runs on
# A batch, or a model's outputs for one, with the examples on the first axis.
Tensors: TypeAlias = Mapping[str, Tensor]
Arrays: TypeAlias = dict[str, np.ndarray]  # the same in NumPy, or weights by name


class FixedShape(np.ndarray):
    """Marks an example's input that has no axis for the tokens, and so is never padded."""


def join(batches: Sequence[Arrays]) -> Arrays:
    """Concatenates batches. An array with an axis for the tokens is padded with zeros to the longest batch."""

    def joined(parts: list[np.ndarray]) -> np.ndarray:
        widest = np.max([part.shape for part in parts], axis=0)[1:]
        result, start = np.zeros([sum(map(len, parts)), *widest], parts[0].dtype), 0
        for part in parts:
            result[start:][tuple(map(slice, part.shape))] = part
            start += len(part)
        return result

    return {name: joined([batch[name] for batch in batches]) for name in batches[0]}


def checked_finite(outputs: Arrays) -> Arrays:
    """Refuses NaN and infinity among a model's outputs. Minus infinity is the log of a probability of 0."""
    for name, values in outputs.items():
        if values.dtype.kind == "f" and values.size and not values.max() < np.inf:
            raise DivergenceError(
                f"the model's {name} is not finite. Its training has diverged, or `precision` is too low for it. "
                "Use an earlier checkpoint, or float32."
            )
    return outputs


def log_softmax(logits: Any) -> np.ndarray:
    """Over the last axis, in float64."""
    shifted = np.asarray(logits, float) - np.max(logits, axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def softmax(logits: Any) -> np.ndarray:
    return np.exp(log_softmax(logits))
