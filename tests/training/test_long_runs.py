"""What test_estimator.py can't show on a linear task: XLNet's own state, records and memory use in a long run."""

import os
import resource
import shutil
import signal

import numpy as np
import pytest

from tests.helpers.jobs import job_flags
from tests.helpers.pretraining_runs import EXACT, as_arguments, metrics_of, weights_of
from xlnet import files, main, tf_checkpoints
from xlnet.training.reporting import Reporter

pytestmark = pytest.mark.slow

NOISY = {
    "dropout": 0.1,
    "dropatt": 0.1,
    "train_steps": 20,
    "iterations": 4,
    "save_steps": 5,
    "do_eval": False,
}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    flags = job_flags("pretrain", folder) | NOISY | {"resample": True, "warmup_steps": 3}
    assert main.run(["pretrain", *as_arguments(flags | EXACT), f"--model_dir={folder}/model"]) == 0
    return flags, folder / "model"


@pytest.fixture
def pretrain(xlnet_command, unbroken, tmp_path):
    return lambda **flags: xlnet_command(
        "pretrain", **unbroken[0] | {"model_dir": tmp_path / "model"} | flags
    )


@pytest.fixture
def half_done(unbroken, tmp_path):
    """A model_dir as a run killed after step 10's checkpoint leaves it."""
    later = shutil.ignore_patterns("*ckpt-15*", "*ckpt-20*", "weights.*")
    return shutil.copytree(unbroken[1], tmp_path / "model", ignore=later)


def after_step(monkeypatch, step, action):
    add = Reporter.add

    def add_and_act(self, results, first_step):
        add(self, results, first_step)
        if self.bar.n == step:
            action()

    monkeypatch.setattr(Reporter, "add", add_and_act)


def assert_same_run(model_dir, expected):
    np.testing.assert_equal(weights_of(model_dir), weights_of(expected))
    ours, theirs = (
        [line | {"seconds": 0} for line in metrics_of(folder)] for folder in (model_dir, expected)
    )
    assert ours == theirs


def test_a_signal_saves_first_and_the_same_command_continues_exactly(
    pretrain, unbroken, tmp_path, monkeypatch
):
    after_step(monkeypatch, 8, lambda: signal.raise_signal(signal.SIGTERM))
    assert "saved at step 9" in pretrain(expect=130, **EXACT).err
    assert "Resuming from step 9" in pretrain(**EXACT).err
    assert_same_run(tmp_path / "model", unbroken[1])


def test_fine_tuning_continues_exactly(xlnet_command, tmp_path):
    flags = job_flags("classifier", tmp_path) | NOISY | EXACT
    xlnet_command("classifier", model_dir=tmp_path / "whole", **flags)
    shutil.copytree(
        tmp_path / "whole", tmp_path / "broken", ignore=shutil.ignore_patterns("*ckpt-[12]?.*", "weights.*")
    )
    assert "Resuming from step 5" in xlnet_command("classifier", model_dir=tmp_path / "broken", **flags).err
    assert_same_run(tmp_path / "broken", tmp_path / "whole")


@pytest.mark.parametrize("change", [{"d_inner": 8}, {"resample": False}])
def test_a_rerun_with_other_settings_is_refused(pretrain, half_done, change):
    before = {path.name: path.read_bytes() for path in half_done.iterdir()}
    ((name, value),) = change.items()
    assert f"and is now {value}" in pretrain(expect=2, **change).err.partition(name)[2]
    assert {path.name: path.read_bytes() for path in half_done.iterdir()} == before


@pytest.mark.parametrize("damage", ["cut short", "corrupt", "missing"])
def test_a_bad_shard_stops_the_run_by_name_and_keeps_the_last_checkpoint(
    pretrain, unbroken, half_done, tmp_path, damage
):
    records = shutil.copytree(unbroken[0]["record_info_dir"], tmp_path / "records")
    shard = max((records / "tfrecords").glob("train*"), key=lambda path: path.stat().st_size)
    content = shard.read_bytes()
    half = len(content) // 2
    shard.write_bytes(content[:half] + (bytes(len(content) - half) if damage == "corrupt" else b""))
    if damage == "missing":
        shard.unlink()
    message = pretrain(record_info_dir=records, expect=2).err.partition("error: ")[2]
    assert shard.name in message
    assert len(message) < 400
    np.testing.assert_equal(weights_of(half_done), weights_of(unbroken[1] / "model.ckpt-10"))


@pytest.mark.eager
def test_a_whole_run_works_on_a_store_that_is_no_local_disk(pretrain, unbroken, tmp_path):
    for path in (unbroken[0]["record_info_dir"] / "tfrecords").iterdir():
        files.write_bytes(f"ram://long-runs/records/{path.name}", path.read_bytes())
    brief = {"train_steps": 3, "save_steps": 1, "max_save": 2, "warmup_steps": 0, "resample": False} | EXACT
    places = {"record_info_dir": "ram://long-runs/records", "model_dir": "ram://long-runs/model"}
    pretrain(**brief)
    pretrain(**brief, **places)
    tf_checkpoints.remove("ram://long-runs/model/model.ckpt-3")
    assert "Resuming from step 2" in pretrain(do_eval=True, eval_batch_size=128, **brief, **places).err
    np.testing.assert_equal(weights_of("ram://long-runs/model"), weights_of(tmp_path / "model"))


def test_host_memory_stays_flat_on_two_replicas(pretrain, monkeypatch):
    """XLNET_STEPS=5000 makes it a long run."""
    steps, resident = int(os.environ.get("XLNET_STEPS", 400)), []
    for step in (steps // 4, steps):
        after_step(monkeypatch, step, lambda: resident.append(resident_megabytes()))
    pretrain(num_core_per_host=2, train_steps=steps, iterations=10, save_steps=50, max_save=1)
    assert resident[1] - resident[0] < 10, resident


def resident_megabytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize() / 1e6
