"""Turns corpus files into one stream of tokens, and splits it into chunks that are processed independently."""

import collections
import dataclasses
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xlnet.data_utils.io.corpus import read_corpus
from xlnet.data_utils.io.streams import chunks
from xlnet.data_utils.io.text_files import FilePart, read_lines
from xlnet.data_utils.pretraining.manifest import RecordSettings
from xlnet.data_utils.pretraining.prepare_config import PrepareConfig
from xlnet.data_utils.pretraining.sequences import EncodedText
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.errors import InputError
from xlnet.symbols import EOD_ID, UNK_ID

LINE_BATCH_CHARACTERS = 1 << 18  # how much text a worker encodes at a time


class Offset(NamedTuple):
    """A position in the stream: so many tokens after the start of a line, counted over all files."""

    line: int
    token: int


START, END = Offset(0, 0), Offset(-1, 0)


class Progress(NamedTuple):
    """Where the next chunk starts, and counts of what came before it."""

    next_start: Offset = START
    chunks: int = 0
    tokens: int = 0
    unknown_tokens: int = 0


class FileStats(NamedTuple):
    part: FilePart
    lines: int
    documents: int
    sha256: bytes


class EarlierSet(NamedTuple):
    """Records of the same split that the folder already holds."""

    name: str
    task: int
    pass_id: int
    seed: int


class Chunk(NamedTuple):
    number: int
    text: EncodedText
    progress: Progress  # once this chunk is done


@dataclasses.dataclass(frozen=True)
class CorpusReader:
    """How to read and encode a corpus. A line is a sentence, or "" at the end of a document."""

    config: PrepareConfig
    tokenizer: Tokenizer
    earlier: Sequence[EarlierSet] = ()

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
        return FileStats(part, count, documents, digest.digest())

    def lines_from(self, skip: int, stats: Sequence[FileStats]) -> Iterator[str]:
        """Yields the lines of all parts but the first `skip`."""
        for part, expected, _, _ in stats:
            if skip < expected:
                count = skip
                for line in itertools.islice(self.read(part), skip, None):
                    count += 1
                    yield line
                if count != expected:
                    raise InputError(
                        f"{part.path} changed while it was read; prepare it once it is complete."
                    )
            skip = max(0, skip - expected)

    def encode(self, batch: tuple[int, list[str]]) -> tuple[int, EncodedText]:
        """Returns a line batch's first line number and its tokens. An <eod> belongs to the sentence before it."""
        first_line, lines = batch
        if self.config.from_raw_text:
            encoded = self.tokenizer.encode_batch(lines, threads=1)
        else:
            encoded = [[int(word) for word in line.split()] for line in lines]
        ids: list[int] = []
        starts = []
        for line, sentence in zip(lines, encoded, strict=True):
            if sentence:
                starts.append(len(ids))
                ids += sentence
            elif not line and self.config.settings.use_eod:
                ids.append(EOD_ID)
        starts_sentence = np.zeros(len(ids), bool)
        starts_sentence[starts] = True
        return first_line, EncodedText(np.array(ids, np.int32), starts_sentence)

    def _read(self, part: FilePart) -> Iterator[str]:
        if self.config.from_raw_text:
            return read_corpus(part, self.config.corpus_format, self.config.reading)
        return _read_ids(part, self.tokenizer.vocab_size, self.config.reading.encoding)


def line_batches(lines: Iterable[str], first_line: int) -> Iterator[tuple[int, list[str]]]:
    """Yields batches of lines, each with the number of its first. They take no notice of where files end."""
    for batch in chunks(lines, LINE_BATCH_CHARACTERS, lambda line: len(line) + 1):
        yield first_line, batch
        first_line += len(batch)


def split_into_chunks(
    batches: Iterable[tuple[int, EncodedText]],
    settings: RecordSettings,
    examples_per_chunk: int,
    done: Progress,
) -> Iterator[Chunk]:
    """Yields chunks of `examples_per_chunk` examples, from where those that are `done` end.

    Neighbours overlap just enough for their examples to step evenly across the boundary. The last chunk
    holds what is left, which may be too little for an example.
    """
    step = examples_per_chunk * settings.reuse_len
    overlap = settings.text_len - settings.reuse_len
    buffer, skip = EncodedText(np.zeros(0, np.int32), np.zeros(0, bool)), done.next_start.token
    origins = []  # each buffered line batch's first line, and where it starts in `buffer`

    def chunk(text: EncodedText, next_start: Offset) -> Chunk:
        nonlocal done
        number, new_ids = done.chunks, text.ids[overlap:] if done.chunks else text.ids
        unknown = int(np.count_nonzero(new_ids == UNK_ID))
        done = Progress(next_start, number + 1, done.tokens + len(new_ids), done.unknown_tokens + unknown)
        return Chunk(number, text, done)

    for first_line, text in batches:
        origins.append((first_line, len(buffer) - skip))
        buffer, skip = buffer + text[skip:], max(0, skip - len(text))
        while len(buffer) >= step + overlap:
            origins = [(line, start - step) for line, start in origins]
            origins = origins[sum(start <= 0 for _, start in origins) - 1 :]
            line, start = origins[0]
            yield chunk(buffer[: step + overlap], Offset(line, -start))
            buffer = buffer[step:]
    yield chunk(buffer, END)


def _read_ids(part: FilePart, vocab_size: int, encoding: str | None) -> Iterator[str]:
    """Yields the lines of a file that holds ids in place of text, validated and with single spaces."""
    in_document = False
    for number, line in read_lines(part, encoding):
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
