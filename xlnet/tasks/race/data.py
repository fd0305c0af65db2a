"""Multiple-choice questions, from RACE's folders (Lai et al. 2017) or a user's table."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from xlnet import files, json_files
from xlnet.data_utils.io.tables import placed_rows, read_records
from xlnet.data_utils.io.values import PlacedRow, as_collection, check_object, check_text, column_key
from xlnet.errors import InputError
from xlnet.progress import progress_bar
from xlnet.settings import check_choice, expanded
from xlnet.tasks.race.answers import ANSWER_FORMATS, LETTERS, Answer, resolve_answers
from xlnet.tasks.splits import ListDataset

log = logging.getLogger(__name__)

LEVELS = ("middle", "high")
BLANK = "_"
MAX_QUESTION_CHARACTERS = 1 << 22  # of a question filled in with each of its options

FIELD_NAMES = {
    "passage": ("passage", "article", "context", "paragraph", "story", "text"),
    "question": ("question", "questions", "query"),
    "options": ("options", "choices", "endings", "candidates"),
    "answer": ("answer", "answers", "label", "answer_key", "answer_index", "gold"),
    "id": ("id", "question_id", "qid"),
    "example_id": ("example_id",),  # names the passage, in Hugging Face's `race`
    "level": ("level",),
}
_ROLES = {column_key(name): role for role, names in FIELD_NAMES.items() for name in names}
_OPTION = re.compile(r"(option|choice|ending|answer)([a-j]|\d+)|[a-j]")  # as the name of a column
_RACE_ID = re.compile(rf"({'|'.join(LEVELS)})\d+\.txt")

Fields = Mapping[str, Any]  # an object's values, under the keys of FIELD_NAMES


class Question(NamedTuple):
    id: str
    passage: str
    text: str
    options: tuple[str, ...]
    answer: int | None = None
    level: str | None = None

    def completions(self) -> list[str]:
        """Returns the question with each option, which fills its blanks or else follows it, as in the release."""
        if BLANK in self.text:
            return [self.text.replace(BLANK, option) for option in self.options]
        return [f"{self.text} {option}" for option in self.options]


class Dataset(ListDataset[Question]):
    """Multiple-choice questions. `split` keeps those of one passage together.

    Args:
        rows: Dicts of `passage`, `question`, `options` and `answer`, as the lines of a file have them.
        labelled: If False, the answers stay unread and may be absent.
        answer_format: How an answer names its option: "letter", "from_0", "from_1" or "text". None finds it.
    """

    def __init__(
        self,
        rows: Iterable[Mapping[str, Any]] = (),
        *,
        labelled: bool = True,
        answer_format: str | None = None,
    ) -> None:
        questions = _questions("the data", placed_rows(rows), answer_format, labelled)
        super().__init__(map(_with_short_blanks, questions))

    def _text_and_stratum(self, example: Question) -> tuple[str, str | None]:
        return example.passage or example.text, example.level


def read(
    path: Any,
    *,
    split: str | None = None,
    level: str | None = None,
    labelled: bool = True,
    answer_format: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Reads multiple-choice questions.

    Args:
        path: A table, where a row holds a question, or a passage with lists as RACE's files do.
            It may be a DataFrame or a list. With `split`, it is the unpacked RACE folder.
        split: RACE's "train", "dev" or "test".
        level: Keeps only the questions of this level, "middle" or "high".
        labelled: As for `Dataset`.
        answer_format: As for `Dataset`.
        encoding: That of the table. By default UTF-8, UTF-16 or UTF-32.
    """
    path, data = expanded(path), Dataset()
    if level:
        check_choice("level", level, LEVELS)
    questions: list[Question]
    if not isinstance(path, str):
        is_read = isinstance(path, Dataset)
        questions = path if is_read else Dataset(path, labelled=labelled, answer_format=answer_format)
        path = "the data"
    elif split:
        questions = _questions(path, _race_rows(os.path.join(path, split), level), "letter", labelled)
    else:
        questions = _questions(path, read_records(path, encoding, _ROLES), answer_format, labelled)
        questions = list(map(_with_short_blanks, questions))
    if not questions:
        raise InputError(f"{path} holds no question. Give a file with a question a row.")
    data += [question for question in questions if level in (None, question.level)]
    if not data:
        raise InputError(f"{path} has no question whose level is {level}. Leave `{level}_only` out.")
    if len(data) < len(questions):
        log.info(f"{path}: leaving out {len(questions) - len(data):,} questions whose level isn't {level}.")
    return data


def stream(path: str, encoding: str | None) -> Iterator[tuple[Mapping[str, Any], dict[str, Any]]]:
    """Yields a row for each question, with its `passage`, `question` and `options`."""
    for place, row in read_records(path, encoding, _ROLES):
        fields = _fields(_with_options(check_object(row, place)), place, labelled=False)
        is_list = isinstance(fields["question"], list)
        for number, own in enumerate(_unzip(fields, place) if is_list else [fields]):
            question = _question("", own, place)
            asked = {"passage": question.passage, "question": question.text, "options": question.options}
            yield {**row, "question_number": number + 1} if is_list else row, asked


def unanswered(rows: Iterable[Any]) -> list[Question]:
    """Returns the questions of dicts with `passage`, `question` and `options`, to predict. Other keys are ignored."""
    questions = []
    for number, (place, row) in enumerate(placed_rows(rows), 1):
        if not (isinstance(row, Mapping) and row.keys() >= {"passage", "question", "options"}):
            raise InputError(f"{place} is {row!r:.80}; give a dict with passage, question and options.")
        questions.append(_with_short_blanks(_question(str(number), row, place)))
    return questions


def _race_rows(folder: str, only_level: str | None) -> Iterator[PlacedRow]:
    """Reads `folder/level/*.txt`, each a passage with its questions."""
    levels = [only_level] if only_level else LEVELS
    paths = [(path, level) for level in levels for path in _passage_files(os.path.join(folder, level))]
    for path, level in progress_bar("Reading", total=len(paths), unit="file", leave=False, iterable=paths):
        row = check_object(json_files.read(path), path)
        yield path, {"id": level + os.path.basename(path), **row, "level": level}


def _with_short_blanks(question: Question) -> Question:
    """People draw a blank as long as they like, where RACE has one underscore."""
    return question._replace(text=re.sub(f"{BLANK}+", BLANK, question.text))


def _passage_files(folder: str) -> list[str]:
    if not files.is_folder(folder):
        raise InputError(
            f"{folder} is not a folder. `data_dir` must hold train, dev and test, each with middle and high; "
            "`middle_only` or `high_only` reads one level."
        )
    names = sorted(files.listdir(folder), key=lambda name: (len(name), name))  # 9.txt, 10.txt
    kept = [name for name in names if name.lower().endswith((".txt", ".json")) and not name.startswith(".")]
    if not kept:
        raise InputError(f"{folder} holds no .txt or .json file. Unpack RACE again, or check `data_dir`.")
    if others := sorted({*names} - {*kept}):
        log.warning("%s: skipping %d hidden or other files, such as %r.", folder, len(others), others[0])
    return [os.path.join(folder, name) for name in kept]


def _questions(
    source: str, rows: Iterable[PlacedRow], answer_format: str | None, labelled: bool
) -> list[Question]:
    if answer_format:
        check_choice("answer_format", answer_format, tuple(ANSWER_FORMATS))
    questions, answers, places = [], [], dict[str, str]()
    for place, name, fields in _flatten(source, rows, labelled):
        if name in places:
            raise InputError(f"{place}: the id {name!r:.60} is that of {places[name]} too. Change one.")
        places[name] = place
        place = f"{place}: question {name!r:.60}"
        questions.append(question := _question(name, fields, place))
        if labelled:
            answers.append(Answer(place, check_text(fields.get("answer"), place, "answer"), question.options))
    gaps = [each.id for each in questions if "" in map(str.strip, (each.passage, each.text, *each.options))]
    if gaps:
        log.warning("%s: %d questions lack a passage, text or option: %.200s", source, len(gaps), gaps[:20])
    if not answers:
        return questions
    indices = resolve_answers(answers, answer_format)
    return [question._replace(answer=index) for question, index in zip(questions, indices, strict=True)]


def _flatten(source: str, rows: Iterable[PlacedRow], labelled: bool) -> Iterator[tuple[str, str, Fields]]:
    """Yields each question's place, id and fields. Those that share a passage's id are numbered from 1."""
    asked, unused = Counter[str](), set[str]()
    for number, (place, written) in enumerate(rows, 1):
        row = _with_options(check_object(written, place))
        fields = _fields(row, place, labelled)
        unused.update(name for name in row if column_key(name) not in _ROLES)
        name = check_text(fields.get("id", fields.get("example_id", number)), place, "id")
        is_list = isinstance(fields["question"], list)
        is_numbered = is_list or ("example_id" in fields and "id" not in fields)
        for own in _unzip(fields, place) if is_list else [fields]:
            asked[name] += 1
            yield place, f"{name}-{asked[name]}" if is_numbered else name, own
    if unused:
        log.warning("%s: these fields aren't used: %.300s", source, sorted(unused))


def _with_options(row: Mapping[str, Any]) -> Mapping[str, Any]:
    """Gathers options that have a column each, such as A and B, or option1 and option2. The last may be empty."""
    names = [name for name in row if _OPTION.fullmatch(column_key(name))]
    names.sort(key=lambda name: (len(column_key(name)), column_key(name)))
    if len(names) < 2 or "options" in map(_ROLES.get, map(column_key, row)):
        return row
    last = max((at for at, name in enumerate(names, 1) if row[name] not in (None, "")), default=0)
    options = [row[name] for name in names[:last]]
    return {name: row[name] for name in row if name not in names} | {"options": options}


def _fields(row: Mapping[str, Any], place: str, labelled: bool) -> Fields:
    names: dict[str, str] = {}
    for name, value in row.items():
        role = _ROLES.get(column_key(name))
        if role is None or value is None or (role == "answer" and not labelled):
            continue
        if row[names.setdefault(role, name)] != value:
            raise InputError(f"{place}: both {names[role]!r} and {name!r} may be the {role}. Rename one.")
    for role in ("question", "options"):
        if role not in names:
            raise InputError(f"{place}: no {role} among the fields {list(row)!r:.200}. Add one named {role}.")
    return {role: row[name] for role, name in names.items()}


def _unzip(fields: Fields, place: str) -> list[Fields]:
    count = len(fields["question"])
    roles = [role for role in ("question", "options", "answer") if role in fields]
    for role in roles:
        if not isinstance(fields[role], list) or len(fields[role]) != count:
            raise InputError(f"{place}: the {role} field must be a list with an entry for each question.")
    return [{**fields, **{role: fields[role][i] for role in roles}} for i in range(count)]


def _question(name: str, fields: Fields, place: str) -> Question:
    passage = check_text(fields.get("passage", ""), place, "passage")
    text, options = check_text(fields["question"], place, "question"), _options(fields["options"], place)
    size = len(options) * len(text) + max(text.count(BLANK), 1) * sum(map(len, options))
    if size > MAX_QUESTION_CHARACTERS:
        raise InputError(
            f"{place}: with its options it makes {size:,} characters, over the limit of "
            f"{MAX_QUESTION_CHARACTERS:,}. Shorten it."
        )
    in_id = _RACE_ID.match(str(fields.get("example_id", name)))
    level = str(fields.get("level", in_id and in_id[1])).strip().lower()
    return Question(name, passage, text, options, level=level if level in LEVELS else None)


def _options(value: Any, place: str) -> tuple[str, ...]:
    if isinstance(value := as_collection(value), Mapping):
        by_letter = {key.upper(): option for key, option in value.items()}
        if by_letter.keys() == set(letters := LETTERS[: len(value)]):
            value = [by_letter[letter] for letter in letters]
    if not (isinstance(value, list | tuple) and 2 <= len(value) <= len(LETTERS)):
        raise InputError(
            f"{place}: the options are {value!r:.60}. List two strings or more, at most {len(LETTERS)}."
        )
    return tuple(check_text(option, place, "option") for option in value)
