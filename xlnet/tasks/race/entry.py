"""RACE's entry: the flags that say which questions it reads, its defaults, its output files and its exports."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from xlnet.errors import InputError
from xlnet.settings import setting
from xlnet.tasks.entry import Entry
from xlnet.tasks.finetuning_config import FineTuningConfig, Role
from xlnet.tasks.race import exports, outputs
from xlnet.tasks.race.answers import ANSWER_FORMATS
from xlnet.tasks.race.data import Dataset, read, stream
from xlnet.tasks.race.task import RaceTask


@dataclasses.dataclass(frozen=True, kw_only=True)
class RaceConfig(FineTuningConfig):
    read_options = ("encoding", "answer_format", "high_only", "middle_only")

    answer_format: str | None = setting(
        None, "How answers name an option. Default: found.", choices=[*ANSWER_FORMATS]
    )
    data_dir: str | None = setting(None, "The folder that holds RACE's train, dev and test.", essential=True)
    eval_split: str = setting(
        "dev", "Its split to evaluate and predict.", choices=("train", "dev", "test"), essential=True
    )
    high_only: bool = setting(False, "Use only the high-school questions, in training too.")
    middle_only: bool = setting(False, "Use only the middle-school questions, in training too.")

    def read(self, role: Role, like: Any) -> Dataset:
        """Returns the questions of one step, from its file or else from `data_dir`."""
        if self.high_only and self.middle_only:
            raise InputError(
                "`high_only` and `middle_only` don't go together; leave both out to use both levels."
            )
        level = "high" if self.high_only else "middle" if self.middle_only else None
        source, split = self.source(role), None
        if source is None and not self.data_dir:
            raise InputError(f"the steps that were asked for need `{role}_file`, or RACE's `data_dir`.")
        if source is None:
            source, split = self.data_dir, "train" if role == "train" else self.eval_split
        options: dict[str, Any] = {"answer_format": self.answer_format, "encoding": self.encoding}
        return read(source, split=split, level=level, labelled=role != "predict", **options)

    def stream(self, task: Any) -> Iterator[tuple[Mapping[str, Any], Any]]:
        return stream(self.required("predict"), self.encoding)


ENTRY = Entry(
    task=RaceTask,
    config=RaceConfig,
    heads=[exports.HEAD],
    write_predictions=outputs.write_predictions,
    columns=outputs.columns,
    mistakes=outputs.mistakes,
    text_signatures=exports.text_signatures,
    onnx_outputs=exports.onnx_outputs,
)
