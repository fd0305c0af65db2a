"""The files of predictions and of mistakes."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from xlnet.arrays import Arrays, softmax
from xlnet.data_utils.io.tsv import as_cell, write_tsv
from xlnet.tasks.baselines import warn_of_baselines
from xlnet.tasks.finetuning import Prediction
from xlnet.tasks.race.answers import LETTERS
from xlnet.tasks.race.data import Question


def write_predictions(
    task: object, folder: str, questions: Sequence[Question], predictions: Sequence[Prediction]
) -> list[str]:
    """Writes predictions.tsv, with each question's id, letter and probabilities."""
    width, rows = max(len(each.logits) for each in predictions), []
    for question, prediction in zip(questions, predictions, strict=True):
        cells = [f"{probability:.6g}" for probability in softmax(prediction.logits)]
        cells += [""] * (width - len(cells))
        rows.append([as_cell(question.id), LETTERS[np.argmax(prediction.logits)], *cells])
    return [write_tsv(os.path.join(folder, "predictions.tsv"), ["id", "prediction", *LETTERS[:width]], rows)]


def columns(prediction: Prediction) -> dict[str, Any]:
    letter, probability = LETTERS[np.argmax(prediction.logits)], prediction.probabilities[prediction.label]
    return {"predicted_answer": prediction.label, "predicted_letter": letter, "probability": probability}


def mistakes(task: object, questions: list[Question], outputs: Arrays) -> list[Sequence[Any]]:
    answers, chosen = np.array([each.answer for each in questions]), outputs["logits"].argmax(axis=1)
    warn_of_baselines(answers, chosen, LETTERS, "more steps or another `learning_rate`")
    confidences = softmax(outputs["logits"]).max(axis=1).round(6)
    rows: list[list[Any]] = [
        [as_cell(question.id), LETTERS[answer], LETTERS[choice], confidence, as_cell(question.text)]
        for question, answer, choice, confidence in zip(questions, answers, chosen, confidences, strict=True)
        if answer != choice
    ]
    rows.sort(key=lambda row: -row[3])
    return [["id", "label", "prediction", "confidence", "text"], *rows]
