"""run_pretrain.py as its users meet it."""

import json
import math
import shutil

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers.pretraining_runs import TINY_RUN, as_arguments, metrics_of, prepare_records, weights_of
from tests.helpers.reference_cases import STORED
from xlnet import Estimator, Tokenizer, XLNet, expand_example, main, sample_permutation, tf_checkpoints
from xlnet.tasks.pretraining.task import PretrainingTask
from xlnet.training.task import InputContext


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    prepare_records(folder, seed=1, documents=6, split="dev")
    return prepare_records(folder)


@pytest.fixture(scope="module")
def trained(records, tmp_path_factory):
    """200 steps, compiled as users get them."""
    model_dir = tmp_path_factory.mktemp("model")
    flags = {"record_info_dir": records, "model_dir": model_dir, "learning_rate": 0.01, "warmup_steps": 20}
    flags |= {"train_steps": 200, "iterations": 50, "save_steps": 50, "max_save": 2, "jit_compile": True}
    assert main.run(["pretrain", *as_arguments(TINY_RUN | flags)]) == 0
    return model_dir


@pytest.fixture
def pretrain(xlnet_command, records, tmp_path):
    defaults = TINY_RUN | {"record_info_dir": records, "model_dir": tmp_path / "model", "train_steps": 2}
    return lambda *arguments, **flags: xlnet_command("pretrain", *arguments, **defaults | flags)


@pytest.mark.slow
def test_the_loss_falls_and_is_logged_with_the_rate_and_the_gradient_norm(trained):
    lines = metrics_of(trained)
    assert [line["step"] for line in lines] == [50, 100, 150, 200]
    assert all(set(line) == {"step", "loss", "learning_rate", "grad_norm", "seconds"} for line in lines)
    assert lines[-1]["loss"] < lines[0]["loss"] - 0.3
    assert lines[0]["learning_rate"] > lines[-1]["learning_rate"] > 0
    events = tf.compat.v1.train.summary_iterator(str(next(trained.glob("events.out.*"))))
    assert [event.step for event in events for value in event.summary.value if value.tag == "loss"] == [
        50,
        100,
        150,
        200,
    ]


@pytest.mark.slow
def test_the_run_leaves_a_self_contained_folder_and_its_newest_checkpoints(trained, tmp_path):
    assert list(tf_checkpoints.numbered(str(trained))) == [150, 200]
    for name in ("config.json", "weights.safetensors", "spiece.model"):
        shutil.copy(trained / name, tmp_path)
    tokenizer, backbone = Tokenizer.from_file(tmp_path / "spiece.model"), XLNet.from_pretrained(tmp_path)
    assert backbone.config.n_token == tokenizer.vocab_size == 200
    np.testing.assert_equal(weights_of(tmp_path), weights_of(trained / "model.ckpt-200"))


@pytest.mark.slow
def test_held_out_loss_and_perplexity_are_the_same_on_a_second_run(xlnet_command, trained, records):
    flags = {"model_dir": trained, "eval_record_info_dir": records, "jit_compile": False}
    first, second = (xlnet_command("pretrain", **flags).out for _ in range(2))
    results = json.loads((trained / "eval_results.json").read_text())
    assert first == second
    assert f"eval_loss {results['eval_loss']:.6f}" in first
    assert results["eval_loss"] < math.log(200) - 1
    assert results["eval_perplexity"] == pytest.approx(math.exp(results["eval_loss"]))
    assert results["global_step"] == 200


@pytest.mark.slow
@pytest.mark.eager
def test_held_out_losses_are_kept_once_for_each_step_across_a_resume(pretrain, tmp_path):
    pretrain(train_steps=4, eval_steps=2, save_steps=2, eval_batch_size=128)
    first = metrics_of(tmp_path / "model/eval")
    assert [line["step"] for line in first] == [2, 4]
    tf_checkpoints.remove(str(tmp_path / "model/model.ckpt-4"))
    pretrain(train_steps=4, eval_steps=3, save_steps=2, eval_batch_size=128)
    assert metrics_of(tmp_path / "model/eval")[::2] == first


@pytest.mark.eager
def test_training_uses_the_order_and_targets_that_a_plain_parse_shows(pretrain, records, monkeypatch):
    stored = {}
    for shard in (records / "tfrecords").glob("*.tfrecord*"):
        for record in tf.data.TFRecordDataset(str(shard)).as_numpy_iterator():
            features = tf.train.Example.FromString(record).features.feature
            ids, order, targets = (
                tuple(features[k].int64_list.value) for k in ("token_ids", "order", "targets")
            )
            stored[ids] = (order, targets)
    seen, loss = [], PretrainingTask.loss

    def watched_loss(self, batch, seed):
        arrays = [batch[name] for name in ("token_ids", "order", "targets")]
        tf.numpy_function(lambda *arrays: seen.extend(zip(*map(np.copy, arrays), strict=True)), arrays, [])
        return loss(self, batch, seed)

    monkeypatch.setattr(PretrainingTask, "loss", watched_loss)
    pretrain()
    assert len(seen) == 8
    for ids, order, targets in seen:
        assert stored[tuple(ids)] == (tuple(order), tuple(targets[targets >= 0]))


@pytest.mark.eager
def test_memory_is_carried_from_step_to_step(pretrain, tmp_path):
    losses = {}
    for mem_len in (0, 12):
        pretrain(
            model_dir=tmp_path / str(mem_len), mem_len=mem_len, iterations=1, init_std=0.3, learning_rate=0
        )
        losses[mem_len] = [line["loss"] for line in metrics_of(tmp_path / str(mem_len))]
    assert losses[0][0] == pytest.approx(losses[12][0], abs=1e-5)  # unfilled memory is hidden
    assert abs(losses[0][1] - losses[12][1]) > 1e-3


@pytest.mark.slow
@pytest.mark.eager
def test_a_warm_start_takes_the_architecture_and_weights_of_its_model(
    xlnet_command, trained, records, tmp_path
):
    flags = {
        "init_checkpoint": trained / "latest",
        "train_steps": 1,
        "learning_rate": 0,
        "jit_compile": False,
    }
    xlnet_command("pretrain", record_info_dir=records, model_dir=tmp_path, **flags)
    np.testing.assert_equal(weights_of(tmp_path), weights_of(trained))


@pytest.mark.slow
def test_records_of_two_corpora_are_both_trained_on(pretrain, tmp_path, monkeypatch):
    inputs = []
    monkeypatch.setattr(
        Estimator,
        "train",
        lambda self, data, *_, **__: inputs.append(self.task.batches(data, InputContext("train"))),
    )
    one, other = (
        prepare_records(tmp_path, seed, documents=4, save_dir=tmp_path / str(seed)) for seed in (2, 3)
    )
    pretrain(record_info_dir=one)
    pretrain(record_info_dir=f"{one},{other}")
    first, both = (
        {
            row.tobytes()
            for batch in data.read(batch_size=2, slots=range(2), start_step=0, seed=0).take(data.size)
            for row in batch["token_ids"].numpy()
        }
        for data in inputs
    )
    assert first < both
    assert len(both) == inputs[1].size


@pytest.mark.slow
@pytest.mark.eager
def test_bi_data_needs_an_even_number_of_rows_a_replica(pretrain):
    assert "even number of examples, not 3" in pretrain(train_batch_size=6, num_core_per_host=2, expect=2).err
    assert "Global batch 4: 2 examples a replica" in pretrain(train_batch_size=4, num_core_per_host=2).err


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"seq_len": 64}, "Sought seq_len 64, but the nearest records in"),
        ({"record_info_dir": STORED / "huggingface"}, "No records in"),
        ({"n_token": 100}, "n_token is 100, but the records have 200"),
        ({"init_checkpoint": STORED / "model/pretrain"}, "n_layer is 1 in the flags, but 2 for the starting"),
        ({"init_checkpoint": STORED / "model/pretrain", "n_layer": 2}, "n_token is 40"),
        ({"init_checkpoint": STORED / "absent.ckpt"}, "neither a folder nor a checkpoint"),
        ({"d_model": 15}, "must be even"),
        ({"dropout": 1}, "dropout is 1.0"),
        ({"train_steps": 0}, "--train_steps or --num_train_epochs, above 0"),
        ({"grad_accum_steps": 3}, "doesn't divide the 4 examples"),
        ({"do_eval": True, "eval_batch_size": 3}, "even number of examples"),
        ({"lerning_rate": 1}, "Did you mean: learning_rate"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(pretrain, tmp_path, flags, complaint):
    assert complaint in pretrain(expect=2, **flags).err
    assert not (tmp_path / "model").exists()


@pytest.mark.slow
def test_a_finished_model_is_not_overwritten(pretrain, trained, tmp_path):
    shutil.copytree(trained, tmp_path / "model", ignore=shutil.ignore_patterns("model.ckpt*"))
    assert "no run of ours to resume or to overwrite" in pretrain(expect=2).err
    np.testing.assert_equal(weights_of(tmp_path / "model"), weights_of(trained))


@pytest.mark.slow
def test_every_flag_of_the_release_is_accepted(pretrain):
    flags = """
        --nouse_tpu --tpu_zone=z --gcp_project=p --tpu_job_name=j --tpu= --master= --num_hosts=1
        --num_core_per_host=1 --iterations=1 --init_checkpoint= --save_steps=1 --max_save=1
        --learning_rate=1e-3 --warmup_steps=1 --decay_method=cos --min_lr_ratio=0.1 --clip=0.5
        --weight_decay=0.01 --adam_epsilon=1e-6 --dropout=0.1 --dropatt=0.1 --clamp_len=8
        --summary_type=last --use_bfloat16 --init=uniform --init_std=0.1 --init_range=0.05 --uncased=False
        --num_passes=1 --track_mean --seq_len=32 --reuse_len=16 --perm_size=8 --num_predict=5 --bi_data
        --mask_alpha=6 --mask_beta=1 --same_length=False --n_token=200 --d_embed=16 --untie_r
        --ff_activation=gelu"""
    log = pretrain(*flags.split()).err
    assert "--d_embed has no effect" in log
    assert "new ones are drawn with perm_size 8" in log


def test_users_own_ids_become_masks_and_targets_inside_tf_data(records):
    tokenizer = Tokenizer.from_file(records / "tfrecords/spiece.model")
    ids = tokenizer.encode("The quiet cat watches the river again. The golden dog finds the garden again.")
    dataset = tf.data.Dataset.from_tensors(ids).map(
        lambda ids: expand_example(sample_permutation(ids, tokenizer, seed=[1, 2], num_predict=3))
    )
    example = next(dataset.as_numpy_iterator())
    positions = example["target_mapping"].argmax(axis=1)
    assert example["target"].tolist() == [ids[position] for position in positions]
    assert example["perm_mask"][positions, positions].tolist() == [1, 1, 1]
