"""The batch is the user's, and how a device takes it follows from its memory."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import xlnet
from tests.helpers.linear_task import DATA, LinearTask
from tests.helpers.pretraining_runs import metrics_of
from xlnet import errors
from xlnet.engines import heap
from xlnet.inference.batching import run_examples
from xlnet.tasks import classification
from xlnet.training.task import InputContext
from xlnet.training.train_step import Split, possible_splits

pytestmark = pytest.mark.both_engines

ROWS = pd.DataFrame(
    [{"text": "the cat " * (2 + 60 * (i == 0)) + str(i), "label": str(i % 2)} for i in range(8)]
)
OPTIMIZER = xlnet.OptimizerConfig(learning_rate=0.01, train_steps=3, adam_epsilon=1e-3)


@pytest.fixture(autouse=True)
def _only_arrays_count(monkeypatch):
    monkeypatch.setattr(heap, "program_bytes", lambda weights: 0)


def classifier(start, folder, **run):
    task = classification.Task.from_pretrained(start, labels=["0", "1"], max_seq_length=128)
    run = xlnet.RunConfig(model_dir=folder, iterations=1, num_core_per_host=1, **run)
    return xlnet.Estimator(task, run), task.input(ROWS, batch_size=8, bucket_lengths=[128])


@pytest.mark.slow
@pytest.mark.jax  # it compiles sooner. The dry runs count on TensorFlow.
def test_a_budget_that_the_longest_batch_exceeds_gives_a_finer_split_and_the_same_losses(
    pretrained, tmp_path, caplog
):
    estimator, data = classifier(pretrained, tmp_path / "plan", dry_run=True)
    whole = estimator.plan(data, OPTIMIZER)
    assert (whole.examples_per_micro_batch, whole.recompute) == (8, False)
    losses = []
    for budget in (None, 0.7 * whole.estimated_gb_per_replica):
        estimator, data = classifier(pretrained, tmp_path / str(budget), max_memory=budget)
        estimator.train(data, OPTIMIZER)
        losses.append([each["loss"] for each in metrics_of(tmp_path / str(budget))])
    assert "micro-batches" in caplog.text
    np.testing.assert_allclose(*losses, atol=1e-5)


def counted_plan(monkeypatch, folder, gb, guess=1e9):
    """The compiler is made to count half a GB an example, which a CPU needs twice, or a quarter with recomputation."""

    class Task(LinearTask):
        recompute = None

        def rough_bytes(self, example, *, keeps_layers):
            return guess

    def planned_bytes(engine, function, read, batch, *_):
        return len(batch["x"]) * (0.125e9 if function.__self__.split.recompute else 0.5e9)

    run = xlnet.RunConfig(model_dir=folder, num_core_per_host=1, max_memory=gb)
    monkeypatch.setattr(type(run.connect()), "planned_bytes", planned_bytes)
    return xlnet.Estimator(Task(), run).plan(Task().input(DATA, batch_size=12), OPTIMIZER)


@pytest.mark.parametrize("guess", [0.3e9, 5e9])
@pytest.mark.parametrize(
    ("gb", "expected"), [(14, (12, False)), (13, (6, False)), (4, (3, False)), (1, (3, True))]
)
def test_the_fastest_split_that_fits_is_found_from_a_wrong_guess(monkeypatch, tmp_path, guess, gb, expected):
    plan = counted_plan(monkeypatch, tmp_path, gb, guess)
    assert (plan.examples_per_micro_batch, plan.recompute) == expected
    assert plan.estimated_gb_per_replica <= plan.budget_in_gb == gb


@pytest.mark.parametrize(
    ("gb", "cause"), [(1e-8, "the weights"), (0.2, "1 of the longest inputs takes 0.278 GB")]
)
def test_where_nothing_fits_it_says_what_would(monkeypatch, tmp_path, gb, cause):
    with pytest.raises(errors.OutOfMemoryError, match=f"{cause}.*max_memory.*lora_rank"):
        counted_plan(monkeypatch, tmp_path, gb)


class SmallDeviceTask(LinearTask):
    """Runs out of memory on more than two examples at a time."""

    def infer(self, batch):
        if batch["x"].shape[0] > 2:
            raise MemoryError
        return super().infer(batch)


def fit(task, folder, **run):
    estimator = xlnet.Estimator(task, xlnet.RunConfig(model_dir=folder, num_core_per_host=1, **run))
    estimator.train(task.input(DATA, batch_size=8), OPTIMIZER)
    return estimator.evaluate(task.input(DATA, batch_size=8))


def test_a_device_that_runs_out_all_the_same_splits_further_and_goes_on(tmp_path):
    assert fit(SmallDeviceTask(), tmp_path / "small") == pytest.approx(fit(LinearTask(), tmp_path / "large"))
    with pytest.raises(errors.OutOfMemoryError, match="Leave out `grad_accum_steps`"):
        fit(SmallDeviceTask(), tmp_path / "given", grad_accum_steps=2)


def test_a_plan_does_not_take_the_splits_that_an_earlier_run_was_left_with(tmp_path):
    run = xlnet.RunConfig(model_dir=tmp_path, num_core_per_host=1, allow_changed_settings=True)
    estimator = xlnet.Estimator(task := SmallDeviceTask(), run)
    estimator.train(task.input(DATA, batch_size=8), OPTIMIZER)
    longer = dataclasses.replace(OPTIMIZER, train_steps=9)
    assert estimator.plan(task.input(DATA, batch_size=1), longer).examples_per_micro_batch == 1


@pytest.mark.slow
@pytest.mark.jax  # it compiles sooner. The dry runs count on TensorFlow.
def test_evaluation_reads_fewer_examples_at_a_time_for_the_same_scores(pretrained, tmp_path, caplog):
    estimator, data = classifier(pretrained, tmp_path)
    estimator.train(data, OPTIMIZER)
    expected = estimator.evaluate(data)["eval_loss"]
    assert "at a time" not in caplog.text
    estimator, data = classifier(tmp_path, tmp_path, max_memory=5e-4)
    assert estimator.evaluate(data)["eval_loss"] == pytest.approx(expected, abs=1e-6)
    assert "examples at a time" in caplog.text


def test_a_step_is_counted_at_the_longest_bucket_whenever_that_comes(pretrained):
    task = classification.Task.from_pretrained(pretrained, labels=["0", "1"], max_seq_length=128)
    batches = task.batches(task.input(ROWS, batch_size=2), InputContext("train"))
    assert batches.largest(2, start_step=0, seed=0)["token_ids"].shape == (2, 128)


def test_prediction_halves_a_batch_that_does_not_fit():
    def first_tokens(batch):
        if len(batch["token_ids"]) > 2:
            raise errors.OutOfMemoryError("")
        return {"first": batch["token_ids"][:, 0]}

    examples = [{"token_ids": [number] * (1 + number % 2 * 20)} for number in range(15)]
    assert [each["first"] for each in run_examples(first_tokens, examples, 8)] == [*range(15)]


def test_what_is_given_is_kept_and_pairs_stay_together():
    class Pairs(LinearTask):
        examples_kept_together, recompute = 2, None

    def splits(**run):
        return possible_splits(Pairs(), xlnet.RunConfig(num_core_per_host=1, **run), 12)

    assert splits() == [Split(recompute, count) for recompute in (False, True) for count in (1, 2, 3, 6)]
    assert splits(grad_accum_steps=3) == [Split(False, 3), Split(True, 3)]


def test_a_containers_limit_is_the_budget_on_a_cpu(monkeypatch, tmp_path):
    monkeypatch.setattr(heap, "_CONTAINER_LIMITS", [limit := tmp_path / "memory.max"])
    limit.write_text("1000\n")
    assert heap.allowed_bytes() == 1000
    limit.write_text("max\n")
    assert 1000 < heap.allowed_bytes() <= heap.physical_bytes()


def test_a_second_plan_is_counted_for_its_own_batch(monkeypatch, tmp_path):
    run = xlnet.RunConfig(
        model_dir=tmp_path, num_core_per_host=1, max_memory=100, allow_changed_settings=True
    )
    monkeypatch.setattr(type(run.connect()), "planned_bytes", lambda *given: len(given[3]["x"]) * 1e9)
    fit(task := LinearTask(), tmp_path)  # with a run to resume, the Estimator keeps its model and its budget
    estimator, longer = xlnet.Estimator(task, run), dataclasses.replace(OPTIMIZER, train_steps=9)
    small, large = (estimator.plan(task.input(DATA, batch_size=size), longer) for size in (4, 8))
    assert large.estimated_gb_per_replica == pytest.approx(2 * small.estimated_gb_per_replica)
