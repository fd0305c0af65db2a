"""A warm-started model beside its teacher, which transformers fine-tunes on the same rows with the same settings."""

import json
import re
import resource
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import ranking
import scipy
import warm_start_rows as rows
from experiments import HERE, argument_parser, print_table, results_of, run, run_missing, xlnet
from warm_start_rows import Row

from xlnet import load
from xlnet.tasks.warm_start.encoder import Encoder
from xlnet.tasks.warm_start.teacher import Teacher

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
XLM_R = "FacebookAI/xlm-roberta-base"
# The rates are those that our commands choose for these models.
USUAL = {"learning_rate": 5e-5, "warmup_ratio": 0.1, "num_train_epochs": 1, "train_batch_size": 8, "seed": 0}
SST = {"num_train_epochs": 2, "train_batch_size": 16, "bucket_lengths": "32,48"}
WNUT = {"bucket_lengths": "48,64,80"}
# name: (the teacher, the rows, settings beyond the usual)
TASKS = {
    "SST-2": (MINILM, rows.sst, SST),
    "RTE": (MINILM, rows.rte, {"max_seq_length": 128, "bucket_lengths": 128}),
    "QNLI": (MINILM, rows.qnli, {"max_seq_length": 80, "bucket_lengths": 80}),
    "WNUT-17": (MINILM, rows.wnut, WNUT),
    "WNUT-17 at 2e-4": (MINILM, partial(rows.wnut, step=2), WNUT | {"learning_rate": 2e-4}),
    "SQuAD": (MINILM, rows.questions, {"bucket_lengths": "176,208,272"}),
    "IMDB": (MINILM, rows.imdb, {"train_batch_size": 4, "bucket_lengths": "256,384"}),
    "SST-2 with XLM-R": (
        XLM_R,
        rows.sst,
        SST | {"learning_rate": 2e-5, "num_train_epochs": 1, "train_batch_size": 8},
    ),
}
XLM_R_STEPS, FURTHER_STEPS, STEPS_FROM_SCRATCH = 40, 20, 2000

Scores = dict[str, float]


def ask_peer(peer: str, path: Path, teacher: str, **job: Any) -> Any:
    path.write_text(json.dumps({"teacher": teacher} | job))
    return json.loads(run(path.with_suffix(".log"), peer, HERE / "teacher_peer.py", path))


def theirs(peer: str, path: Path, teacher: str, train: list[Row], dev: list[Row], **settings: Any) -> Scores:
    return rows.scores(dev, ask_peer(peer, path, teacher, train=train, dev=dev, **settings))


def ours(model: Path, folder: Path, train: list[Row], dev: list[Row], **settings: Any) -> Scores:
    log, export, train_file, dev_file = (
        Path(f"{folder}{end}") for end in (".log", "-int8", "-train.jsonl", "-dev.jsonl")
    )
    settings |= {
        "init_checkpoint": model,
        "model_dir": folder,
        "train_file": rows.write_rows(train_file, train),
    }
    if "question" in dev[0]:
        xlnet(log, "squad", predict_file=rows.write_rows(dev_file, dev), lr_layer_decay_rate=1, **settings)
        answers = json.loads((folder / "predictions/predictions.json").read_text())
        metric, scores = "has_ans_f1", rows.scores(dev, [answers[row["id"]] for row in dev])
        rows.write_rows(dev_file, [row for row in dev if row["id"].startswith("en")])
    else:
        command, metric = ("tagger", "f1") if "tokens" in dev[0] else ("classifier", "accuracy")
        xlnet(log, command, eval_file=rows.write_rows(dev_file, dev), drop_overlap=False, **settings)
        scores = {"score": 100 * results_of(folder)[metric]}
    if model.name == "xlm-r":  # its int8 export is refused, as too far from the model
        return scores
    if not export.exists():
        xlnet(log, "export", model=folder, output=export, format="onnx", quantize="int8")
    scoring = "import json, sys, xlnet; print(json.dumps(xlnet.load(sys.argv[1]).evaluate(sys.argv[2])))"
    int8 = json.loads(run(log, sys.executable, "-c", scoring, export, dev_file))
    return scores | {"int8": 100 * int8.get(f"eval_{metric}", int8.get(metric))}


def warm_start(teacher: str, corpus: str, model: Path, **flags: Any) -> Scores:
    xlnet(
        Path(f"{model}.log"),
        "warmstart",
        teacher=f"hf://{teacher}",
        input_glob=corpus,
        model_dir=model,
        **flags,
    )
    return results_of(model)


def prepare(data: Path, corpus: str, model: Path, records: Path) -> None:
    held_out = records.with_suffix(".txt")
    held_out.write_text("".join((data / "corpus/enwiki/dev.txt").read_text().splitlines(keepends=True)[:400]))
    for split, text in {"train": corpus, "dev": held_out}.items():
        places = {"input_glob": text, "sp_path": model / "spiece.model", "save_dir": records}
        xlnet(records.with_suffix(".log"), "prepare", split=split, seq_len=128, **places)


def pretrain(records: Path, folder: Path, **flags: Any) -> Scores:
    xlnet(Path(f"{folder}.log"), "pretrain", "--do_eval", record_info_dir=records, model_dir=folder, **flags)
    return results_of(folder)


def sts(data: Path, embed: Any) -> Scores:
    pairs = rows.glue(data / "glue_data/STS-B/dev.tsv", 7, 8)
    vectors = np.array(embed([row[name] for row in pairs for name in ("text", "text_b")]))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = (vectors[::2] * vectors[1::2]).sum(axis=1)
    return {"score": 100 * scipy.stats.spearmanr(cosines, [float(row["label"]) for row in pairs]).statistic}


def forward_gap(peer: str, work: Path, name: str, texts: list[str]) -> Scores:
    teacher, gaps = Teacher.open(name), []
    for ids, hidden in ask_peer(peer, work / f"{name.partition('/')[2]}.json", name, texts=texts):
        encoder = Encoder(teacher.config, teacher.read_weights(np.array(ids)))
        positions = np.arange(len(ids))[None]
        own = encoder(positions, positions, np.ones((1, len(ids), len(ids)), bool))[-1][0]
        gaps.append(float(np.abs(own - np.array(hidden, "float32")).max()))
    return {"gap": max(gaps)}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--peer", default=".peers/torch/bin/python", help="has PyTorch and transformers")
    parser.add_argument("--only", default="", help="a pattern for the jobs to run")
    options = parser.parse_args()
    data, work, peer = options.data, options.work / "warm_start", options.peer
    models, records = {MINILM: work / "minilm", XLM_R: work / "xlm-r"}, work / "records"
    corpus, path = rows.write_corpus(data, work / "corpus"), options.results / "warm_start.json"

    def run_chosen(jobs: dict[str, Any]) -> dict[str, Any]:
        return run_missing(path, {name: job for name, job in jobs.items() if re.search(options.only, name)})

    if not (models[MINILM] / "eval_results.json").exists():  # on all cores, with nothing beside it
        started, scores = time.monotonic(), warm_start(MINILM, corpus, models[MINILM])
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
        cost = {"minutes": (time.monotonic() - started) / 60, "peak_gb": peak}
        run_missing(path, {"Warm start": lambda: scores | cost})
    run_chosen(
        {"Warm start with XLM-R": partial(warm_start, XLM_R, corpus, models[XLM_R], train_steps=XLM_R_STEPS)}
    )
    run_chosen({"Pretraining: records": lambda: prepare(data, corpus, models[XLM_R], records) or {}})

    further = {"init_checkpoint": models[XLM_R], "train_steps": FURTHER_STEPS, "train_batch_size": 8}
    afresh = {
        "flagfile": "recipes/pretraining/fast.flags",
        "train_steps": STEPS_FROM_SCRATCH,
        "train_batch_size": 8,
    }
    jobs: dict[str, Any] = {
        "Pretraining: further": partial(pretrain, records, work / "further", **further),
        "Pretraining: from scratch": partial(pretrain, records, work / "scratch", **afresh),
        "STS-B: ours": partial(
            sts, data, lambda texts: [each.vector for each in load(models[MINILM]).embed(texts)]
        ),
        "STS-B: teacher": partial(
            sts, data, lambda texts: ask_peer(peer, work / "sts.json", MINILM, texts=texts, mean=True)
        ),
        "WikiQA: ours": partial(ranking.ranker, data, models[MINILM], "0,-1"),
    }
    for name, (teacher, read, own) in TASKS.items():
        place, splits, settings = work / re.sub(r"\W+", "-", name), read(data), USUAL | own
        jobs[f"{name}: ours"] = partial(ours, models[teacher], place, *splits, **settings)
        jobs[f"{name}: teacher"] = partial(
            theirs, peer, Path(f"{place}-peer.json"), teacher, *splits, **settings
        )
    for name in ("SST-2", "WNUT-17"):  # at the rate that our commands choose for LoRA
        settings = USUAL | TASKS[name][2] | {"lora_rank": 8, "learning_rate": 5e-4}
        jobs[f"{name}: LoRA"] = partial(
            ours, models[MINILM], work / f"{name}-lora", *TASKS[name][1](data), **settings
        )
    texts = ["Xin chào, 世界!", (data / "corpus/enwiki/dev.txt").read_text()[:4000]]
    jobs |= {f"Forward pass: {name}": partial(forward_gap, peer, work, name, texts) for name in models}
    results = run_chosen(jobs)

    def line(title: str, task: str, *cells: tuple[str, str]) -> list[str]:
        values = [results.get(f"{task}: {side}", {}).get(key) for side, key in cells]
        return [title, *("" if each is None else f"{each:.1f}" for each in values)]

    table = [
        line(name, name, ("ours", "score"), ("teacher", "score"), ("ours", "int8"))
        for name in ("STS-B", *TASKS)
    ]
    table += [line(f"XQuAD, {each}", "SQuAD", ("ours", each), ("teacher", each)) for each in rows.LANGUAGES]
    table += [line(f"{each} with LoRA", each, ("LoRA", "score")) for each in ("SST-2", "WNUT-17")]
    print_table(["Task", "Ours", "The teacher", "Ours in int8"], table)


if __name__ == "__main__":
    main()
