"""Trains with nothing but the files named, beside a small grid of settings that are set by hand."""

import csv
import functools
import random
import re
from pathlib import Path
from typing import Any

import small_model
from experiments import arguments, print_table, results_of, run_missing, xlnet

MUON = {"flagfile": "recipes/pretraining/fast.flags"}
ADAM = {"adam_epsilon": 1e-6, "weight_decay": 0.01, "warmup_ratio": 0.3, "resample": True}
PRETRAINING_GRID = {
    "fast.flags, batch 16": MUON,
    "fast.flags at 0.028, batch 32": MUON | {"learning_rate": 0.028, "train_batch_size": 32},
    "Adam at 0.002, batch 32": ADAM | {"learning_rate": 0.002, "train_batch_size": 32},
}
# Most sets are fine-tuned from this model, which stays the same when a default changes.
NARROW = {"d_model": 64, "train_steps": 2500, "train_batch_size": 32, "init_embeddings": True}
NARROW |= {
    "optimizer": "muon",
    "learning_rate": 0.014,
    "warmup_ratio": 0.04,
    "weight_decay": 0.01,
    "adam_epsilon": 1e-6,
}
METRICS = {"classifier": "accuracy", "tagger": "f1", "squad": "has_ans_f1"}


def grid(rates: tuple[float, ...], *schedules: tuple[int, int], **others: Any) -> dict[str, dict[str, Any]]:
    """Each schedule is a number of epochs and a batch size."""
    return {
        f"{rate}, {epochs} epochs, batch {batch}": {
            "learning_rate": rate,
            "warmup_ratio": 0.1,
            "num_train_epochs": epochs,
            "train_batch_size": batch,
            **others,
        }
        for rate in rates
        for epochs, batch in schedules
    }


def write_files(data: Path, work: Path) -> None:
    """Every set becomes a user's own file, so that no task of the paper lends its settings."""

    def write(name: str, rows: list[tuple[str, str]]) -> None:
        with (work / name).open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])

    with (data / "zhang/ag_news_csv/test.csv").open(newline="") as file:
        news = [(f"{title} {text}", label) for label, title, text in csv.reader(file)]
    random.Random(0).shuffle(news)
    write("news-train.csv", news[:2000])
    write("news-dev.csv", news[2000:4000])
    for split in ("train", "test"):
        paths = sorted(data.glob(f"aclImdb/{split}/[np]*/*.txt"))
        write(
            f"imdb-{split}.csv",
            [(each.read_text().replace("<br />", " "), each.parent.name) for each in paths],
        )
    if not (work / "few records").exists():
        texts = {"train": min(data.glob("corpus/enwiki/train-*.txt")), "dev": work / "articles-dev.txt"}
        for split, text in texts.items():
            places = {"input_glob": text, "sp_path": work / "spiece.model", "save_dir": work / "few records"}
            xlnet(work / "prepare.log", "prepare", **places, split=split, seq_len=64)


def train(work: Path, name: str, command: str, flags: dict[str, Any]) -> dict[str, Any]:
    folder = work / re.sub(r"[^\w.]+", "-", name)
    xlnet(work / f"{folder.name}.log", command, model_dir=folder, **flags)
    scores = results_of(folder)
    return {"score": scores["loss"] if command == "pretrain" else 100 * scores[METRICS[command]]}


def main() -> None:
    options = arguments(__doc__)
    data, work = options.data, options.work / "defaults"
    small_model.prepare(data, work, keep_accents=True)
    write_files(data, work)
    records = {"record_info_dir": work / "records", "do_eval": True}
    narrow, wide = work / "narrow", work / "Pretraining-width-256-defaults"
    pretraining = {
        "Pretraining, width 64": records | {"record_info_dir": work / "few records", "d_model": 64},
        "Pretraining, width 256": records | {"d_model": 256, "train_steps": 200},
    }
    sst = {"train_file": work / "sst-2000.tsv", "eval_file": data / "glue_data/SST-2/dev.tsv"}
    news = {"train_file": work / "news-train.csv", "eval_file": work / "news-dev.csv"}
    imdb = {"train_file": work / "imdb-train.csv", "eval_file": work / "imdb-test.csv"}
    wnut = {
        f"{role}_file": min(data.glob(f"ner/wnut17/*{name}*"))
        for role, name in (("train", "train"), ("eval", "dev"))
    }
    uner = {"train_file": data / "ner/uner-ewt/en_ewt-ud-dev.iob2", "validation_split": 0.4}
    squad = {"train_file": data / "squad/train-v2.0.json", "eval_file": data / "squad/dev-v2.0.json"}
    rates = (5e-4, 1.5e-3, 4e-3)
    fine_tuning = {
        "SST-2": ("classifier", narrow, sst, grid(rates, (2, 16), (5, 32))),
        "AG News": ("classifier", narrow, news, grid(rates, (3, 16), (8, 32))),
        "SST-2, width 256": ("classifier", wide, sst, grid((1e-4, 3e-4, 1e-3), (3, 32))),
        "WNUT-17": ("tagger", narrow, wnut, grid(rates, (3, 16), (8, 16))),
        "UNER": ("tagger", narrow, uner, grid(rates, (3, 16), (12, 16))),
        "IMDB": ("classifier", narrow, imdb, grid(rates, (3, 16), max_seq_length=256)),
        "SQuAD": ("squad", narrow, squad, grid(rates, (3, 16))),
    }

    def jobs(name: str, command: str, flags: dict[str, Any], by_hand: dict[str, Any]) -> dict[str, Any]:
        return {
            (job := f"{name}: {row}"): functools.partial(train, work, job, command, flags | settings)
            for row, settings in ({"defaults": {}} | by_hand).items()
        }

    path = options.results / "defaults.json"
    first = {"narrow": functools.partial(train, work, "narrow", "pretrain", records | NARROW)}
    for name, flags in pretraining.items():
        first |= jobs(name, "pretrain", flags, PRETRAINING_GRID)
    second: dict[str, Any] = {}
    for name, (command, start, files, by_hand) in fine_tuning.items():
        second |= jobs(name, command, files | {"init_checkpoint": start}, by_hand)
    run_missing(path, first)
    results, rows = run_missing(path, second), []
    for name in (*pretraining, *fine_tuning):
        scores = {
            job.partition(": ")[2]: each["score"]
            for job, each in results.items()
            if job.startswith(f"{name}:")
        }
        own = scores.pop("defaults")
        best = (min if name in pretraining else max)(scores, key=scores.__getitem__)
        rows.append([name, f"{own:.2f}", f"{scores[best]:.2f}", best, len(scores)])
    print_table(["Job", "Defaults", "Best by hand", "Its settings", "Of"], rows)


if __name__ == "__main__":
    main()
