"""One layer of two-stream self-attention (section 2.3 and appendix A.2)."""

import functools
from collections.abc import Sequence

import keras
from keras import ops

from xlnet.modeling import Tensor, kernels
from xlnet.modeling.attention import AttentionBiases, KeysAndValues, RelativeAttention
from xlnet.modeling.config import XLNetConfig, XLNetOptions
from xlnet.modeling.layers import Dense, LayerNorm, matrix_dtype
from xlnet.modeling.lora import LowRankUpdate, adapted, factors_of
from xlnet.modeling.masks import AttentionInputs
from xlnet.modeling.streams import AttentionContext

_ACTIVATIONS = {
    "gelu": functools.partial(ops.gelu, approximate=True),
    "gelu_exact": functools.partial(ops.gelu, approximate=False),
    "relu": ops.relu,
}


class FeedForward(keras.Layer):
    """PosFF in appendix A.2: `contract(dropout(activation(expand(x))))`."""

    def __init__(self, config: XLNetConfig, options: XLNetOptions) -> None:
        super().__init__(name="feed_forward")
        dtype = matrix_dtype(self, options)
        self.expand: Dense = Dense(config.d_model, config.d_inner, options, name="expand", kernel_dtype=dtype)
        self.activation = _ACTIVATIONS[config.ff_activation]
        self.rate = options.dropout if options.activation_dropout is None else options.activation_dropout
        self.contract: Dense = Dense(
            config.d_inner, config.d_model, options, name="contract", kernel_dtype=dtype
        )
        self.lora: list[LowRankUpdate] = []
        self.built = True

    def call(self, x: Tensor, *, seed: Tensor | None) -> Tensor:
        expanded = adapted(self.expand(x), x, self.lora, "expand")
        kernel, factors = ops.cast(self.contract.kernel, x.dtype), factors_of(self.lora, "contract", x.dtype)
        contracted = kernels.activated_linear(expanded, kernel, self.activation, self.rate, seed, *factors)
        return contracted + ops.cast(self.contract.bias, x.dtype)


class TwoStreamBlock(kernels.RepeatedLayer):
    """Updates both streams by appendix A.2's equations, where x is h or g:

        x_hat = LayerNorm(x + RelAttn(x, [memory, h]))
        x_new = LayerNorm(x_hat + PosFF(x_hat))

    The streams differ only in their attention masks, so they pass through together.
    """

    def __init__(
        self, config: XLNetConfig, options: XLNetOptions, biases: AttentionBiases, name: str
    ) -> None:
        super().__init__(name=name, count=config.n_layer, recompute=options.recompute)
        self.rate = options.dropout
        self.attention: RelativeAttention = RelativeAttention(config, options, biases)
        self.attention_norm: LayerNorm = LayerNorm(
            config.d_model, config.layer_norm_eps, name="attention_norm"
        )
        self.feed_forward: FeedForward = FeedForward(config, options)
        self.output_norm: LayerNorm = LayerNorm(config.d_model, config.layer_norm_eps, name="output_norm")
        self.built = True

    def add_lora(self, config: XLNetConfig, options: XLNetOptions) -> None:
        width, heads = config.d_model, (config.n_head, config.d_head)
        matrices: dict[str, tuple[RelativeAttention | FeedForward, int, tuple[int, ...]]] = {
            **dict.fromkeys(("query", "key", "value"), (self.attention, width, heads)),
            "output": (self.attention, config.n_head * config.d_head, (width,)),
            "expand": (self.feed_forward, width, (config.d_inner,)),
            "contract": (self.feed_forward, config.d_inner, (width,)),
        }
        for target in options.lora_targets or ():
            layer, inputs, outputs = matrices[target]
            layer.lora.append(LowRankUpdate(target, inputs, outputs, options))

    def call(
        self,
        streams: Tensor,
        memory: Tensor = None,
        *,
        context: AttentionContext,
        seed: Tensor,
        is_last: bool,
    ) -> Tensor:
        """Returns the new streams. Nothing attends to the last layer's, so it computes only the requested ones."""
        x, groups = context.requested_queries(streams) if is_last else (streams, context.groups)
        kv = self.attention.keys_and_values(context.kv_states(streams, memory), context.pos_emb)
        return self.update(x, kv, groups, seed)

    def update(self, x: Tensor, kv: KeysAndValues, groups: Sequence[AttentionInputs], seed: Tensor) -> Tensor:
        """Returns x_new [B, Q, D]."""
        attended = self.attention(x, kv, groups=groups, seed=seed)
        x_hat = self.attention_norm(self._residual(x, attended, seed, "attention"))
        transformed = self.feed_forward(x_hat, seed=seed)
        return self.output_norm(self._residual(x_hat, transformed, seed, "feed-forward"))

    def _residual(self, x: Tensor, update: Tensor, seed: Tensor | None, name: str) -> Tensor:
        """Returns `x + dropout(update)`."""
        if seed is None:
            return kernels.fusion_barrier(x + update)
        return x + kernels.dropout(update, self.rate, seed, name)
