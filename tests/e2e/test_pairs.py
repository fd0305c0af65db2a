"""Features that were built apart, used together."""

import json

import numpy as np
import pytest

import xlnet
from tests.helpers.jobs import FAST, job_flags, results_of
from tests.helpers.pretraining_runs import metrics_of, weights_of

pytestmark = pytest.mark.slow


@pytest.mark.eager
def test_a_tagger_that_stopped_early_is_exported_to_onnx_with_its_best_weights(xlnet_command, tmp_path):
    flags = job_flags("tagger", tmp_path) | {"train_steps": 60, "eval_steps": 2, "early_stopping_patience": 1}
    assert "Stopping early" in xlnet_command("tagger", **flags, model_dir=tmp_path / "model").err
    xlnet_command("export", model=tmp_path / "model", output=tmp_path / "onnx", format="onnx")
    assert (
        json.loads((tmp_path / "onnx/config.json").read_text())["step"]
        == results_of(tmp_path / "model")["global_step"]
    )
    best, exported = (
        xlnet.load(tmp_path / name).embed("The cat sat.").vector for name in ("model/best", "onnx")
    )
    np.testing.assert_allclose(exported, best, atol=1e-4)


def test_long_texts_with_class_weights_in_bfloat16_train_on_two_replicas_as_on_one(xlnet_command, tmp_path):
    flags = job_flags("classifier", tmp_path) | {
        "long_text": "memory",
        "max_seq_length": 24,
        "bucket_lengths": 24,
    }
    flags |= {
        "class_weight": "1,3",
        "precision": "bfloat16",
        "train_steps": 3,
        "do_eval": False,
        "iterations": 1,
    }
    for replicas in (1, 2):
        own = {"num_core_per_host": replicas, "train_batch_size": 4 // replicas}
        xlnet_command("classifier", **flags | own, model_dir=tmp_path / str(replicas))
    one, two = ([line["loss"] for line in metrics_of(tmp_path / name)] for name in "12")
    assert two == pytest.approx(one, abs=0.02)


@pytest.mark.eager
@pytest.mark.parametrize("objective", ["permutation", "denoising"])
def test_the_fast_recipe_gives_a_plain_model_that_converts(xlnet_command, tmp_path, objective):
    flags = (
        job_flags("pretrain", tmp_path) | FAST | {"objective": objective, "train_steps": 2, "do_eval": False}
    )
    xlnet_command("pretrain", **flags, model_dir=tmp_path / "model")
    for form in ("release", "huggingface"):
        xlnet_command("convert", input=tmp_path / "model", output=tmp_path / form, to=form)
        np.testing.assert_equal(weights_of(tmp_path / form), weights_of(tmp_path / "model"))
