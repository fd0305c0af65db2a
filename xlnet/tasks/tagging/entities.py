"""From tags to entities, and their scores as conlleval counts them."""

import collections
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

OUTSIDE = "O"
PREFIXED = re.compile(r"([BIESLUM])[-_](.+)")  # IOB1, IOB2, BIOES, BILOU and BMES
_UNTYPED = set("BIESLUM")
_MISSPELT = re.compile(r"[bi][-_].+|[BI][:. ].+|.+[-_][BI]|.+[,;|+ ]([BIESLUM][-_].+|O)")


class Chunk(NamedTuple):
    type: str
    first: int  # in words
    last: int


def type_of(tag: str) -> str:
    return match[2] if (match := PREFIXED.fullmatch(tag)) else tag


def is_entity_tag(tag: str) -> bool:
    return tag == OUTSIDE or bool(PREFIXED.fullmatch(tag))


def misfits(tags: set[str]) -> set[str]:
    """Returns the tags that fit no scheme, unless all are plain ones such as parts of speech."""
    misspelt, prefixed = (set(filter(pattern.fullmatch, tags)) for pattern in (_MISSPELT, PREFIXED))
    marked = prefixed | misspelt or (tags & _UNTYPED if "B" in tags else set())
    plain = tags - marked - {OUTSIDE}
    has_scheme = len(marked) >= len(plain) or (prefixed and OUTSIDE in tags)
    return plain | misspelt if has_scheme else tags & {"", " "}


def chunks(tags: Sequence[str], all_tags: Collection[str]) -> list[Chunk]:
    """Returns a sentence's entities. If `all_tags` has no O, as with parts of speech, a plain tag is one word's."""
    found: list[Chunk] = []
    is_open = False
    for index, tag in enumerate(tags):
        match = PREFIXED.fullmatch(tag)
        prefix = match[1] if match else "I" if OUTSIDE in all_tags else "S"
        if tag in _UNTYPED and "B" in all_tags:  # entities of no type
            prefix, tag = tag, "_"
        if tag != OUTSIDE and is_open and prefix in "IMEL" and found[-1].type == type_of(tag):
            found[-1] = found[-1]._replace(last=index)
        elif tag != OUTSIDE:
            found.append(Chunk(type_of(tag), index, index))
        is_open = tag != OUTSIDE and prefix in "BIM"
    return found


def score(
    sentences: Iterable[tuple[Sequence[str], Sequence[str]]], all_tags: Collection[str]
) -> dict[str, Any]:
    """Takes each sentence's true and predicted tags. An entity is right if its type and both ends are."""
    true, predicted, right = (collections.Counter[str]() for _ in range(3))
    words = right_words = 0
    for truth, tags in sentences:
        wanted, found = set(chunks(truth, all_tags)), set(chunks(tags, all_tags))
        for counter, entities in ((true, wanted), (predicted, found), (right, wanted & found)):
            counter.update(entity.type for entity in entities)
        words, right_words = words + len(truth), right_words + sum(map(str.__eq__, truth, tags))

    def shares(true: int, predicted: int, right: int) -> dict[str, float]:
        return {
            "f1": 2 * right / max(true + predicted, 1),
            "precision": right / max(predicted, 1),
            "recall": right / max(true, 1),
        }

    overall = shares(true.total(), predicted.total(), right.total())
    overall["accuracy"] = right_words / max(words, 1)
    by_type = {
        name: shares(true[name], predicted[name], right[name]) | {"support": true[name]}
        for name in sorted(true | predicted)
    }
    return {f"eval_{name}": value for name, value in overall.items()} | {"per_class": by_type}
