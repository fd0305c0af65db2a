"""The same result on any number of devices, and with any saving of memory."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers.jobs import COMMANDS, job_flags, results_of
from tests.helpers.models import random_ids, tiny_language_model
from tests.helpers.networks import skip_without_private_networks
from tests.helpers.pretraining_runs import as_arguments, metrics_of, weights_of
from xlnet import main, tf_checkpoints

pytestmark = pytest.mark.slow

# Adam divides by a gradient's own size, which would magnify the rounding in gradients near zero.
STEADY = {"adam_epsilon": 1e-2, "eval_batch_size": 8, "save_steps": 5, "dropout": 0.1, "dropatt": 0.1}
BATCH = 8


def run(command, flags, model_dir, devices=1, **more):
    batch = BATCH if command == "pretrain" else BATCH // devices  # the fine-tuners count rows a device
    flags = flags | STEADY | {"model_dir": model_dir, "num_core_per_host": devices, "train_batch_size": batch}
    assert main.run([command, *as_arguments(flags | more)]) == 0
    return model_dir


@pytest.fixture(scope="module")
def baselines(tmp_path_factory):
    made = {}

    def baseline(command):
        if command not in made:
            folder = tmp_path_factory.mktemp(command)
            flags = job_flags(command, folder)
            made[command] = flags, run(command, flags, folder / "model")
        return made[command]

    return baseline


def scores_of(model_dir):
    return {name: value for name, value in results_of(model_dir).items() if isinstance(value, int | float)}


def assert_same_weights(model_dir, expected_dir):
    weights, expected, halfway = map(weights_of, (model_dir, expected_dir, expected_dir / "model.ckpt-5"))
    assert max(np.abs(expected[name] - halfway[name]).max() for name in expected) > 1e-3
    for name in expected:
        np.testing.assert_allclose(weights[name], expected[name], atol=1e-5, rtol=0, err_msg=name)


@pytest.mark.parametrize(
    ("command", "devices", "micro_batches"),
    # The next test pretrains on two and four devices, and the one of recomputing has a classifier on two.
    [
        ("pretrain", 1, 4),
        *((command, 2, 2) for command in COMMANDS if command not in ("pretrain", "classifier")),
        ("classifier", 4, 1),
    ],
)
def test_devices_and_micro_batches_change_neither_weights_nor_scores(
    baselines, tmp_path, command, devices, micro_batches
):
    flags, expected = baselines(command)
    is_scored = micro_batches == 1  # evaluation has no micro-batches
    run(command, flags, tmp_path, devices, grad_accum_steps=micro_batches, do_eval=is_scored)
    assert_same_weights(tmp_path, expected)
    if is_scored:
        assert scores_of(tmp_path) == pytest.approx(scores_of(expected), abs=1e-4)


def test_a_run_saved_on_two_replicas_resumes_on_four_with_each_rows_memory(baselines, tmp_path):
    flags, expected = baselines("pretrain")
    run("pretrain", flags, tmp_path, devices=2, grad_accum_steps=2, jit_compile=True, do_eval=False)
    assert_same_weights(tmp_path, expected)
    memory, expected_memory = (
        tf_checkpoints.read(f"{f}/model.ckpt-5")["state/memory_0"] for f in (tmp_path, expected)
    )
    np.testing.assert_allclose(memory, expected_memory, atol=1e-5)
    assert len({row.tobytes() for row in memory}) == BATCH
    tf_checkpoints.remove(f"{tmp_path}/model.ckpt-10")
    (tmp_path / "weights.safetensors").unlink()
    run("pretrain", flags, tmp_path, devices=4)
    assert_same_weights(tmp_path, expected)
    assert scores_of(tmp_path) == pytest.approx(scores_of(expected), abs=1e-4)


def test_two_worker_processes_reach_the_same_weights_and_only_the_chief_writes(baselines, tmp_path):
    # A worker's server listens on every interface, so both get a network of their own with only loopback.
    skip_without_private_networks()
    flags, expected = baselines("pretrain")
    flags = flags | STEADY | {"train_batch_size": BATCH}
    launcher = """if True:
        import fcntl, json, multiprocessing, os, socket, struct, sys
        fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # brings loopback up
        cluster = {"worker": ["127.0.0.1:20001", "127.0.0.1:20002"]}
        from xlnet.run_pretrain import COMMAND

        def work(index):
            os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            sys.exit(COMMAND.run([*sys.argv[2:], f"--model_dir={sys.argv[1]}/{index}"]))

        workers = [multiprocessing.get_context("fork").Process(target=work, args=[index]) for index in (0, 1)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(200)
            worker.kill()
        sys.exit(any(worker.exitcode != 0 for worker in workers))
    """
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    command = ["unshare", "-rn", sys.executable, "-c", launcher, tmp_path, *as_arguments(flags)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "4 examples a replica on 2" in done.stderr
    assert_same_weights(tmp_path / "0", expected)
    assert scores_of(tmp_path / "0") == pytest.approx(scores_of(expected), abs=1e-4)
    assert not (tmp_path / "1").exists()


@pytest.mark.eager
def test_each_example_has_its_own_dropout_on_any_replica_and_in_any_micro_batch(baselines, tmp_path):
    flags, _ = baselines("pretrain")
    run("pretrain", flags, tmp_path, 2, grad_accum_steps=2, dropout=0.5, train_steps=1, do_eval=False)
    dropped = tf_checkpoints.read(f"{tmp_path}/model.ckpt-1")["state/memory_0"] == 0
    assert dropped.mean() == pytest.approx(0.5, abs=0.05)
    assert len({row.tobytes() for row in dropped}) == BATCH


def test_recomputing_changes_no_gradient_with_dropout_on():
    inputs = {"token_ids": random_ids(2, 6), "order": np.tile([0, 2, 0, 0, 1, 3], (2, 1))}
    inputs |= {"positions": np.tile([1, 4], (2, 1)), "segment_ids": np.tile([0, 0, 0, 1, 1, 1], (2, 1))}
    inputs["memory"] = [np.ones((2, 3, 16), "float32")] * 2

    def gradients(recompute):
        model = tiny_language_model(dropout=0.3, dropatt=0.3, reuse_len=3, recompute=recompute)

        @tf.function(autograph=False)
        def differentiate(inputs, seed):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(model(inputs, seed=seed)["logits"]))
            return tape.gradient(loss, model.trainable_weights)

        graph = differentiate.get_concrete_function(inputs, tf.constant(1)).graph
        return differentiate(inputs, tf.constant(1)), sum(
            op.type == "Softmax" for op in graph.get_operations()
        )

    (plain, softmaxes), (recomputed, more_softmaxes) = gradients(False), gradients(True)
    assert more_softmaxes == 2 * softmaxes
    for expected, gradient in zip(plain, recomputed, strict=True):
        np.testing.assert_allclose(gradient, expected, atol=1e-6)


def test_recomputing_works_on_replicas(baselines, tmp_path):
    flags, expected = baselines("classifier")
    assert_same_weights(
        run("classifier", flags, tmp_path, 2, recompute=True, grad_accum_steps=2, do_eval=False), expected
    )


def test_float16_skips_steps_that_overflow_and_ends_near_float32(baselines, tmp_path, monkeypatch):
    monkeypatch.setattr("xlnet.training.loss_scale.INITIAL_SCALE", 2.0**16)
    flags, expected = baselines("pretrain")
    run("pretrain", flags, tmp_path, precision="float16", iterations=1, do_eval=False)
    skipped = sum(line["grad_norm"] is None for line in metrics_of(tmp_path))
    assert 0 < skipped < 8
    assert tf_checkpoints.read(f"{tmp_path}/model.ckpt-10")["loss_scale/scale"] == 2.0 ** (16 - skipped)
    assert np.mean([line["loss"] for line in metrics_of(tmp_path)]) == pytest.approx(
        metrics_of(expected)[0]["loss"], abs=0.15
    )
    assert all(np.isfinite(array).all() for array in weights_of(tmp_path).values())
