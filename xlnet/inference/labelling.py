"""Writes a file's rows again, with a model's predictions beside them."""

import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from xlnet import files
from xlnet.data_utils.io.streams import chunks, spooled
from xlnet.data_utils.io.table_writers import ROWS_AT_ONCE, TableWriter
from xlnet.errors import InputError
from xlnet.progress import progress_bar
from xlnet.tasks.entry import entry_of
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.tasks.finetuning_config import FineTuningConfig
from xlnet.tasks.unknown_text import SAMPLE_TEXTS, check_known

log = logging.getLogger(__name__)


def label_file(
    task: FineTuningTask, predict: Callable[[list[Any]], list[Any]], source: FineTuningConfig, output: str
) -> None:
    """Reads `source.predict_file` once, and checks all of its rows before any is predicted."""
    writer, path = TableWriter(output), source.required("predict")
    if os.path.realpath(path) == os.path.realpath(output):
        raise InputError(f"`output={output}` would replace the input. Choose another path.")
    if files.is_pipe_or_device(path):
        raise InputError(f"{path} can be read only once. Save it as a file.")
    with files.created(output) as file, spooled(source.stream(task)) as rows:
        for chunk in chunks(rows(), ROWS_AT_ONCE):
            writer.survey([row for row, _ in chunk])
        if not writer.count:
            raise InputError(f"{path} has no rows. Give a file with an example a row.")
        _check_empty_texts(task, (example for _, example in rows()), path)
        every = writer.count // SAMPLE_TEXTS + 1
        sample = [example for _, example in itertools.islice(rows(), 0, None, every)]
        check_known(task.tokenizer, task.examples(sample, "predict"), task.text_fields)
        columns = entry_of(task).columns
        added = columns(predict(task.examples(sample[:1], "predict"))[0])
        if taken := [name for name in added if name in writer.columns]:
            raise InputError(
                f"{path} has a column {taken[0]!r}, which the predictions would replace. Rename it."
            )
        writer.columns |= dict.fromkeys(added)

        def labelled() -> Iterator[Mapping[str, Any]]:
            with progress_bar("Predicting", total=writer.count, unit="row") as bar:
                for chunk in chunks(rows(), ROWS_AT_ONCE):
                    predictions = predict(task.examples([example for _, example in chunk], "predict"))
                    yield from (
                        {**row, **columns(each)} for (row, _), each in zip(chunk, predictions, strict=True)
                    )
                    bar.update(len(chunk))

        writer.write(file, labelled())


def _check_empty_texts(task: FineTuningTask, inputs: Iterable[Any], path: str) -> None:
    """A missing text, as in a row of totals, gets a prediction like any other, so the user must hear of it."""
    examples = (each for chunk in chunks(inputs, ROWS_AT_ONCE) for each in task.examples(chunk, "predict"))
    first, count, has_text = 0, 0, False
    for number, example in enumerate(examples, 1):
        texts = [getattr(example, name, None) for name in task.text_fields]
        has_text |= any(texts)
        if "" in texts:
            first, count = first or number, count + 1
    if count and not has_text:
        raise InputError(f"{path}: every row has an empty text. Check which column holds the texts.")
    if count:
        log.warning("%s: keeping an empty text in example %d (%d in all).", path, first, count)
