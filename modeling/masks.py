"""Attention masks (section 2.3). True always means "may be attended to".

Equation 3's factorization order z is given as a rank for each position. The tokens stay where they are,
and only the masks follow the order.
"""

import dataclasses
from collections.abc import Mapping

from keras import ops

from xlnet.modeling import Tensor
from xlnet.symbols import CLS_ID, SEP_ID


@dataclasses.dataclass(frozen=True)
class AttentionInputs:
    """The attention mask, segment matrix and positions of a group of queries, shared by all layers."""

    attention_mask: Tensor  # [B, Q, K]; K stops short where no query of the group sees the later keys
    other_segment: Tensor | None  # [B, Q, K]: the query and the key lie in different segments
    positions: Tensor  # [B, Q], or [1, Q] if the queries are consecutive
    first_distance: int | None = None  # consecutive queries use the Q + K relative distances from this one on

    @property
    def query_len(self) -> int:
        return ops.shape(self.positions)[1]

    @property
    def key_len(self) -> int:
        return ops.shape(self.attention_mask)[-1]


def partial_prediction_order(token_ids: Tensor, order: Tensor, targets: Tensor) -> Tensor:
    """Moves the targets to the end of a factorization order: z_>c in equation 5.

    All other tokens share the first rank, so they see each other. The release orders <sep> and <cls>
    among the targets, though it never predicts them.

    Args:
        token_ids: [B, T].
        order: [B, T] ranks.
        targets: [B, P] positions; -1 is an empty slot.

    Returns:
        [B, T] ranks.
    """
    positions = ops.arange(ops.shape(token_ids)[-1], dtype="int32")
    is_target = ops.any(ops.equal(targets[..., None], positions), axis=-2)
    is_special = ops.logical_or(ops.equal(token_ids, SEP_ID), ops.equal(token_ids, CLS_ID))
    return ops.where(ops.logical_or(is_target, is_special), order + 1, 0)


def reused_part_first(order: Tensor, reuse_len: int) -> Tensor:
    """Joins the orders of the reused part and of the rest, so that the memory holds nothing of the rest."""
    is_rest = ops.arange(ops.shape(order)[-1], dtype="int32") >= reuse_len
    return order + ops.where(is_rest, ops.max(order, axis=-1, keepdims=True) + 1, 0)


def order_mask(query_ranks: Tensor, key_ranks: Tensor, *, sees_own_rank: bool) -> Tensor:
    """Returns the mask [B, Q, T] of z_<=t, or of z_<t without `sees_own_rank`, from ranks [B, Q] and [B, T]."""
    compare = ops.less_equal if sees_own_rank else ops.less
    return compare(key_ranks[..., None, :], query_ranks[..., None])


def causal_mask(positions: Tensor, memory_len: int, key_len: int, *, same_length: bool) -> Tensor:
    """Returns the mask [B, Q, K] of keys up to `positions` [B, Q]; with `same_length`, only M keys back."""
    distances = memory_len + positions[..., None] - ops.arange(key_len, dtype="int32")
    return ops.logical_and(distances >= 0, distances <= (memory_len if same_length else key_len))


def expand_example(example: Mapping[str, Tensor], *, reuse_len: int = 0) -> dict[str, Tensor]:
    """Expands an example, or a batch, into the dense arrays that the 2019 release feeds its model.

    Args:
        example: `token_ids` [T], `order` [T] and `targets` [P] (positions; -1 is an empty slot).
        reuse_len: How many leading positions come before all others in the order.

    Returns:
        `perm_mask` [T, T], where 1 means that i can't see j, `target_mapping` [P, T], `target` [P] (ids)
        and `target_mask` [P].
    """
    token_ids, order, targets = (ops.cast(example[key], "int32") for key in ("token_ids", "order", "targets"))
    ranks = reused_part_first(partial_prediction_order(token_ids, order, targets), reuse_len)
    mapping = ops.equal(targets[..., None], ops.arange(ops.shape(token_ids)[-1], dtype="int32"))
    attention_mask = ops.where(
        ops.any(mapping, axis=-2)[..., None],
        order_mask(ranks, ranks, sees_own_rank=False),
        order_mask(ranks, ranks, sees_own_rank=True),
    )
    return {
        "perm_mask": 1 - ops.cast(attention_mask, "float32"),
        "target_mapping": ops.cast(mapping, "float32"),
        "target": ops.sum(ops.where(mapping, token_ids[..., None, :], 0), axis=-1),
        "target_mask": ops.cast(targets >= 0, "float32"),
    }
