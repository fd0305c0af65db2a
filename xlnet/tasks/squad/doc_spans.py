"""A paragraph in overlapping doc spans, each packed as `doc span <sep> question <sep> <cls>`."""

import dataclasses
import functools
from typing import Any

import numpy as np

from xlnet.data_utils.finetuning.packing import pack_inputs
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.settings import Settings, setting
from xlnet.tasks.squad.data import Answer, Question

SPECIAL_TOKENS = 3  # <sep>, <sep> and <cls>


@dataclasses.dataclass(frozen=True, kw_only=True)
class DocSpanConfig(Settings):
    max_seq_length: int = setting(512, "Tokens in an input.", 5, 16_384)
    max_query_length: int = setting(64, "Questions are cut to this many tokens.", 1)
    doc_stride: int = setting(128, "Tokens from one doc span of a long paragraph to the next.", 1)

    @property
    def longest_query(self) -> int:
        return min(self.max_query_length, self.max_seq_length - SPECIAL_TOKENS - 1)

    def doc_spans(self, paragraph_length: int, query_length: int) -> list[range]:
        size = self.max_seq_length - query_length - SPECIAL_TOKENS
        step = min(size, self.doc_stride)
        starts = range(0, max(paragraph_length - size, 0) + step, step)
        return [range(start, min(start + size, paragraph_length)) for start in starts]


class Paragraph:
    """A context's tokens, and the character offsets of each."""

    def __init__(self, text: str, tokenizer: Tokenizer) -> None:
        ids, offsets = tokenizer.encode_with_offsets(text)
        self.text, self.ids = text, np.array(ids, np.int32)
        self.starts, self.ends = np.array(offsets, np.int32).reshape(-1, 2).T.copy()

    def tokens_of(self, answer: Answer) -> tuple[int, int]:
        """Returns the first and the last token that the answer touches."""
        assert answer.start is not None
        first = int(self.ends.searchsorted(answer.start, "right"))
        last = int(self.starts.searchsorted(answer.start + len(answer.text))) - 1
        return min(first, last), last

    def text_of(self, first: int, last: int) -> str:
        return self.text[self.starts[first] : self.ends[last]].strip()


@dataclasses.dataclass(frozen=True)
class TokenizedQuestion:
    question: Question
    paragraph: Paragraph
    query: list[int]
    is_query_cut: bool
    doc_spans: list[range]  # of the paragraph's tokens

    def answer_in(self, span: range) -> tuple[int, int] | None:
        """Returns the positions of the first answer's start and end, if the doc span holds all of it."""
        answers = self.question.answers
        if not answers or answers[0].start is None:
            return None
        first, last = self.paragraph.tokens_of(answers[0])
        return (first - span.start, last - span.start) if first in span and last in span else None

    def feature(self, span: range) -> dict[str, Any]:
        """Returns a doc span's inputs and labels. One without the answer points at <cls>."""
        inputs = pack_inputs(self.paragraph.ids[span.start : span.stop].tolist(), self.query)
        cls_index, answer = len(inputs["token_ids"]) - 1, self.answer_in(span)
        start, end = answer or (cls_index, cls_index)
        return {**inputs, "start": start, "end": end, "is_impossible": float(answer is None)}

    def counts(self) -> dict[str, int]:
        """Returns what the log tells of the question."""
        answers = self.question.answers
        is_placed = bool(answers and answers[0].start is not None)
        return {
            "unanswerable": int(answers == ()),
            "cut": int(self.is_query_cut),
            "out_of_reach": int(is_placed and not any(map(self.answer_in, self.doc_spans))),
        }

    def max_context_spans(self) -> np.ndarray:
        """Returns for each token the number of the doc span that gives it the most context; the first on a tie."""
        length = len(self.paragraph.ids)
        best, most = np.zeros(length, int), np.zeros(length)
        for number, span in enumerate(self.doc_spans):
            left, part = np.arange(len(span)), slice(span.start, span.stop)
            context = np.minimum(left, left[::-1]) + 0.01 * len(span)
            best[part][context > most[part]] = number
            most[part] = np.maximum(most[part], context)
        return best


_paragraph_of = functools.lru_cache(maxsize=4096)(Paragraph)  # several questions ask about each


def tokenize_question(question: Question, tokenizer: Tokenizer, config: DocSpanConfig) -> TokenizedQuestion:
    paragraph, uncut = _paragraph_of(question.context, tokenizer), tokenizer.encode(question.text)
    query = uncut[: config.longest_query]
    doc_spans = config.doc_spans(len(paragraph.ids), len(query))
    return TokenizedQuestion(question, paragraph, query, len(uncut) > len(query), doc_spans)
