"""The calls that people know from other libraries."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import xlnet
from tests.helpers.models import tiny_backbone
from tests.helpers.trained_models import write_trained

pytestmark = pytest.mark.eager

TEXTS = ["The cat sat by the river.", ("Who?", "A dog."), ""]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_trained("classification", tmp_path_factory.mktemp("moods"))


def test_embeddings_are_an_array_and_may_have_length_one(folder):
    plain, normal = (np.asarray(xlnet.load(folder).embed(TEXTS, normalize=each)) for each in (None, True))
    assert (plain.shape, plain.dtype) == ((3, 16), np.float32)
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
        == f"<XLNet from {tmp_path}: classification, 1 layers of 16, labels ['bad', 'plain', 'good']>"
    )
