"""A sentence as words with their offsets, from raw text, from words, or from text with character spans."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import regex

from xlnet.data_utils.io.values import check_text
from xlnet.data_utils.scripts import WITHOUT_SPACES
from xlnet.errors import InputError
from xlnet.tasks.tagging.entities import OUTSIDE
from xlnet.tasks.tagging.spans import LAYOUTS, SPAN_KEYS, Span, from_label_studio, spans_of

# Python's `regex` and RE2 read these alike. In a script without spaces, each character is a word.
_LETTER = rf"(?:[^\P{{L}}{WITHOUT_SPACES.pattern[1:-1]}]|[\p{{N}}\p{{M}}_])"
_APOSTROPHE = "['\N{RIGHT SINGLE QUOTATION MARK}]"
_SPACES = r"\s\x0b\x1c-\x1f\x85\p{Z}"
WORD_PATTERN = (
    rf"https?://[^{_SPACES}]*[^{_SPACES}.,;:!?)]|{_APOSTROPHE}s\b"
    rf"|{_LETTER}+(?:[.,][0-9]{_LETTER}*|{_APOSTROPHE}(?:[a-rt-zA-Z]{_LETTER}*|s{_LETTER}+))*|[^{_SPACES}]\p{{M}}*"
)
_WORD = regex.compile(WORD_PATTERN)
_WORD_KEYS, TAG_KEYS = ("tokens", "words"), ("tags", "ner_tags", "ner", "labels", "pos_tags", "upos")


class Sentence(NamedTuple):
    place: str  # for errors, such as train.conll:12
    text: str
    offsets: tuple[tuple[int, int], ...]  # of each word in the text
    tags: tuple[str, ...] | None = None

    @property
    def words(self) -> list[str]:
        return [self.text[start:end] for start, end in self.offsets]


def from_words(place: str, words: Sequence[str], tags: Sequence[str] | None = None) -> Sentence:
    if tags is not None and len(tags) != len(words):
        raise InputError(f"{place}: there are {len(words)} words but {len(tags)} tags. Give each word one.")
    starts = itertools.accumulate((len(word) + 1 for word in words), initial=0)
    offsets = tuple((start, start + len(word)) for start, word in zip(starts, words, strict=False))
    return Sentence(place, " ".join(words), offsets, None if tags is None else tuple(tags))


def from_text(place: str, text: str, spans: Sequence[Span] | None = None) -> Sentence:
    """Splits a text into words, and also at the ends of its `spans`, which become IOB2 tags."""
    offsets: list[tuple[int, int]] = []
    tags: list[str] = []
    position = 0
    for start, end, name in [*sorted(set(spans or ())), (len(text), len(text), "")]:
        if name and not (position <= start < end <= len(text) and text[start:end].strip()):
            raise InputError(
                f"{place}: the span {start} to {end} ({name}) is empty, overlaps another, or lies outside the "
                f"{len(text)} characters of the text. Correct it."
            )
        before, inside = (_words(text, *ends) for ends in ((position, start), (start, end)))
        offsets += before + inside
        tags += [OUTSIDE] * len(before) + [f"{'I' if i else 'B'}-{name}" for i in range(len(inside))]
        position = end
    return Sentence(place, text, tuple(offsets), None if spans is None else tuple(tags))


def from_value(place: str, value: Any, labelled: bool, names: Sequence[str] = ()) -> Sentence:
    """Takes a string, a list of words, or a dict as a file has it. `names` are those of tags that are numbers."""
    if isinstance(value, Mapping) and isinstance(value.get("data"), Mapping):
        value = from_label_studio(place, value, labelled=labelled)
    if isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[1], Mapping):  # spaCy's
        value = {**value[1], "text": value[0]}
    if not isinstance(value, Mapping):
        value = {"text" if isinstance(value, str) else "tokens": value}
    record = {str(key).strip().lower(): each for key, each in value.items()}
    text = record.setdefault("text", record.get("data"))  # as doccano once named it
    words = next((record[key] for key in _WORD_KEYS if key in record), None)
    has_spans = text is not None and "spans" in record and record.keys().isdisjoint(TAG_KEYS)
    if not has_spans and isinstance(words, list | tuple) and all(isinstance(word, str) for word in words):
        check_text(" ".join(words), place)
        return from_words(place, words, _tags(place, record, names) if labelled else None)
    if not isinstance(text, str):
        raise InputError(f"{place}: {value!r:.80} has no text, and no list of words. {LAYOUTS}")
    if not labelled:
        return from_text(place, check_text(text, place))
    lists = [key for key, each in record.items() if isinstance(each, list) and each and key not in _WORD_KEYS]
    if (others := lists or [*record.keys() & TAG_KEYS]) and record.keys().isdisjoint(SPAN_KEYS):
        raise InputError(f"{place}: there are no spans, but there is {others[0]!r}. {LAYOUTS}")
    spans = spans_of(place, record, {*itertools.chain(*_words(text, 0, len(text)))})
    return from_text(place, check_text(text, place), spans)


def is_bare_text(value: Any) -> bool:
    """Among labelled rows, that is one without entities, as Prodigy writes it."""
    if isinstance(value, Mapping):
        return {str(key).strip().lower() for key in value}.isdisjoint((*SPAN_KEYS, *TAG_KEYS))
    return isinstance(value, str)


def _words(text: str, start: int, end: int) -> list[tuple[int, int]]:
    return [(start + match.start(), start + match.end()) for match in _WORD.finditer(text[start:end])]


def _tags(place: str, record: Mapping[str, Any], names: Sequence[str]) -> list[str]:
    tags = next((record[key] for key in TAG_KEYS if key in record), None)
    if not isinstance(tags, list | tuple):
        raise InputError(f"{place}: there is no list of tags among {list(record)!r:.100}. Name one tags.")
    tags = [int(tag) if names and "0" not in names and str(tag).isdecimal() else tag for tag in tags]
    for tag in tags:
        if type(tag) is int and not 0 <= tag < len(names):
            raise InputError(f"{place}: the tag {tag} is a number. Name the tags in order with `labels`.")
        if not (type(tag) is int or (isinstance(tag, str) and tag.strip())):
            raise InputError(f"{place}: {tag!r:.40} is no tag. Write O for a word outside any entity.")
    return [names[tag] if isinstance(tag, int) else tag.strip() for tag in tags]
