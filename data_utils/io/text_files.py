"""Reads a user's file as numbered lines, whatever its encoding, compression and line endings."""

import bz2
import codecs
import contextlib
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from xlnet import files
from xlnet.errors import InputError

MAX_LINE_CHARACTERS = 1 << 26  # some twenty times War and Peace
# Real text unpacks to 3 to 10 times its size. A line costs as much time as 64 characters, and counts as such.
MAX_EXPANSION = 200

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_ASCII_BASED = re.compile("utf-8|ascii|iso8859|cp125|mac-|koi8|euc|gb|big5|shift_jis")
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Office file. Unpack it or save it as plain text",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it",
    b"PAR1\x15": "a Parquet file. Name it *.parquet, or save it as plain text",
    b"%PDF-": "a PDF file. Save it as plain text",
}


class FilePart(NamedTuple):
    """A file's bytes from `start` to `stop`, each at the beginning of a line. By default, the whole file."""

    path: str
    start: int = 0
    stop: int | None = None
    lines_before: int = 0

    def with_line_number(self) -> "FilePart":
        with open_binary(self.path, self.start) as stream:
            text = io.TextIOWrapper(stream, "latin-1")
            return self._replace(
                lines_before=sum(block.count("\n") for block in iter(lambda: text.read(1 << 20), ""))
            )


@contextlib.contextmanager
def open_binary(path: str, stop: int | None = None) -> Iterator[io.BufferedReader]:
    with files.reading(path), files.gfile.GFile(path, "rb") as file:
        yield io.BufferedReader(files.RawReader(file, stop), 1 << 16)


def can_be_cut(path: str, encoding: str | None) -> bool:
    """Returns whether reading may begin after any newline byte."""
    with open_binary(path) as stream:
        head = stream.peek(16)
    if any(re.match(signature, head) for signature in _DECOMPRESSORS):
        return False
    return bool(_ASCII_BASED.match(codecs.lookup(encoding or json.detect_encoding(head)).name))


def read_part(
    part: FilePart, encoding: str | None = None, longest: int = MAX_LINE_CHARACTERS
) -> Iterator[tuple[int, str]]:
    with open_binary(part.path, part.stop) as stream:
        if part.start:
            stream.seek(part.start)
        yield from decode_lines(
            stream, part.path, encoding, longest, lines_before=part.lines_before if part.start else None
        )


def read_lines(
    path: str, encoding: str | None = None, longest: int = MAX_LINE_CHARACTERS
) -> Iterator[tuple[int, str]]:
    """Streams (number from 1, line without its ending). LF, CRLF and CR end a line; U+0085 and U+2028 don't."""
    return read_part(FilePart(path), encoding, longest)


def decode_lines(
    stream: io.BufferedReader,
    name: str,
    encoding: str | None = None,
    longest: int = MAX_LINE_CHARACTERS,
    lines_before: int | None = None,
) -> Iterator[tuple[int, str]]:
    """Numbers the lines of an open stream, such as `sys.stdin.buffer`, which errors call `name`.

    With `lines_before`, it stands in the middle of a plain file, where no bytes are a signature.
    """
    number, size, allowed = lines_before or 0, 0, 2 * MAX_LINE_CHARACTERS
    try:
        unpacked = _unpacked(stream, name) if lines_before is None else stream
        encoding = encoding or (None if lines_before is None else "utf-8")
        text = io.TextIOWrapper(unpacked, encoding or json.detect_encoding(unpacked.peek(4)))
        while line := text.readline(longest + 1):
            number, size, line = number + 1, size + len(line) + 64, line.removesuffix("\n")
            if "\0" in line:
                raise InputError(f"{name}:{number}: a NUL byte isn't text. Remove it, or check `encoding`.")
            if len(line) > longest:
                raise InputError(
                    f"{name}:{number}: the line is over the limit of {longest:,} characters. Split it."
                )
            if size > allowed and stream.seekable() and size > (allowed := MAX_EXPANSION * stream.tell()):
                raise InputError(
                    f"{name}:{number}: it unpacks to far more than text does. If it is sound, unpack it."
                )
            yield number, line.removeprefix("\ufeff")  # files joined with `cat` keep their byte order marks
    except UnicodeDecodeError as error:
        # The decoder reads ahead, so the fault may lie some lines further on.
        *earlier, before = re.split("\r\n?|\n", error.object[: error.start].decode(error.encoding, "replace"))
        raise InputError(
            f"{name}:{number + 1 + len(earlier)}: {error.object[error.start : error.end]!r} after {before[-30:]!r} "
            f"is invalid {text.encoding.upper()}. Name the file's `encoding`, such as cp1252, or save it as UTF-8."
        ) from None
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{name}: `encoding={encoding}` won't do ({error}). Name one such as cp1252."
        ) from None
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise InputError(
            f"{name}:{number + 1}: the file is damaged or cut short ({error}). Copy or compress it again."
        ) from None


def read_json_lines(path: str, encoding: str | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    return parse_json_lines(read_lines(path, encoding), path)


def parse_json_lines(lines: Iterable[tuple[int, str]], path: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Streams (line number, object) for each line that isn't blank."""
    remedy = (
        "JSON Lines has one complete {...} object on each line (in pandas, orient='records', lines=True)."
    )
    for number, line in lines:
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}:{number}: broken JSON at column {error.colno} ({error.msg}). {remedy}"
            ) from None
        except (RecursionError, ValueError):
            raise InputError(
                f"{path}:{number}: the JSON is nested too deeply or holds too long a number."
            ) from None
        if not isinstance(value, dict):
            raise InputError(f"{path}:{number}: {line[:40]!r} is not an object. {remedy}")
        yield number, value


def _unpacked(stream: io.BufferedReader, name: str) -> io.BufferedReader:
    for signature, decompress in _DECOMPRESSORS.items():
        if re.match(signature, stream.peek(16)):
            stream = decompress(stream)
    for signature, kind in _NOT_TEXT.items():
        if stream.peek(16).startswith(signature):
            raise InputError(f"{name} is {kind}.")
    return stream
