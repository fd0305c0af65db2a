"""Writes rows in the format that a suffix names, a few at a time. Users' text stays text."""

import contextlib
import csv
import dataclasses
import io
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO

from xlnet.data_utils.io.streams import chunks, spooled
from xlnet.data_utils.io.tsv import without_formula
from xlnet.errors import InputError
from xlnet.lazy import required

Row = Mapping[str, Any]

SUFFIXES = ("csv", "tsv", "json", "jsonl", "ndjson", "parquet", "xlsx")
ROWS_AT_ONCE = 1024
_EXCEL_ROWS, _EXCEL_CHARACTERS = 1_048_575, 32_767
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclasses.dataclass
class TableWriter:
    """`survey` sees the rows' own cells first, so that what the format can't hold is refused before long work."""

    path: str
    columns: dict[str, None] = dataclasses.field(default_factory=dict)
    count: int = 0
    _schema: Any = None

    def __post_init__(self) -> None:
        self.suffix = self.path.lower().rpartition(".")[2]
        if self.suffix not in SUFFIXES:
            raise InputError(
                f"`output={self.path}` names no format. End it in one of .{', .'.join(SUFFIXES)}."
            )

    def survey(self, rows: list[Row]) -> None:
        self.count += len(rows)
        self.columns |= dict.fromkeys(itertools.chain(*rows))
        if self.suffix == "parquet":
            self._add_types(rows)
        if self.suffix == "xlsx":
            longest = max((len(str(_flat(cell))) for row in rows for cell in row.values()), default=0)
            if self.count > _EXCEL_ROWS or longest > _EXCEL_CHARACTERS:
                raise InputError(
                    f"Excel holds {_EXCEL_ROWS:,} rows, and {_EXCEL_CHARACTERS:,} characters a cell. The first "
                    f"{self.count:,} rows go past that, so choose another format than `output={self.path}`."
                )

    def write(self, file: BinaryIO, rows: Iterable[Row]) -> None:
        if self.suffix == "parquet":
            self._write_parquet(file, rows)
        elif self.suffix == "xlsx":
            self._write_excel(file, rows)
        else:
            for text in self._delimited(rows) if self.suffix in ("csv", "tsv") else self._json(rows):
                file.write(text.encode(errors="backslashreplace"))

    def _lines(self, rows: Iterable[Row]) -> Iterator[list[Any]]:
        yield [*self.columns]
        yield from ([_flat(row.get(name)) for name in self.columns] for row in rows)

    def _delimited(self, rows: Iterable[Row]) -> Iterator[str]:
        for cells in self._lines(rows):
            writer = csv.writer(line := io.StringIO(), "excel" if self.suffix == "csv" else "excel-tab")
            writer.writerow([without_formula(cell) if isinstance(cell, str) else cell for cell in cells])
            yield line.getvalue()

    def _json(self, rows: Iterable[Row]) -> Iterator[str]:
        if self.suffix != "json":
            yield from (as_json(row) + "\n" for row in rows)
            return
        yield from (f"{',' if number else '['}\n{as_json(row)}" for number, row in enumerate(rows))
        yield "\n]\n"

    def _write_excel(self, file: BinaryIO, rows: Iterable[Row]) -> None:
        openpyxl = required("openpyxl")
        sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()

        def as_text(text: str) -> Any:
            escaped = _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
            cell = openpyxl.cell.WriteOnlyCell(sheet, escaped)
            cell.data_type = "s"
            return cell

        for cells in self._lines(rows):
            sheet.append([cell if _suits_excel(cell) else as_text(str(cell)) for cell in cells])
        book.save(file)

    def _write_parquet(self, file: BinaryIO, rows: Iterable[Row]) -> None:
        """A column's type is known only once all its cells are, so the rows wait in a file of our own."""
        with spooled(map(self._add_types, chunks(rows, ROWS_AT_ONCE))) as waiting, self._pyarrow() as pyarrow:
            schema = pyarrow.schema(map(self._schema.field, self.columns))
            with required("pyarrow.parquet").ParquetWriter(file, schema) as writer:
                for chunk in waiting():
                    writer.write_table(pyarrow.Table.from_pylist(chunk, schema))

    def _add_types(self, rows: list[Row]) -> list[Row]:
        """Widens Parquet's schema to hold these rows, and returns them."""
        with self._pyarrow() as pyarrow:
            own = pyarrow.schema(
                _with_nanoseconds(pyarrow, field, rows) for field in pyarrow.array(rows).type
            )
            self._schema = pyarrow.unify_schemas([self._schema or own, own], promote_options="permissive")
            required("pyarrow.parquet").ParquetWriter(io.BytesIO(), self._schema).close()
        return rows

    @contextlib.contextmanager
    def _pyarrow(self) -> Iterator[Any]:
        """Gives pyarrow, and explains its errors."""
        pyarrow = required("pyarrow")
        try:
            yield pyarrow
        except (pyarrow.ArrowException, OverflowError, UnicodeError) as error:
            raise InputError(
                f"a column has values that Parquet can't hold, such as those of several kinds ({error!s:.200}). "
                f"Write JSON Lines in place of `output={self.path}`."
            ) from None


def _with_nanoseconds(pyarrow: Any, field: Any, rows: list[Row]) -> Any:
    """pyarrow would cut pandas' times and durations to microseconds."""
    cells = (row.get(field.name) for row in rows)
    if pyarrow.types.is_timestamp(field.type) and any(getattr(cell, "nanosecond", 0) for cell in cells):
        return field.with_type(pyarrow.timestamp("ns", field.type.tz))
    if pyarrow.types.is_duration(field.type) and any(getattr(cell, "nanoseconds", 0) for cell in cells):
        return field.with_type(pyarrow.duration("ns"))
    return field


def _suits_excel(cell: Any) -> bool:
    """Its numbers have 15 digits, which a long id exceeds."""
    if isinstance(cell, int):
        return abs(cell) < 10**15
    return math.isfinite(cell) if isinstance(cell, float) else cell is None


def _flat(cell: Any) -> Any:
    if isinstance(cell, list | tuple | dict):
        return as_json(cell)
    return cell if isinstance(cell, str | int | float | None) else str(cell)


def as_json(value: Any) -> str:
    """JSON has no NaN or infinity, so those become null."""
    return json.dumps(
        json.loads(json.dumps(value, default=str), parse_constant=lambda _: None), ensure_ascii=False
    )
