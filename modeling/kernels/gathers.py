"""Gathers written as slices and matmuls, since a gather, and the scatter in its gradient, are slow on a TPU."""

import functools
import math

from keras import ops

from xlnet.modeling import Tensor
from xlnet.modeling.kernels.matmuls import matmul, with_gradient
from xlnet.modeling.masks import AttentionInputs


def take_positions(hidden_states: Tensor, positions: Tensor) -> Tensor:
    """Returns `hidden_states[b, positions[b, c]]` [B, C, D], with zeros for a position past the end."""
    one_hot = positions[..., None] == ops.arange(ops.shape(hidden_states)[1], dtype="int32")
    return ops.matmul(ops.cast(one_hot, hidden_states.dtype), hidden_states)


def relative_scores(query: Tensor, position_keys: Tensor, inputs: AttentionInputs) -> Tensor:
    """Returns `scores[b, n, q, j] = query[b, n, q] . position_keys[b % directions, n, :, T - 1 - i + j]`.

    Here i is `inputs.positions[b, q]`. Each query is scored against every distance, and its scores are then
    shifted into place: Transformer-XL's relative shift.

    Args:
        query: [B, N, Q, H].
        position_keys: [directions, N, H, S], the projected `relative_position_embeddings`.
        inputs: Where the queries stand, and how many keys they have.

    Returns:
        [B, N, Q, K].
    """
    key_len = inputs.key_len
    if inputs.first_distance is None:
        return _shift_scattered(_scores_by_distance(query, position_keys), inputs.positions, key_len)
    used = slice(inputs.first_distance, inputs.first_distance + inputs.query_len + key_len)
    return _shift_consecutive(_scores_by_distance(query, position_keys[..., used]), key_len)


def _scores_by_distance(query: Tensor, position_keys: Tensor) -> Tensor:
    """Returns [B, N, Q, S], by one matmul for each direction and head rather than for each batch element."""
    batch, heads, queries, size = ops.shape(query)
    directions, width = position_keys.shape[0], ops.shape(position_keys)[-1]
    stacked = ops.transpose(ops.reshape(query, (-1, directions * heads, queries, size)), (1, 0, 2, 3))
    scores = matmul(ops.reshape(stacked, (directions, heads, -1, size)), position_keys)
    scores = ops.transpose(ops.reshape(scores, (directions * heads, -1, queries, width)), (1, 0, 2, 3))
    return ops.reshape(scores, (batch, heads, queries, width))


def _shift_consecutive(by_distance: Tensor, key_len: int) -> Tensor:
    """Shifts [B, N, Q, Q + K] to [B, N, Q, K] for consecutive queries, each starting one column further left.

    Reading the same numbers back in rows that are one shorter does just that.
    """
    batch, heads, queries, width = ops.shape(by_distance)
    flat = ops.reshape(by_distance, (batch, heads, queries * width))
    flat = flat[:, :, queries - 1 : queries * width - 1]
    return ops.reshape(flat, (batch, heads, queries, width - 1))[..., :key_len]


def _shift_scattered(by_distance: Tensor, positions: Tensor, key_len: int) -> Tensor:
    """Shifts [B, N, Q, S] to [B, N, Q, K] for queries at any positions [B, Q]."""
    width = ops.shape(by_distance)[-1]
    seq_len = width - key_len
    first = (seq_len - 1 - positions)[:, None, :, None]
    if not isinstance(seq_len, int):  # the barrel shifter needs static shapes
        return ops.take_along_axis(by_distance, first + ops.arange(key_len, dtype="int32"), axis=-1)

    def backward(upstream: Tensor, _: Tensor, first: Tensor) -> tuple[Tensor, None]:
        padded = ops.pad(upstream, [(0, 0)] * 3 + [(seq_len - 1, 0)])
        return _barrel_shift(padded, seq_len - 1 - first, width, below=seq_len), None

    shift = with_gradient(functools.partial(_barrel_shift, count=key_len, below=seq_len), backward)
    return shift(by_distance, first)


def _barrel_shift(rows: Tensor, first: Tensor, count: int, below: int) -> Tensor:
    """Returns `row[first : first + count]` of each row, padded with zeros. Each `first` is less than `below`.

    Rows move left by each octal digit of `first` in turn.
    """
    rows = ops.pad(rows, [(0, 0)] * 3 + [(0, max(0, count + 2 * below - rows.shape[-1]))])
    for power in reversed(range(math.ceil((below - 1).bit_length() / 3))):
        step, digit = 8**power, ops.bitwise_and(ops.right_shift(first, 3 * power), 7)
        moves = [
            rows[..., start : start + count + step - 1] for start in range(0, min(below, 8 * step), step)
        ]
        rows = moves[0]
        for value, moved in enumerate(moves[1:], 1):
            rows = ops.where(digit == value, moved, rows)
    return rows[..., :count]
