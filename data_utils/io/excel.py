"""Reads an Excel workbook's sheet as the rows of text that a CSV of it would have."""

import logging
import warnings
import zipfile
from typing import Any

from xlnet import files
from xlnet.data_utils.io.delimited import MAX_TITLE_ROWS, Row
from xlnet.data_utils.io.text_files import MAX_EXPANSION, open_binary
from xlnet.data_utils.io.values import column_key
from xlnet.errors import InputError
from xlnet.lazy import required

logger = logging.getLogger(__name__)

MAX_CELLS = 30_000_000  # empty ones count too
_HARMLESS_BYTES = 1 << 24


def read_sheet(path: str, keys: set[str]) -> list[Row]:
    """Returns the only visible sheet that isn't empty or, of several, the only one with a usual name at its top."""
    sheets = _sheets(path)
    tops = {name: [cell for _, row in sheets[name][:MAX_TITLE_ROWS] for cell in row] for name in sheets}
    chosen = [name for name in sheets if len(sheets) == 1 or keys & {*map(column_key, tops[name])}]
    if len(sheets) > 1 and len(chosen) != 1:
        raise InputError(f"{path} has the sheets {[*sheets]!r:.200}. Hide or delete all but the one to read.")
    if len(sheets) > 1:
        logger.warning("%s: of the sheets %.200r, only %r is read.", path, [*sheets], chosen[0])
    return sheets[chosen[0]] if chosen else []


def _sheets(path: str) -> dict[str, list[Row]]:
    openpyxl = required("openpyxl")
    with open_binary(path) as stream, warnings.catch_warnings(action="ignore"):  # they speak of styles
        try:
            size = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
            if size > max(MAX_EXPANSION * files.size_of(path), _HARMLESS_BYTES):
                raise InputError(f"{path} expands over {MAX_EXPANSION} times. Save its sheet as CSV.")
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return {sheet.title: rows for sheet in visible if (rows := _rows(sheet, path))}
        except (InputError, MemoryError):
            raise
        except Exception as error:  # the archive, the XML and each kind of cell have errors of their own
            raise InputError(f"{path} is no plain .xlsx file ({error!s:.100}). Save it as one.") from None


def _rows(sheet: Any, path: str) -> list[Row]:
    sheet.reset_dimensions()  # some programs state too few rows
    rows, width = list[Row](), 10
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if line * (width := max(width, len(values))) > MAX_CELLS:
            raise InputError(f"{path}:{line}: the sheet spans over {MAX_CELLS:,} cells. Save it as CSV.")
        texts = ("" if value is None else str(value).replace("_x000D_", "\r") for value in values)
        cells = [text if text.strip() else "" for text in texts]
        if rows or any(cells):
            rows.append((line, cells))
    left = min((at for _, cells in rows for at, cell in enumerate(cells) if cell), default=0)
    return [(line, (cells + [""] * width)[left:width] if any(cells) else []) for line, cells in rows]
