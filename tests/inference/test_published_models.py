"""A published model is read whole or refused, and what transformers saves of ours is still ours."""

import dataclasses
import io
import json
import sys

import numpy as np
import pytest

import xlnet
from tests.helpers.models import tiny_backbone, tiny_config
from tests.helpers.pretraining_runs import prepare_records
from tests.helpers.published_models import write_modules
from tests.helpers.stored_models import edit_json
from tests.helpers.vocabularies import small_vocabulary
from xlnet import InputError, Tokenizer
from xlnet.modeling.checkpoints import native, safetensors_file
from xlnet.modeling.checkpoints.huggingface import folder as hf_folder
from xlnet.modeling.checkpoints.storage import open_model
from xlnet.modeling.config import SummaryConfig
from xlnet.modeling.heads import SummaryHead, XLNetWithHead
from xlnet.modeling.weights import weight_arrays
from xlnet.tasks import pretraining

pytestmark = pytest.mark.eager

TEXT, FOREIGN = "The dog finds the river.", "Собака находит реку"
TASK = {"kind": "classification", "head": "classification_a", "problem": "classes", "labels": ["a", "b"]}
TASK |= {"summary_type": "last", "use_summ_proj": True, "max_seq_length": 16}


@pytest.fixture(scope="module")
def parts():
    backbone = tiny_backbone(config := tiny_config(n_token=200, n_layer=1))
    head = SummaryHead(config, backbone.options, SummaryConfig(), {TASK["head"]: 2})
    rng, weights = np.random.default_rng(0), weight_arrays(XLNetWithHead(backbone, head))
    weights = {name: each + rng.normal(0, 0.2, each.shape).astype("f4") for name, each in weights.items()}
    return native.ModelDescription(config, small_vocabulary(), {"keep_accents": True}, TASK), weights


@pytest.fixture
def folder(parts, tmp_path):
    """Our export of a classifier, as transformers saves it again: with no spiece.model."""
    (folder := tmp_path / "model").mkdir()
    hf_folder.write_model(str(folder), *parts)
    (folder / "spiece.model").unlink()
    edit_json(folder / "config.json", transformers_version="5.0.0")
    return folder


def logits(folder, text=TEXT):
    return xlnet.load(folder).predict(text).logits


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bin_zip", [-0.27189, 0.43762]),
        ("bin_2019", [-0.27189, 0.43762]),
        ("lora_beside", [-0.06048, -0.14524]),
    ],
)
def test_the_logits_are_those_of_transformers(shared, name, expected):
    assert logits(shared / "faults/models" / name, "M L I E P") == pytest.approx(expected, abs=1e-5)


def test_a_regression_of_three_numbers_gives_those_of_transformers(shared):
    found = logits(shared / "faults/models/three_numbers", "M L I E P")
    assert found == pytest.approx([-0.12425, -0.12228, 0.08624], abs=1e-5)


def test_several_numbers_keep_their_names_both_ways(folder, tmp_path):
    edit_json(folder / "config.json", problem_type="regression", id2label={0: "LABEL_0", 1: "LABEL_1"})
    stored = open_model(str(folder))
    assert stored.description.task["labels"] == ["LABEL_0", "LABEL_1"]
    named = dataclasses.replace(stored.description, task={**stored.description.task, "labels": ["x", "y"]})
    hf_folder.write_model(str(tmp_path), named, stored.read_weights())
    assert json.loads((tmp_path / "config.json").read_text())["id2label"] == {"0": "x", "1": "y"}


def test_the_export_has_what_auto_tokenizer_needs(folder):
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    assert settings["model_input_names"] == ["input_ids", "token_type_ids", "attention_mask"]
    assert (settings["model_max_length"], settings["tokenizer_class"]) == (16, "PreTrainedTokenizerFast")
    assert open_model(str(folder)).description.tokenizer == {"uncased": False, "keep_accents": True}


def test_a_model_that_was_saved_again_reads_as_far_as_it_did(folder, parts, tmp_path):
    native.write_model(str(tmp_path / "ours"), *parts)
    expected = logits(tmp_path / "ours", TEXT * 9)
    assert logits(folder, TEXT * 9) == expected
    edit_json(folder / "config.json", xlnet_tf2=None)  # now only its tokenizer says so
    assert logits(folder, TEXT * 9) == expected


def test_a_model_that_was_saved_again_takes_its_own_records(folder, tmp_path):
    tokenizer, path = (
        Tokenizer(open_model(str(folder)).description.vocabulary),
        str(prepare_records(tmp_path, documents=4)),
    )
    assert tokenizer.model_bytes != small_vocabulary()
    task = pretraining.Task.from_pretrained(folder)
    task._adopt(pretraining.read(path, tokenizer=tokenizer))
    assert task.setup.tokenizer.model_bytes == small_vocabulary()


@pytest.mark.parametrize(
    "architectures", [["XLNetForMultiLabelSequenceClassification"], ["XLNetLMHeadModel"], None]
)
def test_the_weights_show_the_head_that_the_class_does_not(folder, architectures):
    expected = logits(folder)
    edit_json(folder / "config.json", architectures=architectures, problem_type=None)
    assert logits(folder) == expected
    assert (open_model(str(folder)).description.task["problem"] == "multi_label") == (
        "Multi" in str(architectures)
    )


def test_a_subclass_with_a_key_or_a_weight_of_its_own_is_refused_but_for_its_backbone(folder):
    edit_json(folder / "config.json", architectures=["MyClassifier"], pooling_strategy="max")
    with pytest.raises(InputError, match="pooling_strategy"):
        logits(folder)
    path = str(folder / "model.safetensors")
    safetensors_file.write(path, safetensors_file.read(path) | {"gate.weight": np.ones(2)})
    with pytest.raises(InputError, match=r"gate\.weight"):
        logits(folder)
    assert xlnet.load(folder).embed(TEXT).vector.shape == (16,)


def test_layer_norm_eps_is_used(folder):
    edit_json(folder / "config.json", layer_norm_eps=1.0)
    weights = open_model(str(folder)).read_weights()
    gamma, beta = (weights[f"backbone/layer_0/output_norm/{name}"] for name in ("gamma", "beta"))
    normal = (xlnet.load(folder).embed(TEXT, pieces=True).vectors - beta) / gamma
    assert normal.var(axis=1).max() < 0.9  # it is v / (v + eps), and so 1 with the usual one


@pytest.mark.slow
def test_an_onnx_export_has_the_models_layer_norm_eps(folder, tmp_path):
    edit_json(folder / "config.json", layer_norm_eps=1.0)
    xlnet.load(folder).export(tmp_path / "export", format="onnx")
    assert logits(tmp_path / "export") == pytest.approx(logits(folder), abs=1e-5)


def test_an_adapter_is_merged_or_refused(folder):
    before, rng = open_model(str(folder)).read_weights(), np.random.default_rng(0)
    name, module = (
        "backbone/layer_0/feed_forward/expand/kernel",
        "base_model.model.transformer.layer.0.ff.layer_1",
    )
    down, up = rng.normal(size=(4, 16)), rng.normal(size=(before[name].shape[1], 4))
    factors = {f"{module}.lora_A.weight": down, f"{module}.lora_B.weight": up}
    safetensors_file.write(str(folder / "adapter_model.safetensors"), factors)
    (config := folder / "adapter_config.json").write_text('{"lora_alpha": 6, "use_rslora": true}')
    np.testing.assert_allclose(
        open_model(str(folder)).read_weights()[name], before[name] + 3 * (up @ down).T, atol=1e-5
    )
    for key, value in {"use_dora": True, "init_lora_weights": "pissa", "peft_type": "IA3"}.items():
        config.write_text(json.dumps({key: value, "base_model_name_or_path": "xlnet-base-cased"}))
        with pytest.raises(InputError, match=key):
            xlnet.load(folder)
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match="adapter, without the weights of xlnet-base-cased"):
        xlnet.load(folder)


def test_max_pooling_is_that_of_sentence_transformers(shared):
    vector = xlnet.load(shared / "faults/models/max_pooling").embed("M L I E P").vector
    assert vector[:3] == pytest.approx([1.37567, 0.86583, 1.40467], abs=1e-5)


def test_the_modules_of_sentence_transformers_are_followed_or_refused(folder, tmp_path):
    write_modules(folder, "max", "Normalize")
    found = xlnet.load(folder).embed(TEXT * 9, pieces=True)
    assert len(found.vectors) == len(found.offsets) == 16
    np.testing.assert_allclose(
        found.vector * np.linalg.norm(largest := found.vectors.max(axis=0)), largest, rtol=1e-5
    )
    xlnet.XLNet.from_pretrained(folder).save_pretrained(tmp_path / "saved")
    np.testing.assert_allclose(xlnet.load(tmp_path / "saved").embed(TEXT * 9).vector, found.vector, atol=1e-6)
    with pytest.raises(InputError, match=r"modules\.json"):
        xlnet.load(folder).export(tmp_path / "export", encoder=True)
    write_modules(folder, "mean", "Dense")
    with pytest.raises(InputError, match="Dense"):
        xlnet.load(folder).embed(TEXT)
    assert len(xlnet.load(folder).embed(TEXT * 9, pooling="mean", pieces=True).vectors) > 16


@pytest.mark.parametrize(
    "change", [{"tokenizer_class": "BertTokenizer"}, {"sep_token": {"content": "[SEP]"}}]
)
def test_another_tokenizer_is_refused(folder, change):
    edit_json(folder / "tokenizer_config.json", **change)
    with pytest.raises(InputError, match=next(iter(change))):
        xlnet.load(folder)


def test_a_protein_without_spaces_is_refused(shared, xlnet_command):
    complaint = xlnet_command("embed", model=shared / "faults/models/protein", text="MLIEPAETC", expect=2).err
    assert "% of the input's characters are unknown" in complaint


def test_an_input_that_is_mostly_unknown_is_refused_but_not_an_odd_text(folder, xlnet_command, tmp_path):
    model = xlnet.load(folder)
    for method in (model.predict, model.embed):
        with pytest.raises(InputError, match=r"100% of the input's characters are unknown.*Собака"):
            method(FOREIGN)
        assert len(method([FOREIGN, TEXT]) + method(["😀"]) + method(["李小龙"])) == 4
    (table := tmp_path / "a.csv").write_text(f"text,label\n{FOREIGN},a\n{FOREIGN} два,b\n")
    flags = {"init_checkpoint": folder, "train_file": table, "model_dir": tmp_path / "run"}
    assert "are unknown" in xlnet_command("classifier", **flags, expect=2).err


def test_a_stream_may_open_with_an_odd_text(folder, xlnet_command, monkeypatch):
    for lines, status in (([FOREIGN, TEXT], 0), ([FOREIGN] * 3 + [TEXT] * 9, 2)):
        monkeypatch.setattr(
            sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO("\n".join(lines).encode())))
        )
        assert xlnet_command("embed", model=folder, batch_size=1, expect=status).out.count("\n") == 2
