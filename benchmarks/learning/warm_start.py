"""A warm-started model beside its teacher, which transformers fine-tunes on the same rows with the same settings."""

import functools
import json
import random
import re
import resource
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from experiments import HERE, argument_parser, print_table, results_of, run, run_missing, xlnet

from xlnet import load
from xlnet.tasks import tagging
from xlnet.tasks.tagging import entities
from xlnet.tasks.warm_start.encoder import Encoder
from xlnet.tasks.warm_start.teacher import Teacher

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
USUAL = {"learning_rate": 5e-5, "warmup_ratio": 0.1, "num_train_epochs": 2, "train_batch_size": 16, "seed": 0}
# name: (the data, its settings beyond the usual)
TASKS = {
    "WNUT-17": ("wnut", {}),
    "SST-2": ("sst", {}),
    "RTE": ("rte", {"num_train_epochs": 1}),
    "WNUT-17 at 2e-4": ("wnut", {"learning_rate": 2e-4, "num_train_epochs": 1}),
}
Row = dict[str, Any]


def glue(path: Path, *columns: int) -> list[Row]:
    cells = [line.split("\t") for line in path.read_text("utf-8-sig").rstrip("\n").split("\n")[1:]]
    return [{"texts": [row[column].strip() for column in columns], "label": row[-1].strip()} for row in cells]


def read(data: Path, name: str) -> list[list[Row]]:
    """Returns the training and the dev rows."""
    if name == "wnut":
        paths = (data / "ner/wnut17" / file for file in ("wnut17train.conll", "emerging.dev.conll"))
        return [[{"words": each.words, "tags": each.tags} for each in tagging.read(path)] for path in paths]
    folder, columns = {"sst": ("SST-2", [0]), "rte": ("RTE", [1, 2])}[name]
    train, dev = (glue(data / f"glue_data/{folder}/{split}.tsv", *columns) for split in ("train", "dev"))
    return [random.Random(0).sample(train, 4000)[:2000] if name == "sst" else train, dev]


def ask_peer(peer: str, path: Path, **job: Any) -> Any:
    path.write_text(json.dumps({"teacher": MINILM} | job))
    return json.loads(run(path.with_suffix(".log"), peer, HERE / "teacher_peer.py", path))


def theirs(
    peer: str, path: Path, train: list[Row], dev: list[Row], settings: dict[str, Any]
) -> dict[str, float]:
    labels = sorted({label for row in train + dev for label in row.get("tags") or [row["label"]]})
    predicted = ask_peer(peer, path, train=train, dev=dev, labels=labels, **settings)
    pairs = [(row.get("tags") or row["label"], own) for row, own in zip(dev, predicted, strict=True)]
    score = (
        entities.score(pairs, labels)["eval_f1"] if "tags" in dev[0] else np.mean([a == b for a, b in pairs])
    )
    return {"score": 100 * score}


def ours(
    model: Path, folder: Path, train: list[Row], dev: list[Row], settings: dict[str, Any]
) -> dict[str, float]:
    files = {f"{role}_file": folder.with_name(f"{folder.name}-{role}.jsonl") for role in ("train", "eval")}
    for path, rows in zip(files.values(), (train, dev), strict=True):
        flat = (
            {"tokens": row["words"], "ner_tags": row["tags"]}
            if "tags" in row
            else {**dict(zip(("text", "text_b"), row["texts"], strict=False)), "label": row["label"]}
            for row in rows
        )
        path.write_text("".join(json.dumps(row) + "\n" for row in flat))
    command, metric = ("tagger", "f1") if "tags" in dev[0] else ("classifier", "accuracy")
    log, export = folder.with_name(f"{folder.name}.log"), folder.with_name(f"{folder.name}-int8")
    xlnet(log, command, init_checkpoint=model, model_dir=folder, drop_overlap=False, **files, **settings)
    if not export.exists():
        xlnet(log, "export", model=folder, output=export, format="onnx", quantize="int8")
    scoring = f"import xlnet, sys; print(xlnet.load(sys.argv[1]).evaluate(sys.argv[2])['eval_{metric}'])"
    int8 = float(run(log, sys.executable, "-c", scoring, export, files["eval_file"]))
    return {"score": 100 * results_of(folder)[metric], "int8": 100 * int8}


def sts(data: Path, embed: Any) -> dict[str, float]:
    rows = glue(data / "glue_data/STS-B/dev.tsv", 7, 8)
    vectors = np.array(embed([text for row in rows for text in row["texts"]]))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = (vectors[::2] * vectors[1::2]).sum(axis=1)
    return {"score": 100 * scipy.stats.spearmanr(cosines, [float(row["label"]) for row in rows]).statistic}


def forward_gap(peer: str, work: Path, name: str, texts: list[str]) -> dict[str, float]:
    teacher, gaps = Teacher.open(name), []
    for ids, hidden in ask_peer(peer, work / f"{name.partition('/')[2]}.json", teacher=name, texts=texts):
        encoder, positions = (
            Encoder(teacher.config, teacher.read_weights(np.array(ids))),
            np.arange(len(ids))[None],
        )
        own = encoder(positions, positions, np.ones((1, len(ids), len(ids)), bool))[-1][0]
        gaps.append(float(np.abs(own - np.array(hidden, "float32")).max()))
    return {"gap": max(gaps)}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--peer", default=".peers/torch/bin/python", help="has PyTorch and transformers")
    parser.add_argument("--only", default="", help="a pattern for the jobs to run")
    options = parser.parse_args()
    data, work, peer = options.data, options.work / "warm_start", options.peer
    model, path = work / "model", options.results / "warm_start.json"
    if not (model / "eval_results.json").exists():  # on all cores, with nothing beside it
        started, corpus = time.monotonic(), f"{data}/corpus/enwiki/train-*.txt,{data}/corpus/imdb/reviews.txt"
        xlnet(work / "model.log", "warmstart", teacher=f"hf://{MINILM}", input_glob=corpus, model_dir=model)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
        cost = {"minutes": (time.monotonic() - started) / 60, "peak_gb": peak}
        run_missing(path, {"Warm start": lambda: results_of(model) | cost})

    jobs: dict[str, Any] = {
        "STS-B: ours": lambda: sts(data, lambda texts: [each.vector for each in load(model).embed(texts)]),
        "STS-B: teacher": lambda: sts(
            data, lambda texts: ask_peer(peer, work / "sts.json", texts=texts, mean=True)
        ),
    }
    for name, (kind, settings) in TASKS.items():
        place, given = work / re.sub(r"\W+", "-", name), (*read(data, kind), USUAL | settings)
        jobs[f"{name}: ours"] = functools.partial(ours, model, place, *given)
        jobs[f"{name}: teacher"] = functools.partial(
            theirs, peer, place.with_name(f"{place.name}-peer.json"), *given
        )
    texts = ["Xin chào, 世界!", (data / "corpus/enwiki/dev.txt").read_text()[:4000]]
    for name in (MINILM, "FacebookAI/xlm-roberta-base"):
        jobs[f"Forward pass: {name}"] = functools.partial(forward_gap, peer, work, name, texts)
    results = run_missing(path, {name: job for name, job in jobs.items() if re.search(options.only, name)})

    def cell(job: str, key: str) -> str:
        return f"{results[job][key]:.1f}" if key in results.get(job, {}) else ""

    cells = [("ours", "score"), ("ours", "int8"), ("teacher", "score")]
    rows = [[name, *(cell(f"{name}: {side}", key) for side, key in cells)] for name in ("STS-B", *TASKS)]
    print_table(["Task", "Ours", "In int8", "The teacher"], rows)


if __name__ == "__main__":
    main()
