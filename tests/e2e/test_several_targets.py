"""Regression to several numbers a text, from the table to the exports."""

import numpy as np
import pandas as pd
import pytest

import xlnet
from tests.helpers.trained_models import write_trained
from xlnet.tasks.classification import metrics
from xlnet.tasks.classification.labels import Labels
from xlnet.tasks.classification.task import example_losses

LABELS = Labels("regression", ("cohesion", "syntax"))


def test_the_loss_and_the_scores_are_means_over_the_targets():
    logits, truth = np.float32([[1, 3], [2, 2], [3, 1]]), np.float32([[1, 1], [2, 2], [3, 3]])
    np.testing.assert_allclose(example_losses(LABELS, logits, truth), [2, 0, 2])
    scores = metrics.score(logits, truth, LABELS, ["eval_pearsonr", "eval_mae"])
    assert scores["per_target"]["syntax"] == pytest.approx({"eval_pearsonr": -1, "eval_mae": 4 / 3})
    assert (scores["eval_pearsonr"], scores["eval_mae"]) == pytest.approx((0, 2 / 3))


@pytest.mark.both_engines
def test_a_run_trains_scores_and_predicts_each_target(tmp_path, pretrained, xlnet_command):
    texts = [f"The {animal} sat{' and sat' * count}." for animal in ("cat", "dog") for count in range(5)]
    table = pd.DataFrame({"text": texts, "cohesion": np.linspace(1, 2, 10), "syntax": -np.linspace(1, 2, 10)})
    table.to_excel(path := tmp_path / "a.xlsx")
    outcome = xlnet_command(
        "classifier",
        init_checkpoint=pretrained,
        model_dir=(run := tmp_path / "run"),
        train_file=path,
        predict_file=path,
        label_column="cohesion,syntax",
        validation_split=0.3,
        train_steps=20,
        train_batch_size=4,
        learning_rate=0.01,
        max_seq_length=16,
    )
    assert "syntax" in outcome.out
    predicted = pd.read_csv(run / "predictions/predictions.tsv", sep="\t", index_col="index")
    assert [*predicted] == ["cohesion", "syntax"]
    assert predicted["syntax"].max() < 0 < predicted["cohesion"].min()
    mistakes = pd.read_csv(run / "mistakes.tsv", sep="\t", index_col="index")
    truth, guess = (mistakes[[f"{column}_{name}" for name in LABELS]] for column in ("label", "prediction"))
    np.testing.assert_allclose(truth, table.loc[mistakes.index, [*LABELS]])
    np.testing.assert_allclose(mistakes["error"], np.abs(truth.values - guess.values).mean(axis=1), atol=1e-5)
    assert xlnet.load(run).predict(texts[0]).label == pytest.approx(predicted.loc[0].to_dict(), abs=1e-5)


@pytest.mark.slow
def test_the_exports_give_each_target(tmp_path):
    import tensorflow as tf

    model = xlnet.load(write_trained("classification", tmp_path / "model", labels=LABELS))
    expected = model.predict("The cat sat.")
    model.export(tmp_path / "onnx", format="onnx")
    assert xlnet.load(tmp_path / "onnx").predict("The cat sat.").label == pytest.approx(
        expected.label, abs=1e-5
    )
    model.export(tmp_path / "saved")
    served = tf.saved_model.load(str(tmp_path / "saved"))
    logits = served.signatures["text"](text=tf.constant(["The cat sat."]))["logits"]
    np.testing.assert_allclose(logits, [expected.logits], atol=1e-5)
