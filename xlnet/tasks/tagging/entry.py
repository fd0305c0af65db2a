"""The tagger's entry: the flags that say how its files are read, its defaults, its output files and its exports."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from xlnet.errors import InputError
from xlnet.settings import setting
from xlnet.tasks.entry import Entry
from xlnet.tasks.finetuning_config import FineTuningConfig, Role
from xlnet.tasks.tagging import exports, outputs
from xlnet.tasks.tagging.data import Dataset, read, stream
from xlnet.tasks.tagging.task import TaggingTask


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaggingConfig(FineTuningConfig):
    read_options = ("encoding", "word_column", "tag_column", "labels")

    word_column: int | None = setting(
        None, "Counted from 1. Default: the first that holds no ids or tags.", 1
    )
    tag_column: int | None = setting(
        None, "Counted from 1. Default: found, where it is obvious.", 1, essential=True
    )
    labels: Sequence[str] = setting(
        (), "The tags' names in order, if a file numbers them. Default: the model's or the file's."
    )

    def read(self, role: Role, like: Any) -> Dataset:
        if isinstance(source := self.required(role), Dataset):
            if role == "train" and self.labels and tuple(self.labels) != source.labels:
                raise InputError(
                    f"the Dataset's tags are {source.labels!r:.200}. Give `labels` to the Dataset itself."
                )
            return source
        # A trained model's order says what numbered tags mean. A training set's names are merely sorted.
        known = self.labels or (like.labels if isinstance(like, TaggingTask) else None)
        labelled = role != "predict"
        options = {name: getattr(self, name) for name in ("word_column", "tag_column", "encoding")}
        return read(source, labelled=labelled, labels=known if labelled else None, **options)

    def stream(self, task: Any) -> Iterator[tuple[Mapping[str, Any], Any]]:
        return stream(self.required("predict"), self.encoding, self.word_column)

    def task_settings(self, train: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
        return {"labels": train.labels if train else self.labels or None}


ENTRY = Entry(
    task=TaggingTask,
    config=TaggingConfig,
    defaults={"train_batch_size": 16},
    heads=[exports.HEAD],
    write_predictions=outputs.write_predictions,
    columns=outputs.columns,
    mistakes=outputs.mistakes,
    text_signatures=exports.text_signatures,
    onnx_outputs=exports.onnx_outputs,
)
