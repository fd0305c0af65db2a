"""QNLI and WNLI as the paper's test submissions have them (appendix A.3): candidates compete within a group.

Training sees pairs [B, 2, T], the positive candidate first. Prediction scores each candidate, and the best wins.
"""

import abc
import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from xlnet.arrays import Arrays, Tensor, Tensors
from xlnet.data_utils.finetuning.cache import FeatureFiles, Stats
from xlnet.data_utils.finetuning.layout import (
    PER_TOKEN,
    SCALAR,
    TEXT_SPECS,
    Feature,
    Layout,
    Spec,
    concatenate_options,
)
from xlnet.errors import InputError
from xlnet.modeling.backbone import XLNet
from xlnet.modeling.language_model import PermutationLanguageModel, log_probabilities
from xlnet.settings import fields_in
from xlnet.tasks.classification.labels import Example
from xlnet.tasks.classification.pronouns import find_substitution
from xlnet.tasks.classification.task import ClassificationTask
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.training.task import Loss, Mode

MAX_CANDIDATE_TOKENS = 16  # that are scored
MAX_WNLI_CHARACTERS = 5_000
MAX_NEGATIVES = 100  # that each positive candidate is paired with

Inputs = dict[str, list[int]]


class PairwiseTask(ClassificationTask):
    glue_task: ClassVar[str]
    positive_label: ClassVar[int]
    input_specs: ClassVar[Mapping[str, Spec]]
    trains_without_negatives: ClassVar[bool]
    key_prefix: ClassVar[str]  # goes into the features' fingerprint, which checkpoints store

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.task_name != self.glue_task:
            raise InputError(
                f"`formulation={self.formulation}` is for `task_name={self.glue_task}`, not {self.task_name}."
            )

    @abc.abstractmethod
    def candidate(self, example: Example) -> tuple[Hashable, Inputs] | None:
        """Returns what the example shares with its group, and its inputs. None if it can't be put in this form."""

    @abc.abstractmethod
    def scores(self, inputs: Tensors, seed: Tensor | None) -> Tensor:
        """Returns a score for each of [candidates, T] inputs."""

    @abc.abstractmethod
    def pair_losses(self, positive: Tensor, negative: Tensor, has_negative: Tensor) -> Tensor:
        """Returns the loss of each pair, from the scores [B] of its two sides."""

    def loss(self, batch: Tensors, seed: Tensor) -> Loss:
        positive, negative = ops.unstack(ops.reshape(self.scores(_flattened(batch), seed), [-1, 2]), axis=1)
        losses = self.pair_losses(positive, negative, has_negative=batch["padding_mask"][:, 1, 0])
        return Loss(ops.sum(losses), ops.size(losses))

    def infer(self, batch: Tensors) -> Tensors:
        return {"logits": self.scores(_flattened(batch), None), "group": batch["group"]}

    def logits(self, outputs: Arrays) -> np.ndarray:
        margin = margins(outputs["logits"], outputs["group"])
        return np.where(np.arange(2) == self.positive_label, margin[:, None], 0).astype(np.float32)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"formulation": self.formulation}

    def layout(self, examples: Any, mode: Mode) -> Layout:
        return (
            Layout(self.input_specs, options=2)
            if mode == "train"
            else Layout({**self.input_specs, "group": SCALAR}, options=1)
        )

    def cache_key(self, examples: list[Example]) -> Iterable[Any]:
        return itertools.chain([self.key_prefix], super().cache_key(examples))

    def all_features(self, examples: Any, mode: Mode, stats: Stats) -> Iterator[Feature]:
        return self._pairs(examples, stats) if mode == "train" else self._singles(examples, stats)

    def summarize(self, features: FeatureFiles, mode: Mode) -> str:
        if mode == "train":
            return f"{features.count:,} pairs. {features.stats['unused']:,} examples fit none."
        return (
            f"{features.count:,} examples. {features.stats['alone']:,} are the only candidate, and meet the median "
            f"score; {features.stats['unfit']:,} can't be put in this form, and count as negative."
        )

    def _singles(self, examples: Sequence[Example], stats: Stats) -> Iterator[Feature]:
        groups: dict[Hashable, int] = {}
        sizes = Counter[int]()
        for example in examples:
            shared, inputs = self.candidate(example) or (None, {name: [0] for name in self.input_specs})
            group = -1 if shared is None else groups.setdefault(shared, len(groups))
            sizes[group] += 1
            yield {**concatenate_options([inputs]), "label": example.label or 0, "group": group}
        stats.update(unfit=sizes.pop(-1, 0), alone=list(sizes.values()).count(1))

    def _pairs(self, examples: Sequence[Example], stats: Stats) -> Iterator[Feature]:
        groups = defaultdict[Hashable, tuple[list[Inputs], list[Inputs]]](lambda: ([], []))
        for example in examples:
            if found := self.candidate(example):
                positives, negatives = groups[found[0]]
                (positives if example.label == self.positive_label else negatives).append(found[1])
        stats["unused"] = len(examples)
        for positives, negatives in groups.values():
            if positives and (negatives or self.trains_without_negatives):
                stats["unused"] -= len(positives) + len(negatives[:MAX_NEGATIVES])
                pairs = (
                    itertools.product(positives, negatives[:MAX_NEGATIVES]) if negatives else zip(positives)
                )
                yield from map(concatenate_options, pairs)
        if stats["unused"] == len(examples):
            raise InputError(
                f"no positive example of the {self.task_name} training set has a negative one to be compared with. "
                "Give the whole set, or leave out `formulation`."
            )


@dataclasses.dataclass(kw_only=True, eq=False)
class PairwiseRankingTask(PairwiseTask):
    """A softmax over a question's two sentences. The head is QNLI's usual one, so it may come from joint training."""

    glue_task = "qnli"
    positive_label = 0
    input_specs = TEXT_SPECS
    trains_without_negatives = False
    key_prefix = "QuestionRivals"

    def candidate(self, example: Example) -> tuple[Hashable, Inputs]:
        return example.text, self.pack(example.text, example.text_b or "")

    def scores(self, inputs: Tensors, seed: Tensor | None) -> Tensor:
        entailment, not_entailment = ops.unstack(self.model(inputs, seed=seed), axis=1)
        return entailment - not_entailment

    def pair_losses(self, positive: Tensor, negative: Tensor, has_negative: Tensor) -> Tensor:
        return ops.softplus(negative - positive)

    def for_serving(self) -> FineTuningTask:
        settings: dict[str, Any] = fields_in(self, vars(self)) | {"formulation": "classes"}
        return ClassificationTask(**settings)


@dataclasses.dataclass(kw_only=True, eq=False)
class KocijanTask(PairwiseTask):
    """Kocijan et al. 2019: the language model is to find the right candidate likelier in the pronoun's place."""

    glue_task = "wnli"
    positive_label = 1
    input_specs: ClassVar[Mapping[str, Spec]] = {"token_ids": PER_TOKEN, "order": PER_TOKEN}
    trains_without_negatives = True
    key_prefix = "PronounRivals"

    def __post_init__(self) -> None:
        super().__post_init__()
        if (
            objective := self.setup.stored_task("pretraining").get("objective", "permutation")
        ) != "permutation":
            raise InputError(
                f"`formulation=kocijan` needs a model pretrained on permutations, not a {objective} one."
            )

    def build_model(self, backbone: XLNet) -> keras.Model:
        return PermutationLanguageModel(backbone)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"head": None}

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"kocijan_alpha": self.kocijan_alpha, "kocijan_beta": self.kocijan_beta}

    def candidate(self, example: Example) -> tuple[Hashable, Inputs] | None:
        """Returns the premise with the candidate in the pronoun's place. Its tokens come last in the order."""
        premise, hypothesis = example.text, example.text_b or ""
        if len(premise) + len(hypothesis) > MAX_WNLI_CHARACTERS:
            raise InputError(
                f"the example {premise!r:.60} has over {MAX_WNLI_CHARACTERS:,} characters. Shorten it."
            )
        if not (found := find_substitution(premise, hypothesis)):
            return None
        before, candidate, after = self.tokenizer.encode_parts(
            [found.before, f" {found.candidate}", found.after]
        )
        candidate = candidate[: self.max_seq_length]
        room = self.max_seq_length - len(candidate)
        before = before[max(0, len(before) - max(room - len(after), room // 2)) :]
        after = after[: room - len(before)]
        order = [0] * len(before) + list(range(1, len(candidate) + 1)) + [0] * len(after)
        return (found.before, found.after), {"token_ids": before + candidate + after, "order": order}

    def scores(self, inputs: Tensors, seed: Tensor | None) -> Tensor:
        """Returns log P(c | s): the mean over the candidate's tokens, each given the sentence and those before it."""
        is_nth = ops.equal(
            inputs["order"][:, None], 1 + ops.arange(MAX_CANDIDATE_TOKENS, dtype="int32")[:, None]
        )  # [B, P, T]
        positions = ops.sum(ops.where(is_nth, ops.arange(is_nth.shape[-1], dtype="int32"), 0), axis=-1)
        labels = ops.sum(ops.where(is_nth, inputs["token_ids"][:, None], 0), axis=-1)
        log_probs = log_probabilities(
            self.model({**inputs, "positions": positions}, seed=seed)["logits"], labels
        )
        weights = ops.cast(ops.any(is_nth, axis=-1), "float32")
        return ops.sum(log_probs * weights, axis=1) / ops.maximum(ops.sum(weights, axis=1), 1)

    def pair_losses(self, positive: Tensor, negative: Tensor, has_negative: Tensor) -> Tensor:
        hinge = ops.relu(negative - positive + self.kocijan_beta)
        return -positive + self.kocijan_alpha * ops.where(has_negative, hinge, 0.0)

    def for_serving(self) -> FineTuningTask:
        raise InputError("this model has no head to serve; xlnet.load(model_dir).export writes its encoder.")


PAIRWISE_TASKS = {"ranking": PairwiseRankingTask, "kocijan": KocijanTask}


def margins(scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns each candidate's score minus the best other score in its group, or else minus the median of all.

    A candidate of a negative group couldn't be scored, and loses.
    """
    is_scored = groups >= 0
    margin = np.where(is_scored, scores - np.median(scores[is_scored]) if is_scored.any() else 0, -1.0)
    ranked = np.flatnonzero(is_scored)[np.lexsort((-scores[is_scored], groups[is_scored]))]
    for best, *others in filter(len, np.split(ranked, 1 + np.flatnonzero(np.diff(groups[ranked])))):
        if others:
            margin[others], margin[best] = scores[others] - scores[best], scores[best] - scores[others[0]]
    return margin


def _flattened(batch: Tensors) -> Tensors:
    """Returns the inputs [B, O, T] as [B * O, T]."""
    return {name: ops.reshape(ids, [-1, ids.shape[-1]]) for name, ids in batch.items() if len(ids.shape) == 3}
