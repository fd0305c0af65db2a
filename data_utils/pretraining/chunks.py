"""Turns corpus files into one stream of tokens, and splits it into chunks that are processed independently."""

import collections
import dataclasses
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xlnet.data_utils.io.corpus import read_corpus
from xlnet.data_utils.io.tables import ReadOptions
from xlnet.data_utils.io.text_files import FilePart, read_part
from xlnet.data_utils.pretraining.manifest import RecordSettings
from xlnet.data_utils.pretraining.sequences import EncodedText
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.errors import InputError
from xlnet.symbols import EOD_ID

LINE_BATCH_CHARACTERS = 1 << 18  # how much text a worker encodes at a time


class Offset(NamedTuple):
    """A position in the stream: so many tokens after the start of a line, counted over all files."""

    line: int
    token: int


START, END = Offset(0, 0), Offset(-1, 0)


class FileStats(NamedTuple):
    lines: int
    documents: int
    sha256: bytes


class LineBatch(NamedTuple):
    first_line: int
    lines: list[str]


class Chunk(NamedTuple):
    number: int
    text: EncodedText
    new_tokens: int  # those at its end that the previous chunk lacks
    next_start: Offset


@dataclasses.dataclass(frozen=True)
class CorpusReader:
    """How to read and encode a corpus. A line is a sentence, or "" at the end of a document."""

    tokenizer: Tokenizer
    corpus_format: str
    from_raw_text: bool
    use_eod: bool
    options: ReadOptions = dataclasses.field(default_factory=ReadOptions)

    def read(self, part: FilePart) -> Iterator[str]:
        try:
            yield from self._read(part)
        except InputError:
            if part.start:  # only now is it worth counting the lines before it, to name the right one
                collections.deque(self._read(part.with_line_number()), maxlen=0)
            raise

    def file_stats(self, part: FilePart) -> FileStats:
        """Returns a part's counts and hash. This also finds its faults before any record is written."""
        count, documents, digest = 0, 0, hashlib.sha256()
        for line in self.read(part):
            count, documents = count + 1, documents + (not line)
            digest.update(f"{line}\n".encode())
        return FileStats(count, documents, digest.digest())

    def line_batches(
        self, parts: Sequence[FilePart], stats: Sequence[FileStats], first_line: int
    ) -> Iterator[LineBatch]:
        """Yields the lines from `first_line` on, in batches that take no notice of where files end."""
        lines, characters = [], 0
        for line in self._lines_from(first_line, parts, stats):
            lines.append(line)
            characters += len(line) + 1
            if characters >= LINE_BATCH_CHARACTERS:
                yield LineBatch(first_line, lines)
                first_line, lines, characters = first_line + len(lines), [], 0
        yield LineBatch(first_line, lines)

    def encode(self, batch: LineBatch) -> tuple[int, EncodedText]:
        """Returns the batch's first line number and its tokens. An <eod> belongs to the sentence before it."""
        if self.from_raw_text:
            encoded = self.tokenizer.encode_batch(batch.lines, threads=1)
        else:
            encoded = [[int(word) for word in line.split()] for line in batch.lines]
        ids: list[int] = []
        starts = []
        for line, sentence in zip(batch.lines, encoded, strict=True):
            if sentence:
                starts.append(len(ids))
                ids += sentence
            elif not line and self.use_eod:
                ids.append(EOD_ID)
        starts_sentence = np.zeros(len(ids), bool)
        starts_sentence[starts] = True
        return batch.first_line, EncodedText(np.array(ids, np.int32), starts_sentence)

    def _read(self, part: FilePart) -> Iterator[str]:
        if self.from_raw_text:
            return read_corpus(part, self.corpus_format, self.options)
        return _read_ids(part, self.tokenizer.vocab_size, self.options.encoding)

    def _lines_from(self, skip: int, parts: Sequence[FilePart], stats: Sequence[FileStats]) -> Iterator[str]:
        for part, file_stats in zip(parts, stats, strict=True):
            if skip < file_stats.lines:
                count = skip
                for line in itertools.islice(self.read(part), skip, None):
                    count += 1
                    yield line
                if count != file_stats.lines:
                    raise InputError(
                        f"{part.path} changed while it was read; prepare it once it is complete."
                    )
            skip = max(0, skip - file_stats.lines)


def split_into_chunks(
    line_batches: Iterable[tuple[int, EncodedText]],
    settings: RecordSettings,
    examples_per_chunk: int,
    *,
    first: int,
    skip: int,
) -> Iterator[Chunk]:
    """Yields chunks of `examples_per_chunk` examples, numbered from `first`, after dropping `skip` tokens.

    Neighbours overlap just enough for their examples to step evenly across the boundary. The last chunk
    holds what is left, which may be too little for an example.
    """
    step = examples_per_chunk * settings.reuse_len
    overlap = settings.text_len - settings.reuse_len
    number, buffer = first, EncodedText(np.zeros(0, np.int32), np.zeros(0, bool))
    origins: list[
        tuple[int, int]
    ] = []  # each buffered line batch's first line, and where it starts in `buffer`

    def chunk(text: EncodedText, next_start: Offset) -> Chunk:
        return Chunk(number, text, len(text) - overlap if number else len(text), next_start)

    for first_line, text in line_batches:
        origins.append((first_line, len(buffer) - skip))
        buffer, skip = buffer + text[skip:], max(0, skip - len(text))
        while len(buffer) >= step + overlap:
            origins = [(line, start - step) for line, start in origins]
            origins = origins[sum(start <= 0 for _, start in origins) - 1 :]
            line, start = origins[0]
            yield chunk(buffer[: step + overlap], Offset(line, -start))
            number, buffer = number + 1, buffer[step:]
    yield chunk(buffer, END)


def _read_ids(part: FilePart, vocab_size: int, encoding: str | None) -> Iterator[str]:
    """Yields the lines of a file that holds ids in place of text, validated and with single spaces."""
    in_document = False
    for number, line in read_part(part, encoding):
        words = line.split()
        for word in words:
            if not (word.isascii() and word.isdigit() and len(word) < 10 and int(word) < vocab_size):
                raise InputError(
                    f"{part.path}:{number}: {word[:40]!r} is no id of the vocabulary. With `from_raw_text=False`, "
                    f"a line holds numbers from 0 to {vocab_size - 1} with spaces between them."
                )
        if words or in_document:
            yield " ".join(words)
        in_document = bool(words)
    if in_document:
        yield ""
