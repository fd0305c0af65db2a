"""Reads JSON, JSON Lines and Parquet as plain values, and checks the values that readers take from them."""

import ast
import contextlib
import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from xlnet import files
from xlnet.data_utils.io.parquet import read_parquet
from xlnet.data_utils.io.text_files import MAX_LINE_CHARACTERS, read_lines
from xlnet.data_utils.tokenizer import find_surrogate
from xlnet.errors import InputError

JSON_SUFFIXES = ("json", "jsonl", "ndjson")
EXCEL_SUFFIXES = ("xlsx", "xlsm")
SPREADSHEET_SUFFIXES = (*EXCEL_SUFFIXES, "xls", "xlsb", "ods", "numbers")
MAX_JSON_CHARACTERS = 1 << 30  # of a file that is one value; SQuAD 2.0 has 42 million
_REMEDY = "Give one JSON value, or an object on each line."
_BRACKETS = re.compile(r"[\[({].{0,100000}[\])}]|set\(\)", re.DOTALL)
_LITERAL = r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|-?\d[\d.e+-]*|True|False"""
_NUMPY = re.compile(rf"""({_LITERAL})(\s+(?=['"\dTF-]))?|\b(?:array|np\.\w+)(?=\()|,\s*dtype=[^)]*""")

PlacedRow = tuple[str, Any]  # a value, after the place by which errors name it, such as train.jsonl:3


def suffix_of(path: str) -> str:
    return re.sub(r"\.(gz|bz2|xz|zst)$", "", path.lower()).rpartition(".")[2]


@functools.lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """Normalises the name of a column or field: `Gold Label` is `gold_label`."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def first_line(path: str, encoding: str | None) -> str:
    return next((line for _, line in read_lines(path, encoding) if line.strip()), "")


def is_parquet(path: str) -> bool:
    return suffix_of(path) == "parquet" or files.is_folder(path)


def holds_values(path: str, encoding: str | None) -> bool:
    """Returns whether a path is for `read_values`: by its suffix, as a folder, or since it opens with a JSON object."""
    if suffix_of(path) in JSON_SUFFIXES or is_parquet(path):
        return True
    is_text = suffix_of(path) not in SPREADSHEET_SUFFIXES
    return is_text and bool(re.match(r'\s*\{\s*"[^"]*"\s*:', first_line(path, encoding)))


def read_values(
    path: str, encoding: str | None = None, longest: int = MAX_LINE_CHARACTERS
) -> Iterator[tuple[int, Any]]:
    """Yields the rows of Parquet, the objects of JSON Lines or the rows of a JSON value, numbered from 1."""
    if is_parquet(path):
        yield from enumerate(read_parquet(path), 1)
        return
    longest = MAX_JSON_CHARACTERS if suffix_of(path) == "json" else longest
    lines = itertools.dropwhile(lambda each: not each[1].strip(), read_lines(path, encoding, longest))
    start, first = next(lines, (0, ""))
    second = next((each for each in lines if each[1].strip()), None) if _is_object(first) else None
    if second:
        for number, line in itertools.chain([(start, first), second], lines):
            if line.strip():
                yield number, files.parse_json(line, path, number, _REMEDY)
    elif first:
        content = _joined(itertools.chain([(start, first)], lines), path)
        yield from enumerate(_rows_in(files.parse_json(content, path, start, _REMEDY)), 1)


def read_rows(path: str, encoding: str | None, longest: int = MAX_LINE_CHARACTERS) -> Iterator[PlacedRow]:
    return ((f"{path}:{number}", row) for number, row in read_values(path, encoding, longest))


def check_object(value: Any, place: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{place}: expected a {{...}} object, not {value!r:.60}. Correct it.")
    return value


def check_text(value: Any, place: str, role: str = "text") -> str:
    """Returns a string or a number as text, and refuses anything else."""
    if value is None:
        raise InputError(f"{place}: the {role} is missing. Add it.")
    if isinstance(value, list | dict | bytes) or value != value:  # pandas writes NaN for a gap
        raise InputError(f"{place}: the {role} must be a string, not {value!r:.60}. Correct it.")
    if surrogate := find_surrogate(text := str(value)):
        raise InputError(f"{place}: the {role} holds {surrogate!r}, a lone surrogate. Remove it.")
    return text


def as_collection(cell: Any) -> Any:
    """Returns the list or dict that JSON, Python or NumPy wrote into a cell of text, and any other cell as it is."""
    return _literal(cell) if isinstance(cell, str) and _BRACKETS.fullmatch(cell) else cell


@functools.lru_cache(maxsize=4096)
def _literal(text: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=str)
    with contextlib.suppress(ValueError, RecursionError, SyntaxError, TypeError, MemoryError):
        # NumPy leaves out the commas, and adds its types.
        value = ast.literal_eval(_NUMPY.sub(lambda match: (match[1] or "") + "," * bool(match[2]), text))
        return value if isinstance(value, list | tuple | set | dict) else text
    return text


def _is_object(line: str) -> bool:
    return line.lstrip().startswith("{") and line.rstrip().endswith("}")


def _rows_in(value: Any) -> list[Any]:
    """Returns the rows of a JSON file in any layout of pandas' `to_json` that names the columns."""
    match value:
        case {"columns": list(names), "data": list(rows)} if all(
            isinstance(row, list) and len(row) == len(names) for row in rows
        ):
            return [dict(zip(map(str, names), row, strict=True)) for row in rows]
        case {"data": list(rows)} if value.keys() <= {"data", "schema"}:
            return rows
        case dict() if value and all(isinstance(each, dict) for each in value.values()):
            index = dict.fromkeys(itertools.chain(*value.values()))
            if all(map(str.isdigit, index)):
                return [{name: column.get(key) for name, column in value.items()} for key in index]
            return [*value.values()] if all(map(str.isdigit, value)) else [value]
    return value if isinstance(value, list) else [value]


def _joined(lines: Iterable[tuple[int, str]], path: str) -> str:
    parts, size = [], 0
    for _, line in lines:
        parts.append(line)
        size += len(line) + 1
        if size > MAX_JSON_CHARACTERS:
            raise InputError(f"{path} is over the limit of {MAX_JSON_CHARACTERS:,} characters. Split it.")
    return "\n".join(parts)
