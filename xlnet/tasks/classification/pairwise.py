"""QNLI and WNLI as the paper's test submissions have them (appendix A.3): candidates compete within a group.

Training sees pairs [B, 2, T], the positive candidate first. Prediction scores each candidate, and the best wins.
"""

from __future__ import annotations

import abc
import dataclasses
import logging
from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from xlnet.arrays import Arrays, Tensor, Tensors
from xlnet.data_utils.finetuning.layout import PER_TOKEN, Feature, as_options, options_as_rows
from xlnet.errors import InputError
from xlnet.lazy import keras, ops
from xlnet.tasks.classification.labels import Example
from xlnet.tasks.classification.pronouns import find_substitution
from xlnet.tasks.classification.task import ClassificationTask
from xlnet.training.task import Loss, Mode

if TYPE_CHECKING:
    from xlnet.modeling.backbone import XLNet

log = logging.getLogger(__name__)

MAX_CANDIDATE_TOKENS = 16  # that are scored
MAX_WNLI_CHARACTERS = 5_000
MAX_NEGATIVES = 100  # that each positive candidate is paired with


class Pair(NamedTuple):
    """A positive candidate's texts, and a negative one of its group."""

    text: str
    text_b: str | None
    negative: Example | None


class PairwiseTask(ClassificationTask):
    glue_task: ClassVar[str]
    positive_label: ClassVar[int]
    trains_without_negatives: ClassVar[bool]
    feature_specs = {}  # the order of a pair is its label

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.task_name != self.glue_task:
            raise InputError(
                f"`formulation={self.formulation}` is for `task_name={self.glue_task}`, not {self.task_name}."
            )

    @abc.abstractmethod
    def group(self, example: Example) -> Hashable:
        """Returns what the example shares with its rivals, or None if it can't be put in this form."""

    @abc.abstractmethod
    def candidate(self, example: Example | Pair) -> dict[str, list[int]]:
        """Returns the model's inputs."""

    @abc.abstractmethod
    def scores(self, logits: Any) -> Any:
        """Returns a score for each candidate, from the logits of `infer`."""

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"formulation": self.formulation}

    def examples(self, data: Any, mode: Mode) -> Any:
        examples = super().examples(data, mode)
        if mode == "train":
            return self._pairs(examples)
        sizes = Counter(map(self.group, examples))
        unfit, alone = sizes.pop(None, 0), list(sizes.values()).count(1)
        log.info(
            f"{mode}: {alone:,} are the only candidate, and meet the median score; {unfit:,} can't be put in this "
            "form, and count as negative."
        )
        return examples

    def features(self, example: Example | Pair) -> Feature:
        inputs = self.candidate(example)
        if not isinstance(example, Pair):
            return inputs
        return as_options(
            [inputs, self.candidate(example.negative) if example.negative else {key: [] for key in inputs}]
        )

    def logits(self, examples: list[Example], outputs: Arrays) -> np.ndarray:
        numbers: dict[Hashable, int] = {None: -1}
        groups = [numbers.setdefault(self.group(example), len(numbers)) for example in examples]
        margin = margins(self.scores(outputs["logits"]), np.array(groups))
        return np.where(np.arange(2) == self.positive_label, margin[:, None], 0).astype(np.float32)

    def _pairs(self, examples: list[Example]) -> list[Pair]:
        positives = defaultdict[Hashable, list[Example]](list)
        negatives = defaultdict[Hashable, list[Example]](list)
        groups = [*map(self.group, examples)]
        for group, example in zip(groups, examples, strict=True):
            (positives if example.label == self.positive_label else negatives)[group].append(example)
        pairs, used = [], 0
        for group in filter(None, dict.fromkeys(groups)):
            rivals: list[Any] = negatives[group][:MAX_NEGATIVES]
            if positives[group] and (rivals or self.trains_without_negatives):
                pairs += [Pair(*each[:2], rival) for each in positives[group] for rival in rivals or [None]]
                used += len(positives[group]) + len(rivals)
        if not pairs:
            raise InputError(
                f"no positive example of the {self.task_name} training set has a negative one to be compared with. "
                "Give the whole set, or leave out `formulation`."
            )
        log.info(f"train: {len(pairs):,} pairs. {len(examples) - used:,} examples fit none.")
        return pairs


@dataclasses.dataclass(kw_only=True, eq=False)
class PairwiseRankingTask(PairwiseTask):
    """A softmax over a question's two sentences. The head is QNLI's usual one, so it may come from joint training."""

    glue_task = "qnli"
    positive_label = 0
    trains_without_negatives = False

    def group(self, example: Example) -> Hashable:
        return (example.text,)

    def candidate(self, example: Example | Pair) -> dict[str, list[int]]:
        return self.pack(example.text, example.text_b or "")

    def scores(self, logits: Any) -> Any:
        return logits[:, 0] - logits[:, 1]  # entailment less not_entailment

    def loss(self, batch: Tensors, seed: Tensor) -> Loss:
        positive, negative = _sides(self.scores(self.model(options_as_rows(batch), seed=seed)))
        return Loss(ops.sum(ops.softplus(negative - positive)), ops.size(positive))


@dataclasses.dataclass(kw_only=True, eq=False)
class KocijanTask(PairwiseTask):
    """Kocijan et al. 2019: the language model is to find the right candidate likelier in the pronoun's place."""

    glue_task = "wnli"
    positive_label = 1
    trains_without_negatives = True
    feature_specs = {"order": PER_TOKEN}

    def __post_init__(self) -> None:
        super().__post_init__()
        objective = self.setup.stored_task("pretraining").get("objective", "permutation")
        if objective != "permutation":
            raise InputError(
                f"`formulation=kocijan` needs a model pretrained on permutations, not a {objective} one."
            )

    def build_model(self, backbone: XLNet) -> keras.Model:
        from xlnet.modeling.language_model import PermutationLanguageModel

        return PermutationLanguageModel(backbone)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"head": None}

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"kocijan_alpha": self.kocijan_alpha, "kocijan_beta": self.kocijan_beta}

    def group(self, example: Example) -> Hashable:
        if len(example.text) + len(example.text_b or "") > MAX_WNLI_CHARACTERS:
            raise InputError(
                f"the example {example.text!r:.60} has over {MAX_WNLI_CHARACTERS:,} characters. Shorten it."
            )
        found = find_substitution(example.text, example.text_b or "")
        return found and (found.before, found.after)

    def candidate(self, example: Example | Pair) -> dict[str, list[int]]:
        """Returns the premise with the candidate in the pronoun's place. Its tokens come last in the order."""
        if not (found := find_substitution(example.text, example.text_b or "")):
            return {"token_ids": [0], "segment_ids": [0], "order": [0]}
        before, candidate, after = self.tokenizer.encode_parts(
            [found.before, f" {found.candidate}", found.after]
        )
        candidate = candidate[: self.max_seq_length]
        room = self.max_seq_length - len(candidate)
        before = before[max(0, len(before) - max(room - len(after), room // 2)) :]
        after = after[: room - len(before)]
        order = [0] * len(before) + list(range(1, len(candidate) + 1)) + [0] * len(after)
        return {"token_ids": before + candidate + after, "segment_ids": [0] * len(order), "order": order}

    def scores(self, logits: Any) -> Any:
        return logits

    def infer(self, batch: Tensors) -> Tensors:
        return {"logits": self._log_likelihoods(batch, None)}

    def loss(self, batch: Tensors, seed: Tensor) -> Loss:
        positive, negative = _sides(self._log_likelihoods(options_as_rows(batch), seed))
        hinge = ops.where(
            batch["padding_mask"][:, 1, 0], ops.relu(negative - positive + self.kocijan_beta), 0.0
        )
        return Loss(ops.sum(self.kocijan_alpha * hinge - positive), ops.size(positive))

    def _log_likelihoods(self, batch: Tensors, seed: Tensor | None) -> Tensor:
        """Returns log P(c | s): the mean over the candidate's tokens, each given the sentence and those before it."""
        from xlnet.modeling.language_model import log_probabilities

        inputs = {name: batch[name] for name in ("token_ids", "order", "padding_mask")}
        ranks = 1 + ops.arange(MAX_CANDIDATE_TOKENS, dtype="int32")
        is_nth = ops.equal(inputs["order"][:, None], ranks[:, None])  # [B, P, T]
        positions = ops.sum(ops.where(is_nth, ops.arange(is_nth.shape[-1], dtype="int32"), 0), axis=-1)
        labels = ops.sum(ops.where(is_nth, inputs["token_ids"][:, None], 0), axis=-1)
        log_probs = log_probabilities(
            self.model({**inputs, "positions": positions}, seed=seed)["logits"], labels
        )
        weights = ops.cast(ops.any(is_nth, axis=-1), "float32")
        return ops.sum(log_probs * weights, axis=1) / ops.maximum(ops.sum(weights, axis=1), 1)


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


def _sides(scores: Tensor) -> list[Tensor]:
    """Returns the scores [B] of the positive candidates, and those of the negative ones."""
    return ops.unstack(ops.reshape(scores, [-1, 2]), axis=1)
