"""Classes, a number, or several labels for a text or a pair of texts."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, cast

import msgspec
import numpy as np

from xlnet.arrays import Arrays, Tensor, Tensors
from xlnet.data_utils.finetuning.cache import FeatureFiles, Stats
from xlnet.data_utils.finetuning.layout import TEXT_SPECS, Feature, Layout, Spec
from xlnet.data_utils.finetuning.packing import LONG_TEXT, pack_long_text
from xlnet.data_utils.io.columns import Columns
from xlnet.data_utils.io.tables import is_data_frame
from xlnet.data_utils.tokenizer import identity_of
from xlnet.errors import InputError
from xlnet.lazy import keras, ops
from xlnet.modeling.checkpoints.huggingface.config import task_of
from xlnet.modeling.checkpoints.storage import StoredModel
from xlnet.modeling.config import SummaryConfig
from xlnet.settings import same_as, setting
from xlnet.symbols import UNK_ID
from xlnet.tasks.baselines import warn_of_baselines
from xlnet.tasks.classification import class_weights, metrics, stored_heads
from xlnet.tasks.classification.builtin import OWN_TASK, TASKS, find_task
from xlnet.tasks.classification.data import Dataset, read
from xlnet.tasks.classification.labels import Example, Examples, Labels
from xlnet.tasks.classification.outputs import (
    as_predictions,
    mistakes,
    write_file_predictions,
    write_task_predictions,
)
from xlnet.tasks.finetuning import FineTuningTask, Prediction
from xlnet.tasks.inputs import InputOptions
from xlnet.tasks.serving import Serve, TextSignature, pair_signatures
from xlnet.tasks.setup import ModelSetup
from xlnet.training.task import Loss, Mode

if TYPE_CHECKING:
    from xlnet.data_utils.graph_tokenizer import GraphTokenizer
    from xlnet.modeling.backbone import XLNet
    from xlnet.modeling.onnx.heads import Heads, Outputs


FORMULATIONS = ("classes", "ranking", "kocijan")


@dataclasses.dataclass(kw_only=True, eq=False)
class ClassificationTask(FineTuningTask):
    """A classifier. Make one with `from_pretrained(model, labels=train.labels)`.

    Its other settings are the flags of run_classifier.py. Each prediction has a `label`, `probabilities` by label
    and `logits`.

    Attributes:
        labels: A Dataset's `labels`, or the names of the classes.
        task_name: In place of `labels`, a task of the paper, such as "sst-2". Several, as in "sst-2,rte", are
            trained jointly, and `input` then takes a list of their Datasets.
        metric_names: The scores that evaluation gives, such as "eval_macro_f1". By default, those of the task.
    """

    kind = "classification"
    _found_fields = ("head", "is_pair", "columns")

    labels: Labels
    task_name: str = OWN_TASK
    summary_type: str = same_as(SummaryConfig, "summary_type")
    use_summ_proj: bool = same_as(SummaryConfig, "use_summ_proj")
    cls_scope: str | None = setting(None, "The name of the head in checkpoints. Default: the task's.")
    predict_threshold: float = setting(0.0, "Of two classes, the second wins if its logit leads by more.")
    formulation: str = setting(
        "classes",
        "ranking compares QNLI's sentences for a question, and kocijan WNLI's candidates for a pronoun.",
        choices=FORMULATIONS,
    )
    kocijan_alpha: float = setting(5.0, "The weight of that loss's hinge.", 0)
    kocijan_beta: float = setting(0.2, "Its margin, in nats a token.", 0)
    class_weight: str | None = setting(
        None, "balanced, or a weight for each label: 1,5 or spam=5.", essential=True
    )
    long_text: str = setting(
        "head",
        "What is read of a text past `max_seq_length`; memory reads all, a segment at a time.",
        choices=LONG_TEXT,
        essential=True,
    )
    max_text_length: int = setting(
        16_384, "With `long_text=memory`, a text is cut to this many tokens.", 1, 1 << 20
    )
    head: str = ""  # the name of the last layer, such as classification_imdb
    is_pair: bool | None = None  # what it was trained on, if that is known
    columns: Columns | None = None  # and from which columns of a table
    metric_names: tuple[str, ...] = ()  # the first decides which checkpoint is best

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cls_scope and not self.cls_scope.replace("-", "_").isidentifier():
            raise InputError(f"`cls_scope={self.cls_scope}` may hold only letters, digits, - and _.")
        prefix = "regression" if self.labels.problem == "regression" else "classification"
        self.head = self.head or f"{prefix}_{self.cls_scope or self.task_name}"
        self.metric_names = self.metric_names or metrics.default_metrics(self.labels)
        self._class_weights = (
            class_weights.stated_weights(self.class_weight, self.labels) if self.class_weight else None
        )
        if self.formulation != "classes" and self.long_text != "head":
            raise InputError(f"`formulation={self.formulation}` reads only `long_text=head`; leave one out.")
        if self.class_weight and (self.formulation != "classes" or "," in self.task_name):
            raise InputError("`class_weight` is for one task with the plain loss; leave it out.")

    @classmethod
    def from_setup(cls, setup: ModelSetup, stored: Mapping[str, Any], **settings: Any) -> Self:
        """Returns the task, of the subclass that `task_name` and `formulation` ask for."""
        from xlnet.tasks.classification.joint import JointTask  # both import this file
        from xlnet.tasks.classification.pairwise import PAIRWISE_TASKS

        if "heads" in stored and not settings.keys() & {"task_name", "labels"}:
            settings["task_name"] = ",".join(stored_heads.joint_task_names(stored))
        name = settings.get("task_name", OWN_TASK)
        if "," in name:
            settings["labels"] = JointTask.labels_of(name)
        elif name != OWN_TASK:
            builtin = find_task(name)
            settings |= {"task_name": builtin.name, "labels": builtin.labels}
            settings.setdefault("metric_names", builtin.metrics)
        elif not isinstance(settings.get("labels"), Labels):
            names = settings.get("labels")
            is_stored = names is None or stored_heads.has_labels(stored, names)
            settings["labels"] = stored_heads.stored_labels(stored if is_stored else {}, names)
        remembered = stored_heads.what_still_holds(stored, settings)
        formulation = str(settings.get("formulation", remembered.get("formulation")))
        variant: Any = JointTask if "," in name else PAIRWISE_TASKS.get(formulation, cls)
        return cast(Self, super(ClassificationTask, variant).from_setup(setup, remembered, **settings))

    @classmethod
    def from_head(cls, setup: ModelSetup, stored: Mapping[str, Any], head: str, weights: Arrays) -> Self:
        stored = task_of(head) | stored_heads.about_head(stored, head)
        numbers = [
            str(number) for number in range(len(weights[f"{head}/bias"]))
        ]  # the release stores no names
        labels = stored_heads.stored_labels(stored, None if stored.get("labels") else numbers)
        return super().from_setup(setup, stored, labels=labels, head=head, formulation="classes")

    @classmethod
    def from_description(cls, setup: ModelSetup, stored: Mapping[str, Any]) -> Self:
        return super().from_setup(
            setup, stored, labels=stored_heads.stored_labels(stored), formulation="classes"
        )

    # The model.

    def build_model(self, backbone: XLNet) -> keras.Model:
        from xlnet.modeling.heads import XLNetForSequenceClassification

        summary = SummaryConfig(self.summary_type, self.use_summ_proj)
        return XLNetForSequenceClassification(
            backbone,
            summary,
            {each.head: each.labels.outputs for each in self.parts},
            segment_len=self.max_seq_length if self.long_text == "memory" else None,
        )

    def loss(self, batch: Tensors, seed: Tensor) -> Loss:
        losses = example_losses(
            self.labels, self.model(batch, seed=seed), batch["label"], self._class_weights
        )
        return Loss(ops.sum(losses), ops.size(losses))

    def infer(self, batch: Tensors) -> Tensors:
        return {"logits": self.model(batch)}

    @property
    def parts(self) -> Sequence[ClassificationTask]:
        """The task of each head."""
        return [self]

    def describe(self) -> dict[str, Any]:
        shared = {name: getattr(self, name) for name in ("max_seq_length", "summary_type", "use_summ_proj")}
        if self.long_text != "head":
            shared |= {"long_text": self.long_text, "max_text_length": self.max_text_length}
        return {"kind": self.kind, **self.describe_heads(), **shared}

    def describe_heads(self) -> dict[str, Any]:
        labels = {"problem": self.labels.problem, "labels": list(self.labels.names)}
        columns = {"columns": msgspec.json.decode(msgspec.json.encode(self.columns))} if self.columns else {}
        return {"task_name": self.task_name, "head": self.head, **labels, "is_pair": self.is_pair, **columns}

    def settings(self) -> dict[str, Any]:
        weights = None if self._class_weights is None else self._class_weights.tolist()
        settings = {name: value for name, value in super().settings().items() if name != "columns"}
        return settings | {"long_text": self.long_text, "class_weight": weights}

    def stored_weights(self, stored: StoredModel, *, for_training: bool) -> Arrays:
        weights, described = stored.read_weights(), stored.description.task
        for part in self.parts:
            source = stored_heads.source_of(part.head, weights)
            if not (for_training or part.cls_scope):
                source = source or stored_heads.own_head(described, part.task_name)
            weights = stored_heads.with_head(weights, described, source, part.head, part.labels)
        return weights

    # The data.

    def examples(self, data: Any) -> list[Example]:
        if not isinstance(data, Dataset):
            data = read(data, like=self, labelled=False) if is_data_frame(data) else Dataset(data)
        examples = Examples(data.examples(self.labels))
        examples.columns, examples.has_ids, examples.rows = data.columns, data.has_ids, data.rows
        return examples

    def check_examples(self, examples: list[Example], mode: Mode) -> None:
        if mode != "predict" and examples[0].label is None:
            raise InputError("the data has no labels, so it can only be predicted.")
        if mode == "train":
            if self.class_weight and class_weights.stated_weights(self.class_weight, self.labels) is None:
                self._class_weights = class_weights.balanced_weights(
                    self.labels.targets(examples), self.labels
                )
            self.columns = getattr(examples, "columns", None)
            self.is_pair = any(example.text_b is not None for example in examples)
        for number, example in enumerate(examples if mode != "train" and self.is_pair is not None else ()):
            if self.is_pair != (example.text_b is not None):
                wanted = (
                    "pairs: give [(first, second), ...]" if self.is_pair else "single texts: give strings"
                )
                raise InputError(
                    f"input {number} is {example.text!r:.80}, but the model was trained on {wanted}."
                )

    def layout(self, examples: Any, mode: Mode) -> Layout:
        shape = [self.labels.outputs] if self.labels.problem == "multi_label" else []
        return Layout({**TEXT_SPECS, "label": Spec(shape, "float32")})

    def cache_key(self, examples: list[Example]) -> Iterable[Any]:
        settings = [*identity_of(self.tokenizer), self.max_seq_length]
        settings += [self.long_text, self.max_text_length] * (self.long_text != "head")
        return itertools.chain([settings, vars(self.labels)], (example[:3] for example in examples))

    def encode(self, examples: Sequence[Example], stats: Stats) -> Iterator[Feature]:
        firsts = self.tokenizer.encode_batch(example.text for example in examples)
        seconds = self.tokenizer.encode_batch(example.text_b or "" for example in examples)
        for first, second, label in zip(firsts, seconds, self.labels.targets(examples), strict=True):
            tokens = first + second
            inputs, is_cut = pack_long_text(
                [first, second][: 1 + bool(second)], self.max_seq_length, self.long_text, self.max_text_length
            )
            stats["cut"] += is_cut
            if self.long_text == "memory":
                stats["longest"] = max(stats["longest"], len(inputs["token_ids"]))
            stats["pieces"] += len(tokens)
            stats["unknown"] += tokens.count(UNK_ID)
            yield {**inputs, "label": label}

    def summarize(self, features: FeatureFiles, mode: Mode) -> str:
        length = self.max_text_length if self.long_text == "memory" else self.max_seq_length
        advice = " `long_text` has other ways." * (
            self.long_text == "head" and features.stats["cut"] > features.count / 10
        )
        return f"{features.count:,} examples, {features.stats['cut']:,} cut to {length} tokens.{advice}"

    def buckets(self, options: InputOptions, features: FeatureFiles) -> list[int]:
        """Past one segment, the lengths are 2, 4, 8 and so on of them."""
        most = -(-features.stats["longest"] // self.max_seq_length)
        counts = {min(2**power, most) for power in range(1, (most - 1).bit_length() + 1)} if most else set()
        return super().buckets(options, features) + [count * self.max_seq_length for count in sorted(counts)]

    def texts_of(self, example: Example) -> Hashable:
        return example.text if example.text_b is None else example[:2]

    # The results.

    def logits(self, outputs: Arrays) -> np.ndarray:
        """Returns [examples, classes], from the outputs of `infer` for all examples."""
        return outputs["logits"]

    def metrics(self, examples: list[Example], outputs: Arrays) -> dict[str, Any]:
        logits, truth = self.logits(outputs), self.labels.targets(examples)
        loss = np.mean(np.asarray(example_losses(self.labels, logits, truth.astype("float32"))), dtype=float)
        return metrics.score(logits, truth, self.labels, self.metric_names, self.predict_threshold) | {
            "eval_loss": float(loss)
        }

    def score_names(self) -> Sequence[str]:
        return *self.metric_names, "eval_loss"

    def review(self, examples: Examples, outputs: Arrays) -> list[Sequence[Any]]:
        if self.labels.problem == "classes":
            predicted = metrics.decide(self.logits(outputs), self.labels, self.predict_threshold)
            remedy = (
                "`class_weight=balanced`, " * (not self.class_weight)
                + "more steps or another `learning_rate`"
            )
            warn_of_baselines(self.labels.targets(examples).astype(int), predicted, self.labels.names, remedy)
        return mistakes(examples, self.predictions(examples, outputs), self.labels)

    def predictions(self, examples: list[Example], outputs: Arrays) -> list[Prediction]:
        return as_predictions(self.logits(outputs), self.labels, self.predict_threshold)

    def write_predictions(
        self, folder: str | os.PathLike[str], data: Any, predictions: Sequence[Prediction]
    ) -> list[str]:
        """Writes the files of run_classifier.py for the predictions of `data`, and returns their paths."""
        if name := getattr(data, "task_name", None):
            return write_task_predictions(os.fspath(folder), TASKS[name], predictions)
        ids = [each.id for each in self.examples(data)] if getattr(data, "has_ids", False) else []
        return write_file_predictions(os.fspath(folder), self.labels, predictions, ids)

    def serve(self, inputs: Tensors) -> Tensors:
        from xlnet.tasks.classification.in_graph import served_outputs

        return served_outputs(self.model(inputs), self.labels)

    def text_signatures(self, tokenizer: GraphTokenizer, from_ids: Serve) -> dict[str, TextSignature]:
        if self.long_text != "head":
            raise InputError(
                f"a SavedModel's own tokenizer can't follow `long_text={self.long_text}`. Export it with "
                "`raw_text=False`, "
                "and give it the ids that docs/serving.md describes."
            )
        return pair_signatures(tokenizer, from_ids, self.max_seq_length, is_pair=bool(self.is_pair))

    def onnx_outputs(self, heads: Heads) -> Outputs:
        return heads.sequence_logits(
            self.head, self.summary_type, self.max_seq_length if self.long_text == "memory" else None
        )


def example_losses(
    labels: Labels, logits: Any, label: Any, class_weights: np.ndarray | None = None
) -> Tensor:
    if labels.problem == "regression":
        return ops.square(logits[:, 0] - label)
    if labels.problem == "multi_label":
        losses = ops.binary_crossentropy(label, logits, from_logits=True)
        return ops.sum(
            losses if class_weights is None else losses * (1 - label + label * class_weights), axis=-1
        )
    index = ops.cast(label, "int32")
    losses = ops.sparse_categorical_crossentropy(index, logits, from_logits=True)
    return losses if class_weights is None else losses * ops.take(class_weights, index)
