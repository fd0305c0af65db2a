"""TREC's files: runs, relevance judgments, topics and documents."""

import html
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from xlnet import files
from xlnet.data_utils.io import values
from xlnet.data_utils.io.tables import ReadOptions, read_table
from xlnet.data_utils.io.text_files import MAX_LINE_CHARACTERS, read_lines
from xlnet.data_utils.io.tsv import as_number
from xlnet.data_utils.io.values import check_object, check_text, column_key
from xlnet.errors import InputError

MAX_GRADE = 100  # the gain is 2 to this power

_ID_KEYS = "id qid queryid docid docno pid corpusid documentid passageid topic number".split()
_TEXT_KEYS = "title query question text contents body passage".split()
_HEADINGS = (*_ID_KEYS, "query", "topicid")
_OPENING = re.compile(r"<(doc|top|topic)(?=[\s>])", re.IGNORECASE)
_MARKUP = re.compile(r"<[!/?a-zA-Z][^<>]{0,2000}>")
_NOT_TEXT = re.compile(r"<(/?)(docno|dochdr|docoldno|script|style)\b[^<>]{0,2000}(?<!/)>", re.IGNORECASE)

Qrels = dict[str, dict[str, int]]


class RunEntry(NamedTuple):
    """A line of a run."""

    score: float
    document: str
    line: int


def read_run(path: str, encoding: str | None = None) -> dict[str, list[RunEntry]]:
    """Returns each query's documents, best first. As in trec_eval, scores decide, then ids, but not ranks."""
    run: dict[str, dict[str, RunEntry]] = {}
    rows = _columns(path, encoding, "QUERY Q0 DOCUMENT RANK SCORE TAG")
    for line, (query, _, document, _, score, _) in rows:
        if (number := as_number(score)) is None:
            raise InputError(f"{path}:{line}: the score {score!r:.40} is no number. Write it like 1.5.")
        earlier = run.setdefault(query, {}).setdefault(document, RunEntry(number, document, line))
        if earlier.line != line:
            raise InputError(
                f"{path}:{line}: line {earlier.line} lists {document!r:.80} for this query too. Remove one."
            )
    return {query: sorted(listed.values(), reverse=True) for query, listed in run.items()}


def write_run(path: str, run: Mapping[str, Iterable[tuple[float, str]]]) -> None:
    lines = (
        f"{query} Q0 {document} {rank} {score!r} xlnet\n"
        for query, ranked in run.items()
        for rank, (score, document) in enumerate(ranked, 1)
    )
    files.write_bytes(path, "".join(lines).encode())


def read_qrels(path: str, encoding: str | None = None) -> Qrels:
    qrels: Qrels = {}
    rows = _columns(path, encoding, "QUERY 0 DOCUMENT GRADE", "QUERY DOCUMENT GRADE")
    for line, (query, *_, document, cell) in rows:
        add_grade(qrels.setdefault(query, {}), document, cell, f"{path}:{line}")
    return qrels


def add_grade(grades: dict[str, int], document: str, cell: str, place: str) -> None:
    grade = as_number(cell)
    if grade is None or not grade.is_integer() or abs(grade) > MAX_GRADE:
        raise InputError(
            f"{place}: the grade {cell!r:.40} must be a whole number up to {MAX_GRADE}. Correct it."
        )
    if grades.setdefault(document, int(grade)) != grade:
        raise InputError(
            f"{place}: {document!r:.80} had the grade {grades[document]} for this query. Keep one."
        )


def read_texts(paths: Iterable[str], wanted: Collection[str], encoding: str | None = None) -> dict[str, str]:
    """Returns the queries or documents with the `wanted` ids. The files are streamed, so any size will do."""
    texts: dict[str, str] = {}
    for path in paths:
        for line, name, text in _entries(path, encoding):
            if name in wanted:
                add_text(texts, name, text, f"{path}:{line}")
    return texts


def add_text(texts: dict[str, str], name: str, text: str, place: str) -> None:
    if texts.setdefault(name, text) != text:
        raise InputError(f"{place}: the id {name!r:.80} came before, with another text. Keep one.")


def _columns(
    path: str, encoding: str | None, layout: str, headed_layout: str = ""
) -> Iterator[tuple[int, list[str]]]:
    """Yields each line's fields. BEIR's `headed_layout` needs its header, lest a missing field be taken for it."""
    is_first = True
    for line, text in read_lines(path, encoding):
        if not (cells := text.split()) or text.startswith("#"):
            continue
        is_header = is_first and column_key(cells[0]) in _HEADINGS
        if is_header and len(cells) == len(headed_layout.split()):
            layout = headed_layout
        if len(cells) != (count := len(layout.split())):
            raise InputError(
                f"{path}:{line}: {text!r:.80} has {len(cells)} of {count} fields. Write it as {layout}."
            )
        if not is_header:
            yield line, cells
        is_first = False
    if is_first:
        raise InputError(f"{path} is empty. Give lines of {layout}.")


def _entries(path: str, encoding: str | None) -> Iterator[tuple[int, str, str]]:
    if values.holds_values(path, encoding):
        return (_from_fields(record, path, line) for line, record in values.read_values(path, encoding))
    first = values.first_line(path, encoding)
    if first.lstrip().startswith("<"):
        return _tagged_entries(path, encoding)
    is_table = values.suffix_of(path) in ("csv", *values.SPREADSHEET_SUFFIXES)
    known = [column_key(cell.strip('"')) in _ID_KEYS + _TEXT_KEYS for cell in re.split("[\t,;|]", first)]
    if not (is_table or sum(known) > 1 or (first[:1] in "\t," and any(known))):
        return _tabbed_entries(path, encoding)
    table = read_table(path, ReadOptions(encoding=encoding, header=True), _ID_KEYS + _TEXT_KEYS)
    keys = [column_key(name) for name in table.names]
    if {*keys}.isdisjoint(_ID_KEYS) and keys[0] not in _TEXT_KEYS:  # such as pandas' index
        keys[0] = "id"
    return (_from_fields(dict(zip(keys, cells, strict=True)), path, line) for line, cells in table)


def _tabbed_entries(path: str, encoding: str | None) -> Iterator[tuple[int, str, str]]:
    rows = ((line, text.partition("\t")) for line, text in read_lines(path, encoding) if text.strip())
    head = list(itertools.islice(rows, 20))
    # Behind the row numbers that pandas writes, the ids are in the second column.
    if head and all(
        name == str(i) and re.match(r"\S*\d\S*\t", text) for i, (_, (name, _, text)) in enumerate(head)
    ):
        raise InputError(
            f"{path}: either of the first two columns may be the id. Add a header with id and text."
        )
    for line, (name, tab, text) in itertools.chain(head, rows):
        if not tab:
            raise InputError(f"{path}:{line}: {name!r:.80} has no tab. Write an id, a tab and the text.")
        yield line, name.strip(), text


def _from_fields(record: Any, path: str, line: int) -> tuple[int, str, str]:
    place = f"{path}:{line}"
    fields = {column_key(name): value for name, value in check_object(record, place).items()}
    names = [fields[key] for key in _ID_KEYS if fields.get(key) is not None]
    parts = [check_text(fields[key], place) for key in _TEXT_KEYS if fields.get(key) is not None]
    if not names or fields.keys().isdisjoint(_TEXT_KEYS):
        raise InputError(f'{place}: found {list(record)!r:.80}. Give each entry an "id" and a "text".')
    return line, check_text(names[0], place, "id"), " ".join(parts)


def _tagged_entries(path: str, encoding: str | None) -> Iterator[tuple[int, str, str]]:
    """Yields the line, id and text of each <DOC>, <top>, or <topic> as the Web Track has them."""
    lines = read_lines(path, encoding)
    for start, text in lines:
        position = 0
        while opening := _OPENING.search(text, position):
            closing, parts, size = re.compile(f"</{opening[1]}>", re.IGNORECASE), [], 0
            position = opening.start()
            while not (end := closing.search(text, position)):
                parts.append(text[position:])
                size, position = size + len(text) + 1, 0
                if size > MAX_LINE_CHARACTERS or (following := next(lines, None)) is None:
                    raise InputError(f"{path}:{start}: <{opening[1]}> is never closed. Complete the file.")
                text = following[1]
            parts.append(text[position : end.start()])
            yield start, *_parse_entry(opening[1].lower(), "\n".join(parts), f"{path}:{start}")
            start, position = start + len(parts) - 1, end.end()


def _parse_entry(kind: str, entry: str, place: str) -> tuple[str, str]:
    def field(pattern: str, what: str) -> str:
        if not (match := re.search(pattern, entry, re.IGNORECASE)):
            raise InputError(f"{place}: this <{kind}> has no {what}. Add it.")
        return html.unescape(match[1]).strip()

    if len(re.findall(rf"<{kind}[\s>]", entry, re.IGNORECASE)) > 1:
        raise InputError(f"{place}: <{kind}> is never closed. Complete the file.")
    if kind == "topic":
        return field(r"""number=["']([^"']*)""", "number"), field("<query>([^<]*)", "<query>")
    if kind == "top":
        number = field(r"<num>\s*(?:Number:)?([^<]*)", "<num>")
        return number.lstrip("0") or "0", field(r"<title>\s*(?:Topic:)?([^<]*)", "<title>")
    return field("<docno>([^<]*)", "<DOCNO>"), html.unescape(_MARKUP.sub(" ", _without_non_text(entry)))


def _without_non_text(entry: str) -> str:
    """Removes headers, scripts and styles, but only closed ones, so that broken markup loses no text."""
    first, *rest = _NOT_TEXT.split(entry)
    parts, opened = [first], ("", 0)
    for is_closing, name, following in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        if is_closing and name.lower() == opened[0]:
            del parts[opened[1] :]
        opened = ("" if is_closing else name.lower(), len(parts))
        parts.append(following)
    return " ".join(parts)
