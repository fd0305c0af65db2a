"""Kinds of characters, and warnings for text that the defaults, which were made for English, would damage."""

import logging
import re
import unicodedata
from collections.abc import Iterable

from xlnet.symbols import EOP_ID, SYMBOLS

log = logging.getLogger(__name__)

# Thai, Lao, Burmese, Khmer, kana and Chinese characters.
WITHOUT_SPACES = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]"
)

_SYMBOL = re.compile("|".join(symbol for symbol in SYMBOLS if symbol != SYMBOLS[EOP_ID]))
_SURROGATE = re.compile("[\ud800-\udfff]")
_SAMPLE_CHARACTERS = 200_000
_MARKS_IN_ENGLISH = 0.005  # as a fraction of the characters; Russian has twice that, and Thai thirty times
_NEEDS_MARKS = re.compile(r"[\u0900-\u109f\u1780-\u17ff\u1ea0-\u1ef9\u3040-\u30ff]")


class TextWarnings:
    """Looks at the texts that a tokenizer gets, and gives each warning once."""

    def __init__(self, *, keep_accents: bool, parse_symbols: bool) -> None:
        self._minds_marks, self._minds_symbols = not keep_accents, not parse_symbols
        self._characters = self._marks = 0
        self._marked: set[str] = set()

    def __call__(self, text: str) -> None:
        if self._minds_symbols and "<" in text and (found := _SYMBOL.search(text)):
            self._minds_symbols = False
            log.warning(
                f"{found[0]} in {text[max(found.start() - 20, 0) : found.end() + 20]!r} is spelt out as text. For a "
                "model that expects the special symbol there, as transformers reads it, pass `parse_symbols`."
            )
        if self._minds_marks and self._characters < _SAMPLE_CHARACTERS:
            self._characters += len(text := text[:2000])
            if not text.isascii():
                self._check_marks(text)

    def _check_marks(self, text: str) -> None:
        marks = len(unicodedata.normalize("NFKD", text)) - len(without_marks(text))
        if not marks:
            return
        self._marks += marks
        self._marked.update(char for char in set(text) if unicodedata.decomposition(char)[:1].isdigit())
        is_common = self._marks >= 20 and len(self._marked) > 1  # and not one name, again and again
        is_clear = is_common or len(_NEEDS_MARKS.findall(text)) > len(text) / 10
        if is_clear and self._marks > _MARKS_IN_ENGLISH * self._characters:
            self._minds_marks = False
            at = next(
                i for i, char in enumerate(text) if without_marks(char) != unicodedata.normalize("NFKD", char)
            )
            example = text[max(at - 6, 0) : at + 10]
            log.warning(
                f"Accents and other marks are dropped, as in the 2019 release: {example!r} is read as "
                f"{without_marks(example)!r}. `keep_accents` keeps them; the vocabulary and the pretraining "
                "need it too."
            )


def find_surrogate(text: str) -> str | None:
    """Returns the first lone surrogate, which a JSON escape can spell but UTF-8 can't."""
    found = None if text.isascii() else _SURROGATE.search(text)
    return found[0] if found else None


def without_marks(text: str) -> str:
    return "".join([char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char)])


def warn_of_long_words(sentences: Iterable[str]) -> None:
    """For spans of targets that are counted in words."""
    text = " ".join(sentence[:2000] for sentence in sentences)
    if len(WITHOUT_SPACES.findall(text)) > len(text) / 3:
        word = max(text.replace(SYMBOLS[EOP_ID], "").split()[:50], key=len)
        if len(word) > 10:
            log.warning(
                f"Spans of targets are counted in words between spaces, so all of {word[:40]!r} is one. "
                "For this script, pass `span_unit=piece`."
            )
