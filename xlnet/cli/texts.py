"""The texts that a command is asked about: from a flag, a file, a table or a stream."""

import collections
import functools
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from xlnet import files
from xlnet.cli.flags import Flag, Flags, flags_of, from_flags
from xlnet.data_utils.io.tables import ReadOptions, is_named_as_table
from xlnet.data_utils.io.text_files import decode_lines, joined, read_lines
from xlnet.errors import InputError
from xlnet.inference.runner import Text
from xlnet.progress import progress_bar
from xlnet.tasks import classification

TEXT_FLAGS = (
    Flag("text", str, None, "One text.", essential=True),
    Flag(
        "input",
        str,
        None,
        "A text a line, or a table: CSV, TSV, JSON, Parquet or Excel. Default: standard input.",
        essential=True,
    ),
    *flags_of(ReadOptions, "text_column", "header", "quoted", "encoding"),
)
PAIR_FLAGS = (
    *flags_of(ReadOptions, "text_b_column"),
    Flag("pairs", bool, True, "In a line, a tab or ` ||| ` parts the two texts of a pair."),
)
CONTEXT_FLAGS = (
    Flag("context", str, "", "Text to put in front of each, which helps with short ones.", essential=True),
    Flag("context_file", str, None, "A file that holds that text."),
)

_PAIR_MARK = re.compile(r"\t| \|\|\| ")
_MAX_CONTEXT_CHARACTERS = 1 << 20  # a corpus that is named by mistake isn't read to its end


class TextSource:
    """Iterates over the texts that the flags name."""

    def __init__(self, flags: Flags) -> None:
        if flags.times_given["text"] > 1 or (flags.text is not None and flags.input):
            raise InputError("give one --text, or else several texts in a file with --input.")
        self.flags, self.path = flags, flags.input or "-"
        is_stdin = flags.text is None and self.path == "-"
        if (
            self.path != "-"
            and flags.output
            and os.path.realpath(flags.output) == os.path.realpath(self.path)
        ):
            raise InputError(f"--output={flags.output} would replace the input. Choose another path.")
        self.is_typed = is_stdin and sys.stdin.isatty()
        self.is_stream = is_stdin or files.is_pipe_or_device(self.path)
        self.is_table = (
            flags.text is None and not self.is_stream and (flags.header or is_named_as_table(self.path))
        )
        for name in ("text_column", "text_b_column", "header", "quoted"):
            if flags.get(name) and not self.is_table:
                raise InputError(f"--{name} needs an --input that is named *.csv, *.tsv or *.jsonl.")

    def __iter__(self) -> Iterator[Text]:
        if self.flags.text is not None:
            yield self._split("--text", self.flags.text)
        elif self.is_table:
            yield from self._table
        else:
            name = "<stdin>" if self.path == "-" else self.path
            yield from (self._split(f"{name}:{number}", line) for number, line in self._lines(name))

    def results(self, worker: Any) -> Iterator[tuple[Text, Any]]:
        """Returns each text with its result from an Embedder, Scorer, Filler or Generator.

        A file is checked to its end before the model runs.
        """
        total = None if self.is_stream else sum(1 for _ in map(worker.prepare, self._checked(worker)))
        return self._results(worker, total)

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

    def _results(self, worker: Any, total: int | None) -> Iterator[tuple[Text, Any]]:
        waiting = collections.deque[Text]()

        def encoded_inputs() -> Iterator[Any]:
            for text in self._checked(worker) if self.is_stream else self:
                waiting.append(text)
                yield worker.prepare(text)

        quiet = total == 1 or (sys.stdout.isatty() and not self.flags.output)  # the results show the progress
        with progress_bar("Reading", total=total, unit="text", leave=False, delay=2, disable=quiet) as bar:
            for result in worker(encoded_inputs()):
                yield waiting.popleft(), result
                bar.update()

    def _lines(self, name: str) -> Iterator[tuple[int, str]]:
        if self.path == "-":
            yield from decode_lines(sys.stdin.buffer, name, self.flags.encoding)  # type: ignore[arg-type]
        elif self.is_stream:
            with open(name, "rb") as pipe:
                yield from decode_lines(pipe, name, self.flags.encoding)
        else:
            yield from read_lines(name, self.flags.encoding)

    @functools.cached_property
    def _table(self) -> list[Text]:
        options, is_pair = from_flags(ReadOptions, self.flags), None if self.flags.get("pairs") else False
        data = classification.read(self.path, labelled=False, is_pair=is_pair, **vars(options))
        return [Text(f"row {n} of {self.path}", each.text, each.text_b) for n, each in enumerate(data, 1)]

    def _split(self, place: str, line: str) -> Text:
        parts = _PAIR_MARK.split(line.rstrip("\t"), maxsplit=2) if self.flags.get("pairs") else [line]
        if len(parts) > 2:
            raise InputError(
                f"{place} has more than the two texts of a pair: {line!r:.60}. Pass --pairs=False if its tabs "
                "are spaces, or name the file *.tsv if it is a table."
            )
        return Text(place, *parts)


def read_context(flags: Flags) -> str:
    if not (path := flags.context_file):
        return flags.context
    if flags.context:
        raise InputError("--context and --context_file don't go together; leave one out.")
    lines = read_lines(path, flags.encoding)
    return joined(lines, " ", _MAX_CONTEXT_CHARACTERS, path, "Keep a few paragraphs for a context.")
