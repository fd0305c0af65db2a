"""Extractive question answering, with the answerability loss of SQuAD 2.0."""

from __future__ import annotations

import dataclasses
import functools
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from xlnet.arrays import Arrays, Tensor, Tensors
from xlnet.data_utils.finetuning.cache import FeatureFiles
from xlnet.data_utils.finetuning.layout import SCALAR, Feature, Spec
from xlnet.errors import InputError
from xlnet.lazy import keras, ops
from xlnet.modeling.checkpoints.storage import StoredModel
from xlnet.settings import fields_in, same_as, setting
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.tasks.inputs import feature_batches
from xlnet.tasks.setup import ModelSetup
from xlnet.tasks.squad import metrics, threshold
from xlnet.tasks.squad.data import Dataset, Question, trainable, unanswered
from xlnet.tasks.squad.decoding import QuestionPrediction, SquadPrediction, decode_answers
from xlnet.tasks.squad.doc_spans import DocSpanConfig, tokenize_question
from xlnet.tasks.squad.records import RecordFolder, RecordsAt
from xlnet.training.task import Batches, Direction, Input, InputContext, Loss, Mode

SIMPLE_SPAN = "simple_span"  # the name of BERT's head, which some models from transformers have
log = logging.getLogger(__name__)


@dataclasses.dataclass(kw_only=True, eq=False)
class SquadTask(FineTuningTask):
    """Finds answers in paragraphs. Make one with `from_pretrained`; its settings are run_squad.py's flags.

    Each prediction has the answer as its `label`, which is empty for none, its `start` and `end` in the context,
    the `probabilities` of the best answers, and the odds of no answer as its one `logits`.
    """

    kind = threshold.KIND
    learned_fields = ("head", "allow_no_answer")
    input_fields = ("max_query_length", "doc_stride")
    text_fields = ("text", "context")
    feature_specs = {"start": SCALAR, "end": SCALAR, "is_impossible": Spec([], "float32")}
    optimizer_defaults: ClassVar[Mapping[str, float]] = {"min_lr_ratio": 0.0, "adam_epsilon": 1e-6}

    max_seq_length: int = same_as(
        FineTuningTask, "max_seq_length", default=512, help="Tokens in a doc span with its question."
    )
    max_query_length: int = same_as(DocSpanConfig, "max_query_length")
    doc_stride: int = same_as(DocSpanConfig, "doc_stride")
    lr_layer_decay_rate: float = same_as(FineTuningTask, "lr_layer_decay_rate", default=0.75)
    null_threshold: float | None = setting(
        None, "No answer above these odds. Default: the model's.", essential=True
    )
    max_answer_length: int = setting(64, "The most tokens in an answer.", 1)
    start_n_top: int = setting(5, "The starts that are tried in each doc span.", 1, 1024)
    end_n_top: int = setting(5, "The ends that are tried for each start.", 1, 1024)
    n_best_size: int = setting(5, "The answers to a question in nbest_predictions.json.", 1)
    target_eval_key: str = setting(
        "best_f1", "Decides the best checkpoint and the threshold.", choices=metrics.METRICS
    )
    head: str = "span"
    allow_no_answer: bool = True  # false once it is trained on answerable questions alone
    tune_threshold: bool | None = setting(
        None,
        "Store the threshold that is best on the scored questions. Default: after training, not for `predict_file`.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.doc_spans = DocSpanConfig(**fields_in(DocSpanConfig, vars(self)))
        start = self.setup.start
        self._own_threshold = threshold.remembered(start.description, start.step) if start else None
        self._threshold_step = start and start.step  # a threshold holds only for the weights of one step
        self._is_tuned_here = self._is_trained_here = False
        self._last_scored = ""

    @classmethod
    def from_setup(cls, setup: ModelSetup, stored: Mapping[str, Any], **settings: Any) -> Self:
        # The release's records and models don't say, but it trains only on SQuAD 2.0.
        stored = {**stored, "allow_no_answer": bool(stored.get("abstains", True)), threshold.KEY: None}
        return super().from_setup(setup, stored, **settings)

    # The model.

    def build_head(self) -> keras.Layer:
        from xlnet.tasks.squad.model import SimpleSpanHead, SpanHead

        head = SimpleSpanHead if self.head == SIMPLE_SPAN else SpanHead
        return head(self.setup.config, self.setup.options, self.start_n_top)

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
        from xlnet.modeling.heads import text_inputs
        from xlnet.tasks.squad.model import best_positions

        outputs = self.model(text_inputs(batch))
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
            **self.identity(),
            "abstains": self.allow_no_answer,
            **threshold.described(self._own_threshold),
            **vars(self.doc_spans),
            **({"head": self.head} if self.head == SIMPLE_SPAN else {}),
        }

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in super().settings().items() if name not in threshold.KEYS}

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

    def examples(self, data: Any, mode: Mode) -> list[Question]:
        questions = data if isinstance(data, Dataset) else unanswered(data)
        if mode == "eval" and all(question.answers is None for question in questions):
            raise InputError("these questions have no answers to score against. squad.Dataset reads answers.")
        return trainable("the data", questions) if mode == "train" else questions

    def adapt(self, examples: list[Question]) -> None:
        self.allow_no_answer = any(question.answers == () for question in examples)

    def features(self, example: Question) -> list[Feature]:
        item = tokenize_question(example, self.tokenizer, self.doc_spans)
        first, *others = map(item.feature, item.doc_spans)
        return [first | {"counts": item.counts()}, *others]

    def batches(self, source: Input, context: InputContext, prepared: FeatureFiles | None = None) -> Batches:
        """Training takes the records of `do_prepro`, where it has made them."""
        if context.mode != "train":
            return super().batches(source, context)
        self._own_threshold, self._is_trained_here = None, True
        if isinstance(source.data, RecordsAt):
            folder, vocabulary_name = source.data
            prepared = RecordFolder(folder, self.tokenizer, self.doc_spans, vocabulary_name).find()
            self.allow_no_answer = bool(prepared.stats.get("unanswerable", True))
            return feature_batches(self, source, source.data, prepared, context)
        if not source.options.overwrite_data:
            folder = source.options.folder(context.model_dir) or ""
            prepared = RecordFolder(folder, self.tokenizer, self.doc_spans).made_from(source.data)
        return super().batches(source, context, prepared)

    def summarize(self, features: FeatureFiles, mode: Mode) -> str:
        if count := features.stats["out_of_reach"]:
            log.warning(
                f"{mode}: no doc span holds the whole answer of {count:,} questions, so there it can't be learnt "
                "or found. A larger `max_seq_length` or a smaller `doc_stride` helps."
            )
        return f"{features.count:,} doc spans."

    # The results.

    @functools.cached_property
    def metric_directions(self) -> Mapping[str, Direction]:
        return dict.fromkeys((self.target_eval_key, *metrics.METRICS), "max")

    def metrics(self, examples: list[Question], outputs: Arrays) -> dict[str, Any]:
        """Scores the labelled questions: `best_f1` at their best threshold, and `f1` at one that they had no say in."""
        labelled = [each for each in self.decode(examples, outputs) if each.question.answers is not None]
        names, applied = metrics.names_for(labelled, self.target_eval_key), self.applied_threshold(examples)
        self._last_scored = threshold.digest(examples)
        scores = metrics.best_scores(labelled, names) | metrics.official_scores(labelled, applied, names)
        return scores | ({threshold.KEY: applied} if math.isfinite(applied) else {})

    def after_evaluation(self, metrics: Mapping[str, Any], folder: str | None, step: int) -> None:
        """Takes the threshold that was best, if there were both kinds of question."""
        self._threshold_step = step
        is_wanted = self._is_trained_here if self.tune_threshold is None else self.tune_threshold
        if self.allow_no_answer and is_wanted and {"HasAns_total", "NoAns_total"} <= metrics.keys():
            name = self.target_eval_key.removeprefix("best_").removeprefix("has_ans_")
            self._own_threshold = threshold.Threshold(metrics[f"best_{name}_thresh"], self._last_scored)
            self._is_tuned_here = True
        if self._is_tuned_here and (found := self._own_threshold) is not None:
            is_kept = folder and threshold.remember(folder, step, found)
            advice = f"{folder} remembers it" if is_kept else "`null_threshold` applies it to other files"
            log.info("The model's no-answer threshold is %r; %s.", found.value, advice)

    def predictions(self, examples: list[Question], outputs: Arrays) -> list[SquadPrediction]:
        applied = self.applied_threshold()
        return [each.at_threshold(applied) for each in self.decode(examples, outputs)]

    def decode(self, questions: list[Question], outputs: Arrays) -> list[QuestionPrediction]:
        tokenized = (tokenize_question(each, self.tokenizer, self.doc_spans) for each in questions)
        return decode_answers(tokenized, outputs, self.max_answer_length, self.n_best_size)

    def applied_threshold(self, scored: Sequence[Question] = ()) -> float:
        """Returns the null odds above which a question gets no answer. None is `scored` at one that was tuned on it."""
        if self.null_threshold is not None:
            return self.null_threshold
        own = self._own_threshold
        if own is not None and not (scored and threshold.digest(scored) == own.tuned_on):
            return own.value
        return 0.0 if self.allow_no_answer else math.inf


def _negative_log_likelihood(log_probs: Tensor, positions: Tensor) -> Tensor:
    is_true = ops.equal(ops.arange(ops.shape(log_probs)[1], dtype="int32"), positions[:, None])
    return -ops.sum(ops.where(is_true, log_probs, 0.0), axis=1)
