"""Predictions, and their files: the release's, GLUE's submission, and a table for a user's own file."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from xlnet import files
from xlnet.arrays import Arrays, softmax
from xlnet.data_utils.io.tsv import as_cell, write_tsv
from xlnet.tasks.baselines import warn_of_baselines
from xlnet.tasks.classification.builtin import TASKS, BuiltinTask
from xlnet.tasks.classification.labels import Examples, Labels
from xlnet.tasks.classification.metrics import decide
from xlnet.tasks.finetuning import Prediction

if TYPE_CHECKING:
    from xlnet.tasks.classification.task import ClassificationTask

_SIMILARITY_RANGE = (0, 5)  # GLUE's server refuses other STS-B scores


def as_predictions(logits: ArrayLike, labels: Labels, threshold: float = 0.0) -> list[Prediction]:
    logits = np.asarray(logits, np.float64)
    decided = decide(logits, labels, threshold)
    if labels.problem == "regression" and labels.shape:
        return [Prediction(dict(zip(labels, row, strict=True)), {}, row) for row in decided.tolist()]
    if labels.problem == "regression":
        return [Prediction(number, {}, [number]) for number in decided.tolist()]
    if labels.problem == "multi_label":
        chosen: list[Any] = [list(itertools.compress(labels, row)) for row in decided]
        probabilities = np.exp(-np.logaddexp(0, -logits))
    else:
        chosen, probabilities = [labels[index] for index in decided], softmax(logits)
    return [
        Prediction(label, dict(zip(labels, shares, strict=True)), own)
        for label, shares, own in zip(chosen, probabilities.tolist(), logits.tolist(), strict=True)
    ]


def write_predictions(
    task: ClassificationTask, folder: str, data: Any, predictions: Sequence[Prediction]
) -> list[str]:
    paths = []
    for part, own in zip(task.parts, data if len(task.parts) > 1 else [data], strict=True):
        if own.task_name:
            paths += write_task_predictions(folder, TASKS[own.task_name], predictions[: len(own)])
        else:
            ids = [each.id for each in own.examples(part.labels)] if own.has_ids else []
            paths += write_file_predictions(folder, part.labels, predictions, ids)
        predictions = predictions[len(own) :]
    return paths


def columns(prediction: Prediction) -> dict[str, Any]:
    if isinstance(prediction.label, dict):
        return {f"predicted_{name}": number for name, number in prediction.label.items()}
    probabilities = {f"probability_{name}": each for name, each in prediction.probabilities.items()}
    return {"predicted_label": prediction.label, **probabilities}


def review(task: ClassificationTask, examples: Examples, outputs: Arrays) -> list[Sequence[Any]]:
    """Warns if the model has learnt no more than the classes' frequencies, and returns its mistakes."""
    if len(task.parts) > 1:  # each has other labels, so one table can't hold their mistakes
        return []
    labels = task.labels
    if labels.problem == "classes":
        predicted = decide(task.logits(examples, outputs), labels, task.predict_threshold)
        weighting = "" if task.class_weight else "`class_weight=balanced`, "
        remedy = f"{weighting}more steps or another `learning_rate`"
        warn_of_baselines(labels.targets(examples).astype(int), predicted, labels.names, remedy)
    return mistakes(examples, task.predictions(examples, outputs), labels)


def write_task_predictions(folder: str, task: BuiltinTask, predictions: Sequence[Prediction]) -> list[str]:
    """Writes TASK.tsv and TASK.logits.json as the release does, and GLUE's file. Returns their paths."""
    stem, labels = os.path.join(folder, task.name), [_cells(each.label)[0] for each in predictions]
    paths = [_write_table(f"{stem}.tsv", ["prediction"], zip(labels)), _write_logits(stem, predictions)]
    if task.submission:
        if task.labels.problem == "regression":
            labels = [f"{value:.3f}" for value in np.clip(labels, *_SIMILARITY_RANGE)]
        paths.append(
            _write_table(os.path.join(folder, "submission", task.submission), ["prediction"], zip(labels))
        )
    return paths


def write_file_predictions(
    folder: str, labels: Labels, predictions: Sequence[Prediction], ids: Sequence[str | None] = ()
) -> list[str]:
    """Writes predictions.tsv, with each label's probability, and predictions.logits.json. Returns their paths."""
    rows = (
        [*_cells(each.label), *(f"{share:.6g}" for share in each.probabilities.values())]
        for each in predictions
    )
    stem = os.path.join(folder, "predictions")
    if labels.problem == "regression":
        header = [*labels] if labels.shape else ["prediction"]
    else:
        header = ["prediction", *labels]
    return [_write_table(f"{stem}.tsv", map(as_cell, header), rows, ids), _write_logits(stem, predictions)]


def mistakes(examples: Examples, predictions: Sequence[Prediction], labels: Labels) -> list[Sequence[Any]]:
    """Returns a header and the wrong predictions, the most confident first. For numbers, the largest errors first."""
    rows: list[list[Any]] = []
    for index, example, each in zip(
        examples.rows or range(len(examples)), examples, predictions, strict=True
    ):
        label: Any = example.label
        if labels.problem == "regression":
            truth = dict(zip(labels, label, strict=True)) if labels.shape else label
            confidence = float(np.abs(np.subtract(each.logits, label)).mean())
        elif labels.problem == "classes":
            truth, confidence = labels[label], each.probabilities[each.label]
        else:
            truth = [labels[i] for i in label]
            confidence = max(abs(share - (name in truth)) for name, share in each.probabilities.items())
        if truth != each.label:
            cells = [*_cells(truth), *_cells(each.label), round(confidence, 6)]
            texts = [as_cell(text) for text in example[:2] if text is not None]
            rows.append([-confidence, index, *[as_cell(example.id or "")] * examples.has_ids, *cells, *texts])
    compared = ["label", "prediction"]
    if labels.problem == "regression" and labels.shape:
        compared = [f"{column}_{as_cell(name)}" for column in compared for name in labels]
    header = [
        "index",
        *["id"] * examples.has_ids,
        *compared,
        "error" if labels.problem == "regression" else "confidence",
    ]
    return [
        [*header, "text", *["text_b"] * (examples[0].text_b is not None)],
        *(row[1:] for row in sorted(rows)),
    ]


def _cells(label: Any) -> list[Any]:
    """Several numbers get a cell each, and any other label one."""
    if isinstance(label, dict):
        return [*label.values()]
    label = ",".join(label) if isinstance(label, list) else label
    return [as_cell(label) if isinstance(label, str) else label]


def _write_table(
    path: str, columns: Iterable[str], rows: Iterable[Sequence[Any]], ids: Sequence[str | None] = ()
) -> str:
    numbered = (
        [index, *(as_cell(each or "") for each in ids[index : index + 1]), *row]
        for index, row in enumerate(rows)
    )
    return write_tsv(path, ["index", *["id"] * bool(ids), *columns], numbered)


def _write_logits(stem: str, predictions: Sequence[Prediction]) -> str:
    path = f"{stem}.logits.json"
    files.write_bytes(path, json.dumps([each.logits for each in predictions], indent=4).encode())
    return path
