"""The TPU path under TensorFlow's own strategy and bridge. No test builds a real resolver."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers.finetuning_runs import QUICK, write_pretrained
from tests.helpers.jobs import MAIN_TASKS, TASKS, job_flags, results_of, taken_by
from tests.helpers.networks import skip_without_private_networks
from tests.helpers.pretraining_runs import as_arguments, metrics_of, weights_of
from tests.helpers.tpu.stand_in import StandInTPU
from xlnet import engines, tf_checkpoints
from xlnet.engines.base import host_slots
from xlnet.engines.config import DeviceConfig
from xlnet.tasks.classification.task import ClassificationTask
from xlnet.training.config import RunConfig

pytestmark = pytest.mark.slow

# Adam divides by a gradient's own size, which would magnify the rounding in gradients near zero.
RUN = {"train_steps": 7, "iterations": 2, "save_steps": 3, "adam_epsilon": 1e-2, "eval_batch_size": 4}
RUN |= {"train_batch_size": 8}
DROPOUT = {"dropout": 0.1, "dropatt": 0.1}


@pytest.fixture
def tpu(monkeypatch):
    monkeypatch.delenv("TPU_NAME", raising=False)
    with StandInTPU().plugged_in() as stand_in:
        yield stand_in


def task_flags(task, folder):
    command, own_flags = TASKS[task]
    flags = job_flags(command, folder) | RUN | own_flags(folder)
    predicting = {} if command == "pretrain" else {"do_predict": True, "predict_batch_size": 4}
    return command, taken_by(command, flags | predicting)


def copy_at_step_3(finished, model_dir):
    later = shutil.ignore_patterns("*ckpt-[67]*", "weights.*", "eval*", "predictions", "*.tfevents.*")
    return shutil.copytree(finished, model_dir, ignore=later)


def words_and_numbers(folder):
    for path in sorted(folder.rglob("*.*")):
        for word in path.read_text().translate(str.maketrans("[],", "   ")).split():
            try:
                yield float(word)
            except ValueError:
                yield word


def assert_same_run(model_dir, expected):
    assert list(tf_checkpoints.numbered(str(model_dir))) == [3, 6, 7]
    weights, early = weights_of(model_dir), weights_of(expected / "model.ckpt-3")
    assert max(np.abs(weights[name] - early[name]).max() for name in weights) > 1e-3
    saved, expected_saved = (tf_checkpoints.read(f"{f}/model.ckpt-7") for f in (model_dir, expected))
    assert saved.keys() == expected_saved.keys()
    for name, array in expected_saved.items():
        if np.asarray(array).dtype == "float32":  # the weights, Adam's moments and the memory
            np.testing.assert_allclose(saved[name], array, atol=1e-5, rtol=0, err_msg=name)
    losses, expected_losses = (
        {line["step"]: line["loss"] for line in metrics_of(f)} for f in (model_dir, expected)
    )
    assert losses == pytest.approx(expected_losses, abs=1e-5)
    scores, expected_scores = (
        {name: value for name, value in results_of(f).items() if isinstance(value, int | float)}
        for f in (model_dir, expected)
    )
    assert scores == pytest.approx(expected_scores, abs=1e-4, rel=1e-5)


@pytest.mark.parametrize(
    ("flags", "name"),
    [({}, "local"), ({"tpu": "pod"}, "pod"), ({"master": "grpc://worker"}, "grpc://worker")],
)
def test_the_connection_calls_come_in_the_documented_order(tpu, flags, name):
    connected = engines.connect(DeviceConfig(use_tpu=True, tpu_zone="z", gcp_project="p", **flags))
    assert (connected.kind, connected.replicas) == ("TPU", 2)
    assert type(connected.strategy) is tf.distribute.TPUStrategy
    resolver = connected.strategy.cluster_resolver
    assert tpu.calls == [
        ("TPUClusterResolver", (), {"tpu": name, "zone": "z", "project": "p"}),
        ("experimental_connect_to_cluster", (resolver,), {}),
        ("initialize_tpu_system", (resolver,), {}),
        ("TPUStrategy", (connected.strategy, resolver), {}),
    ]


def test_the_memory_is_scattered_gathered_and_cleared_on_the_cores(tpu):
    state = engines.connect(DeviceConfig(use_tpu=True)).recurrent_state({"memory": tf.zeros([2, 3])})
    memory = np.arange(12, dtype="float32").reshape(4, 3)
    state.scatter({"memory": memory})
    np.testing.assert_array_equal(state.gather()["memory"], memory)
    state.clear()
    assert not state.gather()["memory"].numpy().any()


@pytest.mark.parametrize("jit_compile", [None, False, True])
def test_the_bridge_accepts_a_replicas_work_whatever_jit_compile_says(tpu, jit_compile):
    run = RunConfig(use_tpu=True, jit_compile=jit_compile)
    connected, square = run.connect(), run.connect().compile_part(tf.square)

    def on_replica(x):
        return square(x)

    @tf.function
    def step(x):
        return connected.strategy.reduce("sum", connected.strategy.run(on_replica, (x,)), axis=None)

    assert step(tf.constant(3.0)) == 18


@pytest.mark.parametrize("task", TASKS)
def test_a_task_trains_resumes_evaluates_and_predicts_as_on_the_cpu(xlnet_command, tmp_path, task):
    """The CPU's run takes the model's branches for a CPU, and the TPU's those for accelerators."""
    command, flags = task_flags(task, tmp_path)
    expected, model_dir = tmp_path / "cpu", tmp_path / "tpu"
    xlnet_command(command, model_dir=expected, **flags)
    copy_at_step_3(expected, model_dir)
    with StandInTPU().plugged_in() as tpu:
        assert "Resuming from step 3" in xlnet_command(command, "--use_tpu", model_dir=model_dir, **flags).err
    assert sum("many_steps" in name for name in tpu.programs) == 1
    assert_same_run(model_dir, expected)
    if flags.get("do_predict"):
        predictions = list(words_and_numbers(model_dir / "predictions"))
        assert predictions
        assert predictions == pytest.approx(list(words_and_numbers(expected / "predictions")), abs=1e-4)


# "fast" has the permutation objective. engines/test_lowering.py has the variants' losses in bfloat16 too.
@pytest.mark.parametrize("task", ["fast", *MAIN_TASKS[1:], "long_text", "lora", "warm_start"])
def test_a_task_runs_in_bfloat16_with_dropout_accumulation_and_recomputation(
    xlnet_command, tpu, tmp_path, task
):
    command, flags = task_flags(task, tmp_path)
    flags |= DROPOUT | {
        "precision": "bfloat16",
        "grad_accum_steps": 2,
        "recompute": True,
        "weight_decay": 0.01,
    }
    flags |= {"n_layer": 1} if task == "fast" else {}  # the test above has its depth
    xlnet_command(command, "--use_tpu", model_dir=tmp_path / "model", **taken_by(command, flags))
    assert [line["step"] for line in metrics_of(tmp_path / "model")] == [2, 4, 6, 7]
    assert sum("many_steps" in name or "one_step" in name for name in tpu.programs) == 2
    assert "NaN" not in json.dumps(results_of(tmp_path / "model"))


def test_pretraining_on_a_pod_of_two_hosts_resumes_and_matches_the_cpu(xlnet_command, tmp_path):
    skip_without_private_networks()
    command, flags = task_flags("permutation", tmp_path)
    flags |= DROPOUT | {"train_batch_size": 16, "eval_batch_size": 8, "grad_accum_steps": 2}
    expected, model_dir = tmp_path / "cpu", tmp_path / "pod"
    xlnet_command(command, model_dir=expected, **flags)

    arguments = [
        command,
        "--use_tpu",
        *as_arguments(flags | {"model_dir": copy_at_step_3(expected, model_dir)}),
    ]
    launcher = ["unshare", "-rn", sys.executable, "-m", "tests.helpers.tpu.stand_in", "2"]
    done = subprocess.run([*launcher, *arguments], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert "4 examples a replica on 4 TPU" in done.stderr
    assert "Resuming from step 3" in done.stderr
    assert_same_run(model_dir, expected)


def _with_a_part_that_must_not_compile(x):
    return tf.function(tf.square, jit_compile=False)(x)


def _with_a_string(x):
    return tf.strings.length(tf.strings.as_string(x))


def _with_a_dtype_that_has_no_kernel(x):
    return tf.raw_ops.Add(x=tf.cast(x, tf.complex128), y=tf.constant(1j))


def _with_a_shape_that_depends_on_values(x):
    return tf.reduce_sum(tf.boolean_mask(x, x > 0))


def _with_a_dynamic_shape(x):
    return tf.reduce_sum(x)


@pytest.mark.parametrize(
    ("work", "complaint"),
    [
        (_with_a_part_that_must_not_compile, "_XlaMustCompile"),
        (_with_a_string, "AsString"),
        (_with_a_dtype_that_has_no_kernel, "no kernel"),
        (_with_a_shape_that_depends_on_values, "not static"),
        (_with_a_dynamic_shape, "not static"),
    ],
)
def test_the_stand_in_refuses_what_a_tpu_would(tpu, work, complaint):
    strategy = engines.connect(DeviceConfig(use_tpu=True)).strategy

    @tf.function(input_signature=[tf.TensorSpec([None if work is _with_a_dynamic_shape else 2])])
    def step(x):
        return strategy.run(work, (x,))

    with pytest.raises((AssertionError, tf.errors.OpError), match=complaint):
        step(tf.ones(2))


def test_off_a_tpu_a_step_is_traced_once_for_each_length(xlnet_command, monkeypatch, tmp_path):
    lengths, loss = [], ClassificationTask.loss

    def note_length(task, batch, *others):
        lengths.append(batch["token_ids"].shape[1])
        return loss(task, batch, *others)

    monkeypatch.setattr(ClassificationTask, "loss", note_length)
    (tmp_path / "rows.tsv").write_text("".join(f"The cat{'.' * dots}\t{dots % 2}\n" for dots in range(20)))
    flags = QUICK | {
        "init_checkpoint": write_pretrained(tmp_path / "start"),
        "train_file": tmp_path / "rows.tsv",
    }
    flags |= {
        "bucket_lengths": "16,32",
        "train_batch_size": 1,
        "train_steps": 40,
        "label_column": 2,
        "text_column": 1,
    }
    xlnet_command("classifier", model_dir=tmp_path / "model", **flags)
    assert sorted(lengths) == [16, 32]


def test_in_the_papers_shape_each_batch_slot_belongs_to_one_host():
    hosts = [host_slots(8192, host, 64) for host in range(64)]
    assert [row for rows in hosts for row in rows] == list(range(8192))
    assert {len(rows) for rows in hosts} == {128}


def test_a_dry_run_plans_the_papers_shape_without_connecting_or_writing(xlnet_command, tpu, tmp_path):
    flags = job_flags("pretrain", tmp_path) | {
        "train_batch_size": 8192,
        "num_hosts": 64,
        "num_core_per_host": 8,
    }
    shown = xlnet_command("pretrain", "--dry_run", "--use_tpu", model_dir=tmp_path / "model", **flags).out
    plan = {line[:26].strip(): line[26:] for line in shown.splitlines()}
    assert (plan["devices"], plan["examples per host"], plan["examples per replica"]) == (
        "512 TPU on 64 hosts",
        "128",
        "16",
    )
    assert float(plan["estimated gb per replica"]) < 0.1
    assert float(plan["passes over the data"]) > 100
    assert not tpu.calls
    assert not (tmp_path / "model").exists()


def test_a_dry_run_finds_what_the_real_run_would_refuse(xlnet_command, tpu, tmp_path):
    flags = job_flags("classifier", tmp_path) | {"model_dir": tmp_path / "model", "train_batch_size": 12}
    assert "multiple of 8" in xlnet_command("classifier", "--dry_run", "--use_tpu", expect=2, **flags).err
    (flags["init_checkpoint"] / "weights.safetensors").write_bytes(b"?")
    assert "damaged" in xlnet_command("classifier", "--dry_run", expect=2, **flags).err
    assert not (tmp_path / "model").exists()
