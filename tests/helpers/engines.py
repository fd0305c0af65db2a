"""Runs that the two engines must agree on. A process has one backend, so TensorFlow's take place in another."""

import concurrent.futures
import functools
import multiprocessing
import os

import pytest

from tests.helpers import shortcuts
from xlnet import main
from xlnet.cli import process

# Clipping is low enough to act at every step. Adam's usual epsilon would magnify the rounding of small gradients.
TWENTY_STEPS = {"train_steps": 20, "iterations": 1, "save_steps": 5, "clip": 0.002, "adam_epsilon": 1e-4}
TWENTY_STEPS |= {"dropout": 0.1, "dropatt": 0.1, "eval_batch_size": 8}
BATCH = 16


def on_tensorflow(function, *arguments):
    return _tensorflow_process().submit(function, *arguments).result()


@functools.cache
def _tensorflow_process():
    return concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _load_tensorflow)


def _load_tensorflow():
    quick = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
    os.environ.update(KERAS_BACKEND="tensorflow", XLA_FLAGS=quick)
    process.prepare({"backend": None})
    shortcuts.trace_without_stacks()


def run(command, flags, model_dir, devices=1):
    from tests.helpers.jobs import taken_by

    batch = (
        BATCH if command in ("pretrain", "warmstart") else BATCH // devices
    )  # the fine-tuners count rows a device
    flags = flags | {"model_dir": model_dir, "num_core_per_host": devices, "train_batch_size": batch}
    assert (
        main.run([command, *(f"--{name}={value}" for name, value in taken_by(command, flags).items())]) == 0
    )
    return model_dir


def assert_same_steps(model_dir, expected_dir):
    from tests.helpers.pretraining_runs import metrics_of

    steps, expected = metrics_of(model_dir), metrics_of(expected_dir)
    assert len(steps) == len(expected) == 20
    assert [each["loss"] for each in steps] == pytest.approx([each["loss"] for each in expected], abs=1e-4)
    norms = [each["grad_norm"] for each in steps]
    assert norms == pytest.approx([each["grad_norm"] for each in expected], rel=1e-3)
    assert min(norms) > TWENTY_STEPS["clip"]
