"""Tagged sentences, from a file or from lists in memory."""

import itertools
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from xlnet import files
from xlnet.data_utils.io.delimited import SAMPLE_ROWS
from xlnet.data_utils.io.tables import MAX_LINES, TABLE_SUFFIXES, ReadOptions, read_table, rows_of
from xlnet.data_utils.io.text_files import read_lines
from xlnet.data_utils.io.values import column_key, holds_values, read_values, suffix_of
from xlnet.errors import InputError
from xlnet.tasks.splits import ListDataset
from xlnet.tasks.tagging import tables
from xlnet.tasks.tagging.conll import Columns
from xlnet.tasks.tagging.entities import OUTSIDE, misfits, type_of
from xlnet.tasks.tagging.sentences import Sentence, from_text, from_value
from xlnet.tasks.tagging.spans import LAYOUTS, is_set_aside

logger = logging.getLogger(__name__)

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
        self._add_rows("input ", [*enumerate(rows_of(rows))], labelled, (None, None))

    def _text_and_stratum(self, example: Sentence) -> tuple[str, str]:
        return example.text, max((type_of(tag) for tag in example.tags or () if tag != OUTSIDE), default="")

    def subset(self, indices: list[int]) -> Self:
        part = super().subset(indices)
        part.source = None
        return part

    def _add_rows(self, prefix: str, rows: tables.Rows, labelled: bool, columns: Sequence[Any]) -> list[Any]:
        kept = [(line, row) for line, row in rows if not (labelled and is_set_aside(row))]
        if left_out := len(rows) - len(kept):
            logger.warning("%s left out %d rejected, skipped or unfinished rows.", prefix.strip(), left_out)
        joined = tables.as_sentences(prefix, kept, *columns)
        self.extend(from_value(f"{prefix}{lines[0]}", row, labelled, self.labels) for lines, row in joined)
        self._settle_labels(prefix, [lines for lines, _ in joined])
        return [row for _, row in joined]

    def _settle_labels(self, prefix: str, lines: list[list[int]]) -> None:
        found = {tag for sentence in self for tag in sentence.tags or ()}
        wrong = misfits(found).difference(self.labels)
        for sentence, own in zip(self, lines, strict=True):
            for line, tag in zip(itertools.cycle(own), sentence.tags or ()):
                if tag in wrong:
                    raise InputError(
                        f"{prefix}{line}: the tag {tag!r:.40} fits no scheme. Give each word the letter O or one "
                        "tag such as B-PER. If this tag is meant, name all tags with `labels`."
                    )
        if self.labels:
            check_tags(self, self.labels)
        self.labels = self.labels or tuple(sorted(found, key=lambda tag: (tag != OUTSIDE, type_of(tag), tag)))


def read(
    path: str | os.PathLike[str],
    *,
    labelled: bool = True,
    labels: Sequence[str] | None = None,
    word_column: int | None = None,
    tag_column: int | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Reads CoNLL's columns, or a table with a word a row or with the rows that `Dataset` takes.

    Args:
        path: The file.
        labelled: If False, tags stay unread, and the file may hold a text a line.
        labels: As for `Dataset`. A tag of another type is then an error.
        word_column: The words' column, counted from 1. By default it is found.
        tag_column: The tags' column. By default it is found, where it is obvious.
        encoding: A codec's name. By default UTF-8, UTF-16 or UTF-32.
    """
    path, data = os.path.expanduser(path), Dataset(labels=labels)
    if (rows := _rows(path, encoding)) is not None:
        data.source = data._add_rows(f"{path}:", rows, labelled, (word_column, tag_column))
    else:
        lines = [line for _, line in _within_limit(read_lines(path, encoding), path)]
        columns = Columns(path, lines)
        if not (labelled or word_column or "conll" in suffix_of(path) or columns.are_columns()):
            data.extend(from_text(f"{path}:{number}", line) for number, line in enumerate(lines, 1))
        elif columns.blocks:
            data.source = columns
            data.extend(columns.sentences(word_column, tag_column, data.labels, labelled=labelled))
            data._settle_labels(f"{path}:", [[line.number for line in block] for block in columns.blocks])
    if not any(sentence.offsets for sentence in data):
        raise InputError(f"{path} holds no word. {LAYOUTS}")
    return data


def stream(
    path: str, encoding: str | None, word_column: int | None
) -> Iterator[tuple[Mapping[str, Any], Any]]:
    """Yields a row for each sentence, and its text or words. Only a file with a word a line or row is held whole."""

    def rows() -> Iterator[tuple[int, Any]]:
        if holds_values(path, encoding):
            return read_values(path, encoding)
        if suffix_of(path) in TABLE_SUFFIXES:
            return read_table(path, ReadOptions(header=True, encoding=encoding), tables.NAMES).named_rows()
        return read_lines(path, encoding)

    if _has_a_word_a_row(path, encoding, word_column, rows):
        data = read(path, labelled=False, word_column=word_column, encoding=encoding)
        own = data.source if isinstance(data.source, list) else [{"tokens": each.words} for each in data]
        yield from zip(own, (each.words for each in data), strict=True)
        return
    for line, row in rows():
        value = tables.with_lists(row) if isinstance(row, dict) else row
        from_value(f"{path}:{line}", value, labelled=False)  # so that an error names the line
        yield row if isinstance(row, dict) else {"text" if isinstance(row, str) else "tokens": row}, value


def _has_a_word_a_row(
    path: str, encoding: str | None, word_column: int | None, rows: Callable[[], Iterator[Any]]
) -> bool:
    if not (holds_values(path, encoding) or suffix_of(path) in {*TABLE_SUFFIXES} - {"tsv"}):
        lines = [line for _, line in itertools.islice(read_lines(path, encoding), SAMPLE_ROWS)]
        has_phrases = 2 * sum(" " in line.strip() and "\t" in line for line in lines) >= len(lines)
        if not (
            suffix_of(path) == "tsv" and (has_phrases or "text" in map(column_key, lines[0].split("\t")))
        ):
            return bool(
                word_column or re.search("conll|tsv", suffix_of(path)) or Columns(path, lines).are_columns()
            )
    sample = [*itertools.islice(rows(), SAMPLE_ROWS)]
    return tables.word_and_tag_columns(sample, word_column, None)[0] is not None


def check_tags(sentences: Iterable[Sentence], labels: Sequence[str], *, is_exact: bool = False) -> None:
    """Scoring needs only known types, since I-PER may occur where training had only B-PER."""
    known = {OUTSIDE, *map(type_of, labels)}
    for sentence in sentences:
        for word, tag in zip(sentence.words, sentence.tags or (), strict=False):
            if (tag not in labels) if is_exact else (type_of(tag) not in known):
                raise InputError(
                    f"{sentence.place}: {word!r:.40} has the unknown tag {tag!r:.40}. Use one of {list(labels)!r:.300}."
                )


def _rows(path: str, encoding: str | None) -> tables.Rows | None:
    """Returns None for plain lines. TSV is a table if it has a header, unless empty lines part its sentences."""
    if files.is_folder(path) or suffix_of(path) in {*TABLE_SUFFIXES} - {"tsv"}:
        return tables.read_rows(path, encoding)
    if holds_values(path, encoding):
        return list(_within_limit(read_values(path, encoding), path))
    text = "\n".join(line for _, line in _within_limit(read_lines(path, encoding), path)).strip()
    heads = [{*map(column_key, re.split('[\t,;"]', line))} for line in text.split("\n", 20)[:20]]
    has_ids = any(names & tables.NAMES and any(map(tables.ID_NAME.fullmatch, names)) for names in heads)
    is_tsv = suffix_of(path) == "tsv" and not re.search(r"\n\s*\n", text)
    if not (has_ids or (is_tsv and heads[0] & {*tables.WORD_NAMES})):
        return None
    return tables.read_rows(path, encoding, False if re.search(r'(?m)(^|\t)"(\t|$)', text) else None)


def _within_limit(rows: Iterator[Any], path: str) -> Iterator[Any]:
    yield from itertools.islice(rows, MAX_LINES)
    if next(rows, None):
        raise InputError(f"{path} is over the limit of {MAX_LINES:,} lines. Split it.")
