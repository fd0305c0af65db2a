"""State doesn't outlive its cause, and no failure is hidden."""

import errno
import io
import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

import xlnet
from tests.helpers.finetuning_runs import QUICK
from tests.helpers.pretraining_runs import TINY_RUN, prepare_records
from tests.helpers.trained_models import write_trained
from xlnet import tf_checkpoints
from xlnet.modeling.checkpoints import safetensors_file
from xlnet.tasks import pretraining
from xlnet.training import loop, predict_step

pytestmark = pytest.mark.eager


@pytest.fixture
def classifier(xlnet_command, pretrained, tmp_path):
    def run(labels="ab", **flags):
        (table := tmp_path / f"{labels}.csv").write_text(
            "text,summary,label\n"
            + f"the same,The cat sat.,{labels[0]}\nthe same,A dog ran.,{labels[1]}\n" * 2
        )
        usual = {
            "init_checkpoint": pretrained,
            "train_file": table,
            "eval_file": table,
            "text_column": "summary",
        }
        return xlnet_command(
            "classifier", **QUICK | usual | {"model_dir": tmp_path / "model", "train_steps": 2} | flags
        )

    return run


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


def test_a_model_remembers_the_column_that_it_was_trained_on(classifier, xlnet_command, tmp_path):
    classifier()
    xlnet_command("classifier", model_dir=tmp_path / "model", predict_file=tmp_path / "ab.csv")
    written = pd.read_csv(tmp_path / "model/predictions/predictions.tsv", sep="\t")
    assert not written.iloc[0, 1:].equals(written.iloc[1, 1:])
    model, frame = xlnet.load(tmp_path / "model"), pd.read_csv(tmp_path / "ab.csv")
    assert model.predict(frame) == model.predict(frame["summary"]) == model.predict(list(frame["summary"]))
    assert len(model.embed(frame[["summary"]])) == 4


@pytest.mark.slow
def test_the_best_model_of_other_data_is_set_aside(classifier, tmp_path):
    classifier(eval_steps=1)
    for path in [*(tmp_path / "model").glob("model.ckpt*"), tmp_path / "model/weights.safetensors"]:
        path.unlink()  # as after a kill before the first checkpoint
    classifier("xy", eval_steps=1)
    assert config_of(tmp_path / "model/best")["task"]["labels"] == ["x", "y"]
    assert config_of(tmp_path / "model/previous_best")["task"]["labels"] == ["a", "b"]
    assert "previous_best" not in classifier("xy", eval_steps=1, train_steps=3).err
    (other := tmp_path / "other.csv").write_text("summary,label\nA river.,x\n")
    assert "previous_best" in classifier("xy", eval_steps=1, train_steps=4, eval_file=other).err
    assert config_of(tmp_path / "model/best")["step"] >= 3


def test_the_last_step_is_evaluated_once(classifier, monkeypatch):
    calls, call = [], predict_step.PredictStep.__call__
    monkeypatch.setattr(
        predict_step.PredictStep, "__call__", lambda *arguments: calls.append(1) or call(*arguments)
    )
    assert "eval_accuracy" in classifier(eval_steps=1).out
    assert len(calls) == 2


@pytest.mark.slow
def test_a_run_resumes_once_its_starting_model_is_gone(classifier, pretrained, tmp_path):
    classifier(init_checkpoint=shutil.copytree(pretrained, tmp_path / "start"))
    shutil.rmtree(tmp_path / "start")
    assert "Resuming from step 2" in classifier(init_checkpoint=tmp_path / "start", train_steps=3).err
    assert "Resuming from step 3" in classifier(init_checkpoint="", train_steps=4).err


@pytest.mark.slow
def test_timed_checkpoints_are_pruned_across_restarts(classifier, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_SAVES", 0)
    classifier(train_steps=1, save_steps=1)
    for steps in (3, 4, 5):
        classifier(train_steps=steps)
    assert list(tf_checkpoints.numbered(str(tmp_path / "model"))) == [1, 4, 5]


def test_a_warm_up_that_outlasts_the_run_is_warned_of(classifier):
    assert "only 1% of --learning_rate" in classifier(warmup_steps=100).err


def test_a_last_update_that_ruins_the_model_is_not_saved(classifier, tmp_path):
    assert "--learning_rate" in classifier(train_steps=1, learning_rate=1e20, expect=2).err
    assert not [*(tmp_path / "model").glob("*.safetensors"), *(tmp_path / "model").glob("*.index")]


def test_outputs_that_are_not_finite_are_refused(xlnet_command, tmp_path):
    path = str(write_trained("classification", tmp_path / "model") / "weights.safetensors")
    weights = safetensors_file.read(path)
    safetensors_file.write(path, weights | {"backbone/embedding": weights["backbone/embedding"] * np.nan})
    assert not xlnet_command("embed", model=tmp_path / "model", text="A cat.", expect=2).out
    (texts := tmp_path / "a.txt").write_text("A cat.\n")
    assert (
        "not finite"
        in xlnet_command("classifier", model_dir=tmp_path / "model", predict_file=texts, expect=2).err
    )


def test_a_full_standard_output_gives_a_message(xlnet_command, pretrained, monkeypatch):
    class Full(io.StringIO):
        def write(self, text):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(sys, "stdout", Full())
    assert "No space left" in xlnet_command("embed", model=pretrained, text="A cat.", expect=2).err


def test_held_out_loss_takes_one_split_and_never_the_training_records_unasked(xlnet_command, tmp_path):
    records = prepare_records(tmp_path, documents=4)
    flags = TINY_RUN | {
        "record_info_dir": records,
        "model_dir": tmp_path / "model",
        "train_steps": 1,
        "do_eval": True,
    }
    assert "--eval_split=train" in xlnet_command("pretrain", **flags, expect=2).err
    for seed, split in enumerate(("test", "dev"), 1):
        prepare_records(tmp_path, seed, documents=4, split=split)
        assert pretraining.read(records, split="eval").splits == {split}
