"""Finds the separator, the quoting and the header of a CSV or TSV file, by the rules of docs/tables.md."""

import collections
import csv
import dataclasses
import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from xlnet.data_utils.io.text_files import MAX_LINE_CHARACTERS, read_lines
from xlnet.data_utils.io.values import column_key, first_line, suffix_of
from xlnet.errors import InputError

logger = logging.getLogger(__name__)

Row = tuple[int, list[str]]  # the line where it starts, and its cells

SAMPLE_ROWS = 1000  # the layout and the columns are told from this many rows
MAX_TITLE_ROWS = 20
WHOLE_LINES = "\0"  # as a separator, which no line holds: the table has one column
NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[\s,;]*', re.IGNORECASE)  # as Excel reads it
_CR = re.compile(r"\r+\n?")
_QUOTES_DOUBLED = re.compile(r'\s*"?(?:[^"]++|"")*+"?\s*')
_NO_NAME = re.compile(r'["\n]|[.!?。]$|^(nan?|n/a|null|none)$', re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Dialect:
    path: str
    separator: str
    is_quoted: bool
    encoding: str | None = None
    sheet: Sequence[Row] | None = None  # a workbook's rows, which need no splitting

    def split(self, *, strict: bool = True) -> Iterator[Row]:
        """Yields the rows, whose cells have LF for a line break and no spaces around them. An empty line has none."""
        for line, cells in self._split(strict=strict):
            yield line, [(_CR.sub("\n", cell) if "\r" in cell else cell).strip() for cell in cells]

    def as_written(self, header_line: int) -> Iterator[Row]:
        """Yields cells with all their characters, but for spaces after a separator if the header has those too."""
        header = next(cells for line, cells in self._split(skip_spaces=False) if line == header_line)
        return self._split(skip_spaces=any(name.startswith(" ") for name in header))

    def _split(self, *, strict: bool = False, skip_spaces: bool = True) -> Iterator[Row]:
        if self.sheet is not None:
            yield from self.sheet
            return
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        lines = (line + "\n" for _, line in read_lines(self.path, self.encoding, keep_cr=True))
        style: Any = {"delimiter": self.separator, "quotechar": '"' if self.is_quoted else None}
        reader, start = csv.reader(lines, **style, strict=strict, skipinitialspace=skip_spaces), 1
        try:
            for cells in reader:
                if start > 1 or not _SEPARATOR_LINE.fullmatch(self.separator.join(cells)):
                    yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{self.path}:{start}: a quoted cell isn't closed properly ({error!s:.60}). End it with a quote "
                'and write each quote inside it twice (""), or pass `quoted=False` if quotes are text.'
            ) from None

    def sample(self) -> list[Row]:
        return list(itertools.islice((row for row in self.split(strict=False) if any(row[1])), SAMPLE_ROWS))

    def rows(self, width: int, header: Row | None = None) -> Iterator[Row]:
        """Yields the rows below the header that aren't empty, and checks their width."""
        header_line, names = header or (0, [])
        empty_lines = []
        for line, cells in itertools.dropwhile(lambda row: row[0] <= header_line, self.split()):
            if not any(cells) and (width > 1 or not cells):
                if width == 1 or len(cells) > 1:
                    empty_lines.append(line)
                continue
            if len(cells) < width or any(cells[width:]):
                raise InputError(
                    f"{self.path}:{line}: the row {cells!r:.80} has {len(cells)} of {width} columns. Correct it. A "
                    f"cell that holds {self.separator!r} or a line break needs quotes, and perhaps `quoted=True`."
                )
            if width == 1:  # there, an empty line before the end is an empty cell
                yield from ((empty, [""]) for empty in empty_lines)
            elif empty_lines:
                logger.warning("%s:%d: skipping a row of empty cells.", self.path, empty_lines[0])
            empty_lines.clear()
            if width > 1 and cells == names:
                logger.warning("%s:%d: skipping a repeat of the header.", self.path, line)
            else:
                yield line, cells[:width]


def find_separator(path: str, encoding: str | None, keys: set[str], *, may_be_lines: bool) -> str:
    """Returns the separator beside a usual name in the first line, or else the one that splits most rows alike."""
    first = first_line(path, encoding)
    if declared := _SEPARATOR_LINE.fullmatch(first):
        return declared[1]
    for separator in ",;|" if suffix_of(path) == "csv" else "\t,;|":
        cells = re.split(f"[{separator}](?! )", first)  # in a sentence, a space follows a comma
        if len(cells) > 1 and any(_unquoted_key(cell) in keys for cell in cells):
            return separator
    if "\t" not in first and _unquoted_key(first) in keys:
        return WHOLE_LINES
    fractions = {WHOLE_LINES: 0.99 if may_be_lines and suffix_of(path) != "tsv" else 0.5}
    head = [line for _, line in itertools.islice(read_lines(path, encoding), 20) if line]
    by_preference = ",\t;|" if suffix_of(path) == "csv" and not may_be_punctuation(",", head) else "\t;|,"
    for separator in "\t" if may_be_lines else by_preference:
        rows = Dialect(path, separator, True, encoding).sample()
        length = usual_length(rows)
        fractions[separator] = sum(len(cells) == length > 1 for _, cells in rows) / max(len(rows), 1)
    return max(fractions, key=fractions.__getitem__)


def may_be_punctuation(separator: str, lines: Iterable[str]) -> bool:
    """Returns whether each line has the separator as a sentence or a number would: `so, no` or `1,5`."""
    mark = re.escape(separator)
    return separator != "\t" and all(re.search(rf"{mark} |\D\d+{mark}\d", line) for line in lines)


def uses_quotes(path: str, encoding: str | None, separator: str) -> bool:
    """Returns whether quotes enclose the cells of a TSV, as pandas and Excel write it. In GLUE, a quote is text."""
    tab_counts, open_lines, has_doubled = set(), [], False
    for number, line in read_lines(path, encoding):
        tab_counts.add(line.count(separator))
        for cell in line.split(separator) if '"' in line else ():
            if not _QUOTES_DOUBLED.fullmatch(cell):
                return False
            if cell.startswith('"') and cell.count('"') % 2:
                open_lines.append(number)
            has_doubled |= '""' in cell
    if open_lines and not has_doubled and len(tab_counts) == 1 and suffix_of(path) != "csv":
        raise InputError(
            f"{path}:{open_lines[0]}: this quote may open a cell of several lines, or be text. "
            "Pass `quoted=True` if it opens a cell, or else `quoted=False`."
        )
    return True


def skip_titles(rows: list[Row], keys: set[str]) -> list[Row]:
    """Returns the rows from the first that has two usual names, or else from the first that is as wide as most."""
    top, length = [cells for _, cells in rows[:MAX_TITLE_ROWS]], usual_length(rows)
    named = [at for at, cells in enumerate(top) if len({*map(column_key, cells)} & keys) > 1]
    full = [at for at, cells in enumerate(top) if len(cells) == length and any(cells[1:])]
    return rows[(named or full or [0])[0] :]


def has_header(path: str, rows: list[Row], keys: set[str]) -> bool:
    """Returns whether the first row names the columns. Raises InputError if it may as well be an example."""
    line, first = rows[0]
    body = [cells for _, cells in rows if len(cells) == len(first) and cells != first]
    columns = [[cells[i].casefold() for cells in body if cells[i]] for i in range(len(first))]
    is_new = [cell.casefold() not in column for cell, column in zip(first, columns, strict=True)]
    names = list(filter(None, itertools.compress(first, is_new)))
    usual_names = [name for name in names if column_key(name) in keys]
    are_names = all(is_new) and all(map(_may_be_name, first, columns))
    is_above_index = not first[0] and 0 < len(set(filter(str.isdigit, columns[0]))) == len(body)
    if is_above_index or len(usual_names) > 1 or (are_names and usual_names and len(names) > 1):
        return True
    if are_names and len(names) > 1 and _are_alike(names) and any(map(_holds_labels, columns)):
        logger.warning("%s: %s is taken for a header. If it is an example, pass `header=False`.", path, first)
        return True
    if are_names or usual_names or first == [str(i) for i in range(len(first))]:  # pandas' unnamed columns
        raise InputError(
            f"{path}:{line}: the row {first!r:.300} may name the columns, or be an example. "
            "Pass `header=True` if it names them, or else `header=False`."
        )
    return False


def usual_length(rows: Sequence[Row]) -> int:
    lengths = collections.Counter(len(cells) for _, cells in rows)
    return max(lengths, key=lengths.__getitem__, default=0)


def used_width(rows: Sequence[Row], length: int) -> int:
    """Returns the length of the rows without the empty columns at their right."""
    return max(i for _, cells in rows if len(cells) == length for i, cell in enumerate(cells, 1) if cell)


def _unquoted_key(cell: str) -> str:
    return column_key(re.sub(r'^"(.*)"$', r"\1", cell))


def _may_be_name(cell: str, column: list[str]) -> bool:
    """Returns whether a cell is short, and neither a number nor a phrase like most in its column."""
    words = len(cell.split())
    is_long = len(cell.encode()) > 30 or words > (3 if cell.istitle() else 2)
    is_typical = words > 1 and sum(len(each.split()) == words for each in column) > len(column) / 2
    return not (is_long or is_typical or NUMBER.fullmatch(cell) or _NO_NAME.search(cell))


def _are_alike(names: list[str]) -> bool:
    """Returns whether all are capitalised or none is, and only those in title case have spaces."""
    are_plain = all(" " not in name or name.istitle() for name in names)
    return are_plain and len({name[0].isupper() for name in names}) == 1


def _holds_labels(cells: list[str]) -> bool:
    return bool(cells) and (len(set(cells)) <= len(cells) / 2 or all(map(NUMBER.fullmatch, cells)))
