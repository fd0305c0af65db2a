"""The language models: the backbone under a softmax over the vocabulary, with or without the query stream."""

from collections.abc import Mapping

import keras
from keras import ops

from xlnet.modeling import Tensor, kernels
from xlnet.modeling.backbone import XLNet
from xlnet.modeling.config import XLNetOptions
from xlnet.modeling.initializers import initializer
from xlnet.modeling.layers import Dense


class LanguageModelHead(keras.Layer):
    """The output layer, tied to the token embedding, and the query stream's initial vector w."""

    def __init__(self, n_token: int, d_model: int) -> None:
        super().__init__(name="lm")
        glorot = XLNetOptions(init="uniform", init_range=(6 / (1 + d_model)) ** 0.5)
        self.mask_embedding = self.add_weight(
            shape=(1, 1, d_model), initializer=initializer(glorot), name="mask_embedding"
        )
        self.bias = self.add_weight(shape=(n_token,), initializer="zeros", autocast=False, name="bias")
        self.built = True

    def call(self, hidden_states: Tensor, embedding: Tensor) -> Tensor:
        """Returns equation 4's logits e(x) . g, [B, P, V], in float32 for the softmax over V."""
        return ops.cast(kernels.linear_transposed(hidden_states, embedding), "float32") + self.bias


class LanguageModel(keras.Model):
    """Predicts tokens from the content stream, for the autoregressive and the denoising objective.

    Args:
        backbone: The network, whose embedding is also the output layer.
        next_sentence: Add BERT's next-sentence head, which reads the vector at `summary_position`.
    """

    def __init__(self, backbone: XLNet, *, next_sentence: bool = False) -> None:
        super().__init__(name="language_model")
        self.backbone: XLNet = backbone
        width, options = backbone.config.d_model, backbone.options
        self.head: LanguageModelHead = LanguageModelHead(backbone.config.n_token, width)
        self.projection: Dense | None = None
        self.next_sentence: Dense | None = None
        if next_sentence:
            self.projection = Dense(width, width, options, name="projection")
            self.next_sentence = Dense(width, 2, options, name="next_sentence")
        self.built = True

    def call(self, inputs: Mapping[str, Tensor], seed: Tensor = None) -> dict[str, Tensor]:
        """Computes the logits of the tokens at `positions`, or at every position.

        Args:
            inputs: Those of `XLNet`.
            seed: An integer scalar that fixes the dropout masks.

        Returns:
            The backbone's outputs, `logits` [B, P, V] and, with that head, `next_sentence_logits` [B, 2].
        """
        outputs = self.backbone({**inputs, **self.query_stream(inputs)}, seed=seed)
        embedding = ops.cast(self.backbone.embedding, self.compute_dtype)
        outputs["logits"] = self.head(outputs["hidden"], embedding)
        if self.projection and self.next_sentence:
            logits = self.next_sentence(ops.tanh(self.projection(outputs["summary"])))
            outputs["next_sentence_logits"] = ops.cast(logits, "float32")
        return outputs

    def query_stream(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Returns the backbone's inputs that start the query stream. This model has none."""
        return {}


class PermutationLanguageModel(LanguageModel):
    """Predicts the tokens at `positions` [B, P] from the query stream, each from those before it in `order`.

    Example:
        model = PermutationLanguageModel(XLNet(XLNetConfig.base()))
        logits = model({"token_ids": ids, "order": ranks, "positions": targets})["logits"]
    """

    def query_stream(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Returns g(0) = w at each target (section 2.3)."""
        shape = (*ops.shape(inputs["positions"]), self.backbone.config.d_model)
        return {"queries": ops.broadcast_to(self.head.mask_embedding, shape)}


LANGUAGE_MODELS: dict[str, type[LanguageModel]] = {
    "permutation": PermutationLanguageModel,
    "denoising": LanguageModel,
    "autoregressive": LanguageModel,
}


def log_probabilities(logits: Tensor, token_ids: Tensor) -> Tensor:
    """Returns log p [B, P] of `token_ids` [B, P] under the softmax of `logits` [B, P, V]: equation 4."""
    return kernels.log_softmax_at(logits, token_ids)
