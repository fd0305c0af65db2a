import json

import numpy as np
import pytest

from xlnet import InputError
from xlnet.tasks.classification.labels import Labels
from xlnet.tasks.classification.metrics import decide, default_metrics, mean_loss, score
from xlnet.tasks.classification.task import example_losses
from xlnet.tasks.reports import format_details

TWO = Labels("classes", ("ham", "spam"))
TAGS = Labels("multi_label", ("a", "b"))
NUMBER = Labels("regression")


def scored(logits, truth, labels):
    result = score(logits, truth, labels, default_metrics(labels))
    return json.loads(json.dumps(result, allow_nan=False))


def headline(result):
    return [value for key, value in result.items() if key.startswith("eval_")]


def test_the_second_class_must_lead_by_more_than_the_threshold():
    logits = [[0, 0], [0, 1], [0, 2]]
    assert decide(logits, TWO).tolist() == [0, 1, 1]
    assert decide(logits, TWO, 1.0).tolist() == [0, 0, 1]
    assert decide(logits, TAGS, 1.0).tolist() == [[0, 0], [0, 0], [0, 1]]


def test_two_classes():
    result = scored(np.eye(2)[[1, 1, 0, 0, 1, 1]], [1, 1, 1, 0, 0, 0], TWO)
    assert headline(result) == pytest.approx([1 / 2, 4 / 7, (4 / 7 + 2 / 5) / 2, 0])
    assert result["confusion_matrix"] == [[1, 2], [1, 2]]
    assert result["per_class"]["spam"] == pytest.approx(
        {"precision": 1 / 2, "recall": 2 / 3, "f1": 4 / 7, "support": 3}
    )
    assert scored(np.eye(2)[[1, 0, 0, 0]], [1, 1, 0, 0], TWO)["eval_matthews"] == pytest.approx(2 / 12**0.5)


def test_a_class_that_never_occurs_does_not_lower_macro_f1():
    assert scored(np.eye(3)[[0, 2]], [0, 2], Labels("classes", ("a", "b", "c")))["eval_macro_f1"] == 1


def test_regression():
    result = scored([[1], [2], [6]], [1, 3, 2], NUMBER)
    assert headline(result) == pytest.approx([1 / 28**0.5, 1 / 2, (17 / 3) ** 0.5, 5 / 3])
    assert format_details(result) == ""


def test_several_labels():
    result = scored([[1, 1], [1, -1], [-1, -1]], [[1, 1], [0, 1], [0, 1]], TAGS)
    assert headline(result) == pytest.approx([4 / 7, (2 / 3 + 1 / 2) / 2, 1 / 3])
    lone = scored([[1], [1], [-1]], [[1], [0], [0]], Labels("multi_label", ("a",)))
    assert headline(lone) == pytest.approx([2 / 3] * 3)


def test_undefined_scores_are_zero():
    assert headline(scored([[1], [1]], [0, 2], NUMBER)) == [0, 0, 1, 1]
    assert headline(scored([[1]], [1], NUMBER)) == [0, 0, 0, 0]
    assert headline(scored([[1, 0]], [0], TWO)) == [1, 0, 1, 0]
    assert headline(scored([[-1, -1]], [[0, 0]], TAGS)) == [0, 0, 1]


def test_a_diverged_model_is_not_scored():
    with pytest.raises(InputError, match="NaN"):
        decide([[np.nan, 0]], TWO)


def test_details_show_names_as_text():
    labels = Labels("classes", ("ham", "\x1b[2J"))
    assert format_details(scored(np.eye(2)[[0, 0, 1]], [0, 1, 1], labels)).splitlines() == [
        "label    precision  recall      f1  rows",
        "ham         0.5000  1.0000  0.6667     1",
        r"\x1b[2J     1.0000  0.5000  0.6667     2",
        "",
        r"true \ predicted  ham  \x1b[2J",
        "ham                 1        0",
        r"\x1b[2J             1        1",
    ]


def test_details_of_hundreds_of_classes_show_the_worst():
    labels = Labels("classes", tuple(f"c{i}" for i in range(300)))
    lines = format_details(scored(np.eye(300)[[*range(299), 7]], range(300), labels)).splitlines()
    assert len(lines) < 60
    assert lines[2].startswith("c299")
    assert lines[-1].split() == ["c299", "->", "c7", "1"]


@pytest.mark.parametrize(
    ("problem", "truth"),
    [
        ("classes", [0, 1, 1]),
        ("multi_label", [[0, 1], [1, 1], [0, 0]]),
        ("regression", [[0.5, 2], [1, 3], [0, -1]]),
    ],
)
def test_the_loss_that_is_reported_is_the_one_that_is_trained(problem, truth):
    labels, logits, truth = (
        Labels(problem, ("a", "b")),
        np.float32([[1, -2], [0.5, 3], [0, 0]]),
        np.float32(truth),
    )
    assert mean_loss(logits, truth, labels) == pytest.approx(np.mean(example_losses(labels, logits, truth)))
