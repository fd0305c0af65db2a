"""Finds a corpus's files, and reads each format as the 2019 release's: a sentence a line."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator

from xlnet import files
from xlnet.data_utils.io.columns import TEXT_NAMES, USUAL_NAMES, as_text, choose_columns
from xlnet.data_utils.io.tables import TABLE_SUFFIXES, ReadOptions, read_table, suffix_of
from xlnet.data_utils.io.text_files import FilePart, Lines, files_under, read_json_lines, read_lines
from xlnet.data_utils.io.values import JSON_SUFFIXES, SPREADSHEET_SUFFIXES
from xlnet.errors import InputError
from xlnet.symbols import EOP_ID, SYMBOLS

Document = Iterable[str]  # its sentences

CORPUS_FORMATS = ("auto", "sentences", "paragraphs", "documents", "jsonl", "table", "wikiextractor")
END_OF_PARAGRAPH = SYMBOLS[EOP_ID]

_FOUND = ReadOptions()
_DETECTION_CHARACTERS = 1 << 16
_DETECTION_LINES = 20  # at least, however long they are
_JSON_OBJECT = re.compile(r'\s*\{\s*"')
_JSON_TABLE = re.compile(r'\[\s*\{|\{\s*"[^"]*"\s*:\s*\{\s*"\d+"')  # a list of rows, or pandas' columns
_JSON_DOCUMENT = re.compile(
    r'\s*(\[?\s*\{\s*"[^"]*"\s*:|\[\s*\[?\s*"(?:[^"\\]|\\.)*+"\s*(,\s*"|\]\s*(,|$)|,?$))'
)
_HEADER = re.compile(
    rf'(?=.*[,;\t])("?[\w.]*"?[,;\t])*"?({"|".join(TEXT_NAMES)})"?([,;\t]"?[\w.]*"?)*', re.IGNORECASE
)
_WIKI_OBJECT = re.compile(r'\s*\{(?=.*"url":)(?=.*"title":)(?=.*"id":)')
_WIKI_START = re.compile(r"\s*<doc id=")
_WIKI_LEFTOVERS = re.compile(r"<templatestyles [^<>]*>|__(?:NO|FORCE)?(?:TOC|EDITSECTION)__")
_LINE_BREAK = re.compile(r"[\r\n]+")

_ABBREVIATIONS = "Mr Mrs Ms Dr Prof St Mt Jr Sr Gen Col Lt Rev No Fig vs cf al ca pp".split()
_CLOSERS = r"""["')\]”’»」』）]*+"""
_SENTENCE_END = re.compile(
    r"[.!?…।؟。！？｡]"
    + r"(?<!\b[^\W\d]\.)"  # an initial, or the end of "e.g."
    + "".join(rf"(?<!\b{word}\.)" for word in _ABBREVIATIONS)
    + rf"(?:(?<=[。！？｡])[。！？｡]*+{_CLOSERS}\s*+|{_CLOSERS}\s++)"  # Chinese and Japanese need no space
)


def find_files(input_glob: str, encoding: str | None = None) -> list[str]:
    """Returns the files that comma-separated patterns match, sorted, each once. A folder means all under it."""
    patterns = [input_glob] if files.exists(input_glob) else input_glob.split(",")
    paths = sorted({path for pattern in patterns if pattern.strip() for path in _match(pattern.strip())})
    for path in paths:
        if os.path.exists(path) and not os.path.isfile(path):
            raise InputError(f"{path} is a pipe or a device, and a corpus is read twice. Save it as a file.")
    if not any(
        suffix_of(path) in ("parquet", *SPREADSHEET_SUFFIXES) or _first_lines(path, encoding)
        for path in paths
    ):
        raise InputError(f"the corpus {input_glob!r} is empty: no file of it holds text. Give one that does.")
    return paths


def read_corpus(
    file: str | FilePart, corpus_format: str = "auto", options: ReadOptions = _FOUND
) -> Iterator[str]:
    """Streams a file's sentences, with <eop> at the end of each paragraph and "" after each document."""
    part = file if isinstance(file, FilePart) else FilePart(file)
    corpus_format = detect_format(part.path, options) if corpus_format == "auto" else corpus_format
    for document in _documents(part, corpus_format, options):
        sentences = iter(document)
        if first := next(sentences, None):
            yield first
            yield from sentences
            yield ""


def document_boundary(path: str, corpus_format: str, options: ReadOptions) -> re.Pattern[bytes] | None:
    """Returns the bytes after which a document of this file starts. A table has none: a cell may hold any."""
    corpus_format = detect_format(path, options) if corpus_format == "auto" else corpus_format
    if corpus_format in ("sentences", "paragraphs"):
        return re.compile(rb"\n[ \t\r]{0,99}\n")
    if corpus_format == "wikiextractor" and not _is_json(path, options):
        return re.compile(rb"\n</doc>\r?\n")
    return None if corpus_format == "table" else re.compile(rb"\n")


def detect_format(path: str, options: ReadOptions = _FOUND) -> str:
    """Returns a file's format, as judged by its beginning."""
    if suffix_of(path) in TABLE_SUFFIXES:
        return "table"
    lines = _first_lines(path, options.encoding)
    non_empty = [line for line in lines if line]
    if non_empty and len(non_empty[0]) < 1000 and _HEADER.fullmatch(non_empty[0]):
        return "table"
    if not non_empty or any(line.endswith(END_OF_PARAGRAPH) for line in non_empty):
        return "sentences"
    head = non_empty[:3]  # not the first line alone, or a title above the records would make prose of them
    if suffix_of(path) in JSON_SUFFIXES and _JSON_TABLE.match("".join(head)):
        return "table"
    if not _JSON_OBJECT.match(head[0]) and _JSON_DOCUMENT.match("".join(head)):
        raise InputError(f'{path} is one JSON value. Save it as JSON Lines: a {{"text": ...}} on each line.')
    if any(map(_WIKI_START.match, head)) or _WIKI_OBJECT.match(head[0]):
        return "wikiextractor"
    if any(map(_JSON_OBJECT.match, head)):
        return "jsonl"
    if 2 * sum(len(line) for line in non_empty if len(split_sentences(line)) > 1) <= sum(map(len, non_empty)):
        return "sentences"
    # Empty lines mark documents only if they gather the other lines into groups.
    groups = sum(has_text for has_text, _ in itertools.groupby(lines, bool))
    return "paragraphs" if 1 < groups < len(non_empty) else "documents"


def split_sentences(text: str) -> list[str]:
    """Splits prose into sentences, none of them empty. Only the whitespace around them is lost.

    Pretraining uses them only to choose where segments end, but any change here changes the records' bytes.
    """
    text = text.strip()
    has_capitals = not text.islower()
    sentences, start = [], 0
    for match in _SENTENCE_END.finditer(text):
        end = match.end()
        if not (has_capitals and text[end : end + 1].islower()):
            sentences.append(text[start:end].rstrip())
            start = end
    return [*sentences, text[start:]] if start < len(text) else sentences


def split_paragraphs(paragraphs: Iterable[str]) -> Iterator[str]:
    """Yields the sentences of paragraphs, with <eop> after the last of each."""
    for paragraph in paragraphs:
        if sentences := split_sentences(paragraph.rstrip().removesuffix(END_OF_PARAGRAPH)):
            sentences[-1] += END_OF_PARAGRAPH
            yield from sentences


def _first_lines(path: str, encoding: str | None) -> list[str]:
    lines, characters = [], 0
    for _, line in itertools.dropwhile(lambda numbered: not numbered[1].strip(), read_lines(path, encoding)):
        lines.append(line[:_DETECTION_CHARACTERS].strip())
        characters += len(line) + 1
        if characters > _DETECTION_CHARACTERS and len(lines) >= _DETECTION_LINES:
            break
    return lines


def _match(pattern: str) -> list[str]:
    if "**" in pattern:
        raise InputError(f"{pattern!r}: ** is not supported. Name the folder, or write */ for each level.")
    pattern = os.path.expanduser(pattern)
    matches = [pattern] if files.exists(pattern) else filter(_is_visible, files.glob(pattern))
    paths = [path for match in matches for path in files_under(match)]
    if not paths:
        raise InputError(f"no file matches {pattern!r}; check the path.")
    return [path if files.is_remote(path) else os.path.normpath(path) for path in paths]


def _is_visible(path: str) -> bool:
    return not os.path.basename(path.rstrip("/")).startswith(".")


def _documents(part: FilePart, corpus_format: str, options: ReadOptions) -> Iterator[Document]:
    lines = read_lines(part, options.encoding)
    match corpus_format:
        case "sentences":  # the release's: a sentence a line, an empty line after each document
            return _between_empty_lines(lines)
        case "paragraphs":  # a paragraph a line, an empty line after each document
            return map(split_paragraphs, _between_empty_lines(lines))
        case "documents":  # a document a line
            return (split_sentences(line) for _, line in lines)
        case "jsonl":  # an object a line, whose "text" has a paragraph a line
            texts: Iterator[str] = (text for _, text in _json_articles(part, options))
        case "table":  # a document a row, whose text column has a paragraph a line
            texts = _table_texts(part.path, options)
        case _:  # WikiExtractor's, with or without its --json
            is_json = _is_json(part.path, options)
            articles = _json_articles(part, options) if is_json else _tagged_articles(lines, part.path)
            return (split_paragraphs(_wiki_paragraphs(title, text)) for title, text in articles)
    return (split_paragraphs(_LINE_BREAK.split(text)) for text in texts)


def _between_empty_lines(lines: Lines) -> Iterator[Iterable[str]]:
    groups = itertools.groupby((line for _, line in lines), _is_blank)
    return (group for is_blank, group in groups if not is_blank)


def _table_texts(path: str, options: ReadOptions) -> Iterator[str]:
    table = read_table(path, options, USUAL_NAMES, needs_columns=suffix_of(path) != "tsv")
    column, *others = choose_columns(table, options, needs_labels=False, is_pair=None).texts
    if others:
        raise InputError(f"{path} holds pairs of texts. Choose one with `text_column`. {table.describe()}")
    return (as_text(cells[column], f"{path}:{line}") for line, cells in table)


def _wiki_paragraphs(title: str, text: str) -> list[str]:
    lines = _LINE_BREAK.split(_WIKI_LEFTOVERS.sub("", _unescape(text)).strip())
    # Some versions repeat the title as the first line, even of an empty article.
    return lines[1:] if lines[0] == _unescape(title) else lines


def _is_json(path: str, options: ReadOptions) -> bool:
    return bool(_JSON_OBJECT.match("".join(_first_lines(path, options.encoding)[:1])))


def _json_articles(part: FilePart, options: ReadOptions) -> Iterator[tuple[str, str]]:
    for number, record in read_json_lines(part, options.encoding):
        if not isinstance(text := record.get(field := options.text_column or "text", ()), str | None):
            found = f"is {text!r:.40}" if field in record else f"isn't among the fields {list(record)[:10]}"
            raise InputError(
                f'{part.path}:{number}: "{field}" {found}. Name a field of strings with `text_column`.'
            )
        yield str(record.get("title")), as_text(text, f"{part.path}:{number}")


def _tagged_articles(lines: Lines, path: str) -> Iterator[tuple[str, str]]:
    for number, tag in lines:
        if _is_blank(tag):
            continue
        if not _WIKI_START.match(tag):
            raise InputError(f"{path}:{number}: {tag[:40]!r} is outside any <doc>. Check `corpus_format`.")
        body, line = [], ""
        for _, line in lines:
            if line.strip() == "</doc>" or _WIKI_START.match(line):
                break
            body.append(line)
        if line.strip() != "</doc>":
            raise InputError(f"{path}:{number}: this <doc> is never closed. Extract the file again.")
        yield tag.partition(' title="')[2].rpartition('"')[0], "\n".join(body)


def _unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", '"').replace("&amp;", "&")


def _is_blank(line: str) -> bool:
    return not line or line.isspace()
