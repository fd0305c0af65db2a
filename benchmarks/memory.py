"""What fits in how much memory, with random weights and inputs of 512 tokens.

python benchmarks/memory.py table     # by the compiler's count
python benchmarks/memory.py budgets   # Base under three budgets, and with splits that are set by hand
python benchmarks/memory.py squad     # Large in 15 GB
"""

import argparse
import dataclasses
import functools
import json
import os
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

LENGTH, CARDS = 512, (8, 16, 40)
COUNTED = (4, 8)  # sequences at a time. The count grows in a line with them.
WAYS = {"All weights": {}, "With `--recompute`": {"recompute": True}, "With LoRA": {"lora_rank": 8}}
WORDS = [f"{first}{second}" for first in "bcdfghjklm" for second in ("a", "en", "it", "o", "us")]


def counted_gb(preset: str, sequences: int, **options: object) -> float:
    """Returns those of a card, for a step that sums the gradients of micro-batches of this size."""
    import numpy as np

    import xlnet
    from xlnet.tasks import classification
    from xlnet.tasks.classification.labels import Labels
    from xlnet.tasks.setup import ModelSetup
    from xlnet.training.memory import Budget
    from xlnet.training.task import InputContext
    from xlnet.training.train_step import TrainStep, possible_splits

    setup = ModelSetup(
        getattr(xlnet.XLNetConfig, preset)(), xlnet.XLNetOptions(**{"recompute": False} | options)
    )
    task = classification.Task(setup=setup, labels=Labels("classes", ("a", "b")))
    run = xlnet.Estimator(task, xlnet.RunConfig(grad_accum_steps=2, max_memory=1000)).run
    ids = np.ones((2 * sequences, LENGTH), "int32")
    data = {
        "token_ids": ids,
        "segment_ids": ids,
        "padding_mask": ids > 0,
        "label": np.ones(len(ids), "float32"),
    }
    batches = xlnet.Task.batches(
        task, xlnet.Task.input(task, data, batch_size=len(ids)), InputContext("train")
    )
    step, budget = (
        TrainStep(task, xlnet.OptimizerConfig(learning_rate=1e-5, train_steps=1), run, len(ids)),
        Budget(task, run),
    )
    budget.copies = 1  # as on a card
    split = budget.split(step, batches, possible_splits(task, run, len(ids)))
    return (budget.needed(budget.count(step, batches, split)) - budget.program) / 1e9


def table() -> None:
    for preset in ("base", "large"):
        for name, options in WAYS.items():
            with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # a process keeps its memory
                low, high = pool.map(functools.partial(counted_gb, preset, **options), COUNTED)
            slope = (high - low) / (COUNTED[1] - COUNTED[0])
            fitting = [max(int(COUNTED[0] + (gb - low) / slope), 0) for gb in CARDS]
            print(
                f"| {preset.title()} | {name} | {slope:.2f} |", *(f"{each} |" for each in fitting), flush=True
            )


def write_inputs(folder: Path, preset: str) -> dict[str, object]:
    """Returns the flags of a model of that size, and of questions that fill 512 tokens."""
    from xlnet import XLNetConfig
    from xlnet.data_utils.vocabulary import VocabularyConfig, train_vocabulary

    rng = random.Random(0)
    texts = [" ".join(rng.choices(WORDS, k=440)) for _ in range(48)]
    (folder / "spiece.model").write_bytes(
        train_vocabulary([f"{word} " * 3 for word in WORDS * 9], VocabularyConfig(vocab_size=80))
    )
    (folder / "config.json").write_text(json.dumps(dataclasses.asdict(getattr(XLNetConfig, preset)())))
    rows = [
        {"question": text[:30], "context": text, "answers": [{"text": text.split()[0], "answer_start": 0}]}
        for text in texts
    ]
    (folder / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    names = {
        "model_config_path": "config.json",
        "spiece_model_file": "spiece.model",
        "train_file": "train.jsonl",
    }
    return {flag: folder / name for flag, name in names.items()} | {
        "max_seq_length": LENGTH,
        "learning_rate": 3e-5,
    }


def train(flags: dict[str, object], **more: object) -> None:
    """Runs `xlnet squad`, and prints its split, peak memory, last step's seconds and losses."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        flags = flags | more | {"model_dir": folder, "iterations": 1}
        command = [
            sys.executable,
            "-m",
            "xlnet",
            "squad",
            *(f"--{name}={value}" for name, value in flags.items()),
        ]
        _, status, usage = os.wait4(subprocess.Popen(command, stderr=log).pid, 0)
        log.seek(0)
        if status:
            raise SystemExit(log.read())
        print(
            more, *(line.strip() for line in log if "Global batch" in line or "to count" in line), sep="\n  "
        )
        if not more.get("dry_run"):
            steps = [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]
            print(
                f"  {usage.ru_maxrss * 1024 / 1e9:.2f} GB,",
                [(each["loss"], each["seconds"]) for each in steps],
                flush=True,
            )


def budgets(folder: Path) -> None:
    flags = write_inputs(folder, "base") | {"train_batch_size": 8, "train_steps": 3}
    for gb in (12, 7, 5):
        train(flags, max_memory=gb)
    train(flags, grad_accum_steps=8, recompute=False)


def squad(folder: Path) -> None:
    flags = write_inputs(folder, "large") | {"max_memory": 15}
    train(flags, train_batch_size=48, train_steps=1, dry_run=True)
    train(flags, train_batch_size=2, train_steps=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=("table", "budgets", "squad"))
    part = parser.parse_args().part
    with tempfile.TemporaryDirectory() as scratch:
        table() if part == "table" else {"budgets": budgets, "squad": squad}[part](Path(scratch))
