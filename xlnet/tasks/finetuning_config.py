"""The settings that say what a fine-tuning job does, and with which files."""

import dataclasses
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from xlnet.data_utils.io.tables import ReadOptions, is_named_as_table, read_records, rows_of
from xlnet.data_utils.io.text_files import read_lines
from xlnet.data_utils.io.values import holds_values
from xlnet.errors import InputError
from xlnet.settings import Settings, ignored_setting, same_as, setting

log = logging.getLogger(__name__)

Role = Literal["train", "eval", "predict"]
ROLES: tuple[Role, ...] = ("train", "eval", "predict")


class Steps(NamedTuple):
    """What a job is to do, by `do_train`, `do_eval` and `do_predict` or by what other settings imply."""

    train: bool
    evaluate: bool
    predict: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class FineTuningConfig(Settings):
    """A task's subclass adds the flags for its own files, and reads those. In Python, data may stand for a file."""

    scores_predictions: ClassVar[bool] = False  # whether evaluation takes `predict_ckpt` and its batch size
    read_options: ClassVar[tuple[str, ...]] = ("encoding",)  # those that a loaded model takes with a file

    train_file: str | None = setting(None, "Labelled examples to train on.", essential=True)
    eval_file: str | None = setting(None, "Labelled examples to score the model on.", essential=True)
    predict_file: str | None = setting(None, "Examples to label.", essential=True)
    encoding: str | None = same_as(ReadOptions, "encoding")

    do_train: bool | None = setting(None, "Train. Naming a `train_file` is enough.", essential=True)
    do_eval: bool | None = setting(None, "Score the model on labelled data.", essential=True)
    do_predict: bool | None = setting(None, "Write predictions into `predict_dir`.", essential=True)
    predict_dir: str | None = setting(None, "Where predictions go. Default: predictions/ in `model_dir`.")
    predict_ckpt: str | None = setting(None, "The model to predict with. Default: the newest.")
    ensemble: Sequence[str] = setting((), "Evaluate or predict by the mean logits of these like models.")
    eval_all_ckpt: bool = setting(False, "Score every checkpoint in `model_dir`, and name the best.")
    eval_batch_size: int = setting(32, "Examples in a step of evaluation, over all devices.", 1)
    predict_batch_size: int = setting(32, "Examples in a step of prediction, over all devices.", 1)
    validation_split: float | None = setting(
        None, "Hold out this fraction of the training data to evaluate on.", 0, 1, essential=True
    )
    drop_overlap: bool | None = setting(
        None, "Don't train on examples that `eval_file` has too. Default: unless none would be left."
    )
    metric_for_best_model: str | None = setting(
        None,
        "End with the model that is best by this one of the scores that evaluation prints.",
        essential=True,
    )
    early_stopping_patience: int | None = setting(
        None,
        "Stop after so many evaluations without a better score, and end with the best model.",
        1,
        essential=True,
    )

    # Pretraining has these flags too.
    init_checkpoint: str | None = setting(
        None, "The model to start from: a folder, checkpoint or hub name.", essential=True
    )
    train_batch_size: int = setting(
        8,
        "Examples in a step, over all devices. It is chosen if the rate and `train_steps` are.",
        1,
        essential=True,
    )
    eval_steps: int | None = setting(
        None, "Also evaluate during training, every so many steps.", 1, essential=True
    )
    use_bfloat16: bool = setting(False, "The same as `precision=bfloat16`.")
    tpu_job_name: str | None = ignored_setting("The job's name is found from the TPU.")

    # All the job's settings, with those of the task, the model and the run.
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.validation_split is not None and self.eval_file is not None:
            raise InputError("`validation_split` stands in for `eval_file`; leave one out.")

    @property
    def ends_with_best(self) -> bool:
        return bool(self.metric_for_best_model or self.early_stopping_patience)

    @property
    def has_examples(self) -> bool:
        """Whether training reads examples, rather than records that were made ahead."""
        return True

    def steps(self) -> Steps:
        """Naming a file asks for its step, though not for training if another step is asked for outright."""
        stated = dict(zip(ROLES, (self.do_train, self.do_eval, self.do_predict), strict=True))
        is_asked = {
            role: self.source(role) is not None if stated[role] is None else stated[role] for role in ROLES
        }
        if is_asked["train"] and self.do_train is None and (self.do_eval or self.do_predict):
            is_asked["train"] = False
            log.info("Not training, since `do_train` isn't among the steps that were asked for.")
        return self.with_evaluation(Steps(*map(bool, is_asked.values())))

    def with_evaluation(self, asked: Steps) -> Steps:
        """Returns the steps, with the evaluation that other settings imply."""
        if self.ends_with_best and not (asked.train or self.eval_all_ckpt):
            raise InputError("`metric_for_best_model` and `early_stopping_patience` need `do_train`.")
        in_training = asked.train and (self.eval_steps or self.ends_with_best)
        if self.eval_all_ckpt or in_training or self.validation_split is not None:
            return asked._replace(evaluate=True)
        return asked

    def source(self, role: Role) -> Any:
        """Returns the path or the data for a step, or None."""
        return getattr(self, f"{role}_file")

    def required(self, role: Role) -> Any:
        if (source := self.source(role)) is None:
            raise InputError(f"the steps that were asked for need `{role}_file`.")
        if not isinstance(source, Iterable):
            raise InputError(f"`{role}_file` is {source!r:.60}; give a path, a DataFrame or a list.")
        return source

    def read(self, role: Role, like: Any) -> Any:
        """Returns the data of a step. `like` is the training set or else the task, once there is either.

        For a user's task, an example is a table's row as a dict, or a line of any other file.
        """
        if not isinstance(source := self.required(role), str):
            return list(rows_of(source))
        return [example for _, example in self._rows(source)]

    def stream(self, task: Any) -> Iterator[tuple[Mapping[str, Any], Any]]:
        """Yields each row of `predict_file` with its input to `xlnet.load(...).predict`."""
        for _, row in self._rows(self.required("predict")):
            yield row if isinstance(row, Mapping) else {"text": row}, row

    def _rows(self, path: str) -> Iterator[tuple[Any, Any]]:
        is_table = is_named_as_table(path) or holds_values(path, self.encoding)
        return read_records(path, self.encoding) if is_table else read_lines(path, self.encoding)

    def read_held_out(self, steps: Steps, like: Any) -> tuple[Any, Any]:
        """Returns the data to evaluate on, unless that is split off, and the data to predict."""
        dev = self.read("eval", like) if steps.evaluate and self.validation_split is None else None
        return dev, self.read("predict", like) if steps.predict else None

    def task_settings(self, train: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Returns what follows for the task from these flags, any training set, and the model's description."""
        return {}

    def preprocess(self) -> str | None:
        """Does any work that needs no model, and returns the path of its result."""
        return None
