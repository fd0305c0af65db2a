"""The XLNet backbone: a Transformer-XL with relative segment encodings and a second, query stream."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras
from keras import ops

from xlnet.errors import InputError
from xlnet.modeling import Tensor, kernels
from xlnet.modeling.attention import AttentionBiases
from xlnet.modeling.block import TwoStreamBlock
from xlnet.modeling.config import XLNetConfig, XLNetOptions
from xlnet.modeling.initializers import initializer
from xlnet.modeling.layers import dtype_policy_scope
from xlnet.modeling.streams import AttentionContext
from xlnet.modeling.weights import load_weights, weight_arrays
from xlnet.settings import as_path

_INTEGER_INPUTS = {"token_ids", "segment_ids", "order", "positions", "summary_position"}
_INPUTS = _INTEGER_INPUTS | {"padding_mask", "memory", "memory_mask", "continues", "queries"}


@keras.saving.register_keras_serializable(package="xlnet")
class XLNet(keras.Model):
    """Encodes tokens as hidden states.

        backbone = XLNet.from_pretrained("my_model")
        hidden = backbone(tokenizer(["A fine film.", "Dull."]))["hidden"]

    Inputs, all but the first optional:
        token_ids     [B, T]
        segment_ids   [B, T]
        padding_mask  [B, T], true for real tokens
        memory        L of [B, M, D], and memory_mask [B, M], both from the call on the text before
        continues     [B]: in place of `memory`, a row where this is true has the row before it as its memory
        order         [B, T] ranks: a position sees those of its rank and below. The first `reuse_len`
                      positions come before all others.
        positions     [B, P]: return the hidden states at these positions only
        queries       [B, P, D]: run the query stream at `positions`, starting from these
        summary_position  [B, 1]: also return the content stream's hidden state there

    Outputs:
        hidden        [B, T, D], or [B, P, D] with `positions`; of the query stream if there is one
        summary       [B, D], with `summary_position`
        memory and memory_mask, if `options.mem_len` is set
    """

    _source: Any = None  # the description of the stored model that it was loaded from

    def __init__(self, config: XLNetConfig, options: XLNetOptions | None = None, **kwargs: Any) -> None:
        super().__init__(**{"name": "backbone"} | kwargs)
        self.config = config
        self.options = options = options or XLNetOptions()
        shape = (config.n_token, config.d_model)
        self.embedding = self.add_weight(
            shape=shape, initializer=initializer(options), autocast=False, name="embedding"
        )
        with dtype_policy_scope(self.dtype_policy):
            self.tied_biases: AttentionBiases | None = (
                None if config.untie_r else AttentionBiases(config, options)
            )
            self.blocks: list[TwoStreamBlock] = [
                TwoStreamBlock(
                    config, options, self.tied_biases or AttentionBiases(config, options), f"layer_{i}"
                )
                for i in range(config.n_layer)
            ]
        self.seed_generator = keras.random.SeedGenerator()
        if options.lora_rank:
            self._add_lora()
        self.built = True

    @classmethod
    def from_pretrained(
        cls, path: str | os.PathLike[str], options: XLNetOptions | None = None, **kwargs: Any
    ) -> "XLNet":
        """Loads a backbone with its trained weights.

        Args:
            path: A model folder, a `model_dir`, a 2019 checkpoint, or a Hugging Face folder or hub name.
            options: Dropout, memory and the like.
            **kwargs: For `keras.Model`, such as `dtype` or `trainable`.

        Returns:
            The backbone, without the model's heads.
        """
        from xlnet.modeling.checkpoints.storage import read_model  # needs TensorFlow, which the layers don't

        stored = read_model(path)
        backbone = cls(stored.require_config(), options, **kwargs)
        load_weights(backbone, stored.read_weights(), source=stored.path, prefix="backbone/")
        backbone._source = stored.description
        return backbone

    def save_pretrained(self, folder: str | os.PathLike[str], tokenizer: Any = None) -> None:
        """Writes a model folder without heads, which `xlnet.load` and every command take. LoRA's updates are merged.

        Args:
            folder: It may not hold a model yet.
            tokenizer: An `xlnet.Tokenizer`. By default, that of the model which `from_pretrained` loaded.
        """
        from xlnet.modeling.checkpoints import conversion, lora, native

        if tokenizer is None and self._source:
            vocabulary, settings = self._source.vocabulary, self._source.tokenizer
        elif hasattr(tokenizer, "vocab_size") and tokenizer.vocab_size <= self.config.n_token:
            vocabulary, settings = tokenizer.model_bytes, tokenizer.settings
        else:
            raise InputError(
                f"give this backbone's `tokenizer`, an xlnet.Tokenizer of up to {self.config.n_token:,} tokens."
            )
        task = self._source.task if self._source else {}
        pooling = {"embedding": task["embedding"]} if "embedding" in task else {}
        description = native.ModelDescription(self.config, vocabulary, settings, pooling)
        conversion.check_output(folder := as_path(folder, "folder"))
        weights = {
            name: each.astype("float32", copy=False)
            for name, each in weight_arrays(self, "backbone/").items()
        }
        native.write_model(folder, description, lora.merged(weights, self.options.lora_alpha or 0))

    def enable_lora(
        self, rank: int, *, alpha: float | None = None, targets: Sequence[str] | None = None
    ) -> None:
        """Freezes the weights, and adds low-rank updates to train in their place. The outputs stay as they are.

        Args:
            rank: Of each update.
            alpha: An update is scaled by this over its rank. Default: 32.
            targets: Any of "query", "key", "value", "output", "expand" and "contract". Default: the last two.
        """
        if self.options.lora_rank:
            raise InputError("this backbone already has LoRA. Load it again for other settings.")
        self.options = dataclasses.replace(
            self.options, lora_rank=rank, lora_alpha=alpha, lora_targets=targets
        )
        self._add_lora()

    def _add_lora(self) -> None:
        for weight in self.weights:
            weight.trainable = False
        with dtype_policy_scope(self.dtype_policy):
            for block in self.blocks:
                block.add_lora(self.config, self.options)

    def call(
        self,
        inputs: Mapping[str, Tensor],
        training: bool | None = None,
        seed: Tensor = None,
        depth: int | None = None,
        mem_len: int | None = None,
    ) -> dict[str, Tensor]:
        """Runs the layers.

        Args:
            inputs: See the class.
            training: True applies dropout, with new masks on each call. False never does, even with a `seed`.
            seed: An integer scalar that turns dropout on and fixes its masks.
            depth: Run only this many of the lowest layers.
            mem_len: In place of `options.mem_len`.

        Returns:
            See the class.
        """
        inputs = self._validated(inputs)
        if training is False:
            seed = None
        elif seed is None and training:
            seed = keras.random.randint((), 0, 2**31 - 1, seed=self.seed_generator)
        streams = self._embed(inputs, seed)
        if depth == 0:
            return {"hidden": streams}
        context = AttentionContext(inputs, self.config, self.options, self.compute_dtype, seed)
        blocks: list[TwoStreamBlock] = list(self.blocks)[:depth]
        memories = [inputs["memory"][index] if "memory" in inputs else None for index in range(len(blocks))]

        layer_inputs = [streams]
        block: TwoStreamBlock
        for block, memory in zip(blocks[:-1], memories[:-1], strict=True):
            streams = block(streams, memory, context, seed)
            layer_inputs.append(streams)
        hidden_states = blocks[-1](streams, memories[-1], context, seed, is_last=True)

        hidden_states = kernels.dropout(hidden_states, self.options.dropout, seed, "output")
        outputs = {"hidden": hidden_states}
        if "summary_position" in inputs:
            outputs = {"hidden": hidden_states[:, :-1], "summary": hidden_states[:, -1]}
        if mem_len := self.options.mem_len if mem_len is None else mem_len:
            outputs |= self._new_memory(map(context.kv_states, layer_inputs, memories), context, mem_len)
        return outputs

    def _embed(self, inputs: Mapping[str, Tensor], seed: Tensor | None) -> Tensor:
        """Returns the streams before the first layer: h(0) = e(x), and g(0) = `queries` (section 2.3)."""
        streams = ops.cast(kernels.lookup(self.embedding, inputs["token_ids"]), self.compute_dtype)
        if "queries" in inputs:
            streams = ops.concatenate([streams, inputs["queries"]], axis=1)
        return kernels.dropout(streams, self.options.dropout, seed, "inputs")

    def _new_memory(
        self, all_kv_states: Iterable[list[Tensor]], context: AttentionContext, mem_len: int
    ) -> dict[str, Tensor]:
        """Returns the end of the old memory and the reused part, as each layer received them (section 2.4)."""
        stop = context.memory_len + (self.options.reuse_len or context.seq_len)

        def newest(parts: list[Tensor]) -> Tensor:
            return ops.concatenate(parts, axis=1)[:, :stop][:, -mem_len:]

        return {
            "memory": [ops.stop_gradient(newest(kv_states)) for kv_states in all_kv_states],
            "memory_mask": newest([context.memory_mask, context.padding_mask]),
        }

    def _validated(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        if not isinstance(inputs, Mapping) or "token_ids" not in inputs or set(inputs) - _INPUTS:
            found = sorted(inputs) if isinstance(inputs, Mapping) else type(inputs).__name__
            raise InputError(f"XLNet takes a dict with token_ids and any of {sorted(_INPUTS)}, not {found}.")
        batch_size = inputs["token_ids"].shape[0]
        if self.options.bi_data and batch_size is not None and batch_size % 2:
            raise InputError(
                f"`bi_data` reverses half of a batch, so its size must be even, not {batch_size}."
            )
        return {key: ops.cast(x, "int32") if key in _INTEGER_INPUTS else x for key, x in inputs.items()}

    def get_config(self) -> dict[str, Any]:
        return {
            "config": dataclasses.asdict(self.config),
            "options": dataclasses.asdict(self.options),
            "name": self.name,
            "trainable": self.trainable,
            "dtype": self.dtype_policy.name,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "XLNet":
        settings: dict[str, Any] = {
            "config": XLNetConfig(**config["config"]),
            "options": XLNetOptions(**config["options"]),
        }
        return cls(**config | settings)
