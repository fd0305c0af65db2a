import contextlib
import json
from unittest import mock

import numpy as np
import pytest
from keras import ops

import xlnet
from tests.helpers.teachers import LAYERS, sentences, write_corpus, write_teacher
from xlnet.symbols import MASK_ID
from xlnet.tasks.warm_start import packing
from xlnet.tasks.warm_start.encoder import Encoder
from xlnet.tasks.warm_start.task import WarmStartTask
from xlnet.tasks.warm_start.teacher import Teacher
from xlnet.tasks.warm_start.vocabulary import shrink


def untrained(folder, change=lambda weights: None, has_marks=False):
    """Returns the task with its first weights, and two sequences."""
    teacher = Teacher.open(str(folder))
    tokenizer, ids = shrink(teacher.vocabulary, texts := sentences(300), 1000)
    change(weights := teacher.read_weights(ids))
    task = WarmStartTask(teacher, weights, tokenizer, np.ones(tokenizer.vocab_size))
    task.build("float32")
    task._sample = packed = packing.pack(tokenizer.encode_batch(texts), teacher.max_length)
    with contextlib.nullcontext() if has_marks else mock.patch("xlnet.tasks.warm_start.task.add_marks"):
        task.warm_start(for_training=True)
    return task, packed


def without_positions(weights):
    weights["embeddings.position_embeddings.weight"][:] = 0


@pytest.mark.parametrize("with_head", [False, True])
def test_a_teacher_without_positions_is_copied_before_any_step(tmp_path, with_head):
    task, _ = untrained(write_teacher(tmp_path, with_head=with_head), without_positions)
    ids = np.array([[*task.setup.tokenizer.encode("the cat sat on a mat."), 4, 3]])
    ours = task.model.backbone({"token_ids": ids}, depth=LAYERS)["hidden"]
    theirs = Encoder(task.teacher.config, task.teacher_weights)(ids, 0 * ids, ids[..., None] > -ids - 1)[-1]
    assert np.mean(np.square(ours - theirs)) < 0.01 * np.var(theirs)
    assert task.setup.config.n_layer == LAYERS + with_head


def test_the_last_layer_adds_the_teachers_head(tmp_path):
    task, packed = untrained(write_teacher(tmp_path, with_head=True))
    teacher, inputs = Encoder(task.teacher.config, task.teacher_weights), {"token_ids": packed["token_ids"]}
    inputs["token_ids"][:, ::7] = MASK_ID
    below, ours = (
        np.array(task.model.backbone(inputs, depth=LAYERS + more)["hidden"])[:, ::7] for more in (0, 1)
    )
    head = teacher.norm("lm_head.layer_norm", ops.gelu(teacher.dense("lm_head.dense", below), False))

    def likeness(x):
        return np.corrcoef(*((each - each.mean(axis=(0, 1))).ravel() for each in (ours, np.array(x))))[0, 1]

    assert likeness(below + head) > 0.9 > likeness(below)


def test_no_text_sees_another_and_no_target_sees_itself(tmp_path):
    task, packed = untrained(write_teacher(tmp_path), has_marks=True)
    index = np.flatnonzero((packed["targets"][:, 0] >= 0) & (packed["text"].max(axis=1) > 1))[0]
    batch = {name: values[index, None] for name, values in packed.items()}
    target, length = batch["targets"][0, 0], batch["text"].shape[1]

    def last_layer(token_ids):
        inputs = {name: ops.array(each) for name, each in (batch | {"token_ids": token_ids}).items()}
        return np.array(task._both_streams(inputs, ops.maximum(inputs["targets"], 0), None)[-1][0])

    changed = batch["token_ids"].copy()
    changed[0, target] = 20 + (changed[0, target] == 20)
    has_moved = np.abs(last_layer(changed) - last_layer(batch["token_ids"])).max(axis=1) > 1e-6
    assert has_moved[target]
    assert not has_moved[length]  # its own g
    assert not has_moved[:length][batch["text"][0] != batch["text"][0, target]].any()


def test_a_corpus_that_is_too_small_or_in_an_unknown_script_is_refused(xlnet_command, tmp_path):
    flags = {"teacher": write_teacher(tmp_path / "teacher"), "model_dir": tmp_path / "model"}
    small, foreign = write_corpus(tmp_path / "a.txt", 5), tmp_path / "b.txt"
    foreign.write_text("שלום עולם גדול.\n" * 500)
    assert "is too small" in xlnet_command("warmstart", input_glob=small, **flags, expect=2).err
    assert "unknown to the model" in xlnet_command("warmstart", input_glob=foreign, **flags, expect=2).err
    assert not flags["model_dir"].exists()


def test_a_folder_under_the_home_that_holds_a_model_is_refused_before_any_work(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_teacher(tmp_path / "taken")
    with pytest.raises(xlnet.InputError, match="no run of ours"):
        xlnet.warmstart(tmp_path / "unread", tmp_path / "unread.txt", model_dir="~/taken")


@pytest.mark.slow
def test_the_result_nears_the_teacher_and_is_a_model_like_any_other(xlnet_command, tmp_path):
    teacher, corpus = (
        write_teacher(tmp_path / "teacher", with_head=True),
        write_corpus(tmp_path / "a.txt", 1000),
    )
    folder, settings = tmp_path / "model", {"train_steps": 60, "train_batch_size": 8}
    model = xlnet.warmstart(teacher, corpus, model_dir=folder, eval_steps=10, **settings)
    scores = [json.loads(line) for line in (folder / "eval/metrics.jsonl").read_text().splitlines()]
    assert model.metrics["eval_unexplained_variance"] < 0.85 * scores[0]["eval_unexplained_variance"]
    described = json.loads((folder / "config.json").read_text())["task"]
    assert (described["teacher"], described["teacher_license"]) == (str(teacher), "mit")

    text = "the naïve cat sat on коврике."
    assert model.score(text).log_prob < 0
    assert model.fill("the cat <mask> on a mat.")
    for form in ("release", "huggingface"):
        xlnet_command("convert", input=folder, output=tmp_path / form, to=form)
        np.testing.assert_allclose(
            xlnet.load(tmp_path / form).embed(text).vector, model.embed(text).vector, atol=1e-5
        )
    xlnet_command(
        "prepare", input_glob=corpus, sp_path=folder / "spiece.model", save_dir=tmp_path, seq_len=32
    )
    more = {"init_checkpoint": folder, "record_info_dir": tmp_path, "train_steps": 2, "jit_compile": False}
    xlnet_command("pretrain", model_dir=tmp_path / "more", **more)

    write_teacher(teacher, with_head=True, seed=1)
    with pytest.raises(xlnet.InputError, match="is now another one in that place"):
        xlnet.warmstart(teacher, corpus, model_dir=folder, **settings)
