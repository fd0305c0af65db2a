"""The teacher's forward pass: BERT's encoder, on weights under transformers' names."""

import dataclasses
from collections.abc import Mapping

from xlnet.arrays import Tensor
from xlnet.lazy import ops
from xlnet.symbols import MASKED_LOGIT
from xlnet.tasks.warm_start.teacher import TeacherConfig


@dataclasses.dataclass(frozen=True)
class Encoder:
    config: TeacherConfig
    weights: Mapping[str, Tensor]

    def __call__(self, token_ids: Tensor, positions: Tensor, mask: Tensor) -> list[Tensor]:
        """Returns each layer's hidden states [B, T, D]. `mask` [B, T, T] says which keys a query sees."""
        x, hidden_states = self.embed(token_ids, positions), []
        for layer in range(self.config.num_hidden_layers):
            x = self.update(layer, x, self.attention(layer, x, mask))
            hidden_states.append(x)
        return hidden_states

    def embed(self, token_ids: Tensor, positions: Tensor) -> Tensor:
        def rows(table: str, ids: Tensor) -> Tensor:
            return ops.take(self.weights[f"embeddings.{table}_embeddings.weight"], ids, axis=0)

        # XLM-R's tokenizer gives both texts of a pair the type 0.
        x = (
            rows("word", token_ids)
            + rows("position", positions)
            + rows("token_type", ops.zeros_like(positions))
        )
        return self.norm("embeddings.LayerNorm", x)

    def attention(self, layer: int, x: Tensor, mask: Tensor) -> Tensor:
        """Returns the probabilities [B, N, T, T]."""
        q, k = self._heads(layer, "query", x), self._heads(layer, "key", x)
        scores = ops.matmul(q * q.shape[-1] ** -0.5, ops.swapaxes(k, 2, 3))
        return ops.softmax(ops.where(mask[:, None], scores, MASKED_LOGIT))

    def update(self, layer: int, x: Tensor, probs: Tensor) -> Tensor:
        name = f"encoder.layer.{layer}"
        heads = ops.reshape(
            ops.swapaxes(ops.matmul(probs, self._heads(layer, "value", x)), 1, 2), ops.shape(x)
        )
        x = self.norm(
            f"{name}.attention.output.LayerNorm", x + self.dense(f"{name}.attention.output.dense", heads)
        )
        inner = ops.gelu(self.dense(f"{name}.intermediate.dense", x), approximate=False)
        return self.norm(f"{name}.output.LayerNorm", x + self.dense(f"{name}.output.dense", inner))

    def dense(self, name: str, x: Tensor) -> Tensor:
        from xlnet.modeling.kernels import linear_transposed

        kernel = ops.convert_to_tensor(self.weights[f"{name}.weight"])
        return linear_transposed(x, kernel) + self.weights[f"{name}.bias"]

    def norm(self, name: str, x: Tensor) -> Tensor:
        centred = x - ops.mean(x, axis=-1, keepdims=True)
        variance = ops.mean(ops.square(centred), axis=-1, keepdims=True)
        normal = centred * ops.rsqrt(variance + self.config.layer_norm_eps)
        return normal * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def _heads(self, layer: int, name: str, x: Tensor) -> Tensor:
        projected = self.dense(f"encoder.layer.{layer}.attention.self.{name}", x)
        return ops.swapaxes(
            ops.reshape(projected, (*ops.shape(x)[:2], self.config.num_attention_heads, -1)), 1, 2
        )
