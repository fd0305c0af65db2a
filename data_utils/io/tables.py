"""The one reader of tables: CSV, TSV, JSON, JSON Lines, Parquet and DataFrames. docs/tables.md has its rules."""

import dataclasses
import itertools
import logging
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from xlnet.data_utils.io import delimited
from xlnet.data_utils.io.values import (
    PlacedRow,
    check_object,
    column_key,
    holds_values,
    read_values,
    suffix_of,
)
from xlnet.errors import InputError
from xlnet.settings import setting

logger = logging.getLogger(__name__)

MAX_COLUMNS, MAX_LINES, MAX_CHARACTERS = 20_000, 10_000_000, 2_000_000_000
_SPREADSHEET_SUFFIXES = ("xls", "xlsx", "xlsm", "xlsb", "ods", "numbers")
TABLE_SUFFIXES = ("csv", "tsv", "parquet", *_SPREADSHEET_SUFFIXES)

Row = tuple[int, list[Any]]  # its line from 1, and its cells, with None for a missing value


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions:
    text_column: str | None = setting(
        None, "A name or number. Default: found, where it is obvious.", essential=True
    )
    text_b_column: str | None = setting(None, "The second text of a pair.", essential=True)
    label_column: str | None = setting(None, "The label, or a column for each: rude,spam.", essential=True)
    id_column: str | None = setting(
        None, "A column to copy into the predictions and the mistakes.", essential=True
    )
    header: bool | None = setting(
        None, "Whether a table's first row names its columns. Default: where it is obvious."
    )
    quoted: bool | None = setting(
        None, "Whether quotes enclose a table's cells. Default: where it is obvious."
    )
    encoding: str | None = setting(
        None, "That of your files, such as cp1252. Default: UTF-8, UTF-16 or UTF-32."
    )


@dataclasses.dataclass(frozen=True)
class Table:
    """Iterating streams the rows below the header, each with `width` cells."""

    path: str
    header: tuple[str, ...] | None
    width: int
    rows: Callable[[], Iterator[Row]]
    separator: str | None = None  # if it is CSV or TSV

    def __post_init__(self) -> None:
        if self.width > MAX_COLUMNS:
            raise InputError(f"{self.path} has over {MAX_COLUMNS:,} columns. Keep only those you need.")

    def __iter__(self) -> Iterator[Row]:
        return self.rows()

    @property
    def names(self) -> tuple[str, ...]:
        """The header or, without one, the columns' numbers from 1."""
        return self.header or tuple(str(i + 1) for i in range(self.width))

    def find(self, name: str) -> int | None:
        """Returns the index of the column with this name, in any case and spacing."""
        found = [i for i, cell in enumerate(self.names) if column_key(cell) == column_key(name)]
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0] if found else None

    def describe(self) -> str:
        """Lists the columns for a message, from 1: their names or, without a header, first values."""
        opening = "Its columns are" if self.header else "It has no `header`, and its first row is"
        cells = self.header or next(iter(self), (0, []))[1]
        listed = ", ".join(f"{number} {cell[:30]!r}" for number, cell in enumerate(cells, 1))
        return f"{opening}: {listed:.1000}."

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}: {message}. {self.describe()}")


def is_data_frame(value: Any) -> bool:
    return hasattr(value, "itertuples")


def rows_of(data: Any) -> Any:
    """Returns a DataFrame's rows as dicts, and anything else as it is."""
    if not is_data_frame(data):
        return data
    return [{name: as_plain(cell) for name, cell in row.items()} for row in data.to_dict("records")]


def placed_rows(data: Any) -> Iterator[PlacedRow]:
    """Yields the rows of a list or a DataFrame as `read_rows` does those of a file."""
    return ((f"input {number}", row) for number, row in enumerate(rows_of(data)))


def as_plain(cell: Any) -> Any:
    """Returns a cell as JSON would hold it, with None for each kind of missing value."""
    if type(cell) is str:
        return cell
    cell = cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell
    if isinstance(cell, dict):
        return {name: each.tolist() if isinstance(each, np.ndarray) else each for name, each in cell.items()}
    if isinstance(cell, list | tuple | set | frozenset):
        return [each if isinstance(each, list) else as_plain(each) for each in cell]
    return None if not isinstance(cell, str) and str(cell).lower() in ("nan", "<na>", "nat") else cell


def read_table(
    source: Any, options: ReadOptions, names: Collection[str] = (), *, needs_columns: bool = False
) -> Table:
    """Opens a file or a DataFrame. `names` mark a header. With `needs_columns`, even a .txt is split."""
    if is_data_frame(source):
        return _frame_table(source)
    if suffix_of(source) in _SPREADSHEET_SUFFIXES:
        raise InputError(f'{source} is a spreadsheet. Save the sheet as "CSV UTF-8" and give that file.')
    if holds_values(source, options.encoding):
        return _object_table(source, options.encoding)
    given = (options.text_column, options.text_b_column, options.label_column, options.id_column)
    given_names = [name for name in ",".join(filter(None, given)).split(",") if name]
    return _delimited_table(source, options, [*names, *given_names], needs_columns)


def _frame_table(frame: Any) -> Table:
    def rows() -> Iterator[Row]:
        for number, row in enumerate(frame.itertuples(index=False, name=None), 1):
            yield number, [as_plain(cell) for cell in row]

    return Table("the DataFrame", tuple(map(str, frame.columns)), len(frame.columns), rows)


def _object_table(path: str, encoding: str | None) -> Table:
    # Any row of JSON may bring a new key, while in Parquet the first has all.
    objects = itertools.islice(read_values(path, encoding), 1 if suffix_of(path) == "parquet" else None)
    header = {column_key(name): name for line, row in objects for name in check_object(row, f"{path}:{line}")}

    def rows() -> Iterator[Row]:
        for line, row in read_values(path, encoding):
            cells = {column_key(name): cell for name, cell in row.items()}
            if len(cells) < len(row):
                raise InputError(f"{path}:{line}: two keys differ only in case or spacing. Rename one.")
            yield line, [as_plain(cells.get(key)) for key in header]

    return Table(path, tuple(header.values()), len(header), rows)


def _delimited_table(path: str, options: ReadOptions, names: Collection[str], needs_columns: bool) -> Table:
    suffix, keys = suffix_of(path), {column_key(name) for name in names if not name.isdigit()}
    may_be_lines = not (needs_columns or options.header or suffix == "csv")
    separator = delimited.find_separator(path, options.encoding, keys, may_be_lines=may_be_lines)
    is_plain = separator == delimited.WHOLE_LINES and suffix not in ("csv", "tsv")
    quoted = options.quoted
    if quoted is None and not is_plain:
        quoted = separator in ",;|" or delimited.uses_quotes(path, options.encoding, separator)
    dialect = delimited.Dialect(path, separator, bool(quoted), options.encoding)
    if not (sample := dialect.sample()):
        raise InputError(f"{path} is empty. Give a file with an example a row.")
    rows = delimited.skip_titles(sample, keys)
    line, first = rows[0]
    has_header = options.header
    if has_header is None and is_plain:
        has_header = first[0] in ("text", options.text_column)
    elif has_header is None:
        is_lone_name = first[0] in (*names, "Text", "TEXT") and not any(first[1:])  # Question may be a text
        has_header = is_lone_name or delimited.has_header(path, rows, keys)
    if not has_header:
        width = delimited.used_width(sample, delimited.usual_length(sample))
        return Table(path, None, width, lambda: dialect.rows(width), separator)
    if len(rows) < len(sample):
        logger.warning("%s: skipping the title above the header on line %d.", path, line)
    width = delimited.used_width(rows, len(first))
    return Table(path, tuple(first[:width]), width, lambda: dialect.rows(width, rows[0]), separator)
