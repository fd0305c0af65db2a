"""Extractive question answering, with the answerability loss of SQuAD 2.0."""

from __future__ import annotations

import dataclasses
import logging
import math
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from xlnet.arrays import Arrays, Tensor, Tensors
from xlnet.data_utils.finetuning.cache import FeatureFiles, Stats
from xlnet.data_utils.finetuning.layout import Feature, Layout
from xlnet.data_utils.io.tsv import as_cell
from xlnet.errors import InputError
from xlnet.lazy import keras, ops
from xlnet.modeling.checkpoints.huggingface.config import SIMPLE_SPAN
from xlnet.modeling.checkpoints.storage import StoredModel
from xlnet.settings import fields_in, same_as, setting
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.tasks.serving import Serve, TextSignature
from xlnet.tasks.setup import ModelSetup
from xlnet.tasks.squad import metrics, threshold
from xlnet.tasks.squad.data import Dataset, Question, trainable, unanswered
from xlnet.tasks.squad.decoding import (
    BeamConfig,
    QuestionPrediction,
    SquadPrediction,
    decode_answers,
    write_predictions,
)
from xlnet.tasks.squad.doc_spans import DocSpanConfig, tokenize_questions
from xlnet.tasks.squad.features import DocSpanEncoder, DocSpanLayout
from xlnet.tasks.squad.records import RecordFolder
from xlnet.training.task import Input, InputContext, Loss, Mode

if TYPE_CHECKING:
    from xlnet.data_utils.graph_tokenizer import GraphTokenizer
    from xlnet.modeling.backbone import XLNet
    from xlnet.modeling.onnx.heads import Heads, Outputs


log = logging.getLogger(__name__)


@dataclasses.dataclass(kw_only=True, eq=False)
class SquadTask(FineTuningTask):
    """Finds answers in paragraphs. Make one with `from_pretrained`; its settings are run_squad.py's flags.

    Each prediction has the answer as its `label`, which is empty for none, the `probabilities` of the best
    answers, and the odds of no answer as its one `logits`.
    """

    kind = threshold.KIND
    _found_fields = ("head", "allow_no_answer")
    exports_strings_unasked = False  # users load its SavedModels without tensorflow-text
    optimizer_defaults: ClassVar[Mapping[str, float]] = {"min_lr_ratio": 0.0, "adam_epsilon": 1e-6}

    max_seq_length: int = same_as(FineTuningTask, "max_seq_length", default=512)
    max_query_length: int = same_as(DocSpanConfig, "max_query_length")
    doc_stride: int = same_as(DocSpanConfig, "doc_stride")
    lr_layer_decay_rate: float = same_as(FineTuningTask, "lr_layer_decay_rate", default=0.75)
    null_threshold: float | None = setting(
        None, "No answer above these odds. Default: the model's.", essential=True
    )
    max_answer_length: int = same_as(BeamConfig, "max_answer_length")
    start_n_top: int = same_as(BeamConfig, "start_n_top")
    end_n_top: int = same_as(BeamConfig, "end_n_top")
    n_best_size: int = same_as(BeamConfig, "n_best_size")
    target_eval_key: str = setting(
        "best_f1", "Decides the best checkpoint and the threshold.", choices=metrics.METRICS
    )
    head: str = "span"  # or that of a model from transformers, which may be the simple one
    allow_no_answer: bool = True  # false once it is trained on answerable questions alone
    tune_threshold: bool | None = setting(
        None,
        "Store the threshold that is best on the scored questions in the model. Default: if it was just trained.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        start = self.setup.start
        self._own_threshold = threshold.remembered(start.description, start.step) if start else None
        self._threshold_step = start and start.step  # a threshold holds only for the weights of one step
        self._is_tuned_here = self._is_trained_here = False

    @classmethod
    def from_setup(cls, setup: ModelSetup, stored: Mapping[str, Any], **settings: Any) -> Self:
        # The release's records and models don't say, but it trains only on SQuAD 2.0.
        stored = {**stored, "allow_no_answer": bool(stored.get("abstains", True)), threshold.KEY: None}
        return super().from_setup(setup, stored, **settings)

    @classmethod
    def from_head(cls, setup: ModelSetup, stored: Mapping[str, Any], head: str, weights: Arrays) -> Self:
        return cls.from_setup(setup, {**stored, "head": head})

    # The model.

    def build_model(self, backbone: XLNet) -> keras.Model:
        from xlnet.tasks.squad.model import XLNetForQuestionAnswering, XLNetForQuestionAnsweringSimple

        return (XLNetForQuestionAnsweringSimple if self.head == SIMPLE_SPAN else XLNetForQuestionAnswering)(
            backbone
        )

    def loss(self, batch: Tensors, seed: Tensor) -> Loss:
        outputs = self.model(batch, seed=seed)
        start = _negative_log_likelihood(outputs["start_log_probs"], batch["start"])
        end = _negative_log_likelihood(outputs["end_log_probs"][:, 0], batch["end"])
        no_answer = ops.binary_crossentropy(
            batch["is_impossible"], outputs["no_answer_logit"], from_logits=True
        )
        if self.head == SIMPLE_SPAN:  # it learns to abstain by pointing at <cls>
            no_answer = 0.0
        return Loss(ops.sum(start + end + no_answer) / 2, ops.size(start))

    def infer(self, batch: Tensors) -> Tensors:
        """Returns the best starts [B, S] and their best ends [B, S, end_n_top], under the release's names."""
        from xlnet.tasks.squad.model import best_positions

        outputs = self.model(batch, beam=self.start_n_top)
        start_log_probs, starts = best_positions(outputs["start_log_probs"], self.start_n_top)
        end_log_probs, ends = best_positions(outputs["end_log_probs"], self.end_n_top)
        return {
            "start_top_log_probs": start_log_probs,
            "start_top_index": starts,
            "end_top_log_probs": end_log_probs,
            "end_top_index": ends,
            "cls_logits": outputs["no_answer_logit"],
        }

    def describe(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "abstains": self.allow_no_answer,
            threshold.KEY: self._own_threshold,
            **vars(self._doc_spans),
            **({"head": self.head} if self.head == SIMPLE_SPAN else {}),
        }

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in super().settings().items() if name != threshold.KEY}

    def load_stored(self, stored: StoredModel, *, for_training: bool) -> int:
        self._own_threshold = None if for_training else threshold.remembered(stored.description, stored.step)
        self._is_tuned_here &= self._is_trained_here or stored.step == self._threshold_step
        self._threshold_step = stored.step
        return super().load_stored(stored, for_training=for_training)

    def save(self, folder: str, step: int | None, *, last_step: int | None = None) -> None:
        if self._own_threshold is None or step != self._threshold_step:
            # The rerun of a finished run saves the same weights again.
            self._own_threshold, self._threshold_step = threshold.remembered_in(folder, step), step
        super().save(folder, step, last_step=last_step)

    # The data.

    def examples(self, data: Any) -> Any:
        return data if isinstance(data, Dataset | RecordFolder) else unanswered(data)

    def check_examples(self, examples: Any, mode: Mode) -> None:
        if mode == "eval" and all(question.answers is None for question in examples):
            raise InputError("these questions have no answers to score against. squad.Dataset reads answers.")

    def layout(self, examples: Any, mode: Mode) -> Layout:
        return DocSpanLayout()

    def cache_key(self, examples: list[Question]) -> Iterable[Any]:
        return self._encoder.key(examples)

    def encode(self, examples: Sequence[Question], stats: Stats) -> Iterator[Feature]:
        return (item.feature(span) for item, span in self._encoder.doc_spans(examples, stats))

    def feature_files(self, source: Input, context: InputContext) -> FeatureFiles:
        """For training, these are the records of `do_prepro` where it has made them."""
        if context.mode != "train":
            return super().feature_files(source, context)
        if isinstance(source.data, RecordFolder):
            features = source.data.find(self._encoder)
        else:
            source = dataclasses.replace(source, data=trainable("the data", source.data))
            prepared = RecordFolder(source.options.folder(context.model_dir) or "")
            found = None if source.options.overwrite_data else prepared.made_from(self._encoder, source.data)
            features = found or super().feature_files(source, context)
        self.allow_no_answer = bool(features.stats.get("unanswerable", True))
        self._own_threshold, self._is_trained_here = None, True
        return features

    def summarize(self, features: FeatureFiles, mode: Mode) -> str:
        if count := features.stats["out_of_reach"]:
            log.warning(
                f"{mode}: no doc span holds the whole answer of {count:,} questions, so there it can't be learnt "
                "or found. A larger `max_seq_length` or a smaller `doc_stride` helps."
            )
        return f"{features.count:,} doc spans; {features.stats['cut']:,} questions were cut short."

    # The results.

    def metrics(self, examples: list[Question], outputs: Arrays) -> dict[str, Any]:
        """Scores the labelled questions: `best_f1` at their best threshold, and `f1` at one that they had no say in."""
        labelled = [each for each in self._decode(examples, outputs) if each.question.answers is not None]
        names = metrics.names_for(labelled, self.target_eval_key)
        best, applied = metrics.best_scores(labelled, names), self._threshold(examples, is_scored=True)
        has_both_kinds = len({bool(each.question.answers) for each in labelled}) == 2
        is_wanted = self._is_trained_here if self.tune_threshold is None else self.tune_threshold
        if self.allow_no_answer and has_both_kinds and is_wanted:
            name = self.target_eval_key.removeprefix("best_").removeprefix("has_ans_")
            self._own_threshold, self._is_tuned_here = best[f"best_{name}_thresh"], True
        return (
            best
            | metrics.official_scores(labelled, applied, names)
            | ({threshold.KEY: applied} if math.isfinite(applied) else {})
        )

    def score_names(self) -> Sequence[str]:
        return (self.target_eval_key,)

    def texts_of(self, example: Question) -> Hashable:
        return example.text, example.context

    def review(self, examples: list[Question], outputs: Arrays) -> list[Sequence[Any]]:
        applied, rows = self._threshold(examples, is_scored=True), list[list[Any]]()
        for each in self._decode(examples, outputs):
            question, answer = each.question, each.answer(applied)
            if question.answers is not None and not metrics.score_answer(answer, question)["exact"]:
                confidence = (
                    each.candidates[0].probability if answer else (1 + math.tanh(each.null_odds / 2)) / 2
                )
                truth = question.answers[0].text if question.answers else ""
                rows.append(
                    [
                        as_cell(question.id),
                        as_cell(truth),
                        as_cell(answer),
                        round(confidence, 6),
                        as_cell(question.text),
                    ]
                )
        return [
            ["id", "label", "prediction", "confidence", "text"],
            *sorted(rows, key=lambda row: row[3], reverse=True),
        ]

    def after_evaluation(self, folder: str | None, step: int) -> None:
        self._threshold_step = step
        if self._is_tuned_here and (found := self._own_threshold) is not None:
            is_kept = folder and threshold.remember(folder, step, found)
            advice = f"{folder} remembers it" if is_kept else "`null_threshold` applies it to other files"
            log.info("The model's no-answer threshold is %r; %s.", found, advice)

    def predictions(self, examples: list[Question], outputs: Arrays) -> list[SquadPrediction]:
        applied = self._threshold(examples)
        return [each.at_threshold(applied) for each in self._decode(examples, outputs)]

    def write_predictions(
        self, folder: str | os.PathLike[str], data: Any, predictions: Sequence[SquadPrediction]
    ) -> list[str]:
        """Writes the release's three files and answers.json for the predictions of `data`, and returns their paths."""
        return write_predictions(os.fspath(folder), self.examples(data), predictions)

    def text_signatures(self, tokenizer: GraphTokenizer, from_ids: Serve) -> dict[str, TextSignature]:
        from xlnet.tasks.squad.in_graph import answer

        def serve(inputs: Tensors) -> Tensors:
            applied = self._threshold([Question("", "", "", None)])
            return answer(inputs, tokenizer, from_ids, self._doc_spans, self.max_answer_length, applied)

        return {"text": TextSignature({"question": 1, "context": 1}, serve, is_for_one=True)}

    def onnx_outputs(self, heads: Heads) -> Outputs:
        return heads.answer_spans(self.start_n_top, self.end_n_top, is_simple=self.head == SIMPLE_SPAN)

    def _decode(self, questions: list[Question], outputs: Arrays) -> list[QuestionPrediction]:
        tokenized = tokenize_questions(questions, self.tokenizer, self._doc_spans)
        return decode_answers(tokenized, outputs, BeamConfig(**fields_in(BeamConfig, vars(self))))

    def _threshold(self, questions: list[Question], *, is_scored: bool = False) -> float:
        """Returns the null odds above which a question gets no answer."""
        for known in (
            self.null_threshold,
            None if is_scored and (self._is_tuned_here or self._is_trained_here) else self._own_threshold,
        ):
            if known is not None:
                return known
        return (
            0.0 if self.allow_no_answer and not all(question.answers for question in questions) else math.inf
        )

    @property
    def _doc_spans(self) -> DocSpanConfig:
        return DocSpanConfig(**fields_in(DocSpanConfig, vars(self)))

    @property
    def _encoder(self) -> DocSpanEncoder:
        return DocSpanEncoder(self.tokenizer, self._doc_spans)


def _negative_log_likelihood(log_probs: Tensor, positions: Tensor) -> Tensor:
    is_true = ops.equal(ops.arange(ops.shape(log_probs)[1], dtype="int32"), positions[:, None])
    return -ops.sum(ops.where(is_true, log_probs, 0.0), axis=1)
