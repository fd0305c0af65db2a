"""Pretraining on two JAX processes of two devices each."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers.engines import BATCH, TWENTY_STEPS, assert_same_steps, on_tensorflow, run
from tests.helpers.jobs import job_flags, results_of
from tests.helpers.networks import skip_without_private_networks
from tests.helpers.pretraining_runs import as_arguments, metrics_of, weights_of

pytestmark = [pytest.mark.jax, pytest.mark.slow]


@pytest.fixture(scope="module")
def launches(tmp_path_factory):
    skip_without_private_networks()
    folder = tmp_path_factory.mktemp("hosts")
    flags = job_flags("pretrain", folder) | TWENTY_STEPS
    on_tensorflow(run, "pretrain", flags, folder / "tensorflow")
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    environment |= {
        "JAX_COMPILATION_CACHE_DIR": str(folder / "cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    arguments = as_arguments(flags | {"train_batch_size": BATCH, "shard_state": True})
    command = ["unshare", "-rn", sys.executable, "-m", "tests.helpers.hosts", folder, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    logs = {path.stem: path.read_text() for path in folder.glob("*.log")}
    return folder, json.loads(done.stdout.splitlines()[-1]), logs


def test_each_host_reads_its_own_slots_and_the_steps_and_scores_are_tensorflows(launches):
    folder, statuses, logs = launches
    assert statuses["unbroken"] == [0, 0], logs["unbroken-0"]
    assert "4 examples a replica on 4 CPU" in logs["unbroken-0"]
    assert "reading range(0, 8)" in logs["unbroken-0"]
    assert "reading range(8, 16)" in logs["unbroken-1"]
    assert_same_steps(folder / "unbroken", folder / "tensorflow")
    assert results_of(folder / "unbroken") == pytest.approx(results_of(folder / "tensorflow"), rel=1e-4)


def test_a_signal_to_one_host_stops_both_with_a_checkpoint(launches):
    _, statuses, logs = launches
    assert statuses["stopped"] == [130, 130]
    assert "saved at step 4" in logs["stopped-0"]
    assert "Resuming from step 4" in logs["killed-1"]


def test_after_one_host_is_killed_the_other_says_so_and_the_restarted_run_ends_as_an_unbroken_one(launches):
    folder, statuses, logs = launches
    assert statuses["killed"] == [2, -signal.SIGKILL], logs["killed-0"]
    assert "lost another host" in logs["killed-0"]
    assert statuses["restarted"] == [0, 0]
    assert "Resuming from step 10" in logs["restarted-0"]
    np.testing.assert_equal(weights_of(folder / "broken"), weights_of(folder / "unbroken"))
    broken, unbroken = (
        [line["loss"] for line in metrics_of(folder / name)] for name in ("broken", "unbroken")
    )
    assert broken == unbroken


def test_hosts_that_find_different_checkpoints_refuse_to_go_on(launches):
    _, statuses, logs = launches
    assert all(statuses["unshared"])
    assert "steps [0, 10]" in logs["unshared-0"] + logs["unshared-1"]  # the first to leave may end the other
