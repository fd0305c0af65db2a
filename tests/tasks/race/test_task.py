import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tests.helpers.models import tiny_config
from xlnet.modeling.config import SUMMARY_TYPES, XLNetOptions
from xlnet.tasks import race
from xlnet.tasks.race.data import Question
from xlnet.tasks.race.outputs import write_predictions
from xlnet.tasks.setup import ModelSetup


def built(precision="float32", summary_type="last", **options):
    setup = ModelSetup(tiny_config(n_layer=1), XLNetOptions(init_std=0.2, **options))
    task = race.Task(setup=setup, summary_type=summary_type)
    return task, [weight.variable.value for weight in task.build(precision).values()]


def batch_of(options):
    """Two questions, each with two real options."""
    token_ids = np.zeros((2, options, 6), "int32")
    token_ids[:, :2] = np.random.default_rng(0).integers(9, 20, (2, 2, 6))
    batch = {"token_ids": token_ids, "segment_ids": token_ids % 2, "padding_mask": token_ids > 0}
    return {
        name: tf.constant(value)
        for name, value in (batch | dict.fromkeys(("index", "label", "level"), (0, 1))).items()
    }


def differentiate(task, variables, batch):
    with tf.GradientTape() as tape:
        loss = task.loss(batch, tf.constant(0)).total
    return [loss, *map(tf.convert_to_tensor, tape.gradient(loss, variables, unconnected_gradients="zero"))]


@pytest.mark.parametrize("summary_type", SUMMARY_TYPES)
def test_padding_options_change_neither_the_loss_nor_a_gradient(summary_type):
    task, variables = built(summary_type=summary_type, dropout=0.0, dropatt=0.0)
    for plain, filled in zip(*(differentiate(task, variables, batch_of(n)) for n in (2, 5)), strict=True):
        assert_allclose(filled, plain, atol=1e-5, equal_nan=False)


@pytest.mark.parametrize("precision", ["mixed_bfloat16", "mixed_float16"])
def test_padding_options_stay_finite_in_half_precision(precision):
    assert all(np.isfinite(value).all() for value in differentiate(*built(precision), batch_of(3)))


def test_accuracy_is_given_for_all_questions_and_for_each_level_that_occurs():
    def metrics(*levels):
        questions = [
            Question("", "", "", tuple("abcd"), *each) for each in zip((0, 1, 0, 3), levels, strict=True)
        ]
        return race.Task(setup=ModelSetup(tiny_config())).metrics(questions, {"logits": np.eye(4)})

    overall = {"eval_accuracy": 0.75, "eval_loss": pytest.approx(np.log(np.e + 3) - 3 / 4)}
    assert metrics(None, None, None, None) == overall
    by_level = {"eval_accuracy_middle": 1.0, "eval_accuracy_high": 0.5}
    assert metrics("middle", "high", "high", None) == overall | by_level


def test_predictions_leave_missing_options_empty_and_ids_stay_text(tmp_path):
    task, questions = race.Task(setup=ModelSetup(tiny_config())), race.Dataset()
    questions += [Question("=1+1", "", "", ("x", "y")), Question("a\tb", "", "", ("x", "y", "z"))]
    predictions = task.predictions(questions, {"logits": np.log([[1, 3, 9, 9], [2, 1, 1, 9]])})
    write_predictions(task, tmp_path, questions, predictions)
    assert (tmp_path / "predictions.tsv").read_text().splitlines() == [
        "id\tprediction\tA\tB\tC",
        "'=1+1\tB\t0.25\t0.75\t",
        "a\\tb\tA\t0.5\t0.25\t0.25",
    ]
