"""From a classifier's logits to predictions and scores. scikit-learn and SciPy load slowly, so on use."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xlnet.arrays import log_softmax
from xlnet.errors import InputError
from xlnet.tasks.classification.labels import Labels

MAX_MATRIX_CLASSES = 1000  # the matrix grows with the square


def decide(logits: ArrayLike, labels: Labels, threshold: float = 0.0) -> np.ndarray:
    """[n, outputs] logits give [n, *labels.shape] classes, numbers or, for several labels a row, 0 and 1."""
    logits = np.asarray(logits, np.float64).reshape(-1, labels.outputs)
    if not np.isfinite(logits).all():
        raise InputError("The model's outputs hold NaN or infinity. Train again with a lower learning rate.")
    if labels.problem == "regression":
        return logits.reshape(-1, *labels.shape)
    if labels.problem == "multi_label":
        return (logits > threshold).astype(np.int64)
    if labels.outputs == 2:
        return (logits[:, 1] - logits[:, 0] > threshold).astype(np.int64)
    return logits.argmax(axis=1)


def mean_loss(logits: np.ndarray, truth: np.ndarray, labels: Labels) -> float:
    """Returns that of training, without class weights. It is in NumPy, so that an ONNX export needs no Keras."""
    logits = np.asarray(logits, np.float64)
    if labels.problem == "regression":
        return float(np.mean(np.square(logits - truth.reshape(logits.shape))))
    if labels.problem == "multi_label":
        return float(np.mean(np.sum(np.logaddexp(0, logits) - truth * logits, axis=1)))
    return float(-np.mean(log_softmax(logits)[np.arange(len(truth)), truth.astype(int)]))


def default_metrics(labels: Labels) -> tuple[str, ...]:
    """The first decides the best checkpoint."""
    if labels.problem == "regression":
        return "eval_pearsonr", "eval_spearmanr", "eval_rmse", "eval_mae"
    if labels.problem == "multi_label":
        return "eval_micro_f1", "eval_macro_f1", "eval_accuracy"
    return "eval_accuracy", *["eval_f1"] * (labels.outputs == 2), "eval_macro_f1", "eval_matthews"


def score(
    logits: ArrayLike, truth: ArrayLike, labels: Labels, metrics: Sequence[str], threshold: float = 0.0
) -> dict[str, Any]:
    """`truth` has the shape of `decide`'s result. A score that is undefined on these rows is 0.

    `eval_f1` is the second class's. With several labels a row, `eval_accuracy` wants all of them right.
    With several numbers, each score is the mean of theirs, which are in `per_target`.
    """
    predicted = decide(logits, labels, threshold)
    truth = np.asarray(truth, predicted.dtype).reshape(predicted.shape)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they speak of absent classes and constant predictions
        if labels.problem == "regression" and labels.shape:
            own = [
                _pick(metrics, _regression_scores(*pair)) for pair in zip(truth.T, predicted.T, strict=True)
            ]
            means = {name: float(np.mean([each[name] for each in own])) for name in metrics}
            return means | {"per_target": dict(zip(labels, own, strict=True))}
        if labels.problem == "regression":
            return _pick(metrics, _regression_scores(truth, predicted))
        scores, details = _class_scores(truth, predicted, labels)
        return _pick(metrics, scores) | details


def _pick(metrics: Sequence[str], scores: dict[str, Callable[[], Any]]) -> dict[str, Any]:
    return {name: float(np.nan_to_num(scores[name]())) for name in metrics}


def _regression_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, Callable[[], Any]]:
    from scipy import stats

    return {
        "eval_pearsonr": lambda: stats.pearsonr(truth, predicted).statistic if len(truth) > 1 else 0,
        "eval_spearmanr": lambda: stats.spearmanr(truth, predicted).statistic,
        "eval_rmse": lambda: np.sqrt(np.mean((truth - predicted) ** 2)),
        "eval_mae": lambda: np.mean(np.abs(truth - predicted)),
    }


def _class_scores(
    truth: np.ndarray, predicted: np.ndarray, labels: Labels
) -> tuple[dict[str, Callable[[], Any]], dict[str, Any]]:
    from sklearn import metrics

    classes = list(range(labels.outputs))
    is_multi_label = labels.problem == "multi_label"
    # scikit-learn reads a single column as two classes, of which ours is the second.
    scored = {"labels": [1] if labels.outputs == 1 else classes, "zero_division": 0}
    precision, recall, f1, support = metrics.precision_recall_fscore_support(truth, predicted, **scored)
    occurs = (support > 0) | (predicted.any(axis=0) if is_multi_label else np.isin(classes, predicted))
    scores: dict[str, Callable[[], Any]] = {
        "eval_accuracy": lambda: metrics.accuracy_score(truth, predicted),
        "eval_f1": lambda: f1[1],
        "eval_macro_f1": lambda: f1[occurs].mean(),
        "eval_micro_f1": lambda: metrics.f1_score(truth, predicted, average="micro", **scored),
        "eval_matthews": lambda: metrics.matthews_corrcoef(truth, predicted),
    }
    per_class = {
        name: {"precision": float(p), "recall": float(r), "f1": float(f), "support": int(rows)}
        for name, p, r, f, rows in zip(labels.names, precision, recall, f1, support, strict=True)
    }
    details: dict[str, Any] = {"per_class": per_class}
    if not is_multi_label and labels.outputs <= MAX_MATRIX_CLASSES:
        details["confusion_matrix"] = metrics.confusion_matrix(truth, predicted, labels=classes).tolist()
    return scores, details
