"""Hugging Face folders with added tokens, spare embeddings or the simple head for questions."""

import json

import numpy as np
import pytest
import tensorflow as tf

import xlnet
from tests.helpers.finetuning_runs import QUICK, write_pretrained
from tests.helpers.pretraining_runs import prepare_records
from tests.helpers.squad_files import write_squad
from xlnet.modeling.checkpoints import safetensors_file
from xlnet.modeling.checkpoints.huggingface.download import is_hub_name
from xlnet.modeling.checkpoints.storage import open_model

pytestmark = pytest.mark.eager


@pytest.mark.parametrize(
    ("name", "text", "options", "logits"),
    [
        ("hf_added_tokens", "The [ORG] shop [/ORG] is shut.", {}, [-0.1764, 0.7137]),
        (
            "hf_classifier",
            "the title <sep> the body <sep> the note",
            {"parse_symbols": True},
            [-0.1451, 0.5645],
        ),
    ],
)
def test_the_logits_are_those_of_transformers(shared, name, text, options, logits):
    assert xlnet.load(shared / "faults" / name, **options).predict(text).logits == pytest.approx(
        logits, abs=1e-4
    )


@pytest.fixture
def folder(xlnet_command, tmp_path):
    """A Hugging Face folder with 208 embeddings for 200 tokens."""
    xlnet_command(
        "convert",
        input=write_pretrained(tmp_path / "wide", n_token=208),
        output=tmp_path / "hf",
        to="huggingface",
    )
    return tmp_path / "hf"


@pytest.mark.slow
def test_added_tokens_survive_training_conversion_and_export(xlnet_command, folder, tmp_path):
    (folder / "added_tokens.json").write_text(json.dumps({"[ORG]": 203}))
    (table := tmp_path / "a.csv").write_text("text,label\n" + "The [ORG] sat.,a\nA dog.,b\n" * 2)
    xlnet_command(
        "pretrain",
        init_checkpoint=folder,
        record_info_dir=prepare_records(tmp_path, documents=8),
        model_dir=tmp_path / "more",
        train_steps=1,
        train_batch_size=2,
    )
    xlnet_command(
        "classifier",
        **QUICK,
        init_checkpoint=tmp_path / "more",
        train_file=table,
        model_dir=tmp_path / "tuned",
        train_steps=1,
    )
    expected = xlnet.load(tmp_path / "tuned").predict("The [ORG] sat.").logits
    for form in ("huggingface", "release"):
        xlnet_command(
            "convert", input=tmp_path / "tuned", output=tmp_path / form, to=form, inexact=form == "release"
        )
        assert 203 in xlnet.load(tmp_path / form).tokenizer.encode("The [ORG] sat.")
    tf.config.run_functions_eagerly(False)
    xlnet.load(tmp_path / "huggingface").export(tmp_path / "export")
    served = tf.saved_model.load(tmp_path / "export").signatures["serving_default"](
        text=tf.constant(["The [ORG] sat."])
    )
    np.testing.assert_allclose(served["logits"][0], expected, atol=1e-5)


def test_spare_embeddings_are_never_filled_in(folder):
    assert len(xlnet.load(folder).fill("The <mask> sat.", top_k=208)) < 200


def test_an_added_token_without_an_embedding_is_refused(folder):
    (folder / "added_tokens.json").write_text(json.dumps({"[ORG]": 208}))
    with pytest.raises(xlnet.InputError, match=r"\[ORG\].*resize_token_embeddings"):
        xlnet.load(folder)


def test_the_simple_head_answers_with_its_best_span_and_trains(xlnet_command, folder, tmp_path):
    config, rng = json.loads((folder / "config.json").read_text()), np.random.default_rng(0)
    head = {
        "qa_outputs.weight": rng.normal(size=(2, config["d_model"])).astype("f4"),
        "qa_outputs.bias": np.zeros(2, "f4"),
    }
    weights = safetensors_file.read(path := str(folder / "model.safetensors"))
    safetensors_file.write(path, weights | head)
    config |= {"architectures": ["XLNetForQuestionAnsweringSimple"], "transformers_version": "4.57.0"}
    (folder / "config.json").write_text(json.dumps(config))

    model, context = xlnet.load(folder), "The dog finds the river."
    (ids, offsets), question = model.tokenizer.encode_with_offsets(context), model.tokenizer.encode("dog")
    inputs = {
        "token_ids": np.array([[*ids, 4, *question, 4, 3]]),
        "segment_ids": np.array([[0] * (len(ids) + 1) + [1] * (len(question) + 1) + [2]]),
    }
    start, end = (
        head["qa_outputs.weight"] @ np.asarray(xlnet.XLNet.from_pretrained(folder)(inputs)["hidden"][0]).T
    )
    spans = [
        (start[i] + end[j], context[offsets[i][0] : offsets[j][1]].strip())
        for j in range(len(ids))
        for i in range(j + 1)
    ]
    assert (
        model.predict({"question": "dog", "context": context}).label
        == max(each for each in spans if each[1])[1]
    )

    xlnet_command(
        "squad",
        **QUICK,
        init_checkpoint=folder,
        train_file=write_squad(tmp_path / "a.json"),
        model_dir=tmp_path / "tuned",
        train_steps=1,
        max_query_length=10,
        doc_stride=16,
    )
    xlnet_command("convert", input=tmp_path / "tuned", output=tmp_path / "back", to="huggingface")
    assert json.loads((tmp_path / "back/config.json").read_text())["architectures"] == config["architectures"]
    assert "simple_span/kernel" in open_model(str(tmp_path / "back")).read_weights()


def test_transformers_simple_head_gives_answers(shared):
    context = "The ferry leaves at nine."
    answer = (
        xlnet.load(shared / "faults/hf_qa_simple").predict({"question": "When?", "context": context}).label
    )
    assert answer
    assert answer in context


def test_a_path_under_a_missing_folder_of_runs_is_no_hub_name():
    assert not any(map(is_hub_name, ["runs/model", "outputs/best", "my_models/a", "checkpoints/sst"]))
    assert is_hub_name("hfl/chinese-xlnet-base")
    assert is_hub_name("hf://runs/model")
