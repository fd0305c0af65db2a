"""The content stream and the query stream (section 2.3), and which keys each of their queries attends to.

The two share every weight, and so every matmul. They lie side by side in one tensor, `streams` [B, T + P, D]:
first h, which sees each position's own token, and then g, which sees each target's position but not its token.
Without targets, as in fine-tuning, P is 0.
"""

import itertools
from collections.abc import Mapping
from typing import Any

from keras import ops

from xlnet.modeling import Tensor, masks
from xlnet.modeling.config import XLNetConfig, XLNetOptions
from xlnet.modeling.masks import AttentionInputs
from xlnet.modeling.positions import relative_position_embeddings


class AttentionContext:
    """What all layers share in one batch: the layout of its keys, memory first, their distances R, and the masks."""

    def __init__(
        self,
        inputs: Mapping[str, Tensor],
        config: XLNetConfig,
        options: XLNetOptions,
        dtype: str,
        seed: Tensor,
    ) -> None:
        self.inputs, self.config = inputs, config
        batch, self.seq_len = ops.shape(inputs["token_ids"])
        self.padding_mask = _mask_or_all(inputs.get("padding_mask"), (batch, self.seq_len))  # [B, T]
        self.memory_len = ops.shape(inputs["memory"][0])[1] if "memory" in inputs else 0
        self.memory_mask = _mask_or_all(inputs.get("memory_mask"), (batch, self.memory_len))  # [B, M]
        self.memory_is_previous_row = "continues" in inputs
        if self.memory_is_previous_row:
            self.memory_len = self.seq_len
            self.memory_mask = ops.roll(self.padding_mask, 1, axis=0) & inputs["continues"][:, None]
        self.key_len = self.memory_len + self.seq_len
        pos_emb = relative_position_embeddings(config, options, self.seq_len, self.key_len, seed)
        self.pos_emb = ops.cast(pos_emb, dtype)
        self.ranks = None
        if "order" in inputs:
            self.ranks = masks.reused_part_first(inputs["order"], options.reuse_len)
        # Under an order the reused part can't see the rest, so that block of scores is skipped.
        cuts = [options.reuse_len] if "order" in inputs and options.reuse_len else []
        self.groups = [self._consecutive(*ends) for ends in itertools.pairwise([0, *cuts, self.seq_len])]
        if "queries" in inputs:
            self.groups.append(self._inputs(inputs["positions"], sees_self=False))
        self.traces: dict[bool, Any] = {}  # of `kernels.RepeatedLayer`

    def kv_states(self, streams: Tensor, memory: Tensor | None) -> list[Tensor]:
        """Returns what both streams attend to (section 2.4): the memory, if there is one, and h."""
        content = streams[:, : self.seq_len]
        if self.memory_is_previous_row:  # a layer needs only the layer below, so all segments can run at once
            memory = ops.roll(content, 1, axis=0)
        return [content] if memory is None else [ops.stop_gradient(memory), content]

    def requested_queries(self, streams: Tensor) -> tuple[Tensor, list[AttentionInputs]]:
        """Returns the hidden states and groups of only those queries whose outputs the inputs ask for."""

        def content_at(positions: Tensor) -> tuple[Tensor, list[AttentionInputs]]:
            gathered = ops.take_along_axis(streams, positions[..., None], axis=1)
            return gathered, [self._inputs(positions, sees_self=True)]

        hidden_states, groups = streams, self.groups
        if "queries" in self.inputs:
            hidden_states, groups = streams[:, self.seq_len :], self.groups[-1:]
        elif "positions" in self.inputs:
            hidden_states, groups = content_at(self.inputs["positions"])
        if "summary_position" not in self.inputs:
            return hidden_states, groups
        summary, summary_groups = content_at(self.inputs["summary_position"])
        return ops.concatenate([hidden_states, summary], axis=1), groups + summary_groups

    def _consecutive(self, start: int, stop: int) -> AttentionInputs:
        positions = ops.arange(start, stop, dtype="int32")[None]
        full = self._inputs(positions, sees_self=True)
        key_len = self.memory_len + stop
        return AttentionInputs(
            full.attention_mask[..., :key_len],
            None if full.other_segment is None else full.other_segment[..., :key_len],
            positions,
            first_distance=self.seq_len - stop,
        )

    def _inputs(self, positions: Tensor, *, sees_self: bool) -> AttentionInputs:
        """Returns the group at `positions` [B, Q]. h[z_t] attends to h[z_<=t], and g[z_t] to h[z_<t]."""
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
        if (segment_ids := self.inputs.get("segment_ids")) is None:
            return None
        query_segments = ops.take_along_axis(segment_ids, positions, axis=1)
        in_memory = ops.zeros_like(self.memory_mask, "int32")  # it counts as segment 0
        key_segments = ops.concatenate([in_memory, segment_ids], axis=1)
        return ops.not_equal(query_segments[:, :, None], key_segments[:, None, :])


def _mask_or_all(mask: Tensor | None, shape: tuple[int, int]) -> Tensor:
    return ops.ones(shape, "bool") if mask is None else ops.cast(mask, "bool")
