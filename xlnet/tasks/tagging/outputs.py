"""The files of predictions and of mistakes."""

import json
import logging
import os
from collections.abc import Sequence
from typing import Any

from xlnet import files
from xlnet.arrays import Arrays
from xlnet.data_utils.io.tsv import as_cell
from xlnet.tasks.tagging.conll import Columns
from xlnet.tasks.tagging.data import Dataset
from xlnet.tasks.tagging.task import Entities, TaggingTask

log = logging.getLogger(__name__)


def write_predictions(
    task: TaggingTask, folder: str, data: Dataset, predictions: Sequence[Entities]
) -> list[str]:
    """Writes `data` back as it was read, with the predictions added."""
    if isinstance(data.source, Columns):
        name, content = "predictions.conll", data.source.with_tags([each.tags for each in predictions])
    else:
        name, lines = "predictions.jsonl", []
        for row, sentence, found in zip(data.source or data, data, predictions, strict=True):
            own = row if isinstance(row, dict) else {"text": sentence.text}
            lines.append(json.dumps(own | columns(found), default=str) + "\n")
        content = "".join(lines)
    files.write_bytes(path := os.path.join(folder, name), content.encode())
    return [path]


def columns(found: Entities) -> dict[str, Any]:
    return {"predicted_tags": found.tags, "predicted_entities": [*map(vars, found)]}


def mistakes(task: TaggingTask, sentences: Dataset, outputs: Arrays) -> list[Sequence[Any]]:
    rows: list[list[Any]] = []
    predictions = task.predictions(sentences, outputs)
    for sentence, found in zip(sentences, predictions, strict=True):
        for i, (truth, tag) in enumerate(zip(sentence.tags or (), found.tags, strict=True)):
            if truth != tag:
                context = " ".join(found.words[max(i - 5, 0) : i + 6])
                cells = map(as_cell, (sentence.place, truth, tag, found.words[i], context))
                rows.append([round(found.probabilities[i], 6), *cells])
    if rows and len(tags := {tag for found in predictions for tag in found.tags}) == 1:
        log.warning(
            "The model predicts one class only, %r. Try more steps or another `learning_rate`.", *tags
        )
    rows.sort(key=lambda row: -row[0])
    return [["confidence", "sentence", "label", "prediction", "word", "context"], *rows]
