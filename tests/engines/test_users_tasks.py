"""Users' own tasks on JAX: those in Keras ops train, and those that call TensorFlow are told what to change."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import xlnet
from tests.helpers.docs import blocks
from tests.helpers.linear_task import DATA, LinearTask, TensorFlowLinearTask
from tests.helpers.pretraining_runs import metrics_of
from xlnet import tf_checkpoints

pytestmark = pytest.mark.jax


def train(task, model_dir, data=DATA, **settings):
    estimator = xlnet.Estimator(
        task, xlnet.RunConfig(model_dir=model_dir, iterations=5, num_core_per_host=2, **settings)
    )
    estimator.train(task.input(data, batch_size=2), xlnet.OptimizerConfig(learning_rate=0.02, train_steps=40))
    return estimator


@pytest.mark.slow
def test_the_task_of_the_docs_learns(pretrained, tmp_path):
    (source,) = (block for block in blocks("python.md", "python") if "class Capitals" in block)
    assert "tensorflow" not in source
    exec(source, names := {"__name__": "__main__"})
    task, texts = (
        names["Capitals"].from_pretrained(pretrained, max_seq_length=16),
        ["The cat sat.", "The dog ran."],
    )
    assert train(task, tmp_path, texts).predict(task.input(["the cat ran."], batch_size=2)) == [
        "The cat ran."
    ]


class CallsTensorFlow(LinearTask):
    def loss(self, batch, seed):
        return tf.reduce_sum(self.infer(batch)["logits"]), 1


class AssignsItsWeights(LinearTask):
    def loss(self, batch, seed):
        self.w.assign(self.w / 2)
        return super().loss(batch, seed)


class DropsOutByItself(LinearTask):
    def build(self, dtype_policy):
        self.dropout = keras.layers.Dropout(0.5)
        return super().build(dtype_policy)

    def loss(self, batch, seed):
        return super().loss(batch | {"x": self.dropout(batch["x"], training=True)}, seed)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (
            CallsTensorFlow,
            r"test_users_tasks.py:\d+: loss calls TensorFlow.*keras.ops.*KERAS_BACKEND=tensorflow",
        ),
        (TensorFlowLinearTask, "must return keras.Variables"),
        (DropsOutByItself, "reads the variable .*seed_generator"),
        (AssignsItsWeights, "changes a variable"),
    ],
)
def test_what_jax_can_not_run_is_refused_before_a_step(tmp_path, task, message):
    with pytest.raises(xlnet.InputError, match=message):
        train(task(), tmp_path)
    assert not tf_checkpoints.numbered(str(tmp_path))


def test_integers_past_32_bits_are_refused(tmp_path):
    with pytest.raises(xlnet.InputError, match=f"id holds {2**40}"):
        train(LinearTask(), tmp_path, DATA | {"id": np.full(50, 2**40)})


def test_a_mistake_of_another_kind_keeps_its_own_error(tmp_path):
    with pytest.raises(KeyError, match="x"):
        train(LinearTask(), tmp_path, {"y": DATA["y"]})


def test_queued_steps_report_and_end_as_single_ones_do(tmp_path, monkeypatch):
    """A TPU is given several steps before the host waits for it."""
    expected = train(LinearTask(), tmp_path / "single").task.w.numpy()
    monkeypatch.setattr("xlnet.engines.jax.engine.JaxEngine.max_steps_per_call", 3)
    np.testing.assert_array_equal(train(LinearTask(), tmp_path / "queued").task.w.numpy(), expected)
    single, queued = ([line["loss"] for line in metrics_of(tmp_path / name)] for name in ("single", "queued"))
    assert queued == pytest.approx(single)
    with pytest.raises(xlnet.errors.DivergenceError, match="at step 1,"):
        train(LinearTask(), tmp_path / "diverged", DATA | {"y": DATA["y"] * np.nan})


def test_a_strategy_is_refused(tmp_path):
    with pytest.raises(xlnet.InputError, match="`strategy` is TensorFlow's"):
        train(LinearTask(), tmp_path, strategy=tf.distribute.get_strategy())


@pytest.mark.slow
def test_a_dry_run_plans_for_a_pod_and_a_real_one_needs_a_tpu(xlnet_command, tmp_path):
    from tests.helpers.jobs import job_flags

    flags = job_flags("pretrain", tmp_path) | {"train_batch_size": 64, "model_dir": tmp_path / "model"}
    assert "JAX finds no TPU" in xlnet_command("pretrain", "--use_tpu", expect=2, **flags).err
    shown = xlnet_command("pretrain", "--dry_run", "--use_tpu", "--shard_state", num_hosts=2, **flags).out
    assert "16 TPU on 2 hosts" in shown
    assert [line[:12] for line in shown.splitlines() if "unknown" in line] == ["budget in gb"]
    assert not (tmp_path / "model").exists()
