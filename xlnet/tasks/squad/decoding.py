"""From the best starts and ends of each doc span to each question's answers, and the files that hold them."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from xlnet.arrays import Arrays
from xlnet.tasks.finetuning import Prediction
from xlnet.tasks.squad.data import Question
from xlnet.tasks.squad.doc_spans import TokenizedQuestion

_NO_CANDIDATE_LOG_PROB = -1e6  # as in the release


class Candidate(NamedTuple):
    text: str
    probability: float
    start_log_prob: float
    end_log_prob: float


@dataclasses.dataclass(frozen=True)
class SquadPrediction(Prediction):
    candidates: list[Candidate] = dataclasses.field(repr=False)
    start: int | None  # the answer is `context[start:end]`. Both are None if there is none.
    end: int | None


class QuestionPrediction(NamedTuple):
    """What the model makes of one question, before a threshold decides whether it has an answer."""

    question: Question
    candidates: list[Candidate]  # the best first
    null_odds: float  # the logit of there being no answer
    start: int = 0  # of the best candidate, in characters

    def answer(self, threshold: float = math.inf) -> str:
        return "" if self.null_odds > threshold else self.candidates[0].text

    def at_threshold(self, threshold: float) -> SquadPrediction:
        probabilities = {candidate.text: candidate.probability for candidate in self.candidates}
        answer = self.answer(threshold)
        offsets = (self.start, self.start + len(answer)) if answer else (None, None)
        return SquadPrediction(answer, probabilities, [self.null_odds], self.candidates, *offsets)


class _Span(NamedTuple):
    first: int
    last: int
    start_log_prob: float
    end_log_prob: float


def decode_answers(
    questions: Iterable[TokenizedQuestion], outputs: Arrays, max_answer_length: int, n_best_size: int
) -> list[QuestionPrediction]:
    """Returns each question's best answers. `outputs` are those of all doc spans, in the order of the questions."""
    predictions, first = [], 0
    for item in questions:
        own = {name: values[first : first + len(item.doc_spans)] for name, values in outputs.items()}
        candidates, start = _best_texts(item, _spans(item, own, max_answer_length), n_best_size)
        predictions.append(
            QuestionPrediction(item.question, candidates, float(own["cls_logits"].min()), start)
        )
        first += len(item.doc_spans)
    assert first == len(outputs["cls_logits"])
    return predictions


def _spans(item: TokenizedQuestion, outputs: Arrays, max_length: int) -> Iterator[_Span]:
    """Yields the answers that lie in the paragraph, and start where their doc span gives the most context."""
    max_context = item.max_context_spans()
    names = ("start_top_index", "start_top_log_probs", "end_top_index", "end_top_log_probs")
    for number, doc_span in enumerate(item.doc_spans):
        beams = zip(*(outputs[name][number].tolist() for name in names), strict=True)
        for start, start_log_prob, ends, end_log_probs in beams:
            if start >= len(doc_span) or max_context[doc_span[start]] != number:
                continue
            for end, end_log_prob in zip(ends, end_log_probs, strict=True):
                if start <= end < min(len(doc_span), start + max_length):
                    yield _Span(doc_span[start], doc_span[end], start_log_prob, end_log_prob)


def _best_texts(item: TokenizedQuestion, spans: Iterable[_Span], count: int) -> tuple[list[Candidate], int]:
    """Returns the best different answers, and where the first starts."""
    log_probs, starts = dict[str, tuple[float, float]](), []
    for span in sorted(spans, key=lambda span: -span.start_log_prob - span.end_log_prob):
        if text := item.paragraph.text_of(span.first, span.last):  # a lone ▁ would pass for no answer
            log_probs.setdefault(text, span[2:])
            starts.append(item.paragraph.text.index(text, item.paragraph.starts[span.first]))
        if len(log_probs) == count:
            break
    log_probs = log_probs or {"": (_NO_CANDIDATE_LOG_PROB, _NO_CANDIDATE_LOG_PROB)}
    highest = max(map(sum, log_probs.values()))
    odds = {text: math.exp(sum(pair) - highest) for text, pair in log_probs.items()}
    total = sum(odds.values())
    candidates = [Candidate(text, odds[text] / total, *pair) for text, pair in log_probs.items()]
    return candidates, next(iter(starts), 0)
