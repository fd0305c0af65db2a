"""The fast recipe beside the release's, tuned: held-out loss against time, an ablation, and a second setting."""

import csv
import functools
import json
import time
from pathlib import Path
from typing import Any

import small_model
from experiments import DOCS, PRECISION, arguments, print_table, results_of, run_missing, spread, xlnet
from matplotlib.figure import Figure

STEPS, FAST_STEPS, CHECKPOINTS = 1500, {"first": 350, "second": 400}, 5
FAST = "--flagfile=recipes/pretraining/fast.flags"
RELEASE = ("--resample", "--adam_epsilon=1e-6", "--weight_decay=0.01")
SETTINGS = {
    "first": small_model.SIZES | {"mem_len": 48, "train_batch_size": 32},
    "second": small_model.SIZES
    | {"n_layer": 4, "d_model": 192, "n_head": 6, "d_inner": 768, "mem_len": 64, "train_batch_size": 8},
}
TRIALS = {  # the release recipe's rate and warm-up
    "first": [(1e-3, 300), (2e-3, 300), (2e-3, 800), (4e-3, 800)],
    "second": [(3e-4, 1000), (7e-4, 500), (1.5e-3, 500)],
}
ADAM = ["--optimizer=adam", "--learning_rate=0.005", "--weight_decay=0"]
ABLATION = {
    "first, Random embeddings": ["--noinit_embeddings"],
    "first, A sixth of the tokens as targets": ["--mask_alpha=6"],
    "first, Adam, at a rate of 0.005": ADAM,
    "second, Adam, at a rate of 0.005": ADAM,
}


def prepare_second(data: Path, work: Path) -> None:
    """Exam passages and news, with a cased vocabulary of half the size and sequences of twice the length."""
    passages = [json.loads(path.read_text())["article"] for path in sorted(data.glob("RACE/*/*/*.txt"))]
    with next(data.glob("zhang/ag_news*/test.csv")).open() as file:
        texts = passages + [text.replace("\\", " ") for _, _, text in csv.reader(file)]
    work.mkdir(parents=True, exist_ok=True)
    for split in ("train", "dev"):
        own = [text for index, text in enumerate(texts) if (index % 25 == 0) == (split == "dev")]
        (path := work / f"{split}.txt").write_text("".join(" ".join(text.split()) + "\n\n" for text in own))
        if not (vocabulary := work / "spiece.model").exists():
            xlnet(
                work / "prepare.log",
                "tokenizer",
                input_glob=path,
                output=vocabulary,
                vocab_size=4000,
                keep_accents=False,
            )
        places = {"input_glob": path, "sp_path": vocabulary, "save_dir": work / "records"}
        xlnet(work / "prepare.log", "prepare", split=split, seq_len=128, **places)


def folder_of(work: Path, name: str) -> Path:
    return work / "".join(character if character.isalnum() else "-" for character in name)


def pretrain(work: Path, name: str, *words: str, steps: int, seed: int = 0) -> dict[str, Any]:
    """Times run from the command's start to each checkpoint, so they include loading, initializing and compiling."""
    setting, model = name.partition(",")[0], folder_of(work, name)
    records = work / ("second/records" if setting == "second" else "records")
    saves = range(steps // CHECKPOINTS, steps + 1, steps // CHECKPOINTS)
    flags = SETTINGS[setting] | {
        "precision": PRECISION,
        "train_steps": steps,
        "save_steps": saves.step,
        "seed": seed,
    }
    started = time.time()
    xlnet(
        work / f"{model.name}.log",
        "pretrain",
        "--do_eval",
        *words,
        record_info_dir=records,
        model_dir=model,
        **flags,
    )
    times = [
        [step, round((model / f"model.ckpt-{step}.index").stat().st_mtime - started, 1)] for step in saves
    ]
    return results_of(model) | {"times": times}


def release(work: Path, setting: str, rate: float, warmup: int, seed: int = 0) -> dict[str, Any]:
    name = f"{setting}, release, {rate}, {warmup}, {seed}"
    schedule = (f"--learning_rate={rate}", f"--warmup_steps={warmup}")
    return {name: functools.partial(pretrain, work, name, *RELEASE, *schedule, steps=STEPS, seed=seed)}


def fast(work: Path, name: str, *words: str, seed: int = 0) -> dict[str, Any]:
    steps = FAST_STEPS[name.partition(",")[0]]
    return {name: functools.partial(pretrain, work, name, FAST, *words, steps=steps, seed=seed)}


def ablated(work: Path, name: str) -> dict[str, Any]:
    return {"loss": fast(work, name, *ABLATION[name])[name]()["loss"]}


def curve(work: Path, name: str, run: dict[str, Any]) -> dict[str, Any]:
    """Scores the checkpoints afterwards, so that evaluation takes none of the run's time."""
    from xlnet import Estimator, RunConfig
    from xlnet.tasks import pretraining

    model, records = folder_of(work, name), pretraining.read(work / "records", split="dev")
    estimator = Estimator(pretraining.Task.from_pretrained(model, records), RunConfig(precision=PRECISION))
    data = estimator.task.input(records, batch_size=SETTINGS["first"]["train_batch_size"])
    losses = [estimator.evaluate(data, checkpoint=model / f"model.ckpt-{step}") for step, _ in run["times"]]
    return {
        "points": [
            [seconds, each["eval_loss"]] for (_, seconds), each in zip(run["times"], losses, strict=True)
        ]
    }


def plot(curves: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for label, points in curves.items():
        axes.plot(*zip(*points, strict=True), marker="o", label=label)
    axes.set(
        xlabel="seconds since the command's start, on one core", ylabel="held-out loss, nats a target", xlim=0
    )
    axes.legend()
    return figure


def main() -> None:
    options = arguments(__doc__, seeds=3)
    data, work, seeds = options.data, options.work, range(options.seeds)
    if not (work / "sst-other.tsv").exists():
        small_model.prepare(data, work)
    prepare_second(data, work / "second")

    def run(*jobs: dict[str, Any]) -> dict[str, Any]:
        return run_missing(
            options.results / "time_to_loss.json", {k: v for job in jobs for k, v in job.items()}
        )

    trials = {setting: [release(work, setting, *trial) for trial in TRIALS[setting]] for setting in TRIALS}
    results = run(
        fast(work, "second, fast, 0"),
        *(fast(work, f"first, fast, {seed}", seed=seed) for seed in seeds),
        *trials["first"],
        *trials["second"],
    )
    best = min(TRIALS["first"], key=lambda trial: results[next(iter(release(work, "first", *trial)))]["loss"])
    tuned = [release(work, "first", *best, seed) for seed in seeds]
    names = {
        "The release's": [next(iter(job)) for job in tuned],
        "Fast": [f"first, fast, {seed}" for seed in seeds],
    }
    run(*tuned, *({name: functools.partial(ablated, work, name)} for name in ABLATION))
    fine_tune = functools.partial(small_model.fine_tune, data, work, "SST-2, 2,000 rows", rate=1e-3)
    results = run(
        *(
            {f"SST-2, {name}": functools.partial(fine_tune, folder_of(work, name), seed=seed)}
            for own in names.values()
            for seed, name in enumerate(own)
        )
    )
    for name, *_ in names.values():
        results = run({f"curve, {name}": functools.partial(curve, work, name, results[name])})
    curves = {f"{recipe} recipe": results[f"curve, {own[0]}"]["points"] for recipe, own in names.items()}
    plot(curves).savefig(DOCS / "time_to_loss.png", dpi=100)

    def row(own: list[str]) -> list[str]:
        seconds = [results[name]["times"][-1][1] for name in own]
        return [spread([results[name]["loss"] for name in own], digits=2), spread(seconds, digits=0)]

    rows = [
        [recipe, *row(own), spread([results[f"SST-2, {name}"]["accuracy"] for name in own], 100)]
        for recipe, own in names.items()
    ]
    print_table(["Recipe", "Held-out loss", "Seconds", "SST-2, %"], rows)
    print_table(
        ["Run", "Held-out loss", "Seconds"],
        [[name, *row([name])] for name in results if "times" in results[name]],
    )
    print_table(
        ["The fast recipe, but with", "Held-out loss"],
        [[name, f"{results[name]['loss']:.2f}"] for name in ABLATION],
    )


if __name__ == "__main__":
    main()
