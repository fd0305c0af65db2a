"""The vocabulary, records and commands of the small models that the experiments on real text share."""

import json
import random
import re
from pathlib import Path
from typing import Any

from experiments import PRECISION, results_of, xlnet

VOCABULARY = 8000
SIZES = {
    "n_layer": 3,
    "d_model": 128,
    "n_head": 4,
    "d_head": 32,
    "d_inner": 512,
    "ff_activation": "gelu",
    "untie_r": True,
}
SEQUENCE = {"seq_len": 64, "reuse_len": 32}
PRETRAINING = {
    "mem_len": 48,
    "precision": PRECISION,
    "train_batch_size": 32,
    "learning_rate": 2e-3,
    "warmup_steps": 800,  # with 75, the permutation model never leaves the unigram loss
    "adam_epsilon": 1e-6,
    "weight_decay": 0.01,
}
HELD_OUT_REVIEWS = 300
SCORED_SHARE = 4  # one in so many of the held-out documents is scored

SST_2 = {"task_name": "sst-2", "max_seq_length": 64, "bucket_lengths": 64}
TASKS = {
    "SST-2": SST_2 | {"train_steps": 2100},
    "SST-2, 2,000 rows": SST_2 | {"train_steps": 250},
    "IMDB": {"task_name": "imdb", "max_seq_length": 256, "bucket_lengths": 256, "train_steps": 150},
}


def unlabelled_reviews(data: Path) -> list[str]:
    """Returns them as documents, less any review that the labelled IMDB sample has."""

    def key(review: str) -> str:
        return re.sub(r"\W|<br />", "", review)[:200]

    labelled = {key(path.read_text()) for path in data.glob("aclImdb/*/[np]*/*.txt")}
    reviews = (data / "corpus/imdb/reviews.txt").read_text().split("\n")
    return [
        review.replace("<br />", " ") + "\n\n" for review in reviews if review and key(review) not in labelled
    ]


def prepare(data: Path, work: Path, *, keep_accents: bool = False) -> None:
    """Wikipedia and the unlabelled reviews."""
    log, vocabulary, reviews = work / "prepare.log", work / "spiece.model", unlabelled_reviews(data)
    work.mkdir(parents=True, exist_ok=True)
    articles = [text + "\n\n" for text in (data / "corpus/enwiki/dev.txt").read_text().split("\n\n")]
    for name, documents in {"reviews": reviews[:HELD_OUT_REVIEWS], "articles": articles}.items():
        (work / f"{name}-dev.txt").write_text("".join(documents[::SCORED_SHARE]))
    (work / "reviews-train.txt").write_text("".join(reviews[HELD_OUT_REVIEWS:]))
    texts = {
        "train": f"{data}/corpus/enwiki/train-*.txt,{work}/reviews-train.txt",
        "dev": f"{work}/articles-dev.txt,{work}/reviews-dev.txt",
    }
    if not vocabulary.exists():
        xlnet(
            log,
            "tokenizer",
            "--uncased",
            input_glob=texts["train"],
            output=vocabulary,
            vocab_size=VOCABULARY,
            keep_accents=keep_accents,
        )
    for split, text in texts.items():
        xlnet(
            log,
            "prepare",
            "--uncased",
            input_glob=text,
            sp_path=vocabulary,
            save_dir=work / "records",
            split=split,
            **SEQUENCE,
        )

    (work / "config.json").write_text(json.dumps(SIZES | {"n_token": VOCABULARY}))
    header, *rows = (data / "glue_data/SST-2/train.tsv").read_text().splitlines(keepends=True)
    rows = random.Random(0).sample(rows, 4000)
    (work / "sst-2000.tsv").write_text("".join([header, *rows[:2000]]))
    (work / "sst-other.tsv").write_text("".join([header, *rows[2000:]]))


def pretrain(work: Path, name: str, *words: str, steps: int, **flags: object) -> Path:
    schedule = {"train_steps": steps, "iterations": max(1, steps // 20)}
    settings = [f"--{flag}={value}" for flag, value in (SIZES | PRETRAINING | schedule).items()]
    places = {"record_info_dir": work / "records", "model_dir": work / name}
    xlnet(work / f"{name}.log", "pretrain", "--resample", "--do_eval", *settings, *words, **places, **flags)
    return work / name


def fine_tune(
    data: Path, work: Path, task: str, start: Path | None, *, seed: int, rate: float, trial: bool = False
) -> dict[str, Any]:
    """Without a `start`, from random weights. A `trial` is scored on other training rows, to spare the dev set."""
    name = f"{'trial' if trial else task} {start.name if start else 'scratch'} {rate} {seed}"
    name = re.sub(r"[^\w.]+", "-", name)
    flags = TASKS[task] | {
        "data_dir": data if task == "IMDB" else data / "glue_data",
        "model_dir": work / name,
    }
    flags |= {"train_file": work / "sst-2000.tsv"} if "2,000" in task else {}
    flags |= {"eval_file": work / "sst-other.tsv"} if trial else {}
    scratch = {
        "model_config_path": work / "config.json",
        "spiece_model_file": work / "spiece.model",
        "uncased": True,
    }
    flags |= {"init_checkpoint": start} if start else scratch
    flags |= {
        "precision": PRECISION,
        "train_batch_size": 32,
        "learning_rate": rate,
        "warmup_steps": flags["train_steps"] // 10,
        "seed": seed,
    }
    xlnet(work / f"{name}.log", "classifier", "--do_train", "--do_eval", summary_type="mean", **flags)
    return results_of(work / name) | {"rate": rate}
