"""Tables, with a sentence a row or a word a row."""

import re
from typing import Any

from xlnet.data_utils.io.tables import ReadOptions, Table, read_table
from xlnet.data_utils.io.text_files import read_lines
from xlnet.data_utils.io.values import (
    BINARY_SUFFIXES,
    as_collection,
    check_text,
    column_key,
    first_line,
    is_parquet,
    suffix_of,
)
from xlnet.errors import InputError
from xlnet.tasks.tagging.entities import is_entity_tag
from xlnet.tasks.tagging.sentences import TAG_KEYS
from xlnet.tasks.tagging.spans import LAYOUTS, SPAN_KEYS

Rows = list[tuple[int, Any]]  # each after its line
SentenceRows = list[tuple[list[int], Any]]  # each after its line, or those of its words

WORD_NAMES = ("word", "token", "form", "words", "tokens", "text")
ID_NAME = re.compile(r"(sent|sentence|doc|document)(id|idx|index|no|num|number|#)?")
_TAG_NAMES = ("tag", "nertag", "label", *map(column_key, TAG_KEYS), "pos")
NAMES = {*WORD_NAMES, *_TAG_NAMES, *SPAN_KEYS}


def read_rows(path: str, encoding: str | None) -> Rows:
    is_tabbed = not (is_parquet(path) or suffix_of(path) in ("csv", *BINARY_SUFFIXES))
    lines = read_lines(path, encoding) if is_tabbed and "spans" not in first_line(path, encoding) else ()
    quoted = False if any('"' in line.split("\t") for _, line in lines) else None  # a quote may be a word
    table = read_table(path, ReadOptions(header=True, quoted=quoted, encoding=encoding), NAMES)
    if not (known := [table.names[i] for i in map(table.find, NAMES) if i is not None]):
        raise table.error(f"no column is named word, tokens or text. {LAYOUTS[:-1]}")
    rows = [(line, dict(zip(table.names, cells, strict=True))) for line, cells in table]
    if any(column_key(name) in SPAN_KEYS for name in known):
        _restore_texts(table, dict(rows))
    for name in known:  # a word or a text may look like a list, but not all do
        if column_key(name) != "text" and all(str(row[name] or "[").startswith("[") for _, row in rows):
            rows = [(line, row | {name: as_collection(row[name])}) for line, row in rows]
    return rows


def _restore_texts(table: Table, rows: dict[int, Any]) -> None:
    """Spans count a text's leading spaces and CRs too, which a table's reader takes off."""
    if (column := table.find("text")) is None:
        return
    name = table.names[column]
    for line, cells in table.rows_as_written():
        if line in rows and len(cells) > column and cells[column].split() == rows[line][name].split():
            rows[line][name] = cells[column]


def with_lists(row: dict[str, Any]) -> dict[str, Any]:
    """Returns a sentence's row, with the list of words that a cell of text spells out."""
    return row | {name: as_collection(row[name]) for name in row if column_key(name) in ("tokens", "words")}


def word_and_tag_columns(rows: Rows, word_column: int | None, tag_column: int | None) -> tuple[Any, Any]:
    """Returns their names if each row has one word, and None for the words if each is a sentence."""
    header = [*rows[0][1]] if rows and all(isinstance(row, dict) for _, row in rows) else []
    names = {column_key(str(name)): name for name in header} | dict(enumerate(header, 1))
    entities = [n for n in header if 2 * sum(is_entity_tag(str(row.get(n))) for _, row in rows) > len(rows)]
    titled = [names[key] for key in _TAG_NAMES if key in names and (names[key] in entities or not entities)]
    tag = names.get(tag_column or 0, entities[0] if len(entities) == 1 else next(iter(titled), None))
    word = next((names[key] for key in (word_column, *WORD_NAMES) if key in names), None)
    phrases = sum(bool(re.search(r"\S\s|\[.", str(row.get(word)))) for _, row in rows if header)  # or lists
    has_sentences = 2 * phrases >= len(rows) or (word == names.get("text") and not entities)
    return None if has_sentences else word, tag


def as_sentences(prefix: str, rows: Rows, word_column: int | None, tag_column: int | None) -> SentenceRows:
    """Joins rows of one word by their ids, or up to an empty row. Other rows are sentences already."""
    word, tag = word_and_tag_columns(rows, word_column, tag_column)
    if word is None:
        return [([line], row) for line, row in rows]
    ids = {name: None for name in rows[0][1] if ID_NAME.fullmatch(column_key(str(name)))}
    has_sentence_ids = any(str(name).lower().startswith("sent") for name in ids)
    sentences: dict[Any, tuple[list[int], Any]] = {}
    for index, (line, row) in enumerate(rows):
        ids |= {name: row[name] for name in ids if row.get(name) not in (None, "")}  # some give it once
        key = (str(ids), has_sentence_ids or line - index)
        lines, own = sentences.setdefault(key, ([], ids | {"tokens": []}))
        if lines and lines[-1] != rows[index - 1][0]:
            raise InputError(f"{prefix}{line}: the sentence of line {lines[0]} had ended. Sort the rows.")
        lines.append(line)
        is_lost = row.get(word) == "" and str(row.get(tag)).startswith("B-")  # else it was a space
        own["tokens"].append(check_text(None if is_lost else row.get(word), f"{prefix}{line}", "word"))
        if tag is not None:
            own.setdefault("tags", []).append(row.get(tag))
    if len(sentences) == 1 < len(rows) and not ids:
        raise InputError(f"{prefix}{rows[0][0]}: no sentence has an end. Add a column sentence_id.")
    return list(sentences.values())
