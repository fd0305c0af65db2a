"""Reads a Parquet file or a folder of them, with the label names that Hugging Face's `datasets` stores."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from xlnet.data_utils.io.text_files import files_under, open_binary
from xlnet.errors import InputError
from xlnet.lazy import required

_SPLIT = re.compile(r"(?<![a-z=])(train|test|dev|validation)(?![a-z])")
_PARTITION = re.compile(r"([^/=]+)=([^/]*)/")  # a column that pandas and Spark keep in the folders' names


def read_parquet(path: str) -> Iterator[dict[str, Any]]:
    columns = None
    for part in _parts(path):
        pairs = _PARTITION.findall(part.removeprefix(path))
        shared = {name: None if "__HIVE_DEFAULT" in cell else unquote(cell) for name, cell in pairs}
        with _opened(part) as (file, classes):
            found = sorted([*file.schema_arrow.names, *shared])
            if found != (columns := columns or found):
                raise InputError(f"{part} has the columns {found!r:.200}, not {columns!r:.200}. Move it.")
            for row in (row for batch in file.iter_batches(256) for row in batch.to_pylist()):
                yield shared | row | {column: _named(row[column], own) for column, own in classes.items()}


def class_names(path: str) -> dict[str, list[str]]:
    """Returns the names of each ClassLabel column, in their order."""
    with _opened(_parts(path)[0]) as (_, classes):
        return classes


def _parts(path: str) -> list[str]:
    parts = [each for each in files_under(path, hidden=(".", "_")) if each.lower().endswith(".parquet")]
    if not parts:
        raise InputError(f"{path} is a folder without *.parquet files; give the path of a file.")
    if len(splits := {name for part in parts for name in _SPLIT.findall(part.removeprefix(path))}) > 1:
        raise InputError(f"{path} holds the splits {sorted(splits)}. Give a file or a folder of just one.")
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda number: number[0].zfill(20), part))


@contextlib.contextmanager
def _opened(path: str) -> Iterator[tuple[Any, dict[str, list[str]]]]:
    pyarrow, parquet = required("pyarrow"), required("pyarrow.parquet")
    with open_binary(path) as stream:
        try:
            file = parquet.ParquetFile(stream)
            about = (file.schema_arrow.metadata or {}).get(b"huggingface", b"")
            features = dict(json.loads(about)["info"]["features"]) if b"ClassLabel" in about else {}
            yield file, {name: own for name in file.schema_arrow.names if (own := _names(features.get(name)))}
        except InputError:
            raise
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError, KeyError, TypeError) as error:
            raise InputError(f"{path} can't be read as Parquet ({error!s:.200}). Write it again.") from None


def _names(feature: Any) -> list[str]:
    match feature:
        case {"_type": "ClassLabel", "names": list(names)}:
            return [*map(str, names)]
        case [inner] | {"_type": str(), "feature": inner}:
            return _names(inner)
    return []


def _named(value: Any, names: list[str]) -> Any:
    if isinstance(value, list):
        return [_named(each, names) for each in value]
    if value is not None and not -1 <= value < len(names):
        raise ValueError(f"it names {len(names)} classes, but holds the label {value}")
    return None if value in (None, -1) else names[value]
