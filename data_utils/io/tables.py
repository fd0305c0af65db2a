"""The one reader of tables: CSV, TSV, JSON, JSON Lines, Parquet, Excel and DataFrames. See docs/tables.md."""

import collections
import dataclasses
import itertools
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from xlnet.data_utils.io import delimited, excel, parquet, values
from xlnet.data_utils.io.values import PlacedRow, check_object, column_key, is_parquet, read_values, suffix_of
from xlnet.errors import InputError
from xlnet.settings import setting

logger = logging.getLogger(__name__)

MAX_COLUMNS, MAX_LINES, MAX_CHARACTERS = 20_000, 10_000_000, 2_000_000_000
TABLE_SUFFIXES = ("csv", "tsv", *values.BINARY_SUFFIXES)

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

    def __post_init__(self) -> None:
        """In Python, a column may be an integer, and several a list."""
        for name in ("text_column", "text_b_column", "label_column", "id_column"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, ",".join(map(str, np.ravel(given))))


@dataclasses.dataclass(frozen=True)
class Table:
    """Iterating streams the rows below the header, each with `width` cells."""

    path: str
    header: tuple[str, ...] | None
    width: int
    rows: Callable[[], Iterator[Row]]
    separator: str | None = None  # if it is CSV or TSV
    class_names: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)  # by column, if stored
    rows_as_written: Callable[[], Iterable[Row]] = tuple  # with the spaces that `rows` takes off, if it does

    def __post_init__(self) -> None:
        if self.width > MAX_COLUMNS:
            raise InputError(f"{self.path} has over {MAX_COLUMNS:,} columns. Keep only those you need.")

    def __iter__(self) -> Iterator[Row]:
        return self.rows()

    @property
    def names(self) -> tuple[str, ...]:
        """The header or, without one, the columns' numbers from 1."""
        return self.header or tuple(str(i + 1) for i in range(self.width))

    def named_rows(self) -> Iterator[tuple[int, dict[str, Any]]]:
        if repeated := [name for name, count in collections.Counter(self.names).items() if count > 1]:
            raise InputError(f"{self.path} has several columns named {repeated[0]!r}. Rename all but one.")
        return ((line, dict(zip(self.names, cells, strict=True))) for line, cells in self)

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
    """Yields the rows of a list or a DataFrame as `read_records` does those of a file."""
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
    if values.holds_values(source, options.encoding):
        return _object_table(source, options.encoding)
    given = (options.text_column, options.text_b_column, options.label_column, options.id_column)
    names = [*names, *filter(None, ",".join(filter(None, given)).split(","))]
    return _delimited_table(source, options, names, needs_columns)


def is_named_as_table(path: str) -> bool:
    return suffix_of(path) in (*TABLE_SUFFIXES, *values.JSON_SUFFIXES) or is_parquet(path)


def read_records(path: str, encoding: str | None, names: Collection[str] = ()) -> Iterator[PlacedRow]:
    """Yields the rows of any format by the names of their columns, which a header gives. An empty cell is None."""
    if values.holds_values(path, encoding) or suffix_of(path) not in TABLE_SUFFIXES:
        rows = read_values(path, encoding, values.MAX_JSON_CHARACTERS)
        yield from ((f"{path}:{line}", row) for line, row in rows)
        return
    table = read_table(path, ReadOptions(header=True, encoding=encoding), names, needs_columns=True)
    columns = {name: index for name in table.names if name and (index := table.find(name)) is not None}
    for line, cells in table:
        yield f"{path}:{line}", {name: cells[index] or None for name, index in columns.items()}


def _frame_table(frame: Any) -> Table:
    def rows() -> Iterator[Row]:
        for number, row in enumerate(frame.itertuples(index=False, name=None), 1):
            yield number, [as_plain(cell) for cell in row]

    return Table("the DataFrame", tuple(map(str, frame.columns)), len(frame.columns), rows)


def _object_table(path: str, encoding: str | None) -> Table:
    # Any row of JSON may bring a new key, while in Parquet the first has all.
    objects = itertools.islice(read_values(path, encoding), 1 if is_parquet(path) else None)
    header = {column_key(name): name for line, row in objects for name in check_object(row, f"{path}:{line}")}

    def rows() -> Iterator[Row]:
        for line, row in read_values(path, encoding):
            cells = {column_key(name): cell for name, cell in row.items()}
            if len(cells) < len(row):
                raise InputError(f"{path}:{line}: two keys differ only in case or spacing. Rename one.")
            yield line, [as_plain(cells.get(key)) for key in header]

    class_names = parquet.class_names(path) if is_parquet(path) else {}
    return Table(path, tuple(header.values()), len(header), rows, class_names=class_names)


def _dialect(path: str, options: ReadOptions, keys: set[str], needs_columns: bool) -> delimited.Dialect:
    suffix, quoted = suffix_of(path), options.quoted
    if suffix in values.SPREADSHEET_SUFFIXES:
        return delimited.Dialect(path, "\t", False, sheet=excel.read_sheet(path, keys))
    may_be_lines = not (needs_columns or options.header or suffix == "csv")
    separator = delimited.find_separator(path, options.encoding, keys, may_be_lines=may_be_lines)
    if quoted is None and (separator != delimited.WHOLE_LINES or suffix in TABLE_SUFFIXES):
        quoted = separator in ",;|" or delimited.uses_quotes(path, options.encoding, separator)
    return delimited.Dialect(path, separator, bool(quoted), options.encoding)


def _delimited_table(path: str, options: ReadOptions, names: Collection[str], needs_columns: bool) -> Table:
    keys = {column_key(name) for name in names if not name.isdigit()}
    dialect = _dialect(path, options, keys, needs_columns)
    separator = None if dialect.sheet else dialect.separator
    is_plain = separator == delimited.WHOLE_LINES and suffix_of(path) not in TABLE_SUFFIXES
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
    table = Table(path, tuple(first[:width]), width, lambda: dialect.rows(width, rows[0]), separator)
    return dataclasses.replace(table, rows_as_written=lambda: dialect.as_written(line))
