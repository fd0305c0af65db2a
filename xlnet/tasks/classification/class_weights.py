"""How much each label counts in the loss."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from xlnet.data_utils.io.tsv import as_number
from xlnet.errors import InputError
from xlnet.tasks.classification.labels import Labels

BALANCED = "balanced"


def stated_weights(stated: Any, labels: Labels) -> np.ndarray | None:
    """Reads numbers in the labels' order, a dict, or `spam=5,ham=1`. Returns None for BALANCED."""
    if labels.problem == "regression":
        raise InputError("`class_weight` needs classes, and these labels are numbers. Leave it out.")
    if isinstance(stated, Mapping):
        stated = [f"{name}={weight}" for name, weight in stated.items()]
    parts = [str(part).strip() for part in (stated.split(",") if isinstance(stated, str) else stated)]
    if parts == [BALANCED]:
        return None
    weights = np.ones(len(labels), np.float32)
    for position, part in enumerate(parts):
        name, is_named, number = part.rpartition("=")
        index = labels.find(name) if is_named else position if len(parts) == len(labels) else None
        if index is None or (weight := as_number(number)) is None or not 0 <= weight < 1e9:
            raise InputError(
                f"`class_weight` has {part!r:.60}. Give {BALANCED}, a weight for each of {list(labels)!r:.200} in "
                f"that order, or names with weights, such as {labels[-1]}=5."
            )
        weights[index] = weight
    return weights


def balanced_weights(targets: np.ndarray, labels: Labels) -> np.ndarray:
    """All classes get the same total weight. With several labels a row, so do each label's yes and no."""
    if labels.problem == "multi_label":
        positives = targets.sum(axis=0)
        return np.maximum(len(targets) - positives, 1) / np.maximum(positives, 1)
    counts = np.bincount(targets.astype(int), minlength=len(labels))
    return (len(targets) / np.count_nonzero(counts) / np.maximum(counts, 1)).astype(np.float32)
