import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xlnet
from tests.helpers.jobs import job_flags, results_of
from tests.helpers.pretraining_runs import EXACT, as_arguments, weights_of
from tests.helpers.trained_models import tiny_setup
from xlnet import main
from xlnet.tasks import tagging


@given(
    st.lists(st.sampled_from(["cat", "\u200b", "", "Supercalifragilistic", "."]), max_size=30),
    st.integers(5, 20),
)
def test_each_word_is_tagged_once_at_its_first_token(words, length):
    task = tagging.Task(setup=tiny_setup(), labels=[*map(str, range(30))], max_seq_length=length)
    features = task.features(*tagging.Dataset([{"tokens": words, "tags": task.labels[: len(words)]}]))
    assert max(len(each["token_ids"]) for each in features) <= length
    tagged = [
        (tag - 1, token)
        for each in features
        for tag, token in zip(each["tags"], each["token_ids"], strict=True)
        if tag
    ]
    assert tagged == [(index, [*task.tokenizer.encode(word), 0][0]) for index, word in enumerate(words)]


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagger")
    flags = job_flags("tagger", folder) | EXACT
    flags |= {
        "model_dir": folder / "model",
        "train_steps": 150,
        "save_steps": 75,
        "do_predict": True,
    }
    assert main.run(["tagger", *as_arguments(flags)]) == 0
    return flags


@pytest.mark.slow
def test_it_learns_and_finds_entities_in_raw_text(flags):
    assert results_of(flags["model_dir"])["per_class"]["PET"] == {
        "f1": 1,
        "precision": 1,
        "recall": 1,
        "support": 12,
    }
    found = xlnet.load(flags["model_dir"]).predict("The  dog finds river.")
    assert [(each.type, each.text, each.start, each.end) for each in found] == [
        ("PET", "dog", 5, 8),
        ("LOC", "river", 15, 20),
    ]
    assert min(each.probability for each in found) > 0.5


@pytest.mark.slow
@pytest.mark.eager
def test_predictions_keep_the_layout_of_their_input(flags, xlnet_command, tmp_path):
    written = (flags["model_dir"] / "predictions/predictions.conll").read_text()
    assert [line.rpartition("\t")[0] for line in written.splitlines()] == flags[
        "predict_file"
    ].read_text().splitlines()
    (tmp_path / "a.jsonl").write_text(json.dumps({"id": 7, "tokens": ["The", "cat"] * 40}))
    xlnet_command(
        "tagger", model_dir=flags["model_dir"], predict_file=tmp_path / "a.jsonl", predict_dir=tmp_path
    )
    row = json.loads((tmp_path / "predictions.jsonl").read_text())
    assert (row["id"], len(row["predicted_tags"])) == (7, 80)


@pytest.mark.slow
def test_it_resumes_exactly(flags, xlnet_command, tmp_path):
    copy = shutil.copytree(
        flags["model_dir"], tmp_path / "a", ignore=shutil.ignore_patterns("*ckpt-150*", "weights.*")
    )
    assert "Resuming from step 75" in xlnet_command("tagger", **flags | {"model_dir": copy}).err
    np.testing.assert_equal(weights_of(copy), weights_of(flags["model_dir"]))


@pytest.mark.slow
@pytest.mark.eager
def test_it_goes_to_hugging_face_and_back(flags, xlnet_command, tmp_path):
    xlnet_command("convert", input=flags["model_dir"], output=tmp_path, to="huggingface")
    config = json.loads((tmp_path / "config.json").read_text())
    assert (config["architectures"], config["id2label"]["0"]) == (["XLNetForTokenClassification"], "O")
    (tmp_path / "config.json").write_text(json.dumps(config | {"transformers_version": "5.0"}))
    assert xlnet.load(tmp_path).predict("The dog.") == xlnet.load(flags["model_dir"]).predict("The dog.")


@pytest.mark.slow
def test_a_model_without_the_head_is_refused(flags, xlnet_command, tmp_path):
    used = {name: flags[name] for name in ("init_checkpoint", "predict_file")}
    assert "must be trained first" in xlnet_command("tagger", **used, predict_dir=tmp_path, expect=2).err
