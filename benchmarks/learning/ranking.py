"""`xlnet rank` on WikiQA, trained on its dev set and scored on its test set, beside random order and BM25."""

import functools
import random
import re
import statistics
from collections.abc import Callable
from pathlib import Path

from experiments import arguments, print_table, results_of, run_missing, xlnet
from rank_bm25 import BM25Okapi

from xlnet.tasks.ranking.data import RankingSet, TrecFiles, read_ranking_set
from xlnet.tasks.ranking.metrics import ranking_metrics
from xlnet.tasks.ranking.trec_files import read_run

TEST_FILE = "WikiQA/WikiQA-test-gold.tsv"
METRICS = ("map", "mrr", "ndcg@20", "err@20")
SHUFFLES, RESAMPLES = 100, 2000
Run = dict[str, list[str]]


def by_score(test: RankingSet, score: Callable[[str, str], float], seed: int = 0) -> Run:
    """Returns the run that `score` gives. Ties go at random, since the file's order gives answers away."""
    rng = random.Random(seed)
    return {
        query: sorted(listed, key=lambda document: (-score(query, document), rng.random()))
        for query, listed in test.candidates.items()
    }


def bm25(test: RankingSet) -> Run:
    def words(text: str) -> list[str]:
        return re.findall(r"\w+", text.lower())

    index = BM25Okapi([words(text) for text in test.documents.values()])
    indices = {document: i for i, document in enumerate(test.documents)}
    return by_score(
        test,
        lambda query, document: index.get_batch_scores(words(test.queries[query]), [indices[document]])[0],
    )


def scores(test: RankingSet, *runs: Run) -> dict[str, float]:
    """Returns the mean metrics, and a 95% bootstrap interval (`low`, `high`) of the gain in MAP over BM25."""
    metrics, baseline = [ranking_metrics(run, test.qrels) for run in runs], bm25(test)

    def average_precision(run: Run, query: str) -> float:
        return ranking_metrics({query: run[query]}, {query: test.qrels[query]})["eval_map"]

    gains = [
        statistics.mean(average_precision(run, query) for run in runs) - average_precision(baseline, query)
        for query, grades in test.qrels.items()
        if any(grades.values())
    ]
    rng = random.Random(0)
    means = sorted(statistics.fmean(rng.choices(gains, k=len(gains))) for _ in range(RESAMPLES))
    interval = {"low": means[RESAMPLES // 40], "high": means[-RESAMPLES // 40], "questions": len(gains)}
    return {name: statistics.mean(each[f"eval_{name}"] for each in metrics) for name in METRICS} | interval


def read_test(data: Path) -> RankingSet:
    return read_ranking_set(str(data / TEST_FILE), TrecFiles())


def ranker(data: Path, model: Path, layers: str) -> dict[str, float]:
    work, test = model.parent, read_test(data)
    folder = work / f"ranker-{layers}"
    training = {"model": model, "train_file": data / "WikiQA/WikiQA-dev.tsv", "layers": layers}
    flags = {} if (folder / "ranker.json").exists() else training
    xlnet(work / f"{folder.name}.log", "rank", model_dir=folder, eval_file=data / TEST_FILE, **flags)
    run = read_run(str(folder / "reranked.run"))
    result = scores(test, {query: [each.document for each in run[query]] for query in run})
    assert result["map"] == results_of(folder)["map"]
    return result


def main() -> None:
    options = arguments(f"{__doc__} It needs the model of pretraining_helps.py.")
    test = read_test(options.data)
    reranked = functools.partial(ranker, options.data, options.work / "pretrained")
    jobs = {
        "Random order": lambda: scores(test, *(by_score(test, lambda *_: 0, n) for n in range(SHUFFLES))),
        "BM25": lambda: scores(test, bm25(test)),
        "The article's order": lambda: scores(test, test.candidates),
        "`xlnet rank`": lambda: reranked("0,-1"),
        "`xlnet rank --layers=0`": lambda: reranked("0"),
    }
    results = run_missing(options.results / "ranking.json", jobs)
    print_table(
        ["Ranker", *map(str.upper, METRICS), "MAP less BM25's, 95% interval"],
        [
            [
                name,
                *(f"{results[name][key]:.3f}" for key in METRICS),
                "{low:+.3f} to {high:+.3f}".format(**results[name]),
            ]
            for name in jobs
        ],
    )


if __name__ == "__main__":
    main()
