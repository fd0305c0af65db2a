"""Questions about paragraphs, from SQuAD's JSON or from a table with a question a row."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from xlnet.data_utils.io.tables import placed_rows, read_records
from xlnet.data_utils.io.values import PlacedRow, as_collection, check_object, check_text, column_key
from xlnet.errors import InputError
from xlnet.settings import expanded
from xlnet.tasks.splits import ListDataset

log = logging.getLogger(__name__)

_LEVELS = ("data", "paragraphs", "qas")
_FIELDS = ("id", "context", "question", "answers", "answer_start", "is_impossible")
_ROLES = {column_key(name): name for name in _FIELDS} | {"answer": "answers", "answertext": "answers"}
_TRUTH = {"none": None, "true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
_WHOLE_NUMBER = re.compile(r"(-?[0-9]{1,10})(\.0*)?")  # tables are exported with 4.0 or "4"


class Answer(NamedTuple):
    text: str
    start: int | None  # in characters of the context. Scoring can do without.


class Question(NamedTuple):
    id: str
    text: str
    context: str
    answers: tuple[Answer, ...] | None  # empty if it is unanswerable, and None if it has no label


class Dataset(ListDataset[Question]):
    """Questions about paragraphs. `split` keeps those of one paragraph together.

    Args:
        rows: Dicts of `question`, `context` and, if they are known, `answers` and an `id`. The answers are
            `[{"text": "a cat", "answer_start": 7}]` or `{"text": ["a cat"], "answer_start": [7]}`, or a text.
    """

    def __init__(self, rows: Iterable[Mapping[str, Any]] = ()) -> None:
        super().__init__(_questions("the data", placed_rows(rows)))

    @property
    def is_labelled(self) -> bool:
        """Whether any question has answers, or is marked as having none."""
        return any(question.answers is not None for question in self)

    def _text_and_stratum(self, example: Question) -> tuple[str, int]:
        return example.context, 0


def read(
    path: Any, *, for_training: bool = False, labelled: bool = True, encoding: str | None = None
) -> Dataset:
    """Reads and validates all the questions of a file.

    An answer is looked for in its context if it has no offset, or isn't there. Training skips one that is nowhere.

    Args:
        path: SQuAD's JSON, or a table with a question a row: a file, a DataFrame or a list.
        for_training: Whether to check now that each question has a label.
        labelled: If False, answers that can't be read are skipped.
        encoding: A codec's name. By default UTF-8, UTF-16 or UTF-32.
    """
    data, is_file = Dataset(), isinstance(path := expanded(path), str)
    path, rows = (path, read_records(path, encoding, _ROLES)) if is_file else ("the data", placed_rows(path))
    questions = _questions(path, rows, needs_ids=not for_training, labelled=labelled or for_training)
    if not questions:
        raise InputError(f"{path} holds no question. Give SQuAD's JSON, or a question a row.")
    data += trainable(path, questions) if for_training else questions
    unanswerable = sum(question.answers == () for question in data)
    log.info(f"{path}: {len(data):,} questions, of which {unanswerable:,} are unanswerable.")
    return data


def stream(path: str, encoding: str | None) -> Iterator[tuple[Mapping[str, Any], dict[str, str]]]:
    """Yields a row for each question, with its `question` and `context`."""
    for place, row in _flatten(read_records(path, encoding, _ROLES)):
        fields = _fields(row)
        yield row, {name: _text(fields, name, place) for name in ("question", "context")}


def unanswered(rows: Iterable[Any]) -> list[Question]:
    """Returns the questions of dicts with `question` and `context`, to predict. Other keys are ignored."""
    questions = []
    for number, (place, row) in enumerate(placed_rows(rows)):
        match row:
            case {"question": str(text), "context": str(context)}:
                questions.append(Question(str(number), text, context, answers=None))
            case _:
                raise InputError(f"{place} is {row!r:.80}; give a dict with question and context.")
    return questions


def trainable(source: str, questions: Sequence[Question]) -> list[Question]:
    """Returns the questions whose answer has a place in its context, with such an answer first."""
    if unlabelled := [question.id for question in questions if question.answers is None]:
        raise InputError(
            f"{source}: question {unlabelled[0]!r} has no answer ({len(unlabelled):,} have none). "
            'To train on it, give it "answers", or "is_impossible": true.'
        )
    kept, skipped = [], []
    for question in questions:
        if not question.answers or question.answers[0].start is not None:
            kept.append(question)
        elif placed := tuple(answer for answer in question.answers if answer.start is not None):
            kept.append(question._replace(answers=placed))
        else:
            skipped.append(question.id)
    if skipped and not any(question.answers for question in kept):
        raise InputError(
            f"{source}: no answer stands in its context, as in question {skipped[0]!r}. Copy them from there."
        )
    _warn_of(source, skipped, "are skipped, as their answer isn't in their context")
    return kept


def _questions(
    source: str, rows: Iterable[PlacedRow], *, needs_ids: bool = True, labelled: bool = True
) -> list[Question]:
    questions: dict[str, Question] = {}
    contexts: dict[str, str] = {}  # JSON Lines repeats them
    misplaced, has_labels = [], False
    for place, row in _flatten(rows):
        number, record = len(questions) + 1, _fields(row)
        given = number if record.get("id") is None else record["id"]
        name = check_text(given, place, "id") if needs_ids else str(given)
        place = f"{place}: question {name!r:.80}"
        if name in questions and needs_ids:
            raise InputError(f"{place}: its id was used before. Give each question an id of its own.")
        while name in questions:
            name = f"{name}#{number}"
        text, context = _text(record, "question", place), _text(record, "context", place)
        try:
            written = _answers(record, place)
        except InputError:
            if labelled:
                raise
            written = None
        answers = written and tuple(_at_nearest_place(answer, context) for answer in written)
        if answers != written and any(each.start is not None for each in written or ()):
            misplaced.append(name)
        questions[name] = Question(name, text, contexts.setdefault(context, context), answers)
        has_labels |= bool(answers or _TRUTH.get(str(record.get("is_impossible")).lower()))
    _warn_of(source, misplaced, "have an answer that is off its offset, and is moved if it is elsewhere")
    if not has_labels:  # empty lists throughout only keep the layout
        return [question._replace(answers=None) for question in questions.values()]
    _warn_of(source, [name for name in questions if questions[name].answers is None], "have no valid label")
    return list(questions.values())


def _warn_of(source: str, ids: list[str], what: str) -> None:
    if ids:
        log.warning("%s: %d questions %s: %.800s.", source, len(ids), what, ", ".join(map(repr, ids[:20])))


def _flatten(rows: Iterable[PlacedRow], levels: Sequence[str] = _LEVELS) -> Iterator[PlacedRow]:
    """Flattens articles and paragraphs into questions that each hold their context."""
    for place, row in rows:
        check_object(row, place)
        level = next((name for name in levels if name in row), None)
        if level is None:
            yield place, row
            continue
        inherited = {"context": row["context"]} if "context" in row else {}
        items = row[level] if isinstance(row[level], list) else [row[level]]
        for _, record in _flatten(((place, item) for item in items), levels[levels.index(level) + 1 :]):
            yield place, {**inherited, **record}


def _fields(row: Mapping[str, Any]) -> dict[str, Any]:
    fields = {_ROLES.get(column_key(str(name)), name): value for name, value in row.items()}
    return fields | {name: row[name] for name in _FIELDS if name in row}  # exact names win


def _answers(record: Mapping[str, Any], place: str) -> tuple[Answer, ...] | None:
    written, stated = _answer_objects(record, place), record.get("is_impossible")
    if (is_impossible := _TRUTH.get(str(stated).lower(), stated)) not in (None, True, False):
        raise InputError(f"{place}: is_impossible is {stated!r:.40}. Write true or false.")
    if is_impossible and any(answer.get("text") != "" for answer in written):  # some tools write an empty one
        raise InputError(f"{place}: it has an answer although is_impossible is true. Remove one of the two.")
    if is_impossible or (is_impossible is None and record.get("answers") not in (None, "") and not written):
        return ()
    return tuple(_answer(answer, place) for answer in written) or None


def _answer(answer: Mapping[str, Any], place: str) -> Answer:
    text, start = _text(answer, "text", place), _WHOLE_NUMBER.fullmatch(str(answer.get("answer_start")))
    spaces = len(text) - len(text.lstrip())
    return Answer(text.strip(), max(int(start[1]), 0) + spaces if start else None)


def _answer_objects(record: Mapping[str, Any], place: str) -> list[dict[str, Any]]:
    """Returns the answers as SQuAD's list of objects. Hugging Face has an object of lists, and a table plain texts."""
    answers, start = record.get("answers"), as_collection(record.get("answer_start"))
    if isinstance(answers, str) and answers not in str(record["context"]):
        answers = as_collection(answers)
    match answers:
        case None | "":
            return []
        case str() | int() | float() if not re.match(r"""[\[{]+['"]""", str(answers)):
            return [{"text": answers, "answer_start": start}]
        case [str(), *_]:
            return _answer_objects({"answers": {"text": answers, "answer_start": start}}, place)
        case list() if all(isinstance(answer, dict) for answer in answers):
            return answers
        case {"text": list(texts), "answer_start": list(starts)} if len(texts) == len(starts):
            return [{"text": text, "answer_start": start} for text, start in zip(texts, starts, strict=True)]
        case {"text": list(texts)} if not answers.get("answer_start"):
            return [{"text": text} for text in texts]
    raise InputError(
        f'{place}: its answers are {answers!r:.80}. Write [{{"text": "a cat", "answer_start": 7}}], '
        'or {"text": ["a cat"], "answer_start": [7]}.'
    )


def _at_nearest_place(answer: Answer, context: str) -> Answer:
    text, start = answer
    if start is None:  # it was typed, so its spacing and case may differ
        words = r"\s+".join(map(re.escape, text.split()))
        patterns = (rf"(?<!\w){words}(?!\w)", rf"(?i)(?<!\w){words}(?!\w)", words)
        found = next(filter(None, (re.search(pattern, context) for pattern in patterns)), None)
        return Answer(found[0], found.start()) if found else answer
    if context.startswith(text, start):
        return answer
    places = [at for at in (context.rfind(text, 0, start + len(text)), context.find(text, start)) if at >= 0]
    return Answer(text, min(places, key=lambda at: abs(at - start), default=None))


def _text(record: Mapping[str, Any], key: str, place: str) -> str:
    if key not in record:
        raise InputError(f'{place}: no "{key}" among the fields {list(record)!r:.200}. Add one of that name.')
    if not (text := check_text(record.get(key), place, f'"{key}"')).strip():
        raise InputError(f'{place}: the "{key}" is blank. Add it, or remove the question.')
    return text
