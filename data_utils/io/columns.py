"""Chooses the columns of a user's table that hold the texts and the labels, by the rules of docs/tables.md."""

import dataclasses
import itertools
import logging
import re
import statistics
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlnet.data_utils.io.delimited import NUMBER, SAMPLE_ROWS, may_be_punctuation
from xlnet.data_utils.io.tables import ReadOptions, Table, is_data_frame, read_table
from xlnet.data_utils.io.text_files import read_lines
from xlnet.data_utils.io.values import check_text
from xlnet.errors import InputError

logger = logging.getLogger(__name__)

TEXT_NAMES = "text sentence review content body message comment tweet document utterance question sms".split()
_LABEL_NAMES = "label labels gold_label".split()
_LIKELY_LABELS = "class category categories target sentiment score rating stars intent topic tag tags".split()
_PAIR_NAMES = [
    pair.split("/")
    for pair in "text/text_b text/text_pair text_a/text_b text1/text2 sentence1/sentence2 sentence_a/sentence_b "
    "premise/hypothesis question1/question2 question/sentence #1_String/#2_String".split()
]
_SECOND_TEXT_NAMES = "answer context passage reply response text2 sentence2 question2".split()
_ID_NAMES = "id idx index guid".split()
USUAL_NAMES = {*itertools.chain(TEXT_NAMES, _LABEL_NAMES, _LIKELY_LABELS, *_PAIR_NAMES, _ID_NAMES)}
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")  # as pandas names its index
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_DATE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}(T.{5,20})?|.{0,20}\d:\d\d[\d:.+Z -]*([AP]M|[A-Z]{2}T|UTC)?( \d{4})?"
    rf"|(\w+,? )?(\d\d?\w{{0,2}}[ -]{_MONTH}|{_MONTH}\.? \d\d?\w{{0,2}})[.,]?[ -]\d{{2,4}}"
)
_UNSPACED = r"\u0e00-\u0eff\u3040-\u9fff"  # in these scripts, two characters count as a word
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]+")

Sample = dict[int, list[Any]]  # by the index of a column, its first values that aren't empty


@dataclasses.dataclass(frozen=True)
class Columns:
    """What a model remembers of its training file: names or, if it had no header, numbers from 1 and its width."""

    texts: tuple[str, ...]
    labels: tuple[str, ...] = ()
    width: int | None = None
    is_one_hot: bool = False  # its label cells


class Chosen(NamedTuple):
    """Indices into a row's cells."""

    texts: list[int]
    labels: list[int]
    id: int | None


def choose_columns(
    table: Table,
    options: ReadOptions,
    *,
    needs_labels: bool,
    is_pair: bool | None,
    trained_on: Columns | None = None,
) -> Chosen:
    """Takes the columns that the user names, else those of training, else usual names, else the only ones that fit."""
    if not (rows := [cells for _, cells in itertools.islice(table, SAMPLE_ROWS)]):
        raise InputError(f"{table.path} has no rows. Give a file with an example a row.")
    if table.width == 1 and (needs_labels or is_pair or options.text_b_column):
        raise table.error(f"it has one column, but needs {'a label' if needs_labels else 'a second text'}")
    if table.width == 1 and (options.text_column or not _named(table, _ID_NAMES + _LABEL_NAMES)):
        return Chosen([0], [], None)  # whatever the settings say of the training file

    texts, second = _given(table, options, "text_column"), _given(table, options, "text_b_column")
    labels = _given(table, options, "label_column") if needs_labels else []
    if len({*texts, *second, *labels}) < len(texts + second + labels):
        raise table.error("two settings name the same column; change one")
    ids = _id_columns(table, options, needs_labels)
    if trained_on and trained_on.width == (None if table.header else table.width):
        texts = texts or _all_named(table, trained_on.texts[: 1 if second else 2], taken=second + labels)
        if needs_labels and not labels:
            labels = _all_named(table, trained_on.labels, taken=texts + second)

    free = _sample(table, rows, taken={*texts, *second, *labels, *ids})
    if table.separator and not (texts or table.header or needs_labels):
        lines = (line for _, line in itertools.islice(read_lines(table.path, options.encoding), 20) if line)
        if may_be_punctuation(table.separator, lines):
            raise table.error("if it holds a text a line, name it *.txt, and if not, give `text_column`")
    if not texts:
        texts = _find_texts(table, free, is_pair=False if second else is_pair, is_for_model=bool(trained_on))
        if trained_on and table.header and not trained_on.width:
            logger.warning("%s lacks the model's columns %.100r.", table.path, trained_on.texts)
    if is_pair and len(texts) == 1 and not second:
        others = [i for i in free if i not in texts and _holds_words(free[i]) and _is_prose(free[i])]
        remembered = _all_named(table, trained_on.texts[1:], taken=texts + labels) if trained_on else []
        second = remembered or (others if len(others) == 1 else [])
    texts += second
    if is_pair and len(texts) < 2:
        raise table.error("the model was trained on pairs. Give both `text_column` and `text_b_column`")
    if is_pair is False and len(texts) > 1:
        raise table.error("the model was trained on single texts. Give `text_column` without `text_b_column`")
    if needs_labels and not labels:
        labels = [_find_label(table, {i: free[i] for i in free if i not in texts}, is_pair=len(texts) > 1)]

    found = [f"text in column {table.names[i]}" for i in texts]
    found += [f"label in column {table.names[i]}" for i in labels]
    logger.info("%s: %s%.300s.", table.path, "" if table.header else "no header; ", "; ".join(found))
    return Chosen(texts, labels, ids[0] if ids else None)


def is_one(inputs: Any) -> bool:
    """Returns whether this is a single input, rather than a list of them."""
    return isinstance(inputs, str | bytes | Mapping) or not isinstance(inputs, Iterable)


def placed_texts(inputs: Any) -> list[tuple[str, Sequence[str]]]:
    """Returns each text or pair of a list or a DataFrame, or a single string, after the place that errors name."""
    if is_data_frame(inputs):
        return [(f"row {number}", each) for number, each in enumerate(frame_texts(inputs), 1)]
    given = {"the input": inputs} if is_one(inputs) else {f"input {n}": each for n, each in enumerate(inputs)}
    return [(place, as_texts(value, place)) for place, value in given.items()]


def text_parts(first: str, second: str | None = None) -> list[str]:
    """Returns one string or two. As in fine-tuning, a pair whose second text is empty is a single text."""
    return [first, second] if second and second.strip() else [first]


def frame_texts(frame: Any) -> list[tuple[str, ...]]:
    """Returns the text, or the pair of texts, in each row of a DataFrame."""
    table, options = read_table(frame, ReadOptions()), ReadOptions()
    columns = choose_columns(table, options, needs_labels=False, is_pair=None).texts if len(frame) else []
    return [tuple(as_text(cells[i], f"row {line}") for i in columns) for line, cells in table]


def as_text(cell: Any, place: str) -> str:
    return "" if cell is None else check_text(cell, place, "cell of `text_column`").strip()


def as_texts(value: Any, place: str) -> Sequence[str]:
    """Returns the one or two strings of a text or a pair that is given in memory."""
    match value.tolist() if isinstance(value, np.ndarray) else value:
        case str(text) | [str(text)]:
            return [text]
        case [str(first), str(second)]:
            return [first, second]
    raise InputError(f"{place} is {value!r:.80}; give a string, or a pair of strings.")


def _given(table: Table, options: ReadOptions, setting: str) -> list[int]:
    """Returns the columns that a setting names. Only `label_column` may list several."""
    if not (wanted := getattr(options, setting)):
        return []
    indices = []
    for name in wanted.split(",") if setting == "label_column" and table.find(wanted) is None else [wanted]:
        index = table.find(name)
        if index is None and not (re.fullmatch(r" *[0-9]{1,6} *", name) and 1 <= int(name) <= table.width):
            raise table.error(f"there is no column {name!r}. Give `{setting}` a name or a number from 1")
        indices.append(int(name) - 1 if index is None else index)
    return indices


def _id_columns(table: Table, options: ReadOptions, needs_labels: bool) -> list[int]:
    """A labelled file may lack the `id_column`, which is then meant for the file to predict."""
    wanted = options.id_column
    if needs_labels and wanted and table.header and not wanted.isdigit():
        return _named(table, [wanted, *_ID_NAMES])
    return _given(table, options, "id_column") + _named(table, _ID_NAMES)


def _named(table: Table, names: Iterable[str]) -> list[int]:
    return [index for index in map(table.find, names) if index is not None]


def _all_named(table: Table, names: Sequence[str], taken: Collection[int] = ()) -> list[int]:
    found = [index for index in _named(table, names) if index not in taken]
    return found if len(found) == len(names) else []


def _sample(table: Table, rows: list[list[Any]], taken: set[int]) -> Sample:
    """Returns the columns that may hold texts or labels: not the empty or unnamed ones, dates or row numbers."""
    sample, usual = {}, _named(table, USUAL_NAMES)
    for index, name in enumerate(table.names):
        cells = [row[index] for row in rows if row[index] not in ("", None)]
        written = [str(cell) for cell in cells]
        if index and cells and not name:
            logger.warning("%s: skipping a column without a name, which holds %.60r.", table.path, cells[0])
        is_id = table.width > 2 and 2 < len(cells) == len(set(filter(str.isdigit, written)))
        is_ignored = is_id or _UNNAMED.fullmatch(name) or all(map(_DATE.fullmatch, written))
        if index not in taken and (index in usual or not is_ignored):
            sample[index] = cells
    return sample


def _find_texts(table: Table, free: Sample, *, is_pair: bool | None, is_for_model: bool) -> list[int]:
    for names in _PAIR_NAMES:
        if (pair := _all_named(table, names)) and free.keys() >= {*pair}:
            return pair
    label_like = _named(table, _LABEL_NAMES + _LIKELY_LABELS)
    worded = [i for i in free if i not in label_like and _holds_words(free[i])]
    prose = [i for i in worded if _is_prose(free[i]) or i in _named(table, _SECOND_TEXT_NAMES)]
    if is_pair or (is_pair is None and not table.header and len(prose) == 2):
        found = prose if len(prose) == 2 else worded
        return found if len(found) == 2 else found[:1]
    # Names of classes may be longer than short texts, but they repeat.
    sizes = {i: len("".join(set(free[i]))) for i in worded}
    longest = [i for i in worded if i in prose or 2 * sizes[i] >= max(sizes.values())]
    named = [i for i in _named(table, ["text"]) or _named(table, TEXT_NAMES) if i in free]
    text = _only(table, named or longest, "text")
    if (is_pair is None or is_for_model) and {*prose} - {text}:
        raise table.error("several columns hold text. Give `text_column`, and for a pair `text_b_column`")
    return [text]


def _find_label(table: Table, free: Sample, *, is_pair: bool) -> int:
    if named := [i for i in _named(table, _LABEL_NAMES) if i in free]:
        return _only(table, named, "label")
    rest = [i for i in free if not (_holds_words(free[i]) and _is_prose(free[i]))] or list(free)
    if likely := [i for i in _named(table, _LIKELY_LABELS) if i in free]:
        rest = likely + [i for i in rest if i not in likely and _holds_classes(free[i], is_pair)]
    return _only(table, rest, "label")


def _only(table: Table, found: list[int], role: str) -> int:
    if len(found) != 1:
        raise table.error(f"can't tell which column holds the {role}. Name it with `{role}_column`")
    return found[0]


def _holds_words(cells: list[Any]) -> bool:
    if not all(isinstance(cell, str) for cell in cells):
        return False
    return not all(NUMBER.fullmatch(cell) or cell[0] + cell[-1] == "[]" for cell in cells)


def _is_prose(cells: list[str]) -> bool:
    """Returns whether these are varied phrases, rather than classes or names."""
    words = statistics.fmean(len(_WORD.findall(cell[:200])) for cell in cells)
    return len(set(cells)) > len(cells) / 2 and words > 2


def _holds_classes(cells: list[Any], is_pair: bool) -> bool:
    kinds = {str(cell).lower() for cell in cells}
    if is_pair:  # its genre and source don't rival its score, as in STS-B
        return kinds in ({"0", "1"}, {"false", "true"})
    return 1 < len(kinds) <= max(3, len(cells) / 2)
