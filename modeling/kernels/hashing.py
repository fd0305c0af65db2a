"""Dropout as a pure function of a seed, so that a resumed or recomputed step draws the same masks.

The masks come from an integer hash, which XLA fuses into the neighbouring arithmetic and repeats in the
backward pass instead of storing. On a CPU its own random generator costs as much as the matmuls.
"""

import math
import zlib

import numpy as np
from keras import ops

from xlnet.engines.micro_batch import MICRO_BATCH, MicroBatch
from xlnet.modeling import Tensor

_GOLDEN_RATIO = 0x9E3779B9  # its multiples spread evenly over the 32-bit integers


def dropout(x: Tensor, rate: float, seed: Tensor | None, name: str, *, by_example: bool = True) -> Tensor:
    """Returns `where(uniform(x.shape) >= rate, x / (1 - rate), 0)`.

    Args:
        x: The values.
        rate: The fraction of them to drop.
        seed: An integer scalar, or None for no dropout.
        name: Tells apart the calls that share a seed.
        by_example: Whether `x` has the examples along its first axis. If not, the whole batch shares its mask.
    """
    if seed is None or rate == 0:
        return x
    *leading, width = ops.shape(x)
    seed, rows = fold_in(seed, name), ops.arange(math.prod(leading), dtype="int32")
    if part := MICRO_BATCH.get():
        seed, rows = seed - part.seed_offset, _in_global_batch(rows, part) if by_example else rows
    vector_seeds = ops.reshape(_hash32(_unfused(seed) + _spread(rows)), (*leading, 1))
    is_kept = random_bits(vector_seeds, width) >= _uint32(int(rate * 2**32))
    return ops.where(is_kept, x * (1 / (1 - rate)), 0)


def fold_in(seed: Tensor | None, name: str) -> Tensor | None:
    """Returns `seed + crc32(name)` in uint32: the seed for a named part of the network. None stays None."""
    return None if seed is None else ops.cast(seed, "uint32") + _uint32(zlib.crc32(name.encode()))


def random_bits(seeds: Tensor, count: int | Tensor) -> Tensor:
    """Returns uniform uint32 [..., count] for uint32 `seeds` [..., 1] or [..., count]."""
    return _hash32(seeds + _spread(ops.arange(count, dtype="int32")))


def _in_global_batch(rows: Tensor, part: MicroBatch) -> Tensor:
    """Returns the numbers that a micro-batch's rows would have if the global batch were taken at once."""
    per_example = ops.maximum(ops.size(rows) // part.size, 1)
    skipped = 0
    if part.stride > part.together:
        skipped = rows // (per_example * part.together) * (part.stride - part.together)
    return rows + per_example * (part.first + skipped)


def _unfused(seed: Tensor) -> Tensor:
    """Returns `seed`. With its name's constant fused in, each layer's kernels would differ, and be compiled apart."""
    return ops.max(seed * ops.convert_to_tensor(np.arange(2, dtype="uint32")))


def _spread(numbers: Tensor) -> Tensor:
    return ops.cast(numbers, "uint32") * _uint32(_GOLDEN_RATIO)


def _hash32(bits: Tensor) -> Tensor:
    """Two xorshift-multiply rounds, with the constants of Chris Wellons's lowbias32."""
    for shift, multiplier in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        bits = ops.bitwise_xor(bits, ops.right_shift(bits, _uint32(shift))) * _uint32(multiplier)
    return bits


def _uint32(value: int) -> Tensor:
    return ops.convert_to_tensor(np.uint32(value))
