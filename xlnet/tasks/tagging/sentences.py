"""A sentence as words with their offsets, from raw text, from words, or from text with character spans."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import regex

from xlnet.data_utils.io.values import check_text
from xlnet.data_utils.scripts import WITHOUT_SPACES
from xlnet.errors import InputError
from xlnet.tasks.tagging.entities import OUTSIDE

# Python's `regex` and RE2 read these alike. In a script without spaces, each character is a word.
_LETTER = rf"(?:[^\P{{L}}{WITHOUT_SPACES.pattern[1:-1]}]|[\p{{N}}\p{{M}}_])"
_APOSTROPHE = "['\N{RIGHT SINGLE QUOTATION MARK}]"
_SPACES = r"\s\x0b\x1c-\x1f\x85\p{Z}"
WORD_PATTERN = (
    rf"https?://[^{_SPACES}]*[^{_SPACES}.,;:!?)]|{_APOSTROPHE}s\b"
    rf"|{_LETTER}+(?:[.,][0-9]{_LETTER}*|{_APOSTROPHE}(?:[a-rt-zA-Z]{_LETTER}*|s{_LETTER}+))*|[^{_SPACES}]\p{{M}}*"
)
_WORD = regex.compile(WORD_PATTERN)
_WORD_KEYS, _TAG_KEYS = ("tokens", "words"), ("tags", "ner_tags", "ner", "labels", "pos_tags", "upos")
_SPAN_KEYS = ("spans", "entities", "ents", "label", "labels", "annotations")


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
        raise InputError(
            f"{place}: there are {len(words)} words but {len(tags)} tags. Give each word one tag."
        )
    starts = itertools.accumulate((len(word) + 1 for word in words), initial=0)
    offsets = tuple((start, start + len(word)) for start, word in zip(starts, words, strict=False))
    return Sentence(place, " ".join(words), offsets, None if tags is None else tuple(tags))


def from_text(place: str, text: str, spans: Sequence[tuple[int, int, str]] | None = None) -> Sentence:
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


def from_value(place: str, value: Any, *, labelled: bool, names: Sequence[str] = ()) -> Sentence:
    """Takes a string, a list of words, or a dict as a file has it. `names` are those of tags that are numbers."""
    if isinstance(value, Mapping) and isinstance(value.get("data"), Mapping):
        spans = _label_studio_spans(place, value) if labelled else []
        value = {"text": value["data"].get("text"), "spans": spans}
    if isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[1], Mapping):  # spaCy's
        value = {**value[1], "text": value[0]}
    if not isinstance(value, Mapping):
        value = {"text" if isinstance(value, str) else "tokens": value}
    words = next((value[key] for key in _WORD_KEYS if key in value), None)
    has_spans = "text" in value and "spans" in value and value.keys().isdisjoint(_TAG_KEYS)
    if not has_spans and isinstance(words, list | tuple) and all(isinstance(word, str) for word in words):
        check_text(" ".join(words), place)
        return from_words(place, words, _tags(place, value, names) if labelled else None)
    if not isinstance(text := value.get("text"), str):
        raise InputError(f"{place} is {value!r:.80}. Give a text, or a list of words as its tokens.")
    return from_text(place, check_text(text, place), list(_spans(place, value)) if labelled else None)


def _label_studio_spans(place: str, task: Mapping[str, Any]) -> list[Any]:
    match task.get("annotations"):
        case [{"result": list(results)}]:
            return [each["value"] for each in results if isinstance(each, Mapping) and "value" in each]
    raise InputError(f"{place}: the task must have one annotation, not {task.get('annotations')!r:.60}.")


def _words(text: str, start: int, end: int) -> list[tuple[int, int]]:
    return [(start + match.start(), start + match.end()) for match in _WORD.finditer(text[start:end])]


def _tags(place: str, record: Mapping[str, Any], names: Sequence[str]) -> list[str]:
    tags = next((record[key] for key in _TAG_KEYS if key in record), None)
    if not isinstance(tags, list | tuple):
        raise InputError(
            f"{place}: there is no list of tags among {list(record)!r:.100}. Add one named tags."
        )
    for tag in tags:
        if type(tag) is int and not 0 <= tag < len(names):
            raise InputError(
                f"{place}: the tag {tag} is a number. Name the tags in their order with `labels`."
            )
        if not (type(tag) is int or (isinstance(tag, str) and tag.strip())):
            raise InputError(f"{place}: {tag!r:.40} is no tag. Write O for a word outside any entity.")
    return [names[tag] if isinstance(tag, int) else tag.strip() for tag in tags]


def _spans(place: str, record: Mapping[str, Any]) -> Iterator[tuple[int, int, str]]:
    """Reads them as doccano, spaCy, Prodigy and Label Studio write them. Some leave the key out if there are none."""
    spans: Any = next((record[key] for key in _SPAN_KEYS if record.get(key)), [])
    others = [
        key for key, value in record.items() if isinstance(value, list) and value and key not in _WORD_KEYS
    ]
    if others and record.keys().isdisjoint(_SPAN_KEYS):
        raise InputError(
            f"{place}: there are no spans, but there is {others[0]!r}. If that holds them, name it spans."
        )
    for span in spans if isinstance(spans, list) else [spans]:
        match span:
            case (
                [int(start), int(end), str(name)]
                | {"start": int(start), "end": int(end), "label": str(name)}
                | {"start": int(start), "end": int(end), "labels": [str(name)]}
                | {"start_offset": int(start), "end_offset": int(end), "label": str(name)}
            ):
                pass
            case _:
                name = ""
        if not name.strip():
            raise InputError(f'{place}: {span!r:.80} is no span. Write it as [start, end, "TYPE"].')
        quoted = span.get("text") if isinstance(span, Mapping) else None
        if isinstance(quoted, str) and quoted.strip() != record["text"][start:end].strip():
            raise InputError(
                f"{place}: the span {quoted!r:.40} is not at {start} to {end}. Count its offsets in characters."
            )
        yield start, end, name.strip()
