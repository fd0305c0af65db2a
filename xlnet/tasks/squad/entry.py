"""SQuAD's entry: what its flags mean for its steps and its data, its defaults, its output files and its exports."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from typing import Any

from xlnet import files
from xlnet.errors import InputError
from xlnet.settings import check_choice, fields_in, ignored_setting, same_as, setting
from xlnet.symbols import VOCABULARY_FILE, WEIGHTS_FILE
from xlnet.tasks.entry import Entry
from xlnet.tasks.finetuning_config import FineTuningConfig, Role, Steps
from xlnet.tasks.inputs import InputOptions
from xlnet.tasks.setup import ModelOverrides, opened
from xlnet.tasks.squad import exports, outputs
from xlnet.tasks.squad.data import Dataset, read, stream
from xlnet.tasks.squad.doc_spans import DocSpanConfig
from xlnet.tasks.squad.metrics import METRICS, lack_spaces
from xlnet.tasks.squad.records import RecordFolder, RecordsAt, record_names
from xlnet.tasks.squad.task import SquadTask


@dataclasses.dataclass(frozen=True, kw_only=True)
class SquadConfig(FineTuningConfig):
    scores_predictions = True

    predict_file: str | None = same_as(
        FineTuningConfig, "predict_file", help="Questions to answer and, without an `eval_file`, to score."
    )
    do_prepro: bool = setting(
        False, "Write the records of `train_file` into `output_dir`, ahead of training."
    )
    num_proc: int = setting(1, "The number of processes that share `do_prepro`.", 1)
    proc_id: int = setting(0, "Which of them this is.", 0)
    summary_type: str | None = ignored_setting("The answerability head always reads <cls>.")
    init_global_vars: bool | None = ignored_setting(
        "A run resumes from `model_dir`, with its optimizer's state."
    )

    @property
    def has_examples(self) -> bool:
        return self.train_file is not None

    @property
    def _has_held_out(self) -> bool:
        return self.eval_file is not None or self.validation_split is not None

    def steps(self) -> Steps:
        """Naming a file asks for its step. As in the release, training is the default where it makes sense."""
        train, evaluate, predict = self.do_train, self.do_eval, self.do_predict
        if self.ensemble:
            raise InputError("`ensemble` averages logits, and these models have none. Leave it out.")
        if self.do_prepro and not (train or evaluate or predict):
            return Steps(train=False, evaluate=False)
        if not self.do_prepro:
            if predict is None:
                predict = self.predict_file is not None and not evaluate
            if evaluate is None:
                evaluate = self.eval_file is not None
            if train is None:
                uses_a_model = self.predict_file is not None or predict or evaluate or self.eval_all_ckpt
                train = self.train_file is not None or not uses_a_model or self._has_records_to_train_on()
        return self.with_evaluation(Steps(bool(train), bool(evaluate), bool(predict)))

    def read(self, role: Role, like: Any) -> Any:
        if role == "train" and self.train_file is None and self.validation_split is None:
            return self._records
        return self._questions(self.required(role), for_training=role == "train", labelled=role != "predict")

    def stream(self, task: Any) -> Iterator[tuple[Mapping[str, Any], Any]]:
        return stream(self.required("predict"), self.encoding)

    def read_held_out(self, steps: Steps, like: Any) -> tuple[Any, Any]:
        """Without other held-out questions, those of `predict_file` are scored if they have answers."""
        if self._has_held_out or not (steps.evaluate or steps.predict):
            return super().read_held_out(steps, like)
        questions = self._questions(self.required("predict"), labelled=steps.evaluate)
        if steps.evaluate and not questions.is_labelled:
            raise InputError(
                f"{self.predict_file!s:.200} has no answers to score against. Use `do_predict` alone."
            )
        return questions if questions.is_labelled else None, questions if steps.predict else None

    def task_settings(self, train: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        if not self._has_held_out:  # the labels of `predict_file` must have no say in its answers
            settings["tune_threshold"] = self.settings.get("tune_threshold", False)
        if "target_eval_key" not in self.settings and isinstance(train, Dataset) and lack_spaces(train):
            settings["target_eval_key"] = "best_mlqa_f1"
        return settings | self._target()

    def _target(self) -> dict[str, Any]:
        """`metric_for_best_model` is the release's `target_eval_key` under the name that all tasks share."""
        if not self.metric_for_best_model:
            return {}
        metric = self.metric_for_best_model.removeprefix("eval_")
        check_choice("metric_for_best_model", metric, METRICS)
        if self.settings.get("target_eval_key", metric) != metric:
            raise InputError(
                "`metric_for_best_model` and `target_eval_key` name different metrics; leave one out."
            )
        return {"target_eval_key": metric}

    def preprocess(self) -> str | None:
        if not self.do_prepro:
            return None
        folder, vocabulary_name = self._records
        if self.train_file is None or not folder:
            raise InputError("`do_prepro` needs `train_file`, and `output_dir` for the records.")
        start = opened(self.init_checkpoint) if self.init_checkpoint else None
        if not (tokenizer := ModelOverrides(**fields_in(ModelOverrides, self.settings)).tokenizer(start)):
            raise InputError("`do_prepro` needs a vocabulary; name it with `spiece_model_file`.")
        records = RecordFolder(
            folder, tokenizer, DocSpanConfig(**fields_in(DocSpanConfig, self.settings)), vocabulary_name
        )
        return records.write(self.read("train", None), self.proc_id, self.num_proc)

    def _questions(self, source: Any, **options: bool) -> Dataset:
        return source if isinstance(source, Dataset) else read(source, encoding=self.encoding, **options)

    @property
    def _records(self) -> RecordsAt:
        folder = InputOptions(**fields_in(InputOptions, self.settings)).folder(self.settings.get("model_dir"))
        return RecordsAt(
            folder or "", os.path.basename(self.settings.get("spiece_model_file", VOCABULARY_FILE))
        )

    def _has_records_to_train_on(self) -> bool:
        folder = self.settings.get("model_dir")
        if not (self.init_checkpoint and folder and record_names(self._records.folder)):
            return False
        return not (self.predict_ckpt or files.exists(os.path.join(folder, WEIGHTS_FILE)))


ENTRY = Entry(
    task=SquadTask,
    config=SquadConfig,
    defaults={"train_batch_size": 48, "max_save": 5},
    heads=[exports.HEAD, exports.SIMPLE_HEAD],
    write_predictions=outputs.write_predictions,
    output_files=r"(predictions|nbest_predictions|null_odds|answers)\.json",
    columns=outputs.columns,
    mistakes=outputs.mistakes,
    text_signatures=exports.text_signatures,
    onnx_outputs=exports.onnx_outputs,
)
