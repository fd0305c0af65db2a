"""Reads JSON, JSON Lines and Parquet as plain values, and checks the values that readers take from them."""

import ast
import contextlib
import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from xlnet import json_files
from xlnet.data_utils.io.parquet import read_parquet
from xlnet.data_utils.io.text_files import MAX_LINE_CHARACTERS, joined, read_lines
from xlnet.data_utils.scripts import find_surrogate
from xlnet.errors import InputError
from xlnet.files import is_folder

JSON_SUFFIXES = ("json", "jsonl", "ndjson")
SPREADSHEET_SUFFIXES = ("xls", "xlsx", "xlsm", "xlsb", "ods", "numbers")
BINARY_SUFFIXES = ("parquet", *SPREADSHEET_SUFFIXES)
MAX_JSON_CHARACTERS = 1 << 30  # of a file that is one value; SQuAD 2.0 has 42 million
_REMEDY = "JSON Lines has one complete {...} object on each line, and any other JSON file one value."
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
    lines = () if suffix_of(path) in BINARY_SUFFIXES else read_lines(path, encoding)
    return next((line for _, line in lines if line.strip()), "")


def is_parquet(path: str) -> bool:
    return suffix_of(path) == "parquet" or is_folder(path)


def holds_values(path: str, encoding: str | None) -> bool:
    """Returns whether a path is for `read_values`: by its suffix, as a folder, or since it opens with a JSON object."""
    if suffix_of(path) in JSON_SUFFIXES or is_parquet(path):
        return True
    return bool(re.match(r'\s*\{\s*"[^"]*"\s*:', first_line(path, encoding)))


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
    lines_again = itertools.chain([(start, first)], lines)
    if first.lstrip().startswith("{") and first.rstrip().endswith("}"):
        yield from ((line, row) for line, value in json_lines(lines_again, path) for row in _rows_in(value))
    elif first:
        text = joined(lines_again, "\n", MAX_JSON_CHARACTERS, path, "Split it.")
        value = json_files.parse(text, path, start, _REMEDY)
        yield from enumerate(value if isinstance(value, list) else _rows_in(value), 1)


def json_lines(lines: Iterable[tuple[int, str]], path: str) -> Iterator[tuple[int, Any]]:
    return ((number, json_files.parse(line, path, number, _REMEDY)) for number, line in lines if line.strip())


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


def _rows_in(value: Any) -> list[Any]:
    """Returns the rows under "data", those of pandas' default layout by columns, or else the value as one row."""
    match value:
        case {"data": [dict(), *_]} if value.keys() <= {"data", "schema"}:
            return value["data"]
        case dict() if all(isinstance(each, dict) and "".join(each).isdigit() for each in value.values()):
            index = dict.fromkeys(itertools.chain(*value.values()))
            return [{name: column.get(key) for name, column in value.items()} for key in index] or [value]
    return [value]
