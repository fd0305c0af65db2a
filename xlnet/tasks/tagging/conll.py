"""Columns in the manner of CoNLL: a word a line, and an empty line after each sentence."""

import collections
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xlnet.errors import InputError
from xlnet.tasks.tagging.entities import OUTSIDE, is_entity_tag, type_of
from xlnet.tasks.tagging.sentences import Sentence, from_words

_NAME = r"(words?|tokens?|form|text|(\w+_)?(id|tags?|labels?)|ner|pos|upos|chunk|sentence)"
_HEADER = re.compile(rf"{_NAME}(\s+{_NAME})+", re.IGNORECASE)
_NO_WORD = re.compile(r"\d+[-.]\d+")  # the number of CoNLL-U's contractions and empty nodes
_PHRASES = {"NP", "VP", "PP"}


class Line(NamedTuple):
    number: int
    cells: list[str]


class Columns:
    """A file's words and their columns. `lines` are all of its lines, from the first."""

    def __init__(self, path: str, lines: Sequence[str]) -> None:
        self.path, self.lines = path, lines
        plain = [line for line in lines if line.strip() and not line.startswith(("#", "-DOCSTART-"))]
        self.separator = "\t" if 2 * sum("\t" in line.strip(" ") for line in plain) > len(plain) else " "
        rows = [self._split(line) for line in plain]
        self.width = max((widths := collections.Counter(map(len, rows))), key=widths.__getitem__, default=0)
        self._last_cells = {row[-1] for row in rows[1:]}
        self.blocks = list(self._blocks())
        # Where no empty lines part the sentences, their ids may: they hold digits, and repeat.
        ids = [line.cells[0] for line in self.blocks[0]] if len(self.blocks) == 1 and self.width > 2 else []
        if has_ids := any(map(str.__eq__, ids, ids[1:])) and all(re.search(r"\d", each) for each in ids):
            self.blocks = [[*own] for _, own in itertools.groupby(self.blocks[0], lambda line: line.cells[0])]
        firsts = [
            [line.cells[0] for line in block if not _NO_WORD.fullmatch(line.cells[0])]
            for block in self.blocks
        ]
        self.is_numbered = self.width > 1 and all(
            own in ([*map(str, range(len(own)))], [*map(str, range(1, len(own) + 1))]) for own in firsts
        )
        self._columns = range(has_ids or self.is_numbered, self.width)  # of words and tags
        if self.is_numbered:
            self.blocks = [[line for line in block if line.cells[0].isdigit()] for block in self.blocks]

    def are_columns(self) -> bool:
        """Else the file holds a text a line. Raises InputError if it may be either."""
        lines = list(itertools.chain(*self.blocks))
        if any(len(line.cells) != self.width or " " in line.cells[0] for line in lines):
            return False
        has_sentences = len(self.blocks) > 1 and max(map(len, self.blocks)) > 1
        others = range(1, self.width)
        if self.is_numbered or (any(map(self._holds_entities, self._columns)) if others else has_sentences):
            return True
        if has_sentences and any(len(self._values(i)) <= min(len(lines) / 4, 100) for i in others):
            return True
        if has_sentences or (self.separator == "\t" and not any(" " in line.cells[-1] for line in lines)):
            raise InputError(
                f"{self.path}:{lines[0].number}: {lines[0].cells!r:.80} may be a text, or a word with other columns. "
                "Give `word_column=1` for columns, or save texts as JSON Lines with a field named text."
            )
        return False

    def sentences(
        self, word_column: int | None, tag_column: int | None, names: Sequence[str], *, labelled: bool
    ) -> Iterator[Sentence]:
        for name, number in (("word_column", word_column), ("tag_column", tag_column if labelled else None)):
            if number is not None and not 1 <= number <= self.width:
                raise InputError(f"{self.path}: `{name}={number}` must be a column from 1 to {self.width}.")
        free = [i for i in self._columns if i + 1 != tag_column] or [0]
        word = word_column - 1 if word_column else min(free, key=self._holds_entities)
        for line in itertools.chain(*self.blocks):
            if (labelled and len(line.cells) != self.width) or not any(line.cells[word : word + 1]):
                raise InputError(
                    f"{self.path}:{line.number}: {self.lines[line.number - 1]!r:.60} lacks a word or a tag, or has "
                    f"more than {self.width} columns. Correct or remove the line."
                )
        if not word_column and self.width > 1 + labelled and all(map(str.isdigit, self._values(word))):
            raise InputError(f"{self.path}: column {word + 1} holds only numbers. Give `word_column`.")
        numbered = {str(number): name for number, name in enumerate(names) if "0" not in names}
        tag = None if not labelled else tag_column - 1 if tag_column else self._find_tags(word)
        is_guess = tag is not None and not (word_column or tag_column or self._holds_entities(tag))
        if tag is not None and is_guess and len(self._values(tag)) > len(self._values(word)):
            raise InputError(f"{self.path}: column {tag + 1} varies most, as words do. Give `word_column`.")
        for block in self.blocks:
            tags = None if tag is None else [numbered.get(line.cells[tag], line.cells[tag]) for line in block]
            yield from_words(f"{self.path}:{block[0].number}", [line.cells[word] for line in block], tags)

    def with_tags(self, tags: Sequence[Sequence[str]]) -> str:
        """Returns the file with one more column, which is what conlleval reads."""
        lines, separator = list(self.lines), self.separator if self.width > 1 else "\t"
        for block, own in zip(self.blocks, tags, strict=True):
            for line, tag in zip(block, own, strict=True):
                lines[line.number - 1] = lines[line.number - 1].rstrip(" ") + separator + tag
        return "".join(line + "\n" for line in lines)

    def _split(self, line: str) -> list[str]:
        if self.separator == "\t":
            return [cell.strip(" ") or cell[:1] for cell in line.rstrip(" \t").split("\t")]
        cells = re.split("[ \t]+", line.strip(" \t"))
        is_space = line[0] == " " and len(cells) == 1 and is_entity_tag(cells[0])  # a space may be a word
        return [" ", *cells] if is_space else cells

    def _blocks(self) -> Iterator[list[Line]]:
        block: list[Line] = []
        for number, text in enumerate([*self.lines, ""], 1):
            if not text.strip() or "-DOCSTART-" in text:
                yield from [block] if block else []
                block = []
            elif block or not (self._is_comment(text) or (number == 1 and self._is_header(text))):
                block.append(Line(number, self._split(text)))

    def _is_header(self, text: str) -> bool:
        return bool(_HEADER.fullmatch(text.strip())) and self._split(text)[-1] not in self._last_cells

    def _is_comment(self, text: str) -> bool:
        """A sentence may begin with a word such as # or #tbt, but that line is like the others."""
        cells = self._split(text)
        is_tag = cells[-1] in self._last_cells or is_entity_tag(cells[-1])
        is_word = len(cells) == self.width and (
            is_tag or (self.width != 2 and self.separator == "\t") or self.width == 1
        )
        return text.startswith("#") and not is_word

    def _values(self, column: int) -> set[str]:
        return {cell for block in self.blocks for line in block for cell in line.cells[column : column + 1]}

    def _holds_entities(self, column: int) -> bool:
        return 2 * sum(map(is_entity_tag, values := self._values(column))) > len(values)

    def _find_tags(self, word: int) -> int:
        others = [i for i in self._columns if i != word]
        varied = [i for i in others if len(self._values(i)) > 1] or others
        entities = [i for i in varied if self._holds_entities(i)] or [
            i for i in others if self._values(i) == {OUTSIDE}
        ]
        # CoNLL-2003 has a column of phrases too.
        named = [i for i in entities if _PHRASES.isdisjoint(map(type_of, self._values(i)))]
        if len(found := named or entities or varied) != 1:
            first = self.blocks[0][0]
            remedy = "Give `tag_column`, counted from 1" if found else "Put each word's tag after a tab"
            raise InputError(
                f"{self.path}:{first.number}: can't tell which of {first.cells!r:.100} is the tag. {remedy}."
            )
        return found[0]
