"""Batches examples of any length, runs a function on them, and returns the outputs in input order."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from xlnet.arrays import Arrays, FixedShape
from xlnet.data_utils.io.streams import chunks
from xlnet.errors import OutOfMemoryError

Item = TypeVar("Item")
Example = Mapping[str, Any]  # lists by token, with `token_ids` among them, lists of those, or FixedShapes
BatchFunction = Callable[[Arrays], Arrays]

TOKENS_PER_BATCH = 4096
BATCHES_READ_AHEAD = 16


def run_examples(
    function: BatchFunction,
    examples: Sequence[Example],
    batch_size: int,
    tokens: int = TOKENS_PER_BATCH,
    *,
    pads_shapes: bool = True,
    pads_batches: bool = False,
) -> list[Arrays]:
    """Returns each example's outputs, from batches of similar lengths. Outputs by position stay padded."""
    shapes = [_padded_shape(example["token_ids"]) for example in examples]
    outputs: dict[int, Arrays] = {}
    for shape, bucket in itertools.groupby(
        sorted(range(len(examples)), key=shapes.__getitem__), shapes.__getitem__
    ):
        size = max(1, min(batch_size, tokens // int(np.prod(shape))))
        while indices := list(itertools.islice(bucket, size)):
            rows = min(1 << (len(indices) - 1).bit_length(), size) if pads_batches else len(indices)
            batch = as_batch([examples[index] for index in np.resize(indices, rows)])
            longest = None if pads_shapes else batch["padding_mask"].sum(axis=-1).max()
            try:
                batch = function({name: values[..., :longest] for name, values in batch.items()})
            except OutOfMemoryError:
                if rows == 1:
                    raise
                size, bucket = rows // 2, itertools.chain(indices, bucket)
                continue
            outputs |= {n: {name: values[i] for name, values in batch.items()} for i, n in enumerate(indices)}
    return [outputs[index] for index in range(len(examples))]


def as_batch(examples: Sequence[Example]) -> Arrays:
    """Returns the examples' inputs, stacked and padded with zeros on the right, and their `padding_mask`."""
    batch = {}
    for name, first in examples[0].items():
        values = [example[name] for example in examples]
        batch[name] = np.array(values) if isinstance(first, FixedShape) else _padded(values)
    return batch | {"padding_mask": _padded([example["token_ids"] for example in examples], padding=-1) >= 0}


def in_chunks(
    items: Iterable[Item], count_tokens: Callable[[Item], int], batch_size: int
) -> Iterator[list[Item]]:
    """Yields chunks just long enough to sort by length. With batches of one, it doesn't read ahead."""
    size = 1 if batch_size == 1 else BATCHES_READ_AHEAD * batch_size * TOKENS_PER_BATCH
    # An item takes its share of a batch's rows or of its tokens, whichever is larger.
    return chunks(items, size, lambda item: max(TOKENS_PER_BATCH, count_tokens(item) * batch_size))


def padded_length(length: int) -> int:
    """Returns the length rounded up to three binary digits: few shapes, and little padding."""
    step = 1 << max(3, length.bit_length() - 3)
    return -(-max(length, 1) // step) * step


def _is_nested(values: Sequence[Any]) -> bool:
    return len(values) > 0 and isinstance(values[0], Sequence | np.ndarray)


def _padded_shape(values: Sequence[Any]) -> tuple[int, ...]:
    if _is_nested(values):
        return len(values), *max(map(_padded_shape, values))
    return (padded_length(len(values)),)


def _padded(examples: Sequence[Sequence[Any]], padding: int = 0) -> np.ndarray:
    is_float = any(isinstance(value, np.floating) for value in examples[0][:1])
    array = np.full(_padded_shape(examples), padding, np.float32 if is_float else np.int32)
    lines = itertools.chain(*examples) if array.ndim == 3 else examples
    for target, line in zip(array.reshape(-1, array.shape[-1]), lines, strict=True):
        target[: len(line)] = line
    return array
