"""The three objectives and next-sentence prediction, on one small batch."""

import math

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tests.helpers.models import random_ids, tiny_config
from tests.helpers.trained_models import pretraining_task
from xlnet import Estimator, XLNetOptions
from xlnet.modeling.weights import named_weights
from xlnet.symbols import CLS_ID, MASK_ID, SEP_ID, SYMBOLS
from xlnet.tasks.pretraining import objectives
from xlnet.tasks.setup import ModelSetup
from xlnet.training.config import RunConfig
from xlnet.training.optimizer import OptimizerConfig
from xlnet.training.train_step import TrainStep

LENGTH, REUSED, TARGETS = 12, 6, [1, 2, 4, 7, 9, -1]
SETTINGS = [{"objective": name} for name in objectives.OBJECTIVES] + [{"next_sentence": True}]


def make_batch(rows=4):
    rng, token_ids = np.random.default_rng(0), random_ids(rows, LENGTH)
    token_ids[:, [8, 10, 11]] = SEP_ID, SEP_ID, CLS_ID
    return {
        "token_ids": token_ids,
        "segment_ids": np.int32([[0] * 9 + [1, 1, 2]] * rows),
        "order": np.int32(
            [[*rng.permutation(REUSED), *rng.permutation(LENGTH - REUSED)] for _ in range(rows)]
        ),
        "targets": np.int32([TARGETS] * rows),
        "is_next": np.arange(rows, dtype="int32") % 2,
        "follows_last_step": np.ones(rows, bool),
    }


def tensors(batch):
    return {name: tf.constant(array) for name, array in batch.items()}


def make_task(n_layer=2, init_std=0.3, **settings):
    keras.utils.set_random_seed(0)
    options = XLNetOptions(dropout=0, dropatt=0, mem_len=6, reuse_len=REUSED, init_std=init_std)
    return pretraining_task(ModelSetup(tiny_config(n_layer=n_layer), options), **settings)


def built(**settings):
    task = make_task(**settings)
    task.build("float32")
    return task


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_each_loss_is_the_one_worked_out_by_hand(settings):
    """With every weight 0, a piece's logit is its bias. Piece 20 gets 1/2, and the other 39 share the rest."""
    task = built(n_layer=1, **settings)
    weights = named_weights(task.model)
    for variable in weights.values():
        variable.assign(np.zeros(variable.shape))
    weights["lm/bias"].assign(np.where(np.arange(40) == 20, math.log(39), 0))
    batch = make_batch(rows=2)
    batch["token_ids"][:, [0, 1, 2, 3, 4, 5, 6, 7, 9]] = 20, 20, 20, 20, 30, 30, 30, 30, 30
    if settings.get("objective") == "autoregressive":  # all but the first piece and the symbols
        expected, count = (3 * math.log(2) + 5 * math.log(78)) / 8, 16
    else:
        expected, count = (2 * math.log(2) + 3 * math.log(78)) / 5, 10
    if "next_sentence" in settings:  # it gives "next" 3/4, and one row of the two is
        weights["next_sentence/bias"].assign([0, math.log(3)])
        expected += (math.log(4) + math.log(4 / 3)) / 2
    loss = task.loss(tensors(batch), None)
    assert (loss.size, float(loss.total / loss.size)) == (count, pytest.approx(expected, abs=1e-5))


def who_moves_whom(task):
    """[T, slots]: whether another piece at a position changes the logits of a slot. Also for the memory."""
    batch = {name: np.repeat(array, LENGTH + 1, axis=0) for name, array in make_batch(rows=1).items()}
    ids = batch["token_ids"][0]
    batch["token_ids"][1 + np.arange(LENGTH), np.arange(LENGTH)] = np.where(ids < 9, ids, 9 + (ids - 8) % 31)
    lm_inputs = objectives.OBJECTIVES[task.objective](tensors(batch), 40)
    summary = {"summary_position": np.full((LENGTH + 1, 1), LENGTH - 1)} if task.next_sentence else {}
    outputs = task.model(lm_inputs.inputs | {"segment_ids": batch["segment_ids"]} | summary)
    logits, memory = outputs["logits"].numpy(), outputs["memory"][-1].numpy()
    moved = np.abs(logits[1:] - logits[0]).max(axis=-1) > 1e-5
    return (
        moved,
        np.abs(memory[1:] - memory[0]).max(axis=(1, 2)) > 1e-5,
        lm_inputs.inputs["token_ids"].numpy()[0] == ids,
    )


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_no_objective_sees_its_own_targets_now_or_through_the_memory(settings):
    moved, moves_memory, is_unchanged = who_moves_whom(built(**settings))
    assert moves_memory[0]
    assert not moves_memory[REUSED:].any()  # those pieces are the next window's
    if settings.get("objective") == "autoregressive":
        assert not np.tril(moved, -1).any()  # slot t predicts the piece at t + 1
        assert moved[0].all()
        return
    own = moved[TARGETS[:-1], range(len(TARGETS) - 1)]
    if settings.get("objective") == "denoising":
        assert own.tolist() == is_unchanged[TARGETS[:-1]].tolist()
        assert not own.all()
        assert not moved[[target for target in TARGETS[:-1] if not is_unchanged[target]]].any()
    else:
        assert not own.any()
        assert moved[TARGETS[:-1]].any()  # but later targets see earlier ones
    assert moved[5, 0]  # and the text to their right


def test_denoising_masks_eight_targets_in_ten_replaces_one_and_keeps_one():
    batch = make_batch(rows=4000)
    corrupted = objectives.denoising(tensors(batch), 32_000).inputs["token_ids"].numpy()
    is_target = np.isin(range(LENGTH), TARGETS)
    assert (corrupted == batch["token_ids"])[:, ~is_target].all()
    is_masked, is_kept = (
        corrupted[:, is_target] == other for other in (MASK_ID, batch["token_ids"][:, is_target])
    )
    assert_allclose([is_masked.mean(), is_kept.mean()], [0.8, 0.1], atol=0.01)
    assert abs(np.corrcoef(is_masked[:, 0], is_masked[:, 1])[0, 1]) < 0.05
    replaced = corrupted[:, is_target][~is_masked & ~is_kept]
    assert len(SYMBOLS) <= replaced.min() < 500 < 31_500 < replaced.max() < 32_000

    some = {name: array[7:9] for name, array in batch.items()}
    assert (objectives.denoising(tensors(some), 32_000).inputs["token_ids"].numpy() == corrupted[7:9]).all()


def test_the_summary_is_the_content_streams_vector_and_changes_no_target():
    task, batch = built(next_sentence=True), tensors(make_batch())
    inputs = objectives.OBJECTIVES[task.objective](batch, 40).inputs
    outputs = task.model(inputs | {"summary_position": np.full((4, 1), LENGTH - 1)})
    content = task.model.backbone({name: inputs[name] for name in ("token_ids", "order")})["hidden"]
    assert_allclose(outputs["summary"], content[:, -1], atol=1e-5)
    assert_allclose(
        outputs["hidden"], task.model.backbone(inputs | task.model.query_stream(inputs))["hidden"], atol=1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize("settings", SETTINGS[1:], ids=str)
def test_each_new_objective_overfits_a_batch(settings):
    task, batch = make_task(n_layer=1, init_std=0.1, **settings), tensors(make_batch())
    batch["follows_last_step"] = tf.zeros(4, bool)
    run = Estimator(task, RunConfig(jit_compile=False)).run
    step = TrainStep(task, OptimizerConfig(learning_rate=0.02, train_steps=300, min_lr_ratio=0), run, 4)
    for number in range(300):
        step(iter([batch]), number)
    metrics = task.metrics(None, {name: value.numpy() for name, value in task.infer(batch).items()})
    assert metrics["eval_loss"] < 0.1
    assert metrics.get("eval_next_sentence_accuracy") == (1 if "next_sentence" in settings else None)
