import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

from tests.helpers.models import tiny_backbone, tiny_config
from tests.helpers.reference_cases import STORED
from tests.helpers.stored_models import assert_same_weights, edit_json
from tests.helpers.vocabularies import small_vocabulary
from xlnet import InputError, tf_checkpoints
from xlnet.modeling.checkpoints import release
from xlnet.modeling.checkpoints.native import ModelDescription, write_model
from xlnet.modeling.checkpoints.storage import open_model
from xlnet.modeling.config import SummaryConfig
from xlnet.modeling.heads import SummaryHead, XLNetWithHead
from xlnet.modeling.weights import weight_arrays

CASES = STORED / "model"
FORMATS = ["xlnet", "release", "huggingface"]


@pytest.fixture
def convert(xlnet_command, tmp_path):
    """Converts into tmp_path / FORMAT."""
    return lambda source, to, **flags: xlnet_command(
        "convert", **{"input": source, "output": tmp_path / to, "to": to} | flags
    )


@pytest.fixture
def classifier(tmp_path):
    """A model in which no setting has its default."""
    config = tiny_config(n_token=200, untie_r=False, ff_activation="gelu_exact", clamp_len=5, attn_type="uni")
    task = {
        "kind": "classification",
        "head": "classification_mail",
        "task_name": "mail",
        "problem": "multi_label",
    }
    task |= {"labels": ["späm", "ham"], "summary_type": "mean", "use_summ_proj": False, "max_seq_length": 48}
    backbone = tiny_backbone(config)
    model = XLNetWithHead(
        backbone, SummaryHead(config, backbone.options, SummaryConfig("mean", False), {task["head"]: 2})
    )
    description = ModelDescription(
        config, small_vocabulary(), {"uncased": True, "keep_accents": True}, task, 7
    )
    write_model(str(tmp_path / "classifier"), description, weight_arrays(model))
    return tmp_path / "classifier"


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "hf_class"),
    [
        ("encoder_memory", "XLNetModel"),
        ("pretrain", "XLNetLMHeadModel"),
        ("classifier_last", "XLNetForSequenceClassification"),
        ("classifier_attn", "XLNetModel"),
        ("regression", "XLNetForSequenceClassification"),
        ("race", "XLNetForMultipleChoice"),
        ("squad", "XLNetForQuestionAnswering"),
    ],
)
def test_a_trip_through_every_format_changes_no_weight(convert, tmp_path, case, hf_class):
    convert(CASES / case, "huggingface", inexact=case == "classifier_attn")
    convert(tmp_path / "huggingface", "xlnet")
    convert(tmp_path / "xlnet", "release")
    expected = tf_checkpoints.read(f"{CASES / case}/xlnet_model.ckpt", release.is_weight)
    np.testing.assert_equal(tf_checkpoints.read(f"{tmp_path}/release/xlnet_model.ckpt"), expected)
    assert config_of(tmp_path / "huggingface")["architectures"] == [hf_class]
    assert (tmp_path / "huggingface/other_heads.safetensors").exists() == (case == "classifier_attn")


@pytest.mark.parametrize(
    ("to", "place"),
    [*((to, "{}/out") for to in FORMATS), ("xlnet", "ram://native/out"), ("huggingface", "ram://hf/out")],
)
def test_every_format_keeps_the_whole_description(convert, classifier, tmp_path, to, place):
    output = place.format(tmp_path)
    assert convert(classifier, to, output=output, inexact=to == "release").out == f"{output}\n"
    assert open_model(output).description == open_model(str(classifier)).description
    assert_same_weights(output, classifier)


def test_we_write_the_very_arrays_that_transformers_does(convert, tmp_path):
    convert(CASES / "pretrain", "huggingface")
    written, expected = (
        safetensors.numpy.load_file(f / "huggingface/model.safetensors") for f in (tmp_path, STORED)
    )
    np.testing.assert_equal(written, expected)
    assert config_of(tmp_path / "huggingface")["ff_activation"] == "gelu_new"


def test_the_log_says_what_a_format_cannot_express(convert, classifier):
    log = convert(classifier, "huggingface").err
    assert all(part in log for part in ("can't tie", "no mask_emb", "no pad_token", "truncation=True"))
    log = convert(classifier, "release", inexact=True).err
    assert all(
        part in log
        for part in ("tanh form", "without accents", "--clamp_len=5 --uncased=True --summary_type=mean")
    )


def test_a_model_that_would_give_other_outputs_is_refused(convert, classifier, tmp_path):
    complaint = convert(classifier, "release", expect=2).err
    assert all(part in complaint for part in ("attn_type=uni", "--inexact"))
    assert "attn summary" in convert(CASES / "classifier_attn", "huggingface", expect=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["classifier"]


def test_the_native_metadata_lapses_once_transformers_has_saved_the_model_again(
    convert, classifier, tmp_path
):
    convert(classifier, "huggingface")
    edit_json(tmp_path / "huggingface/config.json", transformers_version="5.0.0", id2label={0: "a", 1: "b"})
    stored = open_model(str(tmp_path / "huggingface"))
    assert stored.description.config.untie_r
    assert stored.description.task["labels"] == ["a", "b"]
    assert f"{stored.description.task['head']}/kernel" in stored.read_weights()


def test_of_several_heads_one_is_chosen_and_none_is_lost(convert, shared, tmp_path):
    source = shared / "reference/commands/model_dir"
    assert "--head" in convert(source, "huggingface", expect=2).err
    convert(source, "huggingface", output=tmp_path / "none", inexact=True)
    assert "other_heads" in convert(source, "huggingface", head="span").err
    assert config_of(tmp_path / "huggingface")["architectures"] == ["XLNetForQuestionAnswering"]
    assert_same_weights(tmp_path / "none", source)
    assert_same_weights(tmp_path / "huggingface", source)


def test_flags_supply_what_a_checkpoint_lacks(convert, classifier, tmp_path):
    convert(classifier, "release", inexact=True)
    (tmp_path / "release/spiece.model").rename(tmp_path / "pieces")
    (tmp_path / "release/xlnet_config.json").rename(tmp_path / "sizes")
    assert "--model_config_path" in convert(tmp_path / "release", "xlnet", expect=2).err
    flags = {"model_config_path": tmp_path / "sizes", "spiece_model_file": tmp_path / "pieces"}
    convert(tmp_path / "release", "xlnet", uncased=True, summary_type="mean", **flags)
    description = open_model(str(tmp_path / "xlnet")).description
    assert (description.vocabulary, description.tokenizer) == (
        small_vocabulary(),
        {"uncased": True, "keep_accents": True},
    )
    assert (description.task["head"], description.task["summary_type"]) == ("classification_mail", "mean")


@pytest.mark.parametrize(
    ("change", "flags", "complaint"),
    [
        ({"n_layer": 3}, {}, "backbone/layer_2"),
        ({"n_token": 40}, {}, "200"),
        ({}, {"head": "span"}, "classification_mail"),
        ({}, {"summary_type": "last"}, "--summary_type=last"),
    ],
)
def test_what_does_not_fit_is_refused_with_nothing_written(
    convert, classifier, tmp_path, change, flags, complaint
):
    edit_json(classifier / "config.json", **change)
    assert complaint in convert(classifier, "huggingface", expect=2, **flags).err
    assert not (tmp_path / "huggingface").exists()


def test_heads_that_do_not_fill_the_width_are_refused_for_transformers(convert, tmp_path):
    backbone = tiny_backbone(tiny_config(d_head=4))
    write_model(f"{tmp_path}/narrow", ModelDescription(backbone.config), weight_arrays(backbone, "backbone/"))
    assert "n_head * d_head" in convert(tmp_path / "narrow", "huggingface", expect=2).err


@pytest.mark.parametrize("existing", [CASES / "race", STORED / "huggingface"])
def test_a_model_is_never_overwritten(convert, tmp_path, existing):
    shutil.copytree(existing, tmp_path / "xlnet")
    assert "already holds" in convert(CASES / "pretrain", "xlnet", expect=2).err
    assert_same_weights(tmp_path / "xlnet", existing)


def test_a_full_disk_leaves_the_folder_as_it_was(convert, classifier, tmp_path, monkeypatch):
    def fail(*_):
        raise InputError("no space left")

    monkeypatch.setattr(tf_checkpoints, "write", fail)
    (tmp_path / "release").mkdir()
    (tmp_path / "release/README.md").touch()
    assert "no space left" in convert(classifier, "release", inexact=True, expect=2).err
    assert [path.name for path in (tmp_path / "release").iterdir()] == ["README.md"]
