"""The variables and the compiled step behind generation."""

from collections.abc import Sequence

import numpy as np
from keras import ops

from xlnet.arrays import Tensors, checked_finite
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
        config, self.shape = model.backbone.config, (batch_size, slots)
        shape, dtype = (batch_size, config.n_head, config.d_head, slots), model.backbone.compute_dtype
        self._variables = [engine.variable(shape, dtype=dtype) for _ in range(2 * config.n_layer)]
        decoder = CachedDecoder(model, [*zip(self._variables[::2], self._variables[1::2], strict=True)])
        self._position_keys = engine.trace(forward_only()(lambda _: decoder.position_keys()), model.weights)(
            {}
        )
        self._fill = engine.trace(forward_only()(decoder.read_prompts), model.weights, self._variables)
        self._step = engine.compile(forward_only()(decoder.step), model.weights, self._variables)
        self._slide = engine.trace(self._drop_oldest, (), self._variables)

    def start(self, prompts: Sequence[Sequence[int]]) -> None:
        longest = max(map(len, prompts))
        self._slot = longest - 1
        self._first_slots = np.array([longest - len(each) for each in prompts], np.int32)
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

    def _drop_oldest(self, _: Tensors) -> None:
        for variable in self._variables:
            variable.assign(ops.roll(variable, -1, axis=-1))
