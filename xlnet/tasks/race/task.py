"""Multiple choice: each option is scored on its own, and a softmax chooses among them."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from xlnet.arrays import Arrays, Tensor, Tensors, log_softmax, softmax
from xlnet.data_utils.finetuning.layout import PER_OPTION, SCALAR, Feature, as_options, options_as_rows
from xlnet.data_utils.finetuning.packing import pack_inputs
from xlnet.errors import InputError
from xlnet.lazy import keras, ops
from xlnet.modeling.config import SummaryConfig
from xlnet.settings import same_as, setting
from xlnet.symbols import MASKED_LOGIT
from xlnet.tasks.finetuning import FineTuningTask, Prediction
from xlnet.tasks.race.data import LEVELS, Dataset, Question, unanswered
from xlnet.training.task import Loss, Mode


@dataclasses.dataclass(kw_only=True, eq=False)
class RaceTask(FineTuningTask):
    """Answers multiple-choice questions. Make one with `from_pretrained`; its settings are run_race.py's flags.

    Each prediction has the chosen option as its `label`, `probabilities` by option, and `logits`.
    """

    kind = "race"
    input_fields = ("max_qa_length",)
    text_fields = ("text", "passage", "options")
    feature_specs = {"token_ids": PER_OPTION, "segment_ids": PER_OPTION, "label": SCALAR}
    metric_directions = {"eval_accuracy": "max", "eval_loss": "min"}
    optimizer_defaults: ClassVar[Mapping[str, float]] = {"min_lr_ratio": 0.0, "adam_epsilon": 1e-6}

    max_seq_length: int = same_as(
        FineTuningTask, "max_seq_length", default=512, help="Inputs are cut to this many tokens."
    )
    max_qa_length: int = setting(128, "A question with an option keeps its last so many tokens.", 1)
    summary_type: str = same_as(SummaryConfig, "summary_type")
    use_summ_proj: bool = same_as(SummaryConfig, "use_summ_proj")

    def build_head(self) -> keras.Layer:
        from xlnet.modeling.heads import SummaryHead

        summary = SummaryConfig(self.summary_type, self.use_summ_proj)
        return SummaryHead(self.setup.config, self.setup.options, summary, {"choice": 1})

    def loss(self, batch: Tensors, seed: Tensor) -> Loss:
        losses = ops.sparse_categorical_crossentropy(
            batch["label"], self._logits(batch, seed), from_logits=True
        )
        return Loss(ops.sum(losses), ops.size(losses))

    def infer(self, batch: Tensors) -> Tensors:
        return {"logits": self._logits(batch)}

    def _logits(self, batch: Tensors, seed: Tensor | None = None) -> Tensor:
        """Returns float32 [B, O] for inputs [B, O, T] with O options."""
        scores = ops.reshape(
            self.model(options_as_rows(batch), seed=seed), [-1, ops.shape(batch["token_ids"])[1]]
        )
        return ops.where(ops.any(batch["padding_mask"], axis=-1), scores, MASKED_LOGIT)

    def examples(self, data: Any, mode: Mode) -> list[Question]:
        questions = data if isinstance(data, Dataset) else unanswered(data)
        if mode != "predict" and any(question.answer is None for question in questions):
            raise InputError(
                "these questions have no answers, so they can only be predicted. race.Dataset reads answers."
            )
        return questions

    def features(self, example: Question) -> Feature:
        """Returns `passage <sep> completion <sep> <cls>` for each option.

        A passage keeps its start, and a completion its end.
        """
        passage = self.tokenizer.encode(example.passage, enough=self.max_seq_length)
        completions = [*map(self.tokenizer.encode, example.completions())]
        room = self.max_seq_length - 3
        kept = [completion[-min(self.max_qa_length, room) :] for completion in completions]
        counts = {"cut": kept != completions or len(passage) + max(map(len, kept)) > room}
        options = [pack_inputs(passage[: room - len(completion)], completion) for completion in kept]
        return {**as_options(options), "label": example.answer or 0, "counts": counts}

    def metrics(self, examples: list[Question], outputs: Arrays) -> dict[str, Any]:
        answers = np.array([question.answer for question in examples])
        is_right = outputs["logits"].argmax(axis=1) == answers
        losses = -log_softmax(outputs["logits"])[range(len(answers)), answers]
        metrics = {"eval_accuracy": float(is_right.mean()), "eval_loss": float(losses.mean(dtype=float))}
        for level in LEVELS:
            if any(is_of_level := [question.level == level for question in examples]):
                metrics[f"eval_accuracy_{level}"] = float(is_right[is_of_level].mean())
        return metrics

    def predictions(self, examples: list[Question], outputs: Arrays) -> list[Prediction]:
        def prediction(question: Question, logits: np.ndarray) -> Prediction:
            logits, probabilities = logits[: len(question.options)], dict.fromkeys(question.options, 0.0)
            for option, probability in zip(question.options, softmax(logits).tolist(), strict=True):
                probabilities[option] += probability  # two options may be the same text
            return Prediction(question.options[logits.argmax()], probabilities, logits.tolist())

        return list(map(prediction, examples, outputs["logits"]))
