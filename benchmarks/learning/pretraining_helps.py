"""Pretrains a small model on real text, and fine-tunes it beside the same model from random weights."""

import functools
import itertools
import json
from pathlib import Path
from typing import Any

import small_model
from bigram import bigram_loss
from experiments import DOCS, arguments, print_table, results_of, run_missing, spread
from matplotlib.figure import Figure

from xlnet.data_utils.pretraining.finding import open_records
from xlnet.tasks.pretraining.baselines import unigram_loss

RATES = (2.5e-4, 5e-4, 1e-3, 2e-3, 4e-3)


def baselines(work: Path) -> dict[str, float]:
    splits = [open_records([str(work / "records")], split=split) for split in ("train", "dev")]
    return {"unigram": unigram_loss(*splits), "bigram": bigram_loss(*splits)}


def pretrain(work: Path, steps: int) -> dict[str, Any]:
    model = small_model.pretrain(work, "pretrained", steps=steps, eval_steps=max(1, steps // 10))

    def curve(folder: Path, key: str) -> list[list[float]]:
        lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
        return [[line["step"], line[key]] for line in lines]

    curves = {"training": curve(model, "loss"), "held-out": curve(model / "eval", "eval_loss")}
    return results_of(model) | {"steps": steps} | curves


def plot(results: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, style in (("training", {"color": "lightsteelblue"}), ("held-out", {"marker": "o"})):
        axes.plot(*zip(*results["pretraining"][name], strict=True), label=f"XLNet, {name}", **style)
    for name, dashes in (("unigram", ":"), ("bigram", "--")):
        axes.axhline(results["baselines"][name], color="grey", linestyle=dashes, label=f"{name}, held-out")
    axes.set(xlabel="step", ylabel="loss, nats a target")
    axes.legend(loc="lower left")
    return figure


def best_rates(data: Path, work: Path, path: Path, starts: dict[str, Path | None]) -> dict[str, float]:
    """Each start gets its own best rate, so that neither is held back by the other's."""
    trial = functools.partial(small_model.fine_tune, data, work, "SST-2, 2,000 rows", seed=0, trial=True)
    jobs = {
        f"trial, {start}, {rate}": functools.partial(trial, starts[start], rate=rate)
        for rate, start in itertools.product(RATES, starts)
    }
    results = run_missing(path, jobs)
    scores = {
        start: {rate: results[f"trial, {start}, {rate}"]["accuracy"] for rate in RATES} for start in starts
    }
    rows = [[start, *(f"{100 * score:.1f}" for score in scores[start].values())] for start in starts]
    print_table(["Rate", *map(str, RATES)], rows)
    return {start: max(RATES, key=scores[start].get) for start in starts}


def main() -> None:
    options = arguments(__doc__, steps=16_000, seeds=3)
    data, work, path = options.data, options.work, options.results / "pretraining_helps.json"
    small_model.prepare(data, work)
    first = {"baselines": lambda: baselines(work), "pretraining": lambda: pretrain(work, options.steps)}
    plot(run_missing(path, first)).savefig(DOCS / "pretraining.png", dpi=100)

    starts, seeds = {"pretrained": work / "pretrained", "from scratch": None}, range(options.seeds)
    rates = best_rates(data, work, path, starts)
    jobs = {
        f"{task}, {start}, {seed}": functools.partial(
            small_model.fine_tune, data, work, task, starts[start], seed=seed, rate=rates[start]
        )
        for seed, task, start in itertools.product(seeds, small_model.TASKS, starts)
    }
    results = run_missing(path, jobs)
    rows = [
        [
            task,
            *(
                spread([results[f"{task}, {start}, {seed}"]["accuracy"] for seed in seeds], 100)
                for start in starts
            ),
        ]
        for task in small_model.TASKS
    ]
    print_table(["Accuracy, %", *starts], rows)


if __name__ == "__main__":
    main()
