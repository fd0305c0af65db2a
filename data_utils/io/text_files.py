"""Reads a user's file as numbered lines, whatever its encoding, compression and line endings."""

import codecs
import contextlib
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from xlnet import files
from xlnet.data_utils.io.streams import chunks
from xlnet.errors import InputError
from xlnet.lazy import required
from xlnet.lazy_tensorflow import store_errors

MAX_LINE_CHARACTERS = 1 << 26  # some twenty times War and Peace
# Real text expands to 3 to 10 times its size. A line costs as much time as 64 characters, and counts as such.
MAX_EXPANSION = 200

_ASCII_BASED = re.compile("utf-8|ascii|iso8859|cp125|mac-|koi8|euc|gb|big5|shift_jis")
_IF_NOT_TEXT = "If it is a zip archive or an Office, PDF or Parquet file, save it as plain text."

Lines = Iterator[tuple[int, str]]  # each one's number from 1, and its text without the ending


class FilePart(NamedTuple):
    """A file's bytes from `start` to `stop`, each at the beginning of a line. By default, the whole file."""

    path: str
    start: int = 0
    stop: int | None = None
    lines_before: int = 0

    def with_line_number(self) -> "FilePart":
        with open_binary(self.path, self.start) as stream:
            text = io.TextIOWrapper(stream, "latin-1")
            blocks = iter(lambda: text.read(1 << 20), "")
            return self._replace(lines_before=sum(block.count("\n") for block in blocks))


class _RawReader(io.RawIOBase):
    """Lets the standard library's buffers and decoders, and pyarrow, read any store's file up to `stop`."""

    def __init__(self, file: Any, stop: int | None) -> None:
        self._file, self._stop = file, stop

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if offset or whence != io.SEEK_CUR:
            self._file.seek(offset, whence)
        return self._file.tell()

    def readinto(self, buffer: Any) -> int:
        left = len(buffer) if self._stop is None else max(0, self._stop - self._file.tell())
        content = self._file.read(min(len(buffer), left))
        buffer[: len(content)] = content
        return len(content)


def files_under(path: str, hidden: tuple[str, ...] = (".",)) -> list[str]:
    """Returns a file, or all files under a folder but for the names that begin with `hidden`."""
    if not files.is_folder(path):
        return [path]
    names = [name for name in files.listdir(path) if not name.startswith(hidden)]
    return [file for name in names for file in files_under(os.path.join(path, name), hidden)]


@contextlib.contextmanager
def open_binary(path: str, stop: int | None = None) -> Iterator[io.BufferedReader]:
    with files.reading(path), files.open_file(path, "rb") as file:
        yield io.BufferedReader(_RawReader(file, stop), 1 << 16)


def can_be_cut(path: str, encoding: str | None) -> bool:
    """Returns whether reading may begin after any newline byte."""
    with open_binary(path) as stream:
        encoding = codecs.lookup(encoding or json.detect_encoding(stream.peek(4))).name
        return _decompressed(stream) is stream and bool(_ASCII_BASED.match(encoding))


def read_lines(
    file: str | FilePart,
    encoding: str | None = None,
    longest: int = MAX_LINE_CHARACTERS,
    *,
    keep_cr: bool = False,
) -> Lines:
    """Streams a file's lines. In a FilePart, which is of a corpus, every CR ends one."""
    part = file if isinstance(file, FilePart) else FilePart(file)
    with open_binary(part.path, part.stop) as stream:
        if part.start:  # a pipe can't seek
            stream.seek(part.start)
        lines_before = part.lines_before if part.start else None
        yield from decode_lines(stream, part.path, encoding, longest, lines_before, part is file, keep_cr)


def decode_lines(
    stream: io.BufferedReader,
    name: str,
    encoding: str | None = None,
    longest: int = MAX_LINE_CHARACTERS,
    lines_before: int | None = None,
    cr_ends: bool = False,
    keep_cr: bool = False,
) -> Lines:
    """Numbers the lines of an open stream, such as `sys.stdin.buffer`, which errors call `name`.

    LF and CRLF end a line. A lone CR does so with `cr_ends` or in a file without LF, and is otherwise a space.
    With `lines_before`, it stands in the middle of a plain file, where no bytes are a signature.
    With `keep_cr`, a line keeps the CR of its CRLF.
    """
    number, size, allowed = lines_before or 0, 0, 2 * MAX_LINE_CHARACTERS
    try:
        if lines_before is None:
            content = _decompressed(stream)
            codec = encoding or json.detect_encoding(content.peek(4))
            unquoted = re.sub('"[^"]*"', "", content.peek(4).decode(codec, "ignore"))
            has_lf = "\n" in unquoted.rstrip()
            text = io.TextIOWrapper(content, codec, newline="\n" if has_lf and not cr_ends else None)
        else:
            text = io.TextIOWrapper(stream, encoding or "utf-8")
        while line := text.readline(longest + 2):
            number, size = number + 1, size + len(line) + 64
            ending = "\r" if keep_cr and line.endswith("\r\n") else ""
            line = (line.rstrip("\r\n") if line[-1] == "\n" else line).replace("\r", " ") + ending
            if "\0" in line:
                raise InputError(
                    f"{name}:{number}: a NUL byte isn't text. Remove it, or check `encoding`. {_IF_NOT_TEXT}"
                )
            if len(line) > longest:
                raise InputError(
                    f"{name}:{number}: the line is over the limit of {longest:,} characters. Split it."
                )
            if size > allowed and stream.seekable() and size > (allowed := MAX_EXPANSION * stream.tell()):
                raise InputError(
                    f"{name}:{number}: it expands far more than text does. If it is valid, decompress it."
                )
            yield number, line.removeprefix("\ufeff")  # files joined with `cat` keep their byte order marks
    except UnicodeDecodeError as error:
        # The decoder reads ahead, so the fault may lie some lines further on.
        *earlier, before = re.split("\r\n?|\n", error.object[: error.start].decode(error.encoding, "replace"))
        raise InputError(
            f"{name}:{number + 1 + len(earlier)}: {error.object[error.start : error.end]!r} after {before[-30:]!r} "
            f"is invalid {text.encoding.upper()}. Name the file's `encoding`, such as cp1252, or save it as UTF-8. "
            + _IF_NOT_TEXT
        ) from None
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{name}: `encoding={encoding}` won't do ({error}). Name one such as cp1252."
        ) from None
    except Exception as error:  # each decompressor has errors of its own
        if isinstance(error, (InputError, MemoryError, *store_errors("Op"))) or getattr(error, "errno", None):
            raise
        raise InputError(
            f"{name}:{number + 1}: the file is damaged or cut short ({error}). Copy or compress it again."
        ) from None


def joined(lines: Iterable[tuple[int, str]], separator: str, most: int, name: str, remedy: str) -> str:
    """Joins lines. A file that has over `most` characters is refused, and isn't read to its end."""
    head = next(chunks(lines, most + 2, lambda each: len(each[1]) + 1), [])
    if len(text := separator.join(line for _, line in head)) > most:
        raise InputError(f"{name}:{head[-1][0]}: the file is over the limit of {most:,} characters. {remedy}")
    return text


def _decompressed(stream: io.BufferedReader) -> Any:
    """Returns a stream of the content of gzip, bzip2, xz or Zstandard. Any other is returned as it is."""
    return required("xopen").xopen(stream, "rb", threads=0)
