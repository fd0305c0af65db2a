"""A model folder and a run of format version 1, which every later version must go on reading.

`xlnet pretrain` wrote them with RUN, `--save_steps=2`, on records-v1. Kept are the model after all
four steps and the checkpoint after two.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.pretraining_runs import TINY_RUN, weights_of
from tests.helpers.reference_cases import assert_close
from xlnet import XLNet, convert, load
from xlnet.modeling.checkpoints.storage import open_model
from xlnet.tasks.setup import stored_tokenizer

MODEL = Path(__file__).parent / "stored/model-v1"
RUN = TINY_RUN | {"record_info_dir": MODEL.parent / "records-v1", "train_steps": 4, "learning_rate": 0.01}
RUN |= {"train_batch_size": 2, "num_core_per_host": 1}
TOKEN_IDS = np.array([[20, 31, 150, 4, 3]])


@pytest.mark.parametrize(
    ("name", "step", "expected"),
    [
        ("", 4, [0.02566, 0.935022, -0.994622, -0.934369, -0.995792]),
        ("model.ckpt-2", 2, [-0.159547, 0.818228, -0.939636, -0.921553, -0.984871]),
    ],
)
def test_it_gives_the_outputs_that_it_gave_when_it_was_written(name, step, expected):
    stored = open_model(str(MODEL / name))
    assert (stored.step, stored.description.task) == (step, {"kind": "pretraining", "mem_len": 12})
    assert stored_tokenizer(stored).vocab_size == 200
    assert_close(XLNet.from_pretrained(MODEL / name)({"token_ids": TOKEN_IDS})["hidden"][0, :, 0], expected)


def test_its_run_resumes_to_the_same_end(xlnet_command, tmp_path):
    run = shutil.copytree(MODEL, tmp_path / "run", ignore=shutil.ignore_patterns("weights.safetensors"))
    assert "step 2" in xlnet_command("pretrain", **RUN, model_dir=run).err
    resumed = weights_of(run)
    for name, expected in weights_of(MODEL).items():
        assert_close(resumed[name], expected, name=name)


def test_a_checkpoint_of_a_run_with_lora_opens_on_its_base_model_and_gives_its_adapter(monkeypatch, tmp_path):
    """`xlnet pretrain` wrote it from model-v1, with `--lora_rank=2`. Its base's path was made relative."""
    monkeypatch.chdir(MODEL.parent)
    merged, stored = weights_of("lora-v1"), open_model("lora-v1/model.ckpt-2")
    for name, array in stored.read_weights().items():
        assert_close(array, merged[name], name=name)
    np.testing.assert_equal(open_model("lora-v1").read_factors(), stored.read_factors())
    assert all(factor.any() for factor in stored.read_factors().values())
    convert("lora-v1", tmp_path, "peft")


def then_and_now(kind, tmp_path):
    folder = shutil.copytree(MODEL.parent / f"{kind}-v1", tmp_path / kind)
    shutil.copy(MODEL / "spiece.model", folder)  # stored once, for its size
    then = json.loads((folder / "example.json").read_text())
    return then, load(folder).predict(then["input"])


def test_a_tagger_finds_the_entities_that_it_did_when_it_was_written(tmp_path):
    then, now = then_and_now("tagging", tmp_path)
    assert now
    for entity, expected in zip(now, then["entities"], strict=True):
        assert [entity.type, entity.start, entity.end, entity.probability] == pytest.approx(
            expected, abs=1e-5
        )


@pytest.mark.parametrize("kind", ["classification", "squad", "race", "long_text", "onnx"])
def test_a_fine_tuned_folder_predicts_what_it_did_when_it_was_written(kind, tmp_path):
    """The last two have every optional field of config.json."""
    then, now = then_and_now(kind, tmp_path)
    assert now.label == then["label"]
    assert now.probabilities == pytest.approx(then["probabilities"], abs=1e-5)
