"""Relative multi-head attention: RelAttn in the paper's appendix A.2."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
from keras import ops

from xlnet.modeling import Tensor, kernels
from xlnet.modeling.config import XLNetConfig, XLNetOptions
from xlnet.modeling.layers import matrix_dtype, new_weight
from xlnet.modeling.lora import LowRankUpdate, adapted, factors_of
from xlnet.modeling.masks import AttentionInputs
from xlnet.modeling.segments import RelativeSegmentEncoding


class KeysAndValues(NamedTuple):
    key: Tensor  # [B, N, H, K]
    position: Tensor  # [directions, N, H, S]: W_r R
    value: Tensor  # [B, N, H, K]


class AttentionOutputs(NamedTuple):
    heads: Tensor  # [B, N, Q, H]
    probs: Tensor  # [B, N, Q, K], as are the three terms of the score
    content: Tensor
    position: Tensor
    segment: Tensor | None


class AttentionBiases(keras.Layer):
    """The biases u, v and b that each head adds to its queries. All layers share them unless `untie_r`."""

    def __init__(self, config: XLNetConfig, options: XLNetOptions) -> None:
        super().__init__(name="biases")
        shape = (config.n_head, config.d_head)
        self.content = new_weight(self, "content", shape, options)  # u
        self.position = new_weight(self, "position", shape, options)  # v
        self.segment = new_weight(self, "segment", shape, options)  # b
        self.built = True

    def call(self, q: Tensor, *, scale: float) -> list[Tensor]:
        """Returns q + u, q + v and q + b [B, N, Q, H], each times `scale`."""
        biases = (ops.cast(bias, "float32") for bias in (self.content, self.position, self.segment))
        exact = ops.cast(q, "float32")
        return [ops.cast((exact + bias[:, None, :]) * scale, q.dtype) for bias in biases]


class RelativeAttention(keras.Layer):
    """Multi-head attention that scores a key by its content, its distance and its segment."""

    def __init__(self, config: XLNetConfig, options: XLNetOptions, biases: AttentionBiases) -> None:
        super().__init__(name="attention")
        self.options = options
        self.scale = config.d_head**-0.5
        shape, dtype = (config.d_model, config.n_head, config.d_head), matrix_dtype(self, options)
        self.w_query = new_weight(self, "query", shape, options, dtype)
        self.w_key = new_weight(self, "key", shape, options, dtype)
        self.w_value = new_weight(self, "value", shape, options, dtype)
        self.w_position = new_weight(self, "position", shape, options, dtype)
        self.w_output = new_weight(self, "output", shape, options, dtype)
        self.biases: AttentionBiases = biases
        self.segments: RelativeSegmentEncoding = RelativeSegmentEncoding(config, options)
        self.lora: list[LowRankUpdate] = []
        self.built = True

    def call(
        self,
        hidden_states: Tensor,
        kv: KeysAndValues,
        *,
        groups: Sequence[AttentionInputs],
        seed: Tensor | None,
    ) -> Tensor:
        """Lets the queries [B, Q, D], one group after another, attend to the same keys. Returns [B, Q, D]."""
        q = self.queries(hidden_states)
        heads, start = [], 0
        for index, inputs in enumerate(groups):
            stop = start + inputs.query_len
            group_seed = kernels.fold_in(seed, f"group {index}")
            heads.append(self.attend(q[:, :, start:stop], kv, inputs, group_seed).heads)
            start = stop
        all_heads = ops.concatenate(heads, axis=2)
        return adapted(merge_heads(all_heads, self.w_output), _side_by_side(all_heads), self.lora, "output")

    def attend(
        self, q: Tensor, kv: KeysAndValues, inputs: AttentionInputs, seed: Tensor | None
    ) -> AttentionOutputs:
        """Computes RelAttn (appendix A.2) for one group of queries `q` [B, N, Q, H]."""
        keys = slice(inputs.key_len)
        q_u, q_v, q_b = self.biases(q, scale=self.scale)  # q + u, q + v, q + b, each over sqrt(H)
        content = kernels.matmul(q_u, kv.key[..., keys])  # (q_i + u) . k_j
        position = kernels.relative_scores(q_v, kv.position, inputs)  # (q_i + v) . W_r R_(i-j)
        segment = None
        if inputs.other_segment is not None:
            segment = self.segments(q_b, inputs.other_segment)  # (q_i + b) . s_ij, section 2.5
        probs = kernels.masked_softmax([content, position, segment], inputs.attention_mask[:, None])
        heads = kernels.weighted_values(probs, kv.value[..., keys], self.options.dropatt, seed)
        # If every key is masked, softmax spreads evenly over them all, the target's own token among them.
        heads = ops.where(ops.any(inputs.attention_mask, axis=-1)[:, None, :, None], heads, 0)
        return AttentionOutputs(heads, probs, content, position, segment)

    def queries(self, hidden_states: Tensor) -> Tensor:
        """Projects [B, Q, D] to the queries [B, N, Q, H]."""
        q = adapted(kernels.linear(hidden_states, self.w_query), hidden_states, self.lora, "query")
        return ops.transpose(q, (0, 2, 1, 3))

    def keys_and_values(self, kv_states: Sequence[Tensor], pos_emb: Tensor) -> KeysAndValues:
        """Projects the memory and the content stream, and the distances R once for the whole batch."""
        return KeysAndValues(
            key=kernels.project_keys_last(
                kv_states, self.w_key, *factors_of(self.lora, "key", pos_emb.dtype)
            ),
            position=self.position_keys(pos_emb),
            value=kernels.project_keys_last(
                kv_states, self.w_value, *factors_of(self.lora, "value", pos_emb.dtype)
            ),
        )

    def position_keys(self, pos_emb: Tensor) -> Tensor:
        """Returns W_r R [directions, N, H, S]. Reversed text negates the distances, and so only their sines."""
        kernel = ops.cast(self.w_position, pos_emb.dtype)
        if pos_emb.shape[0] == 1:
            return kernels.project_keys_last([pos_emb], kernel)
        halves = zip(ops.split(pos_emb, 2), ops.split(kernel, 2), strict=True)
        sines, cosines = (kernels.project_keys_last([half], rows) for half, rows in halves)
        return ops.concatenate([cosines + sines, cosines - sines])


def merge_heads(heads: Tensor, kernel: Tensor) -> Tensor:
    """Returns the output projection `einsum("BNQH,DNH->BQD", heads, kernel)`."""
    return kernels.linear_transposed(_side_by_side(heads), ops.reshape(kernel, (kernel.shape[0], -1)))


def _side_by_side(heads: Tensor) -> Tensor:
    batch, count, queries, size = ops.shape(heads)
    return ops.reshape(ops.transpose(heads, (0, 2, 1, 3)), (batch, queries, count * size))
