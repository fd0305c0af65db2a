"""Texts with their labels: from a user's table, from a task's published files, or from lists in memory."""

import collections
import copy
import dataclasses
import functools
import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from xlnet.data_utils.io.columns import (
    USUAL_NAMES,
    Chosen,
    Columns,
    as_text,
    as_texts,
    choose_columns,
    frame_texts,
)
from xlnet.data_utils.io.tables import (
    MAX_CHARACTERS,
    MAX_LINES,
    ReadOptions,
    Table,
    as_plain,
    is_data_frame,
    read_table,
)
from xlnet.errors import InputError
from xlnet.settings import check_names, field_names
from xlnet.tasks.classification.builtin import find_task
from xlnet.tasks.classification.label_cells import LabelCells, are_one_hot
from xlnet.tasks.classification.labels import Example, Labels, allowed_problems
from xlnet.tasks.splits import split_indices

logger = logging.getLogger(__name__)


class Dataset:
    """Texts and, if they are known, their labels. A task matches these to its own by name.

    Args:
        texts: Strings or pairs of strings, or a DataFrame of them.
        labels: For each text its class, its number or a list of its labels. Or a DataFrame with a column for each.
        is_regression: Whether the labels are numbers. By default, if some aren't whole.
        multi_label: Whether a text has any number of labels. By default, if they are lists.
    """

    task_name: str | None = None  # of the paper's task, if it was read as one
    columns: Columns | None = None  # those of the table that it was read from
    has_ids = False  # whether the user has named a column of them
    rows: Sequence[int] = ()  # for a part of a Dataset, its indices in the whole

    def __init__(
        self,
        texts: Iterable[str | tuple[str, str]],
        labels: Iterable[Any] | None = None,
        *,
        is_regression: bool | None = None,
        multi_label: bool | None = None,
    ) -> None:
        if isinstance(texts, str):
            raise InputError(f"`texts` is the string {texts!r:.60}; give a list of texts.")
        rows = frame_texts(texts) if is_data_frame(texts) else texts
        self._texts = [_example(as_texts(text, f"input {number}")) for number, text in enumerate(rows)]
        self._allowed = allowed_problems(is_regression, multi_label)
        self._cells: LabelCells | None = None
        if is_data_frame(labels):
            table = read_table(labels, ReadOptions())
            self._cells = _label_cells(table, list(table), table.names)
        elif labels is not None:
            cells = list(enumerate(map(as_plain, labels)))
            self._cells = LabelCells("labels", cells, is_one_hot=are_one_hot(cells))
        if self._cells and (count := len(self._cells.cells)) != len(self._texts):
            raise InputError(f"there are {len(self._texts):,} texts but {count:,} labels; give one for each.")

    @functools.cached_property
    def labels(self) -> Labels:
        """The names of the labels in the order of the logits, and the kind of `problem`."""
        if not self._cells:
            raise InputError("the data has no labels, so it can only be predicted.")
        return self._cells.infer_labels(self._allowed)

    @property
    def is_pair(self) -> bool:
        return any(example.text_b is not None for example in self._texts)

    @property
    def is_labelled(self) -> bool:
        return self._cells is not None

    def examples(self, labels: Labels) -> list[Example]:
        """Returns the examples, with each label as an index into `labels` or as a number."""
        if not self._cells:
            return self._texts
        values = self._cells.parse(labels)
        return [each._replace(label=value) for each, value in zip(self._texts, values, strict=True)]

    def split(self, share: float, *, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """Returns the examples to train on, and about `share` of each class to hold out. Equal texts stay together."""
        values: list[Any] = [each.label for each in self]
        if self.labels.problem == "regression":
            values = np.reshape(values, (len(values), -1)).mean(axis=1).tolist()
            values = np.searchsorted(np.quantile(values, [0.2, 0.4, 0.6, 0.8]), values).tolist()
        elif self.labels.problem == "multi_label":  # by each text's rarest label
            counts = collections.Counter(itertools.chain(*values))
            values = [min(own, key=counts.__getitem__, default=None) for own in values]
        train, held_out = split_indices([each.text for each in self._texts], values, share, seed)
        return self.subset(train), self.subset(held_out)

    def subset(self, indices: list[int]) -> "Dataset":
        part = copy.copy(self)
        part.rows = [self.rows[index] for index in indices] if self.rows else indices
        part._texts = [self._texts[index] for index in indices]
        if self._cells:
            part._cells = dataclasses.replace(self._cells, cells=[self._cells.cells[i] for i in indices])
        return part

    def __iter__(self) -> Iterator[Example]:
        return iter(self.examples(self.labels) if self._cells else self._texts)

    def __len__(self) -> int:
        return len(self._texts)


def read(
    path: Any,
    *,
    like: Any = None,
    labels: Labels | Sequence[str] | None = None,
    labelled: bool = True,
    is_pair: bool | None = None,
    is_regression: bool | None = None,
    multi_label: bool | None = None,
    task_name: str | None = None,
    split: str = "train",
    **options: Any,
) -> Dataset:
    """Reads a table of texts and labels, or a split of one of the paper's tasks.

    Args:
        path: A CSV, TSV, JSON, Parquet or Excel file, or a DataFrame. With `task_name`, that task's folder.
        like: The training set or the task. The file must have its labels, and its columns are looked for first.
        labels: Another Dataset's `labels`, or their names. Any other label in the file is then an error.
        labelled: If False, the labels stay unread and may be absent, and the file may hold a text a line.
        is_pair: Whether the file must hold pairs, or single texts. None accepts either.
        is_regression: As for `Dataset`.
        multi_label: As for `Dataset`.
        task_name: A task of the paper, such as "sst-2" or "imdb".
        split: That task's "train", "dev" or "test".
        **options: These, for a table.
            text_column: A name, or a number counted from 1. By default it is found, where it is obvious.
            text_b_column: That of the second text of a pair.
            label_column: That of the label or, separated by commas, one for each label or number.
            id_column: That of an id, which the files of predictions and mistakes then carry.
            header: Whether the first row names the columns. By default it is found, where it is obvious.
            quoted: Whether quotes enclose cells, rather than being text. Likewise.
            encoding: A codec's name. By default UTF-8, UTF-16 or UTF-32.
    """
    check_names(options, field_names(ReadOptions))
    path = path.to_frame("text") if hasattr(path, "to_frame") else path  # a Series
    path = path if is_data_frame(path) else os.path.expanduser(path)
    data = Dataset((), is_regression=is_regression, multi_label=multi_label)
    if task_name:
        task = find_task(task_name)
        data._texts, data.labels, data.task_name = task.read(path, split), task.labels, task.name
        if data._texts[0].label is not None:
            values: list[Any] = [each.label for each in data._texts]
            written = [task.labels[index] for index in values] if task.labels.names else values
            data._cells = LabelCells(path, list(enumerate(written, 1)))
        return data
    if like is not None:
        labels = labels or (like.labels if labelled else None)
        is_pair = like.is_pair if is_pair is None else is_pair
    trained_on = getattr(like, "columns", None)
    data._texts, data._cells, data.columns = _read(
        path, ReadOptions(**options), labelled, is_pair, trained_on
    )
    data.has_ids = bool(options.get("id_column")) and any(each.id is not None for each in data._texts)
    return with_labels(data, labels)


def with_labels(data: Dataset, labels: Labels | Sequence[str] | None) -> Dataset:
    """Returns the same examples under these labels, if any are given. Any other label is an error."""
    if data._cells and labels:
        cells, data = data._cells, copy.copy(data)
        data.labels = labels if isinstance(labels, Labels) else cells.infer_labels(data._allowed, labels)
        cells.parse(data.labels)
    return data


def stream(path: str, options: ReadOptions, task: Any) -> Iterator[tuple[dict[str, Any], list[str]]]:
    """Yields each row of a table with its text or pair."""
    table, chosen = _open(path, options, False, task.is_pair, task.columns)
    if table.width == 1 and not table.header:
        table = dataclasses.replace(table, header=("text",))
    for line, row in table.named_rows():
        yield row, [as_text(row[table.names[i]], f"{path}:{line}") for i in chosen.texts]


def _open(
    source: Any, options: ReadOptions, needs_labels: bool, is_pair: bool | None, trained_on: Columns | None
) -> tuple[Table, Chosen]:
    names = [*USUAL_NAMES, *((*trained_on.texts, *trained_on.labels) if trained_on else ())]
    table = read_table(source, options, names, needs_columns=needs_labels)
    return table, choose_columns(
        table, options, needs_labels=needs_labels, is_pair=is_pair, trained_on=trained_on
    )


def _example(texts: Sequence[str], row_id: Any = None) -> Example:
    text_b = texts[1].strip() if len(texts) > 1 else None
    return Example(texts[0].strip(), text_b, None, None if row_id is None else str(row_id))


def _read(
    source: Any, options: ReadOptions, needs_labels: bool, is_pair: bool | None, trained_on: Columns | None
) -> tuple[list[Example], LabelCells | None, Columns]:
    table, chosen = _open(source, options, needs_labels, is_pair, trained_on)
    examples, label_rows, empty_lines, characters = [], [], [], 0
    for line, cells in table:
        texts = [as_text(cells[i], f"{table.path}:{line}") for i in chosen.texts]
        examples.append(_example(texts, None if chosen.id is None else cells[chosen.id]))
        if needs_labels:
            label_rows.append((line, [cells[i] for i in chosen.labels]))
        if "" in texts:
            empty_lines.append(line)
        characters += sum(map(len, texts))
        if line > MAX_LINES or characters > MAX_CHARACTERS:
            raise InputError(
                f"{table.path} is over the limit of {MAX_LINES:,} lines or {MAX_CHARACTERS:,} characters. Split it."
            )
    if len(empty_lines) == len(examples):
        raise table.error("every row has an empty text. Check `text_column`")
    if empty_lines:
        logger.warning(
            "%s:%d: keeping an empty text (%d in all).", table.path, empty_lines[0], len(empty_lines)
        )
    text_names, label_names = (tuple(table.names[i] for i in each) for each in (chosen.texts, chosen.labels))
    columns = Columns(text_names, label_names, None if table.header else table.width)
    if not needs_labels:
        return examples, None, columns
    line, last = label_rows[-1]
    is_summary = examples[-1].text.casefold().rstrip(":") in ("total", "totals", "grand total", "sum")
    if is_summary and all(cells != last for _, cells in label_rows[:-1]):
        raise InputError(f"{table.path}:{line}: {examples[-1].text!r} seems to sum up the rows. Remove it.")
    labels = _label_cells(table, label_rows, label_names, trained_on.is_one_hot if trained_on else None)
    return examples, labels, dataclasses.replace(columns, is_one_hot=labels.is_one_hot)


def _label_cells(
    table: Table, rows: list[tuple[int, list[Any]]], names: tuple[str, ...], were_one_hot: bool | None = None
) -> LabelCells:
    if len(names) > 1:
        return LabelCells(table.path, rows, names, is_one_hot=True, has_decimal_commas=table.separator == ";")
    cells, classes = [(line, cell) for line, [cell] in rows], table.class_names.get(names[0], ())
    is_one_hot = not classes and are_one_hot(cells, were_one_hot=were_one_hot)
    return LabelCells(table.path, cells, (), is_one_hot, table.separator == ";", classes)
