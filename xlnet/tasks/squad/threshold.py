"""The no-answer threshold in a model folder's config.json. It holds only for the weights of that file's step."""

import dataclasses
import math
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from xlnet.data_utils.finetuning.cache import digest_of
from xlnet.errors import InputError
from xlnet.modeling.checkpoints import native
from xlnet.modeling.checkpoints.native import ModelDescription
from xlnet.modeling.checkpoints.storage import read_description
from xlnet.tasks.squad.data import Question

KIND, KEY = "squad", "null_threshold"
KEYS = (KEY, "threshold_tuned_on")


class Threshold(NamedTuple):
    value: float
    tuned_on: str | None  # the `digest` of those questions


def digest(questions: Iterable[Question]) -> str:
    return digest_of(sorted((question.context, question.text) for question in questions))


def described(threshold: Threshold | None) -> dict[str, Any]:
    return {
        key: value for key, value in zip(KEYS, threshold or (None, None), strict=True) if value or key == KEY
    }


def remembered(description: ModelDescription, step: int | None) -> Threshold | None:
    value, tuned_on = map(description.task.get, KEYS)
    if value is None or not _is_about(description, step):
        return None
    if not (type(value) in (int, float) and math.isfinite(value)):
        raise InputError(f"the model's config.json has {KEY} {value!r}. Make it a number, or null.")
    return Threshold(value, tuned_on)


def remembered_in(folder: str, step: int | None) -> Threshold | None:
    return remembered(_description_in(folder), step)


def remember(folder: str, step: int | None, threshold: Threshold) -> bool:
    """Returns whether the folder holds a model of ours, of this step, that can remember it."""
    description = _description_in(folder)
    if not _is_about(description, step):
        return False
    if (task := {**description.task, **described(threshold)}) != description.task:
        native.write_description(folder, dataclasses.replace(description, task=task))
    return True


def _is_about(description: ModelDescription, step: int | None) -> bool:
    return description.task.get("kind") == KIND and description.step == step


def _description_in(folder: str) -> ModelDescription:
    path = os.path.join(folder, native.CONFIG_FILE)
    return read_description(path) if native.has_own_config(folder) else ModelDescription()
