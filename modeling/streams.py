"""The content stream and the query stream (section 2.3), and which keys each of their queries attends to."""

import dataclasses
from collections.abc import Mapping

from keras import ops

from xlnet.modeling import Tensor, masks
from xlnet.modeling.config import XLNetConfig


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


@dataclasses.dataclass
class Streams:
    """The two streams, side by side in one tensor: they share every weight, and so every matmul."""

    hidden_states: Tensor  # [B, T + P, D]
    seq_len: int
    content_groups: list[AttentionInputs]
    query_groups: list[AttentionInputs]  # empty without a query stream, as in fine-tuning

    @property
    def content(self) -> Tensor:
        """h [B, T, D], which sees each position's own token."""
        return self.hidden_states[:, : self.seq_len]

    @property
    def query(self) -> Tensor:
        """g [B, P, D], which sees each target's position but not its token. Other positions need none."""
        return self.hidden_states[:, self.seq_len :]


class AttentionContext:
    """Describes the keys of one batch, memory first and then text, and builds AttentionInputs over them."""

    def __init__(self, inputs: Mapping[str, Tensor], config: XLNetConfig, reuse_len: int) -> None:
        self.config = config
        batch, self.seq_len = ops.shape(inputs["token_ids"])
        self.memory_len = ops.shape(inputs["memory"][0])[1] if "memory" in inputs else 0
        if "continues" in inputs:
            self.memory_len = self.seq_len
        self.key_len = self.memory_len + self.seq_len
        self.memory_mask = _mask_or_all(inputs.get("memory_mask"), (batch, self.memory_len))  # [B, M]
        self.padding_mask = _mask_or_all(inputs.get("padding_mask"), (batch, self.seq_len))  # [B, T]
        self.segment_ids = inputs.get("segment_ids")
        self.ranks = masks.reused_part_first(inputs["order"], reuse_len) if "order" in inputs else None
        self.reuse_len = reuse_len

    def content_groups(self) -> list[AttentionInputs]:
        """Returns the inputs of the whole content stream, as one group of queries or two."""
        if self.ranks is None or self.reuse_len == 0:
            return [self._consecutive(0, self.seq_len)]
        # Under an order the reused part can't see the rest, so that block of scores is skipped.
        return [self._consecutive(0, self.reuse_len), self._consecutive(self.reuse_len, self.seq_len)]

    def content_at(self, positions: Tensor) -> AttentionInputs:
        """Returns the inputs of the content stream at `positions` [B, Q]: h[z_t] attends to h[z_<=t]."""
        return self._inputs(positions, sees_self=True)

    def query_at(self, positions: Tensor) -> AttentionInputs:
        """Returns the inputs of the query stream at the targets [B, P]: g[z_t] attends to h[z_<t]."""
        return self._inputs(positions, sees_self=False)

    def _consecutive(self, start: int, stop: int) -> AttentionInputs:
        positions = ops.arange(start, stop, dtype="int32")[None]
        full = self.content_at(positions)
        key_len = self.memory_len + stop
        return AttentionInputs(
            full.attention_mask[..., :key_len],
            None if full.other_segment is None else full.other_segment[..., :key_len],
            positions,
            first_distance=self.seq_len - stop,
        )

    def _inputs(self, positions: Tensor, *, sees_self: bool) -> AttentionInputs:
        is_self = ops.equal(positions[..., None], ops.arange(self.seq_len, dtype="int32"))
        text = self.padding_mask[:, None, :]
        if self.ranks is not None:
            query_ranks = ops.take_along_axis(self.ranks, positions, axis=1)
            text = ops.logical_and(text, masks.order_mask(query_ranks, self.ranks, sees_own_rank=sees_self))
        text = ops.logical_or(text, is_self) if sees_self else ops.logical_and(text, ops.logical_not(is_self))
        memory = ops.broadcast_to(self.memory_mask[:, None, :], (*ops.shape(text)[:2], self.memory_len))
        attention_mask = ops.concatenate([memory, text], axis=-1)
        if self.config.attn_type == "uni":
            # Without memory, a token would see only itself.
            same_length = self.config.same_length and self.memory_len > 0
            causal = masks.causal_mask(positions, self.memory_len, self.key_len, same_length=same_length)
            attention_mask = ops.logical_and(attention_mask, causal)
        return AttentionInputs(attention_mask, self._other_segment(positions), positions)

    def _other_segment(self, positions: Tensor) -> Tensor | None:
        if self.segment_ids is None:
            return None
        query_segments = ops.take_along_axis(self.segment_ids, positions, axis=1)
        in_memory = ops.zeros_like(self.memory_mask, "int32")  # it counts as segment 0
        key_segments = ops.concatenate([in_memory, self.segment_ids], axis=1)
        return ops.not_equal(query_segments[:, :, None], key_segments[:, None, :])


def _mask_or_all(mask: Tensor | None, shape: tuple[int, int]) -> Tensor:
    return ops.ones(shape, "bool") if mask is None else ops.cast(mask, "bool")
