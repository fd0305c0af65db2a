"""LoRA trains low-rank updates of a frozen model, and leaves an ordinary one."""

import json
import shutil

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

import xlnet
from tests.helpers.finetuning_runs import QUICK, write_pretrained
from tests.helpers.jobs import job_flags
from tests.helpers.models import random_ids, tiny_backbone, tiny_config
from tests.helpers.pretraining_runs import EXACT, weights_of
from xlnet import tf_checkpoints
from xlnet.modeling.checkpoints import lora, safetensors_file
from xlnet.modeling.config import LORA_TARGETS
from xlnet.modeling.weights import load_weights, named_weights, weight_arrays

ROWS = pd.DataFrame(
    [{"text": f"The {each} sat {i}.", "label": each} for i, each in enumerate(("cat", "dog") * 4)]
)
RUN = (
    QUICK | EXACT | {"lora_rank": 2, "train_steps": 6, "save_steps": 3, "learning_rate": 0.01, "dropout": 0.1}
)


def changed(folder, start):
    before, after = weights_of(start), weights_of(folder)
    return {name for name in before.keys() & after.keys() if not np.array_equal(before[name], after[name])}


@pytest.fixture(scope="module")
def adapted(pretrained, tmp_path_factory):
    xlnet.finetune(pretrained, ROWS, model_dir=(folder := tmp_path_factory.mktemp("adapted")), **RUN)
    return folder


@pytest.fixture
def half_done(adapted, tmp_path):
    return shutil.copytree(
        adapted, tmp_path / "run", ignore=shutil.ignore_patterns("*ckpt-6*", "*.safetensors")
    )


@pytest.mark.parametrize("target", LORA_TARGETS)
def test_an_update_starts_at_nothing_and_then_acts_as_the_merged_matrix_does(target):
    config = tiny_config(d_head=4)  # so that no matrix is square
    backbone, plain, inputs = tiny_backbone(config), tiny_backbone(config), {"token_ids": random_ids(2, 6)}
    inputs["memory"] = [np.random.default_rng(0).normal(size=(2, 3, 16)).astype("float32")] * 2
    before = backbone(inputs)["hidden"]
    backbone.enable_lora(3, alpha=2, targets=[target])
    assert_equal(np.array(backbone(inputs)["hidden"]), np.array(before))
    factors = lora.factors_in(named_weights(backbone, "backbone/"))
    assert len(factors) == 4
    assert {*map(id, backbone.trainable_weights)} == {*map(id, factors.values())}
    for factor in factors.values():
        factor.assign(np.random.default_rng(1).normal(0, 0.3, factor.shape))
    load_weights(plain, lora.merged(weight_arrays(backbone, "backbone/"), 2), source="", prefix="backbone/")
    assert_allclose(backbone(inputs)["hidden"], plain(inputs)["hidden"], atol=1e-5)
    assert np.abs(plain(inputs)["hidden"] - before).max() > 1e-2


def test_a_keras_file_keeps_the_updates(tmp_path):
    backbone, inputs = tiny_backbone(), {"token_ids": random_ids(2, 6)}
    backbone.enable_lora(2)
    for factor in backbone.trainable_weights:
        factor.assign(factor + 0.1)
    backbone.save(tmp_path / "a.keras")
    loaded = keras.saving.load_model(tmp_path / "a.keras")
    assert_allclose(loaded(inputs)["hidden"], backbone(inputs)["hidden"])
    assert len(loaded.trainable_weights) == len(backbone.trainable_weights)


def test_the_model_is_an_ordinary_one_and_its_checkpoints_hold_only_what_is_trained(
    adapted, pretrained, tmp_path
):
    assert changed(adapted, pretrained) == {
        f"backbone/layer_0/feed_forward/{each}/kernel" for each in ("expand", "contract")
    }
    assert not lora.factors_in(weights_of(adapted))
    assert_equal(weights_of(adapted / "model.ckpt-6"), weights_of(adapted))
    stored = [name for name in tf_checkpoints.read(f"{adapted}/model.ckpt-6") if "backbone" in name]
    assert len(stored) == 3 * 4  # each factor with its two moments
    assert all("lora" in name for name in stored)
    model = xlnet.load(adapted)
    model.export(tmp_path / "onnx", format="onnx")
    assert_allclose(
        xlnet.load(tmp_path / "onnx").predict("The cat.").logits, model.predict("The cat.").logits, atol=1e-5
    )


def test_a_run_resumes_exactly_on_its_base_model_wherever_that_lies(adapted, half_done, pretrained, tmp_path):
    xlnet.finetune(shutil.copytree(pretrained, tmp_path / "moved"), ROWS, model_dir=half_done, **RUN)
    assert_equal(weights_of(half_done), weights_of(adapted))


def test_no_other_base_model_or_alpha_will_do(half_done, pretrained, tmp_path):
    other = write_pretrained(tmp_path / "other")
    safetensors_file.write(
        f"{other}/weights.safetensors", {name: 2 * x for name, x in weights_of(other).items()}
    )
    for start in (other, half_done):
        with pytest.raises(xlnet.InputError, match="another base model"):
            xlnet.finetune(start, ROWS, model_dir=half_done, allow_changed_settings=True, **RUN)
    with pytest.raises(xlnet.InputError, match=r"lora_alpha=32.*can't change"):
        xlnet.finetune(
            pretrained, ROWS, model_dir=half_done, allow_changed_settings=True, lora_alpha=8, **RUN
        )
    config = json.loads((half_done / "config.json").read_text())
    config["lora"]["base"] = str(other)
    (half_done / "config.json").write_text(json.dumps(config))
    with pytest.raises(xlnet.InputError, match="gone or has changed"):
        xlnet.load(half_done)


@pytest.mark.eager
def test_the_best_model_in_bfloat16_is_the_exact_base_plus_its_factors(pretrained, tmp_path):
    swapped = ROWS.assign(text=[text + "!" for text in ROWS.text[::-1]])
    settings = RUN | {
        "precision": "bfloat16",
        "eval_file": swapped,
        "eval_steps": 1,
        "metric_for_best_model": "loss",
    }
    xlnet.finetune(pretrained, ROWS, model_dir=tmp_path, **settings)
    assert json.loads((tmp_path / "config.json").read_text())["step"] < 6
    factors = safetensors_file.read(f"{tmp_path}/lora.safetensors")
    assert all(each.any() for each in factors.values())
    expected, weights = lora.merged(weights_of(pretrained) | factors, 32), weights_of(tmp_path)
    for name in expected.keys() & weights.keys():
        assert_allclose(weights[name], expected[name], atol=1e-6, err_msg=name)


@pytest.mark.eager
@pytest.mark.parametrize("command", ["pretrain", "squad", "race", "tagger"])
def test_every_command_takes_it(xlnet_command, pretrained, tmp_path, command):
    flags = job_flags(command, tmp_path) | {"init_checkpoint": pretrained, "train_steps": 2, "do_eval": False}
    xlnet_command(command, **flags, lora_targets="value", model_dir=tmp_path / "model")
    assert changed(tmp_path / "model", pretrained) == {"backbone/layer_0/attention/value"}
    refusal = xlnet_command(
        "convert", input=tmp_path / "model", output=tmp_path / "peft", to="peft", expect=2
    )
    assert "attention's value" in refusal.err
    assert not (tmp_path / "peft").exists()


def test_the_adapter_beside_its_base_model_is_the_merged_model(xlnet_command, adapted, pretrained, tmp_path):
    """benchmarks/check_peft.py loads it with PEFT itself."""
    xlnet_command("convert", input=adapted, output=tmp_path / "peft", to="peft")
    xlnet_command("convert", input=pretrained, output=tmp_path / "base", to="huggingface")
    shutil.copytree(tmp_path / "peft", tmp_path / "base", dirs_exist_ok=True)
    (tmp_path / "base/model_config.json").replace(tmp_path / "base/config.json")
    ours, theirs = (xlnet.load(each).predict("The cat.") for each in (adapted, tmp_path / "base"))
    assert theirs.probabilities == pytest.approx(ours.probabilities, abs=1e-6)
    assert (
        "trained with LoRA"
        in xlnet_command("convert", input=pretrained, output=tmp_path / "no", to="peft", expect=2).err
    )


@pytest.mark.eager
def test_a_taggers_new_head_starts_at_the_frequencies_of_the_tags(pretrained, tmp_path):
    rows = [{"tokens": ["The", "big", "old", "cat"], "tags": ["O", "O", "O", "B-PET"]}] * 3
    xlnet.finetune(
        pretrained, rows, task="tagging", model_dir=tmp_path, **RUN | {"train_steps": 1, "learning_rate": 0}
    )
    assert_allclose(np.exp(weights_of(tmp_path)["tags/bias"]), [10 / 14, 4 / 14], atol=1e-6)


def test_wrong_settings_are_named(xlnet_command, pretrained, tmp_path):
    with pytest.raises(xlnet.InputError, match=r"'q_proj'.*query"):
        xlnet.finetune(pretrained, ROWS, model_dir=tmp_path, lora_targets=["q_proj"])
    flags = job_flags("pretrain", tmp_path) | {"model_dir": tmp_path / "new", "lora_rank": 2}
    assert "init_checkpoint" in xlnet_command("pretrain", expect=2, **flags).err
