"""Scores by class and confusions, as tables for a person."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xlnet.data_utils.io.tsv import printable

_MAX_SHOWN_MATRIX = 15
_MAX_SHOWN_CLASSES = 40
_MAX_SHOWN_CONFUSIONS = 15
_MAX_SHOWN_NAME = 30


def format_details(metrics: dict[str, Any]) -> str:
    """Returns the tables of `per_class`, `per_target` and `confusion_matrix`, as far as the metrics have them."""
    parts = []
    if "per_class" in metrics:
        parts.append(_format_classes(metrics["per_class"]))
    if targets := metrics.get("per_target"):
        rows = [[_shown(name), *(f"{score:.4f}" for score in own.values())] for name, own in targets.items()]
        parts.append(_align([["target", *next(iter(targets.values()))], *rows]))
    if "confusion_matrix" in metrics:
        parts.append(_format_confusions(np.array(metrics["confusion_matrix"]), list(metrics["per_class"])))
    return "\n\n".join(parts)


def _format_classes(per_class: dict[str, dict[str, Any]]) -> str:
    names, title = list(per_class), ""
    if len(names) > _MAX_SHOWN_CLASSES:
        names.sort(key=lambda name: (not per_class[name]["support"], per_class[name]["f1"]))
        title = f"The {_MAX_SHOWN_CLASSES} of {len(names):,} labels with the lowest F1:\n"
    rows = [["label", "precision", "recall", "f1", "rows"]]
    for name in names[:_MAX_SHOWN_CLASSES]:
        scores = [f"{per_class[name][key]:.4f}" for key in ("precision", "recall", "f1")]
        rows.append([_shown(name), *scores, str(per_class[name]["support"])])
    return title + _align(rows)


def _format_confusions(matrix: np.ndarray, names: Sequence[str]) -> str:
    shown = [_shown(name) for name in names]
    if len(names) <= _MAX_SHOWN_MATRIX:
        heads = shown
        if sum(map(len, shown)) > 60:  # too wide for a terminal, so the columns go by number
            heads = [f"({number + 1})" for number in range(len(names))]
            shown = [f"{head} {name}" for head, name in zip(heads, shown, strict=True)]
        rows = [[name, *map(str, counts)] for name, counts in zip(shown, matrix, strict=True)]
        return _align([["true \\ predicted", *heads], *rows])
    mistakes = matrix - np.diag(matrix.diagonal())
    worst = np.argsort(-mistakes, axis=None, kind="stable")[:_MAX_SHOWN_CONFUSIONS]
    pairs = [divmod(int(index), len(names)) for index in worst if mistakes.flat[index]]
    rows = [[f"{shown[true]} -> {shown[guess]}", str(matrix[true, guess])] for true, guess in pairs]
    return _align([["commonest mistakes (true -> predicted)", "rows"], *rows]) if rows else "No mistakes."


def _shown(name: str) -> str:
    name = printable(name)
    return name if len(name) <= _MAX_SHOWN_NAME else name[: _MAX_SHOWN_NAME - 3] + "..."


def _align(rows: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)
