"""The calls that people know from other libraries."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import xlnet
from tests.helpers.finetuning_runs import write_pretrained
from tests.helpers.models import tiny_backbone
from tests.helpers.trained_models import write_trained

pytestmark = pytest.mark.eager

TEXTS = ["The cat sat by the river.", ("Who?", "A dog."), "", ("A cat.", " ")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_trained("classification", tmp_path_factory.mktemp("moods"))


def test_embeddings_are_an_array_and_may_have_length_one(folder):
    plain, normal = (np.asarray(xlnet.load(folder).embed(TEXTS, normalize=each)) for each in (None, True))
    assert (plain.shape, plain.dtype) == ((4, 16), np.float32)
    assert_allclose(normal, plain / np.linalg.norm(plain, axis=1, keepdims=True), atol=1e-6)


def test_the_tokenizer_gives_the_backbone_its_inputs_with_cls_last(folder):
    model = xlnet.load(folder)
    hidden = xlnet.XLNet.from_pretrained(str(folder))(model.tokenizer(TEXTS))["hidden"]
    assert_allclose(hidden[:, -1], model.embed(TEXTS, pooling="cls"), atol=1e-5)
    assert model.tokenizer(TEXTS[0], max_seq_length=5)["token_ids"].shape == (1, 5)
    assert len(model.tokenizer(pd.DataFrame({"text": ["A cat.", "A dog."]}))["token_ids"]) == 2


def test_a_backbone_is_saved_as_it_now_is(folder, tmp_path):
    backbone, tokenizer = xlnet.XLNet.from_pretrained(str(folder)), xlnet.load(folder).tokenizer
    backbone.enable_lora(2)
    for factor in backbone.trainable_weights:
        factor.assign(factor + 0.02)
    backbone.save_pretrained(tmp_path)
    saved = xlnet.load(tmp_path).embed(TEXTS, pooling="cls")
    assert_allclose(saved, backbone(tokenizer(TEXTS))["hidden"][:, -1], atol=1e-5)
    assert not np.allclose(saved, xlnet.load(folder).embed(TEXTS, pooling="cls"), atol=1e-3)
    with pytest.raises(xlnet.InputError, match="already holds"):
        backbone.save_pretrained(tmp_path)
    with pytest.raises(xlnet.InputError, match="tokenizer"):
        tiny_backbone().save_pretrained(tmp_path / "new")


def test_a_converted_model_predicts_the_same_and_prints_as_what_it_is(folder, tmp_path):
    xlnet.convert(folder, tmp_path, to="huggingface")
    model = xlnet.load(tmp_path)
    assert model.predict(TEXTS[0]) == xlnet.load(folder).predict(TEXTS[0])
    assert (
        repr(model)
        == f"<XLNet from {tmp_path}: classification, 1 layer of 16, labels ['bad', 'plain', 'good']>"
    )


def test_a_conversion_takes_none_for_a_setting_that_is_left_out(folder, tmp_path):
    xlnet.convert(folder, tmp_path, uncased=None, parse_symbols=1)
    assert xlnet.load(tmp_path).tokenizer.settings == xlnet.load(folder).tokenizer.settings | {
        "parse_symbols": True
    }


def test_the_flags_of_a_training_file_say_nothing_of_later_files(tmp_path):
    (tmp_path / "train.csv").write_text("good,A café.\nbad,A dog.\n", "latin-1")
    (tmp_path / "new.csv").write_text("text,label\nA café.,good\n")
    options = {"header": False, "text_column": 2, "label_column": [1], "encoding": "latin-1"}
    model = xlnet.finetune(
        write_pretrained(tmp_path / "start"),
        tmp_path / "train.csv",
        model_dir=tmp_path / "model",
        train_steps=1,
        **options,
    )
    model.predict_file(tmp_path / "new.csv", tmp_path / "out.csv")
    assert [*pd.read_csv(tmp_path / "out.csv").text] == ["A café."]
    assert model.evaluate(tmp_path / "train.csv", **options)["per_class"]["good"]["support"] == 1


@pytest.mark.parametrize("name", ["init_checkpoint", "eval_batch_size", "is_regression"])
def test_evaluate_refuses_an_option_that_it_would_not_follow(folder, name):
    with pytest.raises(xlnet.InputError, match=f"`{name}` doesn't say how"):
        xlnet.load(folder).evaluate("dev.csv", **{name: 1})


def test_what_must_be_a_path_is_one_and_may_begin_at_home(folder, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.chdir(tmp_path)
    xlnet.XLNet.from_pretrained("~").save_pretrained("saved", xlnet.Tokenizer.from_file("~/spiece.model"))
    model = xlnet.load("saved")
    for call in (
        lambda: xlnet.load(None),
        lambda: xlnet.convert(model, "out"),
        lambda: xlnet.convert(folder, ""),
        lambda: xlnet.finetune(model, "train.csv", model_dir="out"),
        lambda: xlnet.load(folder).predict_file(pd.DataFrame({"text": ["A cat."]}), "out.csv"),
    ):
        with pytest.raises(xlnet.InputError, match="must be a path"):
            call()


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_backbone_runs_with_its_weights_in_16_bits(folder, dtype):
    inputs = xlnet.load(folder).tokenizer(TEXTS)
    rounded, exact = (xlnet.XLNet.from_pretrained(folder, dtype=each)(inputs) for each in (dtype, "float32"))
    assert_allclose(np.asarray(rounded["hidden"][:, -1], "float32"), exact["hidden"][:, -1], atol=0.1)
