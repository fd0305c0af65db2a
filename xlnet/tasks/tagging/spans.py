"""Character spans as doccano, spaCy, Prodigy and Label Studio write them."""

import re
from collections.abc import Mapping
from typing import Any

from xlnet.errors import InputError

Span = tuple[int, int, str]

SPAN_KEYS = ("spans", "entities", "ents", "label", "labels", "annotations")
LAYOUTS = (
    'Give rows such as {"tokens": ["Ann", "runs"], "tags": ["B-PER", "O"]} or {"text": "Ann runs", "spans": '
    '[[0, 3, "PER"]]}, a word and its tag a line, or the export of doccano, spaCy, Prodigy or Label Studio.'
)
_NO_SPANS = ("relation", "choices", "textarea", "rating", "number")  # among Label Studio's results
_JOINED = re.compile("(?<=\r)\n|[\u0300-\u036f]")
_INSIDE_A_WORD = re.compile("(?<=[A-Za-z])[a-z]")  # in Korean, say, most spans end inside a word


def is_set_aside(row: Any) -> bool:
    """Returns whether Prodigy marks a row as rejected or ignored, or Label Studio as skipped or not yet done."""
    match row:
        case {"data": dict(), "annotations": list(annotations)}:
            return all(isinstance(each, dict) and each.get("was_cancelled") for each in annotations)
        case {"answer": "reject" | "ignore"}:
            return True
        case {"spans": list(spans)}:
            return any(map(is_set_aside, spans))
    return False


def from_label_studio(place: str, task: Mapping[str, Any], *, labelled: bool) -> dict[str, Any]:
    strings = [value for value in task["data"].values() if isinstance(value, str)]
    texts = [task["data"]["text"]] if "text" in task["data"] else [s for s in strings if " " in s] or strings
    if len(texts) != 1:
        raise InputError(f"{place}: can't tell which of {list(task['data'])!r:.100} is tagged. Name it text.")
    if not labelled:
        return {"text": texts[0]}
    try:
        (annotation,) = [each for each in task["annotations"] if not each.get("was_cancelled")]
        spans = [each["value"] for each in annotation["result"] if each.get("type") not in _NO_SPANS]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{place}: a task of Label Studio must have one annotation. Keep one.") from None
    return {"text": texts[0], "label": spans}


def spans_of(place: str, record: Mapping[str, Any], word_ends: set[int]) -> list[Span]:
    """Returns the spans in characters. Their own texts, or else the words' ends, show how they were counted."""
    text, key = record["text"], next((key for key in SPAN_KEYS if record.get(key)), "")
    listed = record[key] if isinstance(record.get(key), list) else [record[key]] if key else []
    spans = [_span(place, each) for each in listed]
    quotes = [each.get("text") if isinstance(each, Mapping) else None for each in listed]
    readings = _readings(text, spans)
    for index, quote in enumerate(quotes):
        if isinstance(quote, str):
            readings = [own for own in readings if text[slice(*own[index][:2])].strip() == quote.strip()]
        if not readings:
            start, end, _ = spans[index]
            raise InputError(f"{place}: {quote!r:.40} is not at {start} to {end}. Count in characters.")
    if len(readings) > 1:
        whole = [own for own in readings if all({start, end} <= word_ends for start, end, _ in own)]
        if len(whole) != 1 and (key.startswith("label") or "start_offset" in listed[0]):
            raise InputError(
                f"{place}: these offsets may count an emoji as two or a CRLF as one, as a browser does. Give each "
                'span its "text" too or, if they count characters, write them as "spans": [[start, end, "TYPE"]].'
            )
        readings = whole or readings
    cuts = [any(_INSIDE_A_WORD.match(text, at) for at in span[:2]) for span in readings[0]]
    if len(cuts) > 1 and all(cuts) and not any(quotes):
        raise InputError(
            f"{place}: each span cuts a word, as {text[slice(*spans[0][:2])]!r:.40} does. Count characters from 0, "
            'with the end after the last one. If that is meant, give each span its "text" too.'
        )
    return readings[0]


def _span(place: str, span: Any) -> Span:
    match span:
        case (
            [int(start), int(end), str(name)]
            | {"start": int(start), "end": int(end), "label": str(name)}
            | {"start": int(start), "end": int(end), "labels": [str(name)]}
            | {"start_offset": int(start), "end_offset": int(end), "label": str(name)}
        ) if name.strip():
            return start, end, name.strip()
    raise InputError(f"{place}: {span!r:.80} is in no layout that the tagger reads. {LAYOUTS}")


def _readings(text: str, spans: list[Span]) -> list[list[Span]]:
    """Returns the spans as they stand and, if that differs, as if counted in UTF-16, or with CRLF or é as one."""
    readings, units = [spans], [i for i, each in enumerate(text + " ") for _ in range(1 + (each > "\uffff"))]
    for at in (units, [i for i in units if not _JOINED.match(text, i)]):
        own = [(at[start], at[end], name) for start, end, name in spans if 0 <= start < end < len(at)]
        readings += [own] if len(own) == len(spans) and own not in readings else []
    return readings
