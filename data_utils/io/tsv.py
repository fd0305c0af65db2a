"""Cells of tables: reading numbers, and writing TSV in which users' text stays text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from xlnet import files

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")  # joiners are spelling


def as_number(text: str) -> float | None:
    """Returns the finite number that `text` spells, if any. Unlike `float`, it refuses `nan` and `1_0`."""
    return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


def printable(name: str) -> str:
    """Returns the text with its control characters escaped, so that a terminal doesn't act on them."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), name)


def as_cell(text: str) -> str:
    """Escapes text so that its row stays on one line, and a spreadsheet doesn't take it for a formula."""
    return printable(without_formula(text))


def without_formula(text: str) -> str:
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and as_number(text) is None
    return "'" + text if is_formula else text


def write_tsv(path: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    files.write_bytes(path, tsv_lines([header, *rows]).encode())
    return path


def tsv_lines(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    return text.getvalue()
