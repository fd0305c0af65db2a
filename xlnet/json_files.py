"""Reads and writes whole JSON files, with errors that name the line."""

import json
from typing import Any

from xlnet import files
from xlnet.errors import InputError

MAX_BYTES = 1 << 30


def read(path: str) -> Any:
    """Reads UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    if (size := files.size_of(path)) > MAX_BYTES:
        raise InputError(f"{path} has {size:,} bytes; a JSON file may have {MAX_BYTES:,}. Split it.")
    return parse(files.read_bytes(path), path)


def parse(content: str | bytes, path: str, first_line: int = 1, remedy: str = "Repair the file.") -> Any:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        place = f"{path}:{first_line + error.lineno - 1}"
        near = error.doc[max(0, error.pos - 60) : error.pos + 20]
        raise InputError(
            f"{place}: broken JSON at column {error.colno} ({error.msg}), in {near!r}. {remedy}"
        ) from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start:,} is not valid text. Save the file as UTF-8.") from None
    except (RecursionError, ValueError):
        place = f"{path}:{first_line}"
        raise InputError(f"{place}: the JSON is nested too deeply or holds too long a number.") from None


def write(path: str, content: Any) -> None:
    files.write_bytes(path, (json.dumps(content, indent=2) + "\n").encode())
