"""The student learns the teacher's hidden states in every layer, and to predict tokens from its query stream."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from xlnet.arrays import Arrays, Tensor, Tensors
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.lazy import keras, ops
from xlnet.modeling.config import XLNetOptions
from xlnet.modeling.weights import load_weights
from xlnet.symbols import MASK_ID
from xlnet.tasks.base import XLNetTask
from xlnet.tasks.setup import ModelSetup
from xlnet.tasks.warm_start.encoder import Encoder
from xlnet.tasks.warm_start.initialization import initial_weights
from xlnet.tasks.warm_start.matching import add_marks, marks
from xlnet.tasks.warm_start.teacher import Teacher
from xlnet.training.optimizer import Weight
from xlnet.training.resuming import START
from xlnet.training.task import Batches, Input, InputContext, Loss

if TYPE_CHECKING:
    from xlnet.modeling.backbone import XLNet
    from xlnet.modeling.language_model import PermutationLanguageModel

LM_WEIGHT = 0.05  # of a target's loss beside a token's distance, at which their gradients are of one size
SAMPLE_SEQUENCES = 12  # that the first weights are fitted to


class WarmStartTask(XLNetTask):
    """Its data is what `packing.pack` returns. `counts` says how often each token occurs in the corpus."""

    kind = "pretraining"  # the result is a language model like any other
    metric_directions = dict.fromkeys(("eval_unexplained_variance", "eval_lm_loss"), "min")
    model: PermutationLanguageModel

    def __init__(
        self,
        teacher: Teacher,
        weights: Arrays,
        tokenizer: Tokenizer,
        counts: np.ndarray,
        *,
        dropout: float = 0.1,
        recompute: bool | None = None,
    ) -> None:
        self.teacher, self.teacher_weights, self.counts = teacher, weights, counts
        self.position_dropout = XLNetOptions(dropout=dropout)
        self.has_head = "lm_head.dense.weight" in weights
        config = teacher.student_config(tokenizer.vocab_size, with_head=self.has_head)
        self.setup = ModelSetup(
            config, XLNetOptions(dropout=0.0, dropatt=0.0, recompute=recompute), tokenizer
        )

    def build_model(self, backbone: XLNet) -> PermutationLanguageModel:
        from xlnet.modeling.language_model import PermutationLanguageModel

        backbone.embedding.trainable = False  # or the tokens that the corpus lacks would be left behind
        return PermutationLanguageModel(backbone)

    def build(self, dtype_policy: str) -> Mapping[str, Weight]:
        variables = {
            name: keras.Variable(array, dtype="float32", trainable=False, autocast=False)
            for name, array in self.teacher_weights.items()
        }
        self.encoder = Encoder(self.teacher.config, variables)
        config = self.teacher.config
        shape = (config.num_hidden_layers, self.teacher.max_length, config.hidden_size)
        self.by_position = keras.Variable("zeros", shape, "float32", trainable=False, autocast=False)
        variables = variables | {"by_position": self.by_position}
        frozen = {f"teacher/{name}": Weight(each, frozen=True) for name, each in variables.items()}
        return {**super().build(dtype_policy), **frozen}

    def warm_start(self, *, for_training: bool) -> int:
        if not for_training:
            return super().warm_start(for_training=False)
        teacher = Encoder(self.teacher.config, self.teacher_weights)
        weights, by_position = initial_weights(teacher, self.setup.config, self._sample, self.counts)
        load_weights(self.model, weights, source=self.teacher.name)
        self.by_position.assign(by_position)
        add_marks(self.model.backbone, teacher.config.num_hidden_layers, self._sample, self.counts)
        return 0

    def batches(self, source: Input, context: InputContext) -> Batches:
        if context.mode == "train":
            self._sample = {name: values[:SAMPLE_SEQUENCES] for name, values in source.data.items()}
        settings = {"the data": _digest([source.data["token_ids"]])}
        return dataclasses.replace(super().batches(source, context), settings=settings)

    def loss(self, batch: Tensors, seed: Tensor) -> Loss:
        outputs = self.forward(batch, seed)
        distances = ops.mean(outputs["distances"], axis=1) + outputs["distances"][:, -1]
        total = ops.sum(distances * outputs["is_matched"]) + LM_WEIGHT * ops.sum(outputs["lm_loss"])
        return Loss(total, ops.sum(outputs["is_matched"]))

    def infer(self, batch: Tensors) -> Tensors:
        outputs, length = self.forward(batch, None), batch["token_ids"].shape[1]
        # The measure is that of texts as fine-tuning reads them, without an order.
        is_ordered = ops.any(
            _same_text(batch["text"], batch["text"]) & (batch["order"][:, None] > 0), axis=-1
        )
        is_plain = ops.where(is_ordered, 0.0, outputs["is_matched"][:, :length])
        return {
            "unexplained_variance": ops.sum(outputs["distances"][:, -1, :length] * is_plain, axis=1),
            "tokens": ops.sum(is_plain, axis=1),
            "lm_loss": outputs["lm_loss"],
            "targets": ops.sum(ops.cast(batch["targets"] >= 0, "float32"), axis=1),
        }

    def metrics(self, examples: Any, outputs: Arrays) -> dict[str, Any]:
        return {
            f"eval_{name}": float(outputs[name].sum() / max(outputs[count].sum(), 1))
            for name, count in (("unexplained_variance", "tokens"), ("lm_loss", "targets"))
        }

    def forward(self, batch: Tensors, seed: Tensor | None) -> dict[str, Tensor]:
        """Returns each sequence's `lm_loss` and, for h and g side by side, `is_matched` and `distances` [B, L, T + P].

        A distance is the squared error as a fraction of the teacher's variance. The teacher sees <mask> at each
        target. If it has a language-model head, g is to learn its hidden states there.
        """
        from xlnet.modeling.kernels import take_positions
        from xlnet.modeling.language_model import log_probabilities

        token_ids = batch["token_ids"]
        has_target, targets = batch["targets"] >= 0, ops.maximum(batch["targets"], 0)
        is_target = ops.any(
            batch["targets"][..., None] == ops.arange(token_ids.shape[1], dtype="int32"), axis=1
        )
        masked_ids = ops.where(is_target, MASK_ID, token_ids)
        same_text = _same_text(batch["text"], batch["text"])
        theirs = self.encoder(masked_ids, batch["positions"], same_text)
        own, mean = marks({**batch, "token_ids": masked_ids}, same_text, self.setup.config.d_model)
        ours, distances = self._both_streams(batch, targets, seed), []
        for index, hidden_states in enumerate(theirs):
            wanted = hidden_states - ops.take(self.by_position[index], batch["positions"], axis=0)
            variance = ops.sum(ops.var(wanted, axis=1), axis=-1, keepdims=True)
            wanted += (own + mean if index == len(theirs) - 1 else own) * ops.sqrt(variance)[..., None]
            error = ours[index] - ops.concatenate([wanted, take_positions(wanted, targets)], axis=1)
            if index < len(theirs) - 1:  # this bias also holds the next layer's shift, so it is left free
                error += self.encoder.weights[f"encoder.layer.{index}.output.LayerNorm.bias"]
                error -= self.model.backbone.blocks[index].output_norm.beta
            distances.append(ops.sum(ops.square(error), axis=-1) / variance)

        g = ops.cast(ours[-1][:, token_ids.shape[1] :], self.model.compute_dtype)
        logits = self.model.head(g, ops.cast(self.model.backbone.embedding, self.model.compute_dtype))
        log_probs = log_probabilities(logits, ops.take_along_axis(token_ids, targets, axis=1))
        is_matched, g_is_matched = batch["is_matched"] > 0, has_target & self.has_head
        in_streams = [
            is_matched & ~is_target,
            ops.take_along_axis(is_matched, targets, axis=1) & g_is_matched,
        ]
        return {
            "distances": ops.stack(distances, axis=1),
            "is_matched": ops.cast(ops.concatenate(in_streams, axis=1), "float32"),
            "lm_loss": -ops.sum(ops.where(has_target, log_probs, 0.0), axis=1),
        }

    def _both_streams(self, batch: Tensors, targets: Tensor, seed: Tensor | None) -> list[Tensor]:
        """Returns h and g [B, T + P, D] after each layer. Each text of a sequence attends only to itself."""
        from xlnet.modeling.streams import AttentionContext

        backbone, text = self.model.backbone, batch["text"]
        inputs = {name: batch[name] for name in ("token_ids", "segment_ids", "order")}
        inputs["positions"] = targets
        inputs["queries"] = ops.cast(self.model.query_stream(inputs)["queries"], backbone.compute_dtype)
        # Only R gets dropout. The teacher has learnt to bear the rest of what fine-tuning will apply.
        context = AttentionContext(
            inputs, backbone.config, self.position_dropout, backbone.compute_dtype, seed
        )
        query_texts = (text, ops.take_along_axis(text, targets, axis=1))
        context.groups = [
            dataclasses.replace(group, attention_mask=group.attention_mask & _same_text(own, text))
            for group, own in zip(context.groups, query_texts, strict=True)
        ]
        streams, outputs = backbone(inputs, depth=0)["hidden"], []
        for block in backbone.blocks:
            streams = block(streams, None, context, seed)
            outputs.append(ops.cast(streams, "float32"))
        return outputs

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "teacher": self.teacher.name, "teacher_license": self.teacher.license}

    def settings(self) -> dict[str, Any]:
        return super().settings() | {
            "init_checkpoint": self.teacher.name,
            "dropout": self.position_dropout.dropout,
            START: _digest(self.teacher_weights.values()),
        }


def _same_text(queries: Tensor, keys: Tensor) -> Tensor:
    return ops.equal(queries[:, :, None], keys[:, None, :])


def _digest(arrays: Iterable[np.ndarray]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(each.data).digest() for each in arrays)).hexdigest()[:12]
