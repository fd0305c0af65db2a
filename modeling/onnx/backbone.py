"""The content stream of modeling/backbone.py, arranged for inference.

- W_r R is a table, since it depends on the distances alone. Only a longer input projects them.
- The segment term and the padding mask are extra columns of q and k, so one matmul gives all but the position term.
- The last layer runs only at the positions that a head reads.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xlnet.modeling.config import XLNetConfig
from xlnet.modeling.onnx.graph import FLOAT, INT64, Graph, Value
from xlnet.symbols import MASKED_LOGIT, SEGMENT_CLS

_TABLE_DISTANCES = 512  # in each direction


class Inputs(NamedTuple):
    token_ids: Value  # [B, T]
    segment_ids: Value | None  # [B, T], int64
    is_real: Value  # [B, T], float32


class Memory(NamedTuple):
    states: Sequence[Value]  # L of [B, M, D]
    is_real: Value  # [B, M]


class _Layout(NamedTuple):
    """What one layer's attention needs besides its states and weights."""

    length: Value  # T
    keys: Value  # K
    extra_keys: Value  # [B, N, K, 4]: the padding mask and the keys' segments
    segments: Value | None  # [B, 1, Q, 3], of the queries
    at: Value | None = None  # [B, 1]: the position of the only query


class Backbone:
    def __init__(self, graph: Graph, config: XLNetConfig) -> None:
        self.g, self.config = graph, config

    def __call__(
        self, inputs: Inputs, memory: Memory | None = None, position: Value | None = None
    ) -> tuple[Value, list[Value]]:
        """Returns the hidden states [B, T, D], or [B, 1, D] at `position` [B, 1], and each layer's input."""
        g, config = self.g, self.config
        is_real = g.Concat(memory.is_real, inputs.is_real, axis=1) if memory else inputs.is_real
        length, keys = g.size(inputs.token_ids, 1), g.size(is_real, 1)
        position_keys = self._position_keys(length, keys)
        key_columns, segments = [g.Unsqueeze(g.Mul(g.Sub(1.0, is_real), MASKED_LOGIT), [1, 3])], None
        if inputs.segment_ids:
            segments = self._one_hot(inputs.segment_ids)
            # The memory counts as segment 0.
            in_memory = [g.Cast(g.Mul(memory.is_real, 0.0), to=INT64)] if memory else []
            key_columns.append(self._one_hot(g.Concat(*in_memory, inputs.segment_ids, axis=1)))
        extra_keys = g.Expand(g.Concat(*key_columns, axis=3), [1, config.n_head, 1, 1])
        layout = _Layout(length, keys, extra_keys, segments)

        x, layer_inputs = g.lookup("backbone/embedding", inputs.token_ids), []
        for layer in range(config.n_layer):
            layer_inputs.append(x)
            kv_states = g.Concat(memory.states[layer], x, axis=1) if memory else x
            if position and layer == config.n_layer - 1:
                x = g.GatherND(x, g.Unsqueeze(position, [2]), batch_dims=1)
                if inputs.segment_ids:
                    segments = self._one_hot(g.GatherElements(inputs.segment_ids, position, axis=1))
                layout = layout._replace(segments=segments, at=position)
            name = f"backbone/layer_{layer}"
            attended = self._attention(name, x, kv_states, position_keys[layer], layout)
            x = g.norm(g.Add(x, attended), f"{name}/attention_norm")
            x = g.norm(g.Add(x, self._feed_forward(f"{name}/feed_forward", x)), f"{name}/output_norm")
        return x, layer_inputs

    def _attention(
        self, layer: str, x: Value, kv_states: Value, position_keys: Value, layout: _Layout
    ) -> Value:
        g, config, name = self.g, self.config, f"{layer}/attention"
        heads, size, scale = config.n_head, config.d_head, config.d_head**-0.5
        biases = f"{name}/biases" if config.untie_r else "backbone/biases"
        u, v, b = (
            g.weights[f"{biases}/{kind}"][:, None] * scale for kind in ("content", "position", "segment")
        )

        def matrix(kind: str, factor: float = 1) -> np.ndarray:
            return g.weights[f"{name}/{kind}"].reshape(config.d_model, -1) * factor

        def project(states: Value, kind: str, factor: float = 1) -> Value:
            flat = g.linear(states, f"{name}/{kind}", lambda: matrix(kind, factor))
            return g.Transpose(g.Reshape(flat, [0, 0, heads, size]), perm=[0, 2, 1, 3])

        q, k, values = project(x, "query", scale), project(kv_states, "key"), project(kv_states, "value")
        ones = g.ConstantOfShape(g.Concat(g.Shape(q, end=3), [1], axis=0), value=g.ONE)
        query_columns = [g.Add(q, u), ones]
        if layout.segments:  # (q + b) . (s+ - s-) where the segments agree; softmax ignores the rest
            same, other = g.weights[f"{name}/segments/embedding"]
            difference = (same - other)[:, :, None]
            query_columns.append(g.Mul(g.Add(g.MatMul(q, difference), b @ difference), layout.segments))
        key_columns = g.Transpose(g.Concat(k, layout.extra_keys, axis=3), perm=[0, 1, 3, 2])
        content = g.MatMul(g.Concat(*query_columns, axis=3), key_columns)
        scores = g.Add(content, self._shifted(g.MatMul(g.Add(q, v), position_keys), layout))
        if config.attn_type == "uni":
            scores = g.Add(scores, self._causal_bias(layout))
        attended = g.Transpose(g.MatMul(g.Softmax(scores, axis=-1), values), perm=[0, 2, 1, 3])
        return g.linear(g.Reshape(attended, [0, 0, -1]), f"{name}/output", lambda: matrix("output").T)

    def _feed_forward(self, name: str, x: Value) -> Value:
        g, activation = self.g, self.config.ff_activation
        x = g.Add(g.linear(x, f"{name}/expand/kernel"), g.weight(f"{name}/expand/bias"))
        approximate = "tanh" if activation == "gelu" else "none"
        x = g.Relu(x) if activation == "relu" else g.Gelu(x, approximate=approximate)
        return g.Add(g.linear(x, f"{name}/contract/kernel"), g.weight(f"{name}/contract/bias"))

    def _shifted(self, by_distance: Value, layout: _Layout) -> Value:
        """Turns [B, N, Q, K + T] into [B, N, Q, K]: query i finds key j at T - 1 - i + j."""
        g, length, keys, at = self.g, layout.length, layout.keys, layout.at
        if at:
            columns = g.Add(g.Unsqueeze(g.Sub(g.Sub(length, [1]), at), [1, 2]), self._range(keys))
            return g.GatherElements(by_distance, g.Expand(columns, [1, self.config.n_head, 1, 1]), axis=3)
        flat = g.Slice(g.Reshape(by_distance, [0, 0, -1]), g.Sub(length, [1]), [-1], [2])
        return g.Slice(g.Reshape(flat, g.Concat([0, 0], length, [-1], axis=0)), [0], keys, [3])

    def _causal_bias(self, layout: _Layout) -> Value:
        g, length, keys, at = self.g, layout.length, layout.keys, layout.at
        queries = g.Unsqueeze(at, [1, 3]) if at else g.Unsqueeze(self._range(length), [1])
        return g.Where(g.Greater(self._range(keys), g.Add(queries, g.Sub(keys, length))), MASKED_LOGIT, 0.0)

    def _position_keys(self, length: Value, keys: Value) -> list[Value]:
        """Returns each layer's W_r R [N, H, K + T], for the distances from K - 1 down to -T."""
        g, config = self.g, self.config
        names = [f"backbone/layer_{layer}/attention/position" for layer in range(config.n_layer)]
        frequencies = np.float32(10_000 ** -(np.arange(0, config.d_model, 2)[:, None] / config.d_model))
        limit = float(config.clamp_len) if config.clamp_len > 0 else np.inf

        def kernel(name: str) -> np.ndarray:
            return g.weights[name].transpose(1, 2, 0)

        def table(name: str) -> np.ndarray:
            distances = np.arange(_TABLE_DISTANCES - 1, -_TABLE_DISTANCES - 1, -1, dtype=np.float32)
            angles = distances.clip(-limit, limit) * frequencies
            return kernel(name) @ np.concatenate([np.sin(angles), np.cos(angles) - 1])

        with g.subgraph() as finish:
            bounds = g.Sub([_TABLE_DISTANCES], keys), g.Add([_TABLE_DISTANCES], length), [2]
            tables = (g.weight(f"{name}/table", functools.partial(table, name)) for name in names)
            from_table = finish([(g.Slice(each, *bounds), FLOAT) for each in tables])
        with g.subgraph() as finish:
            distances = g.Cast(g.Sub(g.Sub(keys, [1]), self._range(g.Add(keys, length))), to=FLOAT)
            angles = g.Mul(g.Clip(distances, -limit, limit), frequencies)
            sinusoids = g.Concat(g.Sin(angles), g.Sub(g.Cos(angles), 1.0), axis=0)
            kernels = (g.weight(name, functools.partial(kernel, name)) for name in names)
            projected = finish([(g.MatMul(each, sinusoids), FLOAT) for each in kernels])
        is_in_table = g.LessOrEqual(keys, [_TABLE_DISTANCES])
        found = g.If(is_in_table, then_branch=from_table, else_branch=projected, outputs=len(names))
        return found if len(names) > 1 else [found]

    def _one_hot(self, segment_ids: Value) -> Value:
        """Returns [B, 1, T, 3]."""
        g = self.g
        return g.Cast(g.Equal(g.Unsqueeze(segment_ids, [1, 3]), np.arange(SEGMENT_CLS + 1)), to=FLOAT)

    def _range(self, count: Value) -> Value:
        return self.g.Range(0, self.g.Squeeze(count), 1)
