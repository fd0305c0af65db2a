"""Training, stopping, resuming and failing with nothing lost, on a linear task."""

import json
import resource
import shutil
import signal

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import xlnet
from tests.helpers.linear_task import DATA, Call, LinearTask, NoisyTask, TensorFlowLinearTask
from tests.helpers.pretraining_runs import metrics_of
from xlnet import errors, tf_checkpoints
from xlnet.settings import fields_in
from xlnet.training import guards, loop
from xlnet.training.task import InputContext

RUN = {"iterations": 4, "save_steps": 5, "learning_rate": 0.3, "train_steps": 20, "warmup_steps": 3}
RUN["num_core_per_host"] = 1 if keras.backend.backend() == "jax" else None


def train(model_dir, *hooks, task=NoisyTask, batch_size=8, **settings):
    settings = RUN | {"model_dir": model_dir} | settings
    estimator = xlnet.Estimator(task(), xlnet.RunConfig(**fields_in(xlnet.RunConfig, settings)))
    optimizer = xlnet.OptimizerConfig(**fields_in(xlnet.OptimizerConfig, settings))
    estimator.train(estimator.task.input(DATA, batch_size=batch_size), optimizer, hooks=hooks)
    return estimator


def steps_in(folder):
    return list(tf_checkpoints.numbered(str(folder)))


def weights_at(folder, step):
    return tf_checkpoints.read(f"{folder}/model.ckpt-{step}")["weights/w"]


def assert_same_run(folder, expected):
    np.testing.assert_equal(weights_at(folder, 20), weights_at(expected, 20))
    ours, theirs = ([line | {"seconds": 0} for line in metrics_of(each)] for each in (folder, expected))
    assert ours == theirs


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("unbroken"))
    return folder


@pytest.fixture
def half_done(unbroken, tmp_path):
    """A model_dir as a run killed after step 10's checkpoint leaves it."""
    return shutil.copytree(
        unbroken, tmp_path / "model", ignore=shutil.ignore_patterns("*ckpt-15*", "*ckpt-20*")
    )


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return train(tmp_path_factory.mktemp("fitted"), task=LinearTask, train_steps=100, save_steps=10)


@pytest.mark.both_engines
def test_it_learns_and_predicts_in_input_order_at_any_batch_size(fitted):
    assert_allclose(fitted.task.w.numpy(), [1, -2, 3], atol=0.02)
    for batch_size in (7, 1000):
        data = fitted.task.input(DATA, batch_size=batch_size)
        assert_allclose([each["logits"] for each in fitted.predict(data)], DATA["y"], atol=0.1)


@pytest.mark.both_engines
def test_evaluation_takes_the_newest_weights_a_checkpoint_or_the_mean_logits_of_several(fitted):
    folder, data = fitted.run.model_dir, fitted.task.input(DATA, batch_size=50)
    for steps in ([10], [10, 20], []):
        w = np.mean([weights_at(folder, step) for step in steps or [100]], axis=0)
        metrics = fitted.evaluate(data, checkpoint=[f"{folder}/model.ckpt-{step}" for step in steps])
        assert metrics["eval_loss"] == pytest.approx(np.mean((DATA["x"] @ w - DATA["y"]) ** 2), abs=1e-5)
    with open(f"{folder}/eval_results.json") as file:
        assert json.load(file) == metrics | {"global_step": 100}


def test_each_epoch_shows_every_example_once_in_an_order_of_its_own():
    batches = LinearTask().batches(LinearTask().input({"n": range(10)}, batch_size=5), InputContext("train"))
    epochs = np.reshape(
        [each["n"] for each in batches.read(batch_size=5, slots=range(5), seed=1).take(6)], [3, 10]
    )
    assert (np.sort(epochs) == np.arange(10)).all()
    assert len(set(map(tuple, epochs))) == 3


@pytest.mark.slow
@pytest.mark.parametrize(("devices", "micro_batches"), [(1, 4), (2, 2), (4, 1)])
def test_a_users_strategy_and_micro_batches_change_no_weight(fitted, tmp_path, devices, micro_batches):
    cpus = [f"/cpu:{number}" for number in range(devices)]
    strategy = tf.distribute.MirroredStrategy(cpus, tf.distribute.ReductionToOneDevice())
    stop = Call(10, lambda context: context.stop())
    estimator = train(
        tmp_path,
        stop,
        task=TensorFlowLinearTask,
        train_steps=100,
        strategy=strategy,
        grad_accum_steps=micro_batches,
    )
    assert_allclose(weights_at(tmp_path, 10), weights_at(fitted.run.model_dir, 10), atol=1e-5)
    predictions = estimator.predict(estimator.task.input(DATA, batch_size=7))
    assert_allclose([each["logits"] for each in predictions], DATA["x"] @ weights_at(tmp_path, 10), atol=1e-5)


@pytest.mark.both_engines
def test_hooks_come_at_their_steps_and_can_save_and_stop(unbroken, tmp_path):
    class Note(xlnet.Hook):
        every = 6

        def after_step(self, context):
            seen.append(context.step)
            assert np.isfinite(context.loss)

    seen = []
    stopped = train(
        tmp_path, Note(), Call(7, lambda context: context.save()), Call(12, lambda context: context.stop())
    )
    assert (stopped.step, seen, steps_in(tmp_path)) == (12, [6, 12], [5, 7, 10, 12])
    train(tmp_path, Note())
    assert seen == [6, 12, 18, 20]
    assert_same_run(tmp_path, unbroken)


@pytest.mark.both_engines
def test_the_best_model_by_a_loss_is_that_with_the_lowest(tmp_path):
    held_out = LinearTask().input(DATA | {"y": DATA["y"] / 2}, batch_size=50)  # training passes it on its way
    estimator = train(
        tmp_path,
        xlnet.hooks.Evaluate(held_out, every=2, metric_for_best_model="eval_loss", restore_best=False),
        task=LinearTask,
    )
    losses = {line["step"]: line["eval_loss"] for line in metrics_of(tmp_path / "eval")}
    assert list(losses) == list(range(2, 21, 2))
    assert estimator.evaluate(held_out, checkpoint=tmp_path / "best")["eval_loss"] == min(losses.values())
    assert 2 < estimator.step == min(losses, key=losses.get) < 20


@pytest.mark.both_engines
def test_a_signal_saves_first_and_the_same_call_continues_exactly(unbroken, tmp_path):
    for step, number in ((8, signal.SIGTERM), (13, signal.SIGINT)):
        with pytest.raises(errors.Preempted):
            train(tmp_path, Call(step, lambda _, number=number: signal.raise_signal(number)))
        assert steps_in(tmp_path)[-1] == step + 1
    train(tmp_path)
    assert_same_run(tmp_path, unbroken)


@pytest.mark.both_engines
def test_damaged_checkpoints_fall_back_to_the_newest_valid_one(unbroken, half_done, caplog):
    """This is also what a kill leaves on a store that renames by copying."""
    for path in unbroken.glob("model.ckpt-15.*"):
        shutil.copy(path, half_done)
    for path in (half_done / "model.ckpt-15.index", half_done / "model.ckpt-10.data-00000-of-00001"):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    train(half_done)
    assert all(part in caplog.text for part in ("ckpt-15 is damaged", "ckpt-10 is damaged", "from step 5"))
    assert_same_run(half_done, unbroken)


@pytest.mark.parametrize("change", [{"learning_rate": 0.02}, {"seed": 1}, {"batch_size": 4}])
def test_a_rerun_with_other_settings_is_refused(half_done, change):
    before = {path.name: path.read_bytes() for path in half_done.iterdir()}
    ((name, value),) = change.items()
    with pytest.raises(xlnet.InputError, match=f"{name} was .* now {value}"):
        train(half_done, **change)
    assert {path.name: path.read_bytes() for path in half_done.iterdir()} == before


def test_a_run_can_be_made_longer_or_changed_on_purpose(half_done, caplog):
    train(half_done, train_steps=11)
    assert "train_steps was 20 and is now 11" in caplog.text
    train(half_done, train_steps=12, learning_rate=0.001, allow_changed_settings=True)
    assert "Resuming from step 11" in caplog.text


def test_timed_checkpoints_do_not_pile_up(half_done, monkeypatch):
    monkeypatch.setattr("xlnet.training.loop.SECONDS_BETWEEN_SAVES", 0)
    train(half_done, save_steps=0)
    assert steps_in(half_done) == [5, 10, 19, 20]


@pytest.mark.both_engines
def test_a_run_whose_state_is_too_large_to_save_still_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr("xlnet.engines.base.MAX_SAVED_BYTES", 10)
    train(tmp_path, train_steps=4, save_steps=2)
    assert "state/last" not in tf_checkpoints.read(f"{tmp_path}/model.ckpt-2")
    unbroken = weights_at(tmp_path, 4)
    tf_checkpoints.remove(f"{tmp_path}/model.ckpt-4")
    train(tmp_path, train_steps=4, save_steps=2)
    np.testing.assert_array_equal(weights_at(tmp_path, 4), unbroken)


@pytest.mark.parametrize(("steps", "points"), [(30, 30), (300, 100)])
def test_a_run_has_a_curve_and_ends_with_its_last_loss(tmp_path, caplog, steps, points):
    train(tmp_path, task=LinearTask, train_steps=steps, iterations=None, save_steps=None)
    curve = [json.loads(line)["loss"] for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert len(curve) == points
    assert curve[-1] < np.mean(curve) / 2
    assert f"Training ends at step {steps} with a loss of {curve[-1]:.4f}." in caplog.text


def test_a_named_tpu_is_never_skipped_in_silence():
    with pytest.raises(xlnet.InputError, match="`use_tpu` isn't set"):
        xlnet.RunConfig(tpu="mine")
    assert xlnet.RunConfig(tpu="mine", use_tpu=False).connect().kind == "CPU"


def test_a_second_run_on_a_folder_in_use_is_refused(half_done):
    with guards.exclusive_use(str(half_done)), pytest.raises(xlnet.InputError, match="another run"):
        train(half_done)


def test_a_full_disk_stops_the_run_and_keeps_the_last_checkpoint(unbroken, half_done):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    fill = Call(14, lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1])))
    try:
        with pytest.raises(errors.DiskFullError, match="ckpt-15"):
            train(half_done, fill, max_save=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(half_done.glob("model.ckpt-15*"))
    np.testing.assert_equal(weights_at(half_done, 10), weights_at(unbroken, 10))


@pytest.mark.both_engines
def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    with pytest.raises(errors.DivergenceError) as raised:
        train(tmp_path, learning_rate=1e30, save_steps=1)
    assert f"step {steps_in(tmp_path)[-1] + 1}" in str(raised.value)
    assert np.isfinite(weights_at(tmp_path, steps_in(tmp_path)[-1])).all()


@pytest.mark.slow
@pytest.mark.both_engines
@pytest.mark.parametrize("steps", [(1,), (2, 3)])
def test_profile_steps_writes_a_profile_for_tensorboard(tmp_path, steps):
    train(tmp_path, profile_steps=steps, jit_compile=False)
    (profile,) = tmp_path.glob("plugins/profile/*/*.xplane.pb")
    assert (b"hlo_op" if keras.backend.backend() == "jax" else b"MatMul") in profile.read_bytes()


@pytest.mark.parametrize("lacks", [True, False])
def test_bfloat16_warns_on_a_cpu_without_its_instructions(monkeypatch, caplog, lacks):
    monkeypatch.setattr("xlnet.engines.cpu_tuning.lacks_bfloat16", lambda: lacks)
    xlnet.Estimator(LinearTask(), xlnet.RunConfig(precision="bfloat16"))
    assert ("would be faster" in caplog.text) == lacks


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"model_dir": None}, "`model_dir`"),
        ({"batch_size": 0}, "`batch_size=0`"),
        ({"learning_rate": "1e-3"}, "`learning_rate='1e-3'`"),
        ({"grad_accum_steps": 3}, "`grad_accum_steps=3`"),
        ({"precision": "half"}, "`precision` is 'half'"),
        ({"profile_steps": (50, 60)}, "`profile_steps=50,60`"),
        ({"strategy": tf.distribute.get_strategy(), "use_tpu": True}, "`use_tpu`"),
    ],
)
def test_a_bad_setting_is_refused_by_its_name(tmp_path, settings, named):
    with pytest.raises(xlnet.InputError, match=named):
        train(**{"model_dir": tmp_path} | settings)
    assert not steps_in(tmp_path)


def test_a_loss_that_has_not_moved_is_warned_of(caplog):
    loop._warn_if_flat([0.9, 0.7, 0.5, 0.3, 0.1])
    assert not caplog.records
    loop._warn_if_flat([0.69, 0.7, 0.68, 0.7, 0.69])
    assert "`learning_rate`" in caplog.text


@pytest.mark.eager
@pytest.mark.both_engines
def test_early_stopping_goes_by_the_tasks_first_score_unless_one_is_named(tmp_path):
    class Scored(LinearTask):
        metric_directions = {"eval_loss": "min"}

    held_out = LinearTask().input(DATA | {"y": -DATA["y"]}, batch_size=50)  # training only makes it worse
    with pytest.raises(xlnet.InputError, match="needs `metric_for_best_model`"):
        train(tmp_path / "a", xlnet.hooks.Evaluate(held_out, early_stopping_patience=2), task=LinearTask)
    estimator = train(
        tmp_path / "b", xlnet.hooks.Evaluate(held_out, every=2, early_stopping_patience=2), task=Scored
    )
    assert [line["step"] for line in metrics_of(tmp_path / "b/eval")] == [2, 4, 6]
    assert estimator.step == 2
