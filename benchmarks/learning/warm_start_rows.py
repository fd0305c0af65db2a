"""The rows that both sides of warm_start.py train on and are scored on, and their scores."""

import json
import random
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

from small_model import unlabelled_reviews

from xlnet.tasks import squad, tagging
from xlnet.tasks.squad.data import Question
from xlnet.tasks.squad.metrics import score_answer
from xlnet.tasks.tagging import entities

Row = dict[str, Any]  # a line of a JSON Lines file that our commands read

LANGUAGES = ("de", "vi", "ar", "zh")
LONGEST_PARAGRAPH = 700  # in English characters. Longer ones would cost more and show no more.


def write_corpus(data: Path, folder: Path) -> str:
    """Returns the `input_glob` of English text and of XQuAD's paragraphs, our only text in its languages."""
    if not folder.exists():
        folder.mkdir(parents=True)
        (folder / "reviews.txt").write_text("".join(unlabelled_reviews(data)))
        for language in LANGUAGES:
            paragraphs = dict.fromkeys(q.context for q in squad.read(data / f"xquad/xquad.{language}.json"))
            (folder / f"{language}.txt").write_text("\n\n".join(paragraphs) + "\n")
    return f"{data}/corpus/enwiki/train-0[0-3].txt,{folder}"


def write_rows(path: Path, rows: list[Row]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def glue(path: Path, *columns: int) -> list[Row]:
    cells = [line.split("\t") for line in path.read_text("utf-8-sig").rstrip("\n").split("\n")[1:]]
    named = list(zip(("text", "text_b"), columns, strict=False))
    return [
        {name: row[column].strip() for name, column in named} | {"label": row[-1].strip()} for row in cells
    ]


def sst(data: Path) -> list[list[Row]]:
    train, dev = (glue(data / f"glue_data/SST-2/{split}.tsv", 0) for split in ("train", "dev"))
    return [random.Random(0).sample(train, 4000)[:2000], dev]


def rte(data: Path) -> list[list[Row]]:
    train, dev = (glue(data / f"glue_data/RTE/{split}.tsv", 1, 2) for split in ("train", "dev"))
    return [train[::2], dev]


def qnli(data: Path) -> list[list[Row]]:
    """Two parts of its dev set. These pairs take fewer steps to learn than RTE's."""
    dev = glue(data / "glue_data/QNLI/dev.tsv", 1, 2)
    return [dev[:1600], dev[-600:]]


def wnut(data: Path, step: int = 1) -> list[list[Row]]:
    paths = (data / "ner/wnut17" / file for file in ("wnut17train.conll", "emerging.dev.conll"))
    train, dev = (
        [{"tokens": each.words, "ner_tags": each.tags} for each in tagging.read(path)] for path in paths
    )
    return [train[::step], dev]


def imdb(data: Path) -> list[list[Row]]:
    train, test = (
        [
            {"text": path.read_text().replace("<br />", " "), "label": path.parent.name}
            for path in sorted(data.glob(f"aclImdb/{split}/[np]*/*.txt"))
        ]
        for split in ("train", "test")
    )
    return [random.Random(0).sample(train, 400), test]


def questions(data: Path) -> list[list[Row]]:
    """Answerable questions of SQuAD 2.0, and the same 200 of XQuAD in each language. An id starts with its set."""

    def sample(path: str, count: int) -> list[Question]:
        fitting = [q for q in squad.read(data / path) if q.answers and len(q.context) <= LONGEST_PARAGRAPH]
        return random.Random(0).sample(fitting, min(count, len(fitting)))

    def row(part: str, question: Question) -> Row:
        answers = [{"text": each.text, "answer_start": each.start} for each in question.answers]
        texts = {"question": question.text, "context": question.context}
        return {"id": f"{part}-{question.id}", **texts, "answers": answers}

    dev = [row("en", each) for each in sample("squad/dev-v2.0.json", 400)]
    chosen = {each.id for each in sample("xquad/xquad.en.json", 200)}
    for language in LANGUAGES:
        dev += [row(language, q) for q in squad.read(data / f"xquad/xquad.{language}.json") if q.id in chosen]
    return [[row("en", each) for each in sample("squad/train-v2.0.json", 1400)], dev]


def scores(dev: list[Row], predicted: list[Any]) -> dict[str, float]:
    """Returns the `score` in percent: accuracy or F1. That of questions is for English, beside each language's."""
    pairs = list(zip(dev, predicted, strict=True))
    if "ner_tags" in dev[0]:
        tags = sorted({tag for row, own in pairs for tag in (*row["ner_tags"], *own)})
        return {
            "score": 100 * entities.score([(row["ner_tags"], own) for row, own in pairs], tags)["eval_f1"]
        }
    if "label" in dev[0]:
        return {"score": 100 * statistics.fmean(row["label"] == own for row, own in pairs)}
    by_language = defaultdict(list)
    for question, answer in zip(squad.Dataset(dev), predicted, strict=True):
        language = question.id[:2]
        name = "mlqa_f1" if language == "zh" else "f1"
        by_language[language.replace("en", "score")].append(score_answer(answer, question, [name])[name])
    return {language: 100 * statistics.fmean(each) for language, each in by_language.items()}
