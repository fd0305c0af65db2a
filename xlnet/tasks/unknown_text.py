"""Refuses an input that the vocabulary can't read. Every such text would get the same result."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.errors import InputError

SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 200, 1000
_ODD_CHARACTERS = 4  # an emoji or a name in another script may be all of a text
_ODD_TEXTS = 2  # so many may open a stream


class UnknownTally:
    """Counts the texts that are mostly <unk>. An input is refused if most of its texts are."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self._example = tokenizer, ""
        self._texts = self._odd_texts = self._unknown = self._characters = 0

    def add(self, text: str) -> None:
        unknown, characters = self._tokenizer.count_unknown(text[:_SAMPLE_CHARACTERS])
        self._texts += characters > 0
        self._unknown, self._characters = self._unknown + unknown, self._characters + characters
        if unknown > characters / 2:
            self._odd_texts, self._example = self._odd_texts + 1, self._example or text

    def check(self, *, is_complete: bool = True) -> None:
        is_enough = self._unknown > _ODD_CHARACTERS and (is_complete or self._odd_texts > _ODD_TEXTS)
        if is_enough and self._odd_texts > self._texts / 2:
            raise InputError(
                f"{min(self._unknown / self._characters, 1):.0%} of the input's characters are unknown to the model's "
                f"vocabulary, as in {self._example!r:.60}, and would be read as <unk>. Use a model for this language, "
                "or write the text as the model's was written: a protein's letters often need spaces between them."
            )


def check_known(tokenizer: Tokenizer, examples: Sequence[Any], fields: Sequence[str] = ()) -> None:
    """Judges a sample from all over the examples, by these `fields` or else by all their strings."""
    tally = UnknownTally(tokenizer)
    for index in range(0, len(examples), len(examples) // SAMPLE_TEXTS + 1):
        example = examples[index]
        values = [getattr(example, name, None) for name in fields] or _values(example)
        tally.add(" ".join(value[:_SAMPLE_CHARACTERS] for value in values if isinstance(value, str)))
    tally.check()


def _values(example: Any) -> Iterable[Any]:
    if isinstance(example, list | tuple):
        return example
    return (example if isinstance(example, Mapping) else getattr(example, "__dict__", {"": example})).values()
