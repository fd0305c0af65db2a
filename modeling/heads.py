"""A head on the backbone, and the head that pools a sequence into one vector and scores it."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from xlnet.modeling import Tensor, kernels
from xlnet.modeling.attention import merge_heads
from xlnet.modeling.backbone import XLNet
from xlnet.modeling.config import SummaryConfig, XLNetConfig, XLNetOptions
from xlnet.modeling.layers import Dense, LayerNorm, NumberedWeights, new_weight

_LOWEST = -1e4  # below any output of a LayerNorm, and within float16


class Head(keras.Layer):
    """A head that runs the backbone itself, to ask it for some positions only, or to use the inputs too."""

    def named_layers(self) -> list[keras.Layer]:
        """Returns the layers whose names begin those of its weights."""
        return [self]

    def read(self, backbone: XLNet, inputs: Mapping[str, Tensor], seed: Tensor | None) -> Any:
        raise NotImplementedError


class XLNetWithHead(keras.Model):
    """Returns a head's outputs in float32. Any layer but a `Head` takes the last hidden states [B, T, D]."""

    def __init__(self, backbone: XLNet, head: keras.Layer) -> None:
        super().__init__(name="with_head")
        self.backbone: XLNet = backbone
        if isinstance(head, Head):
            self.named_layers = head.named_layers()
        elif not isinstance(head, Dense):
            head = NumberedWeights(head, "head")
            head(ops.zeros((1, 1, backbone.config.d_model)))  # makes its weights
        self.head = head
        self.built = True

    def call(self, inputs: Mapping[str, Tensor], seed: Tensor = None) -> Any:
        if isinstance(self.head, Head):
            outputs = self.head.read(self.backbone, inputs, seed)
        else:
            outputs = self.head(self.backbone(text_inputs(inputs), seed=seed)["hidden"])
        return keras.tree.map_structure(lambda output: ops.cast(output, "float32"), outputs)


def text_inputs(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Returns the part of a fine-tuning batch that the backbone reads."""
    return {name: batch[name] for name in ("token_ids", "segment_ids", "padding_mask")}


class AttentionPooling(keras.Layer):
    """One learnt query attends to the sequence, with no positions and no residual."""

    def __init__(self, config: XLNetConfig, options: XLNetOptions) -> None:
        super().__init__(name="pooling")
        self.options = options
        self.scale = config.d_head**-0.5
        shape = (config.d_model, config.n_head, config.d_head)
        self.w_query = new_weight(self, "query", shape, options)
        self.w_key = new_weight(self, "key", shape, options)
        self.w_value = new_weight(self, "value", shape, options)
        self.w_output = new_weight(self, "output", shape, options)
        self.query_bias = new_weight(self, "query_bias", (config.d_model,), options)
        self.norm: LayerNorm = LayerNorm(config.d_model, config.layer_norm_eps)
        self.built = True

    def call(self, hidden_states: Tensor, padding_mask: Tensor, *, seed: Tensor | None) -> Tensor:
        """Pools `hidden_states` [B, T, D] into [B, D]."""
        query = kernels.linear(self.query_bias[None], self.w_query) * self.scale
        scores = ops.einsum("QNH,BTNH->BNQT", query, kernels.linear(hidden_states, self.w_key))
        probs = kernels.masked_softmax([scores], padding_mask[:, None, None])
        probs = ops.cast(kernels.dropout(probs, self.options.dropatt, seed, "pooling"), hidden_states.dtype)
        pooled = merge_heads(
            ops.einsum("BNQT,BTNH->BNQH", probs, kernels.linear(hidden_states, self.w_value)), self.w_output
        )
        return self.norm(kernels.dropout(pooled, self.options.dropout, seed, "pooled"))[:, 0]


class SummaryHead(Head):
    """Computes the logits of one or more heads for each sequence. Padding may be on either side.

    Args:
        config: The backbone's architecture.
        options: Its dropout and initialization.
        summary: How a sequence is pooled.
        heads: Each head's name and number of outputs. Their logits are concatenated in this order.
        segment_len: If given, a longer sequence is read in segments of this length, each with the one before as its
            memory (section 2.4). Its vector is the maximum over theirs, so that evidence anywhere counts.
            Such a sequence is padded on the right.
    """

    def __init__(
        self,
        config: XLNetConfig,
        options: XLNetOptions,
        summary: SummaryConfig,
        heads: Mapping[str, int],
        segment_len: int | None = None,
    ) -> None:
        super().__init__(name="summary")
        width = config.d_model
        self.summary_type, self.segment_len = summary.summary_type, segment_len
        self.pooling: AttentionPooling | None = None
        if summary.summary_type == "attn":
            self.pooling = AttentionPooling(config, options)
        self.projection: Dense | None = None
        if summary.use_summ_proj:
            self.projection = Dense(width, width, options, name="projection")
        self.heads: list[Dense] = [Dense(width, count, options, name=name) for name, count in heads.items()]
        self.built = True

    def named_layers(self) -> list[keras.Layer]:
        return [layer for layer in (self.pooling, self.projection, *self.heads) if layer]

    def read(self, backbone: XLNet, inputs: Mapping[str, Tensor], seed: Tensor | None) -> Tensor:
        """Returns logits [B, outputs] for `token_ids`, `segment_ids` and `padding_mask` [B, T]."""
        inputs, length = text_inputs(inputs), inputs["token_ids"].shape[1]

        def whole() -> Tensor:
            return self._summarize(backbone, inputs, seed)["summary"]

        def in_segments() -> Tensor:
            segments = _as_segments(inputs, self.segment_len or 0)
            if seed is None:
                return self._summarize_in_turn(backbone, segments)
            return self._summarize_at_once(backbone, segments, seed)

        if self.segment_len and length is None:  # a graph for all lengths
            summary = ops.cond(ops.shape(inputs["token_ids"])[1] <= self.segment_len, whole, in_segments)
        else:
            summary = in_segments() if self.segment_len and length > self.segment_len else whole()
        if self.projection:
            summary = ops.tanh(self.projection(summary))
        summary = kernels.dropout(summary, backbone.options.dropout, seed, "summary")
        return ops.concatenate([head(summary) for head in self.heads], axis=-1)

    def _summarize(
        self, backbone: XLNet, inputs: Mapping[str, Tensor], seed: Tensor | None, mem_len: int = 0
    ) -> dict[str, Tensor]:
        """Returns the backbone's outputs, and the `summary` [B, D]."""
        padding_mask = ops.cast(inputs["padding_mask"], "bool")
        if self.summary_type in ("first", "last"):
            length = ops.shape(padding_mask)[1]
            positions = ops.arange(length, dtype="int32")
            first = ops.min(ops.where(padding_mask, positions, length - 1), axis=1, keepdims=True)
            last = ops.max(ops.where(padding_mask, positions, 0), axis=1, keepdims=True)
            inputs = {**inputs, "positions": first if self.summary_type == "first" else last}
        outputs = backbone(inputs, seed=seed, mem_len=mem_len)
        hidden_states = outputs["hidden"]
        if self.pooling:
            return outputs | {"summary": self.pooling(hidden_states, padding_mask, seed=seed)}
        if self.summary_type == "mean":
            return outputs | {
                "summary": ops.cast(masked_mean(hidden_states, padding_mask), hidden_states.dtype)
            }
        return outputs | {"summary": hidden_states[:, 0]}

    def _summarize_at_once(self, backbone: XLNet, segments: Mapping[str, Tensor], seed: Tensor) -> Tensor:
        """For training, which keeps every segment's activations anyway. The S segments join the batch."""
        batch, count, length = ops.shape(segments["token_ids"])
        inputs = {name: ops.reshape(x, (-1, length)) for name, x in segments.items()}
        inputs["continues"] = ops.tile(ops.arange(count, dtype="int32") > 0, [batch])
        summaries = ops.reshape(self._summarize(backbone, inputs, seed)["summary"], (batch, count, -1))
        summaries = ops.where(ops.any(segments["padding_mask"], axis=-1, keepdims=True), summaries, _LOWEST)
        # The gradient of `max` looks for equal values, and misses those that XLA computes again with other rounding.
        is_largest = ops.argmax(summaries, axis=1)[:, None] == ops.arange(count, dtype="int32")[:, None]
        return ops.sum(ops.where(is_largest, summaries, 0), axis=1)

    def _summarize_in_turn(self, backbone: XLNet, segments: Mapping[str, Tensor]) -> Tensor:
        """For prediction, which holds one segment and its memory at a time."""
        batch, count, length = ops.shape(segments["token_ids"])
        config, segment_len = backbone.config, self.segment_len or 0

        def read(index: Tensor, state: list[Tensor]) -> list[Tensor]:
            best, memory_mask, *memory = state
            inputs = {name: x[:, index] for name, x in segments.items()}
            outputs = self._summarize(
                backbone, {**inputs, "memory": memory, "memory_mask": memory_mask}, None, segment_len
            )
            best = ops.where(
                ops.any(inputs["padding_mask"], axis=-1, keepdims=True),
                ops.maximum(best, outputs["summary"]),
                best,
            )
            return [best, inputs["padding_mask"], *(layer[:, -length:] for layer in outputs["memory"])]

        lowest = ops.full((batch, config.d_model), _LOWEST, self.compute_dtype)
        empty = [ops.zeros((batch, length, config.d_model), self.compute_dtype)] * config.n_layer
        return ops.fori_loop(0, count, read, [lowest, ops.zeros((batch, length), "bool"), *empty])[0]


def _as_segments(inputs: Mapping[str, Tensor], segment_len: int) -> dict[str, Tensor]:
    """Pads inputs [B, L] on the right, and folds them into [B, S, T]."""
    batch, total = ops.shape(inputs["token_ids"])
    length = segment_len if isinstance(total, int) else ops.minimum(total, segment_len)
    count = (total + length - 1) // length
    inputs = {**inputs, "padding_mask": ops.cast(inputs["padding_mask"], "int32")}
    padded = {name: ops.pad(x, [(0, 0), (0, count * length - total)]) for name, x in inputs.items()}
    segments = {name: ops.reshape(x, (batch, count, length)) for name, x in padded.items()}
    return segments | {"padding_mask": segments["padding_mask"] > 0}


def masked_mean(hidden_states: Tensor, padding_mask: Tensor) -> Tensor:
    """Returns the float32 mean [B, D] of `hidden_states` [B, T, D] over the real tokens."""
    weights = ops.cast(padding_mask, "float32")[..., None]
    return ops.sum(ops.cast(hidden_states, "float32") * weights, axis=1) / ops.maximum(
        ops.sum(weights, axis=1), 1
    )
