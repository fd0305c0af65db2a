"""Multiple choice: each option is scored on its own, and a softmax chooses among them."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from xlnet.arrays import Arrays, Tensor, Tensors, log_softmax, softmax
from xlnet.data_utils.finetuning.cache import FeatureFiles, Stats
from xlnet.data_utils.finetuning.layout import SCALAR, TEXT_SPECS, Feature, Layout, concatenate_options
from xlnet.data_utils.finetuning.packing import pack_inputs
from xlnet.data_utils.io.tsv import as_cell, write_tsv
from xlnet.data_utils.tokenizer import identity_of
from xlnet.errors import InputError
from xlnet.lazy import keras, ops
from xlnet.modeling.config import SummaryConfig
from xlnet.settings import same_as, setting
from xlnet.symbols import MASKED_LOGIT, UNK_ID
from xlnet.tasks.baselines import warn_of_baselines
from xlnet.tasks.finetuning import FineTuningTask, Prediction
from xlnet.tasks.race.answers import LETTERS
from xlnet.tasks.race.data import LEVELS, Dataset, Question, unanswered
from xlnet.tasks.serving import Serve, TextSignature
from xlnet.training.task import Loss, Mode

if TYPE_CHECKING:
    from xlnet.data_utils.graph_tokenizer import GraphTokenizer
    from xlnet.modeling.backbone import XLNet
    from xlnet.modeling.onnx.heads import Heads, Outputs


@dataclasses.dataclass(kw_only=True, eq=False)
class RaceTask(FineTuningTask):
    """Answers multiple-choice questions. Make one with `from_pretrained`; its settings are run_race.py's flags.

    Each prediction has the chosen option as its `label`, `probabilities` by option, and `logits`.
    """

    kind = "race"
    exports_strings_unasked = False  # users load its SavedModels without tensorflow-text
    optimizer_defaults: ClassVar[Mapping[str, float]] = {"min_lr_ratio": 0.0, "adam_epsilon": 1e-6}

    max_seq_length: int = same_as(FineTuningTask, "max_seq_length", default=512)
    max_qa_length: int = setting(128, "A question with an option keeps its last so many tokens.", 1)
    summary_type: str = same_as(SummaryConfig, "summary_type")
    use_summ_proj: bool = same_as(SummaryConfig, "use_summ_proj")

    # The model.

    def build_model(self, backbone: XLNet) -> keras.Model:
        from xlnet.modeling.heads import XLNetForSequenceClassification

        return XLNetForSequenceClassification(
            backbone, SummaryConfig(self.summary_type, self.use_summ_proj), {"choice": 1}
        )

    def loss(self, batch: Tensors, seed: Tensor) -> Loss:
        losses = ops.sparse_categorical_crossentropy(
            batch["label"], self._logits(batch, seed), from_logits=True
        )
        return Loss(ops.sum(losses), ops.size(losses))

    def infer(self, batch: Tensors) -> Tensors:
        return {"logits": self._logits(batch)}

    def _logits(self, batch: Tensors, seed: Tensor | None = None) -> Tensor:
        """Returns float32 [B, O] for inputs [B, O, T] with O options."""
        _, options, length = ops.shape(batch["token_ids"])
        flattened = {
            name: ops.reshape(value, [-1, length]) for name, value in batch.items() if len(value.shape) == 3
        }
        scores = ops.reshape(self.model(flattened, seed=seed), [-1, options])
        return ops.where(ops.any(batch["padding_mask"], axis=-1), scores, MASKED_LOGIT)

    # The data.

    def examples(self, data: Any) -> list[Question]:
        return data if isinstance(data, Dataset) else unanswered(data)

    def check_examples(self, examples: list[Question], mode: Mode) -> None:
        if mode != "predict" and any(question.answer is None for question in examples):
            raise InputError(
                "these questions have no answers, so they can only be predicted. race.Dataset reads answers."
            )

    def layout(self, examples: Sequence[Question], mode: Mode) -> Layout:
        return Layout(
            {**TEXT_SPECS, "label": SCALAR}, max((len(each.options) for each in examples), default=2)
        )

    def cache_key(self, examples: list[Question]) -> Iterable[Any]:
        settings = ["race", *identity_of(self.tokenizer), self.max_seq_length, self.max_qa_length]
        return itertools.chain([settings], (question[1:] for question in examples))

    def encode(self, examples: Sequence[Question], stats: Stats) -> Iterator[Feature]:
        """Yields `passage <sep> completion <sep> <cls>` for each option.

        A passage keeps its start, and a completion its end.
        """
        texts = [[question.passage, *question.completions()] for question in examples]
        distinct = list(dict.fromkeys(itertools.chain(*texts)))  # questions share their passage
        tokens = dict(zip(distinct, self.tokenizer.encode_batch(distinct), strict=True))
        stats["pieces"] += sum(map(len, tokens.values()))
        stats["unknown"] += sum(ids.count(UNK_ID) for ids in tokens.values())
        room = self.max_seq_length - 3
        for question, own in zip(examples, texts, strict=True):
            passage, *completions = (tokens[text] for text in own)
            kept = [completion[-min(self.max_qa_length, room) :] for completion in completions]
            stats["question cut"] += kept != completions
            stats["passage cut"] += len(passage) + max(map(len, kept)) > room
            options = [pack_inputs(passage[: room - len(completion)], completion) for completion in kept]
            level = LEVELS.index(question.level) if question.level else -1
            yield {**concatenate_options(options), "label": question.answer or 0, "level": level}

    def summarize(self, features: FeatureFiles, mode: Mode) -> str:
        return (
            f"{features.count:,} questions. {features.stats['passage cut']:,} lost the end of their passage, "
            f"and {features.stats['question cut']:,} their own start."
        )

    # The results.

    def metrics(self, examples: list[Question], outputs: Arrays) -> dict[str, Any]:
        answers = np.array([question.answer for question in examples])
        is_right = outputs["logits"].argmax(axis=1) == answers
        losses = -log_softmax(outputs["logits"])[range(len(answers)), answers]
        metrics = {"eval_accuracy": float(is_right.mean()), "eval_loss": float(losses.mean(dtype=float))}
        for level in LEVELS:
            if any(is_of_level := [question.level == level for question in examples]):
                metrics[f"eval_accuracy_{level}"] = float(is_right[is_of_level].mean())
        return metrics

    def score_names(self) -> Sequence[str]:
        return "eval_accuracy", "eval_loss"

    def texts_of(self, example: Question) -> Hashable:
        return example.text, example.passage, example.options

    def review(self, examples: list[Question], outputs: Arrays) -> list[Sequence[Any]]:
        answers, chosen = np.array([each.answer for each in examples]), outputs["logits"].argmax(axis=1)
        warn_of_baselines(answers, chosen, LETTERS, "more steps or another `learning_rate`")
        rows: list[list[Any]] = [
            [
                as_cell(each.id),
                LETTERS[answer],
                LETTERS[choice],
                round(max(softmax(logits)), 6),
                as_cell(each.text),
            ]
            for each, answer, choice, logits in zip(examples, answers, chosen, outputs["logits"], strict=True)
            if answer != choice
        ]
        return [["id", "label", "prediction", "confidence", "text"], *sorted(rows, key=lambda row: -row[3])]

    def predictions(self, examples: list[Question], outputs: Arrays) -> list[Prediction]:
        def prediction(question: Question, logits: np.ndarray) -> Prediction:
            logits, probabilities = logits[: len(question.options)], dict.fromkeys(question.options, 0.0)
            for option, probability in zip(question.options, softmax(logits).tolist(), strict=True):
                probabilities[option] += probability  # two options may be the same text
            return Prediction(question.options[logits.argmax()], probabilities, logits.tolist())

        return list(map(prediction, examples, outputs["logits"]))

    def write_predictions(
        self, folder: str | os.PathLike[str], data: Any, predictions: Sequence[Prediction]
    ) -> list[str]:
        """Writes predictions.tsv, with each question's id, letter and probabilities, and returns its path in a list."""
        width = max(len(each.logits) for each in predictions)

        def row(question: Question, prediction: Prediction) -> list[str]:
            cells = [f"{probability:.6g}" for probability in softmax(prediction.logits)]
            return [
                as_cell(question.id),
                LETTERS[np.argmax(prediction.logits)],
                *cells,
                *[""] * (width - len(cells)),
            ]

        path = os.path.join(folder, "predictions.tsv")
        return [
            write_tsv(
                path, ["id", "prediction", *LETTERS[:width]], map(row, self.examples(data), predictions)
            )
        ]

    # Serving.

    def text_signatures(self, tokenizer: GraphTokenizer, from_ids: Serve) -> dict[str, TextSignature]:
        from xlnet.tasks.race.in_graph import choose

        def serve(inputs: Tensors) -> Tensors:
            return choose(inputs, tokenizer, from_ids, self.max_seq_length, self.max_qa_length)

        return {"text": TextSignature({"passage": 1, "question": 1, "options": 2}, serve, is_for_one=True)}

    def onnx_outputs(self, heads: Heads) -> Outputs:
        return heads.option_logits(self.summary_type)
