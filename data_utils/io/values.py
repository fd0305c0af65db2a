"""Reads JSON, JSON Lines and Parquet as plain values, and checks the values that readers take from them."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from xlnet.data_utils.io.text_files import MAX_LINE_CHARACTERS, open_binary, read_lines
from xlnet.data_utils.tokenizer import find_surrogate
from xlnet.errors import InputError
from xlnet.files import parse_json

JSON_SUFFIXES = ("json", "jsonl", "ndjson")
MAX_JSON_CHARACTERS = 1 << 30  # of a file that is one value; SQuAD 2.0 has 42 million
_REMEDY = "Give one JSON value, or an object on each line."

PlacedRow = tuple[str, Any]  # a value, after the place by which errors name it, such as train.jsonl:3


def suffix_of(path: str) -> str:
    return re.sub(r"\.(gz|bz2|xz|zst)$", "", path.lower()).rpartition(".")[2]


@functools.lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """Normalises the name of a column or field: `Gold Label` is `gold_label`."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def first_line(path: str, encoding: str | None) -> str:
    return next((line for _, line in read_lines(path, encoding) if line.strip()), "")


def holds_values(path: str, encoding: str | None) -> bool:
    """Returns whether a file is for `read_values`, by its suffix or because it opens with a JSON object."""
    if suffix_of(path) in (*JSON_SUFFIXES, "parquet"):
        return True
    return bool(re.match(r'\s*\{\s*"[^"]*"\s*:', first_line(path, encoding)))


def read_values(
    path: str, encoding: str | None = None, longest: int = MAX_LINE_CHARACTERS
) -> Iterator[tuple[int, Any]]:
    """Yields the rows of Parquet, the objects of JSON Lines or the items of a JSON list, numbered from 1."""
    if suffix_of(path) == "parquet":
        yield from enumerate(_parquet_rows(path), 1)
        return
    lines = itertools.dropwhile(lambda each: not each[1].strip(), read_lines(path, encoding, longest))
    start, first = next(lines, (0, ""))
    lines_again = itertools.chain([(start, first)], lines)
    if first.lstrip().startswith("{") and first.rstrip().endswith("}"):
        yield from (
            (number, parse_json(line, path, number, _REMEDY)) for number, line in lines_again if line.strip()
        )
    elif first:
        value = parse_json(_joined(lines_again, path), path, start, _REMEDY)
        yield from enumerate(value if isinstance(value, list) else [value], 1)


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


def _joined(lines: Iterable[tuple[int, str]], path: str) -> str:
    parts, size = [], 0
    for _, line in lines:
        parts.append(line)
        size += len(line) + 1
        if size > MAX_JSON_CHARACTERS:
            raise InputError(f"{path} is over the limit of {MAX_JSON_CHARACTERS:,} characters. Split it.")
    return "\n".join(parts)


def _parquet_rows(path: str) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet  # slow to import

    with open_binary(path) as stream:
        try:
            for batch in pyarrow.parquet.ParquetFile(stream).iter_batches(256):
                yield from batch.to_pylist()
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise InputError(f"{path} is no valid Parquet file ({error!s:.100}). Write it again.") from None
