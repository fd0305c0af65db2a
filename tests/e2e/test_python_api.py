"""Training from Python: the same runs as from flags, and the task of one's own that docs/python.md shows."""

import shutil

import numpy as np
import pytest
import tensorflow as tf

import xlnet
from tests.helpers.docs import own_task
from tests.helpers.models import tiny_config
from tests.helpers.pretraining_runs import EXACT, TINY_RUN, prepare_records, weights_of
from tests.helpers.tpu.stand_in import StandInTPU
from xlnet.tasks import classification, pretraining

pytestmark = pytest.mark.slow

SCHEDULE = {"learning_rate": 0.01, "train_steps": 6}


def classifier(folder, pretrained):
    (table := folder / "train.csv").write_text("text,label\n" + "The cat sat.,a\nThe dog ran off.,b\n" * 5)
    train = classification.read(table)
    task = classification.Task.from_pretrained(pretrained, labels=train.labels, max_seq_length=8)
    flags = {"init_checkpoint": pretrained, "train_file": table, "max_seq_length": 8, "train_batch_size": 4}
    return task, train, flags


def pretrain(folder, _):
    records = pretraining.read(prepare_records(folder, documents=8), split="train")
    task = pretraining.Task(tiny_config(n_token=200, n_layer=1), records, mem_len=12)
    flags = {"record_info_dir": folder / "records", "ff_activation": "gelu", "untie_r": True}
    return task, records, TINY_RUN | EXACT | flags


def at_step_3(finished, folder):
    return shutil.copytree(finished, folder, ignore=shutil.ignore_patterns("*ckpt-6*", "weights.*"))


@pytest.mark.parametrize("job", [classifier, pretrain])
def test_python_and_flags_give_the_same_weights_and_resume_each_other(
    xlnet_command, pretrained, tmp_path, job
):
    task, data, flags = job(tmp_path, pretrained)

    def from_python(model_dir):
        estimator = xlnet.Estimator(task, xlnet.RunConfig(model_dir=model_dir, save_steps=3))
        estimator.train(task.input(data, batch_size=4), xlnet.OptimizerConfig(**SCHEDULE))

    def from_flags(model_dir):
        return xlnet_command(job.__name__, model_dir=model_dir, save_steps=3, **flags | SCHEDULE).err

    from_python(tmp_path / "python")
    from_flags(tmp_path / "flags")
    if job is classifier:  # each way round for one job, since every run compiles
        assert "Resuming from step 3" in from_flags(at_step_3(tmp_path / "python", tmp_path / "resumed"))
    else:
        from_python(at_step_3(tmp_path / "flags", tmp_path / "resumed"))
    for other in ("flags", "resumed"):
        np.testing.assert_equal(weights_of(tmp_path / other), weights_of(tmp_path / "python"))


def test_a_task_of_ones_own_trains_resumes_and_predicts_on_a_cpu_and_a_tpu(pretrained, tmp_path, caplog):
    class InTensorFlowOps(own_task(tmp_path)):
        feature_specs = {"is_capital": tf.TensorSpec([None], tf.float32)}

        def loss(self, batch, seed):
            logits, is_real = self.model(batch, seed=seed)[..., 0], tf.cast(batch["padding_mask"], tf.float32)
            losses = tf.nn.sigmoid_cross_entropy_with_logits(batch["is_capital"], logits)
            return tf.reduce_sum(losses * is_real), tf.reduce_sum(is_real)

    capitals = own_task(tmp_path)
    texts = ["The cat sat.", "The dog finds The mountain.", "a cat", "The dog sat."]

    def train(kind, model_dir, **run):
        task = kind.from_pretrained(pretrained, max_seq_length=32, hidden_size=8, dropout=0, dropatt=0)
        estimator = xlnet.Estimator(task, xlnet.RunConfig(model_dir=model_dir, save_steps=50, **run))
        data = task.input(texts, batch_size=4, bucket_lengths=[32])
        estimator.train(data, xlnet.OptimizerConfig(learning_rate=0.02, train_steps=100, adam_epsilon=1e-3))
        assert estimator.evaluate(data) == {"eval_accuracy": 1.0}
        assert estimator.predict(data) == texts

    train(InTensorFlowOps, tmp_path / "cpu")
    shutil.copytree(
        tmp_path / "cpu", tmp_path / "tpu", ignore=shutil.ignore_patterns("*ckpt-100*", "weights.*")
    )
    with StandInTPU().plugged_in() as tpu:
        train(capitals, tmp_path / "tpu", use_tpu=True, iterations=50)
    assert tpu.programs
    assert "Resuming from step 50" in caplog.text
    for name, array in weights_of(tmp_path / "cpu").items():
        np.testing.assert_allclose(weights_of(tmp_path / "tpu")[name], array, atol=1e-4, err_msg=name)
    assert capitals.from_pretrained(tmp_path / "tpu").hidden_size == 8
