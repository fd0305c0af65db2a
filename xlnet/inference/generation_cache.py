"""The variables and the compiled step behind generation."""

from collections.abc import Sequence

import numpy as np
from keras import ops

from xlnet.arrays import Tensor, Tensors, checked_finite
from xlnet.engines.base import Engine
from xlnet.errors import InputError
from xlnet.inference.batching import padded_length
from xlnet.modeling.decoding import CachedDecoder
from xlnet.modeling.kernels import forward_only
from xlnet.modeling.language_model import PermutationLanguageModel
from xlnet.symbols import PAD_ID


class Cache:
    """Keys and values for one batch size and number of slots, with the compiled step that fills them in place."""

    def __init__(self, engine: Engine, model: PermutationLanguageModel, batch_size: int, slots: int) -> None:
        if not engine.can_compile:
            raise InputError(
                "generation needs XLA, which this build of TensorFlow lacks. Install the plain tensorflow."
            )
        decoder = CachedDecoder(model)
        config, self.decoder, self.shape = decoder.backbone.config, decoder, (batch_size, slots)
        shape, dtype = (batch_size, config.n_head, config.d_head, slots), decoder.backbone.compute_dtype
        self._cache = [engine.variable(shape, dtype=dtype) for _ in range(2 * config.n_layer)]
        self._position_keys = engine.trace(
            forward_only()(lambda _: decoder.position_keys(slots)), model.weights
        )({})
        self._fill = engine.trace(forward_only()(self._read_prompts), model.weights, self._cache)
        self._step = engine.compile(forward_only()(self._take_step), model.weights, self._cache)
        self._slide = engine.trace(self._drop_oldest, (), self._cache)

    def start(self, prompts: Sequence[Sequence[int]]) -> None:
        longest = max(map(len, prompts))
        self._slot, self._first_slots = (
            longest - 1,
            np.array([longest - len(each) for each in prompts], np.int32),
        )
        slots = np.arange(min(padded_length(longest), self.shape[1]))  # few lengths, so that few are compiled
        is_real = (slots >= self._first_slots[:, None]) & (slots < longest)
        token_ids = np.full(is_real.shape, PAD_ID, np.int32)
        token_ids[is_real] = np.concatenate(prompts)
        self._fill({"token_ids": token_ids, "padding_mask": is_real})

    def next_logits(self, newest: Sequence[int]) -> np.ndarray:
        """Returns [B, V], given each row's newest token. At first, that is the last of its prompt."""
        if self._slot + 1 == self.shape[1]:  # the oldest token leaves, as it does the memory
            self._slide({})
            self._slot, self._first_slots = self._slot - 1, np.maximum(self._first_slots - 1, 0)
        logits = self._step(
            np.array(newest, np.int32), np.array(self._slot, np.int32), self._first_slots, self._position_keys
        )
        self._slot += 1
        return checked_finite({"logits": np.array(logits)})["logits"]

    def _read_prompts(self, prompts: Tensors) -> None:
        padding = [(0, 0)] * 3 + [(0, self.shape[1] - ops.shape(prompts["token_ids"])[1])]
        for variable, value in zip(self._cache, self.decoder.read_prompts(**prompts), strict=True):
            variable.assign(ops.pad(value, padding))

    def _take_step(
        self, token_ids: Tensor, slot: Tensor, first_slots: Tensor, position_keys: list[Tensor]
    ) -> Tensor:
        cache = [variable[...] for variable in self._cache]
        logits, cache = self.decoder.step(token_ids, slot, first_slots, cache, position_keys)
        for variable, value in zip(self._cache, cache, strict=True):
            variable.assign(value)
        return logits

    def _drop_oldest(self, _: Tensors) -> None:
        for variable in self._cache:
            variable.assign(ops.roll(variable, -1, axis=-1))
