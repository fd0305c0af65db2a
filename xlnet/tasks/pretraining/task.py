"""Language modelling by one of the objectives, with memory from step to step."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from xlnet.arrays import Arrays, Tensor, Tensors
from xlnet.data_utils.pretraining.record_set import RecordSet
from xlnet.data_utils.vocabulary_file import pieces_of
from xlnet.errors import InputError
from xlnet.lazy import ops
from xlnet.modeling.config import XLNetConfig, XLNetOptions
from xlnet.settings import check_choice, check_names, field_names, fields_in
from xlnet.tasks.base import XLNetTask
from xlnet.tasks.pretraining.objectives import OBJECTIVES
from xlnet.tasks.setup import ModelOverrides, ModelPath, ModelSetup, opened
from xlnet.training.task import Batches, Input, InputContext, Loss

if TYPE_CHECKING:
    from xlnet.modeling.backbone import XLNet
    from xlnet.modeling.language_model import LanguageModel

_OPTIONS = field_names(XLNetOptions) - {"mem_len", "reuse_len", "bi_data"}  # the records give the last two


class PretrainingTask(XLNetTask):
    """Pretrains a new model. `from_pretrained` goes on with a stored one.

    Args:
        config: The architecture. Its `n_token` must be at least the size of the records' vocabulary.
        records: What `read` returns. It gives the vocabulary, `reuse_len` and `bi_data`.
        mem_len: Tokens of memory.
        objective: "permutation", "denoising" or "autoregressive": the paper's equation 5, 2 or 1.
        next_sentence: Whether to also predict if B continues A.
        init_embeddings: Whether a new model starts from which tokens are neighbours in the training records.
        **options: Any of dropout and dropatt, which are 0 here, activation_dropout, recompute, init, init_std,
            init_range and, for a stored model, lora_rank, lora_alpha and lora_targets, as the flags of these names.
    """

    kind = "pretraining"
    optimizer_defaults: ClassVar[Mapping[str, float]] = {"min_lr_ratio": 0.001, "adam_epsilon": 1e-8}
    metric_directions = {
        "eval_loss": "min",
        "eval_perplexity": "min",
        "eval_next_sentence_loss": "min",
        "eval_next_sentence_accuracy": "max",
    }
    model: LanguageModel
    _training_records: RecordSet

    def __init__(
        self,
        config: XLNetConfig,
        records: RecordSet | None,
        *,
        mem_len: int = 0,
        objective: str = "permutation",
        next_sentence: bool = False,
        init_embeddings: bool = False,
        **options: Any,
    ) -> None:
        check_choice("objective", objective, tuple(OBJECTIVES))
        check_names(options, _OPTIONS)
        self.objective, self.next_sentence = objective, next_sentence
        self.init_embeddings = init_embeddings
        options = {"dropout": 0.0, "dropatt": 0.0, **options}
        self.setup = ModelSetup(config, XLNetOptions(mem_len=mem_len, **options))
        self._has_records = self._keeps_stored_draws = False
        if records:
            self._adopt(records)

    @classmethod
    def from_pretrained(cls, model: ModelPath, records: RecordSet | None = None, **settings: Any) -> Self:
        """Returns the task, starting from a stored model.

        Args:
            model: A model folder, a `model_dir`, a 2019 checkpoint, or a Hugging Face folder or hub name.
            records: As for the class. Without them, the first that an Estimator reads take their place.
            **settings: Those of the class, and model_config_path, spiece_model_file, uncased and clamp_len. If
                mem_len, objective or next_sentence is None or left out, it takes the model's own.
        """
        settings = {name: value for name, value in settings.items() if value is not None}
        overrides = fields_in(ModelOverrides, settings)
        setup = ModelOverrides(**overrides).setup(opened(model))
        stored = setup.stored_task(cls.kind)
        own = {name: stored[name] for name in ("mem_len", "objective", "next_sentence") if name in stored}
        task = cls(
            setup.config, None, **own | {name: settings[name] for name in settings if name not in overrides}
        )
        task.setup = dataclasses.replace(setup, options=task.setup.options)
        if records:
            task._adopt(records)
        return task

    def build_model(self, backbone: XLNet) -> LanguageModel:
        from xlnet.modeling.language_model import LANGUAGE_MODELS

        return LANGUAGE_MODELS[self.objective](backbone, next_sentence=self.next_sentence)

    def warm_start(self, *, for_training: bool) -> int:
        if for_training and self.init_embeddings and not self.setup.start:
            from xlnet.tasks.pretraining.initialization import initialize_embeddings

            initialize_embeddings(self.model, self._training_records)
        return super().warm_start(for_training=for_training)

    def loss(self, batch: Tensors, seed: Tensor) -> Loss:
        outputs, memory = self.forward(batch, seed)
        total = ops.sum(outputs["losses"])
        if self.next_sentence:  # once for each of an example's targets, so that the two means add up
            total += ops.sum(outputs["next_sentence_loss"] * outputs["targets"])
        return Loss(total, ops.sum(outputs["targets"]), memory)

    def infer(self, batch: Tensors) -> Tensors:
        outputs, memory = self.forward(batch)
        return {"loss": ops.sum(outputs.pop("losses"), axis=1), **outputs, **memory}

    def forward(self, batch: Tensors, seed: Tensor | None = None) -> tuple[dict[str, Tensor], Tensors]:
        """Returns the results for each example, among them each target's -log p as `losses` [B, P], and the memory."""
        from xlnet.modeling.language_model import log_probabilities

        inputs, labels, is_target = OBJECTIVES[self.objective](batch, self.setup.config.n_token)
        inputs["segment_ids"] = batch["segment_ids"]
        if self.next_sentence:
            batch_size, length = batch["token_ids"].shape
            inputs["summary_position"] = ops.full((batch_size, 1), length - 1, "int32")  # <cls>
        if "memory_mask" in batch:
            # Memory is reused only within one context (section 2.5).
            inputs["memory_mask"] = (batch["memory_mask"] > 0) & batch["follows_last_step"][:, None]
            inputs["memory"] = [batch[name] for name in self._memory_names]
        outputs = self.model(inputs, seed=seed)
        results = {
            "losses": ops.where(is_target, -log_probabilities(outputs["logits"], labels), 0.0),
            "targets": ops.sum(ops.cast(is_target, "float32"), axis=1),
        }
        if self.next_sentence:
            log_probs = log_probabilities(outputs["next_sentence_logits"], batch["is_next"])
            is_right = ops.cast(log_probs > math.log(0.5), "float32")
            results |= {"next_sentence_loss": -log_probs, "next_sentence_accuracy": is_right}
        if "memory_mask" not in batch:
            return results, {}
        memory = dict(
            zip(self._memory_names, outputs["memory"], strict=True), memory_mask=outputs["memory_mask"]
        )
        return results, {name: ops.cast(value, "float32") for name, value in memory.items()}

    def metrics(self, examples: RecordSet, outputs: Arrays) -> dict[str, Any]:
        targets = int(outputs["targets"].sum(dtype=float))
        loss = float(outputs["loss"].sum(dtype=float) / max(targets, 1))
        metrics = {"eval_loss": loss, "eval_perplexity": math.exp(min(loss, 700)), "eval_targets": targets}
        others = ("next_sentence_loss", "next_sentence_accuracy") if self.next_sentence else ()
        return metrics | {f"eval_{name}": float(outputs[name].mean(dtype=float)) for name in others}

    def initial_state(self, batch_size: int) -> Tensors:
        if not (mem_len := self.setup.options.mem_len):
            return {}
        memory = {
            name: np.zeros((batch_size, mem_len, self.setup.config.d_model), np.float32)
            for name in self._memory_names
        }
        return {**memory, "memory_mask": np.zeros((batch_size, mem_len), np.float32)}

    @property
    def examples_kept_together(self) -> int:
        return 2 if self.setup.options.bi_data else 1

    def batches(self, source: Input, context: InputContext) -> Batches:
        from xlnet.data_utils.pretraining.batches import evaluation_batches, training_batches

        records: RecordSet = source.data
        self._adopt(records)
        if records.resample is None and self._keeps_stored_draws:
            records = dataclasses.replace(records, resample=False)
        self.model.backbone.options = self.setup.options
        if context.mode == "train":
            self._training_records = records
        read = functools.partial(training_batches if context.mode == "train" else evaluation_batches, records)
        sampling = vars(records.settings.sampler) | {"resample": records.resample}
        settings = {"the records' fingerprint": records.fingerprint[:12], **sampling}
        return Batches(read, source.batch_size, records.example_count, records, settings)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"init_embeddings": self.init_embeddings}

    def resume(self, settings: Mapping[str, Any]) -> None:
        self._keeps_stored_draws = settings.get("resample") is False

    def describe(self) -> dict[str, Any]:
        options = {"mem_len": self.setup.options.mem_len, "bi_data": self.setup.options.bi_data}
        return {
            "kind": self.kind,
            **options,
            "objective": self.objective,
            "next_sentence": self.next_sentence,
        }

    @property
    def _memory_names(self) -> list[str]:
        return [f"memory_{layer}" for layer in range(self.setup.config.n_layer)]

    def _adopt(self, records: RecordSet) -> None:
        """Takes the vocabulary, `reuse_len` and `bi_data` from the first records. Later ones must agree."""
        if not isinstance(records, RecordSet):
            raise InputError(f"pretraining reads what pretraining.read returns, not {records!r:.80}.")
        setup, theirs = self.setup, records.settings
        if setup.config.n_token < theirs.vocab_size:
            raise InputError(
                f"the model's n_token is {setup.config.n_token:,}, but the records have {theirs.vocab_size:,} tokens. "
                "Set `n_token` to that, or prepare the records with the model's vocabulary."
            )
        tokenizers = filter(None, (setup.tokenizer, records.tokenizer))
        if len({tuple(pieces_of(each.model_bytes)) for each in tokenizers}) > 1:
            raise InputError(
                "the records have another vocabulary than the model. Prepare them with the model's."
            )
        options = dataclasses.replace(setup.options, reuse_len=theirs.reuse_len, bi_data=theirs.bi_data)
        if not self._has_records:
            has_added_tokens = setup.tokenizer and setup.tokenizer.added_tokens  # which records don't know
            tokenizer = setup.tokenizer if has_added_tokens else records.tokenizer or setup.tokenizer
            self.setup = dataclasses.replace(setup, options=options, tokenizer=tokenizer)
            self._has_records = True
        elif options != setup.options:
            raise InputError(
                f"these records have `reuse_len={theirs.reuse_len}` and `bi_data={theirs.bi_data}`, and the task's "
                f"have {setup.options.reuse_len} and {setup.options.bi_data}. Open them with the task's values."
            )
