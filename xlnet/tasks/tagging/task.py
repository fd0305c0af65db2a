"""A softmax over the tags at the first token of each word."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xlnet.arrays import Arrays, Tensor, Tensors, softmax
from xlnet.data_utils.finetuning.cache import FeatureFiles
from xlnet.data_utils.finetuning.layout import PER_TOKEN, Feature
from xlnet.errors import InputError
from xlnet.lazy import keras, ops
from xlnet.modeling.checkpoints.storage import StoredModel
from xlnet.settings import same_as
from xlnet.symbols import UNK_ID
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.tasks.tagging import entities
from xlnet.tasks.tagging.data import MAX_TAGS, Dataset, check_tags
from xlnet.tasks.tagging.sentences import Sentence
from xlnet.training.task import Loss, Mode


@dataclasses.dataclass(frozen=True)
class Entity:
    type: str
    text: str
    start: int  # in characters
    end: int
    probability: float  # the mean over its words


class Entities(list[Entity]):
    """A text's entities. It also has all `words`, their `tags`, and the `probabilities` of those."""

    words: list[str]
    tags: list[str]
    probabilities: list[float]


class Window(NamedTuple):
    token_ids: list[int]
    starts: dict[int, int]  # for each word that is tagged here, its first token


@dataclasses.dataclass(kw_only=True, eq=False)
class TaggingTask(FineTuningTask):
    """A tagger. Make one with `from_pretrained(model, labels=train.labels)`; its settings are `xlnet tagger`'s flags.

    Each prediction is a list of entities, with their `type`, `text`, `start`, `end` and `probability`. The list
    also has all `words` and their `tags`.
    """

    kind = "tagging"
    text_fields = ("text",)
    epochs_factor = 3  # few words are in entities, and rare types are learnt last
    feature_specs = {"tags": PER_TOKEN}  # from 1, and 0 marks the tokens at which none is learnt
    metric_directions = {
        **dict.fromkeys(("eval_f1", "eval_precision", "eval_recall", "eval_accuracy"), "max"),
        "eval_loss": "min",
    }

    max_seq_length: int = same_as(
        FineTuningTask, "max_seq_length", help="A longer sentence is read in windows of so many tokens."
    )
    labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.labels = tuple(self.labels)
        self._indices = {tag: index for index, tag in enumerate(self.labels)}
        if not 2 <= len(set(self.labels)) == len(self.labels) <= MAX_TAGS:
            raise InputError(
                f"a tagger needs from 2 to {MAX_TAGS:,} different tags, and has {list(self.labels)!r:.100}. "
                "Check `tag_column` or `labels`; a model that is only pretrained must be trained first."
            )

    # The model.

    def build_head(self) -> keras.Layer:
        from xlnet.modeling.layers import Dense

        return Dense(self.setup.config.d_model, len(self.labels), self.setup.options, name="tags")

    def loss(self, batch: Tensors, seed: Tensor) -> Loss:
        from xlnet.modeling.language_model import log_probabilities

        is_tagged = batch["tags"] > 0
        log_probs = log_probabilities(self.model(batch, seed=seed), batch["tags"] - 1)
        return Loss(-ops.sum(ops.where(is_tagged, log_probs, 0.0)), ops.sum(ops.cast(is_tagged, "float32")))

    def infer(self, batch: Tensors) -> Tensors:
        return {"logits": self.model(batch)}

    def stored_weights(self, stored: StoredModel, *, for_training: bool) -> Arrays:
        """A stored head serves if it has the same tags, in any order, or as many without names."""
        weights, theirs = stored.read_weights(), stored.description.task.get("labels") or self.labels
        head = {name: weights.pop(name) for name in ("tags/kernel", "tags/bias") if name in weights}
        if not (head and sorted(theirs) == sorted(self.labels) and len(head["tags/bias"]) == len(theirs)):
            return weights
        return weights | {name: array[..., [*map(theirs.index, self.labels)]] for name, array in head.items()}

    def warm_start(self, *, for_training: bool) -> int:
        """A new head starts at the tags' frequencies, which LoRA would learn by giving all words one vector."""
        step = super().warm_start(for_training=for_training)
        if for_training and self.setup.options.lora_rank and not self.model.head.bias.numpy().any():
            self.model.head.bias.assign(np.log(self._counts / self._counts.sum()))
        return step

    # The data.

    def adapt(self, examples: list[Sentence]) -> None:
        counts = collections.Counter(tag for sentence in examples for tag in sentence.tags or ())
        self._counts = np.array([counts[tag] + 1 for tag in self.labels], "float32")

    def examples(self, data: Any, mode: Mode) -> list[Sentence]:
        sentences = data if isinstance(data, Dataset) else Dataset(data, labelled=False)
        if mode != "predict" and any(sentence.tags is None for sentence in sentences):
            raise InputError(
                "these sentences have no tags, so they can only be predicted. tagging.Dataset reads tags."
            )
        if mode != "predict":
            check_tags(sentences, self.labels, is_exact=mode == "train")
        return sentences

    def features(self, example: Sentence) -> list[Feature]:
        features: list[Feature] = []
        numbers = [self._indices.get(tag, -1) + 1 for tag in example.tags or ()]
        for window in self._windows(example):
            tags = [0] * (len(window.token_ids) + 2)
            for word, start in window.starts.items() if numbers else ():
                tags[start] = numbers[word]
            features.append({**self.pack(window.token_ids), "tags": tags})
        return features

    def _windows(self, sentence: Sentence) -> list[Window]:
        """A long sentence is read in windows that overlap. Each word is tagged in one, with context on both sides."""
        room = self.max_seq_length - 2
        words = [ids[:room] or [UNK_ID] for ids in self.tokenizer.encode_batch(sentence.words, threads=1)]
        ids, starts = [*itertools.chain(*words)], [0, *itertools.accumulate(map(len, words))][:-1]
        stride, last = room // 2, max(len(ids) - room, 0)
        begins = [min(begin, last) for begin in range(0, last + stride, stride)]
        windows = [Window(ids[begin : begin + room], {}) for begin in begins]
        for word, start in enumerate(starts):
            own = min(max((start - room // 4) // stride, 0), len(begins) - 1)
            windows[own].starts[word] = start - begins[own]
        return windows

    def summarize(self, features: FeatureFiles, mode: Mode) -> str:
        return f"{features.count:,} windows of at most {self.max_seq_length} tokens."

    # The results.

    def _probabilities(self, examples: list[Sentence], outputs: Arrays) -> Iterator[np.ndarray]:
        """Yields [words, tags] for each sentence."""
        logits = iter(outputs["logits"])
        for sentence in examples:
            at_starts = [next(logits)[[*window.starts.values()]] for window in self._windows(sentence)]
            yield softmax(np.concatenate(at_starts))

    def metrics(self, examples: list[Sentence], outputs: Arrays) -> dict[str, Any]:
        pairs, losses, indices = [], list[float](), self._indices
        for sentence, own in zip(examples, self._probabilities(examples, outputs), strict=True):
            truth = sentence.tags or ()
            pairs.append((truth, [self.labels[index] for index in own.argmax(axis=1)]))
            losses += [
                -np.log(max(row[indices[tag]], 1e-30))
                for row, tag in zip(own, truth, strict=True)
                if tag in indices
            ]
        return entities.score(pairs, self.labels) | {"eval_loss": float(np.mean(losses or [0]))}

    def predictions(self, examples: list[Sentence], outputs: Arrays) -> list[Entities]:
        def prediction(sentence: Sentence, probabilities: np.ndarray) -> Entities:
            found = Entities()
            found.words = sentence.words
            found.tags = [self.labels[index] for index in probabilities.argmax(axis=1)]
            found.probabilities = probabilities.max(axis=1).tolist()
            for name, first, last in entities.chunks(found.tags, self.labels):
                start, end = sentence.offsets[first][0], sentence.offsets[last][1]
                probability = float(np.mean(found.probabilities[first : last + 1]))
                found.append(Entity(name, sentence.text[start:end], start, end, probability))
            return found

        return list(map(prediction, examples, self._probabilities(examples, outputs)))
