"""Turns a table's label column into labels, by the rules of docs/tables.md."""

import collections
import dataclasses
import functools
import itertools
import json
import logging
import re
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from xlnet.data_utils.io.tsv import as_number
from xlnet.data_utils.io.values import as_collection
from xlnet.errors import InputError
from xlnet.tasks.classification.labels import MAX_LABELS, Labels, Problem, label_key, spelling

logger = logging.getLogger(__name__)

Rows = list[tuple[int, list[str]]]  # each row's line, and the names of its labels

_MISSING = ("nan", "na", "n/a", "#n/a", "<na>", "null", "\\n")
_MISSING_NUMBER = (*_MISSING, "none", "-", "?", "inf", "-inf", "infinity", "-infinity")
_MAX_CODES = 100  # more fractions than this are amounts, however often they repeat
_BITS = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True}
_JOINER = re.compile(r"[,;|]|(?<=\w)#(?=\w)")  # doccano joins with #
_WORD_TAGS = re.compile(r"(O|[BIESLU]-\w+)( (O|[BIESLU]-\w+))+")
_STRUCTURE = re.compile(r"""(array\(|tensor\(|[\[({]).*([,'"]|\.\.\.)""")  # of what no parser could read


@dataclasses.dataclass(frozen=True)
class LabelCells:
    """A table's label column."""

    path: str
    cells: list[tuple[int, Any]]  # each row's line, and its text, number or list
    columns: tuple[str, ...] = ()  # if each label has one. A cell then lists the row's values in them.
    is_one_hot: bool = False
    has_decimal_commas: bool = False  # as in files that are split by `;`
    class_names: Sequence[str] = ()  # in their order, if the file stores them

    def infer_labels(self, allowed: Sequence[Problem], names: Sequence[str] = ()) -> Labels:
        """Returns the labels of a training set: of an `allowed` kind, and with these `names` if they are given."""
        if (names or self.class_names) and len(allowed) > 1 and not self.columns:
            allowed = [each for each in allowed if each != "regression"]
        problem = allowed[0] if len(allowed) == 1 else self._infer_problem(allowed)
        if problem == "regression" and self.columns:
            names = names or self.columns
        elif problem != "regression":
            rows = list(self._names(problem, names))
            if problem == "classes" and len(found := {spelling(name) for _, [name] in rows}) == 1:
                raise InputError(f"{self.path}: all rows have the label {found.pop()!r:.60}. Add others.")
            is_guess = len(allowed) > 1 and "multi_label" in allowed
            if is_guess and not self.is_one_hot:
                self._check_guess(rows, problem)
            names = names or self._position_names() or self.class_names or self._infer_names(rows, problem)
        logger.info("%s: %d examples for %s %.300s", self.path, len(self.cells), problem, list(names) or "")
        return Labels(problem, tuple(names))

    def parse(self, labels: Labels) -> list[Any]:
        """Returns each row's label, as an Example holds it."""
        if labels.problem == "regression":
            return self._targets(labels)
        find: Any = functools.cache(lambda name: labels.find(self._as_known(name, labels)))
        values: list[Any] = []
        for line, names in self._names(labels.problem, labels.names):
            if unknown := [name for name in names if find(name) is None]:
                raise self._error(line, f"unknown label {unknown[0]!r:.60}. Use one of {[*labels]!r:.300}.")
            found = sorted({*map(find, names)})
            values.append(tuple(found) if labels.problem == "multi_label" else found[0])
        return values

    def _as_known(self, name: str, labels: Labels) -> str:
        """A stored class name stands for its number, where the labels are numbers and it is none."""
        is_number = name in self.class_names and as_number(name) is None and all(map(str.isdigit, labels))
        return str(self.class_names.index(name)) if is_number else name

    def _targets(self, labels: Labels) -> list[Any]:
        if max(len(self.columns), 1) != labels.outputs:
            raise InputError(
                f"{self.path}: give `label_column` a column for each number to predict: {[*labels] or 1!r:.200}."
            )
        if not self.columns:
            return [self._number(line, self._as_known(cell, labels)) for line, cell in self.cells]
        found = [labels.find(name) for name in self.columns]
        order = [found.index(i) if None not in found else i for i in range(labels.outputs)]
        return [tuple(self._number(line, cells[i]) for i in order) for line, cells in self.cells]

    def _infer_problem(self, allowed: Sequence[Problem]) -> Problem:
        if self.columns and "regression" in allowed:
            amounts = [as_number(str(each).replace(",", ".")) or 0 for _, row in self.cells for each in row]
            if (
                any(each % 1 for each in amounts)
                or statistics.fmean(each not in (0, 1) for each in amounts) > 0.5
            ):
                return "regression"
        texts = [(self._text(line, cell), line) for line, cell in self.cells if _as_list(cell) is None]
        if len(texts) < len(self.cells):
            return "multi_label" if "multi_label" in allowed else "classes"
        lines = dict(reversed(texts))
        values = {text: as_number(text.replace(",", ".")) for text in lines}
        numbers = {text: value for text, value in values.items() if value is not None}
        if "regression" not in allowed or sum(text in numbers for text, _ in texts) <= len(texts) / 2:
            return "classes"
        may_be_sections = all(re.fullmatch(r"\d+(\.[1-9]\d*)?", text) for text in numbers)
        for text, line in lines.items():
            if text.casefold() in _MISSING_NUMBER:
                raise self._error(line, f"{text!r} stands among numbers. Label or remove the row.")
            if "," in text and text in numbers and "multi_label" in allowed and not self.has_decimal_commas:
                raise self._error(line, f"{text!r} may be two labels. Pass `is_regression` or `multi_label`.")
            if may_be_sections and "." in text and f"{text}0" in numbers:
                raise self._error(line, f"'{text}' and '{text}0' may differ. Turn `is_regression` on or off.")
        if all(number.is_integer() for number in numbers.values()):
            return "classes"
        if len(numbers) <= min(len(texts) / 2, _MAX_CODES) and not _is_scale(sorted(numbers.values())):
            raise InputError(
                f"{self.path}: the labels {sorted(numbers)!r:.100} repeat, as codes of classes do. Pass "
                "`is_regression=True` if they are amounts, or else `is_regression=False`."
            )
        return "regression"

    def _check_guess(self, rows: Rows, problem: Problem) -> None:
        """Refuses cells that may mean something else than the kind of problem that was inferred."""
        tagged = [(line, names) for line, names in rows if _are_word_tags(names)]
        if len(tagged) > len(rows) / 10:
            raise self._error(
                tagged[0][0],
                f"{tagged[0][1]!r:.60} seems to hold a tag for each word; `xlnet --help` lists the command for that. "
                "For labels of the whole text, pass `multi_label`.",
            )
        lines = {label_key(name): line for line, names in reversed(rows) for name in names}
        for key, line in lines.items():
            parts = [part.strip() for part in _JOINER.split(key)]
            if problem == "classes" and (_STRUCTURE.match(key) or (len(parts) > 1 and lines.keys() & parts)):
                raise self._error(line, f"{key!r:.60} may be several labels. Turn `multi_label` on or off.")
            if problem == "multi_label" and (as_number(key) or 0) % 1:
                raise self._error(line, f"lists of scores such as {key} need `multi_label` to be labels.")

    def _infer_names(self, rows: Rows, problem: Problem) -> list[str]:
        """Returns each label in its commonest spelling, sorted: numbers by value, then words."""
        spellings = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
        for name, count in collections.Counter(name for _, names in rows for name in names).items():
            if label_key(name) in _MISSING:
                line = next(line for line, names in rows if name in names)
                raise self._error(line, f"{name!r} seems to be missing. If it is a class, give `labels`.")
            spellings[label_key(name)][name] = count
        names = {key: max(sorted(counts), key=counts.__getitem__) for key, counts in spellings.items()}
        most = min(max(4, 0.8 * len(rows)), MAX_LABELS) if problem == "classes" else MAX_LABELS
        if not 0 < len(names) <= most:
            raise InputError(
                f"{self.path} has {len(names):,} different labels in {len(rows):,} rows "
                f"{list(names.values())[:3]!r:.100}, but each needs several rows (and {MAX_LABELS:,} is the "
                "limit). Check `label_column` or, if the labels are amounts, pass `is_regression`."
            )
        for counts in spellings.values():
            if len(cases := sorted({*map(spelling, counts)})) > 1:
                raise self._error(
                    next(line for line, names in rows if min(counts, key=counts.__getitem__) in names),
                    f"the labels {cases!r:.100} differ only in case. Name the classes with `labels`: with one of these "
                    "if they are one class, or with all if they are several.",
                )
        if rare := [names[key] for key, counts in spellings.items() if counts.total() == 1]:
            logger.warning("%s: these labels occur only once; are they typos? %.300r", self.path, rare)
        order = sorted(names, key=lambda key: (as_number(key) is None, as_number(key) or 0, key))
        return [names[key] for key in order]

    def _position_names(self, known: Sequence[str] = ()) -> Sequence[str]:
        """Returns what each position of a one-hot cell stands for."""
        if not self.is_one_hot:
            return ()
        return self.columns or known or [str(i) for i in range(len(_bits(self.cells[0][1])))]

    def _names(self, problem: Problem, known: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
        """Yields each row's line and the names of its labels."""
        positions = self._position_names(known)
        for line, cell in self.cells:
            if positions:
                items = self._marked(line, cell, positions)
            elif problem == "classes" and isinstance(cell, str):
                items = [cell]
            else:
                items = self._items(line, cell)
            if problem == "classes" and len(items) != 1:
                raise self._error(line, f"expected one label, not {items!r:.60}. Several need `multi_label`.")
            yield line, [self._text(line, item) for item in items]

    def _marked(self, line: int, cell: Any, positions: Sequence[str]) -> list[Any]:
        if None in (bits := _bits(cell)) or len(bits) != len(positions):
            wanted = f"a 0 or 1 for each of {list(positions)!r:.200}"
            raise self._error(line, f"{cell!r:.100} needs {wanted}. Columns of amounts need `is_regression`.")
        return list(itertools.compress(positions, bits))

    def _items(self, line: int, cell: Any) -> list[Any]:
        if (items := _as_list(cell)) is not None:
            return items
        if isinstance(cell, str) and _STRUCTURE.match(cell):
            raise self._error(line, f"can't read the list {cell!r:.60}. Write it as ['a', 'b'] or a,b.")
        return list(filter(str.strip, _JOINER.split(cell))) if isinstance(cell, str) else [cell]

    def _number(self, line: int, cell: Any) -> float:
        text = self._text(line, cell)
        may_be_thousands = re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text) and not self.has_decimal_commas
        number = None if may_be_thousands else as_number(text.replace(",", "."))
        if number is None or abs(number) > 1e18:  # its square must fit a float32
            raise self._error(line, f"regression needs a number such as 3.5 (up to 1e18), not {text!r:.60}.")
        return number

    def _text(self, line: int, cell: Any) -> str:
        text = " ".join((json.dumps(cell) if isinstance(cell, bool) else str(cell)).split())
        if cell is None or not text or (isinstance(cell, float) and cell - cell != 0):
            raise self._error(line, "the label is missing. Label or remove the row.")
        if isinstance(cell, list | tuple | dict):
            raise self._error(line, f"expected a label or a plain list of labels, not {cell!r:.60}.")
        return text

    def _error(self, line: int, message: str) -> InputError:
        return InputError(f"{self.path}:{line}: {message}")


def are_one_hot(cells: list[tuple[int, Any]], *, were_one_hot: bool | None = None) -> bool:
    """Returns whether the cells are lists of 0 and 1 of one length. The reading of the training file holds."""
    if were_one_hot is False or not all(_as_list(cell) for _, cell in cells):
        return False
    rows = {tuple(_bits(cell)) for _, cell in cells}
    lengths = {len(row) for row in rows}
    if len(lengths) != 1 or lengths == {1} or any(None in row for row in rows):
        return False
    return bool(were_one_hot) or rows != {(False, True)}  # [0, 1] alone lists two labels


def _is_scale(numbers: list[float]) -> bool:
    """Returns whether sorted numbers are halves or quarters, lie within 1 of 0, or lie closely around whole ones."""
    is_close = all(high - low <= 1 for low, high in itertools.pairwise(numbers))
    are_whole = [number.is_integer() for number in numbers]
    return not any(n % 0.25 for n in numbers) or max(map(abs, numbers)) <= 1 or (is_close and any(are_whole))


def _are_word_tags(names: list[str]) -> bool:
    return len(set(names)) < len(names) or bool(_WORD_TAGS.fullmatch(" ".join(names)))


def _bits(cell: Any) -> list[bool | None]:
    return [_BITS.get(label_key(str(item))) for item in _as_list(cell) or ()]


def _as_list(cell: Any) -> list[Any] | None:
    """Returns the items of a list, also as JSON, Python, NumPy or Label Studio write one into a CSV."""
    cell = as_collection(cell)
    if isinstance(cell, dict) and cell.keys() == {"choices"}:
        cell = cell["choices"]
    return list(cell) if isinstance(cell, list | tuple | set) else None
