"""Left-to-right decoding with cached keys and values, where a new token costs one position of each stream.

It is equation 3 under one order: the prompt's tokens share the first rank, and each new token has the next.
"""

from collections.abc import Iterator, Mapping, Sequence

import keras
from keras import ops

from xlnet.modeling import Tensor, kernels
from xlnet.modeling.attention import KeysAndValues
from xlnet.modeling.block import TwoStreamBlock
from xlnet.modeling.language_model import PermutationLanguageModel
from xlnet.modeling.masks import AttentionInputs
from xlnet.modeling.positions import relative_position_embeddings


class CachedDecoder:
    """`cache` has each layer's keys and values [B, N, H, W]. Prompts are padded on the left, to end at one slot."""

    def __init__(self, model: PermutationLanguageModel, cache: Sequence[Sequence[keras.Variable]]) -> None:
        self.model, self.backbone, self.cache = model, model.backbone, cache
        self.blocks: list[TwoStreamBlock] = list(self.backbone.blocks)
        self.slots, self.dtype = cache[0][0].shape[-1], self.backbone.compute_dtype

    def read_prompts(self, prompts: Mapping[str, Tensor]) -> None:
        """Fills the cache from the `token_ids` and `padding_mask` of prompts that see themselves both ways."""
        inputs = {**prompts, "positions": 0 * prompts["token_ids"][:, :1]}
        padding = [(0, 0)] * 3 + [(0, self.slots - ops.shape(prompts["token_ids"])[1])]
        for layer, states in enumerate(self.backbone(inputs, mem_len=self.slots)["memory"]):
            for variable, projected in self._projections(layer, states):
                variable.assign(ops.pad(projected, padding))

    def position_keys(self) -> list[Tensor]:
        """Returns each layer's W_r R, which depends on nothing but the number of slots."""
        config, options = self.backbone.config, self.backbone.options
        pos_emb = relative_position_embeddings(config, options, self.slots, self.slots, seed=None)
        return [block.attention.position_keys(ops.cast(pos_emb, self.dtype)) for block in self.blocks]

    def step(
        self, token_ids: Tensor, slot: Tensor, first_slots: Tensor, position_keys: list[Tensor]
    ) -> Tensor:
        """Puts the newest tokens [B] into `slot`, and returns the logits [B, V] of the next.

        A row's text begins at its `first_slots`. The last token of a prompt may be put in again: it has nothing after
        it, so its states come out the same.
        """
        content = ops.cast(ops.take(self.backbone.embedding, token_ids[:, None], axis=0), self.dtype)
        query = ops.broadcast_to(ops.cast(self.model.head.mask_embedding, self.dtype), content.shape)
        x = ops.concatenate([content, query], axis=1)
        # h at the newest token sees it, and g at the next position sees what comes before: the same keys.
        slots = ops.arange(self.slots, dtype="int32")
        is_seen = (slots >= first_slots[:, None]) & (slots <= slot)
        inputs = AttentionInputs(ops.stack([is_seen] * 2, axis=1), None, ops.stack([slot, slot + 1])[None])
        for layer, block in enumerate(self.blocks):
            for variable, projected in self._projections(layer, x[:, :1]):
                variable.assign(ops.slice_update(variable[...], ops.stack([0, 0, 0, slot]), projected))
            key, value = (variable[...] for variable in self.cache[layer])
            x = block.update(x, KeysAndValues(key, position_keys[layer], value), [inputs], seed=None)
        return self.model.head(x[:, 1:], ops.cast(self.backbone.embedding, self.dtype))[:, 0]

    def _projections(self, layer: int, states: Tensor) -> Iterator[tuple[keras.Variable, Tensor]]:
        """Yields the keys and then the values of `states`, each with its variable."""
        attention = self.blocks[layer].attention
        for variable, weight in zip(self.cache[layer], (attention.w_key, attention.w_value), strict=True):
            yield variable, kernels.project_keys_last([states], ops.cast(weight, states.dtype))
