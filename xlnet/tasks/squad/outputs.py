"""The files of predictions and of mistakes."""

import math
import os
from collections.abc import Sequence
from typing import Any

from xlnet import json_files
from xlnet.arrays import Arrays
from xlnet.data_utils.io.tsv import as_cell
from xlnet.tasks.squad.data import Question
from xlnet.tasks.squad.decoding import SquadPrediction
from xlnet.tasks.squad.metrics import score_answer
from xlnet.tasks.squad.task import SquadTask


def write_predictions(
    task: SquadTask, folder: str, questions: Sequence[Question], predictions: Sequence[SquadPrediction]
) -> list[str]:
    """Writes the release's three files, and answers.json."""
    contents = {
        "predictions": (each.candidates[0].text for each in predictions),
        "nbest_predictions": ([candidate._asdict() for candidate in each.candidates] for each in predictions),
        "null_odds": (each.logits[0] for each in predictions),
        "answers": (each.label for each in predictions),
    }
    ids, paths = [question.id for question in questions], []
    for name, values in contents.items():
        paths.append(os.path.join(folder, f"{name}.json"))
        json_files.write(paths[-1], dict(zip(ids, values, strict=True)))
    return paths


def columns(prediction: SquadPrediction) -> dict[str, Any]:
    return {
        "predicted_answer": prediction.label,
        "predicted_start": prediction.start,
        "predicted_end": prediction.end,
        "probability": prediction.probabilities.get(prediction.label),
        "null_odds": prediction.logits[0],
    }


def mistakes(task: SquadTask, questions: list[Question], outputs: Arrays) -> list[Sequence[Any]]:
    applied, rows = task.applied_threshold(questions), list[list[Any]]()
    for each in task.decode(questions, outputs):
        question, answer = each.question, each.answer(applied)
        if question.answers is not None and not score_answer(answer, question)["exact"]:
            confidence = each.candidates[0].probability if answer else (1 + math.tanh(each.null_odds / 2)) / 2
            truth = question.answers[0].text if question.answers else ""
            rows.append(
                [*map(as_cell, (question.id, truth, answer)), round(confidence, 6), as_cell(question.text)]
            )
    rows.sort(key=lambda row: -row[3])
    return [["id", "label", "prediction", "confidence", "text"], *rows]
