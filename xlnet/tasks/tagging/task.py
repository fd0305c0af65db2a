"""A softmax over the tags at the first token of each word."""

from __future__ import annotations

import dataclasses
import itertools
import json
import logging
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from xlnet import files
from xlnet.arrays import Arrays, Tensor, Tensors, softmax
from xlnet.data_utils.finetuning.cache import FeatureFiles, Stats
from xlnet.data_utils.finetuning.layout import PER_TOKEN, TEXT_SPECS, Feature, Layout
from xlnet.data_utils.finetuning.packing import pack_inputs
from xlnet.data_utils.io.tsv import as_cell
from xlnet.data_utils.tokenizer import identity_of
from xlnet.errors import InputError
from xlnet.lazy import keras, ops
from xlnet.modeling.checkpoints.storage import StoredModel
from xlnet.settings import same_as
from xlnet.symbols import UNK_ID
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.tasks.serving import DEFAULT, Serve, TextSignature
from xlnet.tasks.setup import ModelSetup
from xlnet.tasks.tagging import entities
from xlnet.tasks.tagging.conll import Columns
from xlnet.tasks.tagging.data import MAX_TAGS, Dataset, check_tags
from xlnet.tasks.tagging.sentences import Sentence
from xlnet.training.task import Loss, Mode

if TYPE_CHECKING:
    from xlnet.data_utils.graph_tokenizer import GraphTokenizer
    from xlnet.modeling.backbone import XLNet
    from xlnet.modeling.onnx.heads import Heads, Outputs


log = logging.getLogger(__name__)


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

    max_seq_length: int = same_as(
        FineTuningTask, "max_seq_length", help="A longer sentence is read in windows of so many tokens."
    )
    labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.labels = tuple(self.labels)
        if not 2 <= len(set(self.labels)) == len(self.labels) <= MAX_TAGS:
            raise InputError(
                f"a tagger needs from 2 to {MAX_TAGS:,} different tags, and has {list(self.labels)!r:.100}. "
                "Check `tag_column` or `labels`; a model that is only pretrained must be trained first."
            )

    @classmethod
    def from_head(cls, setup: ModelSetup, stored: Mapping[str, Any], head: str, weights: Arrays) -> Self:
        return cls.from_setup(
            setup, stored, labels=stored.get("labels") or [*map(str, range(len(weights["tags/bias"])))]
        )

    # The model.

    def build_model(self, backbone: XLNet) -> keras.Model:
        from xlnet.modeling.heads import XLNetForTokenClassification

        return XLNetForTokenClassification(backbone, len(self.labels))

    def loss(self, batch: Tensors, seed: Tensor) -> Loss:
        from xlnet.modeling.language_model import log_probabilities

        is_tagged = batch["tags"] > 0
        log_probs = log_probabilities(self.model(batch, seed=seed), batch["tags"] - 1)
        return Loss(-ops.sum(ops.where(is_tagged, log_probs, 0.0)), ops.sum(ops.cast(is_tagged, "float32")))

    def infer(self, batch: Tensors) -> Tensors:
        return {"logits": self.model(batch)}

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "labels": list(self.labels), "max_seq_length": self.max_seq_length}

    def stored_weights(self, stored: StoredModel, *, for_training: bool) -> Arrays:
        """A stored head serves if it has the same tags, in any order, or as many without names."""
        weights, theirs = stored.read_weights(), stored.description.task.get("labels") or self.labels
        head = {name: weights.pop(name) for name in ("tags/kernel", "tags/bias") if name in weights}
        if not (head and sorted(theirs) == sorted(self.labels) and len(head["tags/bias"]) == len(theirs)):
            return weights
        return weights | {name: array[..., [*map(theirs.index, self.labels)]] for name, array in head.items()}

    # The data.

    def examples(self, data: Any) -> list[Sentence]:
        return data if isinstance(data, Dataset) else Dataset(data, labelled=False)

    def check_examples(self, examples: list[Sentence], mode: Mode) -> None:
        if mode != "predict" and any(sentence.tags is None for sentence in examples):
            raise InputError(
                "these sentences have no tags, so they can only be predicted. tagging.Dataset reads tags."
            )
        if mode != "predict":
            check_tags(examples, self.labels, is_exact=mode == "train")

    def layout(self, examples: Any, mode: Mode) -> Layout:
        return Layout({**TEXT_SPECS, "tags": PER_TOKEN})

    def cache_key(self, examples: list[Sentence]) -> Iterable[Any]:
        return itertools.chain(
            [identity_of(self.tokenizer), self.describe()], (each[1:] for each in examples)
        )

    def encode(self, examples: Sequence[Sentence], stats: Stats) -> Iterator[Feature]:
        """In a feature, tags count from 1, and 0 marks the tokens at which none is learnt."""
        numbers = {tag: number for number, tag in enumerate(self.labels, 1)}
        for sentence in examples:
            for window in self._windows(sentence):
                tags = [0] * (len(window.token_ids) + 2)
                for word, start in window.starts.items() if sentence.tags else ():
                    tags[start] = numbers.get((sentence.tags or ())[word], 0)
                stats["pieces"] += len(window.token_ids)
                stats["unknown"] += window.token_ids.count(UNK_ID)
                yield {**pack_inputs(window.token_ids), "tags": tags}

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

    def texts_of(self, example: Sentence) -> Hashable:
        return example.text

    # The results.

    def score_names(self) -> Sequence[str]:
        return "eval_f1", "eval_precision", "eval_recall", "eval_accuracy", "eval_loss"

    def _probabilities(self, examples: list[Sentence], outputs: Arrays) -> Iterator[np.ndarray]:
        """Yields [words, tags] for each sentence."""
        logits = iter(outputs["logits"])
        for sentence in examples:
            yield softmax(
                np.concatenate(
                    [next(logits)[[*window.starts.values()]] for window in self._windows(sentence)]
                )
            )

    def metrics(self, examples: list[Sentence], outputs: Arrays) -> dict[str, Any]:
        pairs, losses, indices = [], list[float](), {tag: index for index, tag in enumerate(self.labels)}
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
            found.words, found.tags = (
                sentence.words,
                [self.labels[index] for index in probabilities.argmax(axis=1)],
            )
            found.probabilities = probabilities.max(axis=1).tolist()
            for name, first, last in entities.chunks(found.tags, self.labels):
                start, end = sentence.offsets[first][0], sentence.offsets[last][1]
                found.append(
                    Entity(
                        name,
                        sentence.text[start:end],
                        start,
                        end,
                        float(np.mean(found.probabilities[first : last + 1])),
                    )
                )
            return found

        return list(map(prediction, examples, self._probabilities(examples, outputs)))

    def review(self, examples: list[Sentence], outputs: Arrays) -> list[Sequence[Any]]:
        rows: list[list[Any]] = []
        predictions = self.predictions(examples, outputs)
        for sentence, found in zip(examples, predictions, strict=True):
            for i, (truth, tag) in enumerate(zip(sentence.tags or (), found.tags, strict=True)):
                if truth != tag:
                    cells = (
                        sentence.place,
                        truth,
                        tag,
                        found.words[i],
                        " ".join(found.words[max(i - 5, 0) : i + 6]),
                    )
                    rows.append([round(found.probabilities[i], 6), *map(as_cell, cells)])
        if rows and len(tags := {tag for found in predictions for tag in found.tags}) == 1:
            log.warning(
                "The model predicts one class only, %r. Try more steps or another `learning_rate`.",
                tags.pop(),
            )
        return [
            ["confidence", "sentence", "label", "prediction", "word", "context"],
            *sorted(rows, key=lambda row: -row[0]),
        ]

    def write_predictions(
        self, folder: str | os.PathLike[str], data: Any, predictions: Sequence[Entities]
    ) -> list[str]:
        """Writes `data` back as it was read, with the predictions added, and returns the file's path in a list."""
        source = getattr(data, "source", None)
        if isinstance(source, Columns):
            name, content = "predictions.conll", source.with_tags([each.tags for each in predictions])
        else:
            rows = source or [{"text": each.text} for each in self.examples(data)]
            added = (
                {"predicted_tags": each.tags, "predicted_entities": [*map(vars, each)]}
                for each in predictions
            )
            lines = (
                json.dumps((row if isinstance(row, dict) else {"text": row}) | own, default=str)
                for row, own in zip(rows, added, strict=True)
            )
            name, content = "predictions.jsonl", "".join(line + "\n" for line in lines)
        files.write_bytes(path := os.path.join(folder, name), content.encode())
        return [path]

    # Serving.

    def text_signatures(self, tokenizer: GraphTokenizer, from_ids: Serve) -> dict[str, TextSignature]:
        from xlnet.tasks.tagging.in_graph import tag

        def serve(inputs: Tensors) -> Tensors:
            return tag(inputs, tokenizer, from_ids, self.labels, self.max_seq_length)

        return dict.fromkeys((DEFAULT, "text"), TextSignature({"text": 1}, serve, is_for_one=True))

    def onnx_outputs(self, heads: Heads) -> Outputs:
        return heads.token_logits()
