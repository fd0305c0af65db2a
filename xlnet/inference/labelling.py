"""Writes a file's rows again, with a model's predictions beside them."""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from xlnet import files
from xlnet.data_utils.io.table_writers import TableWriter, chunks
from xlnet.errors import InputError
from xlnet.progress import progress_bar
from xlnet.tasks.entry import entry_of
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.tasks.finetuning_config import FineTuningConfig
from xlnet.tasks.unknown_text import SAMPLE_TEXTS, check_known


def label_file(
    task: FineTuningTask, predict: Callable[[list[Any]], list[Any]], source: FineTuningConfig, output: str
) -> None:
    """All rows of `source.predict_file` are read and checked before any is predicted."""
    writer, path = TableWriter(output), source.required("predict")
    if os.path.realpath(path) == os.path.realpath(output):
        raise InputError(f"`output={output}` would replace the input. Choose another path.")
    if files.is_pipe_or_device(path):
        raise InputError(f"{path} can be read only once. Save it as a file.")
    with files.created(output) as file:
        writer.survey(row for row, _ in source.stream(task))
        if not writer.count:
            raise InputError(f"{path} has no rows. Give a file with an example a row.")
        every = writer.count // SAMPLE_TEXTS + 1
        sample = [example for _, example in itertools.islice(source.stream(task), 0, None, every)]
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
                for chunk in chunks(source.stream(task)):
                    predictions = predict(task.examples([example for _, example in chunk], "predict"))
                    yield from (
                        {**row, **columns(each)} for (row, _), each in zip(chunk, predictions, strict=True)
                    )
                    bar.update(len(chunk))

        writer.write(file, labelled())
