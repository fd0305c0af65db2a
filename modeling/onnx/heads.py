"""The heads on the ONNX backbone. Each takes a SavedModel's `ids`, and returns its outputs with their shapes."""

from collections.abc import Sequence

from xlnet.modeling.onnx.backbone import Backbone, Inputs, Memory
from xlnet.modeling.onnx.graph import BOOL, FLOAT, INT32, INT64, Graph, Value
from xlnet.symbols import MASKED_LOGIT

Outputs = dict[str, tuple[Value, Sequence[int | str]]]


class Heads:
    def __init__(self, backbone: Backbone) -> None:
        self.backbone, self.config = backbone, backbone.config
        self.g: Graph = backbone.g

    def encoder(self) -> Outputs:
        hidden, width = self.backbone(inputs := self.inputs())[0], self.config.d_model
        return {
            "hidden": (hidden, ["batch", "tokens", width]),
            "vector": (self._mean(hidden, inputs), ["batch", width]),
        }

    def encoder_with_memory(self) -> Outputs:
        """Takes `token_ids` without padding and `memory`, and gives what each layer received as `states`."""
        g, layers, width = self.g, self.config.n_layer, self.config.d_model
        token_ids, memory = (
            g.input("token_ids", INT32, ["batch", "tokens"]),
            g.input("memory", FLOAT, [layers, "batch", "remembered", width]),
        )
        ones = (
            g.ConstantOfShape(shape, value=g.ONE)
            for shape in (g.Shape(token_ids), g.Shape(memory, start=1, end=3))
        )
        hidden, states = self.backbone(
            Inputs(token_ids, None, next(ones)),
            Memory([g.Gather(memory, layer) for layer in range(layers)], next(ones)),
        )
        stacked = g.Concat(*(g.Unsqueeze(each, [0]) for each in states), axis=0)
        return {
            "hidden": (hidden, ["batch", "tokens", width]),
            "states": (stacked, [layers, "batch", "tokens", width]),
        }

    def sequence_logits(self, head: str, summary_type: str, segment_len: int | None) -> Outputs:
        inputs = self.inputs()
        summary = (
            self._over_segments(inputs, summary_type, segment_len)
            if segment_len
            else self.summary(inputs, summary_type)[0]
        )
        return {"logits": (self.logits(summary, head), ["batch", len(self.g.weights[f"{head}/bias"])])}

    def inputs(self, *middle: str) -> Inputs:
        g, shape = self.g, ["batch", *middle, "tokens"]
        token_ids, segment_ids, padding_mask = (
            g.input(name, INT32, shape) for name in ("token_ids", "segment_ids", "padding_mask")
        )
        return Inputs(
            token_ids, g.Cast(segment_ids, to=INT64), g.Cast(g.Cast(padding_mask, to=BOOL), to=FLOAT)
        )

    def dense(self, x: Value, name: str) -> Value:
        return self.g.Add(self.g.MatMul(x, self.g.weight(f"{name}/kernel")), self.g.weight(f"{name}/bias"))

    def logits(self, summary: Value, head: str) -> Value:
        is_projected = "projection/kernel" in self.g.weights
        return self.dense(self.g.Tanh(self.dense(summary, "projection")) if is_projected else summary, head)

    def _mean(self, hidden: Value, inputs: Inputs) -> Value:
        g = self.g
        total = g.Squeeze(g.MatMul(g.Unsqueeze(inputs.is_real, [1]), hidden), [1])
        return g.Div(total, g.Max(g.ReduceSum(inputs.is_real, [1]), 1.0))

    def summary(
        self, inputs: Inputs, summary_type: str, memory: Memory | None = None
    ) -> tuple[Value, list[Value]]:
        g = self.g
        if summary_type in ("first", "last"):
            position = g.ArgMax(inputs.is_real, axis=1, select_last_index=int(summary_type == "last"))
            hidden, states = self.backbone(inputs, memory, position)
            return g.Squeeze(hidden, [1]), states
        hidden, states = self.backbone(inputs, memory)
        return self._mean(hidden, inputs) if summary_type == "mean" else self._attention_pooling(
            hidden, inputs
        ), states

    def _attention_pooling(self, hidden: Value, inputs: Inputs) -> Value:
        """The query is a constant, so it is multiplied into the keys' weights."""
        g, config = self.g, self.config
        query, key, value, output, bias = (
            g.weights[f"pooling/{name}"] for name in ("query", "key", "value", "output", "query_bias")
        )
        scorer = (key * (bias[:, None, None] * query).sum(axis=0)).sum(axis=2) * config.d_head**-0.5  # [D, N]
        scores = g.Transpose(g.MatMul(hidden, g.weight("pooling/scorer", lambda: scorer)), perm=[0, 2, 1])
        probs = g.Softmax(
            g.Where(g.Cast(g.Unsqueeze(inputs.is_real, [1]), to=BOOL), scores, MASKED_LOGIT), axis=-1
        )
        heads = g.MatMul(
            g.Unsqueeze(g.MatMul(probs, hidden), [2]),
            g.weight("pooling/value", lambda: value.transpose(1, 0, 2)),
        )
        merged = g.MatMul(
            g.Reshape(heads, [0, -1]),
            g.weight("pooling/output", lambda: output.reshape(config.d_model, -1).T),
        )
        return g.norm(merged, "pooling/norm")

    def _over_segments(self, inputs: Inputs, summary_type: str, segment_len: int) -> Value:
        """Reads a segment at a time, each with the one before as its memory, and takes the maximum."""
        g, config, batch = self.g, self.config, self.g.size(inputs.token_ids, 0)
        with g.subgraph() as finish:
            index, _ = g.input("index", INT64, []), g.input("goes_on", BOOL, [])
            best, was_real = (
                g.input("best", FLOAT, ["batch", config.d_model]),
                g.input("was_real", FLOAT, ["batch", "remembered"]),
            )
            memory = [
                g.input(f"memory_{layer}", FLOAT, ["batch", "remembered", config.d_model])
                for layer in range(config.n_layer)
            ]
            start = g.Mul(g.Unsqueeze(index, [0]), segment_len)
            segment = Inputs(*(g.Slice(x, start, g.Add(start, segment_len), [1]) for x in inputs))
            summary, states = self.summary(segment, summary_type, Memory(memory, was_real))
            best = g.Where(g.Cast(g.ReduceMax(segment.is_real, [1]), to=BOOL), g.Max(best, summary), best)
            body = finish([("goes_on", BOOL), *((each, FLOAT) for each in (best, segment.is_real, *states))])

        def zeros(*shape: int) -> Value:
            return g.ConstantOfShape(g.Concat(batch, shape, axis=0))

        count = g.Squeeze(g.Div(g.Add(g.size(inputs.token_ids, 1), segment_len - 1), segment_len))
        first = (
            g.Add(zeros(config.d_model), MASKED_LOGIT),
            zeros(1),
            *[zeros(1, config.d_model)] * config.n_layer,
        )
        return g.Loop(count, True, *first, body=body, outputs=len(first))[0]
