"""Every task takes the same steps on TensorFlow, on one of JAX's devices, and on four."""

import shutil

import numpy as np
import pytest

from tests.helpers.engines import TWENTY_STEPS, assert_same_steps, on_tensorflow, run
from tests.helpers.jobs import MAIN_TASKS, TASKS, job_flags, results_of
from tests.helpers.pretraining_runs import metrics_of, weights_of
from xlnet import tf_checkpoints

pytestmark = [pytest.mark.jax, pytest.mark.slow]

SHARDED, IN_EVERY_WAY = [(4, True)], [(1, False), (4, False), (4, True)]


def task_flags(task, folder):
    command, own_flags = TASKS[task]
    return command, job_flags(command, folder) | TWENTY_STEPS | own_flags(folder) | {"learning_rate": 0.01}


def scores_of(model_dir):
    return {name: value for name, value in results_of(model_dir).items() if isinstance(value, int | float)}


def go_back_to(step, model_dir):
    for later, prefix in tf_checkpoints.numbered(str(model_dir)).items():
        if later > step:
            tf_checkpoints.remove(prefix)
    (model_dir / "weights.safetensors").unlink()


@pytest.mark.parametrize("task", TASKS)
def test_twenty_steps_with_dropout_and_clipping_and_the_scores_after_them(tmp_path, task):
    command, flags = task_flags(task, tmp_path)
    flags["do_eval"] = task in MAIN_TASKS
    expected = on_tensorflow(run, command, flags, tmp_path / "tensorflow")
    for devices, shard_state in IN_EVERY_WAY if task in MAIN_TASKS else SHARDED:
        own = flags | {"shard_state": shard_state, "do_eval": flags["do_eval"] and shard_state}
        assert_same_steps(
            model_dir := run(command, own, tmp_path / f"{devices}-{shard_state}", devices), expected
        )
    if flags["do_eval"]:
        assert scores_of(model_dir) == pytest.approx(scores_of(expected), abs=1e-4, rel=1e-4)


def test_a_run_passes_between_the_engines_with_its_memory_and_micro_batches(tmp_path, capsys):
    command, flags = task_flags("permutation", tmp_path)
    flags |= {"grad_accum_steps": 2, "do_eval": False, "n_layer": 1}
    expected = on_tensorflow(run, command, flags, tmp_path / "unbroken")
    model_dir = shutil.copytree(expected, tmp_path / "shared")
    go_back_to(5, model_dir)
    run(command, flags | {"recompute": True, "shard_state": True}, model_dir, devices=4)
    assert "Resuming from step 5" in capsys.readouterr().err
    go_back_to(15, model_dir)
    on_tensorflow(run, command, flags, model_dir)
    assert_same_steps(model_dir, expected)
    ours, theirs = (tf_checkpoints.read(f"{folder}/model.ckpt-15") for folder in (model_dir, expected))
    assert ours.keys() == theirs.keys()
    for name in ours.keys() - {"notes"}:
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-4, err_msg=name)


def test_sixteen_bits_follow_float32(tmp_path):
    command, flags = task_flags("classification", tmp_path)

    def losses(precision):
        model_dir = run(command, flags | {"precision": precision, "do_eval": False}, tmp_path / precision)
        assert {array.dtype.name for array in weights_of(model_dir).values()} == {"float32"}
        return [each["loss"] for each in metrics_of(model_dir)]

    exact = losses("float32")
    for rounded in map(losses, ("bfloat16", "float16")):
        assert rounded == pytest.approx(exact, abs=0.01)
        assert rounded != pytest.approx(exact, abs=1e-6)
