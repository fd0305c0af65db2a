"""Exact match and F1 as SQuAD 2.0's official script defines them, and the search for a no-answer threshold."""

import itertools
import math
import re
import statistics
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence

from xlnet.data_utils.scripts import WITHOUT_SPACES
from xlnet.tasks.squad.data import Question
from xlnet.tasks.squad.decoding import QuestionPrediction

METRICS = ("best_f1", "best_exact", "has_ans_f1", "has_ans_exact", "f1", "exact", "best_mlqa_f1", "mlqa_f1")

_NAMES = ("exact", "f1")
_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(a|an|the)\b")


def lack_spaces(questions: Sequence[Question]) -> bool:
    """Returns whether many answers are in a script without spaces, of which SQuAD's F1 would count whole phrases."""
    truths = (truth.text for question in questions for truth in question.answers or ())
    return sum(bool(WITHOUT_SPACES.search(text)) for text in truths) > len(questions) / 20


def names_for(predictions: Sequence[QuestionPrediction], target: str) -> tuple[str, ...]:
    """Returns SQuAD's scores and, for scripts without spaces, those of MLQA (Lewis et al. 2020) too."""
    has_mlqa = "mlqa" in target or lack_spaces([each.question for each in predictions])
    return (*_NAMES, "mlqa_exact", "mlqa_f1") if has_mlqa else _NAMES


def score_answer(answer: str, question: Question, names: Sequence[str] = _NAMES) -> dict[str, float]:
    """Returns exact match and F1 against the true answer that suits it best."""
    scores: dict[str, float] = {}
    for prefix, split in (("", _words), ("mlqa_", _mlqa_words)):
        if f"{prefix}f1" in names:
            truths = [
                words for text in {truth.text for truth in question.answers or ()} if (words := split(text))
            ]
            truths, words = truths or [[]], split(answer)
            scores |= {
                f"{prefix}exact": float(words in truths),
                f"{prefix}f1": max(_f1(words, truth) for truth in truths),
            }
    return scores


def official_scores(
    predictions: Sequence[QuestionPrediction], threshold: float, names: Sequence[str] = _NAMES
) -> dict[str, float]:
    """Returns what the official script prints for the answers at this threshold."""
    scores = [
        score_answer(prediction.answer(threshold), prediction.question, names) for prediction in predictions
    ]
    has_answer = [bool(prediction.question.answers) for prediction in predictions]
    groups = {
        "": scores,
        "HasAns_": list(itertools.compress(scores, has_answer)),
        "NoAns_": [score for score, has in zip(scores, has_answer, strict=True) if not has],
    }
    results: dict[str, float] = {}
    for prefix, group in groups.items():
        if group:
            results |= {prefix + name: 100 * statistics.fmean(each[name] for each in group) for name in names}
            results[f"{prefix}total"] = len(group)
    return results


def best_scores(predictions: Sequence[QuestionPrediction], names: Sequence[str] = _NAMES) -> dict[str, float]:
    """Returns what the release logs: each score at its best threshold, and as a fraction on answerable questions."""
    scored = [
        (prediction, score_answer(prediction.answer(), prediction.question, names))
        for prediction in predictions
    ]
    unanswerable = sum(not prediction.question.answers for prediction in predictions)
    results = {}
    for name in names:
        gains = [
            (prediction.null_odds, score[name] if prediction.question.answers else -bool(prediction.answer()))
            for prediction, score in scored
        ]
        gain, threshold = _best_threshold(gains)
        answerable = [score[name] for prediction, score in scored if prediction.question.answers]
        results[f"best_{name}"] = 100 * (unanswerable + gain) / len(predictions)
        results[f"best_{name}_thresh"] = threshold
        results[f"has_ans_{name}"] = statistics.fmean(answerable or [0])
    return results


def _best_threshold(gains: list[tuple[float, float]]) -> tuple[float, float]:
    """Takes each question's null odds, and what answering it gains over giving no answer.

    The threshold always gives the gain that comes with it: equal odds are answered together, and where it is
    best to answer nothing, it lies below all odds.
    """
    gains = sorted(gains)
    total, best = 0.0, (0.0, math.nextafter(gains[0][0], -math.inf))
    for odds, tied in itertools.groupby(gains, key=lambda pair: pair[0]):
        total += sum(gain for _, gain in tied)
        if total > best[0]:
            best = total, odds
    return best


def _words(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text.lower().translate(_WITHOUT_PUNCTUATION)).split()


def _mlqa_words(text: str) -> list[str]:
    """Drops the punctuation of all scripts, and makes a word of each character that is written without spaces."""
    text = "".join(
        char for char in text.lower().translate(_WITHOUT_PUNCTUATION) if unicodedata.category(char)[0] != "P"
    )
    return WITHOUT_SPACES.sub(r" \g<0> ", text).split()


def _f1(words: list[str], truth: list[str]) -> float:
    if words == truth:
        return 1.0
    return 2 * (Counter(words) & Counter(truth)).total() / (len(words) + len(truth))
