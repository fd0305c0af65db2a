"""Left-to-right decoding with cached keys and values, where a new token costs one position of each stream.

It is equation 3 under one order: the prompt's tokens share the first rank, and each new token has the next.
"""

from collections.abc import Sequence

from keras import ops

from xlnet.modeling import Tensor, kernels
from xlnet.modeling.attention import KeysAndValues
from xlnet.modeling.block import TwoStreamBlock
from xlnet.modeling.language_model import PermutationLanguageModel
from xlnet.modeling.positions import relative_position_embeddings
from xlnet.modeling.streams import AttentionContext, AttentionInputs


class CachedDecoder:
    """The cache has W slots. Prompts are padded on the left, so that all rows are at the same slot."""

    def __init__(self, model: PermutationLanguageModel) -> None:
        self.model, self.backbone = model, model.backbone
        self.blocks: list[TwoStreamBlock] = list(self.backbone.blocks)

    def read_prompts(self, token_ids: Tensor, padding_mask: Tensor) -> list[Tensor]:
        """Returns each layer's keys and then its values, [B, N, H, T], for prompts that see themselves both ways."""
        inputs = {"token_ids": token_ids, "padding_mask": padding_mask, "positions": 0 * token_ids[:, :1]}
        states = self.backbone(inputs, mem_len=2**30)["memory"]
        return [
            part for block, own in zip(self.blocks, states, strict=True) for part in self._project(block, own)
        ]

    def position_keys(self, slots: int) -> list[Tensor]:
        """Returns each layer's W_r R, which depends on nothing but the number of slots."""
        context = AttentionContext({"token_ids": ops.zeros((1, slots), "int32")}, self.backbone.config, 0)
        pos_emb = ops.cast(
            relative_position_embeddings(context, self.backbone.options, None), self.backbone.compute_dtype
        )
        return [block.attention.position_keys(pos_emb) for block in self.blocks]

    def step(
        self,
        token_ids: Tensor,
        slot: Tensor,
        first_slots: Tensor,
        cache: Sequence[Tensor],
        position_keys: Sequence[Tensor],
    ) -> tuple[Tensor, list[Tensor]]:
        """Puts the newest tokens [B] into `slot`, and returns the logits [B, V] of the next and the new cache.

        A row's text begins at its `first_slots`. The last token of a prompt may be put in again: it has nothing after
        it, so its states come out the same.
        """
        dtype, slots = self.backbone.compute_dtype, ops.arange(cache[0].shape[-1], dtype="int32")
        content = ops.cast(ops.take(self.backbone.embedding, token_ids[:, None], axis=0), dtype)
        query = ops.broadcast_to(ops.cast(self.model.head.mask_embedding, dtype), content.shape)
        x = ops.concatenate([content, query], axis=1)
        # h at the newest token sees it, and g at the next position sees what comes before: the same keys.
        is_seen = (slots >= first_slots[:, None]) & (slots <= slot)
        inputs = AttentionInputs(ops.stack([is_seen] * 2, axis=1), None, ops.stack([slot, slot + 1])[None])
        new_cache = []
        for index, block in enumerate(self.blocks):
            key, value = (
                ops.slice_update(old, ops.stack([0, 0, 0, slot]), new)
                for old, new in zip(
                    cache[2 * index : 2 * index + 2], self._project(block, x[:, :1]), strict=True
                )
            )
            x = block(x, KeysAndValues(key, position_keys[index], value), None, groups=[inputs], seed=None)
            new_cache += [key, value]
        return self.model.head(x[:, 1:], ops.cast(self.backbone.embedding, dtype))[:, 0], new_cache

    @staticmethod
    def _project(block: TwoStreamBlock, states: Tensor) -> list[Tensor]:
        weights = block.attention.w_key, block.attention.w_value
        return [kernels.project_keys_last([states], ops.cast(weight, states.dtype)) for weight in weights]
