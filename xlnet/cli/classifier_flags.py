"""The flags that say which labelled texts run_classifier.py reads, and what they mean for its task."""

from typing import Any, NoReturn

from xlnet.cli import finetuning_flags
from xlnet.cli.flags import Flag, Flags, flags_of, from_flags, ignored
from xlnet.cli.run_flags import Steps
from xlnet.data_utils.io.tables import ReadOptions, suffix_of
from xlnet.errors import InputError
from xlnet.modeling.checkpoints.storage import StoredModel
from xlnet.tasks import classification
from xlnet.tasks.classification.builtin import OWN_TASK, find_task
from xlnet.tasks.classification.joint import JointTask
from xlnet.tasks.classification.labels import Labels, allowed_problems
from xlnet.tasks.classification.metrics import default_metrics
from xlnet.tasks.classification.stored_heads import stored_labels

FILE_FLAGS = (
    Flag("train_file", str, None, "Labelled texts, as CSV, TSV, JSON Lines or Parquet.", essential=True),
    Flag("eval_file", str, None, "Labelled texts to score the model on.", essential=True),
    Flag("predict_file", str, None, "Texts to label.", essential=True),
    *flags_of(ReadOptions),
    Flag("labels", list, None, "The labels' names, in the head's order. Default: the model's or the file's."),
    Flag("is_regression", bool, None, "Labels are numbers. Default: if some aren't whole."),
    Flag("multi_label", bool, None, "A text has any number of labels. Default: if they are lists."),
)
TASK_FLAGS = (
    Flag(
        "task_name",
        str,
        None,
        "A task of the paper, such as sst-2, or several to train jointly.",
        essential=True,
    ),
    Flag("data_dir", str, None, "Its files, in their official layout.", essential=True),
    Flag("eval_split", ("train", "dev", "test"), "dev", "The split to evaluate and predict."),
    *flags_of(classification.Task, "cls_scope", "predict_threshold"),
    ignored("num_passes", int, "The data is shuffled anew in each epoch."),
)
GLUE_FLAGS = flags_of(classification.Task, "formulation", "kocijan_alpha", "kocijan_beta")
HEAD_FLAGS = flags_of(classification.Task, "summary_type", "use_summ_proj", "class_weight")

_NOT_JOINTLY = ("train_file", "eval_file", "predict_file", "labels")


def read(flags: Flags, file_flag: str, like: Any = None) -> Any:
    """Returns the data of one step, from its file or else from --data_dir. For joint training, that is a list.

    `like` is the training set or the task, whose labels and number of texts the data must have.
    """
    names = _task_names(flags)
    if path := flags[file_flag]:
        options = dict(vars(from_flags(ReadOptions, flags)))
        if file_flag == "predict_file" and suffix_of(path) == "txt" and (flags.train_file or flags.eval_file):
            options |= {"header": None, "quoted": None}  # these speak of the tables beside it
        if like:  # never a list here, since joint training reads no files
            options |= {"like": like}
        elif names:
            options |= {"labels": find_task(names[0]).labels}
        else:
            options |= {name: flags[name] for name in ("labels", "is_regression", "multi_label")}
        return classification.read(path, labelled=file_flag != "predict_file", **options)
    if not names:
        _missing(file_flag)
    split = "train" if file_flag == "train_file" else flags.eval_split
    datasets = [
        classification.read(flags.data_dir or _missing("data_dir"), task_name=name, split=split)
        for name in names
    ]
    for data in datasets:
        if file_flag != "predict_file" and not data.is_labelled:
            raise InputError(
                f"the {split} split of {data.task_name} has no labels. Use --do_predict, or another --eval_split."
            )
    return datasets if len(names) > 1 else datasets[0]


def task_settings(flags: Flags, steps: Steps, model: StoredModel | None, train: Any) -> dict[str, Any]:
    """Returns the arguments for `from_pretrained`."""
    names, settings = _task_names(flags), finetuning_flags.task_settings(flags, steps, classification.Task)
    stored = (
        model.description.task if model and model.description.task.get("kind") == "classification" else {}
    )
    formulation = settings.get("formulation", stored.get("formulation"))
    if formulation != "kocijan" and (stray := flags.given("kocijan_alpha", "kocijan_beta")):
        raise InputError(f"--{min(stray)} needs --formulation=kocijan.")
    allowed = allowed_problems(
        flags.is_regression or (None if names else flags.is_regression), flags.multi_label
    )
    labels: Labels
    if names:
        labels = find_task(names[0]).labels
    else:
        labels = train.labels if steps.train else stored_labels(stored, flags.labels or None, allowed[0])
    if labels.problem not in allowed:
        raise InputError(
            f"the flags ask for {' or '.join(allowed)}, but this is a task of {labels.problem}. Leave that flag out."
        )
    settings |= {"labels": labels, "task_name": ",".join(names) or None}
    if len(names) == 1 and flags.metric_for_best_model:  # a task of the paper reports only its own metrics
        extra = [
            name
            for name in default_metrics(labels)
            if flags.metric_for_best_model in (name, name.removeprefix("eval_"))
        ]
        settings["metric_names"] = tuple(dict.fromkeys([*find_task(names[0]).metrics, *extra]))
    if steps.train and len(names) < 2:  # a new run takes neither name from the model that it starts from
        name = names[0] if names else OWN_TASK
        settings |= {"task_name": name, "cls_scope": flags.cls_scope or name}
    return settings


def _task_names(flags: Flags) -> list[str]:
    if not (flags.task_name or flags.train_file or flags.eval_file or flags.predict_file):
        raise InputError(
            "name your files (--train_file, --eval_file, --predict_file), or --task_name and --data_dir."
        )
    names = [find_task(name).name for name in flags.task_name.split(",")] if flags.task_name else []
    if len(names) > 1 and (stray := flags.given(*_NOT_JOINTLY)):
        raise InputError(
            f"--{min(stray)} is for a single task, and --task_name={flags.task_name} names several."
        )
    if len(names) > 1:
        JointTask.labels_of(flags.task_name)  # refuses tasks that don't go together, before they are read
    return names


def _missing(flag: str) -> NoReturn:
    raise InputError(f"the steps that were asked for need --{flag}.")
