"""Tagged sentences, from a file or from lists in memory."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from xlnet.data_utils.io.tables import MAX_LINES, placed_rows
from xlnet.data_utils.io.text_files import read_lines
from xlnet.data_utils.io.values import PlacedRow, holds_values, read_rows, suffix_of
from xlnet.errors import InputError
from xlnet.tasks.splits import ListDataset
from xlnet.tasks.tagging.conll import Columns
from xlnet.tasks.tagging.entities import OUTSIDE, type_of
from xlnet.tasks.tagging.sentences import Sentence, from_text, from_value

MAX_TAGS = 10_000


class Dataset(ListDataset[Sentence]):
    """Sentences and, if they are known, their tags.

    Args:
        rows: Dicts of `tokens` and `tags`, or of `text` and `spans`, where a span is `[start, end, "TYPE"]`.
        labelled: If False, tags stay unread, and a row may also be a string or a list of words.
        labels: The names of all tags, in their order. By default, those that occur.

    Attributes:
        labels: The names of all tags.
    """

    source: Columns | list[Any] | None = None  # the file's layout or objects, to write predictions like them

    def __init__(
        self, rows: Iterable[Any] = (), *, labelled: bool = True, labels: Sequence[str] | None = None
    ) -> None:
        self.labels = tuple(labels or ())
        self._add_rows(placed_rows(rows), labelled)

    def _text_and_stratum(self, example: Sentence) -> tuple[str, str]:
        return example.text, max((type_of(tag) for tag in example.tags or () if tag != OUTSIDE), default="")

    def subset(self, indices: list[int]) -> Self:
        part = super().subset(indices)
        part.source = None
        return part

    def _add_rows(self, rows: Iterable[PlacedRow], labelled: bool) -> None:
        self._add(from_value(place, row, labelled=labelled, names=self.labels) for place, row in rows)

    def _add(self, sentences: Iterable[Sentence]) -> None:
        self.extend(sentences)
        if self.labels:
            check_tags(self, self.labels)
        else:
            found = {tag for sentence in self for tag in sentence.tags or ()}
            self.labels = tuple(sorted(found, key=lambda tag: (tag != OUTSIDE, type_of(tag), tag)))


def read(
    path: str | os.PathLike[str],
    *,
    labelled: bool = True,
    labels: Sequence[str] | None = None,
    word_column: int | None = None,
    tag_column: int | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Reads CoNLL's columns, or JSON, JSON Lines or Parquet with the rows that `Dataset` takes.

    Args:
        path: The file.
        labelled: If False, tags stay unread, and the file may hold a text a line.
        labels: As for `Dataset`. A tag of another type is then an error.
        word_column: The words' column, counted from 1. By default the first, or the second after word numbers.
        tag_column: The tags' column. By default it is found, where it is obvious.
        encoding: A codec's name. By default UTF-8, UTF-16 or UTF-32.
    """
    path, data = os.path.expanduser(path), Dataset(labels=labels)
    if suffix_of(path) == "csv":
        raise InputError(
            f"{path}: the tagger reads no CSV. Save it as JSON Lines, or as columns between tabs."
        )
    if holds_values(path, encoding):
        rows = list(_within_limit(read_rows(path, encoding), path))
        data.source = [row for _, row in rows]
        data._add_rows(rows, labelled)
    else:
        lines = [line for _, line in _within_limit(read_lines(path, encoding), path)]
        columns = Columns(path, lines)
        if not (labelled or word_column or "conll" in suffix_of(path) or columns.are_columns()):
            data._add(from_text(f"{path}:{number}", line) for number, line in enumerate(lines, 1))
        elif columns.blocks:
            data.source = columns
            data._add(columns.sentences(word_column, tag_column, data.labels, labelled=labelled))
    if not any(sentence.offsets for sentence in data):
        raise InputError(
            f"{path} holds no word. Give a word and its tag a line, or JSON Lines with tokens and tags."
        )
    return data


def check_tags(sentences: Iterable[Sentence], labels: Sequence[str], *, is_exact: bool = False) -> None:
    """Scoring needs only known types, since I-PER may occur where training had only B-PER."""
    known = {OUTSIDE, *map(type_of, labels)}
    for sentence in sentences:
        for word, tag in zip(sentence.words, sentence.tags or (), strict=False):
            if (tag not in labels) if is_exact else (type_of(tag) not in known):
                raise InputError(
                    f"{sentence.place}: {word!r:.40} has the unknown tag {tag!r:.40}. Use one of {list(labels)!r:.300}."
                )


def _within_limit(rows: Iterator[Any], path: str) -> Iterator[Any]:
    yield from itertools.islice(rows, MAX_LINES)
    if next(rows, None):
        raise InputError(f"{path} is over the limit of {MAX_LINES:,} lines. Split it.")
