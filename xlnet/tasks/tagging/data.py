"""Tagged sentences, from a file or from lists in memory."""

import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self

from xlnet import files
from xlnet.data_utils.io.delimited import SAMPLE_ROWS
from xlnet.data_utils.io.tables import MAX_LINES, TABLE_SUFFIXES, ReadOptions, read_table, rows_of
from xlnet.data_utils.io.text_files import read_lines
from xlnet.data_utils.io.values import column_key, holds_values, read_values, suffix_of
from xlnet.errors import InputError
from xlnet.settings import expanded
from xlnet.tasks.splits import ListDataset
from xlnet.tasks.tagging import tables
from xlnet.tasks.tagging.conll import Columns
from xlnet.tasks.tagging.entities import OUTSIDE, misfits, type_of
from xlnet.tasks.tagging.sentences import Sentence, from_text, from_value, is_bare_text
from xlnet.tasks.tagging.spans import LAYOUTS, is_set_aside

logger = logging.getLogger(__name__)

MAX_TAGS = 10_000

Layout = Literal["table", "values", "columns", "texts"]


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
        if labelled and joined and all(is_bare_text(row) for _, row in joined):
            raise InputError(f"{self[0].place}: neither this row nor any other has spans or tags. {LAYOUTS}")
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
    path: Any,
    *,
    labelled: bool = True,
    labels: Sequence[str] | None = None,
    word_column: int | None = None,
    tag_column: int | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Reads CoNLL's columns, or a table with a word a row or with the rows that `Dataset` takes.

    Args:
        path: The file, or its rows as a DataFrame or a list.
        labelled: If False, tags stay unread, and the file may hold a text a line.
        labels: As for `Dataset`. A tag of another type is then an error.
        word_column: The words' column, counted from 1. By default it is found.
        tag_column: The tags' column. By default it is found, where it is obvious.
        encoding: A codec's name. By default UTF-8, UTF-16 or UTF-32.
    """
    data, chosen = Dataset(labels=labels), (word_column, tag_column)
    if not isinstance(path := expanded(path), str):
        data.source = data._add_rows("input ", [*enumerate(rows_of(path))], labelled, chosen)
        return data
    layout = _layout(path, encoding, MAX_LINES, has_words=labelled or bool(word_column))
    if layout == "table":
        data.source = data._add_rows(f"{path}:", tables.read_rows(path, encoding), labelled, chosen)
    elif layout == "values":
        data.source = data._add_rows(f"{path}:", _all(read_values(path, encoding), path), labelled, chosen)
    elif layout == "texts":
        lines = _all(read_lines(path, encoding), path)
        data.extend(from_text(f"{path}:{number}", line) for number, line in lines)
    elif (columns := Columns(path, [line for _, line in _all(read_lines(path, encoding), path)])).blocks:
        data.source = columns
        data.extend(columns.sentences(*chosen, data.labels, labelled=labelled))
        data._settle_labels(f"{path}:", [[line.number for line in block] for block in columns.blocks])
    if not any(sentence.offsets for sentence in data):
        raise InputError(f"{path} holds no word. {LAYOUTS}")
    return data


def stream(
    path: str, encoding: str | None, word_column: int | None
) -> Iterator[tuple[Mapping[str, Any], Any]]:
    """Yields a row for each sentence, and its text or words. Only a file with a word a line or row is held whole."""
    layout = _layout(path, encoding, SAMPLE_ROWS, has_words=bool(word_column))

    def rows() -> Iterator[tuple[int, Any]]:
        if holds_values(path, encoding):
            return read_values(path, encoding)
        if layout == "table":
            return read_table(path, ReadOptions(header=True, encoding=encoding), tables.NAMES).named_rows()
        return read_lines(path, encoding)

    sample = [*itertools.islice(rows(), SAMPLE_ROWS)]
    if layout == "columns" or tables.word_and_tag_columns(sample, word_column, None)[0] is not None:
        data = read(path, labelled=False, word_column=word_column, encoding=encoding)
        own = data.source if isinstance(data.source, list) else [{"tokens": each.words} for each in data]
        yield from zip(own, (each.words for each in data), strict=True)
        return
    for line, row in rows():
        value = tables.with_lists(row) if isinstance(row, dict) else row
        from_value(f"{path}:{line}", value, labelled=False)  # so that an error names the line
        yield row if isinstance(row, dict) else {"text" if isinstance(row, str) else "tokens": row}, value


def check_tags(sentences: Iterable[Sentence], labels: Sequence[str], *, is_exact: bool = False) -> None:
    """Scoring needs only known types, since I-PER may occur where training had only B-PER."""
    known = {OUTSIDE, *map(type_of, labels)}
    for sentence in sentences:
        for word, tag in zip(sentence.words, sentence.tags or (), strict=False):
            if (tag not in labels) if is_exact else (type_of(tag) not in known):
                raise InputError(
                    f"{sentence.place}: {word!r:.40} has the unknown tag {tag!r:.40}. Use one of {list(labels)!r:.300}."
                )


def _layout(path: str, encoding: str | None, most_lines: int, *, has_words: bool) -> Layout:
    """Judges a file by its first lines. `has_words` rules out a text a line."""
    suffix = suffix_of(path)
    if files.is_folder(path) or suffix in {*TABLE_SUFFIXES} - {"tsv"}:
        return "table"
    if holds_values(path, encoding):
        return "values"
    lines = [line for _, line in itertools.islice(read_lines(path, encoding), most_lines)]
    text = "\n".join(lines).strip()
    heads = [{*map(column_key, re.split('[\t,;"]', line))} for line in text.split("\n", 20)[:20]]
    if any(names & tables.NAMES and any(map(tables.ID_NAME.fullmatch, names)) for names in heads):
        return "table"
    if suffix == "tsv" and text:
        has_texts = not has_words and 2 * sum(" " in line.strip() for line in lines) >= len(lines)
        has_header, has_empty_lines = heads[0] & {*tables.WORD_NAMES}, re.search(r"\n\s*\n", text)
        is_table = has_header and ("spans" in heads[0] or not has_empty_lines)
        if is_table or (has_texts and (has_header or "\t" in lines[0])):
            return "table"
    return "columns" if has_words or "conll" in suffix or Columns(path, lines).are_columns() else "texts"


def _all(rows: Iterator[tuple[int, Any]], path: str) -> tables.Rows:
    if len(taken := [*itertools.islice(rows, MAX_LINES + 1)]) > MAX_LINES:
        raise InputError(f"{path} is over the limit of {MAX_LINES:,} lines. Split it.")
    return taken
