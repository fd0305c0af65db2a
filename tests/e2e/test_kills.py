"""SIGKILL at random moments. XLNET_KILLS=20 makes more of them."""

import dataclasses
import os
import random
import signal
import sys
import time

import numpy as np
import pytest

from tests.helpers import shortcuts
from tests.helpers.corpora import corpus
from tests.helpers.jobs import job_flags
from tests.helpers.pretraining_runs import EXACT, as_arguments, metrics_of, weights_of
from tests.helpers.vocabularies import small_vocabulary
from xlnet import main, tf_checkpoints
from xlnet.data_utils.pretraining import corpus_to_records
from xlnet.data_utils.pretraining.prepare_config import PrepareConfig

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("XLNET_KILLS", 2))


def pretrain(flags):
    shortcuts.trace_without_stacks()
    sys.exit(main.run(["pretrain", *as_arguments(flags)]))


def prepare_in_small_shards(flags):
    @dataclasses.dataclass(frozen=True)
    class Small(PrepareConfig):
        examples_per_chunk: int = 16
        chunks_per_shard: int = 2

    corpus_to_records.PrepareConfig = Small
    sys.exit(main.run(["prepare", *as_arguments(flags)]))


def start(command, flags):
    process = shortcuts.preloaded_processes().Process(target=command, args=[flags])
    process.start()
    return process


def run_to_the_end(command, flags):
    process = start(command, flags)
    process.join()
    assert process.exitcode == 0


def run_with_kills(command, flags, progress, is_writing):
    """Each kill comes after some new progress, and every other one while a file is being written."""
    rng = random.Random(0)
    for kill in range(KILLS):
        before, process = progress(), start(command, flags)
        try:
            while progress() <= before:
                assert process.is_alive(), "it ended before it could be killed"
                time.sleep(0.02)
            time.sleep(rng.uniform(0, 0.05))
            while kill % 2 == 0 and not is_writing():
                assert process.is_alive(), "it ended before it could be killed"
        finally:
            process.kill()
            process.join()
        assert process.exitcode == -signal.SIGKILL, "it ended before it could be killed"
    run_to_the_end(command, flags)


def test_killed_training_ends_with_the_weights_and_the_log_of_an_unbroken_run(tmp_path):
    flags = job_flags("pretrain", tmp_path) | EXACT
    flags |= {"dropout": 0.1, "dropatt": 0.1, "resample": True, "do_eval": False}
    flags |= {"train_steps": 100 + 30 * KILLS, "save_steps": 3, "max_save": 2, "iterations": 10}
    unbroken, killed = tmp_path / "unbroken", tmp_path / "killed"
    run_to_the_end(pretrain, flags | {"model_dir": unbroken})
    run_with_kills(
        pretrain,
        flags | {"model_dir": killed},
        progress=lambda: max(tf_checkpoints.numbered(str(killed)), default=0),
        is_writing=lambda: any(".tempstate" in name for name in os.listdir(killed)),
    )
    np.testing.assert_equal(weights_of(killed), weights_of(unbroken))
    ours, theirs = ([line | {"seconds": 0} for line in metrics_of(folder)] for folder in (killed, unbroken))
    assert ours == theirs
    assert not list(killed.glob("*.tempstate*"))


def test_a_killed_prepare_ends_with_the_bytes_of_an_unbroken_one(tmp_path):
    (tmp_path / "corpus.txt").write_text(corpus(documents=200 + 40 * KILLS))
    (tmp_path / "spiece.model").write_bytes(small_vocabulary())
    flags = {"input_glob": tmp_path / "corpus.txt", "sp_path": tmp_path / "spiece.model", "seq_len": 32}
    unbroken, killed = tmp_path / "unbroken", tmp_path / "killed"
    run_to_the_end(prepare_in_small_shards, flags | {"save_dir": unbroken})
    run_with_kills(
        prepare_in_small_shards,
        flags | {"save_dir": killed},
        progress=lambda: len(list(killed.glob("tfrecords/*.tfrecords"))),
        is_writing=lambda: any(killed.glob("tfrecords/*.partial")),
    )
    ours, theirs = (
        {path.name: path.read_bytes() for path in f.glob("tfrecords/*")} for f in (killed, unbroken)
    )
    assert ours == theirs
