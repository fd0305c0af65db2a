"""Classes, numbers, or several labels for a text or a pair of texts."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import msgspec
import numpy as np

from xlnet.arrays import Arrays, Tensor, Tensors
from xlnet.data_utils.finetuning.layout import Feature, Spec
from xlnet.data_utils.finetuning.packing import LONG_TEXT, pack_long_text
from xlnet.data_utils.io.columns import Columns
from xlnet.data_utils.io.tables import is_data_frame
from xlnet.errors import InputError
from xlnet.lazy import keras, ops
from xlnet.modeling.checkpoints.storage import StoredModel
from xlnet.modeling.config import SummaryConfig
from xlnet.settings import same_as, setting
from xlnet.tasks.classification import class_weights, metrics, stored_heads
from xlnet.tasks.classification.builtin import OWN_TASK, find_task
from xlnet.tasks.classification.data import Dataset, read
from xlnet.tasks.classification.labels import Example, Examples, Labels
from xlnet.tasks.classification.outputs import as_predictions
from xlnet.tasks.finetuning import FineTuningTask, Prediction
from xlnet.tasks.setup import ModelSetup
from xlnet.training.task import Direction, Loss, Mode

_ERRORS = ("eval_rmse", "eval_mae", "eval_loss")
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
    learned_fields = ("head", "is_pair", "columns")
    input_fields = ("long_text", "max_text_length", "formulation")
    length_fields = ("long_text",)
    text_fields = ("text", "text_b")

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
    long_text: str | None = setting(
        None,
        "What is read of a text past `max_seq_length`. Default: head if that is given, or memory, which reads all.",
        choices=LONG_TEXT,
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
        self.long_text, self._takes_long_text_of_run = self.long_text or "head", False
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
            usual = dict.fromkeys([*builtin.metrics, *metrics.default_metrics(builtin.labels)])
            settings.setdefault("metric_names", tuple(usual))
        elif not isinstance(settings.get("labels"), Labels):
            names = settings.get("labels")
            is_stored = names is None or stored_heads.has_labels(stored, names)
            settings["labels"] = stored_heads.stored_labels(stored if is_stored else {}, names)
        remembered = stored_heads.what_still_holds(stored, settings)
        formulation = str(settings.get("formulation", remembered.get("formulation")))
        variant: Any = JointTask if "," in name else PAIRWISE_TASKS.get(formulation, cls)
        is_own = variant is cls and settings.get("task_name", remembered.get("task_name")) in (None, OWN_TASK)
        long_text = settings.get("long_text") or _usual_long_text(settings, remembered, is_own=is_own)
        task = super(ClassificationTask, variant).from_setup(
            setup, remembered, **settings | {"long_text": long_text}
        )
        task._takes_long_text_of_run = not settings.keys() & {"long_text", "max_seq_length"}
        return cast(Self, task)

    def resume(self, settings: Mapping[str, Any]) -> None:
        if self._takes_long_text_of_run:
            vars(self)["long_text"] = settings.get("long_text", "head")

    @property
    def length_follows_data(self) -> bool:
        return self.task_name == OWN_TASK and super().length_follows_data

    # The model.

    def build_head(self) -> keras.Layer:
        from xlnet.modeling.heads import SummaryHead

        summary = SummaryConfig(self.summary_type, self.use_summ_proj)
        outputs = {each.head: each.labels.outputs for each in self.parts}
        return SummaryHead(self.setup.config, self.setup.options, summary, outputs, self.segment_len)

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

    @property
    def segment_len(self) -> int | None:
        """The length of the segments in which a long text is read through the memory, if it is."""
        return self.max_seq_length if self.long_text == "memory" else None

    def describe(self) -> dict[str, Any]:
        shared = {name: getattr(self, name) for name in ("max_seq_length", "summary_type", "use_summ_proj")}
        if self.long_text != "head":
            shared |= {"long_text": self.long_text, "max_text_length": self.max_text_length}
        return {**self.identity(), **self.describe_heads(), **shared}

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

    def examples(self, data: Any, mode: Mode) -> Any:
        if not isinstance(data, Dataset):
            data = read(data, like=self, labelled=mode != "predict") if is_data_frame(data) else Dataset(data)
        if mode != "predict" and not data.is_labelled:
            raise InputError("the data has no labels, so it can only be predicted.")
        examples = Examples(data.examples(self.labels))
        examples.columns, examples.has_ids, examples.rows = data.columns, data.has_ids, data.rows
        for number, example in enumerate(examples if mode != "train" and self.is_pair is not None else ()):
            if self.is_pair != (example.text_b is not None):
                wanted = (
                    "pairs: give [(first, second), ...]" if self.is_pair else "single texts: give strings"
                )
                raise InputError(
                    f"input {number} is {example.text!r:.80}, but the model was trained on {wanted}."
                )
        return examples

    def adapt(self, examples: Any) -> None:
        if self.class_weight and class_weights.stated_weights(self.class_weight, self.labels) is None:
            self._class_weights = class_weights.balanced_weights(self.labels.targets(examples), self.labels)
        self.columns = getattr(examples, "columns", None)
        self.is_pair = any(example.text_b is not None for example in examples)

    @functools.cached_property
    def feature_specs(self) -> Mapping[str, Spec]:
        return {"label": Spec(self.labels.shape, "float32")}

    def features(self, example: Any) -> Feature:
        enough = math.inf if "tail" in str(self.long_text) else max(self.max_seq_length, self.max_text_length)
        first, second = (
            self.tokenizer.encode(text or "", enough=enough) for text in (example.text, example.text_b)
        )
        texts = [first, second] if second else [first]
        inputs, is_cut = pack_long_text(texts, self.max_seq_length, str(self.long_text), self.max_text_length)
        return {**inputs, "label": self.labels.targets([example])[0].tolist(), "counts": {"cut": is_cut}}

    # The results.

    @functools.cached_property
    def metric_directions(self) -> Mapping[str, Direction]:
        return {name: "min" if name in _ERRORS else "max" for name in (*self.metric_names, "eval_loss")}

    def logits(self, examples: list[Example], outputs: Arrays) -> np.ndarray:
        """Returns [examples, classes], from the outputs of `infer` for all examples."""
        return outputs["logits"]

    def metrics(self, examples: list[Example], outputs: Arrays) -> dict[str, Any]:
        logits, truth = self.logits(examples, outputs), self.labels.targets(examples)
        scores = metrics.score(logits, truth, self.labels, self.metric_names, self.predict_threshold)
        return scores | {"eval_loss": metrics.mean_loss(logits, truth, self.labels)}

    def predictions(self, examples: list[Example], outputs: Arrays) -> list[Prediction]:
        return as_predictions(self.logits(examples, outputs), self.labels, self.predict_threshold)


def _usual_long_text(settings: Mapping[str, Any], stored: Mapping[str, Any], *, is_own: bool) -> str:
    """A text is read whole, unless a length is given or the task is the release's."""
    own, length = stored.get("long_text", "head"), stored.get("max_seq_length")
    if settings.get("max_seq_length", length) != length:
        return "head" if own == "memory" else own
    return "memory" if length is None and is_own else own


def example_losses(
    labels: Labels, logits: Any, label: Any, class_weights: np.ndarray | None = None
) -> Tensor:
    if labels.problem == "regression":
        return ops.mean(ops.square(logits - ops.reshape(label, (-1, labels.outputs))), axis=-1)
    if labels.problem == "multi_label":
        losses = ops.binary_crossentropy(label, logits, from_logits=True)
        return ops.sum(
            losses if class_weights is None else losses * (1 - label + label * class_weights), axis=-1
        )
    index = ops.cast(label, "int32")
    losses = ops.sparse_categorical_crossentropy(index, logits, from_logits=True)
    return losses if class_weights is None else losses * ops.take(class_weights, index)
