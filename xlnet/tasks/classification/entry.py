"""Classification's entry: the flags that say which texts it reads, and what they mean for the task."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from xlnet.data_utils.io.tables import ReadOptions, is_data_frame, suffix_of
from xlnet.errors import InputError
from xlnet.lazy import required
from xlnet.settings import field_names, fields_in, ignored_setting, setting
from xlnet.tasks.classification import exports, outputs
from xlnet.tasks.classification.builtin import OWN_TASK, TASKS, find_task
from xlnet.tasks.classification.data import Dataset, read, stream, with_labels
from xlnet.tasks.classification.joint import JointTask
from xlnet.tasks.classification.labels import allowed_problems
from xlnet.tasks.classification.stored_heads import stored_labels
from xlnet.tasks.classification.task import ClassificationTask
from xlnet.tasks.entry import Entry
from xlnet.tasks.finetuning_config import FineTuningConfig, Role


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassificationConfig(FineTuningConfig, ReadOptions):
    read_options = tuple(field_names(ReadOptions) - {"id_column"})

    labels: Sequence[str] = setting(
        (), "The labels' names, in the head's order. Default: the model's or the file's."
    )
    is_regression: bool | None = setting(None, "Labels are numbers. Default: if some aren't whole.")
    multi_label: bool | None = setting(None, "A text has any number of labels. Default: if they are lists.")
    task_name: str | None = setting(
        None, "A task of the paper, such as sst-2, or several to train jointly.", essential=True
    )
    data_dir: str | None = setting(None, "Its files, in their official layout.", essential=True)
    eval_split: str = setting("dev", "Its split to evaluate and predict.", choices=("train", "dev", "test"))
    num_passes: int | None = ignored_setting("The data is shuffled anew in each epoch.")

    def __post_init__(self) -> None:
        super().__post_init__()
        ReadOptions.__post_init__(self)
        for_one_task = {"train_file", "eval_file", "predict_file", "labels", "validation_split"}
        if len(self.task_names) > 1 and (named := for_one_task & self.settings.keys()):
            raise InputError(
                f"`{min(named)}` is for a single task, and `task_name={self.task_name}` names several."
            )
        if len(self.task_names) > 1:
            JointTask.labels_of(",".join(self.task_names))  # refuses tasks that don't go together

    @property
    def task_names(self) -> list[str]:
        return [find_task(name).name for name in str(self.task_name).split(",")] if self.task_name else []

    def read(self, role: Role, like: Any) -> Any:
        """Returns the data of one step, from its file or else from `data_dir`. For joint training, that is a list."""
        if role == "eval":
            required("sklearn")  # a server for ONNX may lack it, and should hear so before the model runs
        if self.source(role) is None and self.task_names:
            datasets = [self._read_split(name, role) for name in self.task_names]
            return datasets if len(datasets) > 1 else datasets[0]
        source, options = self.required(role), fields_in(ReadOptions, vars(self))
        if not (isinstance(source, str) or is_data_frame(source)):
            return with_labels(source if isinstance(source, Dataset) else Dataset(source), self.labels)
        has_tables = self.train_file is not None or self.eval_file is not None
        if role == "predict" and has_tables and isinstance(source, str) and suffix_of(source) == "txt":
            options |= {"header": None, "quoted": None}  # these speak of the tables beside it
        if not like:
            labels = find_task(self.task_name).labels if self.task_name else self.labels or None
            options |= {
                "labels": labels,
                "is_regression": self.is_regression,
                "multi_label": self.multi_label,
            }
        return read(source, like=like, labelled=role != "predict", **options)

    def stream(self, task: Any) -> Iterator[tuple[Mapping[str, Any], Any]]:
        return stream(self.required("predict"), self, task)

    def task_settings(self, train: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
        names, stray = self.task_names, {"kocijan_alpha", "kocijan_beta"} & self.settings.keys()
        if stray and self.settings.get("formulation", stored.get("formulation")) != "kocijan":
            raise InputError(f"`{min(stray)}` needs `formulation=kocijan`.")
        # The release's scripts pass is_regression=False to any task.
        allowed = allowed_problems(
            (self.is_regression or None) if names else self.is_regression, self.multi_label
        )
        if names:
            labels = find_task(names[0]).labels
        else:
            labels = train.labels if train else stored_labels(stored, self.labels or None, allowed[0])
        if labels.problem not in allowed:
            raise InputError(
                f"the flags ask for {' or '.join(allowed)}, but the task is {labels.problem}. Leave that flag out."
            )
        settings = {"labels": labels, "task_name": ",".join(names) or None}
        if train and len(names) < 2:  # a new run takes neither name from the model that it starts from
            name = names[0] if names else OWN_TASK
            settings |= {"task_name": name, "cls_scope": self.settings.get("cls_scope", name)}
        return settings

    def _read_split(self, task_name: str, role: Role) -> Dataset:
        if not self.data_dir:
            raise InputError("the steps that were asked for need `data_dir`.")
        split = "train" if role == "train" else self.eval_split
        data = read(self.data_dir, task_name=task_name, split=split)
        if role != "predict" and not data.is_labelled:
            raise InputError(
                f"the {split} split of {task_name} has no labels. Use `do_predict`, or another `eval_split`."
            )
        return data


ENTRY = Entry(
    task=ClassificationTask,
    config=ClassificationConfig,
    defaults={"eval_batch_size": 128, "predict_batch_size": 128},
    write_predictions=outputs.write_predictions,
    output_files=rf"(predictions|{'|'.join(TASKS)})\.(tsv|logits\.json)|submission/[\w-]+\.tsv",
    columns=outputs.columns,
    mistakes=outputs.review,
    serve=exports.serve,
    text_signatures=exports.text_signatures,
    onnx_outputs=exports.onnx_outputs,
)
