"""Checks the JSON of stored records and models against its schema and its format's version."""

import re
from typing import Any, TypeVar

import msgspec

from xlnet import json_files
from xlnet.errors import AccessError, InputError

Schema = TypeVar("Schema")
RESTORE = "Repair the file, or restore it from a copy."


def read(path: str, schema: type[Schema], remedy: str = RESTORE, *, version: int | None = None) -> Schema:
    """Returns a file's content as a `schema`. With `version`, that must be its `format_version`."""
    content = json_files.read(path)
    if version:
        check_version(validated(content, dict, path, remedy).get("format_version"), version, path)
    return validated(content, schema, path, remedy)


def read_if_valid(path: str, schema: type[Schema]) -> Schema | None:
    """Returns None for a file that is missing or damaged, and so must be made again."""
    try:
        return read(path, schema)
    except AccessError:
        raise
    except InputError:
        return None


def validated(content: Any, schema: type[Schema], path: str, remedy: str = RESTORE) -> Schema:
    """Returns parsed JSON as a `schema`. If it doesn't fit, an InputError names the key and its value."""
    try:
        return msgspec.convert(content, schema)
    except (msgspec.ValidationError, ValueError) as error:
        complaint, _, location = str(error).partition(" - at `$")
        location = location.strip("`").partition("[...]")[0]  # msgspec doesn't name a dict's key
        for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", location):
            content = content[key or int(index)]
        value = f"{location.lstrip('.') or 'the content'} is {content!r:.80}"
        raise InputError(f"{path} is damaged: {value} ({complaint.rstrip('.')}). {remedy}") from None


def check_version(found: Any, ours: int, path: str) -> None:
    if type(found) is not int or found < ours:
        raise InputError(f"{path} is damaged: format_version is {found!r:.80}. {RESTORE}")
    if found > ours:
        raise InputError(f"{path} has format version {found}, and we read {ours}. Upgrade xlnet-tf2.")
