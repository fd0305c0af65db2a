"""The texts that a model is asked about, from a string, a file or a stream."""

import collections
import dataclasses
import functools
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from xlnet import files
from xlnet.data_utils.io.tables import ReadOptions, is_named_as_table
from xlnet.data_utils.io.text_files import decode_lines, joined, read_lines
from xlnet.errors import InputError
from xlnet.progress import progress_bar
from xlnet.settings import setting

_PAIR_MARK = re.compile(r"\t| \|\|\| ")
_MAX_CONTEXT_CHARACTERS = 1 << 20  # a corpus that is named by mistake isn't read to its end


class Text(NamedTuple):
    place: str  # for errors, such as notes.txt:3
    first: str
    second: str | None = None

    @property
    def parts(self) -> list[str]:
        """One string or two. As in fine-tuning, a pair whose second text is empty is a single text."""
        return [self.first, self.second] if self.second and self.second.strip() else [self.first]

    def single(self) -> str:
        if len(self.parts) > 1:
            raise InputError(f"{self.place} is a pair of texts, but only single texts can be used here.")
        return self.first


@dataclasses.dataclass(frozen=True, kw_only=True)
class SourceConfig(ReadOptions):
    text: str | None = setting(None, "One text.", essential=True)
    input: str | None = setting(
        None,
        "A text a line, or a table: CSV, TSV, JSON, Parquet or Excel. Default: standard input.",
        essential=True,
    )
    pairs: bool = setting(True, "In a line, a tab or ` ||| ` parts the two texts of a pair.")


class TextSource:
    """Iterates over the texts that `config` names. `read_table` returns a table's texts or pairs."""

    def __init__(
        self, config: SourceConfig, read_table: Callable[[str], Iterable[tuple[str, str | None]]]
    ) -> None:
        self.config = config
        self.path = config.input or "-"
        self.is_stdin = config.text is None and self.path == "-"
        self.is_stream = self.is_stdin or (config.text is None and files.is_pipe_or_device(self.path))
        self.is_table = (
            config.text is None and not self.is_stream and bool(config.header or is_named_as_table(self.path))
        )
        self._read_table = read_table
        for name in ("text_column", "text_b_column", "header", "quoted"):
            if getattr(config, name) and not self.is_table:
                raise InputError(f"`{name}` needs an `input` that is named *.csv, *.tsv or *.jsonl.")

    def __iter__(self) -> Iterator[Text]:
        if self.config.text is not None:
            yield self._split("`text`", self.config.text)
        elif self.is_table:
            yield from self._table
        else:
            name = "<stdin>" if self.is_stdin else self.path
            yield from (self._split(f"{name}:{number}", line) for number, line in self._lines(name))

    def results(self, worker: Any, *, quiet: bool = False) -> Iterator[tuple[Text, Any]]:
        """Returns each text with its result from an Embedder, Scorer or Filler.

        A file is checked to its end before the model runs. `quiet` hides the progress bar.
        """
        total = None if self.is_stream else sum(1 for _ in map(worker.prepare, self._checked(worker)))
        return self._results(worker, total, quiet or total == 1)

    def _checked(self, worker: Any) -> Iterator[Text]:
        """Yields the texts, and refuses them if the worker has a tally of unknown ones, and most are."""
        tally = getattr(worker, "unknown", None)
        for text in self:
            if tally:
                tally.add(" ".join(text.parts))
                if self.is_stream:
                    tally.check(is_complete=False)
            yield text
        if tally:
            tally.check()

    def _results(self, worker: Any, total: int | None, quiet: bool) -> Iterator[tuple[Text, Any]]:
        waiting = collections.deque[Text]()

        def encoded_inputs() -> Iterator[Any]:
            for text in self._checked(worker) if self.is_stream else self:
                waiting.append(text)
                yield worker.prepare(text)

        with progress_bar("Reading", total=total, unit="text", leave=False, delay=2, disable=quiet) as bar:
            for result in worker(encoded_inputs()):
                yield waiting.popleft(), result
                bar.update()

    def _lines(self, name: str) -> Iterator[tuple[int, str]]:
        if self.is_stdin:
            yield from decode_lines(sys.stdin.buffer, name, self.config.encoding)  # type: ignore[arg-type]
        elif self.is_stream:
            with open(name, "rb") as pipe:
                yield from decode_lines(pipe, name, self.config.encoding)
        else:
            yield from read_lines(name, self.config.encoding)

    @functools.cached_property
    def _table(self) -> list[Text]:
        rows = enumerate(self._read_table(self.path), 1)
        return [Text(f"row {number} of {self.path}", *parts) for number, parts in rows]

    def _split(self, place: str, line: str) -> Text:
        parts = _PAIR_MARK.split(line.rstrip("\t"), maxsplit=2) if self.config.pairs else [line]
        if len(parts) > 2:
            raise InputError(
                f"{place} has more than the two texts of a pair: {line!r:.60}. Pass `pairs=False` if its tabs "
                "are spaces, or name the file *.tsv if it is a table."
            )
        return Text(place, *parts)


def read_context(path: str, encoding: str | None = None) -> str:
    """Returns a file's lines, joined by spaces."""
    return joined(read_lines(path, encoding), " ", _MAX_CONTEXT_CHARACTERS, path, "Keep a few paragraphs.")
