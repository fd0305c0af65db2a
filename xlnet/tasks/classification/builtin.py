"""The paper's classification tasks, each declared by its files, columns, labels and metrics."""

import dataclasses
import os
import re
from collections.abc import Callable, Mapping

from xlnet import files
from xlnet.data_utils.io.delimited import Dialect
from xlnet.data_utils.io.tables import ReadOptions, Table, read_table
from xlnet.data_utils.io.text_files import read_lines
from xlnet.errors import InputError
from xlnet.progress import progress_bar
from xlnet.tasks.classification.label_cells import LabelCells
from xlnet.tasks.classification.labels import Example, Labels

OWN_TASK = "custom"  # the name of any other task


@dataclasses.dataclass(frozen=True)
class BuiltinTask:
    name: str
    labels: Labels
    paths: Mapping[str, str]  # for each split, FOLDER/FILE as published
    reader: Callable[["BuiltinTask", str, str], list[Example]]  # (task, path, split)
    text_columns: tuple[str, ...] = ("text",)
    label_column: str = "label"
    metrics: tuple[str, ...] = ("eval_accuracy",)  # the first decides the best checkpoint
    submission: str | None = None  # the file's name on GLUE's server

    def read(self, data_dir: str, split: str) -> list[Example]:
        """Reads one split of the task's published files.

        Args:
            data_dir: The task's folder or its parent.
            split: "train", "dev" or "test".

        Returns:
            The examples. Their labels are None where the file has none.
        """
        if split not in self.paths:
            raise InputError(f"{self.name} has no split {split!r}; use one of {', '.join(self.paths)}.")
        path = self._locate(data_dir, split)
        if not (examples := self.reader(self, path, split)):
            raise InputError(f"{path} holds no examples. Download the data for {self.name} again.")
        return examples

    def _locate(self, data_dir: str, split: str) -> str:
        folder, name = os.path.split(self.paths[split])
        locations = [os.path.join(data_dir, folder, name), os.path.join(data_dir, name)]
        if folder != os.path.dirname(self.paths["train"]):  # AX's test set lies beside MNLI's folder
            locations.append(os.path.join(os.path.dirname(data_dir.rstrip("/")), folder, name))
        for location in locations:
            if files.exists(location):
                return location
        raise InputError(
            f"The {split} set of {self.name} is at neither {' nor '.join(locations)}. "
            f"Set `data_dir` to the folder {folder} or its parent."
        )


def _read_glue(task: BuiltinTask, path: str, split: str) -> list[Example]:
    if task.name == "cola" and split != "test":  # the only files without a header
        table = _headerless(Dialect(path, "\t", is_quoted=False), "source", "label", "mark", "sentence")
    else:
        table = read_table(path, ReadOptions(header=True, quoted=False), task.text_columns)
    is_labelled = split != "test" or table.find(task.label_column) is not None
    return _read_rows(task, table, task.labels if is_labelled else None)


def _read_zhang(task: BuiltinTask, path: str, split: str) -> list[Example]:
    """Reads a file of Zhang, Zhao and LeCun 2015: no header, and classes numbered from 1."""
    numbers = Labels("classes", tuple(str(number + 1) for number in range(task.labels.outputs)))
    table = _headerless(Dialect(path, ",", is_quoted=True), task.label_column, *task.text_columns)
    # As in the release, quotes are unescaped once more, and a `\n` stays two characters.
    return _read_rows(task, table, numbers, lambda text: text.replace('""', '"').replace('\\"', '"'))


def _headerless(dialect: Dialect, *names: str) -> Table:
    return Table(dialect.path, names, len(names), lambda: dialect.rows(len(names)))


def _read_rows(
    task: BuiltinTask, table: Table, labels: Labels | None, clean: Callable[[str], str] = str
) -> list[Example]:
    def column(name: str) -> int:
        if (index := table.find(name)) is None:
            raise table.error(
                f"it lacks the column {name!r} of {task.name}. Check `task_name` and `data_dir`"
            )
        return index

    first, *second = map(column, task.text_columns)
    label = column(task.label_column) if labels else first
    row_id = 0 if table.header and table.header[0].lower() in ("index", "id") else None
    examples, label_cells = [], []
    for line, cells in table:
        text_b = clean(cells[second[0]]) if second else None
        examples.append(Example(clean(cells[first]), text_b, None, None if row_id is None else cells[row_id]))
        label_cells.append((line, cells[label]))
    if labels is None:
        return examples
    values = LabelCells(table.path, label_cells).parse(labels)
    return [example._replace(label=value) for example, value in zip(examples, values, strict=True)]


def _read_imdb(task: BuiltinTask, path: str, split: str) -> list[Example]:
    """Reads a review a file, from a folder for each class. An id is a path, such as `neg/0_2.txt`."""
    reviews = []
    for label, name in enumerate(task.labels.names):
        folder = os.path.join(path, name)
        entries = files.listdir(folder)
        found = sorted(entry for entry in entries if entry.endswith(".txt") and not entry.startswith("."))
        if not found:
            raise InputError(f"{folder} holds no reviews (*.txt). Set `data_dir` to the unpacked aclImdb.")
        reviews += [(label, f"{name}/{entry}") for entry in found]
    examples = []
    for label, review in progress_bar("Reading", total=len(reviews), unit="review", iterable=reviews):
        text = "\n".join(line for _, line in read_lines(os.path.join(path, review)))
        examples.append(Example(text.strip().replace("<br />", " "), None, label, review))
    return examples


def _classes(names: str) -> Labels:
    return Labels("classes", tuple(names.split()))


def _glue(folder: str, labels: Labels, *columns: str, metrics: str = "accuracy") -> BuiltinTask:
    """Declares a GLUE task. `columns` are the one or two texts, then the label."""
    paths = {split: f"{folder}/{split}.tsv" for split in ("train", "dev", "test")}
    keys = tuple(f"eval_{metric}" for metric in metrics.split())
    return BuiltinTask(
        folder.lower(), labels, paths, _read_glue, columns[:-1], columns[-1], keys, f"{folder}.tsv"
    )


def _mnli(name: str, dev: str, test: str, submission: str) -> BuiltinTask:
    task = _glue("MNLI", _classes("contradiction entailment neutral"), *_SENTENCES, "gold_label")
    paths = {"train": "MNLI/train.tsv", "dev": f"MNLI/{dev}.tsv", "test": f"{test}.tsv"}
    return dataclasses.replace(task, name=name, paths=paths, submission=submission)


def _without_dev(folder: str, suffix: str = "") -> dict[str, str]:
    """Returns the paths of a task without a dev split. The test set stands in, as in the release."""
    return {"train": f"{folder}/train{suffix}"} | dict.fromkeys(("dev", "test"), f"{folder}/test{suffix}")


def _zhang(name: str, folder: str, labels: Labels, *text_columns: str) -> BuiltinTask:
    return BuiltinTask(name, labels, _without_dev(folder, ".csv"), _read_zhang, text_columns)


_SENTENCES = ("sentence1", "sentence2")
_BINARY = _classes("0 1")
_ENTAILMENT = _classes("entailment not_entailment")
_POLARITY = _classes("negative positive")
_STARS = _classes("1 2 3 4 5")
_ONTOLOGY = _classes(
    "Company EducationalInstitution Artist Athlete OfficeHolder MeanOfTransportation Building "
    "NaturalPlace Village Animal Plant Album Film WrittenWork"
)

TASKS = {
    task.name: task
    for task in (
        _glue("CoLA", _BINARY, "sentence", "label", metrics="matthews accuracy"),
        _glue("SST-2", _BINARY, "sentence", "label"),
        _glue("MRPC", _BINARY, "#1 String", "#2 String", "Quality", metrics="accuracy f1"),
        _glue("STS-B", Labels("regression"), *_SENTENCES, "score", metrics="pearsonr spearmanr"),
        _glue("QQP", _BINARY, "question1", "question2", "is_duplicate", metrics="accuracy f1"),
        _mnli("mnli_matched", "dev_matched", "MNLI/test_matched", "MNLI-m.tsv"),
        _mnli("mnli_mismatched", "dev_mismatched", "MNLI/test_mismatched", "MNLI-mm.tsv"),
        _mnli("ax", "dev_matched", "diagnostic/diagnostic", "AX.tsv"),
        _glue("QNLI", _ENTAILMENT, "question", "sentence", "label"),
        _glue("RTE", _ENTAILMENT, *_SENTENCES, "label"),
        _glue("WNLI", _BINARY, *_SENTENCES, "label"),
        BuiltinTask("imdb", _classes("neg pos"), _without_dev("aclImdb"), _read_imdb),
        _zhang("yelp2", "yelp_review_polarity_csv", _POLARITY, "text"),
        _zhang("yelp5", "yelp_review_full_csv", _STARS, "text"),
        _zhang("dbpedia", "dbpedia_csv", _ONTOLOGY, "title", "text"),
        _zhang("ag_news", "ag_news_csv", _classes("World Sports Business Sci/Tech"), "title", "text"),
        _zhang("amazon2", "amazon_review_polarity_csv", _POLARITY, "title", "text"),
        _zhang("amazon5", "amazon_review_full_csv", _STARS, "title", "text"),
    )
}


def find_task(name: str) -> BuiltinTask:
    """Returns the task with this name. Case and punctuation don't matter: `SST2` is `sst-2`."""
    for task in TASKS.values():
        if _plain(name) == _plain(task.name):
            return task
    raise InputError(
        f"Unknown task {name!r}. Use one of {', '.join(TASKS)}, or give your own data with `train_file`."
    )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
