"""Epochs, a held-out share, early stopping, class weights and ids."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import xlnet
from tests.helpers.corpora import corpus
from tests.helpers.finetuning_runs import QUICK
from tests.helpers.jobs import job_flags, results_of
from tests.helpers.pretraining_runs import EXACT, as_arguments, weights_of
from xlnet import main, tf_checkpoints
from xlnet.tasks.classification.class_weights import balanced_weights, stated_weights
from xlnet.tasks.classification.labels import Labels
from xlnet.tasks.classification.task import example_losses

CONTROLS = EXACT | {
    "num_train_epochs": 30,
    "warmup_ratio": 0.02,
    "validation_split": 0.2,
    "metric_for_best_model": "macro_f1",
    "early_stopping_patience": 3,
    "class_weight": "balanced",
    "id_column": "key",
    "learning_rate": 0.01,
    "save_steps": 7,
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    texts = [
        " ".join(line.split()[3:6]) + f" {i}" for i, line in enumerate(filter(None, corpus(20).splitlines()))
    ][:100]
    is_spam = np.arange(100) % 10 == 0
    frame = pd.DataFrame(
        {
            "key": [f"k{i}" for i in range(100)],
            "text": np.where(is_spam, "lantern ", "violin ") + np.array(texts, object),
            "label": np.where(is_spam, "spam", "ham"),
        }
    )
    frame.to_csv(path := tmp_path_factory.mktemp("skewed") / "mail.csv", index=False)
    return path


@pytest.fixture(scope="module")
def run(table, pretrained):
    flags = QUICK | CONTROLS | {"init_checkpoint": pretrained, "train_file": table, "predict_file": table}
    assert main.run(["classifier", *as_arguments(flags), f"--model_dir={table.parent / 'model'}"]) == 0
    return flags, table.parent / "model"


@pytest.mark.slow
def test_one_command_stops_early_and_ends_with_the_best_model(run):
    model, results = run[1], results_of(run[1])
    assert results["eval_macro_f1"] == 1
    assert results["per_class"]["spam"]["support"] == 2
    assert max(tf_checkpoints.numbered(str(model))) == results["global_step"] + 3 * 10 < 300
    np.testing.assert_equal(weights_of(model), weights_of(model / "best"))
    written = pd.read_csv(model / "predictions/predictions.tsv", sep="\t")
    assert list(written["id"]) == [f"k{i}" for i in range(100)]


@pytest.mark.slow
@pytest.mark.parametrize("lost", [0, 3])
def test_a_rerun_after_a_kill_ends_with_the_same_weights(run, xlnet_command, tmp_path, lost):
    flags, model = run
    copy = shutil.copytree(model, tmp_path / "model", ignore=shutil.ignore_patterns("weights.*" * bool(lost)))
    shutil.copytree(model / "best", copy / "best", dirs_exist_ok=True)
    for prefix in list(tf_checkpoints.numbered(str(copy)).values())[::-1][:lost]:
        tf_checkpoints.remove(prefix)
    log = xlnet_command("classifier", **flags, model_dir=copy).err
    assert "--train_steps=300 and --warmup_steps=6" in log
    for name in ("", "latest"):
        np.testing.assert_equal(weights_of(copy / name), weights_of(model / name))


@pytest.mark.slow
def test_one_call_from_python_gives_the_weights_of_the_flags(run, table, pretrained, tmp_path):
    model = xlnet.finetune(
        pretrained, pd.read_csv(table), model_dir=tmp_path, **QUICK | CONTROLS | {"bucket_lengths": [32]}
    )
    np.testing.assert_equal(weights_of(tmp_path), weights_of(run[1]))
    assert model.predict("lantern finds the dog 0").label == "spam"


@pytest.mark.eager
def test_a_run_that_learnt_nothing_says_so_and_lists_its_mistakes(xlnet_command, pretrained, table, tmp_path):
    flags = QUICK | {
        "init_checkpoint": pretrained,
        "model_dir": tmp_path,
        "train_file": table,
        "eval_file": table,
    }
    log = xlnet_command("classifier", **flags, train_steps=1, predict_threshold=-99, id_column="key").err
    for words in (
        "one class only, 'spam'",
        "'ham' scores 90.0%",
        "100 of the 100 examples",
        "--class_weight=balanced",
    ):
        assert words in log
    mistakes = pd.read_csv(tmp_path / "mistakes.tsv", sep="\t")
    assert list(mistakes["id"]) == [f"k{i}" for i in mistakes["index"]]
    assert (len(mistakes), set(mistakes["label"])) == (90, {"ham"})
    assert mistakes["confidence"].is_monotonic_decreasing


@pytest.mark.slow
@pytest.mark.parametrize("command", ["squad", "race"])
def test_the_other_scripts_take_the_same_controls(xlnet_command, tmp_path, command):
    flags = {
        name: value
        for name, value in job_flags(command, tmp_path).items()
        if name not in ("train_steps", "predict_file")
    }
    flags |= {
        "num_train_epochs": 9,
        "validation_split": 0.3,
        "early_stopping_patience": 1,
        "learning_rate": 0,
    }
    assert (
        "Stopping early"
        in xlnet_command(command, **flags, model_dir=tmp_path / "model", train_batch_size=4).err
    )
    assert (
        results_of(tmp_path / "model")["global_step"]
        == json.loads((tmp_path / "model/best/config.json").read_text())["step"]
    )
    assert (tmp_path / "model/mistakes.tsv").read_text().startswith("id\tlabel\tprediction\tconfidence")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"num_train_epochs": 1, "train_steps": 5}, "--train_steps or --num_train_epochs"),
        ({"warmup_ratio": 0.1, "warmup_steps": 0}, "--warmup_steps and --warmup_ratio"),
        ({"validation_split": 0.2, "eval_file": "a.csv"}, "stands in for --eval_file"),
        ({"early_stopping_patience": 2}, "--eval_file"),
        ({"validation_split": 0.2, "metric_for_best_model": "bleu"}, "'bleu'; use one of eval_accuracy"),
        ({"class_weight": "1,2,3"}, "--class_weight has '1'"),
        ({"class_weight": "eggs=2"}, "'eggs=2'"),
    ],
)
def test_a_conflict_is_refused_before_anything_is_written(
    xlnet_command, pretrained, table, tmp_path, flags, message
):
    flags = flags | {"init_checkpoint": pretrained, "train_file": table, "model_dir": tmp_path / "model"}
    assert message in xlnet_command("classifier", **flags, expect=2).err
    assert not (tmp_path / "model").exists()


def test_a_class_weight_counts_as_so_many_copies():
    labels, targets = Labels("classes", ("ham", "spam")), np.array([0, 0, 0, 1], "f4")
    for stated in ("1,3", "SPAM=3", {"spam": 3}, [1, 3]):
        assert stated_weights(stated, labels).tolist() == [1, 3]
    logits = np.zeros((4, 2), "f4")
    losses = example_losses(labels, logits, targets, balanced_weights(targets, labels)).numpy()
    assert losses[:3].sum() == pytest.approx(losses[3]) == pytest.approx(2 * np.log(2))
